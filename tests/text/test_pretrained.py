"""The scripts that feed pretrained models through KerasHub."""

import re
import shutil

import pytest

from tests.consumers.environments import run_in
from tests.text.hub import model_folder
from tests.text.samples import write_tokenizer

pytestmark = pytest.mark.integration


def test_gpt2s_loss_is_that_of_texts_tokenised_by_hand(write):
    model_folder("gpt2")
    texts = [
        "The ferry leaves early today.",
        "Is it raining in İzmir?",
        "Yes",
        "A baker opens at 5:30, or so.",
        "No.",
    ]
    script = "scripts/compare_gpt2_loss.py"
    printed = run_in("TFINPUT_HUB_PYTHON", script, write("a.txt", "\n".join(texts)), "--max-len", 16)
    by_hand, unpacked, packed = map(float, re.findall(r": (\d+\.\d+)$", printed, re.MULTILINE))
    assert unpacked == pytest.approx(by_hand, abs=1e-4) and packed != pytest.approx(by_hand, abs=1e-2)


def test_fine_tuning_validates_and_resumes(samples, tmp_path):
    model_folder("sentence-transformers/all-MiniLM-L6-v2")
    pairs = samples / "mrpc/dev.tsv"
    # So few steps lower the loss only on rows that training has seen.
    command = (
        "scripts/finetune_encoder.py",
        pairs,
        shutil.copy(pairs, tmp_path / "copy.tsv"),
        "--run",
        tmp_path,
        "--epochs",
        2,
    )
    first, second = (
        run_in("TFINPUT_HUB_PYTHON", *command, "--stop-after", 1),
        run_in("TFINPUT_HUB_PYTHON", *command),
    )
    assert "Starting at step 0 of 8" in first and "val_accuracy" in first
    assert "Starting at step 4 of 8" in second and "Epoch 1/" not in second and "At step 8" in second
    before, after = (float(re.findall(r"held-out loss ([\d.]+)", printed)[0]) for printed in (first, second))
    assert after < before


def test_keras_hubs_t5_bart_and_classifier_learn_their_rows_and_give_them_back(samples, tmp_path):
    # Like BART's, it puts a mark on each side of a text and starts the decoder with the end mark.
    bart = write_tokenizer(tmp_path / "bart", {"eos_token": "[SEP]", "decoder_start_token": "[SEP]"})
    script = "tests/text/keras_hub_models.py"
    printed = run_in("TFINPUT_HUB_PYTHON", script, samples / "t5", bart, samples / "bert", tmp_path)
    assert printed.splitlines() == [str(["early today", "opens late again", "quiet"])] * 6


BERT_MASKED_LM = """
import sys, keras, keras_hub, tfinput
for most in None, 3:
    keras.utils.set_random_seed(0)
    keys = {"objective": "masked", "mask_rate": 0.3, "max_predictions": most, "max_len": 8, "batch_size": 32}
    input_fn = tfinput.load(task="language_model", files=sys.argv[1], tokenizer=sys.argv[2], **keys)
    sizes = {"num_layers": 1, "num_heads": 2, "hidden_dim": 32, "intermediate_dim": 32, "max_sequence_length": 8}
    model = keras_hub.models.BertMaskedLM(keras_hub.models.BertBackbone(128, **sizes), preprocessor=None)
    model.compile(keras.optimizers.Adam(0.01), jit_compile=False)
    history = model.fit(input_fn.for_keras("train"), epochs=2, steps_per_epoch=50, verbose=0).history
    print(history["sparse_categorical_accuracy"][-1])
"""


def test_keras_hubs_masked_model_learns_the_hidden_tokens(samples, write):
    path = write("a.txt", "a b c d e f\n" * 32)
    printed = run_in("TFINPUT_HUB_PYTHON", "-c", BERT_MASKED_LM, path, samples / "bert")
    assert [float(accuracy) > 0.9 for accuracy in printed.split()] == [True, True]

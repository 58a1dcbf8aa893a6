"""Pairs, a tagger and a masked language model in one mixture."""

import keras
import numpy as np
import pytest

import tfinput
from tests.commands import ROOT
from tests.text.samples import VOCABULARY
from tests.text.test_pairs import batches_of

INPUTS = ["token_ids", "segment_ids", "padding_mask"]
OUTPUTS = {"paraphrase.label_ids": 2, "entities.targets": 4, "mlm.targets": len(VOCABULARY)}


@pytest.fixture
def mixture(samples, monkeypatch):
    monkeypatch.chdir(samples.parent)
    return tfinput.load(ROOT / "configs/multitask.yaml")


@pytest.mark.integration
def test_every_task_is_evaluated_in_turn_from_any_step(mixture):
    every = mixture.evaluating(None)
    batches = batches_of(every("eval"))
    assert len(batches) == every.steps("eval") == every("eval").cardinality()
    own = [(name, batch) for name, task in mixture.tasks.items() for batch in batches_of(task("eval"))]
    for (features, labels), (name, (own_features, own_labels)) in zip(batches, own, strict=True):
        assert mixture.heads[features["task_id"][0, 0]] == name
        np.testing.assert_equal({key: features[key] for key in own_features}, own_features)
        np.testing.assert_equal({key: labels[f"{name}.{key}"] for key in own_labels}, own_labels)
        per_token = (
            features["word_ids"],
            features["document_ids"],
            labels["mlm.targets"],
            labels["entities.targets"],
        )
        assert {each.shape for each in per_token} == {features["token_ids"].shape}
    np.testing.assert_equal(batches_of(every("eval", start_step=5)), batches[5:])


@pytest.mark.integration
def test_fit_trains_three_heads_and_validates_each_exactly(mixture):
    keras.utils.set_random_seed(0)
    inputs = {key: keras.Input((None,), dtype="int32", name=key) for key in INPUTS}
    tokens = keras.layers.Add()(
        [keras.layers.Embedding(len(VOCABULARY), 8)(each) for each in inputs.values()]
    )
    outputs = {
        key: keras.layers.Dense(size, "softmax", name=key.split(".")[0])(
            tokens if key.endswith("targets") else keras.layers.GlobalAveragePooling1D()(tokens)
        )
        for key, size in OUTPUTS.items()
    }
    model = keras.Model(inputs, outputs)
    metrics = {key: [keras.metrics.SparseCategoricalCrossentropy("entropy")] for key in OUTPUTS}
    model.compile("adam", dict.fromkeys(OUTPUTS, "sparse_categorical_crossentropy"), weighted_metrics=metrics)
    held_out = mixture.evaluating(None).for_keras("eval", INPUTS)
    logs = model.fit(
        mixture.for_keras("train", INPUTS), steps_per_epoch=12, validation_data=held_out, verbose=0
    ).history
    for key in OUTPUTS:
        head, label = key.split(".")
        total = weight = 0
        for x, y, weights in mixture.tasks[head].for_keras("eval", INPUTS, label).as_numpy_iterator():
            chances = np.take_along_axis(np.asarray(model(x)[key]), y[..., None], -1)[..., 0]
            total, weight = total - (np.log(chances) * weights).sum(), weight + weights.sum()
        [logged] = [
            values for name, values in logs.items() if name.startswith(f"val_{head}") and "entropy" in name
        ]
        assert logged == [pytest.approx(total / weight, rel=1e-4)]


def test_a_head_without_eval_files_is_pointed_out(pairs_config):
    tasks = {
        "a": tfinput.load(pairs_config),
        "b": tfinput.load(pairs_config, files={"train": pairs_config["files"]["eval"]}),
    }
    every_task = tfinput.mix(tasks).evaluating(None)
    assert every_task("eval").element_spec[1].keys() == {"a.label_ids", "b.label_ids"}
    assert every_task.for_keras("eval", outputs=["a.label_ids"]).element_spec[1].keys() == {"a.label_ids"}
    with pytest.raises(tfinput.ConfigError, match="Keras would log 0 for head 'b'"):
        every_task.for_keras("eval")


def test_two_vocabularies_in_one_feature_are_refused(pairs_config, samples, write):
    def mixed(**keys):
        return tfinput.mix({"a": tfinput.load(pairs_config), "b": tfinput.load(pairs_config, **keys)})("eval")

    mixed(vocab_path=None, do_lower_case=False, tokenizer=samples / "bert")
    with pytest.raises(tfinput.ConfigError, match="'a' and 'b' fill 'token_ids' from different vocabularies"):
        mixed(vocab_path=write("vocab.txt", "\n".join(reversed(VOCABULARY))))

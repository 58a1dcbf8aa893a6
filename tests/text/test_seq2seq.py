import json

import numpy as np
import pytest

import tfinput
from tests.text.hub import encoded, library, model_folder
from tests.text.samples import VOCABULARY
from tests.text.test_any_tokenizer import jsonl
from tests.text.test_pairs import batches_of


@pytest.fixture(scope="module")
def config(samples):
    return {
        "task": "seq2seq",
        "files": {"train": samples / "summaries/train.jsonl", "eval": samples / "summaries/dev.jsonl"},
        "columns": {"document": "source", "summary": "target"},
        "tokenizer": samples / "t5",
        "max_len": 200,
        "max_target_len": 32,
        "batch_size": 4,
    }


def real_rows(batches):
    """Returns each row's encoder ids, decoder ids and targets, without padding."""
    return [
        [
            features["encoder_token_ids"][row][features["encoder_padding_mask"][row] > 0].tolist(),
            features["decoder_token_ids"][row][features["decoder_padding_mask"][row] > 0].tolist(),
            labels["targets"][row][labels["target_weights"][row] > 0].tolist(),
        ]
        for features, labels in batches
        for row in np.flatnonzero(features["valid"])
    ]


def spelled(rows):
    return [" ".join(VOCABULARY[each] for each in row) for row in rows]


def test_rows_written_out(config, write):
    path = write("a.csv", "document,summary\nb c d e,f g h\nb,c [SEP]\nb, \n")
    keys = {"max_len": 5, "max_target_len": 3, "source_prefix": "x ", "batch_size": 3}
    input_fn = tfinput.load(config, files=path, **keys)
    with pytest.warns(UserWarning, match="1 unusable row, first line 4 has no target"):
        [(features, labels)] = batches_of(input_fn("eval"))
    assert spelled(features["encoder_token_ids"][:2]) == ["x b c d [SEP]", "x b [SEP] [PAD] [PAD]"]
    assert spelled(features["decoder_token_ids"][:2]) == ["[PAD] f g", "[PAD] c [PAD]"]
    assert spelled(labels["targets"][:2]) == ["f g [SEP]", "c [SEP] [PAD]"]
    assert features["decoder_padding_mask"][:2].tolist() == [[1, 1, 1], [1, 1, 0]]
    assert labels["target_weights"].tolist() == [[1, 1, 1], [1, 1, 0], [0, 0, 0]]
    assert input_fn.preview(0, "eval")[3].strip() == "targets: f g [SEP]"
    assert "Longer than max_target_len, 3, and so cut: 1 (50.0%)" in input_fn.describe("eval")


@pytest.mark.parametrize(
    ("model", "start", "prompt"), [("t5", 0, [0]), ("facebook/bart-large-cnn", 2, [2, 0])]
)
def test_ids_are_those_of_the_models_tokenizer(config, reference, model, start, prompt):
    folder, path = model_folder(model), reference / "text/seq2seq/wmt_en_ro/val.json"
    pairs = [json.loads(line)["translation"] for line in path.read_text("utf-8").splitlines()]
    keys = {"max_len": 150, "max_target_len": 200, "source_prefix": "translate English to Romanian: "}
    columns = {"translation.en": "source", "translation.ro": "target"}
    input_fn = tfinput.load(config, files=path, columns=columns, tokenizer=folder, **keys)
    sources = encoded(library(folder, 150), [keys["source_prefix"] + pair["en"] for pair in pairs])
    targets = encoded(library(folder, 200), [pair["ro"] for pair in pairs])
    assert min(map(len, sources)) < 150 == max(map(len, sources)) and min(map(len, targets)) < 200 == max(
        map(len, targets)
    )
    expected = [
        [source, [start, *target[:-1]], target] for source, target in zip(sources, targets, strict=True)
    ]
    assert real_rows(batches_of(input_fn("eval"))) == expected

    features = input_fn.preprocess([pairs[0]["en"]])
    assert features["encoder_token_ids"].numpy().tolist() == sources[:1] and features[
        "decoder_token_ids"
    ].shape == (1, 200)
    assert features["decoder_token_ids"][features["decoder_padding_mask"] > 0].numpy().tolist() == prompt
    [ids] = encoded(library(folder), ["The ferry leaves."])
    assert input_fn.postprocess([[start, *ids, 100, 200], ids[:-1]]) == ["The ferry leaves."] * 2


def test_buckets_and_budgets_keep_every_row_in_few_shapes(config):
    plain = real_rows(batches_of(tfinput.load(config, num_epochs=1)("train")))
    input_fn = tfinput.load(config, num_epochs=1, length_buckets=[8, 100], token_budget=800, batch_multiple=2)
    batches = batches_of(input_fn("train"))
    assert sorted(real_rows(batches)) == sorted(plain) and len(batches) == input_fn.steps("train")
    longest = max(len(targets) for _, _, targets in plain)
    shapes = {
        (*features["encoder_token_ids"].shape, labels["targets"].shape[1]) for features, labels in batches
    }
    assert shapes == {(100, 8, 8), (8, 100, longest), (4, 200, longest)}


def test_a_target_may_be_longer_than_any_source(config, write):
    path = write("a.jsonl", jsonl({"source": "a", "target": "b " * count} for count in (1, 9, 30)))
    input_fn = tfinput.load(
        config, files=path, columns={}, max_len=4, max_target_len=24, length_buckets=[16], batch_size=1
    )
    batches = batches_of(input_fn("eval"))
    assert [(x["encoder_token_ids"].shape[1], y["targets"].shape[1]) for x, y in batches] == [
        (2, 16),
        (2, 16),
        (2, 24),
    ]
    assert [len(targets) for _, _, targets in real_rows(batches)] == [2, 10, 24]


def test_keras_evaluates_in_one_shape_and_max_len_is_static(config):
    batches = batches_of(tfinput.load(config).for_keras("eval"))
    assert len({(x["encoder_token_ids"].shape, y.shape, weights.shape) for x, y, weights in batches}) == 1
    features, labels = tfinput.load(config, pad_to="max_len")("train").element_spec
    assert (features["encoder_padding_mask"].shape, labels["targets"].shape) == ((4, 200), (4, 32))


def test_a_target_ends_with_a_mark_also_if_the_tokenizer_adds_none(config, samples, write):
    keys = {"files": write("a.csv", "document,summary\nb,c\n"), "decoder_start_token": "[CLS]"}
    [row] = real_rows(batches_of(tfinput.load(config, tokenizer=samples / "gpt2", **keys)("eval")))
    assert spelled(row) == ["b", "[CLS] c", "c [SEP]"]


def test_keys_that_cannot_work(config, samples):
    for keys, message in [
        ({"tokenizer": samples / "bert"}, "decoder_start_token_id.*set decoder_start_token"),
        ({"decoder_start_token": "<s>"}, "lacks"),
        ({"source_prefix": "a b c ", "max_len": 4}, "max_len must be at least 5"),
        ({"max_target_len": 10**9, "pad_to": "max_len"}, "max_target_len pads"),
    ]:
        with pytest.raises(tfinput.ConfigError, match=message):
            tfinput.load(config, **keys)

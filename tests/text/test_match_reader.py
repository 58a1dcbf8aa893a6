import json

import numpy as np
import pytest

from tfinput import ConfigError, MatchReader


def check_outputs_attr(reader, batch):
    assert set(batch) == set(reader.outputs_attr)
    for name, (shape, dtype) in reader.outputs_attr.items():
        assert batch[name].dtype == dtype
        assert all(size in (-1, found) for size, found in zip(shape, batch[name].shape, strict=True))


@pytest.mark.parametrize(
    ("output", "source", "vocabulary", "arguments"),
    [
        ("en_pointwise", "en_pointwise", "uncased", {"max_len": 128}),
        ("en_pairwise", "en_pairwise", "uncased", {"max_len": 128, "learning_strategy": "pairwise"}),
        ("en_predict", "en_pointwise", "uncased", {"max_len": 128, "phase": "predict"}),
        ("zh_pointwise", "zh_pointwise", "chinese", {"max_len": 64, "lang": "CN"}),
    ],
)
def test_batches_equal_palms(reference, output, source, vocabulary, arguments):
    text = reference / "text"
    reader = MatchReader(text / f"vocab/bert-base-{vocabulary}.txt", do_lower_case=True, **arguments)
    dataset = reader.load_data(text / f"expected/{source}.tsv", 8, num_epochs=1, shuffle_train=False)
    batches = list(dataset.as_numpy_iterator())
    expected = list(map(json.loads, (text / f"expected/{output}.jsonl").read_bytes().splitlines()))
    assert [{name: each.tolist() for name, each in b.items()} for b in batches[: len(expected)]] == expected
    assert [len(batch["token_ids"]) for batch in batches] == [8] * 25 + [3]
    assert (reader.num_examples, reader.num_epochs) == (203, 1)
    check_outputs_attr(reader, batches[-1])


def test_the_last_training_batch_is_short_and_padded_to_its_own_rows(samples, write):
    numpy_state = np.random.get_state()[1].copy()
    reader = MatchReader(samples / "bert/vocab.txt", 32, seed=3, do_lower_case=True)
    path = write("a.tsv", "label\ttext_a\n0.5\ta a a a a a\n1\ta a\n2\ta\n")
    batches = list(reader.load_data(path, 2, num_epochs=1, shuffle_train=False).as_numpy_iterator())
    assert [batch["token_ids"].shape for batch in batches] == [(2, 8), (1, 3)]
    assert [batch["label_ids"].tolist() for batch in batches] == [[0.5, 1], [2]]
    check_outputs_attr(reader, batches[-1])
    assert np.array_equal(np.random.get_state()[1], numpy_state)


def test_pairwise_training_repeats_and_pads_each_pair_to_its_own_length(samples, write):
    reader = MatchReader(samples / "bert/vocab.txt", 32, do_lower_case=True, learning_strategy="pairwise")
    dataset = reader.load_data(write("a.tsv", "text_a\ttext_b\ttext_b_neg\na\tb\tc c c\n"), 2)
    batch = next(dataset.skip(5).as_numpy_iterator())
    assert (batch["token_ids"].shape, batch["token_ids_neg"].shape) == ((2, 5), (2, 7))
    assert reader.num_epochs is None
    check_outputs_attr(reader, batch)


def test_prediction_needs_no_label_and_no_full_batch(samples, write):
    keys = {"phase": "predict", "lang": "Chinese", "columns": ["text_a"]}
    reader = MatchReader(samples / "bert/vocab.txt", 32, do_lower_case=True, **keys)
    [batch] = reader.load_data(write("a.tsv", "old ferry\n"), 8).as_numpy_iterator()
    tokens = (samples / "bert/vocab.txt").read_text().split("\n")
    assert [[tokens[id_] for id_ in row] for row in batch["token_ids"]] == [
        ["[CLS]", "old", "ferry", "[SEP]"]
    ]
    check_outputs_attr(reader, batch)


@pytest.mark.parametrize(
    "arguments",
    [{"lang": "de"}, {"phase": "test"}, {"tokenizer": "bpe"}, {"learning_strategy": "x"}, {"dev_count": 0}],
    ids=str,
)
def test_wrong_values_are_refused(arguments):
    with pytest.raises(ConfigError, match=next(iter(arguments))):
        MatchReader("vocab.txt", 32, **arguments)

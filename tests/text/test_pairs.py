import collections
import itertools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfinput
from tests.text.plain_bert import packed
from tests.text.samples import VOCABULARY
from tfinput.text.widths import choose_buckets

IDS = {token: number for number, token in enumerate(VOCABULARY)}


def expected_rows(path, max_len=48):
    """Returns each row's (label, token ids), from plain Python."""
    rows = [line.split("\t") for line in path.read_text("utf-8").splitlines()[1:]]
    return [(int(row[0]), tuple(packed(row[3], row[4], IDS, max_len)[0])) for row in rows]


def real_rows(batches):
    return [
        (label, tuple(ids[mask[:, 0] > 0]))
        for features, labels in batches
        for label, ids, mask, valid in zip(
            labels["label_ids"],
            features["token_ids"],
            features["input_mask"],
            features.get("valid", itertools.repeat(1)),
            strict=False,
        )
        if valid
    ]


def batches_of(dataset):
    return list(dataset.as_numpy_iterator())


def shapes_of(batches):
    return {features["token_ids"].shape for features, _ in batches}


@pytest.mark.parametrize("max_len", [5, 8, 9])
def test_rows_are_cut_and_packed_as_plain_python_does(write, max_len):
    # With [PAD] away from 0, padding with the wrong value shows.
    tokens = VOCABULARY[1:] + VOCABULARY[:1]
    ids = {token: number for number, token in enumerate(tokens)}
    pairs = [("a " * a, "b " * b) for a in range(9) for b in range(9)]
    input_fn = tfinput.load(
        task="pairs",
        files=write("a.tsv", "text_a\ttext_b\n" + "".join(f"{a}\t{b}\n" for a, b in pairs)),
        vocab_path=write("vocab.txt", "\n".join(tokens)),
        do_lower_case=True,
        max_len=max_len,
        batch_size=len(pairs),
    )
    [batch] = batches_of(input_fn("predict"))
    for row, (a, b) in enumerate(pairs):
        token_ids, segment_ids = packed(a, b, ids, max_len)
        zeros = [0] * (max_len - len(token_ids))
        assert batch["token_ids"][row].tolist() == token_ids + [ids["[PAD]"]] * len(zeros)
        assert batch["segment_ids"][row].tolist() == segment_ids + zeros
        assert batch["position_ids"][row].tolist() == [*range(len(token_ids)), *zeros]
        assert batch["input_mask"][row, :, 0].tolist() == [1] * len(token_ids) + zeros
    assert not batch["task_ids"].any()
    assert {name: batch[name].dtype for name in batch if name.endswith("ids")} == dict.fromkeys(
        ["token_ids", "segment_ids", "position_ids", "task_ids"], np.int64
    )


def test_evaluation_gives_every_row_in_order_padded_to_its_batch(pairs_config):
    batches = batches_of(tfinput.load(pairs_config)("eval"))
    assert real_rows(batches) == expected_rows(pairs_config["files"]["eval"])
    assert all(features["input_mask"][:, -1].any() for features, _ in batches)


@pytest.mark.parametrize(
    "keys", [{}, {"batch_size": {0: 4, 3: 12, 150: 6}}, {"token_budget": 300, "batch_multiple": 2}], ids=str
)
def test_training_keeps_labels_with_rows_when_shared_and_resumed(pairs_config, keys):
    input_fn = tfinput.load(pairs_config, num_epochs=6, **keys)
    whole = batches_of(input_fn("train"))
    expected = expected_rows(pairs_config["files"]["train"])
    assert real_rows(whole)[:400] != expected
    assert collections.Counter(real_rows(whole)) == collections.Counter(expected * 6)
    halves = [batches_of(input_fn("train", start_step=2, rank=rank, size=2)) for rank in range(2)]
    assert [real_rows(shares) for shares in zip(*halves, strict=True)] == [real_rows([b]) for b in whole[2:]]


def test_padding_to_a_multiple(pairs_config):
    batches = batches_of(tfinput.load(pairs_config, pad_multiple=16, batch_size=1, max_len=44)("eval"))
    assert shapes_of(batches) == {(1, 16), (1, 32), (1, 44)}
    assert real_rows(batches) == expected_rows(pairs_config["files"]["eval"], 44)


def test_the_keras_hub_layout_at_max_len_is_static(pairs_config):
    dataset = tfinput.load(pairs_config, layout="keras_hub", pad_to="max_len", max_len=100)("train")
    spec = tf.TensorSpec([8, 100], tf.int32)
    assert dataset.element_spec[0] == {"token_ids": spec, "segment_ids": spec, "padding_mask": spec}
    features, _ = next(dataset.as_numpy_iterator())
    assert np.array_equal(features["padding_mask"], features["token_ids"] != IDS["[PAD]"])


def test_listed_buckets(pairs_config):
    input_fn = tfinput.load(pairs_config, length_buckets=[32, 20], num_epochs=1, batch_size=2)
    training, evaluation = batches_of(input_fn("train")), batches_of(input_fn("eval"))
    assert len(training) == input_fn.steps("train")
    assert shapes_of(training) == {(2, 20), (2, 32), (2, 48)}
    assert real_rows(evaluation) == expected_rows(pairs_config["files"]["eval"])
    for batches, pick in [(training, np.min), (evaluation, np.max)]:
        for features, _ in batches:
            length = pick(features["input_mask"].sum(axis=1))
            assert features["token_ids"].shape[1] == min(size for size in (20, 32, 48) if size >= length)


def test_a_token_budget_sets_the_rows_of_each_bucket(pairs_config):
    input_fn = tfinput.load(pairs_config, length_buckets=[20, 32], token_budget=400, batch_multiple=4)
    assert shapes_of(batches_of(input_fn("train").take(60))) == {(20, 20), (12, 32), (8, 48)}
    assert {rows for rows, _ in shapes_of(batches_of(input_fn("eval")))} == {8}


def test_cached_lengths_follow_the_vocabulary_and_the_settings(pairs_config, write):
    def longest(tokens, max_len):
        if tokens:
            write("vocab.txt", "\n".join(tokens))
        keys = {"files": data, "columns": {}, "vocab_path": vocabulary, "max_len": max_len}
        input_fn = tfinput.load(pairs_config, token_budget=120, batch_multiple=1, **keys)
        return 120 // input_fn.plan("train").schedule.batch_sizes[0]

    data, vocabulary = write("a.tsv", "label\ttext_a\n1\tferry ferry\n"), write("vocab.txt", "")
    letters = [token for token in VOCABULARY if token != "ferry"]
    assert [longest(VOCABULARY, 48), longest(letters, 48), longest(None, 6)] == [4, 12, 6]


@given(st.lists(st.integers(1, 12), min_size=1, max_size=20), st.integers(1, 4))
def test_chosen_buckets_pad_least(lengths, count):
    def tokens(buckets):
        return sum(min(size for size in buckets if size >= length) for length in lengths)

    chosen = choose_buckets(np.array(lengths), count)
    choices = itertools.combinations_with_replacement(set(lengths), count - 1)
    assert len(chosen) <= count
    assert tokens(chosen) == min(tokens([*some, max(lengths)]) for some in choices)


def test_buckets_bring_padding_on_mrpc_under_8_percent(pairs_config, reference):
    keys = {"files": reference / "text/mrpc_train.tsv", "max_len": 128, "batch_size": 32, "length_buckets": 8}
    input_fn = tfinput.load(pairs_config, vocab_path=reference / "text/vocab/bert-base-uncased.txt", **keys)
    masks = [features["input_mask"].ravel() for features, _ in batches_of(input_fn("train").take(100))]
    assert np.concatenate(masks).mean() > 0.92


def test_query_ids_label_maps_and_skipped_rows(pairs_config, write):
    path = write("a.csv", "qid,label,text_a\n7,no,a\n7,maybe,b\n9,yes,c\n")
    keys = {"files": path, "columns": {}, "label_map": ["no", "yes"], "skip_bad_rows": True, "batch_size": 2}
    input_fn = tfinput.load(pairs_config, **keys)
    with pytest.warns(UserWarning, match="skipped 1 bad row"):
        [(features, labels)] = batches_of(input_fn("eval"))
    assert (features["qid"].tolist(), labels["label_ids"].tolist()) == ([7, 9], [0, 1])
    assert input_fn.skipped_rows == {"eval": 1}


def test_a_mapped_text_b_must_be_there(pairs_config, write):
    input_fn = tfinput.load(pairs_config, files=write("a.tsv", "Quality\t#1 String\t#3 String\n1\ta\tb\n"))
    with pytest.raises(tfinput.DataError, match="no column '#2 String'"):
        input_fn.steps("train")


def test_an_uncased_vocabulary_without_lower_casing_is_refused(pairs_config):
    with pytest.raises(tfinput.ConfigError, match=r"do_lower_case: false makes .UNK."):
        tfinput.load(pairs_config, do_lower_case=False)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"columns": {"text_a": "sentence1"}}, "'sentence1' is not ours"),
        ({"label_map": [True, False]}, "in quotes"),
        ({"length_buckets": [64]}, "more than max_len"),
        ({"length_buckets": [20], "pad_multiple": 8}, "does not divide"),
        ({"length_buckets": 4, "pad_to": "max_len"}, "Keep one"),
        ({"length_buckets": 0}, "length_buckets"),
        ({"token_budget": 100, "pad_to": "max_len"}, "Raise it to 384"),
    ],
)
def test_wrong_keys(pairs_config, keys, message):
    with pytest.raises(tfinput.ConfigError, match=message):
        tfinput.load(pairs_config, **keys).steps("train")


def test_a_cased_vocabulary_with_lower_casing_is_refused(pairs_config, write):
    with pytest.raises(tfinput.ConfigError, match="never uses under do_lower_case"):
        tfinput.load(pairs_config, vocab_path=write("vocab.txt", "\n".join([*VOCABULARY, "The"])))


def test_only_padding_that_cannot_run_is_refused(pairs_config):
    for keys in {"pad_to": "max_len"}, {"pad_multiple": 10**9}, {"length_buckets": [8]}:
        for mode in "train", "eval":
            with pytest.raises(tfinput.ConfigError, match="the limit is"):
                tfinput.load(pairs_config, max_len=10**9, **keys).steps(mode)
    for keys in {}, {"length_buckets": [64]}:
        assert max(shapes_of(batches_of(tfinput.load(pairs_config, max_len=10**9, **keys)("eval"))))[1] <= 64


def labelled(write, name, labels):
    return write(name, "label\ttext_a\n" + "".join(f"{label}\ta\n" for label in labels.split()))


@pytest.mark.filterwarnings("ignore:.*means that it has none")
@pytest.mark.parametrize(
    ("train", "held_out", "keys", "expected"),
    [
        (None, "0 1 -1 2", {}, [0, 1, 2]),
        (None, "0 1 -100", {}, [0, 1]),
        (None, "0 1 2 -1 -100", {}, [0, 1, 2]),
        (None, "1 -1 -100", {}, [1, -1]),
        (None, "0.0 -1.0 2.0", {}, [0, 2]),
        (None, "1 -1", {}, [1, -1]),
        (None, "-1 0.5", {}, [-1, 0.5]),
        (None, "-2 -1 2", {}, [-2, -1, 2]),
        (None, "-1 0 2", {"label_type": "float"}, [-1, 0, 2]),
        (None, "-1 0 1", {"label_map": [-1, 0, 1]}, [0, 1, 2]),
        (None, "-1 0 1", {"label_map": [0, 1]}, [0, 1]),
        ("0 1 2 -1", "1 -1", {}, [1]),
        ("0 1", "0 1 -1", {}, [0, 1]),
        ("1 -1", "-1 -1", {}, [-1, -1]),
    ],
)
def test_minus_one_is_no_label_unless_training_has_it_as_one(
    pairs_config, write, train, held_out, keys, expected
):
    files = {"eval": labelled(write, "b.tsv", held_out)} | (
        {"train": labelled(write, "a.tsv", train)} if train else {}
    )
    input_fn = tfinput.load(pairs_config, files=files, columns={}, **keys)
    assert input_fn.splits.source("eval").array("label").tolist() == expected
    assert input_fn.skipped_rows == {"eval": len(held_out.split()) - len(expected)}


@pytest.mark.parametrize(
    ("labels", "message"), [("-1 0 1", r"label_map: \[-1, 0, 1\]"), ("-1 -1", "No row is left")]
)
def test_minus_one_that_cannot_be_settled_stops(pairs_config, write, labels, message):
    with pytest.raises(ValueError, match=message):
        tfinput.load(pairs_config, files=labelled(write, "a.tsv", labels), columns={}).steps()


def test_a_row_without_text_is_no_example(pairs_config, write):
    path = write("a.csv", "text_a,text_b,label\na,,1\n,b,-1\n ,,37\n")
    with pytest.warns(UserWarning, match="1 unusable row, first line 4 has no text"):
        source = tfinput.load(pairs_config, files=path, columns={}).splits.source("train")
    assert source.array("label").tolist() == [1, -1]


def test_a_column_that_is_nearly_text_b_must_be_settled(pairs_config, write):
    keys = {"files": write("a.tsv", "label\ttext_a\ttext_2\ttext_id\n1\ta\tb\tc\n")}
    with pytest.raises(tfinput.DataError, match=r"columns: \{text_2: text_b\}.*\{text_2: null\}"):
        tfinput.load(pairs_config, columns={}, **keys).steps()
    for ours, length in ("text_b", 5), (None, 3):
        source = tfinput.load(pairs_config, columns={"text_2": ours}, **keys).splits.source("train")
        assert source.lengths("length").tolist() == [length]


@pytest.mark.parametrize(
    ("train", "held_out", "dtype"),
    [("1 2", "2.5", tf.float32), ("1.5", "2", tf.float32), ("1", "2", tf.int64)],
)
def test_train_and_eval_have_one_label_type(pairs_config, write, train, held_out, dtype):
    files = {"train": labelled(write, "a.tsv", train), "eval": labelled(write, "b.tsv", held_out)}
    for mode, labels in [("train", train), ("eval", held_out)]:
        _, found = next(iter(tfinput.load(pairs_config, files=files, columns={}, shuffle=False)(mode)))
        assert (found["label_ids"].dtype, found["label_ids"].numpy()[0]) == (dtype, float(labels.split()[0]))
    assert tfinput.load(pairs_config, files={**files, "eval": "absent.tsv"}, columns={}).steps() == 1


def test_a_conll_file_gives_its_words_and_not_its_tags(pairs_config, write):
    keys = {"files": write("a.conll", "the O\nferry B-X\n"), "columns": {"text": "text_a"}, "batch_size": 1}
    [batch] = batches_of(tfinput.load(pairs_config, **keys)("predict"))
    assert [VOCABULARY[each] for each in batch["token_ids"][0]] == ["[CLS]", "the", "ferry", "[SEP]"]


@pytest.mark.parametrize("cell", ["The ferry, leaving. ", "x", "中", " "])
def test_a_huge_cell_is_cut(pairs_config, write, cell):
    text = cell * 20_000 + "old"
    keys = {"files": write("a.tsv", f"text_a\ttext_b\n{text}\ta\n"), "columns": {}, "batch_size": 1}
    input_fn = tfinput.load(pairs_config, **keys)
    assert batches_of(input_fn("predict"))[0]["token_ids"][0].tolist() == packed(text, "a", IDS, 48)[0]

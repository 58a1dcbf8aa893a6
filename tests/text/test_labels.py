"""Classification from a table: names, marks of no label, several labels, and the keys that change classes."""

import json
import warnings

import numpy as np
import pyarrow as pa
import pytest

import tfinput
from tests.text.test_class_names import named  # noqa: F401
from tests.text.test_documents import everything
from tfinput import ConfigError, DataError

pytestmark = pytest.mark.filterwarnings("ignore:.*means that it has no")


@pytest.fixture
def table(write):
    """Writes a row for each label, which a string parts with spaces."""

    def write_table(labels, name="a.jsonl"):
        labels = labels.split() if isinstance(labels, str) else labels
        return write(
            name, "\n".join(json.dumps({"text": f"a {n}", "label": each}) for n, each in enumerate(labels))
        )

    return write_table


@pytest.fixture
def load(samples):
    keys = {"task": "pairs", "vocab_path": samples / "bert/vocab.txt", "max_len": 8, "batch_size": 4}
    return lambda files, **more: tfinput.load(keys, files=files, **more)


def stored(input_fn, mode="eval"):
    return input_fn.splits.source(mode).array("label").tolist()


@pytest.mark.parametrize(
    ("labels", "keys", "expected", "names", "count"),
    [
        ("pos neg pos mid", {}, [2, 1, 2, 0], "mid neg pos", 3),
        ("b - a N/A -1 nan", {}, [1, 0], "a b", 2),
        ("b - a None", {"label_map": ["b", "a"]}, [0, 1], "b a", 2),
        ("+ - +", {}, [0, 1, 0], "+ -", 2),
        ("-- - + ++ ?", {}, [3, 2, 0, 1], "+ ++ - --", 4),
        ("? ! #REF! -", {}, [1, 0], "! ?", 2),
        ("a A b", {"classes": ["a", "b"], "rename_classes": {"A": "other"}}, [0, 1], "a b", 2),
        ([[0, 1], [1], []], {}, [[1, 1], [0, 1], [0, 0]], "", 2),
        ([[0, 1, 1], [0, -100, 1]], {}, [[0, 1, 1]], "", 3),
        ("none spam", {}, [0, 1], "none spam", 2),
        ([True, False], {}, [1, 0], "false true", 2),
        (["é", "e\u0301 ", "a"], {}, [1, 1, 0], "a é", 2),
        ("2 N/A NA 0 none ? -", {}, [2, 0], "", 3),
        ("0.5 N/A 1", {}, [0.5, 1], "", None),
        ("1 -1", {}, [1, -1], "", None),
        ("EU NA None", {"classes": ["NA", "EU"]}, [1, 0], "NA EU", 2),
        ("a A 7", {"classes": ["a", "A", 7]}, [0, 1, 2], "a A 7", 3),
        ("c a b c", {"classes": ["c", "a"]}, [0, 1, 0], "c a", 2),
        ("c a b", {"rename_classes": {"a": "z", "b": "z"}}, [1, 0, 0], "z c", 2),
        ("c a b", {"rename_classes": {"b": "a"}, "classes": ["a"]}, [0, 0], "a", 1),
        ("Pos pos neg", {"rename_classes": {"Pos": "pos"}}, [0, 0, 1], "pos neg", 2),
        ("1 0.0 1", {"rename_classes": {0: "no", 1: "yes"}}, [1, 0, 1], "no yes", 2),
        ("1 -1", {"rename_classes": {-1: "no", 1: "yes"}}, [1, 0], "no yes", 2),
        ("5 3 1 -1", {"classes": [5, 1]}, [0, 1], "5 1", 2),
        ("1 -1 0", {"classes": [-1, 0, 1]}, [2, 0, 1], "-1 0 1", 3),
        ("b a c", {"label_map": ["c", "b", "a"], "classes": ["a", "c"]}, [0, 1], "a c", 2),
        ([["b", "a"], [], ["c"]], {}, [[1, 1, 0], [0, 0, 0], [0, 0, 1]], "a b c", 3),
        (["['b', 'a']", "a"], {}, [[1, 1], [1, 0]], "a b", 2),
        ([[2], [0, 2]], {}, [[0, 0, 1], [1, 0, 1]], "", 3),
        ([[0, 1, 1], [0.0, 0.0, 1.0]], {}, [[0, 1, 1], [0, 0, 1]], "", 3),
        ([[0, 1], [0, 0]], {"label_map": ["x", "y"]}, [[0, 1], [0, 0]], "x y", 2),
        (["b|a", "", "b"], {"label_separator": "|"}, [[1, 1], [0, 0], [0, 1]], "a b", 2),
        (["2,0", "1"], {"label_separator": ","}, [[1, 0, 1], [0, 1, 0]], "", 3),
        ([["b", "a"], ["c"], ["b"]], {"classes": ["c", "a"]}, [[0, 1], [1, 0], [0, 0]], "c a", 2),
    ],
    ids=str,
)
def test_labels_and_their_names(load, table, labels, keys, expected, names, count):
    input_fn = load(table(labels), **keys)
    assert stored(input_fn) == expected
    assert (input_fn.class_names, input_fn.num_classes) == (dict(enumerate(names.split())), count)


@pytest.mark.parametrize(
    ("labels", "keys", "message"),
    [
        ("EU NA", {}, "'NA' may be a class.*`classes`"),
        ("pos Pos", {}, r"rename_classes: \{pos: Pos\}"),
        ("pos ｐｏｓ.", {}, "another spelling"),
        ("pos \u200bpos", {}, "another spelling"),
        ("pos 'pos'", {}, "another spelling"),
        ("a b a;b", {}, 'label_separator: ";"'),
        ("a b 1", {}, "line 3 .*a number among names"),
        ("0 1 l", {}, "line 3 .*not a number"),
        ("dog cat", {"classes": ["dogs"]}, "no class 'dogs'. Did you mean 'dog'"),
        ("0.5 1", {"classes": [1]}, "these labels are scores"),
        ([["a"], None], {}, r"line 2 has no label.*\[\]"),
        ([[0, 1, 1]], {"label_map": ["a", "b"]}, "for 3 classes"),
        ([[0, 1, 1], [1, 0, 0], [0, 1]], {}, "line 3 has 2 labels"),
        ([[0, 1, 1], [], []], {}, "line 2 has 0 labels"),
        ([[0, 1, 2], [2, 2, 0]], {}, "line 2 has a number twice"),
        ("pos Pos neg", {"classes": ["pos", "neg"]}, "'Pos' may be another spelling of 'pos'"),
        ([[10**12]], {}, "each number is a place"),
        ("a", {"label_columns": ["a"], "label_map": ["a"]}, "Keep one"),
    ],
    ids=str,
)
def test_labels_that_could_come_out_wrong_stop(load, table, labels, keys, message):
    with pytest.raises((ConfigError, DataError), match=message):
        load(table(labels), **keys).steps()


def test_evaluation_takes_its_numbers_from_training_or_the_config(load, table):
    train, held_out = table("a b c"), table("c b", "b.jsonl")
    assert stored(load({"train": train, "eval": held_out})) == [2, 1]
    for files in {"eval": held_out}, {"train": "absent.csv", "eval": held_out}:
        with pytest.raises(DataError, match="Set label_map to the class_names of training"):
            load(files).steps("eval")
        assert stored(load(files, label_map=list("abc"))) == [2, 1]
        assert stored(load(files, rename_classes={"a": "b"}, classes=["c", "x", "b"])) == [0, 2]
    with pytest.raises(DataError, match=r"line 2 has the label 'd', which the training data lacks"):
        load({"train": train, "eval": table("a d", "c.jsonl")}).steps("eval")
    with pytest.raises(DataError, match="has lists of classes, but the training files"):
        load({"eval": table([[0], [2]], "e.jsonl")}).steps("eval")
    with pytest.raises(DataError, match="has the label 'A'"):
        load({"train": train, "eval": table("A b", "d.jsonl")}, classes=["a", "b"]).steps("eval")


def test_the_config_may_name_a_class_that_only_evaluation_has(load, table):
    files = {"train": table("dog cat"), "eval": table("bobcat dog", "b.jsonl")}
    merged = load(files, rename_classes={"bobcat": "cat"})
    assert (stored(merged), stored(merged, "train"), merged.class_names) == (
        [0, 1],
        [1, 0],
        {0: "cat", 1: "dog"},
    )
    assert stored(load(files, classes=["dog", "bobcat"])) == [1, 0]


def test_names_that_a_file_carries_meet_those_of_plain_files(load, table, named):  # noqa: F811
    carrying = named("b.parquet", ["pos", "neg", "mid"], [0, 1, 2])
    assert stored(load({"train": table("neg pos mid"), "eval": carrying})) == [2, 1, 0]
    assert stored(load(carrying, classes=["mid", "pos"])) == [1, 0]
    with pytest.raises(DataError, match="a class is a whole number"):
        load([carrying, table("0.5")]).steps()
    with pytest.raises(DataError, match="training files, which settle their numbers"):
        load({"eval": [carrying, named("c.parquet", ["neg", "pos"], [0])]}).steps("eval")


def test_the_label_of_a_row_without_text_is_no_class_and_no_fault(load, write):
    input_fn = load(write("a.csv", "text,label\n,a\nx,b\n"))
    with pytest.warns(UserWarning, match="line 2 has no text"):
        assert (stored(input_fn), input_fn.class_names, len(input_fn.origins("eval"))) == ([0], {0: "b"}, 1)


def test_classes_does_not_drop_what_belongs_to_a_kept_class(load, table, write):
    features = {
        "inputs": [{"field": "text", "processor": "bow"}],
        "outputs": [{"field": "label", "processor": "label"}],
    }
    with pytest.raises(DataError, match=r"'1\.0' may be another spelling of '1'"):
        tfinput.load(
            task="documents", files=table("1 1.0 2"), classes=[1, 2], batch_size=4, **features
        ).steps()
    files = {"train": table("a b c"), "eval": table("a z A", "b.jsonl")}
    with pytest.raises(DataError, match="line 3 has the label 'A'"):
        tfinput.load(task="documents", files=files, classes=["a", "b"], batch_size=4, **features).steps(
            "eval"
        )
    with pytest.raises(DataError, match=r"no (record|row)"):
        load({"train": table("a b"), "eval": table("0 1", "c.jsonl")}, classes=["a", "b"])("eval")
    files = {"train": write("a.conll", "a B-LOC\nb O\n"), "eval": write("b.conll", "a B-LOC\nb I-LOC\n")}
    with pytest.raises(DataError, match="lack the tag 'I-LOC', but `classes` keeps 'B-LOC'"):
        load(files, task="tagging", classes=["LOC"])("eval")


def test_preprocess_refuses_a_whole_table_and_its_gaps(load, table):
    input_fn = load(table("a b"))
    with pytest.raises(ConfigError, match="not a whole table"):
        input_fn.preprocess(pa.table({"text": ["a"]}))
    with pytest.raises(DataError, match="item 1 is nan"):
        input_fn.preprocess(["a", np.nan])


def test_label_columns_feed_keras(load, write):
    path = write("a.csv", "id,Text,Toxic,rude,spam\nx,a,1,0,TRUE\ny,b,-1,-1,-1\nz,c,0,1.00E+00,0\n")
    keys = {"label_columns": ["spam", "toxic", "rude"], "layout": "keras_hub"}
    input_fn = load(path, **keys)
    [(x, y, _)] = input_fn.for_keras("eval").as_numpy_iterator()
    assert (sorted(x), y.dtype, y.tolist()) == (
        ["padding_mask", "segment_ids", "token_ids"],
        np.float32,
        [[1, 1, 0], [0, 0, 1]],
    )
    assert "label: 0 (spam), 1 (toxic)" in input_fn.preview(0, "eval")[2]
    merged = load(path, **keys, rename_classes={"toxic": "rude"}, classes=["rude"])
    assert (stored(merged), merged.class_names) == ([[1], [1]], {0: "rude"})
    with pytest.raises(DataError, match="line 2 has '2' where a 0 or a 1 belongs"):
        load(write("b.csv", "text,a\nx,2\n"), label_columns=["a"]).steps()


def test_hugging_faces_column_names_stand_in_for_ours(load, write):
    def ids(content, **keys):
        return load(write("a.csv", content), **keys).splits.source("train").array("ids").tolist()

    assert ids("text,text_pair,labels\na,b,0\n") == ids("text_a,text_b,label,text\na,b,0,c\n")
    assert ids("x,text,label\na,b,0\n", columns={"x": "text_a", "text": "text_b"}) == ids(
        "text,text_b,label\na,b,0\n"
    )
    with pytest.raises(DataError, match="no column 'text_a'"):
        ids("text,label\na,0\n", columns={"text": "text_b"})


@pytest.mark.parametrize("task", ["pairs", "tagging", "documents"])
def test_both_sides_of_a_holdout_have_all_classes_and_say_which_they_lack(samples, write, task):
    # A patient has one class, so the side that a patient is not on lacks it.
    rows = [
        {"text": f"a {n}", "words": ["a"], "label": f"c{n % 6}", "tags": [f"c{n % 6}"], "patient": n % 6}
        for n in range(12)
    ]
    keys = {"vocab_path": samples / "bert/vocab.txt", "max_len": 8}
    if task == "documents":
        keys = {
            "inputs": [{"field": "text", "processor": "bow"}],
            "outputs": [{"field": "label", "processor": "label"}],
        }
    input_fn = tfinput.load(
        task=task,
        files=write("a.json", json.dumps(rows)),
        holdout=0.5,
        holdout_by="patient",
        batch_size=4,
        num_epochs=1,
        **keys,
    )
    found = {}
    for mode in "train", "eval":
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            batch = everything(input_fn, mode)
        names = input_fn.dictionaries["label"] if task == "documents" else input_fn.class_names
        labels = batch["targets"][:, 1] if task == "tagging" else batch.get("label_ids", batch.get("label"))
        found[mode] = {names[each] for each in labels}
        [message] = [str(each.message) for each in caught if "holdout" in str(each.message)]
        assert {f"c{n}" for n in range(6) if f"'c{n}'" not in message} == found[mode]
    assert sorted([*found["train"], *found["eval"]]) == [f"c{n}" for n in range(6)]

"""The class names that Hugging Face writes into Parquet and Arrow files."""

import json

import pyarrow as pa
import pytest

import tfinput
from tests.text.test_documents import everything
from tests.text.test_table_formats import parquet


@pytest.fixture
def named(write):
    """Writes a row for each label, under the class names given."""

    def write_named(name, names, labels):
        label = {"names": names, "_type": "ClassLabel"}
        features = {"label": label, "ner_tags": {"feature": label, "_type": "Sequence"}}
        rows = [{"text_a": "a", "label": each, "words": ["a"], "ner_tags": [each]} for each in labels]
        schema = pa.Table.from_pylist(rows).schema
        return write(
            name,
            parquet(
                rows, schema.with_metadata({"huggingface": json.dumps({"info": {"features": features}})})
            ),
        )

    return write_named


@pytest.fixture
def files(named):
    """Evaluation's rows are pos, neg, pos."""
    return {
        "train": named("a.parquet", ["neg", "pos"], [0, 1]),
        "eval": named("b.parquet", ["pos", "neg"], [0, 1, 0]),
    }


@pytest.fixture
def load(samples):
    def load_task(task, files, **keys):
        columns = {"ner_tags": "tags"} if task == "tagging" else {}
        keys |= {"tokenizer": samples / "bert", "max_len": 8, "batch_size": 4, "columns": columns}
        return tfinput.load(task=task, files=files, **keys)

    return load_task


def evaluated(input_fn):
    rows = everything(input_fn)
    return (rows["label_ids"] if "label_ids" in rows else rows["targets"][:, 1]).tolist()


@pytest.mark.parametrize("task", ["pairs", "tagging"])
@pytest.mark.parametrize(
    ("label_map", "labels", "names"),
    [
        (None, [1, 0, 1], ["neg", "pos"]),
        (["pos", "neg"], [0, 1, 0], ["pos", "neg"]),
        ([1, 0], [0, 1, 0], ["1", "0"]),
    ],
)
def test_evaluation_alone_numbers_classes_as_training_does(load, files, task, label_map, labels, names):
    input_fn = load(task, files, label_map=label_map)
    assert (evaluated(input_fn), input_fn.class_names) == (labels, dict(enumerate(names)))


@pytest.mark.parametrize("task", ["pairs", "tagging"])
def test_other_files_join_the_names_of_training(load, files, named, write, task):
    plain = write("c.csv", "text_a,words,label,ner_tags\na,a,pos,pos\na,a,0,0\n")
    input_fn = load(task, {**files, "eval": [named("d.parquet", ["mixed", "neg"], [0, 1]), plain]})
    assert (evaluated(input_fn), input_fn.class_names) == ([2, 0, 1, 0], {0: "neg", 1: "pos", 2: "mixed"})
    bare = write("e.csv", "text_a,words,label,ner_tags\na,a,1,1\n")
    assert load(task, {**files, "train": bare}).class_names == {}


@pytest.mark.parametrize(
    ("trained", "held_out", "labels"),
    [
        ("neg pos", "POS Neg", [1, 0]),
        ("a A", "A a", [1, 0]),
        ("a b", "A a", [2, 0]),
        ("crane cat crane", "crane cat crane", [0, 1, 2]),
        ("a b", "c a b d", [2, 0, 1, 3]),
    ],
)
def test_names_are_joined_without_gaps_and_none_are_merged(load, named, trained, held_out, labels):
    files = {
        "train": named("a.parquet", trained.split(), [0, 1]),
        "eval": named("b.parquet", held_out.split(), range(len(labels))),
    }
    input_fn = load("pairs", files)
    assert input_fn.splits.source("eval").array("label").tolist() == labels
    assert [input_fn.class_names[each].lower() for each in labels] == held_out.lower().split()


def test_named_classes_have_no_minus_one_and_need_the_training_files(load, files, named):
    with pytest.warns(UserWarning, match="1 unusable row"):
        assert evaluated(load("pairs", named("c.parquet", ["neg", "pos"], [1, -1]))) == [1]
    with pytest.raises(tfinput.DataError, match="Set label_map to the class_names of training"):
        load("pairs", {**files, "train": "absent.parquet"}).steps("eval")
    with pytest.raises(tfinput.DataError, match="row 1 has the class 2"):
        load("pairs", named("d.parquet", ["neg", "pos"], [2])).steps()


def test_documents_go_by_name_and_a_dictionary_of_numbers_still_fits(files, write, tmp_path):
    documents, saved = (
        tfinput.Documents().input("text_a", "bow").output("label", "label"),
        tmp_path / "d.json",
    )

    def labels(files):
        input_fn = documents.build(files, dictionaries=saved)
        return [input_fn.dictionaries["label"][each] for each in everything(input_fn)["label"]]

    documents.build(files).save_dictionaries(saved)
    assert labels({"eval": files["eval"]}) == ["pos", "neg", "pos"]
    documents.build(write("c.csv", "text_a,label\na,0\na,1\n")).save_dictionaries(saved)
    assert labels(files) == ["1", "0", "1"]


def test_a_users_task_gets_the_numbers_of_training(files):
    own = tfinput.load(task=lambda row, mode, seed: ({"x": row["label"]}, {}), files=files, batch_size=3)
    assert everything(own)["x"].tolist() == [b"1", b"0", b"1"]
    with pytest.raises(
        tfinput.DataError, match="the training files, which settle their numbers, are not here"
    ):
        tfinput.load(task=lambda row, mode, seed: ({}, {}), files={**files, "train": "absent.parquet"}).steps(
            "eval"
        )

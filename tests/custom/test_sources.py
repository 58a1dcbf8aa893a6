"""A user's own task over tables and raw files."""

import json
import os
import pickle

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.pipeline import numbered
from tests.pipeline.numbered import column, valid_numbers


def from_row(record, mode, seed):
    return numbered.parse(record["number"], mode, seed)


def from_file(record, mode, seed):
    return numbered.parse(record["contents"], mode, seed)


def whole(record, mode, seed):
    return dict(record), {}


def records_of(files, **keys):
    [batch] = tfinput.load(task=whole, files=files, batch_size=2, **keys)("predict")
    return {
        key: np.char.decode(rows.numpy().astype(bytes)).tolist()
        for key, rows in batch.items()
        if key != "valid"
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The numbers 0 to 22 as TFRecords, as two tables, and as a file each."""
    folder = tmp_path_factory.mktemp("own")
    numbered.write(folder, [23])
    (folder / "a.csv").write_text("Number;word\n" + "".join(f"{n};w\n" for n in range(9)))
    (folder / "b.jsonl").write_text(
        "".join(json.dumps({"word": "w", "number": n}) + "\n" for n in range(9, 23))
    )
    for number in range(23):
        (folder / f"{number:02}.bin").write_text(str(number))
    return folder


@pytest.mark.parametrize(
    ("parse", "pattern", "keys"), [(from_row, "[ab].*", {}), (from_file, "*.bin", {"file_format": "raw"})]
)
def test_the_stream_is_that_of_the_same_records_in_tfrecords(folder, parse, pattern, keys):
    own, records = numbered.load(folder / pattern, task=parse, **keys), numbered.load(folder / "data-*")
    call = {"start_step": 1000, "rank": 1, "size": 2}
    tf.nest.map_structure(
        np.testing.assert_array_equal, *(list(fn(**call).take(15)) for fn in (own, records))
    )
    assert valid_numbers(own("eval")) == list(range(23))
    assert own.steps("eval") == 6


ROWS = {"text": ["a, b", "İ"], "label": ["1", "0"]}


@pytest.mark.parametrize(
    ("name", "content", "keys"),
    [
        ("a.csv", 'text,label\n"a, b",1\nİ,0\n', {}),
        ("a.CSV", "\ufeffMy export;\r\n;\r\ntext;label\r\na, b;1\r\n;\r\nİ;0\r\n", {}),
        ("a.csv", 'A title\n,text,label\n0,"a, b",1\n1,İ,0\n', {}),
        ("a.tsv", "Sentence\tlabel\na, b\t1\n\nİ\t0", {"columns": {"sentence": "text"}}),
        ("a.dat", "1\ta, b\n0\tİ\n", {"columns": ["label", "text"], "file_format": "TSV"}),
        ("a.jsonl", '{"text": "a, b", "label": 1}\n{"label": 0, "text": "İ"}\n', {}),
        ("a.tsv", "text\tlabel\na, b\t1\nshort\nİ\t0\n", {"skip_bad_rows": True}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*skipped 1 bad row")
def test_a_record_is_the_row_however_the_table_was_saved(tmp_path, name, content, keys):
    (tmp_path / name).write_bytes(content.encode())
    [(features, _)] = tfinput.load(task=whole, files=tmp_path / name, batch_size=2, **keys)("eval")
    assert {
        key: [text.decode() for text in features[key].numpy()] for key in features.keys() - {"valid"}
    } == ROWS


def test_a_list_is_a_vector_and_a_missing_value_is_empty(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"tags": ["x", 2.50], "note": "n"}\n{"tags": "y"}\n')
    assert records_of(tmp_path / "a.jsonl") == {"tags": [["x", "2.50"], ["y", ""]], "note": ["n", ""]}


def test_a_conll_sentence_is_one_text(tmp_path):
    (tmp_path / "a.conll").write_text("a O\nb B\n\nc O\n")
    assert records_of(tmp_path / "a.conll") == {"text": ["a\tO\nb\tB", "c\tO"]}


def test_a_column_that_the_table_lacks_and_a_row_that_fails_are_named(tmp_path):
    (tmp_path / "a.csv").write_text("count,word\n1,a\n\ntwo,b\n")
    with pytest.raises(tfinput.ConfigError, match="column 'number', but the table has 'count', 'word'"):
        numbered.load(tmp_path / "a.csv", task=from_row)()
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"a\.csv: line 4: it could not be parsed"):
        list(numbered.load(tmp_path / "a.csv", task=from_row, columns={"count": "number"})("eval"))


def test_a_raw_record_has_its_path_as_the_pattern_spells_it_and_a_lost_file_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("cat", "dog"):
        os.makedirs(f"photos/{name}")
    (tmp_path / "photos/cat/1.jpg").write_text("meow")
    (tmp_path / "photos/dog/1.jpg").symlink_to(tmp_path / "photos/cat/1.jpg")
    assert records_of("photos/*/*.jpg", file_format="raw") == {
        "path": ["photos/cat/1.jpg", "photos/dog/1.jpg"],
        "contents": ["meow", "meow"],
    }
    dataset = tfinput.load(task=whole, files="photos/*/*.jpg", file_format="raw", batch_size=1)("predict")
    os.remove("photos/dog/1.jpg")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"dog/1\.jpg: the file cannot be opened"):
        list(dataset)


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_tfrecords_stay_tfrecords_whatever_their_name(tmp_path, compression):
    with tf.io.TFRecordWriter(str(tmp_path / "numbers.json"), compression) as writer:
        writer.write("7")
    assert column(numbered.load(tmp_path / "numbers.json", batch_size=1)("eval")) == [[7]]


def test_an_input_fn_that_has_been_used_can_be_pickled(folder):
    input_fn = numbered.load(folder / "data-*")
    expected = column(input_fn(), steps=2)
    assert column(pickle.loads(pickle.dumps(input_fn))(), steps=2) == expected


def test_a_mixture_predicts_beside_a_table_whose_pattern_has_no_extension(folder):
    mixture = tfinput.mix(
        {"a": numbered.load(folder / "data-*"), "b": numbered.load(folder / "b.*", task=from_row)}
    )
    assert mixture("predict").element_spec.keys() == {"number", "draw", "valid", "task_id"}


def test_tables_and_other_files_do_not_go_together(folder):
    with pytest.raises(tfinput.ConfigError, match=r"a\.csv is a table, and .*00\.bin is not"):
        numbered.load([folder / "a.csv", folder / "*.bin"])()

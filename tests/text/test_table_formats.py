"""Parquet, Arrow, saved data sets, gzip, JSON arrays, plain text, nested fields and CoNLL's dialects."""

import gzip
import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfinput
from tests.text.test_tables import JSONL, ROWS, TSV, as_csv, read, sentences
from tfinput import DataError
from tfinput.sources.extras import import_text_extra
from tfinput.sources.splits import WantedSplit
from tfinput.sources.tables.find import find_tables, is_table
from tfinput.sources.tables.formats import columns_in
from tfinput.sources.tables.options import TableOptions
from tfinput.sources.tables.table import Scan, TextLists, Texts

RECORDS = [dict(zip(("label", "text_a", "text_b"), row, strict=True)) for row in ROWS]
NESTED = [{"meta": {"gold": {"id": label}}, "pair": {"a": a, "b": b}} for label, a, b in ROWS]
DOTTED = {"columns": {"meta.gold.id": "label", "pair.a": "text_a", "pair.b": "text_b"}}


def parquet(records, schema=None, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(records, schema), sink, **options)
    return sink.getvalue().to_pybytes()


def arrow(records, writer=pa.ipc.new_stream):
    sink, table = pa.BufferOutputStream(), pa.Table.from_pylist(records)
    with writer(sink, table.schema) as file:
        file.write_table(table, max_chunksize=2)
    return sink.getvalue().to_pybytes()


def values(path, columns, mode="train", token_lines=True, renames=None):
    scan = Scan([path], TableOptions(columns=renames or {}), mode, columns, token_lines=token_lines)
    return [row for rows in scan.rows() for row in zip(*rows.values.values(), strict=True)]


SAME = {
    "parquet": ("a.parquet", parquet(RECORDS, row_group_size=2), {}),
    "arrow stream": ("a.arrow", arrow(RECORDS), {}),
    "arrow file": ("a.feather", arrow(RECORDS, pa.ipc.new_file), {}),
    "tsv.gz": ("a.tsv.gz", gzip.compress(TSV.encode()), {}),
    "csv.gz": ("a.CSV.GZ", gzip.compress(as_csv(ROWS).encode()), {}),
    "jsonl.gz": ("a.jsonl.gz", gzip.compress(JSONL.encode()), {}),
    "gz with a stated format": ("a.gz", gzip.compress(JSONL.encode()), {"file_format": "jsonl"}),
    "array": ("a.json", json.dumps(RECORDS), {}),
    "indented array": ("a.json", "\ufeff\r\n" + json.dumps(RECORDS, indent=2, ensure_ascii=False), {}),
    "lines named json": ("a.json", JSONL, {}),
    "nested lines": ("a.jsonl", "\n".join(map(json.dumps, NESTED)), DOTTED),
    "nested array": ("a.json.gz", gzip.compress(json.dumps(NESTED).encode()), DOTTED),
    "nested parquet": ("a.parquet", parquet(NESTED), DOTTED),
}


@pytest.mark.parametrize(("name", "content", "options"), SAME.values(), ids=SAME)
def test_every_format_gives_the_same_rows_here_and_on_another_file_system(write, name, content, options):
    path = write(name, content)
    assert read(path, **options) == ROWS
    with tf.io.gfile.GFile(f"ram://{path[1:]}", "wb") as file:
        file.write(content)
    assert read(f"ram://{path[1:]}", **options) == ROWS


BAD = {
    "cut gzip": ("a.tsv.gz", gzip.compress(TSV.encode())[:-9], "not a whole gzip file"),
    "not gzip": ("a.jsonl.gz", JSONL, "not a whole gzip file"),
    "cut parquet": ("a.parquet", parquet(RECORDS)[:-9], "not a whole Parquet file"),
    "cut arrow": ("a.arrow", arrow(RECORDS)[:-30], "not a whole Arrow file"),
    "null label": ("a.parquet", parquet([*RECORDS, {"text_a": "a"}]), "row 4 has no label"),
    "other names": ("a.parquet", parquet(NESTED), "no column 'text_a', only .*'pair.a'"),
    "cut array": ("a.json", json.dumps(RECORDS, indent=0)[:-2], "line 16 is not valid JSON"),
    "two arrays": ("a.json", json.dumps(RECORDS) + "\n[]", "line 2 is not valid JSON .more follows"),
    "a comma too many": ("a.json", json.dumps(RECORDS)[:-1] + ",\n]", "line 2 is not valid JSON"),
    "no comma": ("a.json", json.dumps(RECORDS).replace("},", "}\n"), "line 2 is not valid JSON .expecting"),
    "array of numbers": ("a.json", "[\n1]", "line 2 has the item 1"),
    "half a pair": ("a.json", '[{"label": 1, "text_a": "\\ud800"}]', "half of a surrogate pair"),
    "an object": ("a.jsonl", '{"label": 1, "text_a": {"en": "a"}}', "nested field with dots"),
    "a table named txt": ("a.txt", TSV, "Set file_format if the file is a table"),
    "a NUL": ("a.jsonl", JSONL + "\0", "line 4 has a NUL character"),
    "bare quotes": ("a.csv", TSV, "set file_format: tsv"),
    "extra fields": ("a.tsv", TSV + "1\ta\tb\tc\n", "ignore_extra_fields: true"),
}


@pytest.mark.parametrize(("name", "content", "message"), BAD.values(), ids=BAD)
def test_a_bad_file_names_the_cause(write, name, content, message):
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        read(write(name, content))


@pytest.mark.parametrize("longer", [1, 5])
def test_unused_fields_at_the_end_of_some_rows(write, longer):
    path = write("a.tsv", "4\ta\tb\n" * 2 + "3\tc\td\tsource\tother\n" * longer)
    columns = {0: "label", 1: "text_a", 2: "text_b"}
    with pytest.raises(DataError, match="ignore_extra_fields: true"):
        read(path, columns=columns)
    assert (
        read(path, columns=columns, ignore_extra_fields=True)
        == [(4, "a", "b")] * 2 + [(3, "c", "d")] * longer
    )


def test_a_bad_item_takes_no_other_on_its_line_with_it(write):
    path = write("a.json", json.dumps([RECORDS[0], {**RECORDS[0], "label": "x"}, *RECORDS[1:]]))
    with pytest.warns(UserWarning, match="skipped 1 bad row"):
        assert read(path, skip_bad_rows=True) == ROWS


def test_plain_text_is_a_document_a_line(write):
    path = write("a.txt", '\ufeffa\t"b"\r\n\n  \n c\u2028d')
    assert values(path, {"text": Texts()}) == [('a\t"b"',), (" c\u2028d",)]
    assert len(values(path, {"text": Texts()}, "predict")) == 4


_TEXTS = st.text(st.sampled_from('a"\\]},\né😀'), max_size=30)


@given(st.lists(st.tuples(_TEXTS, st.booleans()), max_size=5), st.integers(1, 40), st.sampled_from([None, 1]))
def test_an_array_does_not_depend_on_where_blocks_end(tmp_path, monkeypatch, rows, block, indent):
    monkeypatch.setattr("tfinput.sources.tables.json_rows.BLOCK_CHARACTERS", block)
    path = tmp_path / "a.json"
    path.write_text(json.dumps([{"a": a, "b": b} for a, b in rows], indent=indent))
    assert values(str(path), {"a": Texts(), "b": Texts()}) == [(a, str(b).lower()) for a, b in rows]


def test_typed_columns_are_spelled_as_json_spells_them(write):
    record = {"x": 0.1, "y": 2.0, "ok": True, "ids": [1, 2], "turns": [{"say": "a"}, {"say": "b"}]}
    schema = pa.Table.from_pylist([record]).schema.set(0, pa.field("x", pa.float32()))
    columns = {"x": Texts(), "y": Texts(), "ok": Texts(), "ids": TextLists(), "turns.say": TextLists()}
    for path in write("a.parquet", parquet([record], schema)), write("a.jsonl", json.dumps(record)):
        assert values(path, columns) == [("0.1", "2.0", "true", ["1", "2"], ["a", "b"])]
        assert columns_in(path, TableOptions()) == {
            name: isinstance(column, TextLists) for name, column in columns.items()
        }


def test_bytes_in_a_list_are_text(write):
    path = write("a.parquet", parquet([{"words": [b"a", "ç".encode()], "in": [{"b": b"c"}]}]))
    assert values(path, {"words": TextLists(), "in.b": TextLists()}) == [(["a", "ç"], ["c"])]
    with pytest.raises(DataError, match="row 1 has bytes that are not UTF-8"):
        values(write("a.parquet", parquet([{"words": [b"\xff"]}])), {"words": TextLists()})


@pytest.mark.parametrize(("name", "pattern"), [("a.1.txt", "*.txt"), ("pos/a.jsonl.gz", "**/*.jsonl.gz")])
def test_a_folder_of_tables_is_told_the_pattern_that_works(tmp_path, name, pattern):
    (tmp_path / "pos").mkdir()
    (tmp_path / name).touch()
    with pytest.raises(DataError, match=re.escape(f"such as {tmp_path / pattern}.")):
        find_tables([str(tmp_path)], WantedSplit("train"))
    assert find_tables([str(tmp_path / pattern)], WantedSplit("train")) == [str(tmp_path / name)]


def save_to_disk(folder, shards):
    folder.mkdir(parents=True)
    names = [f"data-{number:05d}-of-{len(shards):05d}.arrow" for number in range(len(shards))]
    for name, records in zip([*names, "cache-1f.arrow"], [*shards, RECORDS], strict=True):
        (folder / name).write_bytes(arrow(records))
    (folder / "state.json").write_text(json.dumps({"_data_files": [{"filename": name} for name in names]}))
    (folder / "dataset_info.json").write_text("{}")
    return [str(folder / name) for name in names]


def test_a_saved_data_set_gives_the_shards_of_the_modes_split(tmp_path):
    train = save_to_disk(tmp_path / "train", [RECORDS[:2], RECORDS[2:]])
    test = save_to_disk(tmp_path / "test", [RECORDS])
    (tmp_path / "dataset_dict.json").write_text('{"splits": ["train", "test"]}')
    assert is_table(str(tmp_path)) and is_table("a/*.jsonl.gz") and not is_table("a.tfrecord.gz")
    assert (
        find_tables([str(tmp_path)], WantedSplit("train"))
        == find_tables([str(tmp_path / "train")], WantedSplit("eval"))
        == train
    )
    assert find_tables([str(tmp_path)], WantedSplit("eval")) == test
    Path(train[1]).unlink()
    with pytest.raises(DataError, match="lacks its shard data-00001"):
        find_tables([str(tmp_path)], WantedSplit("train"))


def test_documents_and_a_users_task_read_nested_parquet(write):
    path = write("a.parquet", parquet([{"tags": ["x", "y"], "in": {"text": "a b a"}, "image": b"\xff"}]))
    documents = tfinput.Documents().input("in.text", "bow").output("tags", "label").build(path, 1)
    features, labels = next(documents("eval").as_numpy_iterator())
    assert (features["in.text"].tolist(), labels["tags"].tolist()) == ([[0, 2, 1]], [[0, 1, 1]])
    own = tfinput.load(task=lambda row, mode, seed: ({"x": row["in.text"]}, {}), files=path, batch_size=1)
    assert next(own("predict").as_numpy_iterator())["x"].tolist() == [b"a b a"]


COMMENTS = [
    "#begin document (a); part 000",
    "# id 5f1c\tdomain=en",
    "# newdoc",
    "#sentence 1",
    "# sent_1",
    "#Text: a few words",
    "######",
]


@pytest.mark.parametrize("separator", ["\t", " "])
@pytest.mark.parametrize("comment", COMMENTS)
def test_comments_go_and_hashtags_stay(write, comment, separator):
    tokens = ["#tbt\tO\n1-2\tO\nAyşe\tB-PER", "#\tO\n#1\tO", "#İzmir\tB-LOC"]
    text = "".join(f"{comment}\n{each.replace(chr(9), separator)}\n#end document\n\n" for each in tokens)
    assert sentences(write("a.conll", text)) == tokens


def test_a_hashtag_without_its_tag_is_an_error(write):
    with pytest.raises(DataError, match="line 4 has 1 columns"):
        sentences(write("a.conll", "a\tO\nb\tB-X\n\n#tbt\nc\tO\n"))


def test_conllu_ranges_and_empty_nodes_are_not_words(write):
    tokens = [
        ("1-2", "im", "_"),
        ("1", "in", "ADP"),
        ("2", "dem", "DET"),
        ("2.1", "ist", "AUX"),
        ("3", "#", "SYM"),
    ]
    lines = ["\t".join([number, word, "_", tag, "x" + tag, *"_" * 5]) for number, word, tag in tokens]
    path, lists = (
        write("a.conllu", "\n".join(["#any remark", *lines])),
        {"words": TextLists(), "tags": TextLists()},
    )
    assert sentences(path) == ["\n".join([lines[1], lines[2], lines[4]])]
    assert values(path, lists) == [(["in", "dem", "#"], ["ADP", "DET", "SYM"])]
    assert values(path, lists, renames={4: "tags"})[0][1] == ["xADP", "xDET", "xSYM"]
    assert values(path, {"text": Texts()}, token_lines=False) == [("in dem #",)]


SENTENCE = [("Anna", "NNP", "B-PER"), ("likes", "VBZ", "O"), ("old", "JJ", "O"), ("Rome", "NNP", "B-LOC")]


@pytest.mark.parametrize(
    ("layout", "doubt"),
    [
        ("{word} {pos} B-NP {tag}", None),
        ("{one} {word} {pos} {tag}", None),
        ("{zero} {word} {tag}", None),
        ("{word} _ _ {tag}", None),
        ("{word} {pos} low short x {tag}", None),
        ("{word} {pos} x x {tag} {coreference}", {4: "tags"}),
        ("bc/cnn/00/cnn_0001 0 {zero} {word} {pos} * - {tag}", {3: "words"}),
        ("story 0 {zero} {word} {pos} * - {tag}", {3: "words"}),
        ("7-{one} {word} {tag}", {1: "words"}),
        ("{tag} {word}", {1: "words", 0: "tags"}),
        ("{one} {word} {tag} O", {2: "tags"}),
        ("{word} {tag} _", {1: "tags"}),
    ],
)
def test_conll_columns_are_right_or_asked_for(write, layout, doubt):
    lines = [
        layout.format(
            zero=place, one=place + 1, word=word, pos=pos, tag=tag, coreference="-" if place else "(1)"
        )
        for place, (word, pos, tag) in enumerate(SENTENCE)
    ]
    path, lists = write("a.conll", "\n".join(lines)), {"words": TextLists(), "tags": TextLists()}
    if doubt:
        with pytest.raises(DataError, match=r"which column .* columns: \{N: "):
            values(path, lists)
    words, _, tags = map(list, zip(*SENTENCE, strict=True))
    assert values(path, lists, renames=doubt) == [(words, tags)]


def test_tags_without_prefixes_beat_chunks_and_a_blank_last_column_is_no_tag(write):
    lists = {"words": TextLists(), "tags": TextLists()}
    path = write("a.conll", "Anna NNP B-NP PER\nruns VBZ B-VP O\n")
    assert values(path, lists) == [(["Anna", "runs"], ["PER", "O"])]
    path = write("a.conll", "story 0 0 Anna NNP (PERSON) (1)\nstory 0 1 runs VBZ * -\n")
    with pytest.raises(DataError, match=r"columns: \{N: tags"):
        values(path, lists, renames={3: "words"})


def test_a_txt_file_is_conll_only_if_it_can_be_nothing_else(write):
    path = write("train.txt", "Anna NNP B-NP B-PER\nruns VBZ B-VP O\n\nRome NNP B-NP B-LOC\n")
    lists = {"words": TextLists(), "tags": TextLists()}
    assert values(path, lists) == [(["Anna", "runs"], ["B-PER", "O"]), (["Rome"], ["B-LOC"])]
    assert values(path, {"text": Texts()}, token_lines=False) == [("Anna runs",), ("Rome",)]
    assert len(values(write("a.txt", "send an E-mail\nmake a U-turn\n"), {"text": Texts()})) == 2
    for name in "a.txt", "a.tsv":
        with pytest.raises(DataError, match="file_format: conll"):
            values(write(name, "Anna\tNNP\nruns\tVBZ\n"), lists)


def test_a_package_that_fails_to_import_is_not_called_missing(tmp_path, monkeypatch):
    (tmp_path / "broken_text.py").write_text("import absent_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match="No module named 'absent_dependency'"):
        import_text_extra("broken_text", "It needs broken-text")
    with pytest.raises(ImportError, match=r"Install it with: pip install 'tfinput\[text\]'"):
        import_text_extra("absent_text.part", "It needs absent-text")

import csv
import io
import json

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tfinput import ConfigError, DataError
from tfinput.settings import validate
from tfinput.sources.tables.classes import LabelFiles
from tfinput.sources.tables.labels.options import LabelOptions
from tfinput.sources.tables.labels.settling import settle_labels
from tfinput.sources.tables.options import TableOptions
from tfinput.sources.tables.table import Scan, Table, Texts
from tfinput.text.documents.fields import Field
from tfinput.text.pairs.query_ids import QueryIds

ROWS = [(1, '"Open quote', "n/a"), (0, "null", ""), (2, "İzmir, 北京", 'a "b"; c')]
TSV = "label\ttext_a\ttext_b\n" + "".join(f"{label}\t{a}\t{b}\n" for label, a, b in ROWS)
BODY = TSV.partition("\n")[2]
JSONL = "".join(json.dumps({"label": label, "text_a": a, "text_b": b}) + "\n" for label, a, b in ROWS)


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([("label", "text_a", "text_b"), *rows])
    return text.getvalue()


def fetch(table):
    columns = table.reader().fetch(tf.range(len(table), dtype=tf.int64))
    listed = {name: column.numpy().tolist() for name, column in columns.items()}
    return {
        name: [v.decode() if isinstance(v, bytes) else v for v in values] for name, values in listed.items()
    }


def read(path, mode="train", label_type=None, decimal_comma=False, **keys):
    options = validate(LabelOptions, keys)

    def scan(paths):
        return Scan(paths, options, mode, {"text_a": Texts(), "text_b": Texts()}, optional=["text_b"])

    if mode == "predict":
        return [row for rows in scan([path]).rows() for row in zip(*rows.values.values(), strict=True)]
    files = LabelFiles([path], [], False)
    labels = settle_labels(options, files, scan, label_type=label_type, decimal_comma=decimal_comma)
    return [
        row
        for rows in labels.added_to(scan([path])).rows()
        for row in zip(labels.of(rows).tolist(), rows.values["text_a"], rows.values["text_b"], strict=True)
    ]


SAME = {
    "tsv": ("a.tsv", TSV, {}),
    "bom and crlf": ("a.tsv", "\ufeff" + TSV.replace("\n", "\r\n"), {}),
    "cr": ("a.tsv", TSV.replace("\n", "\r"), {}),
    "no last line end": ("a.TSV", TSV.rstrip("\n"), {}),
    "blank lines": ("a.tsv", "\n" + TSV.replace("\n", "\n\n") + "  \n", {}),
    "empty rows": ("a.tsv", TSV.replace("\n", "\n\t\t\n"), {}),
    "title": ("a.tsv", "Pairs, 2024\t\t\n\n" + TSV, {}),
    "header spelling": ("a.tsv", "LABEL\t Text A\ttext-B \n" + BODY, {}),
    "renamed": ("a.tsv", "Q\t#1\t#2\n" + BODY, {"columns": {"q": "label", "#1": "text_a", "#2": "text_b"}}),
    "positions": ("a.tsv", BODY, {"columns": ["label", "text_a", "text_b"]}),
    "positions under our header": ("a.tsv", TSV, {"columns": {0: "label", 1: "text_a", 2: "text_b"}}),
    "utf-16": ("a.txt", TSV.encode("utf-16"), {"encoding": "utf-16", "file_format": "TSV"}),
    "csv": ("a.csv", as_csv(ROWS), {}),
    "spaces after commas": ("a.csv", as_csv(ROWS).replace(',"İ', ', "İ'), {}),
    "a space after every comma": (
        "a.csv",
        'label, text_a, text_b\n1, """Open quote", n/a\n0, null, \n2, "İzmir, 北京", a "b"; c',
        {},
    ),
    "totals": ("a.csv", as_csv([*ROWS, ("Total", "", ""), ("", "", "")]), {}),
    "unread NaN": ("a.jsonl", JSONL.replace("}", ', "score": NaN}'), {}),
    "semicolons": ("a.csv", 'sep=;\n"A title\n' + as_csv(ROWS, delimiter=";"), {}),
    "quoted tabs": ("a.tsv", as_csv(ROWS, delimiter="\t", quoting=csv.QUOTE_ALL), {"file_format": "csv"}),
    "jsonl": ("a.jsonl", "\ufeff" + JSONL.replace("\n", "\r\n\r\n"), {}),
    "jsonl null": ("a.jsonl", JSONL.replace('""}', "null}"), {}),
    "jsonl absent": ("a.jsonl", JSONL.replace(', "text_b": ""', ""), {}),
}


@pytest.mark.filterwarnings("ignore:.*row of totals")
@pytest.mark.parametrize(("name", "content", "options"), SAME.values(), ids=SAME)
def test_every_way_to_save_a_table_gives_the_same_rows(write, name, content, options):
    assert read(write(name, content), **options) == ROWS


BAD = {
    "short row": ("a.tsv", TSV + "1\tonly\n", "line 5 has 2 fields, but the header has 3"),
    "faults that cancel": ("a.tsv", TSV + "1\ta\n1\t1\ta\tb\n", "line 5 has 2 fields"),
    "far down": ("a.tsv", TSV + BODY * 1000 + "1\ta\tb\tc\n", "line 3005 has 4 fields"),
    "encoding": ("a.tsv", TSV.encode() + b"1\tcaf\xe9\tb\n", "line 5 has bytes that are not utf-8"),
    "utf-16": ("a.tsv", TSV.encode("utf-16"), "line 1 has bytes that are not utf-8"),
    "two headers": ("a.tsv", TSV + TSV, "line 5 repeats the header"),
    "header after a BOM": ("a.tsv", TSV + "\ufeff" + TSV, "line 5 repeats the header"),
    "row above header": ("a.tsv", "1\ta\tb\n" + TSV, "line 1 looks like a row"),
    "commas in tsv": ("a.tsv", as_csv(ROWS), "separated by ','.*file_format: csv"),
    "no header": ("a.tsv", BODY, "no column 'text_a'.*give `columns` as a list"),
    "column twice": ("a.tsv", "label\ttext_a\ttext_a\n" + BODY, "2 columns named 'text_a'"),
    "word label": ("a.tsv", TSV + "yes\ta\tb\n", "line 5 has the label 'yes'.*label_map"),
    "endless label": ("a.tsv", TSV + "inf\ta\tb\n", "line 5 has the label 'inf'"),
    "no label": ("a.tsv", TSV + "\ta\tb\n", "line 5 has no label"),
    "open quote": ("a.csv", as_csv(ROWS) + '1,"a,b\n0,c,d\n', "line 5 is not valid CSV.*line 6"),
    "after a line break": ("a.csv", as_csv([(1, "a\nb", "c")]) + "1,a\n", "line 4 has 2 fields"),
    "totals or text": ("a.csv", "text_a,label\na,1\nTotal,1\n", "line 3 looks like a row of totals"),
    "class lists": ("a.csv", 'label,text_a\n18,a\n"2,25",b\n', "line 3 .*two classes.*decimal_comma: true"),
    "class lists in tsv": ("a.tsv", TSV + "15,26\ta\tb\n", "line 5 .*two classes"),
    "class lists in json": ("a.jsonl", '{"label": "2,25", "text_a": "a"}', "two classes"),
    "three classes": ("a.csv", "label;text_a\n1,2,3;a\n", "a list of classes"),
    "a list cut short": ("a.tsv", TSV + "[1, ..., 2]\ta\tb\n", "not a whole list"),
    "NaN": ("a.jsonl", JSONL + '{"label": 1, "text_a": NaN}', "line 4 has NaN.*null"),
    "NaN in an array": ("a.json", '[{"label": 1, "text_a": NaN}]', "line 1 has NaN.*null"),
    "quoted tsv": ("a.tsv", as_csv(ROWS, delimiter="\t"), "line 2 is quoted.*file_format: csv"),
    "quoted far down": ("a.tsv", as_csv([ROWS[1]] * 99 + ROWS, delimiter="\t"), "line 101 is quoted"),
    "quoted line break": ("a.tsv", as_csv([(1, "a\nb", "c")], delimiter="\t"), "file_format: csv"),
    "quoted names": ("a.tsv", '"x"\t"y"\n', "file_format: csv"),
    "cut json": ("a.jsonl", JSONL + '{"label": 1, "te', "line 4 is not a JSON object"),
    "json key gone": ("a.jsonl", JSONL + '{"label": 1}', "line 4 lacks 'text_a'"),
    "json list": ("a.jsonl", JSONL + '{"label": 1, "text_a": ["a"]}', "line 4 has a list"),
}


@pytest.mark.parametrize(("name", "content", "message"), BAD.values(), ids=BAD)
def test_a_bad_table_names_the_file_the_line_and_the_cause(write, name, content, message):
    with pytest.raises(DataError, match=f"{name}: .*{message}"):
        read(write(name, content))


def test_bad_rows_are_skipped_and_counted_but_never_in_prediction(write):
    path = write("a.tsv", (TSV + "x\ta\tb\n1\ta\n").encode() + b"1\t\xff\tb\n" + BODY.encode())
    with pytest.warns(UserWarning, match="skipped 3 bad rows, first line 5"):
        assert read(path, skip_bad_rows=True) == ROWS * 2
    with pytest.raises(DataError, match=r"line 6 .*Prediction skips no row"):
        read(path, "predict", skip_bad_rows=True)


def test_prediction_keeps_a_row_of_empty_texts(write):
    assert read(write("a.tsv", "text_a\ttext_b\na\tb\n\t\n\nc\t\n"), "predict") == [
        ("a", "b"),
        ("", ""),
        ("c", ""),
    ]
    with pytest.raises(DataError, match="line 3 is blank"):
        read(write("b.tsv", "text_a\na\n\nb\n"), "predict")


def test_skipping_is_offered_only_where_a_row_would_be_left(write):
    names = "label\ttext_a\n" + "\ta\n" * 40
    with pytest.raises(DataError, match=r"Fill it in\.$"):
        read(write("a.tsv", names))
    with pytest.raises(DataError, match=r"line 2 .*No row of the file is good"):
        read(write("a.tsv", names), skip_bad_rows=True)
    with pytest.raises(DataError, match="set skip_bad_rows"):
        read(write("a.tsv", names + "1\ta\n"))


def test_two_columns_cannot_have_one_name(write):
    columns = {"title": "text_a", "body": "text_a"}
    for path in (
        write("a.csv", "label,title,body\n1,a,b"),
        write("a.json", '{"label":1,"title":"a","body":"b"}'),
    ):
        with pytest.raises(DataError, match="'title' and 'body'"):
            read(path, columns=columns, skip_bad_rows=True)
    with pytest.raises(ConfigError, match="two positions"):
        read(path, columns=["label", "text_a", "text_a"])
    assert read(write("b.csv", "label,body\n1,b"), columns=columns) == [(1, "b", "")]


@pytest.mark.parametrize(
    ("spelled", "label_type", "label_map", "expected"),
    [
        (["1", " -2 ", "+3"], None, None, [1, -2, 3]),
        (["1", "0.5", "2e0"], None, None, [1.0, 0.5, 2.0]),
        (["1.0", "0"], "int", None, [1, 0]),
        (["1", "0"], "float", None, [1.0, 0.0]),
        (["1.0", "0.0"], None, {"0": 4, "1": 5}, [5, 4]),
        (["yes", "1", " no"], None, {"no": 0, "yes": 1, "1": 5}, [1, 5, 0]),
    ],
)
def test_labels(write, spelled, label_type, label_map, expected):
    path = write("a.tsv", "label\ttext_a\n" + "".join(f"{label}\ta\n" for label in spelled))
    labels = [row[0] for row in read(path, label_type=label_type, label_map=label_map)]
    assert repr(labels) == repr(expected)


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"label_type": "int"}, "a class is a whole number"), ({"label_map": {"0.6": 0}}, "lacks")],
)
def test_a_label_is_never_rounded_or_guessed(write, keys, message):
    with pytest.raises(DataError, match=message):
        read(write("a.tsv", "label\ttext_a\n0.5\ta\n"), **keys)


def test_a_decimal_comma_is_plain_between_semicolons(write):
    path = write("a.csv", "label;text_a\n4,5;a\n-0,250;1,5\n3;a\n")
    assert read(path) == [(4.5, "a", ""), (-0.25, "1,5", ""), (3.0, "a", "")]


def test_a_comma_that_may_mark_thousands_needs_the_key(write):
    path = write("a.csv", "label;text_a\n3,750;a\n")
    with pytest.raises(DataError, match=r"decimals or thousands. Set decimal_comma"):
        read(path)
    assert read(path, decimal_comma=True) == [(3.75, "a", "")]


@pytest.mark.parametrize(("ids", "expected"), [("70 3 70", [70, 3, 70]), ("Q7 3 Q7", [0, 1, 0])])
def test_query_ids(write, ids, expected):
    path = write("a.tsv", "\n".join(["qid", *ids.split()]))
    column = QueryIds()
    for rows in Scan([path], TableOptions(), "eval", {"qid": column}).rows():
        column.extend(rows.values["qid"])
    assert column.numbers().tolist() == expected


@pytest.mark.parametrize(
    "options", [{"encoding": "utf-9"}, {"file_format": "xls"}, {"columns": {0: "label", "a": "text_a"}}, {}]
)
def test_wrong_options(write, options):
    with pytest.raises(ConfigError, match=next(iter(options), "Set file_format")):
        read(write("a.dat", TSV), **options)


def test_a_csv_field_may_be_long(write):
    rows = [(1, "word " * 100_000, "b")]
    assert read(write("a.csv", as_csv(rows))) == rows


_TEXTS = st.text(st.sampled_from('ab ,;"\n\t|é\u2028中'), max_size=6)


@given(
    st.lists(st.tuples(st.integers(0, 9), _TEXTS, _TEXTS), min_size=1, max_size=6), st.sampled_from(",;\t")
)
def test_what_the_csv_module_writes_comes_back(tmp_path, rows, separator):
    path = tmp_path / "a.csv"
    path.write_bytes(as_csv(rows, delimiter=separator).encode())
    assert read(str(path)) == rows


_TSV_TEXTS = st.text(st.sampled_from('ab "é\u2028\x85\f中'), max_size=4)


@given(
    st.lists(st.tuples(st.integers(0, 9), _TSV_TEXTS, _TSV_TEXTS), min_size=1, max_size=9),
    st.lists(st.sampled_from(["\n", "\n", "\r\n", "\r", "\n\n"]), min_size=9, max_size=9),
)
def test_rows_and_line_numbers_do_not_depend_on_line_ends(tmp_path, monkeypatch, rows, ends):
    monkeypatch.setattr("tfinput.sources.tables.lines.HEAD_LINES", 2)
    body = "".join(f"{label}\t{a}\t{b}{end}" for (label, a, b), end in zip(rows, ends, strict=False))
    path, data = tmp_path / "a.tsv", f"label\ttext_a\ttext_b\n{body}".encode()
    path.write_bytes(data)
    assert read(str(path), file_format="tsv") == rows
    path.write_bytes(data + b"x\ta\tb\n")
    with pytest.raises(DataError, match=f"line {len(data.splitlines()) + 1} has the label 'x'"):
        read(str(path), file_format="tsv")


def test_quotes_in_tsv_are_text_where_the_config_or_a_bare_one_says_so(write):
    quoted = '1\t"a ""b"""\tc\n'
    assert read(write("a.tsv", TSV + quoted))[-1] == (1, '"a ""b"""', "c")
    assert read(write("a.tsv", TSV.replace(BODY, quoted)), file_format="tsv") == [(1, '"a ""b"""', "c")]


def test_a_leading_space_in_csv_is_text(write):
    path = write("a.csv", 'label,text_a,text_b\n1,The capital is, Paris\n2,"a\nb, ""c""", " d"\n')
    assert read(path) == [(1, "The capital is", " Paris"), (2, 'a\nb, "c"', " d")]


def test_without_a_header_only_rows_of_several_fields_can_be_padded(write):
    columns = ["label", "text_a", "text_b"]
    assert read(write("a.csv", "39, State-gov, Male\n"), columns=columns) == [(39, "State-gov", "Male")]
    assert read(write("a.csv", "1,It is, Paris\n"), columns=columns) == [(1, "It is", " Paris")]
    assert read(write("a.csv", "1, Paris\n"), columns=columns[:2]) == [(1, " Paris", "")]


def test_files_are_joined_in_order_and_an_empty_one_is_pointed_out(write):
    files = [write("a.tsv", "text_a\nx\n"), write("b.tsv", ""), write("c.jsonl", '{"text_a": 1.50}')]
    with pytest.warns(UserWarning, match=r"b\.tsv has no rows"):
        assert fetch(Table(Scan(files, TableOptions(), "train", {"text_a": Texts()}))) == {
            "text_a": ["x", "1.50"]
        }


def sentences(path):
    table = Table(Scan([path], TableOptions(), "train", {"text": Field()}))
    return [
        items[0].decode()
        for items in table.reader().fetch(tf.range(len(table), dtype=tf.int64))["text"].to_list()
    ]


@pytest.mark.parametrize(
    "content",
    [
        "#\tO\nAyşe\tB-PER\n\n.\tO\n",
        "\ufeff-DOCSTART- O\r\n\r\n# O\r\nAyşe  B-PER \r\n \r\n\r\n. O",
        "# sent_id = 1\n# a longer remark\n#\tO\nAyşe\tB-PER\n\n# text = .\n.\tO\n\n",
    ],
)
def test_conll(write, content):
    assert sentences(write("a.conll", content)) == ["#\tO\nAyşe\tB-PER", ".\tO"]


def test_a_conll_token_without_its_tag_is_an_error(write):
    with pytest.raises(DataError, match="line 4 has 1 columns, but the others have 2"):
        sentences(write("a.conll", "a\tO\n\nb\tO\nc\nd\tO\n"))

"""Made-up rows in the layouts of well-known data sets, which need no key but the names of columns and labels."""

import gzip
import json

import pyarrow as pa
import pytest

import tfinput
from tests.text.test_table_formats import parquet

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TEXTS = ['"Stop."', '"Why?" he asked, "why', 'a 5" nail, "" and n/a', "[1, 2]", "the total "]
ENTAILMENT = ["not_entailment", "entailment"]
SENTENCES = {"sentence1": "text_a", "sentence2": "text_b"}

# The header, a row, `columns`, and the spellings of the labels 0 and 1.
GLUE = {
    "CoLA": ("", "gj04|{label}||{a}", {1: "label", 3: "text_a"}, "01"),
    "SST-2": ("sentence|label", "{a}|{label}", {"sentence": "text_a"}, "01"),
    "MRPC": (
        "\ufeffQuality|#1 ID|#2 ID|#1 String|#2 String",
        "{label}|7|8|{a}|{b}",
        {"Quality": "label", "#1 String": "text_a", "#2 String": "text_b"},
        "01",
    ),
    "QQP": (
        "id|qid1|qid2|question1|question2|is_duplicate",
        "1|7|8|{a}|{b}|{label}",
        {"question1": "text_a", "question2": "text_b", "is_duplicate": "label"},
        "01",
    ),
    "STS-B": (
        "index|genre|filename|year|old_index|source1|source2|sentence1|sentence2|score",
        "0|main-news|MSRpar|2012test|0001|none|none|{a}|{b}|{label}",
        {**SENTENCES, "score": "label"},
        ["0.000", "1.000"],
    ),
    "MNLI": (
        "index|pairID|genre|sentence1_parse|sentence1|sentence2|label1|label2|gold_label",
        "0|3n|fiction|(ROOT (`` ``))|{a}|{b}|neutral||{label}",
        {**SENTENCES, "gold_label": "label"},
        ["neutral", "entailment"],
    ),
    "QNLI": (
        "index|question|sentence|label",
        "0|{a}|{b}|{label}",
        {"question": "text_a", "sentence": "text_b"},
        ENTAILMENT,
    ),
    "RTE": ("index|sentence1|sentence2|label", "0|{a}|{b}|{label}", SENTENCES, ENTAILMENT),
    "WNLI": ("index|sentence1|sentence2|label", "0|{a}|{b}|{label}", SENTENCES, "01"),
}


@pytest.fixture
def load(samples):
    return lambda **keys: tfinput.load(tokenizer=samples / "bert", max_len=64, batch_size=2, **keys)


@pytest.mark.parametrize(("header", "row", "columns", "spellings"), GLUE.values(), ids=GLUE)
def test_glue_as_tsv_gives_the_rows_that_json_does(load, write, header, row, columns, spellings):
    # The first quote comes below the lines that settle a file's shape.
    texts = ["plain"] * 60 + TEXTS
    rows = [
        {"a": a, "b": b, "label": n % 2} for n, (a, b) in enumerate(zip(texts, ["", *texts], strict=False))
    ]
    lines = [header, *(row.format_map({**each, "label": spellings[each["label"]]}) for each in rows)]
    path = write("train.tsv", "\n".join(filter(None, lines)).replace("|", "\t") + "\n")
    label_map = spellings if spellings[0][0].isalpha() else None
    ours = load(task="pairs", files=path, columns=columns, label_map=label_map).splits.source("eval")
    renames = {"a": "text_a", "b": "text_b" if "{b}" in row else None}
    plain = load(task="pairs", files=write("a.json", json.dumps(rows)), columns=renames).splits.source("eval")
    assert ours.array("label").tolist() == [each["label"] for each in rows]
    assert ours.array("ids").tolist() == plain.array("ids").tolist()


@pytest.mark.parametrize(
    ("names", "labels"), [(ENTAILMENT, [1, 0]), (None, [3.5, 0.0])], ids=["RTE", "STS-B"]
)
def test_glue_as_parquet_whose_test_labels_are_all_minus_one(load, write, names, labels):
    label = {"names": names, "_type": "ClassLabel"} if names else {"dtype": "float32", "_type": "Value"}
    schema = pa.schema(
        {"sentence1": pa.string(), "sentence2": pa.string(), "label": pa.int64() if names else pa.float32()},
        {"huggingface": json.dumps({"info": {"features": {"label": label}}})},
    )
    files = {
        mode: write(
            f"{mode}.parquet",
            parquet([{"sentence1": "a", "sentence2": "b", "label": each} for each in own], schema),
        )
        for mode, own in {"train": labels, "eval": labels[::-1], "predict": [-1, -1, -1]}.items()
    }
    input_fn = load(task="pairs", files=files, columns=SENTENCES)
    assert input_fn.splits.source("train").array("label").tolist() == labels
    assert input_fn.splits.source("eval").array("label").tolist() == labels[::-1]
    assert (input_fn.steps("predict"), input_fn.class_names) == (2, dict(enumerate(names or ())))


def test_conll_2003(load, write):
    sentences = [
        "SOCCER NN B-NP O\n- : O O\nLYON NNP B-NP B-ORG\nWIN VB B-VP O",
        '" " O O\n# # B-NP O\n1996-08-22 CD I-NP O',
        "Anna NNP B-NP B-PER\nBerg NNP I-NP I-PER\n2 CD I-NP O",
    ]
    input_fn = load(
        task="tagging", files=write("train.txt", "\n\n".join(["-DOCSTART- -X- -X- O", *sentences]))
    )
    assert input_fn.class_names == {0: "O", 1: "B-ORG", 2: "B-PER", 3: "I-PER"}
    assert len(input_fn.splits.source("train")) == 3


@pytest.mark.parametrize("name", ["web.txt", "web.json.gz"])
def test_a_web_corpus(load, write, name):
    texts = ["# A heading", "Blood group O", "1\ta\tb", "-DOCSTART-", *TEXTS, "Total"]
    as_json = "\n".join(json.dumps({"text": text, "url": None, "meta": {"score": 0.5}}) for text in texts)
    path = write(name, "\n".join(texts) if name.endswith("txt") else gzip.compress(as_json.encode()))
    source = load(task="language_model", objective="masked", packing="none", files=path).splits.source(
        "train"
    )
    assert len(source) == len(texts)

"""`tfinput inspect`, `preview` and `prepare` on text."""

import re

import pytest
from typer.testing import CliRunner

import tfinput
from tests.commands import ROOT
from tfinput.cli.describe import describe
from tfinput.cli.main import app

PAIRS = "label\ttext_a\ttext_b\nno\tthe 中\ta\nyes\tabc\t\nno\ta b c d e f\tg\n"


def reports(**keys):
    input_fn = tfinput.load(batch_size=4, **keys)
    described = "\n".join(describe(input_fn, "eval", configured=True))
    return re.sub(" +", " ", described), [line.strip() for line in input_fn.preview(0, "eval", images=2)]


@pytest.mark.parametrize("key", ["tokenizer", "vocab_path"])
def test_pairs(samples, write, key):
    keys = (
        {key: samples / "bert"}
        if key == "tokenizer"
        else {key: samples / "bert/vocab.txt", "do_lower_case": True}
    )
    text, rows = reports(
        task="pairs", files=write("a.tsv", PAIRS), max_len=8, label_map=["no", "yes"], **keys
    )
    assert "Length of a pair: least 5, median 6, 95th percentile 10, most 10" in text
    assert (
        "and so cut: 1 (33.3%)\nUnknown tokens: 1 (4.8%)\nLabels:\n 0 (no) 2 (66.7%)\n 1 (yes) 1 (33.3%)"
        in text
    )
    assert rows[1:] == [
        "[CLS] the [UNK] [SEP] a [SEP]",
        "label: 0 (no)",
        "Row 1",
        "[CLS] a ##b ##c [SEP]",
        "label: 1 (yes)",
    ]


def test_language_model(samples, write):
    keys = {"task": "language_model", "files": write("a.txt", "a b\nc\n"), "max_len": 10}
    text, rows = reports(tokenizer=samples / "gpt2", packing="best_fit", **keys)
    assert "Tokens: 5 in 2 documents" in text and "Padding: 50.0%" in text
    assert rows == ["Row 0", "document 1, 2 targets: a b [SEP]", "document 2, 1 targets: c [SEP]"]


def test_tagging_and_documents(samples, write):
    path = write("a.conll", "ab B-X\nc O\nd O\n\ne O\n")
    text, rows = reports(task="tagging", files=path, tokenizer=samples / "bert", max_len=5)
    assert "windowed: 1 (50.0%)" in text and "Tags:\n O 3 (75.0%)\n B-X 1 (25.0%)" in text
    assert rows[1] == "[CLS] a/B-X ##b c/O [SEP]"
    words = {"name": "words", "field": "text", "processor": "bow", "max_size": 4}
    tags = {"name": "tags", "field": "text", "processor": "multilabeltags", "window_length": 2}
    text, rows = reports(task="documents", files=path, inputs=[words], outputs=[tags])
    assert "Unknown terms of words: 1 (25.0%)" in text and "and so cut: 1 (50.0%)" in text
    assert "Labels of tags:\n O 3 (75.0%)" in text and rows[1:3] == ["words: ab c d", "tags: B-X | O"]


def test_prepare_leaves_nothing_for_training_to_tokenise(samples, monkeypatch, tmp_path):
    monkeypatch.chdir(samples.parent)
    monkeypatch.setenv("TFINPUT_CACHE", str(tmp_path))
    config = str(ROOT / "configs/multitask.yaml")
    lines = CliRunner().invoke(app, ["prepare", config], catch_exceptions=False).output.splitlines()
    assert len(lines) == 6 and lines[0].startswith(f"paraphrase train: 400 records, 0.1 MB in {tmp_path}")
    monkeypatch.delattr("tfinput.sources.tokens.store._build")
    rows = tfinput.load(config).evaluating("mlm").preview(0, "eval", images=1)
    assert rows[0] == "Head: mlm" and re.search(r"\[MASK\]/[a-z]+", " ".join(rows))

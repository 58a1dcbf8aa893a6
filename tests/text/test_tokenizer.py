import json
import random
import sys
import unicodedata

import numpy as np
import pytest

from tests.text.plain_bert import ids_of
from tests.text.samples import VOCABULARY
from tfinput import DataError
from tfinput.text.tokenizers.wordpiece import WordPiece, read_vocabulary

# Entries that BERT can never reach are there too, because we must not reach them either.
ODD_ENTRIES = [
    "中",
    "##中",
    "中文",
    "a.b",
    "...",
    "##.",
    "\u2028",
    "##\u2028",
    "я",
    "##я",
    "ς",
    "A",
    "é",
    "，",
]
IDS = {token: number for number, token in enumerate([*ODD_ENTRIES, *VOCABULARY])}
FRAGMENTS = [
    *" \t\n\u3000\u2028\0\x01\u200b\ufffd\ue000\u0378[]#.，‖〒中文㐀\uf900aAbΣİé\u0301😀1",
    *["[SEP]", "[CLS]", "[UNK]", "[MASK]", "[PAD]", "[sep]", " ", "Ferry", "ing", "a" * 99, "я" * 50],
]


@pytest.fixture
def odd(write):
    return write("odd.txt", "\n".join([*ODD_ENTRIES, *VOCABULARY]))


def tokenized(texts, path, lower_case=True, keep_special_tokens=True):
    ids = WordPiece(path, lower_case=lower_case, keep_special_tokens=keep_special_tokens).encode(texts)
    return [own.tolist() for own in np.split(ids.values, ids.starts[1:])]


@pytest.mark.parametrize(("lower_case", "keep_special_tokens"), [(True, True), (False, True), (True, False)])
def test_awkward_texts_get_the_ids_of_plain_python(odd, lower_case, keep_special_tokens):
    rng = random.Random(0)
    texts = ["".join(rng.choices(FRAGMENTS, k=rng.randint(0, 8))) for _ in range(2000)]
    for text, ids in zip(texts, tokenized(texts, odd, lower_case, keep_special_tokens), strict=True):
        assert ids == ids_of(text, IDS, lower_case, keep_special_tokens), ascii(text)


def test_every_long_established_character_gets_the_ids_of_plain_python(odd):
    # Python and tokenizers know different releases of Unicode, so only what both agree on can be compared.
    old = unicodedata.ucd_3_2_0
    characters = [
        char
        for char in map(chr, range(0x10000))
        if old.category(char) == unicodedata.category(char) not in ("Cs", "Cn")
    ]
    texts = ["".join(f"a{char}b " for char in characters[first : first + 8]) for first in range(0, 14_000, 8)]
    texts += [f"a{char}b" for char in characters[:200] + characters[14_000::7]]
    for text, ids in zip(texts, tokenized(texts, odd), strict=True):
        assert ids == ids_of(text, IDS), ascii(text)


def test_the_reference_tokens(reference):
    lines = (reference / "text/expected/tokens.jsonl").read_bytes().splitlines()
    cases = list(map(json.loads, lines))
    vocabulary = str(reference / "text/vocab/bert-base-uncased.txt")
    assert tokenized([case["text"] for case in cases], vocabulary) == [case["ids"] for case in cases]


def test_a_vocabulary_splits_at_line_feeds_alone(write):
    path = write("vocab.txt", "\ufeff[PAD]\r\n\u2028\r\n[UNK]\n\n[CLS]\n[SEP]\nword\t70\n")
    assert read_vocabulary(path) == {"[PAD]": 0, "\u2028": 1, "[UNK]": 2, "[CLS]": 4, "[SEP]": 5, "word": 70}


def test_stated_ids_may_leave_gaps_and_a_missing_mask_is_text(write):
    path = write("vocab.txt", "[PAD]\t9\n[UNK]\t4\n[CLS]\t500\n[SEP]\t2\nword\t70000\nalias\t70000\n")
    assert tokenized(["word [CLS] alias [PAD] x", "[MASK]"], path) == [[70000, 500, 70000, 9, 4], [4, 4, 4]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[PAD]\n[UNK]\n", r"lacks \[CLS\], \[SEP\]"),
        (b"a\n\xff", "line 2 is not UTF-8"),
        ("a\t-1.5", "line 1 is"),
    ],
)
def test_a_bad_vocabulary(write, content, message):
    with pytest.raises(DataError, match=message):
        read_vocabulary(write("vocab.txt", content))


def test_without_tokenizers_the_error_names_the_install_command(odd, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    with pytest.raises(ImportError, match=r"pip install 'tfinput\[text\]'"):
        tokenized(["a"], odd)

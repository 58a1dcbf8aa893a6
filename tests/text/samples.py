"""Writes the small made-up files that the text configs and the examples in docs/ name."""

import csv
import json
import random
import string
from pathlib import Path

from tests.text.chats import CHATS, write_model

SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
WORDS = "the a ferry baker garden train leaves opens early late today again north quiet small old".split()  # noqa: SIM905
VOCABULARY = [
    *SPECIALS,
    *string.punctuation,
    *string.ascii_lowercase,
    *string.digits,
    *(f"##{piece}" for piece in [*string.ascii_lowercase, *string.digits, "ing", "ed"]),
    *(word for word in WORDS if word != "a"),
]

TOPICS = {
    "spor": ["maç", "gol", "takım", "hakem", "Lig"],
    "ekonomi": ["faiz", "borsa", "İhracat", "piyasa", "vergi"],
    "sağlık": ["aşı", "doktor", "hastane", "İlaç", "tedavi"],
}
FILLERS = ["bugün", "yeni", "bir", "için", "ve", "açıklandı", "sonra"]
PEOPLE = [["Ayşe", "Yılmaz"], ["Mehmet", "Kaya"], ["Işıl"], ["Deniz", "Demir"]]
PLACES = ["Iğdır", "İzmir", "Ankara", "Bursa"]
_END_MARK_ONLY = {
    "type": "TemplateProcessing",
    "single": [{"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "[SEP]", "type_id": 0}}],
    "pair": [{"Sequence": {"id": text, "type_id": 0}} for text in "AB"],
    "special_tokens": {"[SEP]": {"id": "[SEP]", "ids": [SPECIALS.index("[SEP]")], "tokens": ["[SEP]"]}},
}


def write_samples(folder):
    """Writes them under `folder`/data."""
    data, rng = Path(folder, "data"), random.Random(0)
    _write(data / "bert/vocab.txt", VOCABULARY)
    write_tokenizer(data / "bert", {"mask_token": "[MASK]"})
    # It stands in for a decoder's, which puts no marks around a text.
    write_tokenizer(data / "gpt2", {"eos_token": "[SEP]"}, post_processor=None)
    write_model(data / "instruct", "qwen")
    _write(data / "chats.jsonl", map(json.dumps, CHATS))
    # Like T5's, it ends a text with a mark and starts the decoder with padding.
    write_tokenizer(data / "t5", {"eos_token": "[SEP]"}, post_processor=_END_MARK_ONLY)
    _write(data / "t5/config.json", [json.dumps({"decoder_start_token_id": 0})])
    for split, count in [("train", 400), ("dev", 50), ("test", 21)]:
        _write(data / f"mrpc/{split}.tsv", _pairs(rng, count, labelled=split != "test"))
    for split, count in [("train", 120), ("dev", 30)]:
        _write(data / f"ner/{split}.conll", [line for _ in range(count) for line in [*_sentence(rng), ""]])
        articles = [_article(rng) for _ in range(count)]
        _write(data / f"news/{split}.jsonl", [json.dumps(each, ensure_ascii=False) for each in articles])
        with open(data / f"news/{split}.csv", "w", encoding="utf-8", newline="") as file:
            rows = [(each["text"], each["genre"]) for each in articles]
            csv.writer(file).writerows([("text", "labels"), *rows])
    for split, count in [("train", 300), ("dev", 40)]:
        texts = [" ".join(rng.choices(WORDS, k=rng.randint(3, 300))) for _ in range(count)]
        _write(data / f"corpus/{split}.jsonl", [json.dumps({"text": text}) for text in texts])
        summaries = [{"document": text, "summary": " ".join(text.split()[::20])} for text in texts]
        _write(data / f"summaries/{split}.jsonl", list(map(json.dumps, summaries)))


def write_tokenizer(folder, config, **parts):
    """Writes VOCABULARY as a tokenizer.json, whose stored truncation and padding must have no effect."""
    ids = {token: number for number, token in enumerate(VOCABULARY)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    normalizer = {"clean_text": True, "handle_chinese_chars": True, "lowercase": True, "strip_accents": None}
    padding = {"strategy": {"Fixed": 99}, "pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"}
    model = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    tokenizer = {
        "version": "1.0",
        "truncation": {"max_length": 5, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
        "padding": {**padding, "direction": "Right", "pad_to_multiple_of": None},
        "added_tokens": [
            {"id": ids[token], "content": token, "special": True, **flags} for token in SPECIALS
        ],
        "normalizer": {"type": "BertNormalizer", **normalizer},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "BertProcessing",
            "sep": ["[SEP]", ids["[SEP]"]],
            "cls": ["[CLS]", ids["[CLS]"]],
        },
        "model": {"type": "WordPiece", "vocab": ids, **model},
    }
    _write(folder / "tokenizer.json", [json.dumps(tokenizer | parts)])
    _write(folder / "tokenizer_config.json", [json.dumps(config)])
    return folder


def _write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")


def _pairs(rng, count, labelled):
    """Yields lines in the layout of GLUE's MRPC. A paraphrase has the same words in another order."""
    yield "\t".join(["Quality" if labelled else "index", "#1 ID", "#2 ID", "#1 String", "#2 String"])
    for number in range(count):
        same, first = rng.randrange(2), rng.choices(WORDS, k=rng.randint(3, 24))
        second = rng.sample(first, len(first)) if same else rng.choices(WORDS, k=rng.randint(3, 24))
        texts = [" ".join(words).capitalize() + "." for words in (first, second)]
        yield "\t".join(map(str, [same if labelled else number, 2 * number, 2 * number + 1, *texts]))


def _article(rng):
    genre = rng.choice(list(TOPICS))
    paragraphs = [" ".join(rng.choices(TOPICS[genre] + FILLERS, k=9)) + "." for _ in range(rng.randint(1, 4))]
    return {
        "title": " ".join(rng.sample(TOPICS[genre], 2)),
        "text": "\n".join(paragraphs),
        "paragraphs": paragraphs,
        "keywords": rng.sample(TOPICS[genre], rng.randint(1, 3)),
        "genre": genre,
    }


def _sentence(rng):
    person = [f"{name}\t{'I' if index else 'B'}-PERSON" for index, name in enumerate(rng.choice(PEOPLE))]
    fillers = [[f"{word}\tO"] for word in rng.choices(FILLERS, k=rng.randint(2, 6))]
    parts = [person, [f"{rng.choice(PLACES)}\tB-GPE"], *fillers]
    rng.shuffle(parts)
    return [*(line for part in parts for line in part), ".\tO"]

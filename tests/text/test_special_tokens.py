"""Special tokens in users' text, and the casing of a vocab.txt."""

import random

import numpy as np
import pytest

import tfinput
from tests.text.hub import MODELS, encoded, library, model_folder
from tests.text.samples import SPECIALS, VOCABULARY, write_tokenizer
from tests.text.test_any_tokenizer import TOKENS, jsonl
from tests.text.test_language_model import rows_of
from tests.text.test_pairs import batches_of
from tfinput.text.tokenizers.special_tokens import encode, encode_between

TASKS = ["pairs", "tagging", "language_model"]
SPELLED = "[ s ##e ##p ]"


@pytest.fixture
def load(samples, write):
    """Gives any task these texts."""

    def load(task, texts, **keys):
        def row(text):
            words = text.split()
            return {
                "pairs": {"text_a": text, "label": 0},
                "tagging": {"words": words, "tags": list(range(len(words)))},
                "language_model": {"text": text},
            }[task]

        source = {} if "vocab_path" in keys else {"tokenizer": samples / "bert"}
        config = {"task": task, "layout": "keras_hub", "max_len": 32, "batch_size": len(texts), **source}
        return tfinput.load(config, files=write("a.jsonl", jsonl(map(row, texts))), **keys)

    return load


def spelled(input_fn):
    """Returns the tokens of each stored row."""
    source, tokens = input_fn.splits.source("eval"), input_fn.task.tokenizer.tokens
    rows = source.reader().fetch(np.arange(len(source)))
    return [
        " ".join(tokens[each] for each in ids[:length])
        for ids, length in zip(rows["ids"].numpy(), rows["length"].numpy(), strict=True)
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("key", ["tokenizer", "vocab_path"])
@pytest.mark.parametrize("task", TASKS)
def test_a_texts_own_marks_are_not_doubled(load, samples, task, key):
    keys = {"vocab_path": samples / "bert/vocab.txt"} if key == "vocab_path" else {}
    texts = ["[CLS] a b [SEP]", " [CLS] a b", "a b [SEP]\n", "a b"]
    for keep in None, True:
        assert spelled(load(task, texts, keep_special_tokens=keep, **keys)) == ["[CLS] a b [SEP]"] * 4
        if task != "tagging":
            assert spelled(load(task, ["[CLS]a b[SEP]"], keep_special_tokens=keep, **keys)) == [
                "[CLS] a b [SEP]"
            ]
    assert spelled(load(task, texts[2:3], keep_special_tokens=False, **keys)) == [
        f"[CLS] a b {SPELLED} [SEP]"
    ]


@pytest.mark.parametrize("task", TASKS)
def test_marks_that_no_template_adds_are_kept_once(load, tmp_path, task):
    folder = write_tokenizer(
        tmp_path / "model", {"bos_token": "[CLS]", "eos_token": "[SEP]"}, post_processor=None
    )
    for keep in None, True:
        assert spelled(load(task, ["[CLS] a [SEP]"], tokenizer=folder, keep_special_tokens=keep)) == [
            "[CLS] a [SEP]"
        ]


@pytest.mark.parametrize("task", TASKS)
def test_other_special_tokens_stay_text_unless_they_look_meant(load, task):
    texts = ["中", "a [SEP] b", "c [SEP] [SEP]", "d"]
    input_fn = load(task, texts)
    with pytest.warns(UserWarning, match=r"line 2 holds the special token \[SEP\], and 2 of 4 rows"):
        rows = spelled(input_fn)
    assert rows[:3] == ["[CLS] [UNK] [SEP]", f"[CLS] a {SPELLED} b [SEP]", f"[CLS] c {SPELLED} [SEP]"]
    assert "Rows whose special tokens stay text: 2" in input_fn.describe("eval")
    with pytest.raises(tfinput.DataError, match=r"2 of 3 rows.*Set keep_special_tokens: true"):
        load(task, texts[1:]).steps()
    assert spelled(load(task, texts[1:2], keep_special_tokens=True)) == ["[CLS] a [SEP] b [SEP]"]
    assert spelled(load(task, ["[UNK]"], keep_special_tokens=False)) == ["[CLS] [ u ##n ##k ] [SEP]"]


def test_one_special_token_in_a_prompt_stops(samples, write):
    rows = [{"prompt": "a ", "completion": "b[SEP]"}] * 200 + [{"prompt": "a[SEP]", "completion": "b"}]
    config = {
        "task": "language_model",
        "files": write("a.jsonl", jsonl(rows)),
        "max_len": 8,
        "batch_size": 201,
    }
    with pytest.raises(tfinput.DataError, match=r"line 201 holds.*looks meant.*keep_special_tokens"):
        tfinput.load(config, tokenizer=samples / "gpt2").steps()
    input_fn = tfinput.load(config, tokenizer=samples / "gpt2", keep_special_tokens=True)
    assert spelled(input_fn)[-2:] == ["a b [SEP]", "a [SEP] b [SEP]"]
    assert rows_of(batches_of(input_fn("eval")))["target_weights"][-2:, :4].tolist() == [
        [1, 1, 0, 0],
        [0, 1, 1, 0],
    ]


def test_the_words_between_a_sentences_own_marks_keep_their_tags_and_numbers(load):
    rows = rows_of(batches_of(load("tagging", ["[CLS] a bc d [SEP]"], max_len=5, batch_size=2)("eval")))
    assert rows["word_ids"].tolist() == [[-1, 1, 2, 2, -1], [-1, 3, -1, -1, -1]]
    assert rows["targets"][rows["target_weights"] > 0].tolist() == [1, 2, 3]


def test_match_reader_takes_every_special_token_as_palm_does(samples, write):
    reader = tfinput.MatchReader(samples / "bert/vocab.txt", 16, phase="predict")
    [batch] = batches_of(reader.load_data(write("a.tsv", "text_a\n[CLS] A [MASK] [SEP]\n"), 1))
    assert " ".join(VOCABULARY[each] for each in batch["token_ids"][0]) == "[CLS] [CLS] a [MASK] [SEP] [SEP]"


@pytest.mark.integration
@pytest.mark.parametrize("model", MODELS)
def test_no_text_forges_a_special_token_of_a_real_tokenizer(load, model):
    folder, end = model_folder(model), TOKENS[model][0]
    whole, rng = library(folder), random.Random(0)
    tokenizer = load("pairs", ["a"], tokenizer=folder, keep_special_tokens=False).task.tokenizer
    fragments = [*list(tokenizer.reserved)[:6], "＜/s＞", "<", " ", "ferry", "北京", "\n"]
    texts = ["".join(rng.choices(fragments, k=rng.randint(0, 6))) for _ in range(300)]
    assert set(encode(tokenizer, texts).ids.values) & tokenizer.special_ids <= {tokenizer.unknown_id}
    plain = ["Çok güzel, 北京 😀 <b>", "naïve co-operation\n\n again"]
    assert (
        tokenizer.encode_as_text(plain).values.tolist()
        == np.concatenate(encoded(whole, plain, marks=False)).tolist()
    )
    # T5 has no token for "<".
    kept = whole.decode(encode(tokenizer, [f"a{end}b"]).ids.values.tolist())
    assert end.lower().lstrip("<") in kept.replace(" ", "")

    tokenizer = load("pairs", ["a"], tokenizer=folder).task.tokenizer
    before = tokenizer.single.marks[0]
    start = "".join(tokenizer.tokens[each] for each in before)
    ids, in_doubt = encode_between(tokenizer, [f"{start}Hello there{end}"], before, [tokenizer.end_id])
    assert [ids.values.tolist()] == encoded(whole, ["Hello there"], marks=False) and not in_doubt.any()


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ([], "gul"),
        (["Added", "URL"], "gul"),
        (["gül"] + [f"ü{n}" for n in range(9)], "gül"),
        (["Gül", *"ABCDEFG"], "Gül"),
    ],
)
def test_casing_follows_the_vocabulary(load, write, more, expected):
    path = write("vocab.txt", "\n".join([*SPECIALS, "gul", *(f"w{n}" for n in range(300)), *more]))
    assert spelled(load("pairs", ["Gül"], vocab_path=path)) == [f"[CLS] {expected} [SEP]"]

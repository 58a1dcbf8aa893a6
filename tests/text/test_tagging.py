import csv
import json

import numpy as np
import pytest

import tfinput
from tests.text.hub import encoded, library
from tests.text.plain_bert import packed
from tests.text.samples import VOCABULARY
from tests.text.test_any_tokenizer import jsonl
from tests.text.test_language_model import rows_of
from tests.text.test_pairs import batches_of


@pytest.fixture(scope="module")
def config(samples):
    files = {"train": samples / "ner/train.conll", "eval": samples / "ner/dev.conll"}
    return {"task": "tagging", "files": files, "tokenizer": samples / "bert", "max_len": 12, "batch_size": 4}


def test_a_sentence_written_out(config, write):
    path = write(
        "a.jsonl", jsonl([{"tokens": ["the", "abc", "\u200b", "abcdef", "old"], "tags": [4, 3, 2, 1, -100]}])
    )
    input_fn = tfinput.load(config, files=path, columns={"tokens": "words"}, max_len=6, pad_to="max_len")
    rows = rows_of(batches_of(input_fn("eval")))
    assert [" ".join(VOCABULARY[each] for each in row) for row in rows["token_ids"]] == [
        "[CLS] the a ##b ##c [SEP]",
        "[CLS] [UNK] [SEP] [PAD] [PAD] [PAD]",
        "[CLS] a ##b ##c ##d [SEP]",
        "[CLS] ##e ##f old [SEP] [PAD]",
    ]
    assert (rows["word_ids"] + 1).tolist() == [
        [0, 1, 2, 2, 2, 0],
        [0, 3, 0, 0, 0, 0],
        [0, 4, 4, 4, 4, 0],
        [0, 4, 4, 5, 0, 0],
    ]
    assert rows["targets"].tolist() == [[0, 4, 3, 0, 0, 0], [0, 2, 0, 0, 0, 0], [0, 1, 0, 0, 0, 0], [0] * 6]
    assert np.array_equal(rows["target_weights"], rows["targets"] > 0) and input_fn.class_names == {}


def assert_every_word_has_its_tag(input_fn, path, pieces_of):
    sentences = [
        [line.split() for line in block.splitlines()]
        for block in path.read_text("utf-8").strip().split("\n\n")
    ]
    rows, names = rows_of(batches_of(input_fn("eval"))), input_fn.class_names
    assert len(rows["token_ids"]) > len(sentences)
    for number, sentence in enumerate(sentences):
        own = {key: values[rows["sentence_ids"] == number] for key, values in rows.items()}
        tagged, pieces = own["target_weights"] > 0, pieces_of([word for word, _ in sentence])
        assert own["word_ids"][tagged].tolist() == list(range(len(sentence)))
        assert [names[target] for target in own["targets"][tagged]] == [tag for _, tag in sentence]
        assert own["token_ids"][tagged].tolist() == [ids[0] for ids in pieces]
        assert [own["token_ids"][own["word_ids"] == word].tolist() for word in range(len(sentence))] == pieces


def test_long_sentences_are_windowed_and_lose_nothing(config, samples):
    input_fn, tokenizer = tfinput.load(config, pad_multiple=12), library(samples / "bert")
    assert_every_word_has_its_tag(
        input_fn, config["files"]["eval"], lambda words: encoded(tokenizer, words, False)
    )
    assert input_fn.class_names == {0: "O", 1: "B-GPE", 2: "B-PERSON", 3: "I-PERSON"}


def test_a_real_corpus_with_a_vocab_txt(config, reference):
    path, keys = (
        reference / "text/turkish_wikiner_dev.conll",
        {"tokenizer": "wordpiece", "do_lower_case": True},
    )
    vocabulary = reference / "text/vocab/bert-base-uncased.txt"
    input_fn = tfinput.load(
        config, files=path, vocab_path=vocabulary, max_len=48, pad_to="max_len", batch_size=64, **keys
    )
    ids = {token: number for number, token in enumerate(vocabulary.read_text("utf-8").split("\n"))}
    assert_every_word_has_its_tag(
        input_fn, path, lambda words: [packed(word, "", ids, 999)[0][1:-1] for word in words]
    )


def test_evaluation_numbers_its_tags_as_training_does(config, write):
    files = {"train": write("a.conll", "a Z\nb O\nc A\n"), "eval": write("b.tsv", "words\ttags\nc a\tA Z\n")}
    for label_map, expected in [(None, [1, 2]), (["Z", "A", "O"], [1, 0])]:
        x, y, weights = next(
            tfinput.load(config, files=files, label_map=label_map).for_keras("eval").as_numpy_iterator()
        )
        assert y[weights > 0].tolist() == expected
    assert x.keys() == {"token_ids", "segment_ids", "padding_mask"}


@pytest.mark.parametrize(
    "spell",
    [
        repr,
        json.dumps,
        lambda items: str(np.array(items)),
        lambda items: repr(tuple(items)),
        lambda items: repr(list(np.array(items))),
    ],
)
def test_lists_as_a_data_frame_writes_them(config, tmp_path, spell):
    words, tags = ["old", "'", '"', ",", "[", "\\"] * 5, ["B-PER", "O", "B-LOC"] * 10
    with open(tmp_path / "a.csv", "w", newline="") as file:
        csv.writer(file).writerows([("words", "tags"), (spell(words), spell(tags))])
    input_fn = tfinput.load(config, files=tmp_path / "a.csv", max_len=32)
    source = input_fn.splits.source("train")
    assert input_fn.class_names == {0: "O", 1: "B-LOC", 2: "B-PER"}
    assert [VOCABULARY[each] for each in source.array("ids")[1:].ravel()[1:31]] == words


def test_prediction_needs_no_tags_and_no_training_files(config, write):
    path = write("a.jsonl", jsonl({"words": words} for words in (["ab"], [], ["c"])))
    [batch] = batches_of(
        tfinput.load(config, files={"predict": path}, batch_size=3, layout="palm")("predict")
    )
    assert batch["word_ids"].tolist() == [[-1, 0, 0, -1], [-1] * 4, [-1, 0, -1, -1]]
    assert batch["sentence_ids"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.conll", "a O\n\nb B-GPF\n", "line 3 has the tag 'B-GPF', which is not in the training files"),
        ("a.csv", "words,tags\na b,['O' ... 'O']", "not a whole list"),
        ("a.csv", 'words,tags\na b,"[O, O]"', "not a whole list"),
        ("a.conll", "a\nb\n", "no 'tags'"),
        ("a.jsonl", '{"words": ["a", "b"], "tags": ["O"]}', "1 tags for 2 words"),
        ("a.jsonl", '{"words": ["a"], "tags": [null]}', "empty tag"),
    ],
)
def test_bad_sentences(config, write, name, content, message):
    with pytest.raises(tfinput.DataError, match=message):
        tfinput.load(config, files={**config["files"], "eval": write(name, content)}).steps("eval")


def test_padding_past_the_limit_is_refused_but_a_long_max_len_is_not(config):
    with pytest.raises(tfinput.ConfigError, match="the limit is"):
        tfinput.load(config, max_len=10**9, pad_to="max_len")
    assert tfinput.load(config, max_len=10**9).steps("eval") == 8


CHANGED = "a B-PER\nb I-PER\nc O\nd B-ORG\ne B-LOC\nf -100\n"


def tags_of(input_fn):
    [(_, labels)] = batches_of(input_fn("eval"))
    scored = zip(labels["targets"][0, 1:-1], labels["target_weights"][0, 1:-1], strict=True)
    return " ".join(input_fn.class_names[target] if weight else "_" for target, weight in scored)


@pytest.mark.parametrize(
    ("content", "keys", "tags", "names"),
    [
        (CHANGED, {"classes": ["PER", "LOC"]}, "B-PER I-PER O O B-LOC _", "O B-PER I-PER B-LOC"),
        (CHANGED, {"classes": ["B-ORG", "O"]}, "O O O B-ORG O _", "B-ORG O"),
        (CHANGED, {"rename_classes": {"ORG": "LOC", "PER": "O"}}, "O O O B-LOC B-LOC _", "O B-LOC"),
        (CHANGED, {"rename_classes": {"PER": "X"}, "classes": ["X"]}, "B-X I-X O O O _", "O B-X I-X"),
        ("a NN\nb VB\nc JJ\n", {"classes": ["VB", "NN"]}, "NN VB _", "VB NN"),
        (
            "a 0\nb 2\nc -100\n",
            {"rename_classes": {0: "O", 2: "B-X"}, "classes": ["B-X", "O"]},
            "O B-X _",
            "B-X O",
        ),
    ],
    ids=str,
)
def test_classes_change_by_tag_or_by_entity(config, write, content, keys, tags, names):
    input_fn = tfinput.load(config, files=write("a.conll", content), **keys)
    assert (tags_of(input_fn), input_fn.class_names) == (tags, dict(enumerate(names.split())))


def test_without_the_training_files_the_config_must_list_the_tags(config, write):
    files = {"train": "absent.conll", "eval": write("a.conll", CHANGED)}
    for keys in {}, {"classes": ["PER"]}:
        with pytest.raises(tfinput.ConfigError, match="Set label_map to the class_names of training"):
            tfinput.load(config, files=files, **keys).steps("eval")
    input_fn = tfinput.load(config, files=files, rename_classes={"ORG": "X"}, classes=["O", "B-Y", "B-X"])
    assert (tags_of(input_fn), input_fn.num_classes) == ("O O O B-X O _", 3)

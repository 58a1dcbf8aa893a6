"""The shapes that `for_keras` gives, and the weights of filler rows."""

import itertools
import random

import numpy as np
import pytest

import tfinput
from tests.text.test_any_tokenizer import jsonl
from tests.text.test_pairs import batches_of
from tfinput.text.widths import few_widths

KEYS = ["token_ids", "padding_mask"]


@pytest.fixture
def config(samples, write):
    rng = random.Random(0)
    sentences = [["a"] * min(int(rng.lognormvariate(3, 1)) + 1, 250) for _ in range(301)]
    rows = (
        {
            "text": " ".join(words),
            "text_a": " ".join(words),
            "text_b": "",
            "label": 0,
            "words": words,
            "tags": [1] * len(words),
        }
        for words in sentences
    )
    files = write("a.jsonl", jsonl(rows))
    return {
        "files": files,
        "tokenizer": samples / "bert",
        "layout": "keras_hub",
        "max_len": 250,
        "batch_size": 4,
    }


def widths_of(dataset):
    return {x["token_ids"].shape[1] for x, *_ in dataset.take(60).as_numpy_iterator()}


@pytest.mark.parametrize("task", ["pairs", "tagging"])
def test_keras_gets_the_same_rows_in_four_widths(config, task):
    input_fn = tfinput.load(config, task=task)
    raw, shaped = (
        batches_of(input_fn("train").take(60)),
        batches_of(input_fn.for_keras("train", KEYS).take(60)),
    )
    assert len({x["token_ids"].shape for x, _ in raw}) > 20
    assert len({x["token_ids"].shape for x, *_ in shaped}) == 4
    for (narrow, _), (wide, *_) in zip(raw, shaped, strict=True):
        for key in KEYS:
            more = wide[key].shape[1] - narrow[key].shape[1]
            np.testing.assert_equal(wide[key], np.pad(narrow[key], [(0, 0), (0, more)]))
    assert len(widths_of(tfinput.load(config, task=task, pad_to="longest").for_keras("train", KEYS))) > 20


def test_a_mixture_has_few_widths_and_a_tagger_evaluates_and_predicts_in_one(config):
    tasks = {task: tfinput.load(config, task=task) for task in ("pairs", "tagging")}
    assert len(widths_of(tfinput.mix(tasks).for_keras("train", KEYS))) <= 8
    tagger = tfinput.load(config, task="tagging")
    assert len(widths_of(tagger.for_keras("eval", KEYS))) == 1
    assert len({ids.shape[1] for ids in tagger.for_keras("predict", "token_ids")}) == 1


def test_the_widths_pad_least_over_all_possible_batches():
    lengths = np.array([5, 9, 20, 20, 40, 50, 70, 90, 99])
    longest = list(map(max, itertools.product(lengths, repeat=3)))

    def tokens(widths):
        return np.take(widths, np.searchsorted(widths, longest)).sum()

    best = min(tokens([*others, 100]) for others in itertools.combinations(range(16, 100, 16), 3))
    assert tokens(few_widths(lengths, 3, 100)) == best


@pytest.mark.parametrize("mode", ["train", "eval"])
@pytest.mark.parametrize("task", ["language_model", "tagging"])
def test_filler_rows_have_no_weight(config, task, mode):
    *_, (features, labels) = tfinput.load(config, task=task, batch_size=64, num_epochs=1)(
        mode
    ).as_numpy_iterator()
    assert not features["valid"].all()
    assert labels["target_weights"].any(axis=1).tolist() == (features["valid"] > 0).tolist()


def test_nor_have_those_of_a_mixtures_task(config):
    tasks = {task: tfinput.load(config, task=task, batch_size=64) for task in ("pairs", "language_model")}
    *_, (features, labels) = tfinput.mix(tasks).evaluating("language_model")("eval").as_numpy_iterator()
    [weights] = (values for key, values in labels.items() if key.endswith("target_weights"))
    assert not features["valid"].all()
    assert weights.any(axis=1).tolist() == (features["valid"] > 0).tolist()

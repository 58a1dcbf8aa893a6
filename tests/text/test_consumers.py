"""The text tasks inside Estimator's graph, on the tf.data service, and under the training script."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfinput

pytestmark = pytest.mark.integration

ROOT = Path(__file__).parents[2]


@pytest.fixture(params=["pairs", "documents"])
def config(request, pairs_config, samples):
    if request.param == "pairs":
        return {**pairs_config, "length_buckets": 3}
    return {
        "task": "documents",
        "files": {"train": samples / "news/train.jsonl", "eval": samples / "news/dev.jsonl"},
        "batch_size": 8,
        "inputs": [
            {"field": "text", "processor": "bow", "weighting": "tfidf", "locale": "tr"},
            {"field": "title", "processor": "tokenngrambow", "window_length": 2},
        ],
        "outputs": [{"field": "genre", "processor": "label"}],
    }


def test_the_service_gives_the_same_batches(config, cluster):
    served = list(tfinput.load(config, service=cluster[0][1])("eval").as_numpy_iterator())
    np.testing.assert_equal(served, list(tfinput.load(config)("eval").as_numpy_iterator()))


@pytest.mark.skipif(not hasattr(tf, "estimator"), reason="tf.estimator ends with TensorFlow 2.15")
@pytest.mark.oldest_too
def test_estimator_builds_the_dataset_in_its_own_graph(config, tmp_path):
    name = "token_ids" if config["task"] == "pairs" else "text"

    def model_fn(features, labels, mode):
        rows = tf.reduce_sum(tf.cast(features[name], tf.float32), axis=1)
        step = tf.compat.v1.train.get_global_step().assign_add(1)
        return tf.estimator.EstimatorSpec(mode, {"sum": rows}, loss=tf.reduce_sum(rows), train_op=step)

    input_fn = tfinput.load(config)
    # Training opens its files inside the graph. Prediction finds them opened eagerly.
    estimator = tf.estimator.Estimator(model_fn, str(tmp_path)).train(input_fn, steps=2)
    batches = input_fn("predict").as_numpy_iterator()
    expected = np.concatenate([batch[name].sum(axis=1) for batch in batches])
    np.testing.assert_allclose([row["sum"] for row in estimator.predict(input_fn)], expected, rtol=1e-5)


def beats_the_majority(config, train, held_out, epochs):
    main = runpy.run_path(str(ROOT / "scripts/train_documents.py"))["main"]
    arguments = [ROOT / "configs" / config, "--train", train, "--eval", held_out, "--epochs", epochs]
    [(accuracy, majority)] = main(list(map(str, arguments))).values()
    return accuracy > majority + 0.03


def test_the_tagger_learns_the_samples(samples):
    assert beats_the_majority("ner_tagger.yaml", samples / "ner/train.conll", samples / "ner/dev.conll", 3)


def test_the_classifier_beats_the_majority_on_turkish_news(reference, write):
    header, *rows = (reference / "text/ttc4900_eval.csv").read_bytes().splitlines(keepends=True)
    train, held_out = (
        write("a.csv", b"".join([header, *rows[:105]])),
        write("b.csv", b"".join([header, *rows[105:]])),
    )
    assert beats_the_majority("news_classifier.yaml", train, held_out, 8)


@pytest.mark.filterwarnings("ignore:.*not in its dictionary")
def test_the_tagger_beats_the_majority_on_turkish_sentences(reference, write):
    sentences = (reference / "text/turkish_wikiner_dev.conll").read_text("utf-8").split("\n\n")
    train, held_out = (
        write("a.conll", "\n\n".join(sentences[:800])),
        write("b.conll", "\n\n".join(sentences[800:])),
    )
    assert beats_the_majority("ner_tagger.yaml", train, held_out, 3)

"""The streams that releases gave, and their digests.

A new case is recorded with the release that first gave it on the path, and a recorded one never changes:

    python -m tests.released.streams CASE [CASE ...]
"""

import contextlib
import hashlib
import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfinput
from tests.released.data import write_all

DIGESTS = Path(__file__).with_name("digests.json")
STEPS = 6


def numbered(record, mode, seed):
    number = tf.strings.to_number(record, tf.int64)
    draw = tf.random.stateless_uniform([], seed, 0, 2**30, tf.int32)
    return {"number": number, "draw": draw}, {"steps": tf.range(number % 4)}


def detection(**keys):
    small = {"image_size": [64, 96], "max_level": 4, "anchor_scale": 4, "max_num_instances": 6}
    return {"task": "detection", "files": "coco", "batch_size": 2, "gt_mask_size": 14, **small, **keys}


def pairs(**keys):
    text = {"vocab_path": "vocab.txt", "do_lower_case": True, "max_len": 40}
    return {"task": "pairs", "files": "pairs.tsv", "batch_size": 4, **text, **keys}


def documents(**keys):
    inputs = [
        {"field": "text", "processor": "bow", "weighting": "tfidf"},
        {"field": "paragraphs", "processor": "bowsequence", "window_length": 3},
    ]
    outputs = [{"field": field, "processor": "label"} for field in ("topic", "keywords")]
    return {
        "task": "documents",
        "files": "news.jsonl",
        "batch_size": 4,
        "inputs": inputs,
        "outputs": outputs,
        **keys,
    }


def own(**keys):
    return {"task": numbered, "files": "plain*", "batch_size": 8, **keys}


def mixture(tasks, **keys):
    return {"task": "mixture", "tasks": tasks, **keys}


def stream(config, mode="train", **call):
    return lambda: tfinput.load(config)(mode, **call)


def dataset_parser(mode, **params):
    def parse(value):
        return tfinput.dataset_parser(value, mode, {**detection(), **params}, True, seed=3)

    return lambda: tf.data.TFRecordDataset("foreign.tfrecord").map(parse)


def match_reader():
    reader = tfinput.MatchReader("vocab.txt", 32, seed=5, do_lower_case=True)
    return reader.load_data("more-pairs.tsv", batch_size=5, num_epochs=2)


MASKS = {"use_instance_mask": True}
JITTER = {"scale_range": [0.3, 2.0], "vertical_flip_probability": 0.5}
COLOUR = {"brightness": 0.3, "contrast": 0.2, "saturation": 0.4}
ORIENTED = {"group_by_orientation": True, "anchor_targets": "sparse", "rpn_batch_size_per_im": 32}
RETINANET = {"anchor_targets": "single_stage", "min_level": 3, "num_scales": 2, "rpn_positive_overlap": 0.5}
TAGS = {
    "files": "tags.conll",
    "inputs": [{"field": "text", "processor": "tokenngrambow", "window_length": 6}],
    "outputs": [{"name": "tags", "field": "text", "processor": "multilabeltags", "window_length": 6}],
}
MIXED = {
    "own": own(weight={0: 1, 3: 4}, batch_size={0: 2, 4: 6}),
    "pairs": pairs(weight=2, length_buckets=[24]),
    "news": documents(),
}

CASES = {
    "own task": stream(own(seed=7)),
    "own task, far on, second worker": stream(own(), start_step=10**8, rank=1, size=2),
    "own task, ramp that ends": stream(own(batch_size={0: 4, 2: 16}, num_epochs=1)),
    "own task, eval": stream(own(), "eval"),
    "own task, streamed": stream(own(streaming=True, shuffle_buffer=5), start_step=3),
    "own task, compressed": stream(own(files="zipped*"), start_step=9, rank=0, size=2),
    "own task, blocks": stream(own(streaming="blocks", lanes=4, block_bytes=100), start_step=4),
    "detection: mask r-cnn": stream(detection(**MASKS)),
    "detection: eval": stream(detection(**MASKS, eval_targets=True, visualize_images_summary=True), "eval"),
    "detection: predict": stream(detection(files="foreign.tfrecord", dtype="float16"), "predict"),
    "detection: jitter and colour": stream(detection(**MASKS, **JITTER, **COLOUR, seed=2), start_step=1000),
    "detection: foreign records": stream(
        detection(**MASKS, **JITTER, files="foreign.tfrecord", skip_crowd_during_training=False)
    ),
    "detection: faster r-cnn": stream(
        detection(**ORIENTED, skip_empty_images=True, repeat_factor_threshold=0.9)
    ),
    "detection: retinanet": stream(detection(**RETINANET, scale_range=[0.8, 1.2], noise_probability=0)),
    "detection: joined": stream(
        mixture(
            {
                name: detection(**MASKS, files=f"coco-0000{shard}-*", weight=shard + 1)
                for shard, name in enumerate("ab")
            },
            mix_by="example",
        )
    ),
    "detection: dataset_parser, train": dataset_parser("train"),
    "detection: dataset_parser, eval": dataset_parser("eval"),
    "pairs": stream(pairs()),
    "pairs, buckets": stream(pairs(length_buckets=3, layout="keras_hub"), start_step=20),
    "pairs, budget, pairwise": stream(
        pairs(token_budget=200, batch_multiple=2, learning_strategy="pairwise")
    ),
    "pairs, eval": stream(pairs(files="more-pairs.tsv", length_buckets=[16, 32]), "eval"),
    "pairs, MatchReader": match_reader,
    "documents": stream(documents()),
    "documents, tags": stream(documents(**TAGS), "eval"),
    "mixture": stream(mixture(MIXED, seed=4)),
    "mixture, eval": stream(mixture(MIXED, eval_task="pairs"), "eval"),
    "mixture by size, resumed": stream(
        mixture({"a": own(), "b": own(files="plain0*")}, temperature=2), start_step=5000
    ),
    "joined records": stream(
        mixture({"a": own(files="plain[12]*"), "b": own(files="plain0*", weight=2)}, mix_by="example")
    ),
    "joined pairs": stream(
        mixture(
            {"a": pairs(length_buckets=2), "b": pairs(length_buckets=2, files="more-pairs.tsv")},
            mix_by="example",
        )
    ),
    "joined documents": stream(
        mixture({"a": documents(), "b": documents(files="more-news.jsonl")}, mix_by="example")
    ),
}


def digests(dataset):
    """Returns a digest of each key over the first steps."""
    steps = [dict(_leaves(batch)) for batch in dataset.take(STEPS).as_numpy_iterator()]
    return {key: _digest([step[key] for step in steps]) for key in steps[0]}


def _leaves(value, path=()):
    if isinstance(value, tuple | dict):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(part, (*path, str(key)))
    else:
        yield "/".join(path), np.asarray(value)


def _digest(arrays):
    """Returns a hash of the type, the shapes and any whole numbers. Floats add their norm and projections."""
    values = np.concatenate([array.ravel() for array in arrays])
    exact = [str(values.dtype), [array.shape for array in arrays]]
    if values.dtype.kind != "f":
        return [_hash([*exact, values.tolist()])]
    # A sum with random signs moves by about the norm of any change, wherever that is.
    signs = np.random.RandomState(0).choice([-1.0, 1.0], (3, len(values)))
    numbers = [np.linalg.norm(values.astype(float)), *signs @ values.astype(float)]
    return [_hash(exact), *(float(f"{number:.8g}") for number in numbers)]


def _hash(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def _record(cases):
    known = json.loads(DIGESTS.read_text()) if DIGESTS.exists() else {}
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        write_all(Path(folder))
        stack.callback(os.chdir, os.getcwd())
        os.chdir(folder)
        known = {**known, **{case: digests(CASES[case]()) for case in cases if case not in known}}
    lines = (f"{json.dumps(case)}: {json.dumps(found, sort_keys=True)}" for case, found in known.items())
    DIGESTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    _record(sys.argv[1:] or CASES)

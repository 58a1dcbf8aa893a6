"""Configs of every task, each with a function that sums up what a release promises of its stream."""

import tensorflow as tf

import tfinput
from tests.released import summaries

VOCAB_TXT = {"vocab_path": "vocab.txt", "do_lower_case": True}
TOKENIZER = {"tokenizer": "tokenizer.json"}
# How the names of tensors start that hold random draws even where nothing is augmented.
DRAWS = ("draw", "score_targets", "rpn_score_targets")
MASKING = ("token_ids", "targets", "target_weights")


def numbered(record, mode, seed):
    number = tf.strings.to_number(record, tf.int64)
    draw = tf.random.stateless_uniform([], seed, 0, 2**30, tf.int32)
    return {"number": number, "draw": draw}, {"steps": tf.range(number % 4)}


def detection(**keys):
    small = {"image_size": [64, 96], "max_level": 4, "anchor_scale": 4, "max_num_instances": 6}
    # The changelog's upgrade step for the pixels of this layout.
    small |= {} if "layout" in keys else {"antialias": False}
    return {"task": "detection", "files": "coco", "batch_size": 2, "gt_mask_size": 14, **small, **keys}


def pairs(vocabulary=VOCAB_TXT, **keys):
    return {"task": "pairs", "files": "pairs.tsv", "batch_size": 4, "max_len": 40, **vocabulary, **keys}


def language_model(**keys):
    return {
        "task": "language_model",
        "files": "news.jsonl",
        "batch_size": 4,
        "max_len": 32,
        **TOKENIZER,
        **keys,
    }


def tagging(**keys):
    return {"task": "tagging", "files": "tags.conll", "batch_size": 4, "max_len": 16, **TOKENIZER, **keys}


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


def stream(config, mode="train", drawn=DRAWS, **call):
    """Keys, dtypes and shapes, and the values of all that is not `drawn`."""
    return lambda: summaries.of_batches(tfinput.load(config)(mode, **call), drawn)


def augmented(config, **call):
    """Keys, dtypes and shapes of finished training batches, and the order of their images. It compiles nothing."""

    def summarise():
        compact = tfinput.load(config, finish_on="device")("train", **call).take(summaries.STEPS)
        order = [str(features["source_ids"].numpy().tolist()) for features, _ in compact]
        return {**summaries.of_spec(tfinput.load(config)("train", **call)), "order": [" ".join(order)]}

    return summarise


def dataset_parser(mode, summarise):
    def parse(value):
        return tfinput.dataset_parser(value, mode, detection(), True, seed=3)

    return lambda: summarise(tf.data.TFRecordDataset("foreign.tfrecord").map(parse))


def match_reader():
    reader = tfinput.MatchReader("vocab.txt", 32, seed=5, do_lower_case=True)
    return summaries.of_batches(reader.load_data("more-pairs.tsv", batch_size=5, num_epochs=2))


MASKS = {"use_instance_mask": True}
JITTER = {"scale_range": [0.3, 2.0], "vertical_flip_probability": 0.5, "brightness": 0.3, "hue": 0.1}
MOSAIC = {"mosaic_probability": 0.8, "mixup_probability": {0: 0.5, 3: 0}, "rotation": 10, "translation": 0.1}
PASTE = {"copy_paste_probability": 0.5, "scale_range": [0.5, 2.0], "mask_stride": 4, "use_keypoints": True}
ORIENTED = {"group_by_orientation": True, "anchor_targets": "sparse", "rpn_batch_size_per_im": 32}
RETINANET = {"anchor_targets": "single_stage", "min_level": 3, "num_scales": 2, "rpn_positive_overlap": 0.5}
TAGS = {
    "files": "tags.conll",
    "inputs": [{"field": "text", "processor": "tokenngrambow", "window_length": 6}],
    "outputs": [{"name": "tags", "field": "text", "processor": "multilabeltags", "window_length": 6}],
}
MIXED = {
    "own": own(weight={0: 1, 3: 4}, batch_size={0: 2, 4: 6}, seed=4),
    "pairs": pairs(weight=2, length_buckets=[24], seed=4),
    "news": documents(seed=4),
}
ONE_ENCODER = {
    "pairs": pairs(TOKENIZER, layout="keras_hub", seed=0),
    "tags": tagging(seed=0),
    "next": language_model(seed=0),
}
SHARDS = {name: detection(files=f"coco-0000{shard}-*", weight=shard + 1) for shard, name in enumerate("ab")}

CASES = {
    "own task": stream(own(seed=7)),
    "own task, far on, second worker": stream(own(), start_step=10**8, rank=1, size=2),
    "own task, ramp that ends": stream(own(batch_size={0: 4, 2: 16}, num_epochs=1)),
    "own task, eval": stream(own(), "eval"),
    "own task, streamed in order": stream(own(streaming=True, shuffle=False), start_step=3),
    "own task, streamed, second worker": stream(own(streaming=True, block_bytes=256), rank=1, size=2),
    "own task, compressed, eval": stream(own(files="zipped*"), "eval"),
    "detection": augmented(detection(**MASKS)),
    "detection, jitter, far on": augmented(detection(**RETINANET, **JITTER, seed=2), start_step=1000),
    "detection, foreign records": augmented(detection(**MASKS, files="foreign.tfrecord", dtype="bfloat16")),
    "detection, mosaic and mixup": augmented(
        detection(**MOSAIC, batch_size=4, dtype="uint8", anchor_targets="none"), rank=1, size=2
    ),
    "detection, copy-paste and keypoints": augmented(detection(**MASKS, **PASTE, anchor_targets="sparse")),
    "detection, keras_hub": augmented(detection(layout="keras_hub", num_epochs=1)),
    "detection, model_garden": augmented(detection(**MASKS, layout="model_garden", scale_range=[0.8, 1.2])),
    "detection, detr": augmented(detection(layout="detr", short_edges=[48, 64])),
    # Its shapes change from step to step, so only finished batches tell them.
    "detection, by orientation": stream(
        detection(**ORIENTED, skip_empty_images=True, repeat_factor_threshold=0.9, augment_input_data=False),
        drawn=(*DRAWS, "anchor_indices", "box_targets"),
    ),
    "detection, eval": stream(detection(**MASKS, eval_targets=True, visualize_images_summary=True), "eval"),
    "detection, eval, keras_hub": stream(detection(layout="keras_hub", antialias=False), "eval"),
    "detection, eval, model_garden": stream(
        detection(**RETINANET, layout="model_garden", antialias=False), "eval"
    ),
    "detection, eval, detr": stream(detection(layout="detr", antialias=False), "eval"),
    "detection, predict": stream(detection(files="foreign.tfrecord", dtype="float16"), "predict"),
    "dataset_parser, train": dataset_parser("train", summaries.of_spec),
    "dataset_parser, eval": dataset_parser("eval", summaries.of_batches),
    "pairs": stream(pairs()),
    "pairs, buckets": stream(pairs(length_buckets=3, layout="keras_hub"), start_step=20),
    "pairs, budget, pairwise": stream(
        pairs(token_budget=200, batch_multiple=2, learning_strategy="pairwise")
    ),
    "pairs, eval": stream(pairs(files="more-pairs.tsv", length_buckets=[16, 32]), "eval"),
    "pairs, tokenizer.json": stream(pairs(TOKENIZER)),
    "pairs, tokenizer.json, buckets": stream(pairs(TOKENIZER, length_buckets=3), start_step=20),
    "pairs, tokenizer.json, predict": stream(pairs(TOKENIZER, files="more-pairs.tsv"), "predict"),
    "pairs, MatchReader": match_reader,
    "tagging": stream(tagging()),
    "tagging, eval": stream(tagging(layout="palm"), "eval"),
    "language model": stream(language_model()),
    "language model, prompts": stream(language_model(files="prompts.jsonl", packing="concatenate"), "eval"),
    "language model, masked": stream(language_model(objective="masked", packing="none"), drawn=MASKING),
    "documents": stream(documents()),
    "documents, tags": stream(documents(**TAGS), "eval"),
    "mixture": stream(mixture(MIXED, seed=4)),
    "mixture, eval": stream(mixture(MIXED, eval_task="pairs"), "eval"),
    "mixture, one encoder": stream(mixture(ONE_ENCODER)),
    "mixture by size, resumed": stream(
        mixture({"a": own(), "b": own(files="plain0*")}, temperature=2), start_step=5000
    ),
    "joined records": stream(
        mixture({"a": own(files="plain[12]*"), "b": own(files="plain0*", weight=2)}, mix_by="example")
    ),
    "joined detection": augmented(mixture(SHARDS, mix_by="example")),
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

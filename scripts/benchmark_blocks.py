"""Measures how well each way of reading mixes a data set that is sorted by class.

    python scripts/benchmark_blocks.py

It is ImageNet at a tenth of the scale: 1,000 classes of 128 records in 100 shards, and blocks of 256 records, where
256 MiB would hold about 2,400 of its photos.
"""

import tempfile

import numpy as np
import tensorflow as tf

import tfinput

CLASSES, RECORDS_A_CLASS, SHARDS, BATCH_SIZE = 1000, 128, 100, 256
# A record of three digits takes 19 bytes.
BLOCKS = {"streaming": "blocks", "block_bytes": 256 * 19}
READS = {
    "by offset": {},
    "streaming: true": {"streaming": True},
    "streaming: blocks": BLOCKS,
    "the same, 256 lanes": {**BLOCKS, "lanes": 256},
}


def parse(record: tf.Tensor, mode: str, seed: tf.Tensor) -> tuple[dict, dict]:
    return {"label": tf.strings.to_number(record, tf.int32)}, {}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for shard, labels in enumerate(np.split(np.repeat(np.arange(CLASSES), RECORDS_A_CLASS), SHARDS)):
            with tf.io.TFRecordWriter(f"{folder}/data-{shard:05d}-of-{SHARDS:05d}") as writer:
                for label in labels:
                    writer.write(f"{label:03}")
        for name, keys in READS.items():
            input_fn = tfinput.load(
                task=parse,
                files=f"file://{folder}/data-*",
                batch_size=BATCH_SIZE,
                **{"streaming": False, **keys},
            )
            labels = np.array([features["label"] for features, _ in input_fn().take(100)])
            one, ten = (
                np.mean([len(set(rows)) for rows in labels.reshape(count, -1)]) for count in (100, 10)
            )
            print(
                f"{name:20} {one:4.0f} classes in a batch, {ten:4.0f} in ten, {len(np.unique(labels)):4} in a hundred"
            )


if __name__ == "__main__":
    main()

"""Records that hold their own number, so that a test can read the stream's order off its batches."""

import numpy as np
import tensorflow as tf

import tfinput


def write(folder, counts, compression="", name="data"):
    """Writes one shard for each count, and returns their pattern."""
    first = 0
    for shard, count in enumerate(counts):
        path = folder / f"{name}-{shard:05d}-of-{len(counts):05d}.tfrecord"
        with tf.io.TFRecordWriter(str(path), compression) as writer:
            for number in range(first, first + count):
                writer.write(str(number))
        first += count
    return str(folder / f"{name}-*")


def parse(record, mode, seed):
    number = tf.strings.to_number(record, tf.int64)
    return {"number": number, "draw": tf.random.stateless_uniform([], seed)}, {"parity": number % 2}


def load(files, **keys):
    return tfinput.load({"task": parse, "files": files, "batch_size": 4, "allow_overlap": True, **keys})


def column(dataset, key="number", steps=None):
    """Returns one feature of each batch, as lists."""
    batches = dataset if steps is None else dataset.take(steps)
    return [(batch[0] if isinstance(batch, tuple) else batch)[key].numpy().tolist() for batch in batches]


def valid_numbers(dataset):
    batches = [batch[0] if isinstance(batch, tuple) else batch for batch in dataset]
    return np.concatenate([batch["number"][batch["valid"] > 0] for batch in batches]).tolist()

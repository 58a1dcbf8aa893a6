"""Whole files in a shuffled order, interleaved, through a shuffle buffer."""

from typing import TypeAlias

import numpy as np
import tensorflow as tf

from tfinput.pipeline.loop import Feed
from tfinput.pipeline.streaming.records import consecutive
from tfinput.plan.order import STREAMING, key_for, permute
from tfinput.sources.source import READ_AHEAD_BYTES, Reader

Dataset: TypeAlias = tf.data.Dataset

# Fixed, because the order of a shuffled stream depends on it.
_FILES_AT_ONCE = 8


def interleaved_files(feed: Feed, reader: Reader, position: int) -> Dataset:
    """Returns all workers' Streamed records from `position` on. It reads from the start of that epoch."""
    epoch, done = divmod(position, len(feed.source))
    return Dataset.counter(epoch).flat_map(lambda epoch: _one_epoch(feed, reader, epoch)).skip(done)


def _one_epoch(feed: Feed, reader: Reader, epoch: tf.Tensor) -> Dataset:
    config = feed.config

    def read_file(file: tf.Tensor) -> Dataset:
        count = tf.gather(np.diff(feed.source.firsts), file)
        return consecutive(feed, reader, file, tf.zeros_like(count), count, READ_AHEAD_BYTES)

    files = tf.range(len(feed.source.paths), dtype=tf.int64)
    if not feed.plan.shuffle:
        return Dataset.from_tensor_slices(files).flat_map(read_file)
    key, ones = key_for(config.seed, STREAMING), tf.ones_like(files)
    order = Dataset.from_tensor_slices(permute(files, ones * len(feed.source.paths), key, ones * epoch))
    records = order.interleave(
        read_file, _FILES_AT_ONCE, num_parallel_calls=min(config.threads, _FILES_AT_ONCE)
    )
    leaves = tf.nest.flatten(records.element_spec)
    # Dataset.shuffle would mix in the global seed of tf.random.set_seed.
    shuffled = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(records),
        buffer_size=config.shuffle_buffer,
        seed=key | 1,
        seed2=epoch,
        reshuffle_each_iteration=False,
        output_types=[leaf.dtype for leaf in leaves],
        output_shapes=[leaf.shape for leaf in leaves],
    )
    return tf.data.experimental.from_variant(shuffled, records.element_spec)

"""Reads records in sequence, for files that are slow to read by offset."""

from typing import NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from tfinput.errors import ConfigError
from tfinput.pipeline.loop import Feed
from tfinput.plan.order import STREAMING, key_for, permute
from tfinput.plan.plan import Rows
from tfinput.plan.schedule import RampSchedule
from tfinput.sources.source import Reader

Dataset: TypeAlias = tf.data.Dataset

# A run holds its records' bytes.
_ROWS_A_RUN = 16
# Fixed, because the order of a shuffled stream depends on it.
_FILES_AT_ONCE = 8


class Streamed(NamedTuple):
    """A record's bytes, which are empty if it was not read."""

    record: tf.Tensor
    was_read: tf.Tensor


def open_streamed(handle: Streamed) -> Dataset:
    return Dataset.from_tensors(handle.record).take(tf.cast(handle.was_read, tf.int64))


def streamed_runs(feed: Feed, reader: Reader) -> Dataset:
    """Returns runs of (Rows, Streamed). Every worker reads the whole stream and keeps its own rows."""
    plan = feed.plan
    if feed.config.service or not (plan.order.is_plain and isinstance(plan.schedule, RampSchedule)):
        raise ConfigError(
            "The tf.data service, grouped batches and weighted sampling read records by offset, and these are "
            "streamed. Inflate compressed records, and set streaming: false."
        )
    epoch, done = divmod(plan.schedule.position(feed.start_step), len(feed.source))
    records = Dataset.counter(epoch).flat_map(lambda epoch: _one_epoch(feed, reader, epoch)).skip(done)
    rows = feed.rows(4 * _ROWS_A_RUN, of_all=True).unbatch()

    def renumbered(rows: Rows, numbered: tuple[tf.Tensor, Streamed]) -> tuple[Rows, Streamed]:
        return rows._replace(record=numbered[0]), numbered[1]

    return Dataset.zip((rows, records)).filter(lambda row, _: row.own).batch(_ROWS_A_RUN).map(renumbered)


def _one_epoch(feed: Feed, reader: Reader, epoch: tf.Tensor) -> Dataset:
    """Returns (record number, Streamed) for every record."""
    config, firsts = feed.config, feed.source.firsts

    def read_file(file: tf.Tensor) -> Dataset:
        assert reader.sequence
        count = tf.gather(np.diff(firsts), file)
        read = reader.sequence(file, tf.zeros_like(count), count).map(lambda record: Streamed(record, True))
        unread = Dataset.from_tensors(Streamed("", False)).repeat()
        return read.concatenate(unread).take(count).enumerate(tf.gather(firsts, file))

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

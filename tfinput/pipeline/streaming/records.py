"""Consecutive records of one file, with none missing."""

from typing import NamedTuple, TypeAlias

import tensorflow as tf

from tfinput.datasets import single
from tfinput.pipeline.loop import Feed
from tfinput.sources.source import Reader

Dataset: TypeAlias = tf.data.Dataset


class Streamed(NamedTuple):
    """A record's number and its bytes. One that was not read keeps its place, and is tried again by offset."""

    number: tf.Tensor
    record: tf.Tensor
    was_read: tf.Tensor


def consecutive(
    feed: Feed, reader: Reader, file: tf.Tensor, first: tf.Tensor, count: tf.Tensor, read_ahead: int
) -> Dataset:
    """Returns `count` Streamed records of a file, from its `first` on."""
    assert reader.sequence
    read = Dataset.zip((reader.sequence(file, first, count, read_ahead), single(True).repeat()))
    start = tf.gather(feed.source.firsts, file) + first
    numbered = Dataset.zip(
        (Dataset.range(start, start + count), read.concatenate(single(("", False)).repeat()))
    )
    return numbered.map(lambda number, item: Streamed(number, *item))


def open_streamed(streamed: Streamed) -> Dataset:
    return single(streamed.record).take(tf.cast(streamed.was_read, tf.int64))

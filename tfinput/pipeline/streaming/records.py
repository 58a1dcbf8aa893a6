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
    start = tf.gather(feed.source.firsts, file) + first
    unread = single(("", False))

    def from_place(place: tf.Tensor) -> Dataset:
        assert reader.sequence
        return Dataset.zip(
            (reader.sequence(file, first + place, count - place, read_ahead), single(True).repeat())
        )

    # A damaged record ends the sequence. Only then is that read again, to count its way to the record after.
    # Past a second one, the rest is read record by record, which is slow on a remote or compressed file.
    whole = from_place(tf.zeros_like(count))
    passed = (
        Dataset.zip((Dataset.range(count), unread.concatenate(whole)))
        .map(lambda place, _: place)
        .batch(count + 1)
    )
    rest = passed.flat_map(lambda places: from_place(places[-1] + 1))
    items = whole.concatenate(unread).concatenate(rest).concatenate(unread.repeat()).take(count)
    return Dataset.zip((Dataset.range(start, start + count), items)).map(
        lambda number, item: Streamed(number, *item)
    )


def open_streamed(streamed: Streamed) -> Dataset:
    return single(streamed.record).take(tf.cast(streamed.was_read, tf.int64))

"""Reads TFRecords inside the graph, and notices when they have been replaced."""

from typing import NamedTuple, TypeAlias

import tensorflow as tf

from tfinput.datasets import limited, single

Dataset: TypeAlias = tf.data.Dataset

_STRING = tf.TensorSpec([], tf.string)


class Place(NamedTuple):
    """Where a record begins. In a compressed file, `offset` counts inflated bytes."""

    path: tf.Tensor
    compression: tf.Tensor
    offset: tf.Tensor


class Witness(NamedTuple):
    """A file of `size` bytes that begins with `head` for as long as some records are those that were opened."""

    path: tf.Tensor
    head: tf.Tensor
    size: tf.Tensor

    def look(self) -> Dataset:
        """Returns a dataset whose first result is how the file begins now, or an error."""
        count = tf.cast(tf.strings.length(self.head), tf.int64)
        start = tf.raw_ops.FixedLengthRecordDatasetV2(
            filenames=self.path,
            header_bytes=0,
            record_bytes=count,
            footer_bytes=self.size - count,
            buffer_size=count,
            compression_type="",
        )
        return tf.data.experimental.from_variant(start, _STRING).take(1)

    def agrees(self) -> Dataset:
        """Returns a dataset of one bool."""
        found = limited(self.look(), 1).ignore_errors().concatenate(single("")).take(1)
        return found.map(lambda head: tf.equal(head, self.head))


def opens(path: tf.Tensor) -> Dataset:
    """Returns a dataset that is empty unless the file can be read."""
    return limited(Witness(path, tf.constant("."), tf.constant(1, tf.int64)).look(), 1).ignore_errors()


def onward(place: Place, read_ahead: int) -> Dataset:
    """Returns the records from `place` on. A damaged one ends them, but a file that does not open raises for ever."""
    records = tf.raw_ops.TFRecordDatasetV2(
        filenames=place.path,
        compression_type=place.compression,
        buffer_size=read_ahead,
        byte_offsets=place.offset,
    )
    return tf.data.experimental.from_variant(records, _STRING)


def witnessed(place: Place, witness: Witness) -> Dataset:
    """Returns a dataset of (record, head now, head then). It looks after reading, so no new data slips through."""
    return Dataset.zip((onward(place, 0).take(1), witness.look(), single(witness.head)))


def verified(record: tf.Tensor, now: tf.Tensor, then: tf.Tensor) -> tf.Tensor:
    with tf.control_dependencies([tf.debugging.Assert(tf.equal(now, then), ["The data was replaced."])]):
        return tf.identity(record)


def until_error(records: Dataset) -> Dataset:
    """Returns `onward` records, and never raises."""
    # A mark follows the first try. If the mark comes out first, the file did not open, and that is the end.
    tries = Dataset.zip((single(True).repeat(), records))
    turns = Dataset.range(2).concatenate(Dataset.range(1).repeat())
    marked = Dataset.choose_from_datasets([tries, single((False, ""))], turns).ignore_errors().enumerate()
    opened = marked.take_while(lambda turn, item: item[0] | (turn > 0))
    return opened.filter(lambda turn, item: item[0]).map(lambda turn, item: item[1])

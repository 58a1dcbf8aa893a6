"""Cuts epochs of rows into batches, and tells each batch where it stands."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.errors import ConfigError
from tfinput.pipeline.config import whole_number
from tfinput.pipeline.stacking import stack, stack_by_size
from tfinput.pipeline.tracing import as_written, traced


class BatchInfo(NamedTuple):
    """Where a batch stands. All three count from 0, as int64 scalar tensors, or as ints with `python=True`.

    Attributes:
        epoch_num: The epoch.
        batch_num: The batch's number in its epoch.
        total_batch_num: The batch's number over all epochs.
    """

    epoch_num: Any
    batch_num: Any
    total_batch_num: Any


SizeOf = Callable[[BatchInfo], tf.Tensor]


def in_constant_batches(
    rows: tf.data.Dataset, size: int, epochs: int | None, drop_remainder: bool, fill: Any
) -> tf.data.Dataset:
    """Returns (BatchInfo, stacked rows)."""

    @as_written
    def label(previous: BatchInfo, item: Any) -> Any:
        batch_num, stacked = item
        info = _following(previous, batch_num == 0)
        return info, (info, stacked)

    batches = stack(rows, size, drop_remainder=drop_remainder, fill=fill)
    return batches.enumerate().repeat(epochs).scan(_before_the_first(), label)


def in_varying_batches(
    rows: tf.data.Dataset, size_of: SizeOf, epochs: int | None, drop_remainder: bool, fill: Any
) -> tf.data.Dataset:
    """Returns (BatchInfo, stacked rows). A short batch may be padded beyond its own longest row."""

    class Open(NamedTuple):
        info: BatchInfo
        size: tf.Tensor
        room: tf.Tensor

    @as_written
    def place(batch: Open, item: Any) -> Any:
        number, row = item
        new_epoch = number == 0
        unfilled = tf.where(new_epoch, batch.room, tf.zeros_like(number))

        def opened() -> Open:
            info = _following(batch.info, new_epoch)
            if drop_remainder:
                info = info._replace(total_batch_num=info.total_batch_num - tf.sign(unfilled))
            size = size_of(info)
            return Open(info, size, size)

        now = tf.cond(new_epoch | (batch.room == 0), opened, lambda: batch)
        placed = now.size, (tf.stack(now.info), True, row)
        return now._replace(room=now.room - 1), placed if epochs == 1 else (unfilled, batch.size, placed)

    @as_written
    def after_fillers(unfilled: tf.Tensor, last_size: tf.Tensor, placed: Any) -> tf.data.Dataset:
        # Only the next epoch's first row shows that a batch is short. Copies of it close that batch's window.
        _, (info, _, row) = placed
        filler = tf.data.Dataset.from_tensors((last_size, (info, False, row)))
        return filler.repeat(unfilled).concatenate(tf.data.Dataset.from_tensors(placed))

    @as_written
    def without_fillers(infos: tf.Tensor, real: tf.Tensor, stacked: Any) -> Any:
        if epochs != 1 and not drop_remainder:
            count = tf.math.count_nonzero(real)
            stacked = tf.nest.map_structure(lambda column: _first_rows(column, count), stacked)
        return BatchInfo(*tf.unstack(infos[0])), stacked

    zero = tf.constant(0, tf.int64)
    sized = rows.enumerate().repeat(epochs).scan(Open(_before_the_first(), zero, zero), place)
    if epochs != 1:
        sized = sized.flat_map(after_fillers)
    batches = stack_by_size(
        sized, None, drop_remainder=drop_remainder, fill=None if fill is None else (zero, False, fill)
    )
    if drop_remainder:
        batches = batches.filter(as_written(lambda infos, real, stacked: real[-1]))
    return batches.map(without_fillers)


def traced_size(function: Callable[[BatchInfo], Any]) -> SizeOf:
    def size_of(info: BatchInfo) -> tf.Tensor:
        size = traced(function)(info)
        if not (isinstance(size, tf.Tensor) and size.dtype.is_integer and size.shape.is_compatible_with([])):
            raise ConfigError(f"batch_size must return one positive integer, but returns {size}.")
        size = tf.cast(tf.ensure_shape(size, []), tf.int64)
        message = tf.strings.format(
            "batch_size must return a positive integer, but returned {} for batch {} of epoch {}.",
            (size, info.batch_num, info.epoch_num),
        )
        with tf.control_dependencies([tf.debugging.Assert(size > 0, [message])]):
            return tf.identity(size)

    return size_of


def python_size(function: Callable[[BatchInfo], Any]) -> SizeOf:
    def call(*numbers: np.ndarray) -> np.int64:
        info = BatchInfo(*map(int, numbers))
        return np.int64(positive_integer(f"batch_size({info})", function(info)))

    return lambda info: tf.ensure_shape(tf.numpy_function(call, list(info), tf.int64), [])


def positive_integer(name: str, value: Any) -> int:
    try:
        return whole_number(name, value, 1)
    except ConfigError:
        raise ConfigError(f"{name} must be a positive integer, not {value!r}.") from None


def _before_the_first() -> BatchInfo:
    return BatchInfo(*[tf.constant(-1, tf.int64)] * 3)


def _following(info: BatchInfo, new_epoch: tf.Tensor) -> BatchInfo:
    turn = tf.cast(new_epoch, tf.int64)
    return BatchInfo(info.epoch_num + turn, (info.batch_num + 1) * (1 - turn), info.total_batch_num + 1)


def _first_rows(column: Any, count: tf.Tensor) -> Any:
    if not isinstance(column, tf.SparseTensor):
        return column[:count]
    size = tf.concat([[count], column.dense_shape[1:]], axis=0)
    return tf.sparse.slice(column, tf.zeros_like(size), size)

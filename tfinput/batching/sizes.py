"""Cuts epochs of rows into batches, and tells each batch where it stands."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.batching.columns import Column
from tfinput.errors import ConfigError
from tfinput.pipeline.stacking import stack, stack_varying
from tfinput.plan.plan import ENDLESS
from tfinput.settings import whole_number
from tfinput.tracing import with_autograph, without_autograph


class BatchInfo(NamedTuple):
    """Where a batch stands. All three count from 0, as int64 scalar tensors, or as ints with `python=True`.

    Attributes:
        epoch_num: The epoch.
        batch_num: The batch's number in its epoch.
        total_batch_num: The batch's number over all epochs.
    """

    epoch_num: tf.Tensor
    batch_num: tf.Tensor
    total_batch_num: tf.Tensor


SizeOf = Callable[[BatchInfo], tf.Tensor]


class _Place(NamedTuple):
    """A row's batch: its size, and its BatchInfo as int64 [3]. A dropped row or a filler is not `real`."""

    size: tf.Tensor
    info: tf.Tensor
    real: tf.Tensor


def in_constant_batches(
    rows: tf.data.Dataset, size: int, epochs: int | None, drop_remainder: bool, fill: object
) -> tf.data.Dataset:
    """Returns (BatchInfo, stacked rows)."""

    @without_autograph
    def label(previous: BatchInfo, item: tuple[tf.Tensor, object]) -> tuple:
        batch_num, stacked = item
        info = _following(previous, tf.equal(batch_num, 0))
        return info, (info, stacked)

    batches = stack(rows, size, drop_remainder=drop_remainder, fill=fill)
    return batches.enumerate().repeat(epochs).scan(_before_the_first(), label)


def in_varying_batches(
    rows: tf.data.Dataset, size_of: SizeOf, epochs: int | None, drop_remainder: bool, fill: object
) -> tf.data.Dataset:
    """Returns (BatchInfo, stacked rows). A short batch may be padded beyond its own longest row."""
    length = known_length(rows)
    planned = length is not None or epochs == 1
    if planned:
        placed = _placed_by_plan(rows, size_of, epochs, drop_remainder, length)
    else:
        placed = _placed_row_by_row(rows, size_of, epochs, drop_remainder)

    @without_autograph
    def labelled(stacked: object, places: _Place) -> tuple[BatchInfo, object]:
        if not (planned or drop_remainder):
            count = tf.math.count_nonzero(places.real)
            stacked = tf.nest.map_structure(lambda column: _first_rows(column, count), stacked)
        return BatchInfo(*tf.unstack(places.info[0])), stacked

    zero = tf.constant(0, tf.int64)
    placed_fill = None if fill is None else (fill, _Place(zero, zero, False))
    batches = stack_varying(
        placed, lambda row, place: place.size, drop_remainder=drop_remainder, fill=placed_fill
    )
    if drop_remainder:
        batches = batches.filter(without_autograph(lambda stacked, places: places.real[-1]))
    return batches.map(labelled)


def known_length(dataset: tf.data.Dataset) -> int | None:
    length = tf.get_static_value(dataset.cardinality())
    return None if length is None or length < 0 else int(length)


def _placed_by_plan(
    rows: tf.data.Dataset, size_of: SizeOf, epochs: int | None, drop_remainder: bool, length: int | None
) -> tf.data.Dataset:
    """Returns (row, _Place), for one call a batch. It must know where epochs end, or have only one."""
    epoch_size = tf.constant(ENDLESS if length is None else length, tf.int64)

    @without_autograph
    def next_batch(state: tuple[BatchInfo, tf.Tensor], step: tf.Tensor) -> tuple:
        previous, left = state
        info = _following(previous, tf.equal(left, 0))
        left = tf.where(left > 0, left, epoch_size)
        size = size_of(info)
        dropped = (size > left) & drop_remainder
        counted = info._replace(total_batch_num=info.total_batch_num - tf.cast(dropped, tf.int64))
        size = tf.minimum(size, left)
        return (counted, left - size), _Place(size, tf.stack(info), ~dropped)

    start = _before_the_first(), tf.constant(0, tf.int64)
    batches = tf.data.Dataset.range(ENDLESS).scan(start, next_batch)
    places = batches.flat_map(
        without_autograph(lambda place: tf.data.Dataset.from_tensors(place).repeat(place.size))
    )
    if length is not None and epochs is not None:
        places = places.take(length * epochs)  # Or zip would ask the size of one batch too many.
    return tf.data.Dataset.zip((rows.repeat(epochs), places))


class _OpenBatch(NamedTuple):
    info: BatchInfo
    size: tf.Tensor
    room: tf.Tensor


def _placed_row_by_row(
    rows: tf.data.Dataset, size_of: SizeOf, epochs: int | None, drop_remainder: bool
) -> tf.data.Dataset:
    """Returns (row, _Place), for two calls a row. Only an epoch's first row shows that the last one ended."""

    @without_autograph
    def place(batch: _OpenBatch, item: tuple[tf.Tensor, object]) -> tuple:
        number, row = item
        new_epoch = tf.equal(number, 0)
        unfilled = tf.where(new_epoch, batch.room, tf.zeros_like(number))

        def opened() -> _OpenBatch:
            info = _following(batch.info, new_epoch)
            if drop_remainder:
                info = info._replace(total_batch_num=info.total_batch_num - tf.sign(unfilled))
            size = size_of(info)
            return _OpenBatch(info, size, size)

        now = tf.cond(new_epoch | tf.equal(batch.room, 0), opened, lambda: batch)
        placed = row, _Place(now.size, tf.stack(now.info), True)
        return now._replace(room=now.room - 1), (unfilled, batch.size, placed)

    @without_autograph
    def after_fillers(
        unfilled: tf.Tensor, last_size: tf.Tensor, placed: tuple[object, _Place]
    ) -> tf.data.Dataset:
        # Copies of that first row close the short batch's window.
        row, place = placed
        filler = tf.data.Dataset.from_tensors((row, _Place(last_size, place.info, False)))
        return filler.repeat(unfilled).concatenate(tf.data.Dataset.from_tensors(placed))

    zero = tf.constant(0, tf.int64)
    placed = rows.enumerate().repeat(epochs).scan(_OpenBatch(_before_the_first(), zero, zero), place)
    return placed.flat_map(after_fillers)


def traced_size(function: Callable[[BatchInfo], tf.Tensor]) -> SizeOf:
    def size_of(info: BatchInfo) -> tf.Tensor:
        size = with_autograph(function)(info)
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


def python_size(function: Callable[[BatchInfo], object]) -> SizeOf:
    def call(*numbers: np.ndarray) -> np.int64:
        info = BatchInfo(*map(int, numbers))
        return np.int64(positive_integer(f"batch_size({info})", function(info)))

    return lambda info: tf.ensure_shape(tf.numpy_function(call, list(info), tf.int64), [])


def positive_integer(name: str, value: object) -> int:
    try:
        return whole_number(name, value, 1)
    except ConfigError:
        raise ConfigError(f"{name} must be a positive integer, not {value!r}.") from None


def _before_the_first() -> BatchInfo:
    return BatchInfo(*[tf.constant(-1, tf.int64)] * 3)


def _following(info: BatchInfo, new_epoch: tf.Tensor) -> BatchInfo:
    turn = tf.cast(new_epoch, tf.int64)
    return BatchInfo(info.epoch_num + turn, (info.batch_num + 1) * (1 - turn), info.total_batch_num + 1)


def _first_rows(column: Column, count: tf.Tensor) -> Column:
    if not isinstance(column, tf.SparseTensor):
        return column[:count]
    size = tf.concat([[count], column.dense_shape[1:]], axis=0)
    return tf.sparse.slice(column, tf.zeros_like(size), size)

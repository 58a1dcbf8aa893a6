"""Gathers rows into batches."""

from typing import Any

import tensorflow as tf


def varies(spec: tf.TypeSpec) -> bool:
    """Whether rows of `spec` are dense, and may differ in shape."""
    return isinstance(spec, tf.TensorSpec) and not spec.shape.is_fully_defined()


def stack(
    rows: tf.data.Dataset, size: int | tf.Tensor, *, drop_remainder: bool = True, fill: Any = None
) -> tf.data.Dataset:
    """Batches by `size`. A dimension that varies is padded to the batch's longest, with `fill` or zeros."""
    if not any(map(varies, tf.nest.flatten(rows.element_spec))):
        return rows.batch(size, drop_remainder=drop_remainder)
    return rows.padded_batch(size, padding_values=fill, drop_remainder=drop_remainder)


def stack_by_size(
    sized_rows: tf.data.Dataset, size: int | None, *, drop_remainder: bool = True, fill: Any = None
) -> tf.data.Dataset:
    """Batches (size, row) pairs, where each row names its batch's size. Pass `size` if it is constant."""

    def without_size(size: tf.Tensor, row: Any) -> Any:
        return row

    def stacked(size: int | tf.Tensor, rows: tf.data.Dataset) -> tf.data.Dataset:
        sized_fill = None if fill is None else (tf.constant(0, tf.int64), fill)
        return stack(rows, size, drop_remainder=drop_remainder, fill=sized_fill)

    if size is not None:
        return stacked(size, sized_rows).map(without_size)
    # Exactly `size` neighbours carry that key, so a window closes before the next one opens.
    return sized_rows.group_by_window(
        key_func=lambda size, row: size, reduce_func=stacked, window_size_func=lambda size: size
    ).map(without_size)

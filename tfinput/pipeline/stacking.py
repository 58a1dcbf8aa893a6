"""Gathers rows into batches."""

from typing import Any

import tensorflow as tf


def stack(rows: tf.data.Dataset, size: int | tf.Tensor) -> tf.data.Dataset:
    """Batches by `size`. A dimension that varies is padded with zeros to the batch's longest."""
    if all(leaf.shape.is_fully_defined() for leaf in tf.nest.flatten(rows.element_spec)):
        return rows.batch(size, drop_remainder=True)
    return rows.padded_batch(size, drop_remainder=True)


def stack_by_size(sized_rows: tf.data.Dataset, size: int | None) -> tf.data.Dataset:
    """Batches (size, row) pairs, where each row names its batch's size. Pass `size` if it is constant."""

    def without_size(size: tf.Tensor, row: Any) -> Any:
        return row

    if size is not None:
        return stack(sized_rows, size).map(without_size)
    # Exactly `size` neighbours carry that key, so a window closes before the next one opens.
    return sized_rows.group_by_window(
        key_func=lambda size, row: size,
        reduce_func=lambda size, window: stack(window, size),
        window_size_func=lambda size: size,
    ).map(without_size)

"""Gathers rows into batches."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfinput.pipeline.tracing import as_written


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


def stack_varying(
    rows: tf.data.Dataset, size_of: Callable[..., tf.Tensor], *, drop_remainder: bool = True, fill: Any = None
) -> tf.data.Dataset:
    """Batches rows that each carry their batch's size. If `size_of` only picks it out, it costs no call."""
    # Exactly `size` neighbours carry that key, so a window closes before the next one opens.
    return rows.group_by_window(
        key_func=as_written(size_of),
        reduce_func=as_written(
            lambda size, window: stack(window, size, drop_remainder=drop_remainder, fill=fill)
        ),
        window_size_func=as_written(lambda size: size),
    )


def stack_by_size(sized_rows: tf.data.Dataset, size: int | None) -> tf.data.Dataset:
    """Batches (size, row) pairs, where each row names its batch's size. Pass `size` if it is constant."""
    batches = stack_varying(sized_rows, lambda size, row: size) if size is None else stack(sized_rows, size)
    return batches.map(as_written(lambda size, row: row))

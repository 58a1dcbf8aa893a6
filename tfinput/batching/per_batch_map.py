"""Calls the `per_batch_map` of `tfinput.batch`, traced or as plain Python, and checks what it returns."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.batching.columns import Column, Name, Stacked, stack_rows, unstack_rows
from tfinput.batching.padding import PadOptions, fill_value
from tfinput.batching.sizes import BatchInfo
from tfinput.errors import ConfigError
from tfinput.tracing import with_autograph


class Mapped(NamedTuple):
    """A column that the function gets. `spec` describes a row, and `result` a row that Python returns."""

    name: Name
    spec: tf.TypeSpec
    padding: PadOptions | None
    result: tf.TensorSpec | None


def call_traced(
    function: Callable[..., object], mapped: Sequence[Mapped], columns: Sequence[Stacked], info: BatchInfo
) -> list[Stacked]:
    """Passes a column as a tensor [n, ...], or as a ragged one if its rows' shapes may differ."""
    arguments = [
        column.values if column.shapes is None else column.to_ragged(about.spec.shape)
        for about, column in zip(mapped, columns, strict=True)
    ]
    returned = with_autograph(function)(*arguments, info)
    results = _one_each(returned if isinstance(returned, tuple | list) else [returned], mapped)
    rows = tf.shape(columns[0].values)[0]
    return [_traced_result(result, rows, about) for about, result in zip(mapped, results, strict=True)]


def _traced_result(result: Column, rows: tf.Tensor, about: Mapped) -> Stacked:
    if not isinstance(result, tf.Tensor | tf.RaggedTensor) or result.shape.rank == 0:
        raise ConfigError(
            f"per_batch_map must return column {about.name!r} as a tensor or a ragged tensor with one entry "
            f"for each row, but returns {result}."
        )
    count = tf.shape(result)[0] if isinstance(result, tf.Tensor) else result.nrows(tf.int32)
    message = _wrong_rows(about.name, tf.as_string(count), tf.as_string(rows))
    with tf.control_dependencies([tf.debugging.Assert(tf.equal(count, rows), [message])]):
        result = tf.identity(result)
    if isinstance(result, tf.Tensor) or isinstance(about.spec, tf.RaggedTensorSpec):
        return Stacked(result)
    column = Stacked.from_ragged(
        result, tf.constant(fill_value(about.padding, result.dtype, about.name), result.dtype)
    )
    if about.padding is not None:
        return column
    dense = tf.equal(tf.size(result.flat_values), tf.reduce_sum(tf.reduce_prod(column.shapes, axis=1)))
    message = f"per_batch_map returned a row of column `{about.name}` that is itself ragged. Name it in pad."
    with tf.control_dependencies([tf.debugging.Assert(dense, [message])]):
        return column._replace(values=tf.identity(column.values))


def call_python(
    function: Callable[..., Column], mapped: Sequence[Mapped], columns: Sequence[Stacked], info: BatchInfo
) -> list[Stacked]:
    """Passes a column as a list of n arrays."""
    for about in mapped:
        if not isinstance(about.spec, tf.TensorSpec):
            raise ConfigError(f"python=True takes dense columns, and {about.name!r} is {about.spec}.")
    specs = [
        about.result or tf.TensorSpec([None] * about.spec.shape.rank, about.spec.dtype) for about in mapped
    ]
    fills = [
        fill_value(about.padding, spec.dtype, about.name) for about, spec in zip(mapped, specs, strict=True)
    ]

    def call(numbers: np.ndarray, *parts: np.ndarray) -> list[np.ndarray]:
        arguments = [
            unstack_rows(values, shapes) for values, shapes in zip(parts[::2], parts[1::2], strict=True)
        ]
        count = len(arguments[0])
        returned = function(*arguments, BatchInfo(*numbers.tolist()))
        # With one column, a list is that column's rows.
        several = isinstance(returned, tuple) or (isinstance(returned, list) and len(mapped) > 1)
        results = _one_each(returned if several else [returned], mapped)
        return [
            part
            for about, spec, fill, result in zip(mapped, specs, fills, results, strict=True)
            for part in stack_rows(
                _python_rows(result, count, spec, about.name), fill, spec.dtype.as_numpy_dtype
            )
        ]

    parts = tf.numpy_function(
        call,
        [tf.stack(info), *(part for column in columns for part in (column.values, _shapes(column)))],
        [dtype for spec in specs for dtype in (spec.dtype, tf.int32)],
    )
    return [
        Stacked(
            tf.ensure_shape(values, [None, *spec.shape]),
            None if spec.shape.is_fully_defined() else tf.ensure_shape(shapes, [None, spec.shape.rank]),
        )
        for spec, values, shapes in zip(specs, parts[::2], parts[1::2], strict=True)
    ]


def _shapes(column: Stacked) -> tf.Tensor:
    if column.shapes is not None:
        return column.shapes
    shape = tf.shape(column.values)
    return tf.tile(shape[None, 1:], [shape[0], 1])


def _python_rows(result: Any, count: int, spec: tf.TensorSpec, name: Name) -> list[np.ndarray]:
    if not hasattr(result, "__len__") or len(result) != count:
        returned = len(result) if hasattr(result, "__len__") else f"{result!r} in place of"
        raise ConfigError(_wrong_rows(name, str(returned), str(count)))
    rows = [np.asarray(row, object if spec.dtype == tf.string else None) for row in result]
    for row in rows:
        if not (_fits(row, spec.dtype) and spec.shape.is_compatible_with(row.shape)):
            raise ConfigError(
                f"per_batch_map returned a row of {row.dtype} {list(row.shape)} for column {name!r}, "
                f"which is {spec.dtype.name} {spec.shape.as_list()}. State the new form in output_signature."
            )
    return rows


def _fits(row: np.ndarray, dtype: tf.DType) -> bool:
    """Whether casting changes no value, apart from rounding one float to another."""
    if dtype == tf.string:
        return all(isinstance(item, str | bytes) for item in row.flat)
    if row.dtype == dtype.as_numpy_dtype or not row.size:
        return True
    if dtype.is_floating or dtype.is_complex:
        return row.dtype.kind in "biuf" or (dtype.is_complex and row.dtype.kind == "c")
    return row.dtype.kind in "biu" and np.array_equal(row.astype(dtype.as_numpy_dtype), row)


def _one_each(results: Sequence[Column], mapped: Sequence[Mapped]) -> Sequence[Column]:
    if len(results) != len(mapped):
        raise ConfigError(
            f"per_batch_map returned {len(results)} columns, but must return {len(mapped)}: one for each of "
            f"{[about.name for about in mapped]}."
        )
    return results


def _wrong_rows(name: Name, returned: tf.Tensor | str, given: tf.Tensor | str) -> tf.Tensor | str:
    """Takes the counts as strings, or as string tensors."""
    return "per_batch_map returned " + returned + f" rows of column `{name}`, but was given " + given + "."

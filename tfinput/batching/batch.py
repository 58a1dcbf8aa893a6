"""`tfinput.batch`: batch sizes that vary, a map over each batch's rows, and padding, for any dataset."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfinput.batching import sizes
from tfinput.batching.columns import Column, Columns, Name, Stacked
from tfinput.batching.padding import Pad, PadOptions, fill_value, read_pad, to_batch
from tfinput.batching.per_batch_map import Mapped, call_python, call_traced
from tfinput.batching.sizes import BatchInfo, positive_integer
from tfinput.errors import ConfigError
from tfinput.pipeline.stacking import stack, varies
from tfinput.tracing import without_autograph

__all__ = ["BatchInfo", "batch"]


def batch(
    dataset: tf.data.Dataset,
    batch_size: int | Callable[[BatchInfo], tf.Tensor],
    *,
    drop_remainder: bool = False,
    num_epochs: int | None = 1,
    per_batch_map: Callable[..., object] | None = None,
    input_columns: Name | Sequence[Name] | None = None,
    pad: Pad = None,
    num_parallel_calls: int | None = tf.data.AUTOTUNE,
    python: bool = False,
    output_signature: Mapping[Name, tf.TensorSpec] | None = None,
) -> tf.data.Dataset:
    """Returns the dataset's rows in batches, in order. No batch crosses the end of an epoch.

    Args:
        dataset: Of dicts or tuples. A column's name is its key or its position.
        batch_size: A positive integer, or a function from `BatchInfo` to one.
        drop_remainder: Whether to drop an epoch's last batch if it is short.
        num_epochs: The passes over `dataset`, or None for no end.
        per_batch_map: Is called as `per_batch_map(*columns, info)`, and returns one result for each column.
            A column is a tensor [n, ...], or a ragged one if its rows' shapes may differ.
        input_columns: The columns that `per_batch_map` gets, by default all. The others pass through.
        pad: True for all columns, a list of names, or a dict from a name (or "*", for the rest) to a dict
            of `shape`, `multiple` and `value`. Padding comes after `per_batch_map`.
        num_parallel_calls: How many batches are mapped and padded at once.
        python: Runs both functions as plain Python, on ints and lists of NumPy rows, and does not trace them.
        output_signature: With `python`, the spec of one result row, for columns whose dtype or rank changes.
    """
    if not isinstance(dataset, tf.data.Dataset):
        raise ConfigError(f"batch takes a tf.data.Dataset, not a {type(dataset).__name__}.")
    size = None if callable(batch_size) else positive_integer("batch_size", batch_size)
    epochs = None if num_epochs is None else positive_integer("num_epochs", num_epochs)
    if num_parallel_calls not in (None, tf.data.AUTOTUNE):
        positive_integer("num_parallel_calls", num_parallel_calls)
    columns = Columns(dataset.element_spec)
    paddings = read_pad(pad, columns)
    mapped = _mapped_columns(per_batch_map, input_columns, python, output_signature or {}, columns, paddings)
    uneven = [number for number, spec in enumerate(columns.specs) if varies(spec)]

    if size and not (paddings or mapped):
        # Rows of unknown rank cannot be measured, so Dataset.batch reports those in its own words.
        if uneven and _can_pad(columns):
            batches = _batch_or_explain(dataset, size, drop_remainder, columns)
        else:
            batches = dataset.batch(size, drop_remainder)
        return batches if epochs == 1 else batches.repeat(epochs)
    if uneven and not _can_pad(columns):
        raise ConfigError(
            f"Column {columns.names[uneven[0]]!r} varies in shape, so all columns must be dense and of known "
            f"rank, but they are {dataset.element_spec}. Use tf.ensure_shape, or to_tensor, in a map."
        )

    # Measuring costs a call a row, so it is left out where stacking has done all the padding there is to do.
    measured = [number for number in uneven if size is None or number in mapped or number not in paddings]
    rows = dataset.map(without_autograph(lambda *row: _flat_with_shapes(row, measured)))
    fill = _fills(columns, paddings, mapped, measured) if uneven else None
    if size is not None:
        stacked = sizes.in_constant_batches(rows, size, epochs, drop_remainder, fill)
    else:
        assert callable(batch_size)
        size_of = sizes.python_size(batch_size) if python else sizes.traced_size(batch_size)
        stacked = sizes.in_varying_batches(rows, size_of, epochs, drop_remainder, fill)

    @without_autograph
    def complete(info: BatchInfo, stacked: tuple) -> object:
        values, shapes = stacked
        parts = [Stacked(column) for column in values]
        for number, own_shapes in zip(measured, shapes, strict=True):
            column = values[number] if size else _cropped(values[number], own_shapes)
            parts[number] = Stacked(column, own_shapes)
        if per_batch_map is not None:
            call = call_python if python else call_traced
            results = call(per_batch_map, list(mapped.values()), [parts[number] for number in mapped], info)
            for number, result in zip(mapped, results, strict=True):
                parts[number] = result
        done = [
            to_batch(part, paddings.get(number), columns.names[number]) for number, part in enumerate(parts)
        ]
        if size and drop_remainder:
            done = [_with_rows(column, size) for column in done]
        return tf.nest.pack_sequence_as(dataset.element_spec, done)

    return stacked.map(
        complete, num_parallel_calls, deterministic=None if num_parallel_calls is None else True
    )


def _batch_or_explain(
    dataset: tf.data.Dataset, size: int, drop_remainder: bool, columns: Columns
) -> tf.data.Dataset:
    """Does what Dataset.batch does. Only the rows of a batch that fails are measured, to name the column."""
    flat = dataset.map(without_autograph(lambda *row: tuple(tf.nest.flatten(row))))

    @without_autograph
    def explain(*windows: tf.data.Dataset) -> tf.data.Dataset:
        def checked(number: int, window: tf.data.Dataset) -> tf.Tensor:
            measured = window.map(without_autograph(lambda row: (row, tf.shape(row))))
            column = stack(measured, size, drop_remainder=drop_remainder).get_single_element()
            return to_batch(Stacked(*column), None, columns.names[number])

        return tf.data.Dataset.from_tensors(tuple(map(checked, range(len(windows)), windows)))

    @without_autograph
    def stacked(*windows: tf.data.Dataset) -> tf.data.Dataset:
        # A graph cannot catch an error. Dropping it leaves a gap, which the explanation fills.
        plain = tf.data.Dataset.zip(windows).batch(size, drop_remainder).ignore_errors()
        return plain.concatenate(tf.data.Dataset.from_tensors(windows).flat_map(explain)).take(1)

    batches = flat.window(size, drop_remainder=drop_remainder).flat_map(stacked)
    batches = batches.map(
        without_autograph(lambda *values: tf.nest.pack_sequence_as(dataset.element_spec, values))
    )
    length = sizes.known_length(dataset.batch(size, drop_remainder))
    return batches if length is None else batches.apply(tf.data.experimental.assert_cardinality(length))


def _mapped_columns(
    function: Callable[..., object] | None,
    names: Name | Sequence[Name] | None,
    python: bool,
    signature: Mapping[Name, tf.TensorSpec],
    columns: Columns,
    paddings: Mapping[int, PadOptions],
) -> dict[int, Mapped]:
    """Returns the columns that `per_batch_map` gets, by number, in the order of its arguments."""
    if function is None:
        if names is not None or signature:
            raise ConfigError("input_columns and output_signature describe per_batch_map. Pass that too.")
        return {}
    if not callable(function):
        raise ConfigError(f"per_batch_map must be a function of (*columns, info), not {function!r}.")
    numbers = columns.in_row_order
    if names is not None:
        listed: Any = names if isinstance(names, list | tuple) else [names]
        numbers = [columns.find(name, "input_columns") for name in listed]
    if not numbers or len(set(numbers)) < len(numbers):
        raise ConfigError(f"input_columns must name at least one column, and each once, but is {names!r}.")
    results = {columns.find(name, "output_signature"): spec for name, spec in signature.items()}
    for number, spec in results.items():
        if not (
            python and number in numbers and isinstance(spec, tf.TensorSpec) and spec.shape.rank is not None
        ):
            raise ConfigError(
                "output_signature needs python=True, and maps input columns to TensorSpecs of known rank, "
                f"but has {columns.names[number]!r}: {spec!r}."
            )
    return {
        number: Mapped(
            columns.names[number], columns.specs[number], paddings.get(number), results.get(number)
        )
        for number in numbers
    }


def _can_pad(columns: Columns) -> bool:
    return all(isinstance(spec, tf.TensorSpec) and spec.shape.rank is not None for spec in columns.specs)


def _flat_with_shapes(row: object, measured: Sequence[int]) -> tuple:
    values = tuple(tf.nest.flatten(row))
    return values, tuple(tf.shape(values[number]) for number in measured)


def _fills(
    columns: Columns,
    paddings: Mapping[int, PadOptions],
    mapped: Mapping[int, Mapped],
    measured: Sequence[int],
) -> tuple:
    """Returns what stacking pads `_flat_with_shapes` with. A mapped column's value is for its results."""
    values = []
    for number, spec in enumerate(columns.specs):
        padding = paddings.get(number) if varies(spec) and number not in mapped else None
        values.append(tf.constant(fill_value(padding, spec.dtype, columns.names[number]), spec.dtype))
    return tuple(values), (tf.constant(0),) * len(measured)


def _cropped(values: tf.Tensor, shapes: tf.Tensor) -> tf.Tensor:
    size = tf.concat([[-1], tf.reduce_max(shapes, axis=0)], axis=0)
    return tf.ensure_shape(tf.slice(values, tf.zeros_like(size), size), values.shape)


def _with_rows(column: Column, rows: int) -> Column:
    dense = isinstance(column, tf.Tensor) and column.shape.rank is not None
    return tf.ensure_shape(column, [rows, *column.shape[1:]]) if dense else column

"""The columns of a dataset's rows, and the forms that one column of a batch takes."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from tfinput.errors import ConfigError

Name = str | int
Column: TypeAlias = tf.Tensor | tf.RaggedTensor | tf.SparseTensor


class Columns:
    """Numbers the tensors of a row, in the order of `tf.nest.flatten`, and finds them by name.

    A column's name is its key or its position. In nested rows it is the path, such as "0.image", or the
    last key alone where no other column has it.
    """

    def __init__(self, element_spec: object) -> None:
        self.specs: list[tf.TypeSpec] = tf.nest.flatten(element_spec)
        paths = dict(_paths(tf.nest.pack_sequence_as(element_spec, list(range(len(self.specs))))))
        last_keys = collections.Counter(path[-1] for path in paths.values())
        self.in_row_order = list(paths)
        self.names: dict[int, Name] = {}
        self._numbers: dict[Name, int] = {}
        for number, path in paths.items():
            full = path[0] if len(path) == 1 else ".".join(map(str, path))
            self.names[number] = path[-1] if isinstance(path[-1], str) and last_keys[path[-1]] == 1 else full
            self._numbers.update({full: number, self.names[number]: number})

    def find(self, name: Name, argument: str) -> int:
        if not isinstance(name, str | int) or name not in self._numbers:
            known = ", ".join(map(repr, self.names.values()))
            raise ConfigError(f"{argument} names {name!r}, which is not a column. The columns are {known}.")
        return self._numbers[name]


def _paths(row: Any, path: tuple[Name, ...] = ()) -> Iterator[tuple[int, tuple[Name, ...]]]:
    if isinstance(row, int):
        yield row, path or (0,)
        return
    keys = row if isinstance(row, Mapping) else getattr(row, "_fields", range(len(row)))
    for key, part in zip(keys, row.values() if isinstance(row, Mapping) else row, strict=True):
        yield from _paths(part, (*path, key))


class Stacked(NamedTuple):
    """One column of n rows, whose shapes may differ.

    Attributes:
        values: [n, ...], with each row in the corner of its place.
        shapes: int32 [n, rank], the rows' own shapes, or None if nothing needs them.
    """

    values: Column
    shapes: tf.Tensor | None = None

    @classmethod
    def from_ragged(cls, rows: tf.RaggedTensor, fill: tf.Tensor) -> "Stacked":
        count = rows.nrows(tf.int32)
        owner, sizes = tf.range(count), []
        for lengths in rows.nested_row_lengths():
            sizes.append(
                tf.maximum(tf.math.unsorted_segment_max(tf.cast(lengths, tf.int32), owner, count), 0)
            )
            owner = tf.repeat(owner, lengths)
        inner = tf.tile(tf.shape(rows.flat_values)[None, 1:], [count, 1])
        return cls(rows.to_tensor(fill), tf.concat([tf.stack(sizes, axis=1), inner], axis=1))

    def to_ragged(self, row_shape: tf.TensorShape) -> tf.RaggedTensor:
        """Returns the rows without padding. A dimension that is fixed in `row_shape` stays so."""
        assert self.shapes is not None
        depth = max(axis + 1 for axis, size in enumerate(row_shape) if size is None)
        sizes = tf.cast(self.shapes[:, :depth], tf.int64)
        slices = tf.math.cumprod(sizes, axis=1, exclusive=True)
        lengths = [tf.repeat(sizes[:, axis], slices[:, axis]) for axis in range(depth)]
        extent = tf.shape(self.values, tf.int64)
        starts = tf.range(extent[0])
        for axis in range(depth):
            first = starts * extent[axis + 1]
            starts = tf.ragged.range(first, first + lengths[axis]).values
        items = tf.reshape(self.values, [tf.reduce_prod(extent[: depth + 1]), *row_shape[depth:]])
        rows = tf.gather(items, starts)
        for size, own_lengths in reversed(list(zip(row_shape[:depth], lengths, strict=True))):
            if size is None:
                rows = tf.RaggedTensor.from_row_lengths(rows, own_lengths, validate=False)
            else:
                rows = tf.RaggedTensor.from_uniform_row_length(
                    rows, size, tf.size(own_lengths, tf.int64), False
                )
        return rows


def unstack_rows(values: np.ndarray, shapes: np.ndarray) -> list[np.ndarray]:
    """Returns each row as an array of its own."""
    if values.ndim == 1:
        return list(values)
    return [row[tuple(map(slice, shape))].copy() for row, shape in zip(values, shapes, strict=True)]


def stack_rows(rows: Sequence[np.ndarray], fill: np.ndarray, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """Undoes `unstack_rows`."""
    shapes = np.array([row.shape for row in rows], np.int32)
    values: np.ndarray = np.full([len(rows), *shapes.max(axis=0)], fill, dtype)
    for number, row in enumerate(rows):
        corner: Any = (number, *map(slice, row.shape), ...)
        values[corner] = row
    return values, shapes

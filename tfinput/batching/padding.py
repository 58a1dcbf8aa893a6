"""The `pad` argument of `tfinput.batch`, and the check on columns that it leaves out."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import pydantic
import tensorflow as tf

from tfinput.batching.columns import Column, Columns, Name, Stacked
from tfinput.errors import ConfigError
from tfinput.pipeline import stacking
from tfinput.settings import Count, Settings, validate

Pad = bool | Name | Sequence[Name] | Mapping[Name, Mapping[str, object] | None] | None

_ALL = "*"


class PadOptions(Settings):
    """How one column is padded. With neither `shape` nor `multiple`, it is to the batch's longest."""

    shape: list[Annotated[int, pydantic.Field(ge=0)] | None] | None = None
    multiple: Count | list[Count] = 1
    value: object = None


def read_pad(pad: Pad, columns: Columns) -> dict[int, PadOptions]:
    """Returns the padding of each column that has one."""
    if pad is None or pad is False:
        return {}
    names: Any = _ALL if pad is True else pad
    if not isinstance(names, Mapping):
        names = dict.fromkeys(names if isinstance(names, list | tuple) else [names])
    paddings: dict[int, PadOptions] = {}
    for name, keys in names.items():
        if not isinstance(keys, Mapping | None):
            raise ConfigError(f"pad[{name!r}] must be a dict of shape, multiple and value, not {keys!r}.")
        padding = validate(PadOptions, keys or {}, f"pad[{name!r}]")
        if name == _ALL:
            paddings = {**dict.fromkeys(range(len(columns.specs)), padding), **paddings}
        else:
            paddings[columns.find(name, "pad")] = padding
    return paddings


def fill_value(padding: PadOptions | None, dtype: tf.DType, name: Name) -> np.ndarray:
    """Returns the scalar that pads a column of `dtype`."""
    return stacking.fill_value(None if padding is None else padding.value, dtype, f"pad: column {name!r}")


def to_batch(column: Stacked, padding: PadOptions | None, name: Name) -> Column:
    """Returns the column as it is delivered: padded as asked, or else checked to need no padding."""
    values = column.values
    if padding is None:
        return values if column.shapes is None else _checked_equal(column, name)
    if isinstance(values, tf.SparseTensor):
        raise ConfigError(f"pad: column {name!r} is sparse. Leave it out of pad, or make it dense.")
    fill = tf.constant(fill_value(padding, values.dtype, name), values.dtype)
    if isinstance(values, tf.RaggedTensor):
        values = values.to_tensor(fill)
    if padding.shape is None and padding.multiple == 1:
        return values
    if values.shape.rank is None:
        raise ConfigError(f"pad: column {name!r} has an unknown rank. State it with tf.ensure_shape.")
    if values.shape.rank == 1 and not padding.shape:
        return values
    return _enlarged(values, padding, fill, name)


def _enlarged(values: tf.Tensor, padding: PadOptions, fill: tf.Tensor, name: Name) -> tf.Tensor:
    known = values.shape[1:].as_list()
    fixed = [None] * len(known) if padding.shape is None else padding.shape
    multiples = padding.multiple
    if isinstance(multiples, int):
        # An image's channels are not to be rounded up with its sides.
        if multiples > 1 and len(known) > 1 and None not in known:
            raise ConfigError(
                f"pad: no dimension of column {name!r}, {known}, varies. Give multiple one entry for each."
            )
        multiples = [multiples if size is None or len(known) == 1 else 1 for size in known]
    for key, entries in (("shape", fixed), ("multiple", multiples)):
        if len(entries) != len(known):
            raise ConfigError(f"pad: rows of column {name!r} have shape {known}, but its {key} is {entries}.")

    def targets(sizes: Sequence[tf.Tensor]) -> list[tf.Tensor]:
        rounded = [
            None if size is None else size + -size % step for size, step in zip(sizes, multiples, strict=True)
        ]
        return [size if wanted is None else wanted for size, wanted in zip(rounded, fixed, strict=True)]

    longest = tf.shape(values)[1:]
    extra = tf.stack(targets(tf.unstack(longest, len(known)))) - longest
    fits = tf.debugging.Assert(
        tf.reduce_all(extra >= 0),
        [
            _message(
                f"Rows of column `{name}` reach shape ",
                longest,
                f", more than the {fixed} in pad. Raise that, or cut the rows.",
            )
        ],
    )
    with tf.control_dependencies([fits]):
        values = tf.pad(values, tf.pad(extra[:, None], [[1, 0], [1, 0]]), constant_values=fill)
    return tf.ensure_shape(values, [None, *targets(known)])


def _checked_equal(column: Stacked, name: Name) -> tf.Tensor:
    shapes = column.shapes
    assert shapes is not None
    differs = tf.reduce_any(tf.not_equal(shapes, shapes[:1]), axis=1)

    def refuse() -> tf.Tensor:
        other = shapes[tf.argmax(tf.cast(differs, tf.int32))]
        remedy = ". Name it in pad, or give its rows one shape in per_batch_map."
        message = _message(f"Rows of column `{name}` differ in shape: ", shapes[0], " and ", other, remedy)
        with tf.control_dependencies([tf.debugging.Assert(~tf.reduce_any(differs), [message])]):
            return tf.identity(column.values)

    return tf.cond(tf.reduce_any(differs), refuse, lambda: column.values)


def _message(*parts: str | tf.Tensor) -> tf.Tensor:
    """Joins text and shapes. An Assert would show quotes with backslashes, so the text has none."""
    return tf.strings.join(
        [
            part
            if isinstance(part, str)
            else "[" + tf.strings.reduce_join(tf.as_string(part), separator=", ") + "]"
            for part in parts
        ]
    )

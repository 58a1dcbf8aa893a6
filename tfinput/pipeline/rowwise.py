"""Calls a function on all the rows of a batch at once, and holds what it gives for one row as a single scalar."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

Optional = tf.experimental.Optional


def map_rows(function: Callable[..., Any], *batches: Any) -> Any:
    """Returns the stacked results of `function` for each row of these nests, or raises if it does for any row.

    The calls run in parallel, and each writes its own row of the result. That takes a third of the time that
    `Dataset.map` needs to hand a row over. The results must be dense, and of one shape in all rows.
    """
    leaves = tf.nest.flatten(batches)
    dense = {index: leaf for index, leaf in enumerate(leaves) if isinstance(leaf, tf.Tensor)}
    first = next(iter(dense.values()))
    arguments = [tf.range(tf.shape(first)[0]), *dense.values()]

    def of_row(place: tf.Tensor, *slices: tf.Tensor) -> Any:
        # The op slices only dense tensors.
        sliced = dict(zip(dense, slices, strict=True))
        row = [sliced[index] if index in sliced else leaf[place] for index, leaf in enumerate(leaves)]
        return function(*tf.nest.pack_sequence_as(batches, row))

    traced = tf.function(of_row, autograph=False).get_concrete_function(
        *(tf.TensorSpec(each.shape[1:], each.dtype) for each in arguments)
    )
    stacked = tf.raw_ops.MapDefun(
        arguments=arguments,
        captured_inputs=traced.captured_inputs,
        output_types=[each.dtype for each in traced.outputs],
        output_shapes=[each.shape for each in traced.outputs],
        f=traced,
    )
    return tf.nest.pack_sequence_as(traced.structured_outputs, stacked)


def as_variant(value: object) -> tuple[tf.Tensor, Any]:
    """Returns any structure of tensors as one scalar, an Optional's variant, and the spec that `from_variant` needs."""
    optional = Optional.from_value(value)
    [variant] = tf.nest.flatten(optional, expand_composites=True)
    variant.set_shape([])
    return variant, optional.element_spec


def from_variant(variant: tf.Tensor, spec: Any) -> Any:
    return tf.nest.pack_sequence_as(tf.OptionalSpec(spec), [variant], expand_composites=True).get_value()


def nothing() -> tf.Tensor:
    return tf.raw_ops.OptionalNone()

"""The report of `tfinput inspect`, for any input_fn."""

from collections.abc import Iterator, Mapping

import tensorflow as tf

from tfinput.errors import escaped
from tfinput.pipeline.input_fn import InputFn
from tfinput.settings import Mode


def describe(input_fn: InputFn, mode: Mode, *, configured: bool) -> Iterator[str]:
    """Yields lines. Unless `configured`, the settings are defaults, which say nothing of the data."""
    yield from input_fn.describe(mode, configured=configured)
    if configured:
        yield f"Steps in one pass: {input_fn.steps(mode):,}"
    yield "Element spec:" if configured else "Element spec, with the default settings and a batch of 1:"
    yield from describe_spec(input_fn(mode).element_spec)


def describe_spec(spec: object) -> Iterator[str]:
    for part, tensors in zip(
        ("features", "labels"), spec if isinstance(spec, tuple) else (spec,), strict=False
    ):
        yield f"  {part}"
        for key, tensor in _leaves(tensors):
            yield f"    {escaped(key):28} {tensor.dtype.name:8} {tensor.shape.as_list()}"


def _leaves(tensors: object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, tf.TensorSpec]]:
    if isinstance(tensors, Mapping):
        for key in sorted(tensors):
            yield from _leaves(tensors[key], (*path, str(key)))
    else:
        yield "/".join(path), tensors

"""Calls a user's own transform on a sample, and checks what it gives back as far as that holds for every task."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import tensorflow as tf

from tfinput.errors import ConfigError, nearest_hint
from tfinput.repeatable import repeatable
from tfinput.tensors import Tensors
from tfinput.tracing import with_autograph, without_autograph

SampleT = TypeVar("SampleT", bound="ImageSample")


@dataclasses.dataclass(frozen=True)
class ImageSample:
    """A decoded training example, whose `image` is uint8 [h, w, 3], RGB. A task adds the fields that hang on it."""

    image: tf.Tensor

    def replace(self: SampleT, **fields: Any) -> SampleT:
        """Returns a copy with other values for these fields."""
        for name in fields.keys() - vars(self).keys():
            raise ConfigError(f"A Sample has no field {name!r}. {nearest_hint(name, vars(self))}")
        return dataclasses.replace(self, **fields)


def transformed(
    function: Callable[[SampleT, tf.Tensor], SampleT],
    kind: type[SampleT],
    given: Tensors,
    seed: tf.Tensor,
    costly: Mapping[str, Callable[[], tf.Tensor]],
) -> Tensors:
    """Returns the fields of `function(kind(**given), seed)`. Those from tf.numpy_function have no static shape.

    The `costly` fields are made only if the function reads them, and left out of the result if it passes them on.
    """
    complaints: list[str] = []

    def call(fields: Tensors, own_seed: tf.Tensor) -> Tensors:
        made = {name: without_autograph(make)() for name, make in costly.items()}
        result = _fields_of(function(kind(**fields | made), own_seed), kind, given | made, complaints)
        return {name: value for name, value in result.items() if value is not made.get(name)}

    # The composer draws from the first two of these seeds.
    third_seed = tf.random.experimental.stateless_split(seed, 3)[2]
    fields = with_autograph(repeatable(call, "transform"))(given, third_seed)
    if complaints:
        raise ConfigError(f"transform {complaints[0]}")
    return fields


@without_autograph
def _fields_of(result: object, kind: type[ImageSample], given: Tensors, complaints: list[str]) -> Tensors:
    """Returns the result's fields as tensors. It raises nothing, which AutoGraph would wrap, but complains."""
    if not isinstance(result, kind):
        complaints.append(
            f"must return a tfinput.Sample, as sample.replace(...) does, not {type(result).__name__}."
        )
        return given
    fields = {name: tf.convert_to_tensor(value) for name, value in vars(result).items() if value is not None}
    complaints += [f"returned no {name}." for name in given if name not in fields]
    for name, value in fields.items():
        if name not in given:
            complaints.append(f"returned {name}, which the config does not use.")
        elif name == "image" and value.dtype != tf.uint8:
            complaints.append(
                f"returned an image of {value.dtype.name}. Round it to 0..255, and cast it to uint8."
            )
        elif not value.shape.is_compatible_with(given[name].shape):
            complaints.append(
                f"returned {name} of shape {value.shape}, and must keep the form {given[name].shape}."
            )
    return fields

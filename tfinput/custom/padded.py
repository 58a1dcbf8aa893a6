"""`tfinput.Padded`, and the checks on what a user's `parse` returns."""

import dataclasses
from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfinput.errors import ConfigError
from tfinput.pipeline.stacking import Padding, Paddings, fill_value
from tfinput.tensors import IS_PADDING, Example
from tfinput.tracing import without_autograph


@dataclasses.dataclass(frozen=True)
class Padded:
    """Stands for a tensor in what `parse` returns, and says how it is padded in a batch.

    A label's padding weighs 0 in `for_keras`.

    Attributes:
        tensor: One example's values.
        value: What to pad with. By default 0, or "" for strings.
        shape: The static shape to pad to, with None for a dimension to pad to the batch's longest, as all are
            by default. A larger tensor is an error, and is never cut.
    """

    tensor: tf.types.experimental.TensorLike
    value: object = None
    shape: Sequence[int | None] | None = None


@without_autograph
def unwrap(returned: object) -> tuple[Example, Paddings, tf.Tensor | None]:
    """Returns the plain tensors, their padding, and an error message that is empty unless one exceeds its shape."""
    if not (
        isinstance(returned, tuple) and len(returned) == 2 and all(isinstance(p, Mapping) for p in returned)
    ):
        raise ConfigError(f"parse must return (features, labels), two dicts, but returned {returned!r}.")
    features, labels = map(dict, returned)
    if "valid" in features:
        raise ConfigError("parse returned a feature named 'valid', which the pipeline adds. Rename it.")
    paddings: tuple[dict[str, Padding], dict[str, Padding]] = {}, {}
    problems = []
    for tensors, padding in zip((features, labels), paddings, strict=True):
        for key, padded in [item for item in tensors.items() if isinstance(item[1], Padded)]:
            tensors[key] = tensor = tf.convert_to_tensor(padded.tensor)
            shape = _target_shape(key, tensor.shape, padded.shape)
            padding[key] = Padding(shape, fill_value(padded.value, tensor.dtype, f"Padded {key!r}"))
            if padded.shape is not None:
                problems.append(_excess(key, tensor, shape))
            if tensors is labels:
                labels[key + IS_PADDING], padding[key + IS_PADDING] = _padding_mark(tensor, shape)
    if any(paddings):
        for key, value in [*features.items(), *labels.items()]:
            if isinstance(value, tf.RaggedTensor | tf.SparseTensor):
                raise ConfigError(
                    f"parse returned {key!r} ragged or sparse, beside a Padded tensor. Make it dense."
                )
    return (features, labels), paddings, tf.strings.join(problems) if problems else None


def _target_shape(key: str, own: tf.TensorShape, wanted: object) -> list[int | None]:
    if own.rank is None:
        raise ConfigError(f"Padded {key!r} has an unknown rank. State it with tf.ensure_shape.")
    try:
        shape = tf.TensorShape(wanted).with_rank(own.rank).as_list()
    except (TypeError, ValueError):
        raise ConfigError(
            f"Padded {key!r} has the shape {own}, which cannot be padded to {wanted!r}."
        ) from None
    return [size if target is None else target for size, target in zip(own.as_list(), shape, strict=True)]


def _excess(key: str, tensor: tf.Tensor, shape: list[int | None]) -> tf.Tensor:
    limits = tf.constant([tf.int32.max if size is None else size for size in shape], tf.int32)
    sizes = tf.strings.reduce_join(tf.strings.as_string(tf.shape(tensor)), separator=", ")
    message = (
        f"its `{key}` has the shape [" + sizes + f"], more than Padded's {shape}. Raise that, or cut it. "
    )
    return tf.where(tf.reduce_any(tf.shape(tensor) > limits), message, "")


def _padding_mark(tensor: tf.Tensor, shape: list[int | None]) -> tuple[tf.Tensor, Padding]:
    """Returns false for each value, to be padded with true. An axis that is never padded has size 1."""
    grows = [size is None or size != target for size, target in zip(tensor.shape, shape, strict=True)]
    sizes = [tf.shape(tensor)[axis] if growing else 1 for axis, growing in enumerate(grows)]
    targets = [target if growing else 1 for target, growing in zip(shape, grows, strict=True)]
    return tf.zeros(sizes, tf.bool), Padding(targets, True)

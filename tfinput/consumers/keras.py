"""Shapes batches for Keras: (x, y, sample_weight) from the keys that a user names, without filler rows."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import tensorflow as tf

from tfinput.errors import ConfigError, nearest_hint
from tfinput.settings import Mode
from tfinput.tensors import IS_PADDING, Tensors, visible

Keys = str | Sequence[str] | Mapping[str, str]
# A weight by class number, or such a mapping by the name of an output.
ClassWeight = Mapping[int, float] | Mapping[str, Mapping[int, float]]


@dataclasses.dataclass(frozen=True, eq=False)
class Selection:
    """Turns a finished batch into (x, y, sample_weight), or into x for prediction.

    Attributes:
        why_missing: Tells why a mode's batches lack a key, if it knows better than a near name would.
        targets: Gives those labels that Keras must get in another form, once their weights are known.
    """

    mode: Mode
    inputs: Keys | None
    outputs: Keys | None
    label_weights: Callable[[Tensors, Tensors], Tensors]
    why_missing: Callable[[str, Mode], str | None]
    class_weight: ClassWeight | None = None
    targets: Callable[[Tensors], Tensors] = lambda labels: {}

    def __call__(self, features: Tensors, marked_labels: Tensors) -> Any:
        labels = visible(marked_labels)
        inputs = self.inputs if self.inputs is not None else [key for key in features if key != "valid"]
        # A second-stage detector takes labels as inputs, and an autoencoder a feature as its output.
        tensors = {**labels, **features}
        x = tf.nest.map_structure(tensors.__getitem__, self._checked(inputs, "inputs", tensors))
        if self.mode == "predict":
            return x
        tensors = {**features, **labels}
        outputs = self._checked(
            self.outputs if self.outputs is not None else list(labels), "outputs", tensors
        )
        own_weights = self.label_weights(features, marked_labels)

        def weight(key: Any, by_class: Mapping[int, float] | None) -> Any:
            if isinstance(key, Mapping):
                return {name: weight(inner, by_class) for name, inner in key.items()}
            return tf.nest.map_structure(functools.partial(weight_of, key, by_class), tensors[key])

        def weight_of(key: str, by_class: Mapping[int, float] | None, label: tf.Tensor) -> tf.Tensor:
            factors = [features["valid"] if "valid" in features else tf.ones(tf.shape(label)[:1])]
            if key in own_weights:
                factors.append(tf.cast(own_weights[key], tf.float32))
            if key + IS_PADDING in marked_labels:
                factors.append(tf.cast(~marked_labels[key + IS_PADDING], tf.float32))
            if by_class is not None:
                factors.append(_class_weights(label, by_class))
            return _product(factors, label)

        y = tf.nest.map_structure({**tensors, **self.targets(labels)}.__getitem__, outputs)
        by_output = self._class_weight_by_output(outputs)
        if isinstance(outputs, str):
            return x, y, weight(outputs, by_output.get(outputs))
        return x, y, {name: weight(key, by_output.get(name)) for name, key in outputs.items()}

    def with_valid(self, features: Tensors, labels: Tensors) -> tuple[Any, tf.Tensor]:
        return self(features, labels), features["valid"]

    def without_filler(self, features: Tensors, labels: Tensors) -> Any:
        """Keras averages its loss and its plain metrics over all rows, whatever they weigh, so filler has to go."""
        selected = self(features, labels)
        if "valid" not in features:
            return selected
        is_real = features["valid"] > 0
        # A full batch is not copied.
        return tf.cond(
            tf.reduce_all(is_real),
            lambda: selected,
            lambda: rows_of(selected, tf.where(is_real)[:, 0], is_real),
        )

    def _checked(self, keys: Keys, argument: str, known: Tensors) -> str | dict[str, Any]:
        """Returns one key of the batch, or its keys by the model's names."""
        if not isinstance(keys, str):
            names = keys if isinstance(keys, Mapping) else {key: key for key in keys}
            return {name: self._checked(key, argument, known) for name, key in names.items()}
        if keys not in known:
            hint = self.why_missing(keys, self.mode) or nearest_hint(keys, known)
            raise ConfigError(f"for_keras: {argument} names {keys!r}, which the batch lacks. {hint}")
        return keys

    def _class_weight_by_output(self, outputs: str | dict[str, Any]) -> Mapping[Any, Any]:
        given, names = self.class_weight, [outputs] if isinstance(outputs, str) else list(outputs)
        if given is None:
            return {}
        if isinstance(given, Mapping) and all(isinstance(each, Mapping) for each in given.values()):
            for name in given:
                if name not in names:
                    hint = nearest_hint(str(name), names)
                    raise ConfigError(f"for_keras: class_weight names {name!r}, which is no output. {hint}")
            return given
        if len(names) != 1:
            raise ConfigError(
                f"for_keras: class_weight must say which of the outputs {names} it weighs, "
                "as in {'name': {0: 1.0, 1: 5.0}}."
            )
        return {names[0]: given}


def rows_of(batch: Any, rows: tf.Tensor, valid: tf.Tensor) -> Any:
    """Returns these rows of each tensor that has one for every entry of `valid`."""

    def gathered(tensor: tf.Tensor) -> tf.Tensor:
        has_rows = tensor.shape.rank != 0 and tensor.shape[:1].is_compatible_with(valid.shape)
        return tf.gather(tensor, rows) if has_rows else tensor

    return tf.nest.map_structure(gathered, batch)


def _class_weights(labels: tf.Tensor, by_class: Mapping[int, float]) -> tf.Tensor:
    """Returns the weight of each class number, or of each one-hot vector of floats. An unlisted class has 1."""
    if not isinstance(by_class, Mapping) or not all(
        isinstance(number, Integral) and number >= 0 and isinstance(weight, Real) and 0 <= weight < math.inf
        for number, weight in by_class.items()
    ):
        raise ConfigError(
            "for_keras: class_weight maps class numbers to weights of 0 or more, as in {0: 1.0, 1: 5.0}, "
            f"and is {by_class!r}."
        )
    table = np.ones(max(by_class, default=0) + 2, np.float32)
    table[list(by_class)] = list(by_class.values())
    if labels.dtype.is_floating:
        one_hot = labels.shape.rank > 1 and labels.shape[-1] != 1
        labels = tf.argmax(labels, axis=-1) if one_hot else tf.round(labels)
    numbers, unlisted = tf.cast(labels, tf.int32), len(table) - 1
    return tf.gather(table, tf.where(numbers < 0, unlisted, tf.minimum(numbers, unlisted)))


def _product(factors: list[tf.Tensor], label: tf.Tensor) -> tf.Tensor:
    # Keras broadcasts weights from the right, so [B] would not meet a loss of [B, H, W].
    rank = max(factor.shape.rank for factor in factors)
    rank = rank if rank > 1 else label.shape.rank
    product = functools.reduce(
        tf.multiply, (each[(..., *[None] * (rank - each.shape.rank))] for each in factors)
    )
    if rank <= 2 or any(factor.shape.rank > 1 for factor in factors):
        return product
    # Metrics such as MeanIoU flatten labels and weights, so a row's weight is repeated over its positions. Whole
    # numbers [B, H, W] are a map of classes. In any other label the last axis is channels, which a loss reduces.
    positions = label if rank == 3 and not label.dtype.is_floating else label[..., :1]
    return tf.ensure_shape(tf.broadcast_to(product, tf.shape(positions)), positions.shape)

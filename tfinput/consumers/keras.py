"""Shapes batches for Keras, and lets a Keras model finish them inside its own step."""

import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfinput.errors import ConfigError, nearest_hint
from tfinput.pipeline.task import Example, Tensors
from tfinput.settings import Mode

Keys = str | Sequence[str] | Mapping[str, str]

_STEPS = {"train": "train_step", "eval": "test_step", "predict": "predict_step"}
# The one key of a compact element, by which a step tells it from any other data.
_COMPACT = "tfinput_compact"


@dataclasses.dataclass(frozen=True, eq=False)
class Selection:
    """Turns a finished batch into (x, y, sample_weight), or into x for prediction."""

    mode: Mode
    inputs: Keys | None
    outputs: Keys | None
    label_weights: Callable[[Tensors, Tensors], Tensors]

    def __call__(self, features: Tensors, labels: Tensors) -> Any:
        inputs = self.inputs if self.inputs is not None else [key for key in features if key != "valid"]
        # A second-stage detector takes labels as inputs, and an autoencoder a feature as its output.
        tensors = {**labels, **features}
        x = _pick(inputs, "inputs", tensors, tensors.__getitem__)
        if self.mode == "predict":
            return x
        outputs = self.outputs if self.outputs is not None else list(labels)
        tensors = {**features, **labels}
        own_weights = self.label_weights(features, labels)

        def weight(key: str) -> tf.Tensor:
            # Keras broadcasts weights from the right, so [B] would not meet a loss of [B, H, W].
            rank = tensors[key].shape.rank
            rows = features["valid"] if "valid" in features else tf.ones(tf.shape(tensors[key])[:1])
            own = own_weights.get(key)
            return _with_rank(rows, rank) if own is None else _own_weight(own, rows, rank)

        return (
            x,
            _pick(outputs, "outputs", tensors, tensors.__getitem__),
            _pick(outputs, "outputs", tensors, weight),
        )


def _own_weight(own: tf.Tensor, rows: tf.Tensor, rank: int) -> tf.Tensor:
    weight = tf.cast(own, tf.float32) * _with_rank(rows, own.shape.rank)
    return _with_rank(weight, rank) if own.shape.rank == 1 else weight


def _with_rank(rows: tf.Tensor, rank: int) -> tf.Tensor:
    return rows[(slice(None), *[None] * (rank - 1))]


def _pick(keys: Keys, argument: str, known: Tensors, get: Callable[[str], tf.Tensor]) -> Any:
    if isinstance(keys, str):
        if keys not in known:
            raise ConfigError(
                f"for_keras: {argument} names {keys!r}, which the batch lacks. {nearest_hint(keys, known)}"
            )
        return get(keys)
    names = keys if isinstance(keys, Mapping) else {key: key for key in keys}
    return {name: _pick(key, argument, known, get) for name, key in names.items()}


def warn_of_host_finish() -> None:
    warnings.warn(
        "finish_on is 'device', but for_keras has no model to finish the batches in, so the host does it. "
        "Pass model=your_model.",
        stacklevel=3,
    )


def finish_in_step(
    model: Any, compact: tf.data.Dataset, finish: Callable[[Tensors, Tensors], Example], select: Selection
) -> tf.data.Dataset:
    """Makes the model's step for `select.mode` finish compact batches first, and returns those batches.

    Only this instance changes, so the model still saves and loads as the plain one that it is.
    """

    def finished(features: Tensors, labels: Tensors) -> Any:
        return select(*finish(features, labels))

    name = _STEPS[select.mode]
    plain_step = getattr(type(model), name)

    def step(data: Any) -> Any:
        if isinstance(data, Mapping) and _COMPACT in data:
            data = finished(*data[_COMPACT])
        return plain_step(model, data)

    object.__setattr__(model, name, step)
    setattr(model, name.replace("step", "function"), None)
    _build_from_spec(model, compact.map(finished).element_spec, select.mode)
    return compact.map(lambda features, labels: {_COMPACT: (features, labels)})


def _build_from_spec(model: Any, spec: Any, mode: Mode) -> None:
    """Under a strategy, Keras 3 builds its losses from the first batch, which it would see unfinished."""
    build = getattr(type(model), "_maybe_symbolic_build", None)
    if build is not None and mode != "predict":
        object.__setattr__(model, "_maybe_symbolic_build", lambda **_: build(model, data_batch=spec))

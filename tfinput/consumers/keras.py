"""Shapes batches for Keras, and lets a Keras model finish them inside its own step."""

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfinput.errors import ConfigError, nearest_hint
from tfinput.settings import Mode
from tfinput.tensors import IS_PADDING, Example, Tensors, visible
from tfinput.tracing import without_autograph

Keys = str | Sequence[str] | Mapping[str, str]

_STEPS = ("train", "test", "predict")
# A compact element is a dict with one key, which tells a model's step whose batch it is.
_compact_keys = (f"tfinput_compact_{number}" for number in itertools.count())


@dataclasses.dataclass(frozen=True, eq=False)
class Selection:
    """Turns a finished batch into (x, y, sample_weight), or into x for prediction."""

    mode: Mode
    inputs: Keys | None
    outputs: Keys | None
    label_weights: Callable[[Tensors, Tensors], Tensors]

    @without_autograph
    def __call__(self, features: Tensors, marked_labels: Tensors) -> Any:
        labels = visible(marked_labels)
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
            factors = [features["valid"] if "valid" in features else tf.ones(tf.shape(tensors[key])[:1])]
            if key in own_weights:
                factors.append(tf.cast(own_weights[key], tf.float32))
            if key + IS_PADDING in marked_labels:
                factors.append(tf.cast(~marked_labels[key + IS_PADDING], tf.float32))
            # Keras broadcasts weights from the right, so [B] would not meet a loss of [B, H, W].
            rank = max(factor.shape.rank for factor in factors)
            rank = rank if rank > 1 else tensors[key].shape.rank
            return functools.reduce(tf.multiply, (_with_rank(factor, rank) for factor in factors))

        return (
            x,
            _pick(outputs, "outputs", tensors, tensors.__getitem__),
            _pick(outputs, "outputs", tensors, weight),
        )


def _with_rank(weights: tf.Tensor, rank: int) -> tf.Tensor:
    return weights[(..., *[None] * (rank - weights.shape.rank))]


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
    """Makes the model's steps finish these compact batches first, and returns the batches.

    Only this instance changes, so the model still saves and loads as the plain one that it is.
    """

    def finished(features: Tensors, labels: Tensors) -> Any:
        return select(*finish(features, labels))

    key = next(_compact_keys)
    for kind in _STEPS:
        _finishers_of(model, kind)[key] = finished
    _build_from_spec(model, compact.map(finished).element_spec, select.mode)
    return compact.map(without_autograph(lambda features, labels: {key: (features, labels)}))


def _finishers_of(model: Any, kind: str) -> dict[str, Callable[[Tensors, Tensors], Any]]:
    """Returns how one of the model's steps finishes each compact dataset, and wraps that step the first time."""
    usual_step = getattr(model, f"{kind}_step")
    if hasattr(usual_step, "finishers"):
        return usual_step.finishers
    finishers: dict[str, Callable[[Tensors, Tensors], Any]] = {}

    def step(data: Any) -> Any:
        key = next(iter(data), None) if isinstance(data, Mapping) else None
        return usual_step(finishers[key](*data[key]) if key in finishers else data)

    step.finishers = finishers  # type: ignore[attr-defined]
    object.__setattr__(model, f"{kind}_step", step)
    setattr(model, f"{kind}_function", None)
    return finishers


def _build_from_spec(model: Any, spec: Any, mode: Mode) -> None:
    """Under a strategy, Keras 3 builds its losses from the first batch, which it would see unfinished."""
    build = getattr(type(model), "_maybe_symbolic_build", None)
    if build is not None and mode != "predict":
        object.__setattr__(model, "_maybe_symbolic_build", lambda **_: build(model, data_batch=spec))

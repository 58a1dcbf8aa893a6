"""Lets a Keras model finish compact batches inside its own step, on the TensorFlow and JAX backends.

Only that instance changes. So it still takes ordinary data, and saves and loads as the plain model that it is.
"""

import itertools
import sys
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tfinput.consumers.jax import in_jax
from tfinput.consumers.keras import Selection
from tfinput.settings import Mode
from tfinput.tensors import Example, Tensors
from tfinput.tracing import without_autograph

_Finisher = Callable[[Tensors, Tensors], object]

_STEPS = ("train", "test", "predict")
# A compact element is a dict with one key, which tells a model's step whose batch it is.
_compact_keys = (f"tfinput_compact_{number}" for number in itertools.count())


def why_the_host_finishes(model: "tf.keras.Model", mode: Mode) -> str | None:
    """Returns a warning if this model's step cannot finish batches."""
    start = "finish_on is 'device', but"
    if model is None:
        return f"{start} for_keras has no model to finish the batches in, so the host does it. Pass model=your_model."
    backend = _backend(model)
    if backend not in ("tensorflow", "jax"):
        return f"{start} Keras's {backend} backend cannot run XLA programs, so the host finishes the batches."
    if backend == "jax" and getattr(sys.modules["keras"].config, "is_nnx_enabled", bool)():
        return f"{start} under NNX Keras calls no step but its class's, so the host finishes the batches."
    if backend == "jax" and mode == "predict" and not all(layer.built for layer in model._flatten_layers()):
        return (
            f"{start} the model has layers that are not built, which Keras on JAX builds from the first batch "
            "of prediction. So the host finishes the batches. Train, evaluate or build the model first."
        )
    return None


def finish_in_step(
    model: "tf.keras.Model",
    compact: tf.data.Dataset,
    finish: Callable[[Tensors, Tensors], Example],
    select: Selection,
) -> tf.data.Dataset:
    """Makes the model's steps finish these compact batches first, and returns the batches."""
    spec, on_jax = compact.element_spec, _backend(model) == "jax"

    @without_autograph
    def finished(features: Tensors, labels: Tensors) -> object:
        if on_jax:  # It has narrowed the 64-bit numbers.
            features, labels = tf.nest.map_structure(
                lambda tensor, own: tf.cast(tensor, own.dtype), (features, labels), spec, check_types=False
            )
        return select(*finish(features, labels))

    # This raises for a wrong key, so it comes before any change to the model.
    finished_spec = compact.map(finished).element_spec
    key = next(_compact_keys)
    for kind in _STEPS:
        _finishers_of(model, kind)[key] = in_jax(finished) if on_jax else finished
    if select.mode != "predict":
        _build_from_spec(model, "_symbolic_build" if on_jax else "_maybe_symbolic_build", finished_spec)
    return compact.map(without_autograph(lambda features, labels: {key: (features, labels)}))


def _backend(model: "tf.keras.Model") -> str:
    """A model of tf_keras is TensorFlow's, whatever Keras 3 beside it is set to."""
    keras = sys.modules.get("keras")
    return keras.backend.backend() if keras and isinstance(model, keras.Model) else "tensorflow"


def _finishers_of(model: "tf.keras.Model", kind: str) -> dict[str, _Finisher]:
    """Returns how one of the model's steps finishes each compact dataset, and wraps that step the first time."""
    usual_step = getattr(model, f"{kind}_step")
    if hasattr(usual_step, "finishers"):
        return usual_step.finishers
    finishers: dict[str, _Finisher] = {}

    def step(*arguments: Any) -> object:
        *state, data = arguments  # Only JAX's steps take a state.
        key = next(iter(data), None) if isinstance(data, Mapping) else None
        return usual_step(*state, finishers[key](*data[key]) if key in finishers else data)

    step.finishers = finishers  # type: ignore[attr-defined]
    object.__setattr__(model, f"{kind}_step", step)
    setattr(model, f"{kind}_function", None)
    return finishers


def _build_from_spec(model: "tf.keras.Model", method: str, spec: object) -> None:
    """On JAX or under a strategy, Keras 3 builds from the first batch, which it would see unfinished."""
    if build := getattr(type(model), method, None):
        object.__setattr__(model, method, lambda **_: build(model, data_batch=spec))

"""Lets a Keras model finish batches and drop their filler inside its own step, on the TensorFlow and JAX backends.

Only that instance changes. So it still takes ordinary data, and saves and loads as the plain model that it is.
"""

import functools
import itertools
import sys
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from tfinput.consumers.jax import in_jax
from tfinput.consumers.keras import Selection, rows_of
from tfinput.errors import ConfigError
from tfinput.settings import Mode
from tfinput.tensors import Example, Tensors
from tfinput.tracing import without_autograph

# Runs a model's usual step, which is its first argument, on the parts of an element.
_Finisher = Callable[..., object]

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


def parts_of_a_batch(model: "tf.keras.Model") -> int:
    """Returns how many parts a strategy cuts each batch into. On JAX a step sees the whole, however it is spread."""
    strategy = getattr(model, "distribute_strategy", None)
    return strategy.num_replicas_in_sync if strategy else 1


def needs_full_batches(model: "tf.keras.Model", mode: Mode) -> bool:
    """Whether filler should stay until the model's step, though the host finishes the batches.

    JAX spreads only equal parts over its devices, and under a strategy Keras 3 adds up the parts of the first batch.
    In prediction, TensorFlow would trace a second batch size as unknown, which KerasHub's detectors cannot take.
    """
    distribution = getattr(sys.modules.get("keras"), "distribution", None)
    spread = bool(distribution and distribution.distribution())
    if spread and model is None:
        raise ConfigError(
            "for_keras: keras.distribution cannot split a short last batch, so the model's step has to drop the rows "
            "that fill it. Pass model=your_model."
        )
    if why_the_host_finishes(model, mode):
        return False
    return spread or parts_of_a_batch(model) > 1 or (mode == "predict" and _backend(model) == "tensorflow")


def finish_in_step(
    model: "tf.keras.Model",
    batches: tf.data.Dataset,
    finish: Callable[[Tensors, Tensors], Example] | None,
    select: Selection,
) -> tf.data.Dataset:
    """Makes the model's steps finish these batches and then drop their filler, and returns the batches.

    It is in that order because compact rows may use one another's pixels. With no `finish`, they are finished already.
    """
    on_jax, has_filler = _backend(model) == "jax", "valid" in batches.element_spec[0]
    counted = has_filler and parts_of_a_batch(model) == 1

    @without_autograph
    def sent(features: Tensors, labels: Tensors) -> tuple[Any, ...]:
        batch = (features, labels) if finish else select.with_valid(features, labels)
        return (*batch, _count_as_shape(features["valid"])) if counted else batch

    batches = batches.map(sent)
    spec = batches.element_spec

    def with_filler(*element: Any) -> tuple[Any, ...]:
        """Returns what Keras takes, and then the other arguments of `_real_rows`."""
        selected, valid = select.with_valid(*finish(*element[:2])) if finish else element[:2]
        return selected, valid, element[2] if counted else None

    @without_autograph
    def finished(*element: Any) -> object:
        if on_jax:  # It has narrowed the 64-bit numbers.
            element = tf.nest.map_structure(
                lambda tensor, own: tf.cast(tensor, own.dtype), element, spec, check_types=False
            )
        if finish and not has_filler:
            return select(*finish(*element))
        return _real_rows(*with_filler(*element))

    def on_finished(step: Callable[[object], object], *element: Any) -> object:
        return step(in_backend(*element))

    def on_full_batch(step: Callable[[object], object], *element: Any) -> object:
        selected, *filler = with_filler(*element)
        return _real_rows(step(selected), *filler)

    # This raises for a wrong key, so it comes before any change to the model.
    finished_spec = batches.map(finished).element_spec
    key, in_backend = next(_compact_keys), in_jax(finished) if on_jax else finished
    for kind in _STEPS:
        drops_outputs = kind == "predict" and has_filler and not on_jax
        _finishers_of(model, kind)[key] = on_full_batch if drops_outputs else on_finished
    if select.mode != "predict":
        _build_from_spec(model, "_symbolic_build" if on_jax else "_maybe_symbolic_build", finished_spec)
    return batches.map(without_autograph(lambda *element: {key: element}))


def _count_as_shape(valid: tf.Tensor) -> tf.Tensor:
    """Returns an empty [B, real rows, 0]. XLA and JAX need the count as they compile, when they see only shapes."""
    empty = tf.zeros([tf.size(valid), tf.math.count_nonzero(valid > 0, dtype=tf.int32), 0])
    return tf.ensure_shape(empty, [valid.shape[0], None, 0])


def _real_rows(batch: Any, valid: tf.Tensor, count_as_shape: tf.Tensor | None) -> Any:
    """A strategy's replicas each have a count of their own, which no shape can tell them."""
    if count_as_shape is None:
        return rows_of(batch, tf.where(valid > 0)[:, 0], valid)
    count = count_as_shape.shape[1]
    if count is not None and count == valid.shape[0]:
        return batch
    size = tf.size(valid)
    real_first = tf.argsort(tf.range(size) + tf.where(valid > 0, 0, size))
    return rows_of(batch, real_first[: tf.shape(count_as_shape)[1] if count is None else count], valid)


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
        run = functools.partial(usual_step, *state)
        return finishers[key](run, *data[key]) if key in finishers else run(data)

    step.finishers = finishers  # type: ignore[attr-defined]
    object.__setattr__(model, f"{kind}_step", step)
    setattr(model, f"{kind}_function", None)
    return finishers


def _build_from_spec(model: "tf.keras.Model", method: str, spec: object) -> None:
    """On JAX or under a strategy, Keras 3 builds from the first batch, which it would see unfinished."""
    if build := getattr(type(model), method, None):
        object.__setattr__(model, method, lambda **_: build(model, data_batch=spec))

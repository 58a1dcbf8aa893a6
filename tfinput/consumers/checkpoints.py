"""Finds the step that training should continue from."""

import os

import numpy as np
import tensorflow as tf

from tfinput.consumers import snapshots
from tfinput.consumers.continuity import ResumedStep, RunStreams
from tfinput.errors import ConfigError

# Estimator's name for the step, then those of an optimizer saved with tf.train.Checkpoint.
_STEP_NAMES = ("global_step", "iterations", "_iterations")
_CONSTANT_STARTS = {"Zeros": 0, "Ones": 1}
_REMEDY = "Use tfinput.Resume, which keeps a count of its own."
_UNCOUNTED_STEPS = (
    "Under mixed_float16, Keras 3 does not count the steps whose gradients overflowed, so the optimizer cannot tell "
    f"how many batches were used. {_REMEDY}"
)


def checkpoint_step(trained: object) -> int:
    """Returns the `start_step` that continues a run: the number of steps taken so far.

    It raises where that cannot be known.

    Args:
        trained: A compiled Keras model or its optimizer, after loading the checkpoint; an Estimator; or a
            TensorFlow checkpoint, or a folder of them. A folder that has none yet gives 0, and so does the None
            that `tf.train.latest_checkpoint` returns for it.
    """
    if trained is None:
        return 0
    path = getattr(trained, "model_dir", trained)
    if isinstance(path, str | os.PathLike):
        step, config = _saved_step(os.fspath(path)), getattr(trained, "config", None)
        workers = getattr(config, "num_worker_replicas", 1)
        if step and workers > 1 and not getattr(config, "train_distribute", None):
            raise ConfigError(
                f"Each of the {workers} workers may add its own part of a batch to global_step. If they do, pass "
                f"start_step=checkpoint_step(estimator.model_dir) // {workers}. With SyncReplicasOptimizer they do "
                "not, so do not divide."
            )
        return step
    optimizer = getattr(trained, "optimizer", trained)
    if not hasattr(optimizer, "iterations"):
        raise ConfigError(
            f"Expected a compiled Keras model, an optimizer, an Estimator or a folder, not {trained!r}."
        )
    step = _count(optimizer)
    # Under mixed precision, Keras 3 wraps the optimizer in one that counts nothing.
    if not step and hasattr(optimizer, "inner_optimizer") and _has_scaled_a_loss(optimizer):
        raise ConfigError(_UNCOUNTED_STEPS)
    if not step and _may_have_been_trained(trained):
        raise ConfigError(
            "This model's weights may have been trained, but its optimizer has counted no step. To continue a run, "
            "call model.optimizer.build(model.trainable_variables) before load_weights, or use tfinput.Resume. "
            "To start a run from these weights, pass start_step=0 in place of checkpoint_step(model)."
        )
    return step


def _count(optimizer: "tf.keras.optimizers.Optimizer") -> int:
    # Keras 3 counts updates in `iterations`, which is less than the batches when gradients accumulate.
    return int(getattr(optimizer, "_iterations", optimizer.iterations).numpy())


def _has_scaled_a_loss(optimizer: "tf.keras.optimizers.Optimizer") -> bool:
    """A step either counts in the inner optimizer or lowers the scale."""
    scale = getattr(optimizer, "dynamic_scale", None)
    lowered = scale is not None and scale.numpy() != np.float32(optimizer.initial_scale)
    return bool(lowered or _count(optimizer.inner_optimizer))


def _may_have_been_trained(model: "tf.keras.Model") -> bool:
    """Whether a weight that starts at a constant, such as a bias, has left it. With none to tell, it may have.

    Only the weights can show it: `load_weights` skips an optimizer that is not built, and leaves no mark of that.
    """
    if not getattr(model, "weights", None) or not hasattr(model, "_flatten_layers"):
        return False
    moved = []
    for layer in model._flatten_layers():
        for name, initializer in vars(layer).items():
            start = _CONSTANT_STARTS.get(type(initializer).__name__)
            weight = getattr(layer, name.removesuffix("_initializer"), None) if start is not None else None
            # A recurrent layer sets part of its bias itself.
            if hasattr(weight, "numpy") and not getattr(layer, "unit_forget_bias", False):
                moved.append(np.any(weight.numpy() != start))  # type: ignore[union-attr]
    return any(moved) or not moved


def _saved_step(path: str) -> int:
    prefix = path.removesuffix(".index")
    checkpoint = prefix if tf.io.gfile.exists(prefix + ".index") else tf.train.latest_checkpoint(path)
    if checkpoint is None:
        if snapshot := snapshots.load(path):
            return ResumedStep(snapshot.step, RunStreams(path, snapshot.streams))
        held = tf.io.gfile.listdir(path) if tf.io.gfile.isdir(path) else []
        if any(name.endswith((".keras", ".h5")) for name in [path, *held]):
            raise ConfigError(
                f"{path} holds a Keras checkpoint. Load it, and pass the model to checkpoint_step."
            )
        if any(name.endswith(".index") for name in held):
            raise ConfigError(
                f"{path} holds checkpoints, but no file named 'checkpoint' that says which is the latest. "
                "Pass the prefix of one."
            )
        return 0
    names = {key: key.split("/.ATTRIBUTES")[0].split("/") for key, _ in tf.train.list_variables(checkpoint)}
    counts = {
        key: int(tf.train.load_variable(checkpoint, key)) for key in names if names[key][-1] in _STEP_NAMES
    }
    if not counts:
        raise ConfigError(
            f"{checkpoint} has no global_step and no optimizer. Restore it, and pass the optimizer."
        )
    taken = {key: count for key, count in counts.items() if count}
    taken = {key: count for key, count in taken.items() if names[key][-1] == "global_step"} or taken
    if taken and all("inner_optimizer" in names[key] for key in taken):
        raise ConfigError(_UNCOUNTED_STEPS)
    if len(steps := {count for key, count in taken.items() if "inner_optimizer" not in names[key]}) > 1:
        raise ConfigError(
            f"{checkpoint} has counts that differ, {sorted(steps)}, so it does not tell how many batches were used. "
            "Restore it, and pass the optimizer that takes a step with each batch."
        )
    return max(steps, default=0)

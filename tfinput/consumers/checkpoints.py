"""Finds the step that training should continue from."""

import os
from typing import Any

import tensorflow as tf

from tfinput.errors import ConfigError

# Estimator's name for the step, then those of an optimizer saved with tf.train.Checkpoint.
_STEP_NAMES = ("global_step", "iterations", "_iterations")


def checkpoint_step(trained: Any) -> int:
    """Returns the `start_step` that continues a run: the number of steps taken so far.

    Args:
        trained: A compiled Keras model or its optimizer, after loading the checkpoint; an Estimator; or a
            folder of TensorFlow checkpoints. A folder that has none yet gives 0.
    """
    folder = getattr(trained, "model_dir", trained)
    if isinstance(folder, str | os.PathLike):
        return _saved_step(os.fspath(folder))
    optimizer = getattr(trained, "optimizer", trained)
    if not hasattr(optimizer, "iterations"):
        raise ConfigError(
            f"Expected a compiled Keras model, an optimizer, an Estimator or a folder, not {trained!r}."
        )
    # Keras 3 counts updates in `iterations`, which is less than the batches when gradients accumulate.
    return int(getattr(optimizer, "_iterations", optimizer.iterations).numpy())


def _saved_step(folder: str) -> int:
    checkpoint = tf.train.latest_checkpoint(folder)
    if checkpoint is None:
        if folder.endswith((".keras", ".h5")) or _holds_keras_files(folder):
            raise ConfigError(
                f"{folder} holds a Keras checkpoint. Load it, and pass the model to checkpoint_step."
            )
        return 0
    for key, _ in tf.train.list_variables(checkpoint):
        if key.split("/.ATTRIBUTES")[0].split("/")[-1] in _STEP_NAMES:
            return int(tf.train.load_variable(checkpoint, key))
    raise ConfigError(
        f"{checkpoint} has no global_step and no optimizer. Restore it, and pass the optimizer."
    )


def _holds_keras_files(folder: str) -> bool:
    return tf.io.gfile.isdir(folder) and any(
        name.endswith((".keras", ".h5")) for name in tf.io.gfile.listdir(folder)
    )

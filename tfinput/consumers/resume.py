"""`tfinput.Resume`."""

import contextlib
import os

import numpy as np
import tensorflow as tf

from tfinput.consumers import snapshots
from tfinput.errors import ConfigError
from tfinput.settings import whole_number


class Resume(tf.keras.callbacks.Callback):
    """A Keras callback that saves a run as it goes, and restores it when it is made.

    Args:
        folder: Where the run is kept.
        model: Built and compiled. Its variables and its optimizer's are restored at once.
        every: How many steps pass between saves. The end of `fit` saves too.

    Attributes:
        step: The batches trained on so far, which is the `start_step` to continue with.
    """

    def __init__(self, folder: str | os.PathLike[str], model: tf.keras.Model, every: int = 1000) -> None:
        super().__init__()
        self._folder, self._every = os.fspath(folder), whole_number("every", every, 1)
        if not (model.built and hasattr(getattr(model, "optimizer", None), "build")):
            raise ConfigError(
                "Resume needs a model that is built, and compiled with an optimizer that is not a legacy one."
            )
        self.set_model(model)
        with (
            model.distribute_strategy.scope()
            if hasattr(model, "distribute_strategy")
            else contextlib.nullcontext()
        ):
            if not getattr(model.optimizer, "built", False):
                model.optimizer.build(model.trainable_variables)
        snapshots.prepare(self._folder)
        self.step = self._restore()
        self._saved_at = self._epoch_start = self.step

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self._epoch_start = self.step

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        # With steps_per_execution, one call stands for several batches.
        self.step = self._epoch_start + batch + 1
        if self.step // self._every > self._saved_at // self._every:
            self._save()

    def on_train_end(self, logs: object = None) -> None:
        if self.step > self._saved_at:
            self._save()

    def _variables(self) -> list[tf.Variable]:
        """Returns them in an order that freezing a layer does not change."""
        model = self.model  # On JAX, this also brings the variables up to date.
        optimizer = model.optimizer
        if hasattr(tf.keras, "ops"):
            # Unlike `weights`, these hold the state of dropout's random draws too.
            return [*model.variables, *optimizer.variables]
        # Keras 2 lists the trainable weights first, has lookup tables among the others, and keeps the learning
        # rate and the loss scale apart from the optimizer's variables.
        found = [
            each
            for layer in model._flatten_layers()
            for each in layer._trainable_weights + layer._non_trainable_weights
        ]
        rate = getattr(optimizer, "inner_optimizer", optimizer)._learning_rate
        loss_scale = getattr(getattr(optimizer, "_loss_scale", None), "_weights", {})
        return [
            each
            for each in [*found, *optimizer.variables, rate, *loss_scale.values()]
            if hasattr(each, "assign")
        ]

    def _save(self) -> None:
        snapshots.save(
            self._folder, self.step, [np.asarray(variable.numpy()) for variable in self._variables()]
        )
        self._saved_at = self.step

    def _restore(self) -> int:
        if (snapshot := snapshots.load(self._folder)) is None:
            return 0
        (step, values), variables = snapshot, self._variables()
        if [value.shape for value in values] != [tuple(variable.shape) for variable in variables]:
            raise ConfigError(
                f"{self._folder} holds a run of another model or optimizer: its {len(values)} variables do not have "
                f"the shapes of these {len(variables)}. Make them as they were, or choose another folder."
            )
        for variable, value in zip(variables, values, strict=True):
            # NumPy stores bfloat16 as raw bytes.
            variable.assign(value.view(tf.bfloat16.as_numpy_dtype) if value.dtype.kind == "V" else value)
        return step

"""`tfinput.Resume`."""

import contextlib
import os
import warnings

import numpy as np
import tensorflow as tf

from tfinput.consumers import snapshots
from tfinput.consumers.continuity import ResumedStep, RunStreams
from tfinput.errors import ConfigError
from tfinput.settings import whole_number


class Resume(tf.keras.callbacks.Callback):
    """A Keras callback that saves a run as it goes, and restores it when it is made.

    Args:
        folder: Where the run is kept.
        model: Built and compiled. Its variables and its optimizer's are restored at once.
        every: How many steps pass between saves. The end of `fit` saves too.
        allow_new_stream: Lets the run go on with other data, another seed or other batch sizes than it had.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        model: tf.keras.Model,
        every: int = 1000,
        *,
        allow_new_stream: bool = False,
    ) -> None:
        super().__init__()
        self._folder, self._every = os.fspath(folder), whole_number("every", every, 1)
        if not (model.built and hasattr(getattr(model, "optimizer", None), "build")):
            raise ConfigError(
                "Resume needs a model that is built, and compiled with an optimizer that is not a legacy one."
            )
        self.set_model(model)
        strategy = getattr(model, "distribute_strategy", None)
        with strategy.scope() if strategy else contextlib.nullcontext():
            if not getattr(model.optimizer, "built", False):
                model.optimizer.build(model.trainable_variables)
        tf.io.gfile.makedirs(self._folder)
        # A model may keep a constant such as a mask of -inf in a variable.
        self._starts_finite = [_is_finite(np.asarray(variable.numpy())) for variable in self._variables()]
        self._step, saved = 0, []
        if snapshot := snapshots.load(self._folder):
            self._restore(snapshot)
            self._step, saved = snapshot.step, snapshot.streams
        self._streams = RunStreams(self._folder, saved, allow_new=allow_new_stream)
        self._saved_at = self._epoch_start = self._step
        self._before_averaging: list[np.ndarray] | None = None

    @property
    def step(self) -> int:
        """The batches trained on so far. As `start_step`, it also checks that the stream is still the same."""
        return ResumedStep(self._step, self._streams)

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self._epoch_start, self._before_averaging = self._step, None

    def on_train_batch_end(self, batch: int, logs: object = None) -> None:
        # With steps_per_execution, one call stands for several batches, or for the few that the stream had left.
        step, end = self._epoch_start + batch + 1, self._streams.end
        self._step = end if end is not None and self._step < end < step else step
        if self._step // self._every > self._saved_at // self._every:
            self._save(self._values())
        elif batch + 1 >= ((getattr(self, "params", None) or {}).get("steps") or np.inf):
            # SwapEMAWeights may get its on_epoch_end first.
            self._keep_from_averaging()

    def on_epoch_end(self, epoch: int, logs: object = None) -> None:
        self._keep_from_averaging()

    def on_train_end(self, logs: object = None) -> None:
        if self._step > self._saved_at:
            self._save(self._before_averaging or self._values())
        self._before_averaging = None

    def _keep_from_averaging(self) -> None:
        """With EMA, Keras overwrites the weights with their averages before on_train_end. Any epoch may be the last."""
        unsaved = self._step > self._saved_at and self._before_averaging is None
        if unsaved and getattr(self._optimizer(), "use_ema", False):
            self._before_averaging = self._values()

    def _optimizer(self) -> "tf.keras.optimizers.Optimizer":
        """Returns the one that the user chose, which mixed precision wraps."""
        return getattr(self.model.optimizer, "inner_optimizer", self.model.optimizer)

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
        rate = self._optimizer()._learning_rate
        loss_scale = getattr(getattr(optimizer, "_loss_scale", None), "_weights", {})
        return [
            each
            for each in [*found, *optimizer.variables, rate, *loss_scale.values()]
            if hasattr(each, "assign")
        ]

    def _values(self) -> list[np.ndarray]:
        return [np.array(variable.numpy()) for variable in self._variables()]

    def _save(self, values: list[np.ndarray]) -> None:
        self._saved_at = self._step
        if not all(_is_finite(value) for value, was in zip(values, self._starts_finite, strict=False) if was):
            warnings.warn(
                f"Step {self._step:,} is not saved, because its variables hold NaN or infinity. "
                f"{self._folder} stays as it was.",
                stacklevel=1,
            )
            return
        optimizer, streams = type(self._optimizer()).__name__, self._streams.before(self._step)
        snapshots.save(self._folder, snapshots.Snapshot(self._step, values, optimizer, streams))

    def _restore(self, snapshot: snapshots.Snapshot) -> None:
        values, variables, optimizer = snapshot.values, self._variables(), type(self._optimizer()).__name__
        if [value.shape for value in values] != [tuple(variable.shape) for variable in variables]:
            raise ConfigError(
                f"{self._folder} holds a run of another model or optimizer: its {len(values)} variables do not have "
                f"the shapes of these {len(variables)}. Make them as they were, or choose another folder."
            )
        if snapshot.optimizer not in (None, optimizer):
            raise ConfigError(
                f"{self._folder} holds a run of the optimizer {snapshot.optimizer}, whose state {optimizer} would "
                f"misread. Compile the model with {snapshot.optimizer}, or choose another folder."
            )
        for variable, value in zip(variables, values, strict=True):
            # NumPy stores bfloat16 as raw bytes.
            variable.assign(value.view(tf.bfloat16.as_numpy_dtype) if value.dtype.kind == "V" else value)


def _is_finite(value: np.ndarray) -> bool:
    return value.dtype.kind not in "fcV" or bool(np.isfinite(value).all())

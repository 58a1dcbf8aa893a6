"""A mixture's config keys, and the weights that they give."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import numpy as np
import pydantic

from tfinput.errors import ConfigError, nearest_hint
from tfinput.pipeline.config import Epochs, Prefetch
from tfinput.settings import Count, Schedule, Settings, scheduled

Placeholders = Literal["zeros", "empty"]


def _not_negative(weight: float) -> float:
    if weight < 0:
        raise ValueError("a weight cannot be negative. Use 0 to leave the task out")
    return weight


Weights = Annotated[
    Schedule[float], scheduled(Annotated[float, pydantic.AfterValidator(_not_negative)], "{0: 1, 500: 3}")
]


class Entry(Settings):
    """The keys that a mixture adds to a task's config."""

    weight: Weights = Schedule({0: 1.0})
    head: str | None = None


class MixConfig(Settings):
    """docs/mixing.md explains each key."""

    tasks: Annotated[dict[str, Entry], pydantic.Field(min_length=1)]
    seed: Annotated[int, pydantic.Field(ge=0)] = 0
    temperature: Annotated[float, pydantic.Field(gt=0)] | None = None
    size_cap: Count | None = None
    mix_by: Literal["batch", "example"] = "batch"
    placeholders: Placeholders = "zeros"
    allow_overlap: bool = False
    eval_task: str | None = None
    num_epochs: Epochs | None = None
    prefetch: Prefetch = None

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> "MixConfig":
        if self.eval_task is not None and self.eval_task not in self.tasks:
            raise ValueError(
                f"eval_task: there is no task {self.eval_task!r}. {nearest_hint(self.eval_task, self.tasks)}"
            )
        for name, head in self.heads.items():
            # Keras refuses a slash, and with a dot two heads could claim one label name.
            if not head or "." in head or "/" in head:
                raise ValueError(
                    f"task {name!r}: a head needs a name without '.' or '/', not {head!r}. Set its head."
                )
        for step, weights in self._stated_weights().items():
            if not weights.any():
                when = f" from step {step}" if step else ""
                raise ValueError(f"all weights are zero{when}. Give at least one task a positive weight.")
        return self

    @property
    def heads(self) -> dict[str, str]:
        """Each task's head."""
        return {name: name if entry.head is None else entry.head for name, entry in self.tasks.items()}

    @property
    def evaluated(self) -> str:
        return next(iter(self.tasks)) if self.eval_task is None else self.eval_task

    @property
    def drawn(self) -> list[str]:
        """The tasks that have a weight at some step."""
        return [name for name, entry in self.tasks.items() if any(entry.weight.values())]

    def weights(self, sizes: Callable[[], Sequence[float]]) -> dict[int, np.ndarray]:
        """Returns [tasks] weights by first step. `sizes` counts the tasks' examples, if that is needed."""
        stated = self._stated_weights()
        if self.temperature is None and self.size_cap is None:
            return stated
        counted = np.minimum(sizes(), self.size_cap or np.inf)
        scaled = {}
        for step, weights in stated.items():
            # Dividing by the largest keeps a low temperature from overflowing.
            in_use = counted * (weights > 0)
            if not in_use.any():
                raise ConfigError("Every task with a weight is empty, so sizes give no weights.")
            scaled[step] = weights * (in_use / in_use.max()) ** (1 / (self.temperature or 1))
        return scaled

    def _stated_weights(self) -> dict[int, np.ndarray]:
        schedules = [entry.weight for entry in self.tasks.values()]
        return {
            step: np.array([schedule.at(step) for schedule in schedules])
            for step in sorted({step for schedule in schedules for step in schedule})
        }

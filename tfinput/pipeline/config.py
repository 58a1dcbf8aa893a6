"""The keys that every config has, and how a wrong key or value is reported."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
import pydantic

from tfinput.errors import ConfigError, nearest_hint

Mode = Literal["train", "eval", "predict"]
_MODES: dict[str, Mode] = {"train": "train", "eval": "eval", "predict": "predict", "infer": "predict"}


def as_mode(mode: str) -> Mode:
    if mode not in _MODES:
        raise ConfigError(f"mode must be 'train', 'eval' or 'predict', not {mode!r}.")
    return _MODES[mode]


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Count = Annotated[int, pydantic.BeforeValidator(_not_bool), pydantic.Field(gt=0)]
Fraction = Annotated[float, pydantic.Field(ge=0, le=1)]


def whole_number(name: str, value: Any, minimum: int) -> int:
    """Checks an argument, which may also be a NumPy number or an eager tensor or variable."""
    number = np.asarray(value)
    if number.shape or number.dtype.kind not in "iu" or number < minimum:
        raise ConfigError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(number)


class Settings(pydantic.BaseModel):
    """A frozen group of config keys that refuses unknown ones."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {nearest_hint(str(key), cls.model_fields)}")
        return values


SettingsT = TypeVar("SettingsT", bound=Settings)


def validate(kind: type[SettingsT], values: Mapping[str, Any], origin: str = "config") -> SettingsT:
    """Builds `kind`, or raises a ConfigError with one line for each key that is wrong."""
    try:
        return kind.model_validate(values)
    except pydantic.ValidationError as error:
        lines: dict[str, str] = {}
        for problem in error.errors():
            # The parts in brackets name the alternatives of a union, and mean nothing to a user.
            key = ".".join(str(part) for part in problem["loc"] if "[" not in str(part))
            text = problem["msg"].removeprefix("Value error, ")
            if key and problem["type"] != "missing" and not isinstance(problem["input"], Mapping):
                text += f" (got {problem['input']!r})"
            lines.setdefault(key, f"{origin}: {key}: {text}" if key else f"{origin}: {text}")
        raise ConfigError("\n".join(lines.values())) from None


def _as_patterns(value: Any) -> Any:
    items = value if isinstance(value, list | tuple) else [value]
    return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]


Patterns = Annotated[list[str], pydantic.BeforeValidator(_as_patterns), pydantic.Field(min_length=1)]


class Files(Settings):
    train: Patterns | None = None
    eval: Patterns | None = None
    predict: Patterns | None = None

    def patterns(self, mode: Mode) -> list[str]:
        found = getattr(self, mode) or (self.eval if mode == "predict" else None)
        if not found:
            raise ConfigError(f"The config has no files for {mode}. Add files: {{{mode}: PATTERN}}.")
        return found


def _for_every_mode(value: Any) -> Any:
    return value if isinstance(value, Mapping | Files) else {"train": value, "eval": value}


def _as_ramp(value: Any) -> Any:
    return value if isinstance(value, Mapping) else {0: _not_bool(value)}


def _starts_at_zero(ramp: dict[int, int]) -> dict[int, int]:
    if min(ramp, default=None) != 0:
        raise ValueError("a ramp maps first steps to sizes, and starts at step 0, as in {0: 8, 1000: 16}")
    return dict(sorted(ramp.items()))


Ramp = Annotated[
    dict[int, Count], pydantic.BeforeValidator(_as_ramp), pydantic.AfterValidator(_starts_at_zero)
]


Prefetch = Annotated[int, pydantic.Field(ge=0)] | None


class StreamConfig(Settings):
    """What the pipeline reads. A task's config extends it. docs/config.md explains each key."""

    files: Annotated[Files, pydantic.BeforeValidator(_for_every_mode)]
    batch_size: Ramp | None = None
    seed: Annotated[int, pydantic.Field(ge=0)] = 0
    shuffle: bool = True
    num_epochs: Count | None = None
    finish_on: Literal["host", "device"] = "host"
    service: str | None = None
    streaming: bool | None = None
    shuffle_buffer: Count = 1024
    parallelism: Count | None = None
    prefetch: Prefetch = None

    @property
    def threads(self) -> int:
        return self.parallelism or usable_cores()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

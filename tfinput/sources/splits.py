"""Chooses among the splits that a data set has of its own."""

from collections.abc import Collection
from typing import NamedTuple

from tfinput.errors import ConfigError, DataError, escaped, nearest_hint
from tfinput.settings import Mode

_VALIDATION = ("validation", "valid", "val", "dev")
USUAL_NAMES: dict[Mode, tuple[str, ...]] = {
    "train": ("train", "training"),
    "eval": (*_VALIDATION, "test", "testing"),
    "predict": ("test", "testing", *_VALIDATION),
}


class WantedSplit(NamedTuple):
    """The split that a mode reads. `name` is what the config's `splits` calls it, if it says."""

    mode: Mode
    name: str | None = None

    def choose(self, origin: str, present: Collection[str]) -> str:
        """Returns one of the names `present` in the data set at `origin`. Evaluation never gets train unasked."""
        for name in [self.name] if self.name else USUAL_NAMES[self.mode]:
            if found := [each for each in present if each.lower() == name.lower()]:
                return name if name in found else found[0]
        if self.name:
            hint = nearest_hint(self.name, map(escaped, present))
            raise ConfigError(f"splits: {origin} has no split named {self.name!r}. {hint}")
        usual, remedy = "train", "Name one with splits: {train: NAME}."
        if self.mode != "train":
            usual = "validation or test"
            remedy = f"Hold some of training out with holdout: 0.2, or name one with splits: {{{self.mode}: NAME}}."
        raise DataError(f"{origin} has no split named {usual}, only {escaped(', '.join(present))}. {remedy}")

    def check_unnamed(self, origin: str) -> None:
        """For files that have no splits of their own, which a name must not seem to choose among."""
        if self.name:
            raise ConfigError(
                f"splits names {self.name!r} for {self.mode}, but {origin} has no splits of its own. Remove splits, "
                "and give each mode its files, or set holdout."
            )

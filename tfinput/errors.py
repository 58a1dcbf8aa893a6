"""The errors that a user can act on, and the means to word them."""

import difflib
import unicodedata
from collections.abc import Iterable

# One wrong letter in five. Below this, "rotation" would pass for a misspelling of "saturation".
_NEAR = 0.8


class _UserError(ValueError):
    # Keeps AutoGraph from turning it into a StagingError when it is raised while tracing.
    ag_pass_through = True


class ConfigError(_UserError):
    """A config key or an argument is wrong."""


class DataError(_UserError):
    """A file is missing, damaged or not what it should be."""


class InvalidAnnotations(DataError):
    """Annotations that are at hand cannot be converted. No mode goes on as if they were not there."""


def escaped(text: object) -> str:
    """Returns a user's text on one line, with control and invisible characters spelled out."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char
        for char in str(text)
    )


def nearest_hint(word: str, known: Iterable[str]) -> str:
    """Returns a hint that offers the known word nearest to `word`, or lists them all if none is near."""
    choices = sorted(known)
    near = nearest(word, choices)
    return f"The known ones are: {', '.join(choices)}." if near is None else f"Did you mean {near!r}?"


def nearest(word: str, known: Iterable[str]) -> str | None:
    """Returns the known word of which `word` is a misspelling, or some whole words, if there is one."""
    word = word.lower()

    def likeness(choice: str) -> float:
        return difflib.SequenceMatcher(None, choice.lower(), word).ratio()

    def is_near(choice: str) -> bool:
        has_its_words = set(word.split("_")) <= set(choice.lower().split("_"))
        return has_its_words or likeness(choice) >= _NEAR or sorted(word) == sorted(choice.lower())

    return max(filter(is_near, known), key=likeness, default=None)

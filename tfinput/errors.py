"""The errors that a user can act on, and the means to word them."""

import difflib
import unicodedata
from collections.abc import Iterable


class _UserError(ValueError):
    # Keeps AutoGraph from turning it into a StagingError when it is raised while tracing.
    ag_pass_through = True


class ConfigError(_UserError):
    """A config key or an argument is wrong."""


class DataError(_UserError):
    """A file is missing, damaged or not what it should be."""


def escaped(text: object) -> str:
    """Returns a user's text on one line, with control and invisible characters spelled out."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Zl", "Zp") else char
        for char in str(text)
    )


def nearest_hint(word: str, known: Iterable[str]) -> str:
    """Returns a sentence that offers the known word nearest to `word`, or lists them all."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"The known ones are: {', '.join(choices)}."

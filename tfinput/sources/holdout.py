"""Which side of a holdout an example is on. Only its own name or content decides, so it stays there as data grows."""

import dataclasses
import hashlib
import os
import re
import warnings
from collections.abc import Iterable, Sequence

import numpy as np

from tfinput.errors import ConfigError, escaped

# Roboflow names the augmented copies of photo.jpg photo_jpg.rf.HASH.jpg.
_ROBOFLOW_COPY = re.compile(r"(.+)\.rf\.\w+(\.\w+)?")
_ID_OR_LABEL = re.compile(
    r"(.*[\W_])?(q?id|idx|index|uuid|labels?|tags|class|category|target|file_?name)|unnamed: 0", re.IGNORECASE
)
_MOST_NAMES_SHOWN = 10
_KEY_DIGITS = 16
KEY_DTYPE = f"S{_KEY_DIGITS}"


@dataclasses.dataclass(frozen=True)
class Side:
    """One side of `holdout: share`, with `holdout_by: by`. Stored runs depend on how keys are made and hashed."""

    share: float
    by: str | None
    held_out: bool

    def keeps(self, keys: Iterable[bytes]) -> np.ndarray:
        """Returns bool [n]. Equal keys fall on one side, and a larger share only adds to what is held out."""
        hashes = b"".join(hashlib.blake2b(key, digest_size=8).digest() for key in keys)
        return (np.frombuffer(hashes, "<u8") / 2.0**64 < self.share) == self.held_out

    def opposite(self) -> "Side":
        return dataclasses.replace(self, held_out=not self.held_out)

    def name_key(self, path: str) -> bytes | None:
        """Returns the key of a file that its name settles. With None its content does."""
        name = re.split(r"[/\\]", path)[-1]
        if self.by is None:
            copy = _ROBOFLOW_COPY.fullmatch(name)
            return content_key(os.fsencode(copy[1])) if copy else None
        try:
            # Patients and clips often have a folder each. The nearest counts, so that the data may move.
            found = re.search(self.by, name) or [None, *re.finditer(self.by, path)][-1]
        except re.error as error:
            raise ConfigError(f"holdout_by: {self.by!r} is no regular expression: {error}.") from None
        if not (found and found[0]):
            raise ConfigError(
                f"holdout_by: {self.by!r} matches nothing in the file name '{escaped(path)}'. Give a regular "
                r"expression that finds what must stay together, such as 'patient_\d+'."
            )
        # As in a column, so that a patient has one side in every task of a mixture.
        return text_key(list(filter(None, found.groups())) or [found[0]])

    def report_missing(self, class_names: Iterable[str]) -> None:
        """Warns of the classes that the files have and this side has not."""
        if missing := [f"'{escaped(name)}'" for name in class_names]:
            side, effect = ("evaluation", "scored") if self.held_out else ("training", "learnt")
            more = f" and {len(missing) - _MOST_NAMES_SHOWN:,} more" * (len(missing) > _MOST_NAMES_SHOWN)
            warnings.warn(
                f"holdout: {self.share:g} leaves {side} with no example of {', '.join(missing[:_MOST_NAMES_SHOWN])}"
                f"{more}, which cannot be {effect}. Add examples, or change holdout.",
                stacklevel=1,
            )


def content_key(content: bytes) -> bytes:
    """The start of the SHA-256 in hex, which is also what a manifest keeps of each image."""
    return hashlib.sha256(content).hexdigest()[:_KEY_DIGITS].encode()


def content_fields(names: Sequence[str]) -> list[str]:
    """Returns the fields that make two examples the same, where the task does not say: all but ids and labels."""
    return sorted([name for name in names if not _ID_OR_LABEL.fullmatch(name)] or names)


def text_key(cells: Iterable[object]) -> bytes:
    """Returns the key of a row's texts, or lists of them. Spacing and empty last cells make no difference."""
    texts = (" ".join(map(str, cell)) if isinstance(cell, list) else str(cell or "") for cell in cells)
    return "\0".join(" ".join(text.split()) for text in texts).rstrip("\0").encode(errors="surrogatepass")

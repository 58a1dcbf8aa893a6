"""Finds the files of one list that have a copy in another, and reads as few as it can."""

import contextlib
import hashlib
import os
from collections.abc import Sequence

import numpy as np

from tfinput.sources.cache import Arrays, cached
from tfinput.sources.files import is_remote
from tfinput.sources.raw import content_keys

# Of a share of 1%, a sample of this many files misses all once in 20,000 times.
_SAMPLE = 1000


def have_copies(paths: Sequence[str], others: Sequence[str]) -> np.ndarray:
    """Returns bool [n]. It may overlook a few among many, and does not search a remote store."""
    found = np.zeros(len(paths), bool)
    if not paths or not others or is_remote(paths[0]) or is_remote(others[0]):
        return found

    def search() -> Arrays:
        sizes, other_sizes = _sizes(paths), _sizes(others)
        stride = max(len(paths) // _SAMPLE, 1)
        for places in (np.arange(0, len(paths), each) for each in sorted({stride, 1}, reverse=True)):
            # Only files of equal size are read.
            places = places[np.isin(sizes[places], other_sizes) & (sizes[places] > 0)]
            alike = np.flatnonzero(np.isin(other_sizes, sizes[places]))
            own, theirs = (
                [files[n] for n in some.tolist()] for files, some in ((paths, places), (others, alike))
            )
            found[places] = np.isin(content_keys(own), content_keys(theirs))
            if not found.any():
                break
        return {"found": found}

    # Asking a million files for their times would be the slowest part of a start, so the others count by name.
    names = hashlib.sha256("\0".join(others).encode(errors="surrogateescape")).hexdigest()
    with contextlib.suppress(FileNotFoundError):
        return cached(f"copies among {names}", paths, search)["found"]
    return search()["found"]


def _sizes(paths: Sequence[str]) -> np.ndarray:
    def size(path: str) -> int:
        try:
            return os.stat(path).st_size
        except OSError:
            return 0  # The stream names it.

    return np.fromiter(map(size, paths), np.int64, len(paths))

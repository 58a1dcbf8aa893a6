"""Keeps a program from evaluating on the records that it trains on."""

import dataclasses
import warnings
from collections.abc import Iterable, Sequence

import numpy as np

from tfinput.errors import DataError, escaped
from tfinput.sources.files import identities
from tfinput.sources.source import Source
from tfinput.sources.tfrecord.digests import image_digests
from tfinput.sources.tfrecord.records import Records

# Public benchmarks repeat a few images. Under this share of evaluation's, they are only counted.
_STRAY_SHARE = 0.01


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """The records that one mode of a task reads.

    Attributes:
        repeats: As in `Sampling`. A record at 0 is not among them.
        task: Its name in a mixture.
    """

    source: Source
    repeats: np.ndarray | None = None
    task: str | None = None

    def files(self) -> set[str]:
        paths = self.source.paths
        if self.repeats is not None:
            used = self.source.file_of(np.flatnonzero(self.repeats))
            paths = [paths[file] for file in np.unique(used)]
        return set(identities(paths))

    def digests(self) -> np.ndarray:
        """Returns the digest of each one's image, which is b"" where none is stored."""
        if not isinstance(self.source, Records):
            return np.zeros(0, "S1")
        digests = image_digests(self.source)
        return digests if self.repeats is None else digests[self.repeats > 0]


class OverlapGuard:
    """Remembers what a program has asked for, and compares the splits once it both trains and evaluates.

    To open a mode's files, as for their class names, is not to ask for that mode.
    """

    def __init__(self) -> None:
        self._trained: dict[Source, Split] = {}
        self._evaluated: Split | None = None

    def train_on(self, splits: Iterable[Split]) -> None:
        trained = {**self._trained, **{split.source: split for split in splits}}
        if self._evaluated is not None and len(trained) > len(self._trained):
            _check(list(trained.values()), self._evaluated)
        self._trained = trained

    def evaluate_on(self, split: Split) -> None:
        if self._evaluated is None and self._trained:
            _check(list(self._trained.values()), split)
        self._evaluated = split


def _check(trained: Sequence[Split], evaluated: Split) -> None:
    source = evaluated.source
    counts, own_files = np.diff(source.firsts), identities(source.paths)
    repeated: dict[Split, np.ndarray] = {}
    for split in trained:
        files = split.files()
        is_shared = np.array([file in files for file in own_files], bool)
        repeated[split] = found = np.repeat(is_shared, counts)
        # A file of one record, such as a photo, may be a stray. Any other is there by mistake.
        if is_shared.any() and (counts[is_shared].max() > 1 or found.mean() >= _STRAY_SHARE):
            first = source.paths[is_shared.argmax()]
            others = f" and {is_shared.sum() - 1:,} more" if is_shared.sum() > 1 else ""
            raise _refusal(_count(found, [split], evaluated), f"both read {escaped(first)}{others}")
    digests = evaluated.digests()
    # Training's digests may take a pass over its files, which is of no use unless evaluation has some.
    if (has_digest := digests != b"").any():
        for split in trained:
            repeated[split] |= np.isin(digests, split.digests()) & has_digest
    if not (trainers := [split for split in trained if repeated[split].any()]):
        return
    shared = np.logical_or.reduce(list(repeated.values()))
    file = source.file_of(shared.argmax())
    first = f"the first is record {shared.argmax() - source.firsts[file]} of {escaped(source.paths[file])}"
    if shared.mean() >= _STRAY_SHARE:
        raise _refusal(_count(shared, trainers, evaluated), f"they hold the same images, and {first}")
    warnings.warn(
        f"{_count(shared, trainers, evaluated)}, which is under {_STRAY_SHARE:.0%}: {first}.", stacklevel=1
    )


def _count(shared: np.ndarray, trained: Sequence[Split], evaluated: Split) -> str:
    def of(splits: Sequence[Split]) -> str:
        names = [repr(split.task) for split in splits if split.task is not None]
        return f" of task {' and '.join(names)}" if names else ""

    return (
        f"{shared.sum():,} of the {len(shared):,} evaluation records{of([evaluated])} are in the training "
        f"data{of(trained)}"
    )


def _refusal(count: str, evidence: str) -> DataError:
    return DataError(
        f"{count}: {evidence}. Scores on them would be too good. Give each mode its own data, with "
        "files: {train: ..., eval: ...}, or set allow_overlap: true."
    )

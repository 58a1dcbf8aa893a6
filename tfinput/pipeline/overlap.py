"""Keeps a program from evaluating on the records that it trains on."""

import dataclasses
import itertools
import warnings
from collections.abc import Iterable, Sequence

import numpy as np

from tfinput.errors import DataError, escaped
from tfinput.sources.copies import have_copies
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

    @property
    def used(self) -> np.ndarray:
        return np.ones(len(self.source), bool) if self.repeats is None else self.repeats > 0

    def by_file(self) -> Iterable[tuple[str, np.ndarray]]:
        """Gives the identity of each file, and `used` for its records."""
        used, bounds = self.used, itertools.pairwise(self.source.firsts.tolist())
        return zip(identities(self.source.paths), (used[first:end] for first, end in bounds), strict=True)

    def single_files(self) -> list[str]:
        """Returns the file of each record that it uses, if each record is a whole file that `paths` only list."""
        files = self.source.content_files
        return [] if files is self.source.paths else list(itertools.compress(files, self.used.tolist()))

    def digests(self) -> np.ndarray:
        """Returns the digest of each record's image, which is b"" where it has none or is not used."""
        if not isinstance(self.source, Records):
            return np.zeros(len(self.source), "S1")
        return np.where(self.used, image_digests(self.source), b"")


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
    source, count = evaluated.source, evaluated.used.sum()
    repeated: dict[Split, np.ndarray] = {}
    for split in trained:
        repeated[split] = found = _in_shared_files(split, evaluated)
        shared_files = np.unique(source.file_of(np.flatnonzero(found)))
        # A file of one record, such as a photo, may be a stray. Any other is there by mistake.
        if found.any() and (
            np.diff(source.firsts)[shared_files].max() > 1 or found.sum() >= _STRAY_SHARE * count
        ):
            others = f" and {len(shared_files) - 1:,} more" if len(shared_files) > 1 else ""
            first = source.paths[shared_files[0]]
            raise _refusal(_count(found, [split], evaluated), f"both read {escaped(first)}{others}")
    digests = evaluated.digests()
    # Training's digests may take a pass over its files, which is of no use unless evaluation has some.
    if (has_digest := digests != b"").any():
        for split in trained:
            repeated[split] |= np.isin(digests, split.digests()) & has_digest
    if own_files := evaluated.single_files():
        for split in trained:
            repeated[split][evaluated.used] |= have_copies(own_files, split.single_files())
    if not (trainers := [split for split in trained if repeated[split].any()]):
        return
    shared = np.logical_or.reduce(list(repeated.values()))
    file = source.file_of(shared.argmax())
    first = f"the first is record {shared.argmax() - source.firsts[file]} of {escaped(source.paths[file])}"
    if own_files:
        first = f"the first is {escaped(source.content_files[shared.argmax()])}"
    if shared.sum() >= _STRAY_SHARE * count:
        raise _refusal(_count(shared, trainers, evaluated), f"they hold the same images, and {first}")
    warnings.warn(
        f"{_count(shared, trainers, evaluated)}, which is under {_STRAY_SHARE:.0%}: {first}.", stacklevel=1
    )


def _in_shared_files(trained: Split, evaluated: Split) -> np.ndarray:
    """Returns whether training reads each record that evaluation uses, from the same file."""
    found, side = np.zeros(len(evaluated.source), bool), evaluated.source.side
    if side and trained.source.side == side.opposite():
        return found
    theirs = dict(trained.by_file())
    for first, (file, used) in zip(evaluated.source.firsts.tolist(), evaluated.by_file(), strict=False):
        if file in theirs:
            # Two tasks may make different records of one file.
            is_alike = len(theirs[file]) == len(used)
            found[first : first + len(used)] = used & (theirs[file] if is_alike else theirs[file].any())
    return found


def _count(shared: np.ndarray, trained: Sequence[Split], evaluated: Split) -> str:
    def of(splits: Sequence[Split]) -> str:
        names = [repr(split.task) for split in splits if split.task is not None]
        return f" of task {' and '.join(names)}" if names else ""

    return (
        f"{shared.sum():,} of the {evaluated.used.sum():,} evaluation records{of([evaluated])} are in the training "
        f"data{of(trained)}"
    )


def _refusal(count: str, evidence: str) -> DataError:
    return DataError(
        f"{count}: {evidence}. Scores on them would be too good. Give each mode its own data, with "
        "files: {train: ..., eval: ...} or holdout: 0.2, or set allow_overlap: true."
    )

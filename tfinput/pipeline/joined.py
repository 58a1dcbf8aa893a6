"""Weights for the data sets that one source joins, and the shares that a mixture reports."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfinput.errors import ConfigError, DataError, escaped
from tfinput.pipeline.task import BoundTask, Splits
from tfinput.plan.plan import Plan, Sampling
from tfinput.sources.source import Source

REPORTED_STEPS = 1000


class Share(NamedTuple):
    """One task's part in 1,000 steps. `passes` over its data is None for a dataset of unknown length."""

    task: str
    head: str
    share: float
    passes: float | None


def describe_shares(shares: Sequence[Share]) -> Iterator[str]:
    if shares:
        yield f"In the first {REPORTED_STEPS:,} steps:"
    for share in shares:
        passes = "an unknown number of" if share.passes is None else f"{share.passes:,.2f}"
        name = f"{escaped(share.task)} (head {escaped(share.head)})"
        yield f"  {name}: share {share.share:.1%}, {passes} passes over its data"


@dataclasses.dataclass(frozen=True)
class Joined:
    """An epoch holds the scarcest data set once, and the others as often as their shares need.

    Attributes:
        data_sets: By name, in the order in which the source holds their training files.
        weights: Gives their weights from their sizes.
        head: The head that all of them feed.
    """

    data_sets: Mapping[str, Splits[Source, BoundTask]]
    weights: Callable[[Sequence[int]], np.ndarray]
    head: str

    def weighted(self, source: Source, kept: np.ndarray | None, sampling: Sampling) -> Sampling:
        sizes = self._counts(source)
        owner = np.repeat(np.arange(len(sizes)), sizes)
        repeats = np.ones(len(owner)) if sampling.repeats is None else sampling.repeats
        slots, weights = np.bincount(owner, repeats, len(sizes)), self.weights(_kept_of(sizes, kept))
        for name, weight, count in zip(self.data_sets, weights, slots, strict=True):
            if weight and not count:
                raise DataError(f"Task {name!r} has no records to use for train. Give it a weight of 0.")
        factors = weights / np.where(slots > 0, slots, 1)
        return dataclasses.replace(sampling, repeats=repeats * (factors / factors[factors > 0].min())[owner])

    def shares(self, source: Source, kept: np.ndarray | None, plan: Plan, step: int) -> list[Share]:
        sizes = _kept_of(self._counts(source), kept)
        weights = self.weights(sizes)
        rows = plan.passes(step, REPORTED_STEPS) * int(plan.order.sizes.sum())
        return [
            Share(name, self.head, share, share * rows / max(size, 1))
            for name, share, size in zip(
                self.data_sets, (weights / weights.sum()).tolist(), sizes, strict=True
            )
        ]

    def _counts(self, source: Source) -> list[int]:
        owners: dict[str, str] = {}
        for name, splits in self.data_sets.items():
            for path in splits.paths("train"):
                if owners.setdefault(path, name) != name:
                    raise ConfigError(
                        f"Tasks {owners[path]!r} and {name!r} both read {path}. Give it to one of them."
                    )
        if twice := sorted(owners.keys() - set(source.paths)):
            raise ConfigError(
                f"Task {owners[twice[0]]!r} reads {twice[0]}, which another has under another name."
            )
        sizes = dict.fromkeys(self.data_sets, 0)
        for path, count in zip(source.paths, np.diff(source.firsts).tolist(), strict=True):
            sizes[owners[path]] += count
        return list(sizes.values())


def _kept_of(counts: list[int], kept: np.ndarray | None) -> list[int]:
    """Returns how many of each data set's `counts` records are training's."""
    return counts if kept is None else [int(own.sum()) for own in np.split(kept, np.cumsum(counts)[:-1])]

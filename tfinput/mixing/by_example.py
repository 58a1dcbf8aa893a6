"""Mixes data sets of one task example by example, as one stream over all their files."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfinput.errors import ConfigError, DataError
from tfinput.mixing.config import MixConfig
from tfinput.mixing.shares import REPORTED_STEPS, Share, passes
from tfinput.pipeline.config import StreamConfig
from tfinput.pipeline.pipeline import Pipeline
from tfinput.pipeline.task import BaseTask, Sampling
from tfinput.settings import Mode, whole_number
from tfinput.sources import files
from tfinput.sources.tfrecord.records import Records

# The mixture's own values replace these.
_FREE_KEYS = {"files", "num_epochs", "prefetch"}


class ExampleMixture(Pipeline):
    """An epoch holds the scarcest data set once, and the others as often as their shares need.

    Batches have the task's own structure, so this can be a task of a mixture of batches.
    """

    def __init__(self, members: Mapping[str, Any], config: MixConfig) -> None:
        _check_alike(members)
        _check_settings(config)
        self._members: dict[str, Pipeline] = dict(members)
        self._mix = config
        main = self._members[config.evaluated]
        if not main.config.shuffle:
            raise ConfigError("mix_by: example mixes by shuffling. Remove shuffle: false.")
        patterns = [
            pattern for member in members.values() for pattern in member.config.files.patterns("train")
        ]
        joint = main.config.model_copy(
            update={
                "files": main.config.files.model_copy(update={"train": patterns}),
                "num_epochs": config.num_epochs,
                "prefetch": config.prefetch,
                **({"seed": config.seed} if "seed" in config.model_fields_set else {}),
            }
        )
        super().__init__(_unfitted(main.task, joint), joint)

    def sampling(self, mode: Mode) -> Sampling:
        own = super().sampling(mode)
        if mode != "train":
            return own
        sizes = self._sizes()
        owner = np.repeat(np.arange(len(sizes)), sizes)
        repeats = np.ones(len(owner)) if own.repeats is None else own.repeats
        slots = np.bincount(owner, repeats, len(sizes))
        weights = self._mix.weights(lambda: sizes)[0]
        for name, weight, count in zip(self._members, weights, slots, strict=True):
            if weight and not count:
                raise DataError(f"Task {name!r} has no records to use for train. Give it a weight of 0.")
        factors = weights / np.where(slots > 0, slots, 1)
        return dataclasses.replace(own, repeats=repeats * (factors / factors[factors > 0].min())[owner])

    def shares(self, step: int = 0) -> list[Share]:
        """Returns each data set's share of the examples, and its passes in the 1,000 steps from `step`."""
        sizes, plan = self._sizes(), self.plan("train")
        weights = self._mix.weights(lambda: sizes)[0]
        rows = passes(plan, whole_number("step", step, 0), REPORTED_STEPS) * int(plan.order.sizes.sum())
        head = next(iter(self._mix.heads.values()))
        return [
            Share(name, head, share, share * rows / max(size, 1))
            for name, share, size in zip(
                self._members, (weights / weights.sum()).tolist(), sizes, strict=True
            )
        ]

    def _sizes(self) -> list[int]:
        """Returns how many of the joined source's records, which lie in this order, are each member's."""
        owners: dict[str, str] = {}
        for name, member in self._members.items():
            for path in files.resolve(member.config.files.patterns("train"), "train"):
                if owners.setdefault(path, name) != name:
                    raise ConfigError(
                        f"Tasks {owners[path]!r} and {name!r} both read {path}. Give it to one of them."
                    )
        source = self.source("train")
        if isinstance(source, Records):
            return [
                sum(len(file) for file in source.files if owners[file.path] == name) for name in self._members
            ]
        return [len(member.source("train")) for member in self._members.values()]


def _unfitted(task: BaseTask, config: StreamConfig) -> BaseTask:
    """A built-in task fits its canvas or dictionaries to its config's files, so the join needs its own."""
    kind: Any = type(task)
    return task if type(config) is StreamConfig else kind(config)


def _check_settings(config: MixConfig) -> None:
    if any(len(entry.weight) > 1 for entry in config.tasks.values()):
        raise ConfigError("mix_by: example needs fixed weights. Remove the schedule, or mix by batch.")
    if len({entry.head for entry in config.tasks.values()}) > 1:
        raise ConfigError("mix_by: example feeds one head. Remove the tasks' heads, or mix by batch.")


def _check_alike(members: Mapping[str, Any]) -> None:
    first_name, first = next(iter(members.items()))
    for name, member in members.items():
        if type(member) is not Pipeline:
            raise ConfigError(
                f"mix_by: example joins the files of plain tasks, and {name!r} is a dataset or a mixture. "
                "Mix by batch."
            )
        both = f"mix_by: example parses all data sets alike, but tasks {first_name!r} and {name!r}"
        if not _same_task(first, member):
            raise ConfigError(f"{both} are different tasks. Give them the same one, or mix by batch.")
        for key in type(first.config).model_fields:
            ours, theirs = getattr(first.config, key), getattr(member.config, key)
            if key not in _FREE_KEYS and ours != theirs:
                raise ConfigError(
                    f"{both} differ in {key}: {ours!r} and {theirs!r}. Make them agree, or mix by batch."
                )


def _same_task(first: Pipeline, second: Pipeline) -> bool:
    if type(first.task) is not type(second.task):
        return False
    if type(first.config) is not StreamConfig:
        return True
    # A user's task keeps its settings, or its parse function, in its attributes.
    ours, theirs = vars(first.task), vars(second.task)
    return ours.keys() == theirs.keys() and all(
        ours[key] is theirs[key] or np.array_equal(ours[key], theirs[key]) for key in ours
    )

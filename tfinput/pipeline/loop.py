"""What the two loops that read, parse and batch have in common."""

import dataclasses
from collections.abc import Callable
from typing import Protocol

import tensorflow as tf

from tfinput.pipeline.config import StreamConfig
from tfinput.plan.plan import Plan, Rows, Worker
from tfinput.settings import Mode
from tfinput.sources.source import Source
from tfinput.tensors import Example

# A builder of the stream as it is after each stage, in order.
Stages = dict[str, Callable[[], tf.data.Dataset]]


@dataclasses.dataclass(frozen=True)
class Feed:
    """The rows that one worker reads, from one step on.

    Attributes:
        own_step: From a step as the config counts it to one of this stream. They differ in a mixture.
        partner_group: The worker reads whole groups of this many consecutive rows.
        parts: The consumer cuts each replica's batch into this many before it finishes them.
        brief: At most a batch or two are read.
    """

    source: Source
    plan: Plan
    mode: Mode
    worker: Worker
    start_step: int
    config: StreamConfig
    own_step: Callable[[int], int] = int
    partner_group: int = 1
    parts: int = 1
    brief: bool = False

    @property
    def batch_size(self) -> int | None:
        """The rows in one replica's batch, or None if that changes from step to step."""
        return self.plan.replica_batch_size(self.worker)

    def rows(self, about: int) -> tf.data.Dataset:
        return self.plan.rows(self.worker, self.start_step, about=about, partner_group=self.partner_group)

    def completed(self, example: Example, rows: Rows) -> Example:
        """Adds `valid` to a stream that ends, and takes the labels out of prediction."""
        features, labels = example
        valid = {} if self.plan.epochs is None else {"valid": rows.valid}
        return {**features, **valid}, {} if self.mode == "predict" else labels


class Loop(Protocol):
    def stages(self, feed: Feed) -> Stages:
        """Returns the stages "read", "parse" and "batch". The last yields (features, labels)."""
        ...

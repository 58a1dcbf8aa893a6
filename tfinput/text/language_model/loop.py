"""Batches rows that all have one length, without a call for each batch."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from tfinput.pipeline.chunk_loop import ChunkLoop
from tfinput.pipeline.loop import Feed, Stages
from tfinput.plan.plan import Rows
from tfinput.tensors import Example, Tensors
from tfinput.tracing import without_autograph

_TOKENS_PER_CALL = 1 << 18


@dataclasses.dataclass(frozen=True)
class FixedLengthLoop:
    """`parse` is as in `ChunkLoop`, but gives finished rows of `length` tokens."""

    parse: Callable[[Tensors, tf.Tensor], Example]
    length: int

    def stages(self, feed: Feed) -> Stages:
        size, fetch = feed.batch_size, feed.source.reader().fetch
        if size is None:
            return ChunkLoop(self.parse, lambda features, labels: (features, labels)).stages(feed)

        def mapped(function: Callable[[Rows], object]) -> tf.data.Dataset:
            rows = feed.rows(max(_TOKENS_PER_CALL // self.length, 1))
            return rows.map(function, num_parallel_calls=feed.config.threads)

        def parsed(rows: Rows) -> Example:
            return feed.completed(self.parse(fetch(rows.record), rows.seed), rows)

        def batches(rows: Rows) -> Example:
            return tf.nest.map_structure(
                lambda each: tf.reshape(each, [-1, size, *each.shape[1:]]), parsed(rows)
            )

        stages: Stages = {
            "read": lambda: mapped(lambda rows: fetch(rows.record)),
            "parse": lambda: mapped(lambda rows: (rows.replica_batch_size, parsed(rows))),
            "batch": lambda: mapped(batches).unbatch(),
        }
        return {name: without_autograph(build) for name, build in stages.items()}

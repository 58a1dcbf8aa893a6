"""Parses about a thousand rows of a table in one call, because a row is too small to pay for a call of its own."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from tfinput.pipeline.loop import Feed, Stages
from tfinput.plan.plan import Rows
from tfinput.tensors import Example, Tensors
from tfinput.tracing import without_autograph

_ROWS_PER_CALL = 1024


@dataclasses.dataclass(frozen=True)
class ChunkLoop:
    """Two graph functions.

    Attributes:
        parse: From the columns of n rows and their seeds, int64 [n, 2], to tensors that lead with n. They may
            be ragged.
        collate: From one batch's slice of those to the dense batch.
    """

    parse: Callable[[Tensors, tf.Tensor], Example]
    collate: Callable[[Tensors, Tensors], Example]

    def of_rows(self, columns: Tensors) -> Example:
        """Returns one batch of rows that need no seeds."""
        return self.collate(*self.parse(columns, None))

    def stages(self, feed: Feed) -> Stages:
        size, threads, fetch = feed.batch_size, feed.config.threads, feed.source.reader().fetch

        def mapped(function: Callable[[Rows], object]) -> tf.data.Dataset:
            return feed.rows(_ROWS_PER_CALL).map(function, num_parallel_calls=threads)

        def parse_rows(rows: Rows) -> tuple[tf.Tensor, Example]:
            return rows.replica_batch_size, feed.completed(self.parse(fetch(rows.record), rows.seed), rows)

        def split(batch_sizes: tf.Tensor, parsed: Example) -> tf.data.Dataset:
            def batch(first: tf.Tensor, end: tf.Tensor) -> Example:
                features, labels = tf.nest.map_structure(lambda rows: rows[first:end], parsed)
                valid = {"valid": features.pop("valid")} if "valid" in features else {}
                features, labels = self.collate(features, labels)
                return tf.nest.map_structure(
                    lambda rows: tf.ensure_shape(rows, [size, *rows.shape[1:]]),
                    ({**features, **valid}, labels),
                )

            starts = _batch_starts(batch_sizes)
            bounds = tf.data.Dataset.from_tensor_slices((starts[:-1], starts[1:]))
            return bounds.map(batch, num_parallel_calls=threads)

        stages: Stages = {
            "read": lambda: mapped(lambda rows: fetch(rows.record)),
            "parse": lambda: mapped(parse_rows),
            "batch": lambda: mapped(parse_rows).flat_map(split),
        }
        return {name: without_autograph(build) for name, build in stages.items()}


def _batch_starts(batch_sizes: tf.Tensor) -> tf.Tensor:
    """Returns the rows at which a batch begins, and then n, given the size of each row's batch, [n]."""
    row = tf.range(tf.size(batch_sizes, tf.int64))
    changes = tf.not_equal(batch_sizes, tf.concat([tf.zeros(1, tf.int64), batch_sizes[:-1]], axis=0))
    run_start = tf.gather(tf.where(changes)[:, 0], tf.cumsum(tf.cast(changes, tf.int32)) - 1)
    return tf.where(tf.concat([tf.equal((row - run_start) % batch_sizes, 0), [True]], axis=0))[:, 0]

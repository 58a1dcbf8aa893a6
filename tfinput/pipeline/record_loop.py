"""Parses a record at a time, in parallel. A record that fails costs its own step, and moves no other.

A failure stays a value until its batch is whole, since an error in the middle of a batch would shift all later ones.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, Generic, TypeAlias

import tensorflow as tf

from tfinput.datasets import limited, mapped_inline, single
from tfinput.pipeline.attempts import Attempt, RecordT, as_variant, attempted, from_variant
from tfinput.pipeline.failures import Recovery, mark_first_failures
from tfinput.pipeline.loop import Feed, Stages
from tfinput.pipeline.partners import Partners, covering_batches, rows_with_groups
from tfinput.pipeline.stacking import Paddings, padded, stack, stack_examples, stack_varying
from tfinput.pipeline.streaming.records import open_streamed
from tfinput.pipeline.streaming.runs import streamed_runs
from tfinput.plan.plan import Rows
from tfinput.sources.source import Reader
from tfinput.tracing import traced_once, without_autograph

Dataset: TypeAlias = tf.data.Dataset

_ROWS_PER_FETCH = 64
# One thread fills a batch with its padding. From here on that bounds the rate, and a second copy is the lesser cost.
_THREADS_THAT_PAD_EARLY = 16


@dataclasses.dataclass(frozen=True)
class RecordLoop(Generic[RecordT]):
    """`parse` and `diagnose` are graph functions of a record, its seed, int64 [2], and its number in the source.

    Attributes:
        parse: Gives (features, labels), or with `partners` any tensors that those then combine.
        padding: How to pad them. Padding while stacking writes a large tensor once, and not twice.
        diagnose: Gives the reason why `parse` failed, as a scalar string that is empty if it cannot tell.
        pads_to_fixed_shapes: Whether `padding` gives each size and fill, so that a record can be padded alone.
    """

    parse: Callable[[RecordT, tf.Tensor, tf.Tensor], Any]
    padding: Paddings
    diagnose: Callable[[RecordT, tf.Tensor, tf.Tensor], tf.Tensor]
    partners: Partners | None = None
    pads_to_fixed_shapes: bool = False

    def stages(self, feed: Feed) -> Stages:
        reader, specs, partners = feed.source.reader(), [], self.partners
        if partners:
            feed = partners.fitted(feed)
        pads_early = self.pads_to_fixed_shapes and feed.config.threads >= _THREADS_THAT_PAD_EARLY

        @traced_once
        def parse(record: RecordT, row: Rows) -> tf.Tensor:
            parsed = self.parse(record, row.seed, row.record)
            if pads_early:
                parsed = tuple(map(padded, parsed, self.padding))
            result, spec = as_variant((parsed, row) if partners else feed.completed(parsed, row))
            specs.append(spec)
            return result

        def batches() -> Dataset:
            results = self._whole_steps(feed, reader, parse)
            if partners:
                examples = partners.combined(feed, results, specs[0])
            else:
                examples = mapped_inline(results, lambda size, result: (size, from_variant(result, specs[0])))
            # Fused with that map, batching would take an error for one row, and shift all later batches.
            unfused = tf.data.Options()
            unfused.experimental_optimization.map_and_batch_fusion = False
            padding = ({}, {}) if pads_early else self.padding
            return stack_examples(examples.with_options(unfused), feed.batch_size, padding)

        stages: Stages = {
            "read": lambda: _attempts(feed, reader, lambda record, row: as_variant(record)[0]),
            "parse": lambda: _attempts(feed, reader, parse),
            "batch": batches,
        }
        return {name: without_autograph(build) for name, build in stages.items()}

    def _whole_steps(
        self, feed: Feed, reader: Reader, parse: Callable[[RecordT, Rows], tf.Tensor]
    ) -> Dataset:
        """Returns (batch size, example as a variant) for all rows of a batch, or one error in place of them all.

        With partners, a row is what `rows_with_groups` gives, and a bad record fails each batch that its group touches.
        """
        size, skips = feed.batch_size, feed.config.skip_bad_records
        following = feed.plan.following() if skips else None
        recovery = Recovery(
            reader, parse, lambda record, row: self.diagnose(record, row.seed, row.record), following
        )

        def rows_of(batch: Attempt, first_row: tf.Tensor, is_new: tf.Tensor | None = None) -> Dataset:
            def spread(results: tf.Tensor) -> Dataset:
                if self.partners:
                    return rows_with_groups(batch, first_row, results, feed.partner_group)
                return Dataset.from_tensor_slices((batch.row.replica_batch_size, results))

            def recovered() -> Dataset:
                rows = Dataset.from_tensor_slices((batch, ~batch.succeeded if is_new is None else is_new))
                results = rows.flat_map(recovery.result).batch(
                    tf.size(batch.succeeded, tf.int64), drop_remainder=True
                )
                return limited(results, 1).flat_map(spread)

            return tf.cond(tf.reduce_all(batch.succeeded), lambda: spread(batch.result), recovered)

        attempts = _attempts(feed, reader, parse)
        if self.partners:
            batches = covering_batches(attempts, feed)
        else:
            stacked = (
                stack(attempts, size)
                if size
                else stack_varying(attempts, lambda each: each.row.replica_batch_size)
            )
            batches = Dataset.zip((stacked, single(0).repeat()))
        return (mark_first_failures(batches) if skips else batches).flat_map(rows_of)


def _attempts(feed: Feed, reader: Reader, function: Callable[..., tf.Tensor]) -> Dataset:
    threads = feed.config.threads
    if feed.source.streams(feed.config.streaming):
        return attempted(streamed_runs(feed, reader), open_streamed, function, threads, readers=None)
    runs = feed.rows(_ROWS_PER_FETCH).map(lambda rows: (rows, reader.fetch(rows.record)))
    # tf.data keeps two more runs open for each that is asked for.
    readers = min(threads, max(2, -(-threads // 3)))
    return attempted(
        runs, reader.open, lambda read, row: function(reader.complete(read), row), threads, readers
    )

"""Calls a function of one record on many at once. A record that fails costs its own step, and moves no other.

A failure stays a value until its batch is whole, since an error in the middle of a batch would shift all later ones.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, Generic, TypeAlias

import tensorflow as tf

from tfinput.datasets import limited, single
from tfinput.pipeline.attempts import Attempt, RecordT, attempted
from tfinput.pipeline.failures import Recovery, mark_first_failures
from tfinput.pipeline.loop import Feed, Stages
from tfinput.pipeline.partners import Partners, covering_batches
from tfinput.pipeline.rowwise import as_variant
from tfinput.pipeline.stacking import Paddings, stack_variants
from tfinput.pipeline.streaming.records import streamed_reader
from tfinput.pipeline.streaming.runs import streamed_runs
from tfinput.plan.plan import Rows
from tfinput.sources.source import Reader
from tfinput.tracing import traced_once, without_autograph

Dataset: TypeAlias = tf.data.Dataset

_ROWS_PER_FETCH = 64


@dataclasses.dataclass(frozen=True)
class RecordLoop(Generic[RecordT]):
    """`parse` and `diagnose` are graph functions of a record, its seed, int64 [2], and its number in the source.

    Attributes:
        parse: Gives (features, labels), or with `partners` any tensors that those then combine.
        padding: How to pad them. Padding while stacking writes a large tensor once, and not twice.
        diagnose: Gives the reason why `parse` failed, as a scalar string that is empty if it cannot tell.
    """

    parse: Callable[[RecordT, tf.Tensor, tf.Tensor], Any]
    padding: Paddings
    diagnose: Callable[[RecordT, tf.Tensor, tf.Tensor], tf.Tensor]
    partners: Partners | None = None

    def stages(self, feed: Feed) -> Stages:
        reader, specs, partners = feed.source.reader(), [], self.partners
        if partners:
            feed = partners.fitted(feed)

        @traced_once
        def parse(record: RecordT, row: Rows) -> tf.Tensor:
            parsed = self.parse(record, row.seed, row.record)
            result, spec = as_variant((parsed, row) if partners else feed.completed(parsed, row))
            specs.append(spec)
            return result

        def batches() -> Dataset:
            results, spec = self._whole_steps(feed, reader, parse), specs[0]
            if partners:
                results, spec = partners.combined(feed, results, spec)
            else:
                results = results.map(lambda results, span: results)
            return stack_variants(results, spec, feed.batch_size, self.padding, feed.config.threads)

        def results_of(function: Callable[[RecordT, Rows], tf.Tensor]) -> Dataset:
            return _attempts(feed, reader, function).map(lambda attempts: attempts.result)

        stages: Stages = {
            "read": lambda: results_of(lambda record, row: as_variant(record)[0]),
            "parse": lambda: results_of(parse),
            "batch": batches,
        }
        return {name: without_autograph(build) for name, build in stages.items()}

    def _whole_steps(
        self, feed: Feed, reader: Reader, parse: Callable[[RecordT, Rows], tf.Tensor]
    ) -> Dataset:
        """Returns (results, span) for each batch, or one error in its place.

        With partners the results are of whole groups, and a bad record fails each batch that its group touches.
        `span` is int64 (first, count), the batch's own rows among them.
        """
        skips = feed.config.skip_bad_records
        following = feed.plan.following() if skips else None
        recovery = Recovery(
            reader, parse, lambda record, row: self.diagnose(record, row.seed, row.record), following
        )

        def whole(batch: Attempt, first_row: tf.Tensor, is_new: tf.Tensor | None = None) -> Dataset:
            def recovered() -> Dataset:
                rows = Dataset.from_tensor_slices((batch, ~batch.succeeded if is_new is None else is_new))
                return limited(
                    rows.flat_map(recovery.result).batch(tf.size(batch.succeeded, tf.int64), True), 1
                )

            results = tf.cond(tf.reduce_all(batch.succeeded), lambda: single(batch.result), recovered)
            span = tf.stack([first_row, batch.row.replica_batch_size[0]])
            return Dataset.zip((results, single(span)))

        batches = covering_batches(_attempts(feed, reader, parse), feed)
        return (mark_first_failures(batches) if skips else batches).flat_map(whole)


def _attempts(feed: Feed, reader: Reader, function: Callable[..., tf.Tensor]) -> Dataset:
    if feed.source.streams(feed.config.streaming):
        return attempted(streamed_runs(feed, reader), streamed_reader(reader), function, feed)
    runs = feed.rows(_ROWS_PER_FETCH).map(lambda rows: (rows, reader.fetch(rows.record)))
    return attempted(runs, reader, function, feed)

"""Parses a record at a time, in parallel, and names the one that fails.

A graph cannot catch an error. It can only drop the element that raised it. So records go through in runs, each
with its index in the run, and a run ends with a mark that cannot fail. An index that never arrives has failed.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from tfinput.pipeline.loop import Feed, Stages
from tfinput.pipeline.stacking import Paddings, stack_examples
from tfinput.pipeline.streaming import open_streamed, streamed_runs
from tfinput.plan.plan import Rows
from tfinput.sources.source import Reader
from tfinput.tensors import Example
from tfinput.tracing import not_inlined, without_autograph

Dataset: TypeAlias = tf.data.Dataset
Optional: TypeAlias = tf.experimental.Optional

_ROWS_A_RUN = 64
_UNREADABLE = "it is damaged or unreadable. Restore the file, or write it again."
_UNPARSED = "it could not be parsed. TensorFlow logs the reason as a warning, just above."


class _Attempt(NamedTuple):
    """One `place` in the run of `rows`. `example` is empty for the mark that ends the run."""

    place: tf.Tensor
    is_record: tf.Tensor
    example: Optional
    rows: Rows


@dataclasses.dataclass(frozen=True)
class RecordLoop:
    """`parse` and `diagnose` are graph functions of a record and its seed, int64 [2].

    Attributes:
        parse: Gives (features, labels).
        padding: How to pad them. Padding while stacking writes a large tensor once, and not twice.
        diagnose: Gives the reason why `parse` failed, as a scalar string that is empty if it cannot tell.
    """

    parse: Callable[[Any, tf.Tensor], Example]
    padding: Paddings
    diagnose: Callable[[Any, tf.Tensor], tf.Tensor]

    def stages(self, feed: Feed) -> Stages:
        size = feed.batch_size

        def parse_row(record: Any, row: Rows) -> tuple[tf.Tensor, Example]:
            return row.replica_batch_size, feed.completed(self.parse(record, row.seed), row)

        return {
            "read": lambda: self._each_record(feed, lambda record, row: record),
            "parse": lambda: self._each_record(feed, parse_row),
            "batch": lambda: stack_examples(self._each_record(feed, parse_row), size, self.padding),
        }

    @without_autograph
    def _each_record(self, feed: Feed, function: Callable[[Any, Rows], Any]) -> Dataset:
        """Returns `function(record, row)` for each of the worker's rows, in order."""
        reader, threads = feed.source.reader(), feed.config.threads
        read: Callable[[Any], Dataset]
        if feed.source.streams(feed.config.streaming):
            runs, read, readers = streamed_runs(feed, reader), open_streamed, None
        else:
            runs = feed.rows(_ROWS_A_RUN).map(lambda rows: (rows, reader.fetch(rows.record)))
            read, readers = reader.open, threads

        def marked_records(rows: Rows, handles: Any) -> Dataset:
            count = tf.size(rows.record, tf.int64)
            records = Dataset.from_tensor_slices((tf.range(count), handles)).interleave(
                lambda index, handle: read(handle).enumerate(index), readers or 1, num_parallel_calls=readers
            )
            blank = tf.nest.map_structure(_blank, records.element_spec[1])
            marked = records.concatenate(Dataset.from_tensors((count, blank)))
            return Dataset.zip((marked, Dataset.from_tensors((count, rows)).repeat()))

        # Parsing in the record's own dataset would be simpler, but tf.data inspects every op of a function each
        # time it starts a dataset, at a tenth of the host's time.
        def attempt(numbered: tuple[tf.Tensor, Any], run: tuple[tf.Tensor, Rows]) -> _Attempt:
            (index, record), (count, rows) = numbered, run
            specs = []

            def parsed() -> Optional:
                example = Optional.from_value(function(record, _row(rows, index)))
                specs.append(example.element_spec)
                return example

            is_record = index < count
            return _Attempt(
                index, is_record, tf.cond(is_record, parsed, lambda: Optional.empty(specs[0])), rows
            )

        def delivered(due: tf.Tensor, met: _Attempt) -> tuple[tf.Tensor, Dataset]:
            def error(index: tf.Tensor) -> Optional:
                with tf.control_dependencies([self._fail(reader, _row(met.rows, index))]):
                    return tf.identity(met.example)

            def after_errors() -> Dataset:
                own = Dataset.from_tensors(met.example).take(tf.cast(met.is_record, tf.int64))
                both = Dataset.range(due, met.place).map(error).concatenate(own)
                return both.map(lambda example: example.get_value())

            is_usual = met.is_record & tf.equal(met.place, due)
            items = tf.cond(
                is_usual, lambda: Dataset.from_tensors(met.example.get_value()), not_inlined(after_errors)
            )
            return (met.place + 1) * tf.cast(met.is_record, tf.int64), items

        attempts = runs.flat_map(marked_records).map(attempt, num_parallel_calls=2 * threads)
        return (
            attempts.ignore_errors(log_warning=True)
            .scan(np.int64(0), delivered)
            .flat_map(lambda items: items)
        )

    def _fail(self, reader: Reader, row: Rows) -> tf.Operation:
        """Raises when it runs, with the reason that a second look at the record gives."""
        record = reader.record(row.record)
        known = record.map(lambda record: self.diagnose(record, row.seed)).ignore_errors()
        reasons = (
            known.filter(lambda text: tf.not_equal(text, ""))
            .concatenate(record.map(lambda record: _UNPARSED))
            .concatenate(Dataset.from_tensors(_UNREADABLE))
        )
        message = tf.strings.join([reader.name(row.record), ": ", reasons.take(1).get_single_element()])
        return tf.debugging.Assert(row.record < 0, [message])


def _blank(spec: tf.TypeSpec) -> tf.Tensor:
    return tf.zeros([size or 0 for size in spec.shape], spec.dtype)


def _row(rows: Rows, index: tf.Tensor) -> Rows:
    return Rows(*(tf.gather(column, index) for column in rows))

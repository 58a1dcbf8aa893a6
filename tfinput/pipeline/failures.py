"""What becomes of a row whose record failed: a second try, and then a substitute or an error that names it."""

import dataclasses
from collections.abc import Callable
from typing import Generic, TypeAlias

import tensorflow as tf

from tfinput.datasets import single
from tfinput.pipeline.attempts import Attempt, RecordT
from tfinput.pipeline.rowwise import nothing
from tfinput.plan.plan import Rows
from tfinput.sources.source import Reader

Dataset: TypeAlias = tf.data.Dataset

# This many bad records in a row are no accident.
LONGEST_BAD_RUN = 64
_REMEMBERED = 100_000

_DAMAGED = "it is damaged. Restore the file, or write it again."
_UNPARSED = "it could not be parsed. TensorFlow logs the reason as a warning, just above."
_LONG_RUN = (
    f" The {LONGEST_BAD_RUN - 1} records after it are bad too, which is more than skip_bad_records skips."
)


@dataclasses.dataclass(frozen=True)
class Recovery(Generic[RecordT]):
    """Graph functions for the rare row that failed. None of this runs for the others.

    Attributes:
        parse: From a record and its row to the example, as a variant.
        diagnose: From the same to the reason why `parse` fails, or to an empty string.
        following: With `skip_bad_records`, from a row and a count to the next records of its group.
    """

    reader: Reader
    parse: Callable[[RecordT, Rows], tf.Tensor]
    diagnose: Callable[[RecordT, Rows], tf.Tensor]
    following: Callable[[Rows, int], tf.Tensor] | None

    def result(self, attempt: Attempt, is_new: tf.Tensor) -> Dataset:
        """Returns a dataset that yields the row's example, or raises. Only what `is_new` is logged."""
        row, record = attempt.row, self.reader.record(attempt.row.record)
        parsed = record.map(lambda record: self.parse(record, row))
        # Each of these starts only if those before it were empty.
        return (
            _only_if(attempt.succeeded, single(attempt.result))
            .concatenate(_only_if(is_new, parsed).ignore_errors(log_warning=True))
            .concatenate(_only_if(~is_new, parsed).ignore_errors())
            .concatenate(self._reason(record, row).flat_map(lambda *why: self._replaced(row, is_new, *why)))
            .take(1)
        )

    def _reason(self, record: Dataset, row: Rows) -> Dataset:
        """Returns a dataset of one (message, whether the fault is the record's own)."""
        own = record.map(lambda record: self.diagnose(record, row)).ignore_errors()
        unexplained = Dataset.zip((record, single(_UNPARSED))).map(lambda _, text: text)
        reasons = (
            own.filter(lambda text: tf.not_equal(text, ""))
            .concatenate(unexplained)
            .concatenate(single(_DAMAGED))
        )

        def choose_message(of_file: tf.Tensor, of_record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            is_own = tf.equal(of_file, "")
            return self.reader.name(row.record) + ": " + tf.where(is_own, of_record, of_file), is_own

        return Dataset.zip((self.reader.file_fault(self.reader.handle(row.record)), reasons.take(1))).map(
            choose_message
        )

    def _replaced(self, row: Rows, is_new: tf.Tensor, message: tf.Tensor, is_own: tf.Tensor) -> Dataset:
        if self.following is None:
            return single(message).map(_raise)

        def logged(result: tf.Tensor) -> tf.Tensor:
            def log() -> tf.Tensor:
                with tf.control_dependencies([tf.print("tfinput: skipped " + message)]):
                    return tf.identity(result)

            return tf.cond(is_new, log, lambda: result)

        others = _only_if(is_own, Dataset.from_tensor_slices(self.following(row, LONGEST_BAD_RUN - 1)))
        filler = row._replace(valid=tf.zeros_like(row.valid))
        numbered = others.flat_map(lambda number: self.reader.record(number).enumerate(number))
        parsed = numbered.map(
            lambda number, record: self.parse(record, filler._replace(record=number))
        ).ignore_errors()
        return parsed.map(logged).concatenate(single(message + tf.where(is_own, _LONG_RUN, "")).map(_raise))


def _only_if(condition: tf.Tensor, dataset: Dataset) -> Dataset:
    return dataset.take(-tf.cast(condition, tf.int64))


def _raise(message: tf.Tensor) -> tf.Tensor:
    with tf.control_dependencies([tf.debugging.Assert(tf.strings.length(message) < 0, [message])]):
        return nothing()


def mark_first_failures(batches: Dataset) -> Dataset:
    """Adds bool [B] to each (Attempts, first row): which rows failed on a record that had not failed before."""

    def remember(known: tf.Tensor, element: tuple[Attempt, tf.Tensor]) -> tuple[tf.Tensor, tuple]:
        batch, first_row = element

        def compare() -> tuple[tf.Tensor, tf.Tensor]:
            # A record's first place among the known ones and these rows tells whether it is new.
            numbers = tf.concat(
                [known, tf.where(batch.succeeded, tf.constant(-1, tf.int64), batch.row.record)], 0
            )
            distinct, index = tf.unique(numbers)
            places = tf.range(tf.size(numbers))
            firsts = tf.gather(tf.math.unsorted_segment_min(places, index, tf.size(distinct)), index)
            return distinct[-_REMEMBERED:], tf.equal(firsts, places)[tf.size(known) :]

        known, is_new = tf.cond(tf.reduce_all(batch.succeeded), lambda: (known, ~batch.succeeded), compare)
        return known, (batch, first_row, is_new)

    return batches.scan(tf.zeros([0], tf.int64), remember)

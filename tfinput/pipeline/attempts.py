"""Runs a function on records in parallel, and turns its failures into values.

A graph cannot catch an error. It can only drop the element that raised it. So records go through in short runs,
each with its place in the run, and a run ends with a mark that cannot fail. A place that never arrives has failed.

One thread keeps the order, and bounds what many cores can do. So it calls no function for a single record.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import tensorflow as tf

from tfinput.datasets import single, tried
from tfinput.plan.plan import Rows

Dataset: TypeAlias = tf.data.Dataset
Optional: TypeAlias = tf.experimental.Optional
HandleT = TypeVar("HandleT")
RecordT = TypeVar("RecordT")

ROWS_PER_RUN = 8


class Attempt(NamedTuple):
    """One row's outcome, or those of a batch of rows.

    `result` is one variant, so it batches without a copy of what it holds. It means nothing unless `succeeded`.
    """

    row: Rows
    succeeded: tf.Tensor
    result: tf.Tensor


class _Run(NamedTuple):
    """`rows` are always ROWS_PER_RUN, so that runs batch. The first `count` are real, and the mark's place is that."""

    rows: Rows
    count: tf.Tensor


def attempted(
    rows_and_handles: Dataset,
    read: Callable[[HandleT], Dataset],
    function: Callable[[RecordT, Rows], tf.Tensor],
    threads: int,
    readers: int | None,
) -> Dataset:
    """Returns an Attempt of `function(what was read, row)` for each row.

    Args:
        rows_and_handles: Of (Rows, handles), which lead with one size.
        read: From a handle to a dataset, of which the first result counts.
        function: A graph function that gives a value `as_variant`.
        threads, readers: How many records go through `function` at once, and how many runs through `read`.
    """

    def marked_records(rows: Rows, handles: HandleT) -> Dataset:
        count = tf.size(rows.record, tf.int64)
        records = Dataset.from_tensor_slices((tf.range(count), handles)).flat_map(
            lambda place, handle: tried(read(handle), place)
        )
        mark = count, tf.nest.map_structure(_blank, records.element_spec[1])
        run = _Run(_at(rows, tf.minimum(np.arange(ROWS_PER_RUN), count - 1)), count)
        return Dataset.zip((records.concatenate(single(mark)), single(run).repeat()))

    # Calling it in the run's own dataset would be simpler, but tf.data inspects every op of a function each
    # time it starts a dataset.
    def attempt(placed: tuple[tf.Tensor, RecordT], run: _Run) -> tuple[tf.Tensor, tf.Tensor, _Run]:
        place, record = placed
        return place, tf.cond(place < run.count, lambda: function(record, _at(run.rows, place)), nothing), run

    # A block longer than any run keeps the order when records are missing.
    records = rows_and_handles.rebatch(ROWS_PER_RUN).interleave(
        marked_records, readers or 1, ROWS_PER_RUN + 2, num_parallel_calls=readers
    )
    arrivals = records.map(attempt, num_parallel_calls=2 * threads).ignore_errors()
    return arrivals.batch(ROWS_PER_RUN + 1).scan(np.zeros(1, np.int64), _with_failures).unbatch()


def _with_failures(due: tf.Tensor, arrived: tuple[tf.Tensor, tf.Tensor, _Run]) -> tuple[tf.Tensor, Attempt]:
    """Takes the place, [1], that should arrive next. Returns the one due after these, and the Attempts up to it."""
    places, results, runs = arrived
    dues, last_due = tf.split(tf.concat([due, (places + 1) % (runs.count + 1)], 0), [-1, 1])
    # An arrival settles its own place, and those of its run that it skipped.
    ends, every_place = tf.minimum(places + 1, runs.count), np.arange(ROWS_PER_RUN)
    settled = tf.where((every_place >= dues[:, None]) & (every_place < ends[:, None]))
    arrival, place = tf.unstack(settled, axis=1)
    succeeded = tf.equal(place, tf.gather(places, arrival))
    rows = Rows(*(tf.gather_nd(column, settled) for column in runs.rows))
    return last_due, Attempt(rows, succeeded, tf.gather(results, arrival))


def _at(rows: Rows, places: tf.Tensor) -> Rows:
    return Rows(*(tf.gather(column, places) for column in rows))


def as_variant(value: object) -> tuple[tf.Tensor, tf.OptionalSpec]:
    """Returns any structure of tensors as one scalar, an Optional's variant, and the spec that `from_variant` needs."""
    optional = Optional.from_value(value)
    return tf.ensure_shape(tf.nest.flatten(optional, expand_composites=True)[0], []), tf.OptionalSpec(
        optional.element_spec
    )


def from_variant(variant: tf.Tensor, spec: tf.OptionalSpec) -> Any:
    return tf.nest.pack_sequence_as(spec, [variant], expand_composites=True).get_value()


def nothing() -> tf.Tensor:
    return tf.raw_ops.OptionalNone()


def _blank(spec: tf.TypeSpec) -> tf.Tensor:
    return tf.zeros([size or 0 for size in spec.shape], spec.dtype)

"""Runs a function on records in parallel, and turns its failures into values.

A graph cannot catch an error. It can only drop the element that raised it. So records go through in runs, each
with its place in the run, and a run ends with a mark that cannot fail. A place that never arrives has failed.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from tfinput.datasets import single, tried
from tfinput.plan.plan import Rows

Dataset: TypeAlias = tf.data.Dataset
Optional: TypeAlias = tf.experimental.Optional


class Attempt(NamedTuple):
    """One row's outcome, or those of a batch of rows.

    `result` is `packed`, so it batches without a copy of what it holds. It is `nothing` unless `succeeded`.
    """

    row: Rows
    succeeded: tf.Tensor
    result: tf.Tensor


def attempted(
    runs: Dataset,
    read: Callable[[Any], Dataset],
    function: Callable[[Any, Rows], tf.Tensor],
    threads: int,
    readers: int | None,
) -> Dataset:
    """Returns an Attempt of `function(what was read, row)` for each row.

    Args:
        runs: Of (Rows, handles), which lead with one size.
        read: From a handle to a dataset, of which the first result counts.
        function: A graph function that gives a `packed` value.
        threads, readers: How many records go through `function` at once, and how many through `read`.
    """

    def marked_records(rows: Rows, handles: Any) -> Dataset:
        count = tf.size(rows.record, tf.int64)
        records = Dataset.from_tensor_slices((tf.range(count), handles)).interleave(
            lambda place, handle: tried(read(handle), place), readers or 1, num_parallel_calls=readers
        )
        mark = count, tf.nest.map_structure(_blank, records.element_spec[1])
        return Dataset.zip((records.concatenate(single(mark)), single(rows).repeat()))

    # Calling it in the record's own dataset would be simpler, but tf.data inspects every op of a function each
    # time it starts a dataset, at a tenth of the host's time.
    def attempt(placed: tuple[tf.Tensor, Any], rows: Rows) -> tuple[tf.Tensor, tf.Tensor, Rows]:
        place, record = placed

        def result() -> tf.Tensor:
            return function(record, Rows(*(tf.gather(column, place) for column in rows)))

        return place, tf.cond(place < tf.size(rows.record, tf.int64), result, nothing), rows

    def with_failures(
        due: tf.Tensor, arrived: tuple[tf.Tensor, tf.Tensor, Rows]
    ) -> tuple[tf.Tensor, Dataset]:
        """Takes the place that should arrive next. Returns the one after, and the Attempts up to this arrival."""
        place, result, rows = arrived
        count = tf.size(rows.record, tf.int64)
        places = tf.range(due, tf.minimum(place + 1, count))
        succeeded = tf.equal(places, place)
        results = tf.gather([nothing(), result], tf.cast(succeeded, tf.int32))
        attempts = Attempt(Rows(*(tf.gather(column, places) for column in rows)), succeeded, results)
        return (place + 1) % (count + 1), Dataset.from_tensor_slices(attempts)

    arrivals = runs.flat_map(marked_records).map(attempt, num_parallel_calls=2 * threads).ignore_errors()
    return arrivals.scan(np.int64(0), with_failures).flat_map(lambda attempts: attempts)


def packed(value: Any) -> tuple[tf.Tensor, Any]:
    """Returns any structure of tensors as one scalar, an Optional's variant, and the spec that `unpacked` needs."""
    optional = Optional.from_value(value)
    return tf.ensure_shape(tf.nest.flatten(optional, expand_composites=True)[0], []), optional.element_spec


def unpacked(variant: tf.Tensor, spec: Any) -> Any:
    return tf.nest.pack_sequence_as(tf.OptionalSpec(spec), [variant], expand_composites=True).get_value()


def nothing() -> tf.Tensor:
    return tf.raw_ops.OptionalNone()


def _blank(spec: tf.TypeSpec) -> tf.Tensor:
    return tf.zeros([size or 0 for size in spec.shape], spec.dtype)

"""One pass over all records, to gather facts about them."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfinput.sources.cache import Arrays
from tfinput.sources.tfrecord.records import Records
from tfinput.tensors import Tensors
from tfinput.tracing import without_autograph

_RECORDS_PER_BATCH = 256

FactsOf = Callable[[tf.Tensor, tf.Tensor], Tensors]


def survey(
    source: Records, facts_of: FactsOf, numbers: np.ndarray | None = None
) -> tuple[Arrays, np.ndarray]:
    """Runs `facts_of(number, record)` on all records, or on those of `numbers`.

    Returns:
        The facts, each key joined along its first axis, and the numbers of the records that are damaged or
        on which it failed. The facts are in no fixed order, and have no keys if no record gave any.
    """
    reader = source.reader()

    @without_autograph
    def of_file(file: tf.Tensor, first: tf.Tensor, count: tf.Tensor) -> tf.data.Dataset:
        assert reader.sequence
        return reader.sequence(file, tf.zeros_like(first), count).enumerate(first)

    def by_number(numbers: np.ndarray) -> list[tuple[np.ndarray, Arrays]]:
        one = without_autograph(lambda number: reader.record(number).enumerate(number))
        return _gather(tf.data.Dataset.from_tensor_slices(numbers).flat_map(one), facts_of)

    # To find a record in a compressed or remote file costs about as much as reading that file.
    if numbers is None or (source.streams(None) and len(numbers) > len(source.paths)):
        files = np.arange(len(source.paths)), source.firsts[:-1], np.diff(source.firsts)
        records = tf.data.Dataset.from_tensor_slices(files).flat_map(of_file)
        if numbers is None:
            numbers = np.arange(len(source))
        else:
            is_wanted = tf.constant(np.isin(np.arange(len(source)), numbers))
            records = records.filter(without_autograph(lambda number, _: tf.gather(is_wanted, number)))
        parts = _gather(records, facts_of)
        # Reading in sequence gives up a file at its first damaged record.
        if (missed := _lacking(numbers, parts)).size:
            parts += by_number(missed)
    else:
        parts = by_number(numbers)
    facts = {key: np.concatenate([part[key] for _, part in parts]) for key in (parts[0][1] if parts else ())}
    return facts, _lacking(numbers, parts)


def _gather(records: tf.data.Dataset, facts_of: FactsOf) -> list[tuple[np.ndarray, Arrays]]:
    facts = records.map(without_autograph(lambda number, record: (number, facts_of(number, record))), 2)
    batches = facts.ignore_errors().ragged_batch(_RECORDS_PER_BATCH)
    joined = without_autograph(lambda numbers, batch: (numbers, tf.nest.map_structure(_joined, batch)))
    return list(batches.map(joined).as_numpy_iterator())


def _lacking(numbers: np.ndarray, parts: list[tuple[np.ndarray, Arrays]]) -> np.ndarray:
    return np.setdiff1d(numbers, np.concatenate([numbers[:0], *(found for found, _ in parts)]))


def _joined(rows: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
    return rows.values if isinstance(rows, tf.RaggedTensor) else tf.reshape(rows, [-1, *rows.shape[2:]])

"""One pass over all records, to gather facts about them."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfinput.errors import DataError
from tfinput.sources.cache import Arrays
from tfinput.sources.tfrecord.records import Records

_RECORDS_A_BATCH = 256


def survey(source: Records, facts_of: Callable[[tf.Tensor, tf.Tensor], dict[str, tf.Tensor]]) -> Arrays:
    """Returns `facts_of(record number, record)` for all records, each key joined along its first axis."""

    def numbered(path: tf.Tensor, compression: tf.Tensor, first: tf.Tensor) -> tf.data.Dataset:
        return tf.data.TFRecordDataset(path, compression).enumerate(first)

    files = (source.paths, [file.compression for file in source.files], source.firsts[:-1])
    records = tf.data.Dataset.from_tensor_slices(files).flat_map(numbered)
    facts = records.map(lambda number, record: (number, facts_of(number, record)), num_parallel_calls=2)
    # A record that fails leaves a gap in the numbers, by which it can be named.
    batches = facts.ignore_errors(log_warning=True).ragged_batch(_RECORDS_A_BATCH)
    parts = list(
        batches.map(
            lambda numbers, batch: (numbers, tf.nest.map_structure(_joined, batch))
        ).as_numpy_iterator()
    )
    missing = np.setdiff1d(np.arange(len(source)), np.concatenate([[], *(numbers for numbers, _ in parts)]))
    if missing.size:
        file = np.searchsorted(source.firsts, missing[0], "right") - 1
        raise DataError(
            f"{source.paths[file]}: record {missing[0] - source.firsts[file]} is damaged or could not be parsed. "
            "TensorFlow logs the reason as a warning, just above."
        )
    if not parts:
        raise DataError(f"{', '.join(source.paths)}: there are no records.")
    return {key: np.concatenate([batch[key] for _, batch in parts]) for key in parts[0][1]}


def _joined(rows: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
    return rows.values if isinstance(rows, tf.RaggedTensor) else tf.reshape(rows, [-1, *rows.shape[2:]])

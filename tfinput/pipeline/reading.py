"""Reads and parses the records of a plan, by offset or as a stream, and names the one that fails."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from tfinput.errors import ConfigError
from tfinput.pipeline.config import StreamConfig
from tfinput.pipeline.files import is_remote
from tfinput.pipeline.order import STREAMING, key_for, permute
from tfinput.pipeline.plan import Plan, Rows, Worker
from tfinput.pipeline.records import Records
from tfinput.pipeline.schedule import RampSchedule

Dataset: TypeAlias = tf.data.Dataset

_ROWS_A_CALL = 64
# Fixed, because the order of a shuffled stream depends on it.
_STREAMED_FILES = 8
_UNREADABLE = "it is damaged or unreadable. Restore the file, or write it again."
_UNPARSED = "it could not be parsed. TensorFlow logs the reason as a warning, just above."


class Place(NamedTuple):
    """A record's file and number in it, and its byte offset or, in a stream, its bytes."""

    file: tf.Tensor
    number: tf.Tensor
    handle: tf.Tensor


def streams(source: Records, config: StreamConfig) -> bool:
    if config.streaming is False and source.compressed:
        raise ConfigError(
            "Compressed records cannot be read by offset. Remove streaming: false, or inflate them."
        )
    if config.streaming is None:
        return source.compressed or any(map(is_remote, source.paths))
    return config.streaming


def parsed_records(
    source: Records,
    plan: Plan,
    worker: Worker,
    start_step: int,
    config: StreamConfig,
    parse: Callable[[tf.Tensor, Rows], Any],
    diagnose: Callable[[tf.Tensor], tf.Tensor],
) -> Dataset:
    """Returns `parse(record, row)` for each of the worker's rows, in order."""
    if streams(source, config):
        places, read = _streamed(source, plan, worker, start_step, config), _already_read
    else:
        places, read = _by_offset(source, plan, worker, start_step), _read_at_offset

    def one_example(row: Rows, place: Place) -> Dataset:
        # A graph cannot catch an error. Dropping it leaves a gap, which the failure that names it fills.
        example = read(place).map(lambda record: parse(record, row)).ignore_errors(log_warning=True)

        def failure(place: Place) -> Dataset:
            reasons = read(place).ignore_errors().map(lambda record: _reason(record, diagnose))
            reason = reasons.concatenate(Dataset.from_tensors(_UNREADABLE))
            return reason.map(lambda text: _fail(place, text, example.element_spec))

        return example.concatenate(Dataset.from_tensors((place,)).flat_map(failure)).take(1)

    return places.interleave(one_example, cycle_length=2 * config.threads, num_parallel_calls=config.threads)


def _reason(record: tf.Tensor, diagnose: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    known = (
        Dataset.from_tensors(record).map(diagnose).ignore_errors().filter(lambda text: tf.not_equal(text, ""))
    )
    return known.concatenate(Dataset.from_tensors(_UNPARSED)).take(1).get_single_element()


def _fail(place: Place, reason: tf.Tensor, spec: Any) -> Any:
    """Raises when it runs. It returns tensors of `spec` only so that it can stand in for an element."""
    message = tf.strings.join([place.file, ": record ", tf.strings.as_string(place.number), ": ", reason])
    with tf.control_dependencies([tf.debugging.Assert(place.number < 0, [message])]):
        # Casting an unknown rank down to the spec keeps the optimiser from folding this into constants.
        return tf.nest.map_structure(
            lambda leaf: tf.ensure_shape(tf.io.parse_tensor(tf.identity(message), leaf.dtype), leaf.shape),
            spec,
        )


def _by_offset(source: Records, plan: Plan, worker: Worker, start_step: int) -> Dataset:
    paths, firsts = tf.constant(source.paths), tf.constant(source.firsts)
    offsets = tf.constant(np.concatenate([file.offsets for file in source.files]))

    def place(rows: Rows) -> Dataset:
        file = tf.searchsorted(firsts, rows.record, side="right") - 1
        number = rows.record - tf.gather(firsts, file)
        return Dataset.from_tensor_slices(
            (rows, Place(tf.gather(paths, file), number, tf.gather(offsets, rows.record)))
        )

    return plan.rows(worker, start_step, about=_ROWS_A_CALL).map(lambda rows: (rows,)).flat_map(place)


def _read_at_offset(place: Place) -> Dataset:
    onward = tf.raw_ops.TFRecordDatasetV2(
        filenames=place.file, compression_type="", buffer_size=0, byte_offsets=place.handle
    )
    return tf.data.experimental.from_variant(onward, tf.TensorSpec([], tf.string)).take(1)


def _already_read(place: Place) -> Dataset:
    return Dataset.from_tensors(place.handle)


def _streamed(source: Records, plan: Plan, worker: Worker, start_step: int, config: StreamConfig) -> Dataset:
    """Every worker reads the whole stream and keeps its own rows, so all of them agree on it."""
    if config.service or not (plan.order.is_plain and isinstance(plan.schedule, RampSchedule)):
        raise ConfigError(
            "The tf.data service, grouped batches and weighted sampling read records by offset, and these are "
            "streamed. Inflate compressed records, and set streaming: false."
        )
    epoch, done = divmod(plan.schedule.position(start_step), len(source))
    epochs = Dataset.counter(epoch).flat_map(lambda epoch: _one_epoch(source, epoch, plan.shuffle, config))
    rows = plan.rows(worker, start_step, about=_ROWS_A_CALL, of_all=True).unbatch()
    return Dataset.zip((rows, epochs.skip(done))).filter(lambda row, place: row.own)


def _one_epoch(source: Records, epoch: tf.Tensor, shuffle: bool, config: StreamConfig) -> Dataset:
    def read_file(number: tf.Tensor) -> Dataset:
        path = tf.gather(source.paths, number)
        records = tf.data.TFRecordDataset(
            path, tf.gather([file.compression for file in source.files], number)
        )
        read = records.ignore_errors(log_warning=True).map(lambda record: (True, record))
        marked = read.concatenate(Dataset.from_tensors((False, ""))).take(
            tf.gather(np.diff(source.firsts), number)
        )
        return marked.enumerate().map(lambda index, item: _checked(Place(path, index, item[1]), item[0]))

    numbers = tf.range(len(source.files), dtype=tf.int64)
    if not shuffle:
        return Dataset.from_tensor_slices(numbers).flat_map(read_file)
    key, ones = key_for(config.seed, STREAMING), tf.ones_like(numbers)
    files = Dataset.from_tensor_slices(permute(numbers, ones * len(source.files), key, ones * epoch))
    places = files.interleave(
        read_file, _STREAMED_FILES, num_parallel_calls=min(config.threads, _STREAMED_FILES)
    )
    # Dataset.shuffle would mix in the global seed of tf.random.set_seed.
    shuffled = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(places),
        buffer_size=config.shuffle_buffer,
        seed=key | 1,
        seed2=epoch,
        reshuffle_each_iteration=False,
        output_types=[leaf.dtype for leaf in places.element_spec],
        output_shapes=[leaf.shape for leaf in places.element_spec],
    )
    return tf.data.experimental.from_variant(shuffled, places.element_spec)


def _checked(place: Place, readable: tf.Tensor) -> Place:
    spec = tf.TensorSpec([], tf.string)
    return place._replace(
        handle=tf.cond(readable, lambda: place.handle, lambda: _fail(place, _UNREADABLE, spec))
    )

"""Reads and parses the records of a plan, by offset or as a stream, and names the one that fails."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import tensorflow as tf

from tfinput.errors import ConfigError
from tfinput.pipeline.config import StreamConfig
from tfinput.plan.order import STREAMING, key_for, permute
from tfinput.plan.plan import Plan, Rows, Worker
from tfinput.plan.schedule import RampSchedule
from tfinput.sources.files import is_remote
from tfinput.sources.tfrecord.records import Records
from tfinput.tracing import not_inlined, without_autograph

Dataset: TypeAlias = tf.data.Dataset
Optional: TypeAlias = tf.experimental.Optional
T = TypeVar("T")

_ROWS_A_RUN = 64
# A streamed run holds its records' bytes.
_STREAMED_ROWS_A_RUN = 16
# Fixed, because the order of a shuffled stream depends on it.
_STREAMED_FILES = 8
_UNREADABLE = "it is damaged or unreadable. Restore the file, or write it again."
_UNPARSED = "it could not be parsed. TensorFlow logs the reason as a warning, just above."


class Place(NamedTuple):
    """A record's file and number in it, and its byte offset or, in a stream, its bytes.

    `readable` is false where a stream already knows that the record is damaged.
    """

    file: tf.Tensor
    number: tf.Tensor
    handle: tf.Tensor
    readable: tf.Tensor


class _Attempt(NamedTuple):
    """A turn in a run, with the run's `places`. `example` is empty for the mark that ends the run."""

    turn: tf.Tensor
    is_record: tf.Tensor
    example: Optional
    places: Place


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
        runs, read, readers = _streamed(source, plan, worker, start_step, config), _already_read, None
    else:
        runs, read, readers = _by_offset(source, plan, worker, start_step), _read_at_offset, config.threads

    # A graph cannot catch an error, only drop the element. So records take numbered turns in a run, which
    # ends with a mark that cannot fail, and a turn that goes missing names the failure.
    @without_autograph
    def turns_of(rows: Rows, places: Place) -> Dataset:
        count = tf.size(places.number, tf.int64)
        records = Dataset.from_tensor_slices((tf.range(count), places)).interleave(
            without_autograph(lambda turn, place: Dataset.zip((Dataset.from_tensors(turn), read(place)))),
            cycle_length=readers or 1,
            num_parallel_calls=readers,
        )
        marked = records.concatenate(Dataset.from_tensors((count, "")))
        return Dataset.zip((marked, Dataset.from_tensors((count, rows, places)).repeat()))

    # Parsing in the record's own dataset would be simpler, but tf.data inspects every op of a function each
    # time it starts a dataset, at a tenth of the host's time.
    @without_autograph
    def attempt(turn_and_record: tuple[tf.Tensor, tf.Tensor], run: tuple[tf.Tensor, Rows, Place]) -> _Attempt:
        (turn, record), (count, rows, places) = turn_and_record, run
        specs = []

        def parsed() -> Optional:
            example = Optional.from_value(parse(record, _row(rows, turn)))
            specs.append(example.element_spec)
            return example

        is_record = turn < count
        example = tf.cond(is_record, parsed, lambda: Optional.empty(specs[0]))
        return _Attempt(turn, is_record, example, places)

    @without_autograph
    def delivered(due: tf.Tensor, met: _Attempt) -> tuple[tf.Tensor, Dataset]:
        """Returns the turn that is due next, and what this one yields. A scan that raised would lose count."""

        @without_autograph
        def error(turn: tf.Tensor) -> Optional:
            with tf.control_dependencies([_fail(_row(met.places, turn), read, diagnose)]):
                return tf.identity(met.example)

        def after_errors() -> Dataset:
            # One error for each missing turn, so that a caller who carries on loses no other record.
            own = Dataset.from_tensors(met.example).take(tf.cast(met.is_record, tf.int64))
            both = Dataset.range(due, met.turn).map(error).concatenate(own)
            return both.map(without_autograph(lambda example: example.get_value()))

        is_usual = met.is_record & tf.equal(met.turn, due)
        items = tf.cond(
            is_usual, lambda: Dataset.from_tensors(met.example.get_value()), not_inlined(after_errors)
        )
        return (met.turn + 1) * tf.cast(met.is_record, tf.int64), items

    attempts = runs.flat_map(turns_of).map(attempt, num_parallel_calls=2 * config.threads)
    deliveries = attempts.ignore_errors(log_warning=True).scan(np.int64(0), delivered)
    return deliveries.flat_map(without_autograph(lambda items: items))


def _row(run: T, turn: tf.Tensor) -> T:
    return tf.nest.map_structure(lambda column: tf.gather(column, turn), run)


def _fail(
    place: Place, read: Callable[[Place], Dataset], diagnose: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Operation:
    """Raises when it runs, with the reason that a second look at the record gives."""
    known = read(place).map(diagnose).ignore_errors().filter(lambda text: tf.not_equal(text, ""))
    reasons = known.concatenate(read(place).map(lambda record: _UNPARSED)).concatenate(
        Dataset.from_tensors(_UNREADABLE)
    )
    number, reason = tf.strings.as_string(place.number), reasons.take(1).get_single_element()
    message = tf.strings.join([place.file, ": record ", number, ": ", reason])
    return tf.debugging.Assert(place.number < 0, [message])


@without_autograph
def _by_offset(source: Records, plan: Plan, worker: Worker, start_step: int) -> Dataset:
    paths, firsts = tf.constant(source.paths), tf.constant(source.firsts)
    offsets = tf.constant(np.concatenate([file.offsets for file in source.files]))

    def placed(rows: Rows) -> tuple[Rows, Place]:
        file = tf.searchsorted(firsts, rows.record, side="right") - 1
        number = rows.record - tf.gather(firsts, file)
        return rows, Place(tf.gather(paths, file), number, tf.gather(offsets, rows.record), number >= 0)

    return plan.rows(worker, start_step, about=_ROWS_A_RUN).map(placed)


def _read_at_offset(place: Place) -> Dataset:
    onward = tf.raw_ops.TFRecordDatasetV2(
        filenames=place.file, compression_type="", buffer_size=0, byte_offsets=place.handle
    )
    return (
        tf.data.experimental.from_variant(onward, tf.TensorSpec([], tf.string))
        .take(1)
        .ignore_errors(log_warning=True)
    )


def _already_read(place: Place) -> Dataset:
    return Dataset.from_tensors(place.handle).take(tf.cast(place.readable, tf.int64))


@without_autograph
def _streamed(source: Records, plan: Plan, worker: Worker, start_step: int, config: StreamConfig) -> Dataset:
    """Every worker reads the whole stream and keeps its own rows, so all of them agree on it."""
    if config.service or not (plan.order.is_plain and isinstance(plan.schedule, RampSchedule)):
        raise ConfigError(
            "The tf.data service, grouped batches and weighted sampling read records by offset, and these are "
            "streamed. Inflate compressed records, and set streaming: false."
        )
    epoch, done = divmod(plan.schedule.position(start_step), len(source))
    epochs = Dataset.counter(epoch).flat_map(lambda epoch: _one_epoch(source, epoch, plan.shuffle, config))
    rows = plan.rows(worker, start_step, about=_ROWS_A_RUN, of_all=True).unbatch()
    own = Dataset.zip((rows, epochs.skip(done))).filter(lambda row, place: row.own)
    return own.batch(_STREAMED_ROWS_A_RUN)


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
        return marked.enumerate().map(lambda index, item: Place(path, index, item[1], item[0]))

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

"""`streaming: blocks`: one order for any number of workers, each of which reads only its own part of the data.

Each epoch lays the blocks end to end in a fresh order, and cuts that line into one piece for each lane. A step
takes equally many records from every lane, lane after lane, so a worker's rows are those of its own lanes. A
piece is as long as its lane has rows in that epoch, which makes an epoch every record once.
"""

from typing import TypeAlias

import numpy as np
import tensorflow as tf

from tfinput.datasets import single
from tfinput.errors import ConfigError
from tfinput.pipeline.loop import Feed
from tfinput.pipeline.stacking import stack_varying
from tfinput.pipeline.streaming.records import Streamed, consecutive
from tfinput.plan.order import BLOCKS, WINDOWS, key_for, permute
from tfinput.plan.schedule import RampSchedule
from tfinput.sources.source import READ_AHEAD_BYTES, Reader
from tfinput.sources.tfrecord.records import Records

Dataset: TypeAlias = tf.data.Dataset

_MOST_DEFAULT_LANES = 64
_ENDLESS = 2**62


def blocks_of(source: Records, block_bytes: int) -> np.ndarray:
    """Returns int64 [blocks, 3]: file, first record in it, and count. A file is cut into parts of equal size."""
    blocks = []
    for number, file in enumerate(source.files):
        # Compressed data can only be read from its start.
        part_bytes = np.inf if file.compression else file.size / max(np.ceil(file.size / block_bytes), 1)
        firsts = np.unique(file.offsets // part_bytes, return_index=True)[1]
        blocks.append(
            np.stack([np.full_like(firsts, number), firsts, np.diff(firsts, append=len(file))], axis=1)
        )
    return np.concatenate(blocks).astype(np.int64)


class Lanes:
    def __init__(self, feed: Feed, reader: Reader, schedule: RampSchedule) -> None:
        assert isinstance(feed.source, Records)
        self._feed, self._reader, self._schedule = feed, reader, schedule
        self._count = _lane_count(feed, int(np.gcd.reduce(schedule.batch_sizes)))
        blocks = blocks_of(feed.source, feed.config.block_bytes)
        self._blocks = tf.constant(blocks)
        # A lane's window is at most a block, so that small blocks also keep the memory and a restart small.
        self._window = max(min(feed.config.shuffle_buffer // self._count, len(feed.source) // len(blocks)), 1)
        # Places in a lane, which moves on by a batch's size over the number of lanes at each step.
        left = feed.plan.steps_from(feed.start_step)
        self._start = schedule.position(feed.start_step) // self._count
        self._end = _ENDLESS if left is None else schedule.position(feed.start_step + left) // self._count

    def records(self) -> Dataset:
        """Returns the worker's Streamed records, in the order of its rows."""
        feed, own = self._feed, self._count // self._feed.worker.count
        lanes = Dataset.range(feed.worker.number * own, (feed.worker.number + 1) * own)
        # A round is one record of each lane. A step is some rounds, turned to go lane after lane.
        rounds = lanes.interleave(self._lane, cycle_length=own).batch(own, drop_remainder=True)
        by_step = _by_step(
            rounds, self._schedule.first_steps, self._schedule.batch_sizes // self._count, feed.start_step
        )
        turned = by_step.map(
            lambda step: Streamed(*(tf.reshape(tf.transpose(field), [-1]) for field in step))
        )
        return turned.unbatch()

    def _lane(self, lane: tf.Tensor) -> Dataset:
        size = len(self._feed.source)
        epochs = Dataset.range(
            self._start * self._count // size, min(self._end * self._count // size + 1, _ENDLESS)
        )
        # Fetching a window ahead also gives each lane a thread of its own.
        return epochs.flat_map(lambda epoch: self._windows(lane, epoch)).prefetch(1).unbatch()

    def _rows_before(self, position: tf.Tensor) -> tf.Tensor:
        """Returns int64 [lanes]: how many of the stream's rows before `position` are each lane's."""
        _, first, size = self._schedule.around(position[None])
        part = size // self._count
        within = position - first - part * tf.range(self._count, dtype=tf.int64)
        return first // self._count + tf.minimum(tf.maximum(within, 0), part)

    def _windows(self, lane: tf.Tensor, epoch: tf.Tensor) -> Dataset:
        """Returns the shuffled windows of one lane's piece of an epoch, as far as the stream needs them."""
        window, seed = self._window, self._feed.config.seed
        before, after = (self._rows_before(each * len(self._feed.source)) for each in (epoch, epoch + 1))
        length, place = tf.gather(after - before, lane), tf.gather(before, lane)
        piece = tf.gather(tf.cumsum(after - before, exclusive=True), lane)
        # Within the piece: where the stream starts, and the whole windows that hold what it needs.
        done = tf.maximum(self._start - place, 0)
        first = done // window * window
        end = tf.minimum((self._end - place + window - 1) // window * window, length)

        def shuffled(start: tf.Tensor, records: Streamed) -> Streamed:
            order = _permutation(
                tf.size(records.number, tf.int64),
                key_for(seed, WINDOWS),
                (place + start) * self._count + lane,
            )
            return Streamed(*(tf.gather(field, order[tf.maximum(done - start, 0) :]) for field in records))

        records = self._line(epoch, piece + first, piece + end)
        return Dataset.zip((Dataset.range(first, end, window), records.batch(window))).map(shuffled)

    def _line(self, epoch: tf.Tensor, first: tf.Tensor, end: tf.Tensor) -> Dataset:
        """Returns the records from `first` to `end` of an epoch's blocks, laid end to end."""
        config = self._feed.config
        order = _permutation(
            tf.constant(self._blocks.shape[0], tf.int64), key_for(config.seed, BLOCKS), epoch
        )
        files, firsts, counts = tf.unstack(tf.gather(self._blocks, order), axis=1)
        starts = tf.cumsum(counts, exclusive=True)
        low, high = tf.maximum(starts, first), tf.minimum(starts + counts, end)
        parts = tf.boolean_mask(tf.stack([files, firsts + low - starts, high - low], axis=1), high > low)
        read_ahead = min(config.block_bytes // 16, READ_AHEAD_BYTES)
        return Dataset.from_tensor_slices(parts).flat_map(
            lambda part: consecutive(self._feed, self._reader, part[0], part[1], part[2], read_ahead)
        )


def _lane_count(feed: Feed, common_divisor: int) -> int:
    # Partners come from one lane, so each lane gives a step whole groups of them.
    groups = common_divisor // feed.partner_group
    fitting = [count for count in range(1, _MOST_DEFAULT_LANES + 1) if groups % count == 0]
    count = feed.config.lanes or fitting[-1]
    if common_divisor % count:
        raise ConfigError(f"lanes ({count}) must divide every batch size. Set it to one of {fitting}.")
    if count % feed.worker.count:
        raise ConfigError(
            f"{feed.worker.count} workers cannot split {count} lanes evenly. Set lanes to a multiple of every "
            "number of workers that the run will have. That changes the order."
            + (
                " A lane holds whole groups of partners, so lower partner_group too."
                if feed.partner_group > 1
                else ""
            )
        )
    return count


def _permutation(size: tf.Tensor, key: int, salt: tf.Tensor) -> tf.Tensor:
    index = tf.range(size)
    return permute(index, tf.fill([size], size), key, tf.fill([size], salt))


def _by_step(rounds: Dataset, steps: np.ndarray, sizes: np.ndarray, start_step: int) -> Dataset:
    """Batches by `sizes[i]` from `steps[i]` on, where the rounds begin at `start_step`."""
    if len(sizes) == 1:
        return rounds.batch(sizes[0])
    spans = np.diff(np.maximum(steps, start_step)) * sizes[:-1]
    each = Dataset.from_tensor_slices((sizes, np.append(spans, -1)))
    sized = Dataset.zip((each.flat_map(lambda size, count: single(size).repeat(count)), rounds))
    return stack_varying(sized, lambda size, _: size).map(lambda _, step: step)

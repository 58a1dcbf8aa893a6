"""Which span of which stream each step's batch is. Any step is found without walking to it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.plan.order import GROUPS, key_for, permute


class Span(NamedTuple):
    """For each of k steps, int64 [k]: its group, its first position in that group's stream, and its rows."""

    group: tf.Tensor
    first: tf.Tensor
    size: tf.Tensor


class RampSchedule:
    """One stream, whose batch size changes at given steps, or never."""

    def __init__(self, epoch_size: int, ramp: Mapping[int, int]) -> None:
        self._epoch_size = epoch_size
        self.first_steps = np.array(list(ramp), np.int64)
        self.batch_sizes = np.array(list(ramp.values()), np.int64)
        self._first_positions = np.cumsum([0, *(np.diff(self.first_steps) * self.batch_sizes[:-1])])

    def steps(self, epochs: int) -> int:
        """Returns how many steps it takes to cover that many epochs."""
        rows = epochs * self._epoch_size
        piece = np.searchsorted(self._first_positions, rows, "right") - 1
        return int(
            self.first_steps[piece] + _divide_up(rows - self._first_positions[piece], self.batch_sizes[piece])
        )

    def position(self, step: int) -> int:
        piece = np.searchsorted(self.first_steps, step, "right") - 1
        return int(self._first_positions[piece] + (step - self.first_steps[piece]) * self.batch_sizes[piece])

    def rows_at_each_size(self, positions: tf.Tensor) -> tf.Tensor:
        """Returns int64 [n, sizes]: how many of the rows before each position fall in each piece of the ramp."""
        lengths = np.append(np.diff(self._first_positions), np.iinfo(np.int64).max)
        return tf.minimum(tf.maximum(positions[:, None] - self._first_positions, 0), lengths)

    def locate(self, steps: tf.Tensor) -> Span:
        piece = tf.searchsorted(self.first_steps, steps, side="right") - 1
        size = tf.gather(self.batch_sizes, piece)
        first = tf.gather(self._first_positions, piece) + (steps - tf.gather(self.first_steps, piece)) * size
        return Span(tf.zeros_like(steps), first, size)


class GroupSchedule:
    """A stream for each group, all at the same epoch. A batch belongs to the epoch that it starts in.

    The batches of an epoch come in a random order, or group by group without `shuffle`.
    """

    def __init__(self, epoch_sizes: np.ndarray, batch_sizes: np.ndarray, *, seed: int, shuffle: bool) -> None:
        self._epoch_sizes, self.batch_sizes = epoch_sizes, batch_sizes
        self._seed, self._shuffle = seed, shuffle

    def steps(self, epochs: int) -> int:
        return int(_divide_up(epochs * self._epoch_sizes, self.batch_sizes).sum())

    def locate(self, steps: tf.Tensor) -> Span:
        epoch = self._epoch_of(steps)
        before = self._batches_before(epoch)
        counts = self._batches_before(epoch + 1) - before
        slot = steps - tf.reduce_sum(before, axis=1)
        if self._shuffle:
            slot = permute(slot, tf.reduce_sum(counts, axis=1), key_for(self._seed, GROUPS), epoch)
        group = tf.reduce_sum(tf.cast(tf.cumsum(counts, axis=1) <= slot[:, None], tf.int64), axis=1)
        batch = slot + tf.gather(before - tf.cumsum(counts, axis=1, exclusive=True), group, batch_dims=1)
        size = tf.gather(self.batch_sizes, group)
        return Span(group, batch * size, size)

    def _batches_before(self, epoch: tf.Tensor) -> tf.Tensor:
        """Returns [..., groups]: how many batches of each group start before `epoch`."""
        return _divide_up(epoch[..., None] * self._epoch_sizes, self.batch_sizes)

    def _epoch_of(self, steps: tf.Tensor) -> tf.Tensor:
        # Rounding up adds less than one batch a group, which bounds how far this estimate overshoots.
        rate = float((self._epoch_sizes / self.batch_sizes).sum())
        latest = tf.cast(tf.cast(steps, tf.float64) / tf.constant(rate, tf.float64), tf.int64) + 1
        candidates = tf.maximum(latest[:, None] - np.arange(int(len(self.batch_sizes) / rate) + 4), 0)
        begun = tf.reduce_sum(self._batches_before(candidates), axis=2) <= steps[:, None]
        return tf.reduce_max(candidates * tf.cast(begun, tf.int64), axis=1)


def _divide_up(dividend: tf.Tensor, divisor: np.ndarray) -> tf.Tensor:
    return (dividend + (divisor - 1)) // divisor

"""Which task each step of a mixture belongs to. Any step is found without walking to it."""

import bisect
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from tfinput.plan.order import MIXING, key_for
from tfinput.tracing import without_autograph

_ROUND = 1 << 12
_GAP = 1 << 20
_CIRCLE = _ROUND * _GAP
# Turns by the golden ratio spread evenly. It is odd, so `_GAP` turns visit every offset within a gap once.
_TURN = int(_CIRCLE * 0.6180339887) | 1
_ENDLESS = 2**62


class Draws:
    """A seeded draw of one task for every step.

    Each task owns an arc of a circle, as long as its share. A round of steps visits evenly spaced points of
    the circle in a shuffled order, and the points turn between rounds. So shares hold to within one step a
    round, and a task's steps can be counted by arithmetic.
    """

    def __init__(self, weights: Mapping[int, np.ndarray], seed: int) -> None:
        """`weights` maps first steps, in order from 0, to [tasks] weights."""
        self._first_steps = np.array(list(weights), np.int64)
        sums = np.cumsum(list(weights.values()), axis=1, dtype=np.float64)
        self._arc_ends = np.round(sums / sums[:, -1:] * _CIRCLE).astype(np.int64)
        noise = np.random.SeedSequence(key_for(seed, MIXING)).generate_state(_ROUND + 1).astype(np.int64)
        self._points = np.argsort(noise[1:], kind="stable") * _GAP + noise[0]

    def shares(self, step: int) -> np.ndarray:
        """Returns [tasks]: the normalised weights in force at `step`."""
        piece = np.searchsorted(self._first_steps, step, "right") - 1
        return np.diff(self._arc_ends[piece], prepend=0) / _CIRCLE

    def tasks(self, start_step: int, repeats: int) -> tf.data.Dataset:
        """Returns the task of each step from `start_step` on, as int64 scalars, `repeats` times each."""

        @without_autograph
        def tasks_from(first: tf.Tensor) -> tf.Tensor:
            steps = tf.range(first, first + _ROUND)
            points = _turned(tf.gather(self._points, steps % _ROUND), steps // _ROUND)
            arc_ends = tf.gather(self._arc_ends, tf.searchsorted(self._first_steps, steps, side="right") - 1)
            return tf.repeat(tf.reduce_sum(tf.cast(arc_ends <= points[:, None], tf.int64), axis=1), repeats)

        return tf.data.Dataset.range(start_step, _ENDLESS, _ROUND).map(tasks_from).unbatch()

    def counts(self, step: int) -> np.ndarray:
        """Returns [tasks]: how many of the steps before `step` are each task's."""
        bounds = np.minimum([*self._first_steps, step], step)
        below = sum(
            self._points_below(arc_ends, stop) - self._points_below(arc_ends, start)
            for arc_ends, start, stop in zip(self._arc_ends, bounds[:-1], bounds[1:], strict=True)
        )
        return np.diff(below, prepend=0)

    def steps_until(self, task: int, count: int) -> int:
        """Returns the fewest steps that hold `count` of the task's. Its last share must not be 0."""
        limit = count
        while self.counts(limit)[task] < count:
            limit *= 2
        return bisect.bisect_left(range(limit), count, key=lambda step: self.counts(step)[task])

    def _points_below(self, limits: np.ndarray, steps: int) -> np.ndarray:
        """Returns, for each limit, how many of the first `steps` points lie below it."""
        rounds, rest = divmod(steps, _ROUND)
        cycles, spare_rounds = divmod(rounds, _GAP)
        # A round has one point in every gap. Only the gap that a limit cuts needs a closer look.
        gaps, cut = np.divmod(limits, _GAP)
        offsets = _turned(self._points[0], np.arange(spare_rounds, dtype=np.int64)) % _GAP
        in_cut_gap = cycles * cut + (offsets < cut[:, None]).sum(axis=1)
        return (
            rounds * gaps + in_cut_gap + (_turned(self._points[:rest], rounds) < limits[:, None]).sum(axis=1)
        )


def _turned(points: np.ndarray | tf.Tensor, rounds: int | np.ndarray | tf.Tensor) -> np.ndarray | tf.Tensor:
    """Takes arrays or tensors, so that the graph and the count cannot disagree."""
    return (points + rounds % (_CIRCLE // 2) * _TURN) % _CIRCLE

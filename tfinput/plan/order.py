"""Which record stands at each position of the endless stream.

A cipher permutes the record numbers, which shuffles all of them with no buffer and reaches any position at once.
Every draw is stateless: XLA ignores the seeds of stateful ops, and `tf.random.set_seed` moves a seeded tf.data stream.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

# Repeat counts are summed in fixed point, so that every machine agrees on them.
_UNIT = 1 << 24
# TensorFlow's default of 4 leaves visible patterns.
_CIPHER_ROUNDS = 16

# What a key is for. Every order depends on these numbers.
SHUFFLE, ROUNDING, GROUPS, EXAMPLES, MIXING, BLOCKS, WINDOWS = 0, 1, 2, 3, 5, 6, 7


def key_for(seed: int, *purpose: int) -> int:
    """Returns 63 bits that are unrelated to those of any other seed or purpose."""
    return int(np.random.SeedSequence(seed, spawn_key=purpose).generate_state(1, np.uint64)[0]) >> 1


def permute(index: tf.Tensor, size: tf.Tensor, key: int, epoch: tf.Tensor) -> tf.Tensor:
    """Maps `index` through the permutation of range(size) that (key, epoch) picks. All are int64 [n]."""
    ones = tf.ones_like(index)
    seed = tf.stack([ones * (key >> 32), ones * (key & 0xFFFFFFFF), epoch], axis=1)
    # The op's cipher is one bit too narrow when max_index is a power of two. Shuffle one more index
    # there, and send whichever lands on it to where that extra index went.
    last = size - 1
    max_index = tf.where(tf.equal(tf.bitwise.bitwise_and(last, last - 1), 0), size, last)

    def shuffled(rows: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        return tf.raw_ops.RandomIndexShuffle(
            index=values,
            seed=tf.gather(seed, rows),
            max_index=tf.gather(max_index, rows),
            rounds=_CIPHER_ROUNDS,
        )

    result = shuffled(tf.range(tf.size(index)), index)
    beyond = tf.where(tf.equal(result, size))[:, 0]
    return tf.cond(
        tf.size(beyond) > 0,
        lambda: tf.tensor_scatter_nd_update(
            result, beyond[:, None], shuffled(beyond, tf.gather(size, beyond))
        ),
        lambda: result,
    )


class Order:
    """One stream for each group of records. An epoch of a group is a fresh permutation of its slots.

    A record has one slot, unless `repeats` says otherwise. A fractional count is rounded up in some epochs
    and down in others, by systematic sampling, so that every epoch is equally long.

    Attributes:
        group_ids: The groups that have records.
        sizes: The slots in an epoch of each of those.
        members: The records that have slots, group by group, or None if every record has just one.
    """

    def __init__(
        self,
        count: int,
        *,
        seed: int,
        shuffle: bool,
        repeats: np.ndarray | None,
        groups: np.ndarray | None,
        copies: int = 1,
    ) -> None:
        self._seed, self._shuffle, self._copies = seed, shuffle, copies
        self.members: np.ndarray | None = None
        self.group_ids, self.sizes = np.zeros(1, np.int64), np.array([count], np.int64)
        if repeats is None and groups is None:
            return
        repeats = np.ones(count) if repeats is None else np.asarray(repeats, np.float64)
        groups = np.zeros(count, np.int64) if groups is None else groups
        self.group_ids = np.unique(groups[repeats > 0])
        members = [np.flatnonzero((groups == group) & (repeats > 0)) for group in self.group_ids]
        widths = [_fixed_point(repeats[rows]) for rows in members]
        self.sizes = np.array([width.sum() // _UNIT for width in widths], np.int64)
        self.members, self._ends = np.concatenate(members), np.cumsum(np.concatenate(widths))

    @property
    def is_plain(self) -> bool:
        """Whether an epoch is simply each of its records once."""
        if self._copies > 1:
            return False
        return self.members is None or (
            len(self.sizes) == 1 and bool((np.diff(self._ends, prepend=0) == _UNIT).all())
        )

    def lookup(self) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
        """Returns a graph function from (index into `group_ids`, position) to record numbers, all int64 [n]."""
        tables = None if self.members is None else (tf.constant(self.members), tf.constant(self._ends))

        def records_at(group: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
            size = tf.gather(self.sizes, group)
            if self._copies > 1:
                position //= self._copies
            epoch, slot = position // size, position % size
            if self._shuffle:
                slot = permute(slot, size, key_for(self._seed, SHUFFLE), epoch * len(self.sizes) + group)
            if tables is None:
                return slot
            members, ends = tables
            slot += tf.gather(np.cumsum(self.sizes) - self.sizes, group)
            return tf.gather(members, tf.searchsorted(ends, slot * _UNIT + self._phase(epoch), side="right"))

        return records_at

    def _phase(self, epoch: tf.Tensor) -> tf.Tensor:
        # Steps of the golden ratio spread evenly, so a record's mean count settles within a few epochs.
        return (key_for(self._seed, ROUNDING) % _UNIT + epoch * (int(_UNIT * 0.6180339887) | 1)) % _UNIT


def _fixed_point(repeats: np.ndarray) -> np.ndarray:
    """Returns counts in `_UNIT`s, with their fractions scaled a little so that the sum is whole."""
    whole = np.floor(repeats)
    fractions = np.cumsum(repeats - whole)
    total = max(round(fractions[-1]), int(not whole.any()))
    ends = np.round(fractions / (fractions[-1] or 1) * total * _UNIT)
    return (whole * _UNIT + np.diff(ends, prepend=0)).astype(np.int64)

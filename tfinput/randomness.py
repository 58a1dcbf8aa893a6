"""Random bits as plain integer arithmetic, which gives the same values on every device and release of XLA.

XLA ignores the seeds of TensorFlow's stateful random ops.
"""

import statistics

import numpy as np
import tensorflow as tf

# What one example's seed is used for.
NOISE, POSITIVES, NEGATIVES, MIXUP_WEIGHT, PASTED_OBJECTS = range(1, 6)

_BITS = 23
# Looking a normal draw up costs half of what computing it does. The table's tails end at 3.8 deviations.
_TABLE_BITS = 13
_QUANTILES = np.array(
    [statistics.NormalDist().inv_cdf((rank + 0.5) / 2**_TABLE_BITS) for rank in range(2**_TABLE_BITS)],
    np.float32,
)
LARGEST_NORMAL = float(_QUANTILES[-1])


def _shifted(bits: tf.Tensor, by: int) -> tf.Tensor:
    return tf.bitwise.right_shift(bits, tf.constant(by, tf.uint32))


def _stir(bits: tf.Tensor, by: int, multiplier: int) -> tf.Tensor:
    return tf.bitwise.bitwise_xor(bits, _shifted(bits, by)) * tf.constant(multiplier, tf.uint32)


def keys(seed: tf.Tensor, purpose: int) -> tf.Tensor:
    """Returns uint32 [B, 2] keys for one purpose, from int32 [B, 2] seeds."""
    salted = tf.bitcast(seed, tf.uint32) + tf.constant(purpose * 0x9E3779B9 % 2**32, tf.uint32)
    return _stir(_stir(salted, 16, 0x85EBCA6B), 13, 0xC2B2AE35)


def bits(counter: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
    """Hashes int32 [B or 1, ...] counters under [B, 2] keys to `_BITS` bits, as int32."""
    return _hashed(counter, *_words(key, counter.shape.rank))


def _words(key: tf.Tensor, rank: int) -> list[tf.Tensor]:
    return tf.unstack(tf.reshape(key, [-1, 2] + [1] * (rank - 1)), axis=1)


def _hashed(counter: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    state = _stir(tf.cast(counter, tf.uint32) + first, 16, 0x7FEB352D) + second
    return tf.cast(_shifted(_stir(_stir(state, 15, 0x846CA68B), 16, 0x85EBCA6B), 32 - _BITS), tf.int32)


def normal(counter: tf.Tensor, key: tf.Tensor) -> tf.Tensor:
    """Returns a float32 draw from N(0, 1) for each counter."""
    return tf.gather(_QUANTILES, tf.bitwise.right_shift(bits(counter, key), _BITS - _TABLE_BITS))


def permuted(index: tf.Tensor, key: tf.Tensor, width: int) -> tf.Tensor:
    """Maps int32 [1, n] indices through the permutation of range(2 ** width) that each of [B, 2] keys picks."""
    words = _words(key, 2)
    # A Feistel network whose halves may differ by a bit. Tiny ones need many rounds to come out even.
    for round_number in range(8):
        low_width = (width + round_number % 2) // 2
        high, low = tf.bitwise.right_shift(index, low_width), tf.bitwise.bitwise_and(index, 2**low_width - 1)
        stirred = tf.bitwise.bitwise_and(
            high + _hashed(low + (round_number << 24), *words), 2 ** (width - low_width) - 1
        )
        index = low * 2 ** (width - low_width) + stirred
    return index

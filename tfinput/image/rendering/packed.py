"""Pixels as int32 words of four bytes, so that one gather fetches a pixel and one product weighs two channels.

From the lowest byte up they are red, green, blue and alpha. Alpha is 255 on an image and 0 on padding, and the
colours are multiplied by it, so padding is the word 0.
"""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfinput.xla import fusion_barrier

# The weight that stands for 1.
FULL_WEIGHT = 256

_OPAQUE = -(1 << 24)
_EVEN_BYTES = 0x00FF00FF
_HALVES = 0x00800080


def pack(channels: Sequence[tf.Tensor]) -> tf.Tensor:
    """Takes red, green and blue as whole numbers 0..255, and alpha too unless it is 255."""
    words = [tf.bitwise.left_shift(tf.cast(each, tf.int32), 8 * place) for place, each in enumerate(channels)]
    return sum(words, _OPAQUE if len(channels) == 3 else 0)


def of_bytes(pixels: tf.Tensor) -> tf.Tensor:
    """Packs uint8 [..., 3]."""
    return pack(tf.unstack(pixels, axis=-1))


def as_bytes(words: tf.Tensor) -> tf.Tensor:
    """Returns uint8 [..., 3]."""
    return tf.cast(byte(fusion_barrier(words)[..., None], np.arange(3, dtype=np.int32)), tf.uint8)


def colour(rgb: Sequence[int]) -> int:
    """Returns the word of one opaque colour."""
    return sum(value << 8 * place for place, value in enumerate(rgb)) + _OPAQUE


def byte(words: tf.Tensor, place: tf.Tensor | int) -> tf.Tensor:
    return tf.bitwise.bitwise_and(tf.bitwise.right_shift(words, 8 * place), 255)


def blend(first: tf.Tensor, second: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """Returns each byte's rounded mean, in which `second` has the int32 `weight` out of FULL_WEIGHT."""

    return _by_pairs(lambda low, high: low * FULL_WEIGHT + (high - low) * weight, [first, second])


def weighted_sum(words: Sequence[tf.Tensor], weights: Sequence[tf.Tensor]) -> tf.Tensor:
    """Returns each byte's rounded mean under int32 weights that add up to FULL_WEIGHT."""
    return _by_pairs(lambda *pairs: sum(map(tf.multiply, pairs, weights)), words)


def _by_pairs(weigh: Callable[..., tf.Tensor], words: Sequence[tf.Tensor]) -> tf.Tensor:
    def weighted(shift: int) -> tf.Tensor:
        # Two bytes at a time, each with a spare byte above it for its product.
        pairs = (tf.bitwise.bitwise_and(tf.bitwise.right_shift(each, shift), _EVEN_BYTES) for each in words)
        return weigh(*pairs) + _HALVES

    even = tf.bitwise.bitwise_and(tf.bitwise.right_shift(weighted(0), 8), _EVEN_BYTES)
    return even + tf.bitwise.bitwise_and(weighted(8), ~_EVEN_BYTES)

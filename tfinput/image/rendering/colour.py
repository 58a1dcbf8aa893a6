"""Colour jitter, on packed pixels and in whole numbers."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfinput.image.options import SharedAugmentation
from tfinput.image.rendering import packed
from tfinput.xla import fusion_barrier

# ITU-R BT.601.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# A factor of up to 8 in this form, times a channel in 256ths, leaves an int32 room for a sum.
_FRACTION_BITS = 11


def jitter_colour(words: tf.Tensor, factors: tf.Tensor, options: SharedAugmentation) -> tf.Tensor:
    """Shifts the hue, and scales about each pixel's grey, the mean grey, and black, by [B, 4] `colour_factors`.

    Padding stays padding.
    """
    brightness, contrast, saturation, hue = tf.unstack(factors[:, :, None, None], axis=1)
    if options.contrast:
        words = fusion_barrier(words)  # The mean takes a pass of its own.
    *channels, alpha = (packed.byte(words, place) for place in range(4))
    # In 256ths, from here on.
    channels = shift_hue(channels, hue) if options.hue else [256 * channel for channel in channels]
    weights = np.round(_LUMA * 2**_FRACTION_BITS).astype(int).tolist()
    grey = tf.bitwise.right_shift(sum(map(tf.multiply, channels, weights)), _FRACTION_BITS)
    gain = _fixed_point(brightness * contrast * saturation)
    offset = grey * _fixed_point(brightness * contrast * (1.0 - saturation))
    if options.contrast:
        mean = _total(grey) / tf.maximum(_total(alpha), 1.0)
        offset += alpha * _fixed_point(brightness * (1.0 - contrast) * mean)
    bits = _FRACTION_BITS + 8
    channels = [tf.bitwise.right_shift(each * gain + offset + 2 ** (bits - 1), bits) for each in channels]
    return packed.pack([*(tf.minimum(tf.maximum(each, 0), alpha) for each in channels), alpha])


def shift_hue(channels: Sequence[tf.Tensor], turns: tf.Tensor) -> list[tf.Tensor]:
    """Adds `turns`, within ± 1/2, to the hue of int32 red, green and blue. HSV's other two parts stay.

    It takes 0..255, and gives 256ths of that. XLA's floats would take twice as long, for their care of NaN.
    """
    red, green, blue = (256 * channel for channel in channels)
    value = tf.maximum(tf.maximum(red, green), blue)
    chroma = value - tf.minimum(tf.minimum(red, green), blue)
    # Sixths of a turn, times the chroma, which saves dividing by it.
    hue = tf.where(
        tf.equal(value, red),
        green - blue,
        tf.where(tf.equal(value, green), blue - red + 2 * chroma, red - green + 4 * chroma),
    )
    hue += tf.bitwise.right_shift(_fixed_point(6 * turns) * chroma, _FRACTION_BITS)

    def channel(own_hue: int) -> tf.Tensor:
        apart = tf.abs(hue - own_hue * chroma)
        around = tf.minimum(apart, tf.abs(6 * chroma - apart))
        # A channel is full within a sixth of its own hue, and at its least from two sixths on.
        return value - tf.minimum(tf.maximum(around - chroma, 0), chroma)

    return [channel(0), channel(2), channel(4)]


def _fixed_point(factors: tf.Tensor) -> tf.Tensor:
    """Returns int32, with _FRACTION_BITS below the point."""
    return fusion_barrier(tf.cast(tf.round(factors * 2**_FRACTION_BITS), tf.int32))


def _total(values: tf.Tensor) -> tf.Tensor:
    """Sums int32 [B, H, W] to float32 [B, 1, 1]. Whole numbers do not depend on the order in which a device adds."""
    by_row = tf.cast(tf.reduce_sum(values, axis=2, keepdims=True), tf.int64)
    return tf.cast(tf.reduce_sum(by_row, axis=1, keepdims=True), tf.float32)

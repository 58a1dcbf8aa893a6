"""What the colour jitter of a source and that of a composed image share."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfinput.detection.xla import fusion_barrier

# ITU-R BT.601.
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# The pending colour that changes nothing: brightness, contrast, saturation, noise and hue.
NEUTRAL = (1.0, 1.0, 1.0, 0.0, 0.0)
# Bilinear weights average noise down to this much of its strength. Noise on resampled pixels starts there.
AVERAGED_NOISE = 2 / 3
# A factor of up to 8 in this form, times a channel in 256ths, leaves an int32 room for a sum.
FRACTION_BITS = 11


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
    hue += tf.bitwise.right_shift(fixed_point(6 * turns) * chroma, FRACTION_BITS)

    def channel(own_hue: int) -> tf.Tensor:
        apart = tf.abs(hue - own_hue * chroma)
        around = tf.minimum(apart, tf.abs(6 * chroma - apart))
        # A channel is full within a sixth of its own hue, and at its least from two sixths on.
        return value - tf.minimum(tf.maximum(around - chroma, 0), chroma)

    return [channel(0), channel(2), channel(4)]


def fixed_point(factors: tf.Tensor) -> tf.Tensor:
    """Returns int32, with FRACTION_BITS below the point."""
    return fusion_barrier(tf.cast(tf.round(factors * 2**FRACTION_BITS), tf.int32))

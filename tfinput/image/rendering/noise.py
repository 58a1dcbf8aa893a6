"""SageMaker-CV's noise, which multiplies each source value's distance from the mean by 1 + N(0, stddev).

Resampling is linear, so what the noise adds can be resampled with the image or beside it.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput import randomness
from tfinput.image.options import Frame
from tfinput.tensors import Tensors
from tfinput.xla import dimensions, fusion_barrier

# Numbers a source value by its place alone, so that its noise does not depend on the canvas's size.
_ROW_STRIDE = 1 << 16


class Noise(NamedTuple):
    """What is added to [N, h, 3w] source values, as float32, and the most that it can be either way."""

    added: tf.Tensor
    bound: float

    @classmethod
    def of(cls, lines: tf.Tensor, features: Tensors, frame: Frame, stddev: float) -> "Noise":
        _, height, length = dimensions(lines)
        place = tf.range(height)[None, :, None] * _ROW_STRIDE + tf.range(length)
        # Without the barrier XLA would derive the keys again for every value.
        keys = fusion_barrier(randomness.keys(tf.reshape(features["noise_seeds"], [-1, 2]), randomness.NOISE))
        mean = 255 * np.array(frame.mean, np.float32)
        distance = tf.cast(lines, tf.float32) - fusion_barrier(tf.tile(mean, [length // 3]))
        added = (
            distance * randomness.normal(place, keys) * (stddev * tf.reshape(features["noise"], [-1, 1, 1]))
        )
        return cls(added, float(np.maximum(mean, 255 - mean).max() * stddev * randomness.LARGEST_NORMAL))

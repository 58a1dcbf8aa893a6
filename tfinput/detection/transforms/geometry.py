"""The random choices for one example, drawn once and applied alike to its pixels, boxes and masks.

They are drawn on the host, because whole-number sizes must not depend on an accelerator's rounding.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.detection.config import Recipe


class Transform(NamedTuple):
    """Flip the source, resize it to `scaled_size`, and keep `view_size` pixels from `offset` on.

    Sizes are int32 [2], as (y, x), and `flip` is bool [2]. `scale` is float32. `colour`, float32 [4], holds
    the factors for brightness, contrast and saturation, and then the standard deviation of the noise.
    """

    source_size: tf.Tensor
    flip: tf.Tensor
    scale: tf.Tensor
    scaled_size: tf.Tensor
    offset: tf.Tensor
    view_size: tf.Tensor
    colour: tf.Tensor

    def apply_to_boxes(self, boxes: tf.Tensor) -> tf.Tensor:
        """Maps [n, 4] boxes from fractions of the source to pixels of the view, without clipping."""
        mirrored = 1.0 - tf.gather(boxes, [2, 3, 0, 1], axis=1)
        return tf.where(_corners(self.flip), mirrored, boxes) * _as_box(self.scaled_size) - _as_box(
            self.offset
        )

    def clip(self, boxes: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value(boxes, 0.0, _as_box(self.view_size))

    def source_windows(self, boxes: tf.Tensor, *, exact: bool) -> tf.Tensor:
        """Maps [n, 4] boxes from the view to fractions of the flipped source.

        Without `exact` it divides by `scale`, as SageMaker-CV does. That ignores the truncation of the
        scaled size, which is under a pixel but would show on an image that jitter has made tiny.
        """
        scaled = boxes + _as_box(self.offset)
        return (
            scaled / _as_box(self.scaled_size)
            if exact
            else scaled * (1.0 / self.scale) / _as_box(self.source_size)
        )

    def image_info(self) -> tf.Tensor:
        sizes = tf.cast(tf.stack([self.scaled_size, self.source_size]), tf.float32)
        return tf.concat([sizes[0], [1.0 / self.scale], sizes[1]], axis=0)


def _corners(pair: tf.Tensor) -> tf.Tensor:
    return tf.concat([pair, pair], axis=0)


def _as_box(pair: tf.Tensor) -> tf.Tensor:
    return tf.cast(_corners(pair), tf.float32)


def draw(recipe: Recipe, source_size: tf.Tensor, target_size: tf.Tensor, seed: tf.Tensor) -> Transform:
    """Returns the transform that fits a source into `target_size`. Each choice has a draw of its own."""
    source = tf.cast(source_size, tf.float32)
    scale = tf.reduce_min(tf.cast(target_size, tf.float32) / source)
    flip, colour, offset = (
        tf.constant([False, False]),
        tf.constant([1.0, 1.0, 1.0, 0.0]),
        tf.zeros([2], tf.int32),
    )
    if recipe.augment_input_data:
        flips, noise, colours, jitter, corner = tf.split(
            tf.random.stateless_uniform([9], seed), [2, 1, 3, 1, 2]
        )
        flip = flips < [recipe.vertical_flip_probability, recipe.horizontal_flip_probability]
        spread = np.array([recipe.brightness, recipe.contrast, recipe.saturation], np.float32)
        noise_stddev = tf.cast(noise < recipe.noise_probability, tf.float32) * recipe.noise_stddev
        colour = tf.concat([1.0 + (2.0 * colours - 1.0) * spread, noise_stddev], axis=0)
    if recipe.jitters_scale:
        low, high = recipe.scale_range
        scale *= low + (high - low) * jitter[0]
    scaled_size = tf.maximum(tf.cast(scale * source, tf.int32), 1)
    view_size = tf.minimum(scaled_size, target_size)
    if recipe.jitters_scale:
        spare = scaled_size - view_size
        offset = tf.minimum(tf.cast(corner * tf.cast(spare + 1, tf.float32), tf.int32), spare)
    return Transform(source_size, flip, scale, scaled_size, offset, view_size, colour)

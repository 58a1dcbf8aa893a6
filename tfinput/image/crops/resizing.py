"""Decodes one window of an image, and resizes it."""

import tensorflow as tf

from tfinput.image.crops.windows import Window
from tfinput.image.sample import LazyImage


def resized(image: LazyImage, window: Window, size: tuple[int, int], antialias: bool) -> tf.Tensor:
    """Returns uint8 [H, W, 3]."""
    scale = size / window.size
    pixels = tf.raw_ops.ScaleAndTranslate(
        images=image.decoded()[None],
        size=size,
        scale=scale,
        translation=-window.start * scale,
        kernel_type="triangle",
        antialias=antialias,
    )[0]
    return tf.ensure_shape(tf.cast(pixels + 0.5, tf.uint8), [*size, 3])

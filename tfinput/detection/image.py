"""The compiled stage's pixels: colour, noise, flip, resize, crop and padding, for a batch of canvases."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.detection import randomness
from tfinput.detection.config import Recipe
from tfinput.detection.shapes import dimensions

# ITU-R BT.601.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Numbers a source value by its place alone, so that its noise does not depend on the canvas's size.
_ROW_STRIDE = 1 << 16


class _Taps(NamedTuple):
    """For each output position on one axis, [B, n]: its two source positions, and their weights."""

    low: tf.Tensor
    high: tf.Tensor
    low_weight: tf.Tensor
    high_weight: tf.Tensor


def finish_images(features: dict[str, tf.Tensor], recipe: Recipe) -> tf.Tensor:
    """Returns the normalised [B, H, W, 3] images of a compact batch, 0 outside each one's view."""
    canvas, geometry = features["canvas"], features["geometry"]
    rows, columns = (_taps(geometry[:, :, axis], recipe.padded_size[axis]) for axis in (0, 1))
    gain = (1 / 255 / np.array(recipe.stddev)).astype(np.float32)
    centre = (255 * np.array(recipe.mean)).astype(np.float32)
    jitters_colour = recipe.brightness or recipe.contrast or recipe.saturation
    adds_noise = recipe.noise_probability and recipe.noise_stddev
    if not (recipe.augment_input_data and (jitters_colour or adds_noise)):
        shown = (rows.low_weight + rows.high_weight)[:, :, None] * (columns.low_weight + columns.high_weight)[
            :, None
        ]
        images = (_resample(canvas, rows, columns) - shown[..., None] * centre) * gain
        return tf.cast(images, recipe.dtype)

    def augmented() -> tf.Tensor:
        values = tf.cast(canvas, tf.float32)
        if jitters_colour:
            values = _jitter_colour(values, canvas, geometry[:, 0], features["colour"])
        values = (values - centre) * gain
        return (
            values * _noise(dimensions(canvas), features["colour"][:, 3], features["seed"])
            if adds_noise
            else values
        )

    changed = tf.reduce_any(features["colour"] != [1.0, 1.0, 1.0, 0.0])
    # The branch also keeps XLA from computing the source again for each of a pixel's four taps.
    source = tf.cond(changed, augmented, lambda: (tf.cast(canvas, tf.float32) - centre) * gain)
    return tf.cast(_resample(source, rows, columns), recipe.dtype)


def stretch_images(features: dict[str, tf.Tensor], recipe: Recipe) -> tf.Tensor:
    """Returns the 0..1 images stretched to image_size, [B, h, w, 3]."""
    taps = []
    for axis, length in enumerate(recipe.image_size):
        source = features["geometry"][:, 0, axis]
        zero, full = tf.zeros_like(source), tf.zeros_like(source) + length
        taps.append(_taps(tf.stack([source, zero, full, zero, full], axis=1), length))
    return tf.cast(_resample(features["canvas"], *taps) / 255.0, recipe.dtype)


def _taps(geometry: tf.Tensor, length: int) -> _Taps:
    """`geometry` [B, 5] is one axis's source size, flip, scaled size, offset and view size."""
    source, flip, scaled, offset, view = tf.unstack(geometry[:, :, None], axis=1)
    position = tf.range(length)[None]
    # Half-pixel centres, as tf.image.resize has them, in whole numbers: (2p + 1) * source / (2 * scaled) - 1/2.
    numerator = tf.maximum((2 * (tf.minimum(position, view - 1) + offset) + 1) * source - scaled, 0)
    low = tf.truncatediv(numerator, 2 * scaled)
    fraction = tf.cast(numerator - low * 2 * scaled, tf.float32) / tf.cast(2 * scaled, tf.float32)
    low, high = (tf.where(flip > 0, source - 1 - tap, tap) for tap in (low, tf.minimum(low + 1, source - 1)))
    shown = tf.cast(position < view, tf.float32)
    return _Taps(low, high, (1.0 - fraction) * shown, fraction * shown)


def _resample(source: tf.Tensor, rows: _Taps, columns: _Taps) -> tf.Tensor:
    batch, height, width, _ = dimensions(source)
    lines = tf.reshape(source, [batch * height, width * 3])

    def row_tap(index: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        picked = tf.gather(lines, tf.reshape(index + height * tf.range(batch)[:, None], [-1]))
        return tf.cast(picked, tf.float32) * tf.reshape(weight, [-1, 1])

    tall = tf.reshape(
        row_tap(rows.low, rows.low_weight) + row_tap(rows.high, rows.high_weight),
        [batch, rows.low.shape[1], width, 3],
    )

    def column_tap(index: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        return tf.gather(tall, index, axis=2, batch_dims=1) * weight[:, None, :, None]

    return column_tap(columns.low, columns.low_weight) + column_tap(columns.high, columns.high_weight)


def _jitter_colour(values: tf.Tensor, canvas: tf.Tensor, sizes: tf.Tensor, colour: tf.Tensor) -> tf.Tensor:
    """Scales 0..255 values about black, about the image's mean grey, and about each pixel's own grey."""
    brightness, contrast, saturation = tf.unstack(colour[:, :3, None, None, None], axis=1)
    # Whole-number sums do not depend on the order in which a device adds.
    column_sums = tf.cast(tf.reduce_sum(tf.cast(canvas, tf.int32), axis=1), tf.int64)
    totals = tf.cast(tf.reduce_sum(column_sums, axis=1), tf.float32)
    mean_grey = tf.reduce_sum(totals * _LUMA, axis=1) / tf.cast(sizes[:, 0] * sizes[:, 1], tf.float32)
    grey = sum(values[..., channel, None] * _LUMA[channel] for channel in range(3))
    values = values * saturation + grey * (1.0 - saturation)
    values = values * contrast + mean_grey[:, None, None, None] * (1.0 - contrast)
    return tf.clip_by_value(values * brightness, 0.0, 255.0)


def _noise(shape: list[int | tf.Tensor], stddev: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Returns 1 + N(0, stddev) in the canvases' shape."""
    _, height, width, _ = shape
    place = tf.range(height)[None, :, None] * _ROW_STRIDE + tf.range(width * 3)
    normal = randomness.normal(place, randomness.keys(seed, randomness.NOISE))
    return tf.reshape(1.0 + normal * stddev[:, None, None], shape)

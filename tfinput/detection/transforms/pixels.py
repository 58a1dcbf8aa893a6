"""The compiled stage's pixels: colour, noise, flip, resize, crop and padding, for a batch of canvases."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla

from tfinput.detection import randomness
from tfinput.detection.config import Recipe
from tfinput.detection.transforms.colour import LUMA, NEUTRAL, shift_hue
from tfinput.detection.xla import dimensions, fusion_barrier

# Numbers a source value by its place alone, so that its noise does not depend on the canvas's size.
_ROW_STRIDE = 1 << 16


class _Taps(NamedTuple):
    """For each output position on one axis, [B, n]: its two source positions, and their weights."""

    low: tf.Tensor
    high: tf.Tensor
    low_weight: tf.Tensor
    high_weight: tf.Tensor


def finish_images(features: dict[str, tf.Tensor], recipe: Recipe) -> tf.Tensor:
    """Returns the [B, H, W, 3] images of a compact batch, padded outside each one's view. Floats are normalised."""
    rows, columns = (_taps(features["geometry"][:, :, axis], recipe.padded_size[axis]) for axis in (0, 1))
    # Rows go first and straight from the bytes: writing out a float copy of the source costs more than this.
    tall = _blend_rows(_lines(features["canvas"]), rows, lambda values: _normalised(values, recipe))
    if "colour" in features:
        tall = _augmented(tall, features, rows, recipe)
    if recipe.pad_value is None:
        return _blend_columns(tall, columns, recipe.dtype)
    in_rows, in_columns = (taps.low_weight + taps.high_weight > 0 for taps in (rows, columns))
    shown = in_rows[:, :, None, None] & in_columns[:, None, :, None]
    padding = _normalised(tf.fill([3], recipe.pad_value), recipe)
    return _blend_columns(tall, columns, recipe.dtype, lambda pixels: tf.where(shown, pixels, padding))


def _lines(pixels: tf.Tensor) -> tf.Tensor:
    """Turns [..., w, 3] into [..., 3w], which vectorises where three channels do not."""
    *leading, width, _ = dimensions(pixels)
    return tf.reshape(pixels, [*leading, 3 * width])


def _normalised(values: tf.Tensor, recipe: Recipe) -> tf.Tensor:
    """Takes 0..255 as [..., 3w], and returns float32 on the output's scale."""
    values = tf.cast(values, tf.float32)
    if recipe.dtype == "uint8":
        return values
    return (values - _along_line(recipe.mean, values)) / _along_line(recipe.stddev, values)


def _along_line(colour: tuple[float, float, float], lines: tf.Tensor) -> tf.Tensor:
    """Repeats a 0..1 colour as 0..255, for each pixel of [..., 3w]."""
    return fusion_barrier(tf.tile(255 * tf.constant(colour), [dimensions(lines)[-1] // 3]))


def _augmented(tall: tf.Tensor, features: dict[str, tf.Tensor], rows: _Taps, recipe: Recipe) -> tf.Tensor:
    """Redoes those examples of the blended rows, [B, H, 3w], whose colour or noise is not neutral."""
    changed = tf.reduce_any(tf.not_equal(features["colour"], NEUTRAL[: features["colour"].shape[1]]), axis=1)
    order = tf.argsort(tf.cast(~changed, tf.int32), stable=True)

    def augment_next(turn: tf.Tensor, tall: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        example = order[turn]
        one = {key: tf.gather(features[key], example) for key in ("canvas", "geometry", "colour", "seed")}
        values = one["canvas"]
        if recipe.jitters_colour:
            values = _jitter_colour(values, one["geometry"][0], one["colour"])
        values = _normalised(_lines(values), recipe)
        if recipe.adds_noise:
            noise = _noise(dimensions(values), one["colour"][3], one["seed"])
            if recipe.dtype == "uint8":
                # Noise scales a value's distance from the mean, as it does in normalised images.
                centre = _along_line(recipe.mean, values)
                values = (values - centre) * noise + centre
            else:
                values *= noise
        blended = _blend_rows(
            fusion_barrier(values[None]), _Taps(*(tf.gather(tap, example[None]) for tap in rows))
        )
        return turn + 1, xla.dynamic_update_slice(tall, blended, tf.stack([example, 0, 0]))

    count = tf.reduce_sum(tf.cast(changed, tf.int32))
    return tf.while_loop(lambda turn, _: turn < count, augment_next, (0, tall))[1]


def stretch_images(features: dict[str, tf.Tensor], recipe: Recipe) -> tf.Tensor:
    """Returns the images stretched to image_size, [B, h, w, 3]. Floats are 0..1."""
    taps = []
    for axis, length in enumerate(recipe.image_size):
        source = features["stretch_from"][:, axis]
        zero, full = tf.zeros_like(source), tf.zeros_like(source) + length
        taps.append(_taps(tf.stack([source, zero, full, zero, full], axis=1), length))
    tall = _blend_rows(_lines(features["canvas"]), taps[0])
    if recipe.dtype == "uint8":
        return _blend_columns(tall, taps[1], "uint8")
    return tf.cast(_blend_columns(tall, taps[1], "float32") / 255.0, recipe.dtype)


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
    return _Taps(*map(fusion_barrier, (low, high, (1.0 - fraction) * shown, fraction * shown)))


def _blend_rows(
    source: tf.Tensor, rows: _Taps, prepare: Callable[[tf.Tensor], tf.Tensor] = tf.identity
) -> tf.Tensor:
    """Resamples `prepare` of [B, h, 3w] to float32 [B, H, 3w]."""
    batch, height, length = dimensions(source)
    lines = tf.reshape(source, [batch * height, length])

    def tap(index: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        picked = tf.gather(lines, index + height * tf.range(batch)[:, None])
        return tf.cast(prepare(picked), tf.float32) * weight[..., None]

    return tap(rows.low, rows.low_weight) + tap(rows.high, rows.high_weight)


def _blend_columns(
    tall: tf.Tensor, columns: _Taps, dtype: str, pad: Callable[[tf.Tensor], tf.Tensor] = tf.identity
) -> tf.Tensor:
    """Resamples [B, H, 3w] to [B, H, W, 3] of `dtype`."""
    batch, height, length = dimensions(tall)
    pixels = tf.reshape(fusion_barrier(tall), [batch, height, length // 3, 3])

    def tap(index: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        return tf.gather(pixels, index, axis=2, batch_dims=1) * weight[:, None, :, None]

    blended = pad(tap(columns.low, columns.low_weight) + tap(columns.high, columns.high_weight))
    if dtype == "uint8":
        blended = tf.cast(tf.clip_by_value(blended + 0.5, 0.0, 255.0), tf.uint8)
    # This reshape pins the layout. Left to choose, XLA writes column by column and then copies, at twice the cost.
    by_row = fusion_barrier(tf.reshape(blended, [batch * height, *blended.shape[2:]]))
    return tf.cast(tf.reshape(by_row, dimensions(blended)), dtype)


def _jitter_colour(pixels: tf.Tensor, size: tf.Tensor, colour: tf.Tensor) -> tf.Tensor:
    """Scales uint8 [h, w, 3] about each pixel's grey, the image's mean grey, and black."""
    brightness, contrast, saturation, _, *hue = tf.unstack(colour)
    if hue:
        shifted = shift_hue(tf.unstack(tf.cast(pixels, tf.int32), 3, axis=-1), *hue)
        pixels = fusion_barrier(
            tf.cast(tf.bitwise.right_shift(tf.stack(shifted, axis=-1) + 128, 8), tf.uint8)
        )
    # Whole-number sums do not depend on the order in which a device adds.
    column_sums = tf.cast(tf.reduce_sum(tf.cast(_lines(pixels), tf.int32), axis=0), tf.int64)
    totals = tf.cast(tf.reduce_sum(tf.reshape(column_sums, [-1, 3]), axis=0), tf.float32)
    mean_grey = fusion_barrier(tf.reduce_sum(totals * LUMA) / tf.cast(size[0] * size[1], tf.float32))
    values = tf.cast(pixels, tf.float32)
    grey = fusion_barrier(sum(values[..., channel] * LUMA[channel] for channel in range(3)))[..., None]
    values = values * saturation + grey * (1.0 - saturation)
    values = values * contrast + mean_grey * (1.0 - contrast)
    return fusion_barrier(tf.clip_by_value(values * brightness, 0.0, 255.0))


def _noise(shape: list[int | tf.Tensor], stddev: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Returns 1 + N(0, stddev) in the [h, 3w] `shape`."""
    height, length = shape
    place = tf.range(height)[None, :, None] * _ROW_STRIDE + tf.range(length)
    return (
        1.0
        + randomness.normal(place, fusion_barrier(randomness.keys(seed[None], randomness.NOISE)))[0] * stddev
    )

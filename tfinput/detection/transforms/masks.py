"""Instance masks, cut to their boxes on the host, as bytes."""

from collections.abc import Callable

import tensorflow as tf

from tfinput.detection.records.decoding import png_size
from tfinput.detection.sample import LazySample

# Keeps the rounding of a tile's coordinates from pushing a sample over the image's edge.
_INSET = 2e-6


def crop_masks(sample: LazySample, windows: tf.Tensor, size: int) -> tf.Tensor:
    """Returns uint8 [n, size, size], 0..255: `crop_and_resize` of each flipped mask at its [n, 4] window.

    Windows are in fractions of the flipped image.
    """
    objects, geometry = sample.objects, sample.geometry
    windows = tf.reshape(windows, [-1, 2, 2])
    last_pixel = tf.cast(geometry.source_size - 1, tf.float32)
    inside = _samples_inside(windows, last_pixel, size)
    on_edge = tf.abs(windows - 0.5) < 0.5 + _INSET
    windows = tf.where(on_edge, tf.clip_by_value(windows, _INSET, 1 - _INSET), windows)
    windows = tf.where(geometry.flip, 1.0 - windows, windows)

    def from_tiles() -> tf.Tensor:
        extent = tf.cast(tf.maximum(png_size(objects.masks) - 1, 1), tf.float32)[:, None]
        in_tile = windows * last_pixel - tf.cast(objects.mask_origins, tf.float32)[:, None]
        return _cropped(objects.masks, in_tile / extent, size, lambda mask: mask)

    def from_whole_masks() -> tf.Tensor:
        # Converters store an object's pixels as 1 or as 255.
        return (
            _cropped(objects.masks, windows, size, lambda mask: tf.cast(tf.cast(mask, tf.bool), tf.uint8))
            * 255.0
        )

    crops = (
        from_tiles()
        if sample.masks_are_tiles
        else tf.cond(tf.reduce_all(objects.mask_origins >= 0), from_tiles, from_whole_masks)
    )
    crops = tf.cast(crops + 0.5, tf.uint8)
    return tf.cond(
        tf.reduce_all(inside),
        lambda: crops,
        lambda: crops * tf.cast(inside[:, 0, :, None] & inside[:, 1, None, :], tf.uint8),
    )


def _cropped(
    pngs: tf.Tensor, windows: tf.Tensor, size: int, prepare: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """Returns float32 [n, size, size]. Each op in this loop is paid for every object, so it holds few."""

    def crop(png_and_window: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        mask = tf.expand_dims(prepare(tf.io.decode_png(png_and_window[0], channels=1)), 0)
        return tf.image.crop_and_resize(mask, png_and_window[1], [0], [size, size])

    rows = (pngs, tf.reshape(windows, [-1, 1, 4]))
    crops = tf.map_fn(crop, rows, fn_output_signature=tf.TensorSpec([1, size, size, 1]))
    return tf.reshape(crops, [-1, size, size])


def _samples_inside(windows: tf.Tensor, last_pixel: tf.Tensor, size: int) -> tf.Tensor:
    """Returns bool [n, 2, size]: the rows and columns that `crop_and_resize` finds inside the whole image.

    This is that op's own float32 arithmetic, by which a box that ends on the edge may lose its last row.
    A tile must give the same result as the full-size mask.
    """
    first, last = windows[:, 0], windows[:, 1]
    step = (last - first) * last_pixel / tf.fill(tf.shape(first), size - 1.0)
    position = (first * last_pixel)[..., None] + tf.range(size, dtype=tf.float32) * step[..., None]
    return (position >= 0) & (position <= last_pixel[:, None])

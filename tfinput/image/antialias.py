"""Shrinks an image to half its size or less, so that every source pixel counts. Bilinear taps would skip most.

A JPEG's decoder does most of that: it gives the averages of 2x2, 4x4 or 8x8 pixels for less than the whole costs.
"""

import functools

import tensorflow as tf

from tfinput.image.geometry import Geometry
from tfinput.image.sample import LazyImage

DECODER_RATIOS = (1, 2, 4, 8)
# In pixels. It keeps a rounded position inside the image, where `crop_and_resize` would give black.
_INSET = 0.01


def would_alias(geometry: Geometry) -> tf.Tensor:
    return tf.reduce_any(geometry.source_size >= 2 * geometry.scaled_size)


def antialiased(image: LazyImage, geometry: Geometry) -> tf.Tensor:
    """Returns float32 [h, w, 3]: the view of an image that `would_alias`, with its flip still pending."""
    jpeg = tf.constant("") if image.jpeg is None else image.jpeg
    source, scaled, view = geometry.source_size, geometry.scaled_size, geometry.view_size
    is_jpeg = tf.not_equal(jpeg, "")
    allowed = is_jpeg & (tf.reduce_min(source // scaled) >= DECODER_RATIOS[1:])
    choice = tf.reduce_sum(tf.cast(allowed, tf.int32))
    ratio = tf.gather(DECODER_RATIOS, choice)

    # From here on, lengths are in pixels of the decoded image. Its last row and column may be partly beyond the source.
    step = tf.cast(source, tf.float32) / tf.cast(scaled * ratio, tf.float32)
    still_aliases = tf.reduce_any(source >= 2 * ratio * scaled)

    def part() -> tf.Tensor:
        start, length = (tf.cast(each, tf.float32) * step for each in (geometry.unflipped_offset, view))
        first = tf.maximum(tf.cast(start - step - 1, tf.int32), 0)
        size = tf.minimum(tf.cast(start + length + step + 2, tf.int32), -(-source // ratio)) - first
        window = start - tf.cast(first, tf.float32), step, view
        arguments = decoded_part(image, first, size, choice), *window
        if image.jpeg is None:
            return _averaged(*arguments)
        return tf.cond(still_aliases, lambda: _averaged(*arguments), lambda: _sampled(*arguments))

    if image.jpeg is None:
        return part()
    # Cameras' sizes divide, and then the op that takes no window gives the same in a third of the time.
    is_whole = tf.reduce_all(tf.equal(view, scaled) & tf.equal(source % ratio, 0)) & ~still_aliases
    wholes = [functools.partial(tf.io.decode_jpeg, jpeg, 3, each) for each in DECODER_RATIOS]
    return tf.cond(is_whole, lambda: tf.image.resize(tf.switch_case(choice, wholes), view), part)


def decoded_part(
    image: LazyImage, first: tf.Tensor, extent: tf.Tensor, choice: tf.Tensor, dct_method: str = ""
) -> tf.Tensor:
    """Returns uint8 [h, w, 3]: that part of the image, after a JPEG is shrunk by the ratio number `choice`."""

    def of_pixels() -> tf.Tensor:
        return tf.slice(image.pixels, tf.pad(first, [[0, 1]]), tf.concat([extent, [3]], 0))

    def of_jpeg(ratio: int) -> tf.Tensor:
        window = tf.concat([first, extent], 0)
        return tf.io.decode_and_crop_jpeg(image.jpeg, window, 3, ratio, dct_method=dct_method)

    if image.jpeg is None:
        return of_pixels()
    branches = [*(functools.partial(of_jpeg, ratio) for ratio in DECODER_RATIOS), of_pixels]
    return tf.switch_case(tf.where(tf.equal(image.jpeg, ""), len(DECODER_RATIOS), choice), branches)


def _sampled(pixels: tf.Tensor, start: tf.Tensor, step: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Returns `size` bilinear samples, of cells that are `step` pixels long from `start` on. Each is (y, x)."""
    last_pixel = tf.cast(tf.shape(pixels)[:2] - 1, tf.float32)
    first = start + step / 2 - 0.5
    corners = tf.stack([first, first + step * tf.cast(size - 1, tf.float32)])
    window = tf.maximum(tf.minimum(corners, last_pixel - _INSET), 0.0) / tf.maximum(last_pixel, 1.0)
    return tf.image.crop_and_resize(pixels[None], tf.reshape(window, [1, 4]), [0], size)[0]


def _averaged(pixels: tf.Tensor, start: tf.Tensor, step: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """The same under a triangle as wide as two cells, as Pillow's bilinear filter is."""
    return tf.raw_ops.ScaleAndTranslate(
        images=pixels[None], size=size, scale=1 / step, translation=-start / step, kernel_type="triangle"
    )[0]

"""A mask's patch: a PNG of its extent, with a ring of zeros where the image goes on.

Patches decode several times faster than PNGs as large as the image, which other converters write.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.detection.objects.objects import Objects
from tfinput.image.files.decoding import is_png, png_size
from tfinput.image.geometry import Placement
from tfinput.tensors import as_strings

# (PNG,), or (bitmap, its int32 [2] size). A leading axis makes it several.
Mask = tuple[tf.Tensor, ...]

_BITS_OF_BYTES = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
# Times this, the lowest bits of a word's eight bytes meet in its highest byte.
_GATHERING = 0x0102040810204080
_PATCH = (tf.TensorSpec([], tf.string), tf.TensorSpec([2], tf.int64))


class Patches(NamedTuple):
    """n masks, and float32 [n, 2] each: their origins and sizes, and the sizes of their images, in their own pixels.

    A PNG that spans its image is a patch too, whatever its size.
    """

    masks: Mask
    origins: tf.Tensor
    sizes: tf.Tensor
    image_sizes: tf.Tensor

    @classmethod
    def of(cls, objects: Objects, placement: Placement) -> "Patches":
        stored_sizes = png_size(objects.masks) if objects.mask_sizes is None else objects.mask_sizes
        origins, sizes = (tf.cast(each, tf.float32) for each in (objects.mask_origins, stored_sizes))
        image_sizes = tf.where(origins < 0, sizes, tf.reshape(placement.source_size, [-1, 2]))
        return cls(_masks_of(objects), tf.maximum(origins, 0.0), sizes, image_sizes)


def pixels_of(mask: Mask) -> tf.Tensor:
    """Returns uint8 [h, w], 0 or 1."""
    if len(mask) == 1:
        return _as_bits(tf.squeeze(tf.io.decode_png(mask[0], channels=1), 2))
    pixels = tf.reshape(tf.gather(_BITS_OF_BYTES, _bytes_of(mask)), [mask[1][0], -1])
    return tf.ensure_shape(tf.slice(pixels, [0, 0], mask[1]), [None, None])


def rows_of(mask: Mask, rows: tf.Tensor) -> tf.Tensor:
    """Returns float32, 0 or 1: those rows of the mask, one after another. Each may go on in zeros."""
    if len(mask) == 1:
        return tf.cast(_as_bits(tf.gather(tf.io.decode_png(mask[0], channels=1), rows)), tf.float32)
    return tf.gather(_BITS_OF_BYTES.astype(np.float32), _bytes_of(mask, rows))


def as_bitmaps(objects: Objects) -> Objects:
    """Decodes every mask to a bit a pixel, with each row in whole bytes. What is no PNG stays, with a size of 0."""

    def bitmap(png: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        pixels = pixels_of((png,))
        size = tf.shape(pixels)
        words = tf.bitcast(tf.reshape(tf.pad(pixels, [[0, 0], [0, -size[1] % 8]]), [-1, 8]), tf.int64)
        packed = tf.cast(tf.bitwise.right_shift(words * _GATHERING, 56), tf.uint8)
        return as_strings(tf.size(packed)[None], packed)[0], size

    masks, sizes = tf.map_fn(
        lambda mask: tf.cond(is_png(mask), lambda: bitmap(mask), lambda: (mask, tf.zeros([2], tf.int32))),
        objects.masks,
        fn_output_signature=(tf.TensorSpec([], tf.string), tf.TensorSpec([2], tf.int32)),
    )
    return objects._replace(masks=masks, mask_sizes=sizes)


def are_pngs(objects: Objects) -> tf.Tensor:
    """Returns bool [n]: whether the record holds a PNG for each."""
    return is_png(objects.masks) if objects.mask_sizes is None else objects.mask_sizes[:, 0] > 0


def whole_masks(objects: Objects, size: tf.Tensor) -> tf.Tensor:
    """Returns uint8 [n, h, w], 0 or 1, for an image of int32 [2] `size`."""

    def spread(stored: tuple[Mask, tf.Tensor]) -> tf.Tensor:
        mask, origin = _decoded(*stored, size)
        origin = tf.cast(origin, tf.int32)
        return tf.pad(mask, tf.stack([origin, size - origin - tf.shape(mask)], axis=1))

    stored = _masks_of(objects), objects.mask_origins
    # map_fn cannot stack no results of a shape that it does not know.
    return tf.cond(
        tf.size(objects.labels) > 0,
        lambda: tf.map_fn(spread, stored, fn_output_signature=tf.TensorSpec([None, None], tf.uint8)),
        lambda: tf.zeros([0, size[0], size[1]], tf.uint8),
    )


def encode_patches(masks: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the [n] PNGs and their int64 [n, 2] origins, of uint8 [n, h, w] masks that are 0 or 1."""
    return tf.map_fn(_patch, masks, fn_output_signature=_PATCH)


def cut_to_patches(objects: Objects, size: tf.Tensor) -> Objects:
    """Decodes every mask of an image of int32 [2] `size`, and stores it again, cut to its extent."""

    def cut(stored: tuple[Mask, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        mask, origin = _decoded(*stored, size)
        png, within = _patch(mask)
        return png, origin + within

    masks, origins = tf.map_fn(cut, (_masks_of(objects), objects.mask_origins), fn_output_signature=_PATCH)
    return objects._replace(masks=masks, mask_origins=origins, mask_sizes=None)


def extent_of(mask: tf.Tensor) -> tf.Tensor:
    """Returns int64 [2, 2]: the first and the last (y, x) at which [h, w] is set. If none is, they are inverted."""
    used = [tf.where(tf.reduce_max(mask, axis) > 0) for axis in (1, 0)]
    return tf.stack([[reduce(each) for each in used] for reduce in (tf.reduce_min, tf.reduce_max)])


def _masks_of(objects: Objects) -> Mask:
    return (objects.masks,) if objects.mask_sizes is None else (objects.masks, objects.mask_sizes)


def _as_bits(pixels: tf.Tensor) -> tf.Tensor:
    """Converters store an object's pixels as 1 or as 255."""
    return tf.minimum(pixels, 1)


def _bytes_of(mask: Mask, rows: tf.Tensor | None = None) -> tf.Tensor:
    """Returns int32 [h, w / 8], or those rows of it."""
    lines = tf.reshape(tf.io.decode_raw(mask[0], tf.uint8), [mask[1][0], -1])
    return tf.cast(lines if rows is None else tf.gather(lines, rows), tf.int32)


def _decoded(mask: Mask, origin: tf.Tensor, size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns uint8 [h, w], 0 or 1, and its origin. A PNG that spans the image is stretched to the image's size."""
    stored = pixels_of(mask)[..., None]
    fits = (origin[0] >= 0) | tf.reduce_all(tf.equal(tf.shape(stored)[:2], size))
    fitted = tf.cond(fits, lambda: stored, lambda: tf.image.resize(stored, size, "nearest"))
    return tf.squeeze(fitted, 2), tf.maximum(origin, 0)


def _patch(mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    size, (first, last) = tf.shape(mask, tf.int64), tf.unstack(extent_of(mask))
    # With the ring of zeros that bilinear sampling fades into. An empty mask keeps one pixel.
    first = tf.clip_by_value(first - 1, 0, size - 1)
    end = tf.clip_by_value(last + 2, first + 1, size)
    return tf.io.encode_png(tf.slice(mask, first, end - first)[..., None] * 255, compression=0), first

"""A mask's patch: a PNG of its extent, with a ring of zeros where the image goes on.

Patches decode several times faster than PNGs as large as the image, which other converters write.
"""

from typing import NamedTuple

import tensorflow as tf

from tfinput.detection.objects.objects import Objects
from tfinput.image.files.decoding import png_size
from tfinput.image.geometry import Placement

_PATCH = (tf.TensorSpec([], tf.string), tf.TensorSpec([2], tf.int64))


class Patches(NamedTuple):
    """n PNGs, and float32 [n, 2] each: their origins and sizes, and the sizes of their images, in their own pixels.

    A PNG that spans its image is a patch too, whatever its size.
    """

    pngs: tf.Tensor
    origins: tf.Tensor
    sizes: tf.Tensor
    image_sizes: tf.Tensor

    @classmethod
    def of(cls, objects: Objects, placement: Placement) -> "Patches":
        origins, sizes = (
            tf.cast(each, tf.float32) for each in (objects.mask_origins, png_size(objects.masks))
        )
        image_sizes = tf.where(origins < 0, sizes, tf.reshape(placement.source_size, [-1, 2]))
        return cls(objects.masks, tf.maximum(origins, 0.0), sizes, image_sizes)


def as_bits(pixels: tf.Tensor) -> tf.Tensor:
    """Converters store an object's pixels as 1 or as 255."""
    return tf.minimum(pixels, 1)


def whole_masks(objects: Objects, size: tf.Tensor) -> tf.Tensor:
    """Returns uint8 [n, h, w], 0 or 1, for an image of int32 [2] `size`."""

    def spread(stored: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        mask, origin = _decoded(*stored, size)
        origin = tf.cast(origin, tf.int32)
        return tf.pad(mask, tf.stack([origin, size - origin - tf.shape(mask)], axis=1))

    stored = objects.masks, objects.mask_origins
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

    def cut(stored: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        mask, origin = _decoded(*stored, size)
        png, within = _patch(mask)
        return png, origin + within

    masks, origins = tf.map_fn(cut, (objects.masks, objects.mask_origins), fn_output_signature=_PATCH)
    return objects._replace(masks=masks, mask_origins=origins)


def extent_of(mask: tf.Tensor) -> tf.Tensor:
    """Returns int64 [2, 2]: the first and the last (y, x) at which [h, w] is set. If none is, they are inverted."""
    used = [tf.where(tf.reduce_max(mask, axis) > 0) for axis in (1, 0)]
    return tf.stack([[reduce(each) for each in used] for reduce in (tf.reduce_min, tf.reduce_max)])


def _decoded(png: tf.Tensor, origin: tf.Tensor, size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns uint8 [h, w], 0 or 1, and its origin. A PNG that spans the image is stretched to the image's size."""
    stored = as_bits(tf.io.decode_png(png, channels=1))
    fits = (origin[0] >= 0) | tf.reduce_all(tf.equal(tf.shape(stored)[:2], size))
    mask = tf.cond(fits, lambda: stored, lambda: tf.image.resize(stored, size, "nearest"))
    return tf.squeeze(mask, 2), tf.maximum(origin, 0)


def _patch(mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    size, (first, last) = tf.shape(mask, tf.int64), tf.unstack(extent_of(mask))
    # With the ring of zeros that bilinear sampling fades into. An empty mask keeps one pixel.
    first = tf.clip_by_value(first - 1, 0, size - 1)
    end = tf.clip_by_value(last + 2, first + 1, size)
    return tf.io.encode_png(tf.slice(mask, first, end - first)[..., None] * 255, compression=0), first

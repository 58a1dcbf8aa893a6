"""Between masks as large as their image and tiles, the PNGs that `schema.encode_mask_patch` makes."""

import tensorflow as tf

from tfinput.detection.sample import LazySample, Objects

_TILE = (tf.TensorSpec([], tf.string), tf.TensorSpec([2], tf.int64))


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


def encode(masks: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the [n] PNGs and their int64 [n, 2] origins, of uint8 [n, h, w] masks that are 0 or 1."""
    return tf.map_fn(_tile, masks, fn_output_signature=_TILE)


def with_tiles(sample: LazySample) -> LazySample:
    """Returns a sample in which no mask is a full-size PNG."""
    if sample.masks_are_tiles:
        return sample

    def cut(stored: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        mask, origin = _decoded(*stored, sample.geometry.source_size)
        png, within = _tile(mask)
        return png, origin + within

    objects = sample.objects
    masks, origins = tf.map_fn(cut, (objects.masks, objects.mask_origins), fn_output_signature=_TILE)
    return sample.replace(objects=objects._replace(masks=masks, mask_origins=origins), masks_are_tiles=True)


def _decoded(png: tf.Tensor, origin: tf.Tensor, size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns uint8 [h, w], 0 or 1, and its origin. A PNG that spans the image is stretched to the image's size."""
    # Converters store an object's pixels as 1 or as 255.
    stored = tf.minimum(tf.io.decode_png(png, channels=1), 1)
    fits = (origin[0] >= 0) | tf.reduce_all(tf.equal(tf.shape(stored)[:2], size))
    mask = tf.cond(fits, lambda: stored, lambda: tf.image.resize(stored, size, "nearest"))
    return tf.squeeze(mask, 2), tf.maximum(origin, 0)


def _tile(mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    size = tf.shape(mask, tf.int64)
    used = [tf.where(tf.reduce_max(mask, axis) > 0) for axis in (1, 0)]
    # With the ring of zeros that bilinear sampling fades into. An empty mask keeps one pixel.
    first = tf.clip_by_value(tf.stack([tf.reduce_min(each) for each in used]) - 1, 0, size - 1)
    end = tf.clip_by_value(tf.stack([tf.reduce_max(each) for each in used]) + 2, first + 1, size)
    return tf.io.encode_png(tf.slice(mask, first, end - first)[..., None] * 255, compression=0), first

"""Applies a sample's pending geometry to its objects."""

import tensorflow as tf

from tfinput.detection.sample import LazySample, Objects
from tfinput.detection.transforms.masks import crop_masks


def objects_in_view(
    sample: LazySample, mask_size: int | None, most_masks: int
) -> tuple[Objects, tf.Tensor | None]:
    """Returns the objects with boxes in pixels of the view, and the first ones' masks, uint8 [n, size, size].

    A crop clips the boxes, and drops the objects of whose box or mask it shows nothing.
    """
    geometry = sample.geometry

    def masks_of(objects: Objects) -> tf.Tensor:
        assert mask_size
        return crop_masks(sample.replace(objects=objects), geometry.source_windows(objects.boxes), mask_size)

    objects = sample.objects._replace(boxes=geometry.apply_to_boxes(sample.objects.boxes))
    if not geometry.crops:
        return objects, masks_of(objects.first(most_masks)) if mask_size else None
    clipped = geometry.clip(objects.boxes)
    shown = tf.reduce_all(clipped[:, 2:] > clipped[:, :2], axis=1)
    whole = tf.boolean_mask(tf.reduce_all(tf.equal(clipped, objects.boxes), axis=1), shown)
    objects = objects._replace(boxes=clipped).where(shown)
    if not mask_size:
        return objects, None
    masks = masks_of(objects)
    kept = tf.where(whole | (tf.reduce_max(masks, axis=[1, 2]) > 0))[:, 0]
    return objects.take(kept), tf.gather(masks, kept[:most_masks])

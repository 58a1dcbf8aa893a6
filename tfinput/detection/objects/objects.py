"""The objects of one image, as they are decoded."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf


class Objects(NamedTuple):
    """n objects. `boxes` [n, 4] are (y1, x1, y2, x2); the other fields are [n].

    `masks` holds PNGs, empty where an object has none, and `mask_origins` [n, 2] the (y, x) of each PNG in
    the image, or -1 for a PNG that spans it. `areas` are in source pixels, or -1 if unknown. `keypoints`
    [n, K, 3] are (y, x, visibility), in the units of the boxes, and None unless the recipe uses them.
    `difficult` marks the crowds on which no anchor is a negative. It is None where there are none, or no anchors.
    With `mask_sizes`, int32 [n, 2], `masks` hold what `patches.as_bitmaps` has made of the PNGs.
    """

    boxes: tf.Tensor
    labels: tf.Tensor
    crowds: tf.Tensor
    areas: tf.Tensor
    masks: tf.Tensor
    mask_origins: tf.Tensor
    keypoints: tf.Tensor | None = None
    difficult: tf.Tensor | None = None
    mask_sizes: tf.Tensor | None = None

    @classmethod
    def none(cls) -> "Objects":
        return cls(
            boxes=tf.zeros([0, 4]),
            labels=tf.zeros([0], tf.int64),
            crowds=tf.zeros([0], tf.bool),
            areas=tf.zeros([0]),
            masks=tf.zeros([0], tf.string),
            mask_origins=tf.zeros([0, 2], tf.int64),
        )

    @classmethod
    def joined(cls, parts: Sequence["Objects"]) -> "Objects":
        return cls(*(None if each[0] is None else tf.concat(each, 0) for each in zip(*parts, strict=True)))

    def take(self, indices: tf.Tensor) -> "Objects":
        return self._each(lambda field: tf.gather(field, indices))

    def first(self, count: int) -> "Objects":
        return self._each(lambda field: field[:count])

    def where(self, keep: tf.Tensor) -> "Objects":
        return self.take(tf.where(keep)[:, 0])

    def without_true_crowds(self) -> "Objects":
        return self.where(~self.crowds if self.difficult is None else ~self.crowds | self.difficult)

    def _each(self, change: Callable[[tf.Tensor], tf.Tensor]) -> "Objects":
        return Objects(*(None if field is None else change(field) for field in self))

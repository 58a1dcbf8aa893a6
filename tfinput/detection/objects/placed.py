"""Objects in pixels of the output: what a placement makes of boxes and keypoints."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.detection.objects.objects import Objects
from tfinput.detection.objects.options import ObjectOptions
from tfinput.image.geometry import Placement

# A point that float32 puts this many pixels outside the view is still on its edge.
_ROUNDING = 1e-2
_VISIBILITY_ROUNDING = 1e-4
_FOUR_CORNERS = np.array([[0, 1], [0, 3], [2, 1], [2, 3]], np.int32)


class Placed(NamedTuple):
    """Objects whose boxes and keypoints are in pixels of the view. `visibility` [n] is how much of each is left."""

    objects: Objects
    placement: Placement
    visibility: tf.Tensor

    @classmethod
    def of(cls, objects: Objects, placement: Placement, flip_indices: tuple[int, ...] | None) -> "Placed":
        """Takes objects in fractions of their images. It clips their boxes, and drops none."""
        boxes = clipped = enclosing(placement.to_output(corners_of(objects.boxes, placement)))
        visibility = tf.ones_like(objects.areas)
        if placement.cuts:
            clipped = tf.minimum(tf.maximum(boxes, 0.0), tf.tile(placement.view, [2]))
            visibility = tf.reduce_prod(tf.math.divide_no_nan(_sides(clipped), _sides(boxes)), axis=1)
        if placement.warp is not None:
            # One of a turned box's own sides may keep it apart from the view.
            view = enclosing(
                placement.to_source(corners_of(tf.pad(placement.view, [[2, 0]])[None], placement))
            )
            reaches = (objects.boxes[:, :2] < view[:, 2:]) & (objects.boxes[:, 2:] > view[:, :2])
            visibility *= tf.cast(tf.reduce_all(reaches, axis=1), tf.float32)
        keypoints = (
            None if objects.keypoints is None else _keypoints(objects.keypoints, placement, flip_indices)
        )
        return cls(objects._replace(boxes=clipped, keypoints=keypoints), placement, visibility)

    @property
    def whole(self) -> tf.Tensor:
        return self.visibility > 1 - _VISIBILITY_ROUNDING

    def large_enough(self, options: ObjectOptions) -> tf.Tensor:
        """Returns bool [n]. An object of which nothing is left never is."""
        enough = self.visibility > max(options.min_visibility - _VISIBILITY_ROUNDING, 0.0)
        if not options.min_box_size:
            return enough
        return enough & (tf.reduce_min(_sides(self.objects.boxes), axis=1) >= options.min_box_size)

    def take(self, rows: tf.Tensor) -> "Placed":
        return Placed(self.objects.take(rows), self.placement.take(rows), tf.gather(self.visibility, rows))

    def where(self, keep: tf.Tensor) -> "Placed":
        return self.take(tf.where(keep)[:, 0])

    def first(self, count: int) -> "Placed":
        return self.take(tf.range(tf.minimum(tf.size(self.visibility), count)))


def corners_of(boxes: tf.Tensor, placement: Placement) -> tf.Tensor:
    """Returns [n, k, 2] for [n, 4] boxes: two opposite corners, or all four if they may turn."""
    return (
        tf.reshape(boxes, [-1, 2, 2]) if placement.warp is None else tf.gather(boxes, _FOUR_CORNERS, axis=1)
    )


def enclosing(points: tf.Tensor) -> tf.Tensor:
    """Returns the [n, 4] boxes around [n, k, 2] points."""
    return tf.concat([tf.reduce_min(points, axis=1), tf.reduce_max(points, axis=1)], axis=1)


def _keypoints(keypoints: tf.Tensor, placement: Placement, flip_indices: tuple[int, ...] | None) -> tf.Tensor:
    """Maps [n, K, 3]. A point that is not labelled, or has left the view, is (0, 0, 0)."""
    if flip_indices is not None:
        keypoints = tf.where(placement.mirrors, tf.gather(keypoints, flip_indices, axis=1), keypoints)
    fractions, visibility = tf.split(keypoints, [2, 1], axis=2)
    points = placement.to_output(fractions)
    clipped = tf.minimum(tf.maximum(points, 0.0), placement.view)
    shown = tf.reduce_all(tf.abs(clipped - points) < _ROUNDING, axis=2, keepdims=True) & (visibility > 0)
    return tf.where(shown, tf.concat([clipped, visibility], axis=2), 0.0)


def _sides(boxes: tf.Tensor) -> tf.Tensor:
    low, high = tf.split(boxes, 2, axis=1)
    return high - low

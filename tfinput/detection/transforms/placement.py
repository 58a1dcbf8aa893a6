"""Where each object's image lies in the output, as an affine map, and what that makes of boxes and keypoints."""

from typing import NamedTuple

import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.geometry import Geometry
from tfinput.detection.sample import Objects

# An edge that float32 puts this many pixels outside the view is still on it.
_ROUNDING = 1e-2
_VISIBILITY_ROUNDING = 1e-4


class Placement(NamedTuple):
    """For each of n objects, a (y, x) row in fractions of its image goes to `row @ linear + offset` in pixels.

    Attributes:
        linear, offset: float32 [n, 2, 2] and [n, 2].
        source_size: float32 [n, 2], that image's (height, width).
        view: float32 [2]. The output shows nothing past it.
        warped: False if every `linear` is diagonal.
    """

    linear: tf.Tensor
    offset: tf.Tensor
    source_size: tf.Tensor
    view: tf.Tensor
    warped: bool = False

    @classmethod
    def upright(
        cls,
        source_size: tf.Tensor,
        scaled_size: tf.Tensor,
        flip: tf.Tensor,
        corner: tf.Tensor,
        view: tf.Tensor,
    ) -> "Placement":
        """Flips and scales n images, and puts their top left at `corner`. All but `view` are [n, 2]."""
        source_size, scaled_size, flip, corner, view = (
            tf.cast(each, tf.float32) for each in (source_size, scaled_size, flip, corner, view)
        )
        mirrored = flip * scaled_size
        return cls(tf.linalg.diag(scaled_size - 2.0 * mirrored), corner + mirrored, source_size, view)

    @classmethod
    def of(cls, geometry: Geometry, objects: Objects) -> "Placement":
        """For objects that are all of one image."""
        fields = geometry.source_size, geometry.scaled_size, geometry.flip, -geometry.offset
        source_size, scaled_size, flip, corner = (field[None] for field in fields)
        one = cls.upright(source_size, scaled_size, flip, corner, geometry.view_size)
        return one.take(tf.zeros_like(objects.labels))

    def take(self, indices: tf.Tensor) -> "Placement":
        linear, offset, source_size = (tf.gather(field, indices) for field in self[:3])
        return Placement(linear, offset, source_size, self.view, self.warped)

    def warp(self, matrix: tf.Tensor) -> "Placement":
        """Then applies a [2, 2] matrix about the centre of the view."""
        centre = self.view / 2
        offset = tf.matmul(self.offset - centre, matrix) + centre
        return self._replace(linear=tf.matmul(self.linear, matrix), offset=offset, warped=True)

    def boxes(self, boxes: tf.Tensor) -> tf.Tensor:
        """Maps [n, 4] boxes to those that enclose their four corners, without clipping."""
        low, high = tf.split(boxes, 2, axis=1)
        centre = times((low + high) / 2, self.linear) + self.offset
        half = times((high - low) / 2, tf.abs(self.linear))
        return tf.concat([centre - half, centre + half], axis=1)

    def reaches_view(self, boxes: tf.Tensor) -> tf.Tensor:
        """Returns bool [n]: false where one of a box's own sides keeps it apart from the view."""
        inverse = tf.linalg.inv(self.linear)
        centre = times(self.view / 2 - self.offset, inverse)
        half = times(tf.zeros_like(centre) + self.view / 2, tf.abs(inverse))
        return tf.reduce_all((boxes[:, :2] < centre + half) & (boxes[:, 2:] > centre - half), axis=1)

    def keypoints(self, keypoints: tf.Tensor, flip_indices: tuple[int, ...] | None) -> tf.Tensor:
        """Maps [n, K, 3]. A point that is not labelled, or has left the view, is (0, 0, 0)."""
        if flip_indices is not None:
            # Two flips are half a turn, which leaves left and right as they were.
            mirrored = tf.linalg.det(self.linear) < 0
            keypoints = tf.where(
                mirrored[:, None, None], tf.gather(keypoints, flip_indices, axis=1), keypoints
            )
        fractions, visibility = tf.split(keypoints, [2, 1], axis=2)
        points = tf.matmul(fractions, self.linear) + self.offset[:, None]
        clipped = tf.minimum(tf.maximum(points, 0.0), self.view)
        shown = tf.reduce_all(tf.abs(clipped - points) < _ROUNDING, axis=2, keepdims=True) & (visibility > 0)
        return tf.where(shown, tf.concat([clipped, visibility], axis=2), 0.0)


class Placed(NamedTuple):
    """Objects whose boxes and keypoints are in pixels of the view. `visibility` [n] is how much of each is left."""

    objects: Objects
    placement: Placement
    visibility: tf.Tensor

    @classmethod
    def of(cls, objects: Objects, placement: Placement, flip_indices: tuple[int, ...] | None) -> "Placed":
        """Takes objects in fractions of their images. It clips their boxes, and drops none."""
        boxes = placement.boxes(objects.boxes)
        clipped = tf.minimum(tf.maximum(boxes, 0.0), tf.tile(placement.view, [2]))
        visibility = tf.reduce_prod(tf.math.divide_no_nan(_sides(clipped), _sides(boxes)), axis=1)
        if placement.warped:
            visibility *= tf.cast(placement.reaches_view(objects.boxes), tf.float32)
        keypoints = (
            None if objects.keypoints is None else placement.keypoints(objects.keypoints, flip_indices)
        )
        return cls(objects._replace(boxes=clipped, keypoints=keypoints), placement, visibility)

    @property
    def whole(self) -> tf.Tensor:
        return self.visibility > 1 - _VISIBILITY_ROUNDING

    def large_enough(self, recipe: Recipe) -> tf.Tensor:
        """Returns bool [n]. An object of which nothing is left never is."""
        enough = self.visibility > max(recipe.min_visibility - _VISIBILITY_ROUNDING, 0.0)
        if not recipe.min_box_size:
            return enough
        return enough & (tf.reduce_min(_sides(self.objects.boxes), axis=1) >= recipe.min_box_size)

    def take(self, indices: tf.Tensor) -> "Placed":
        return Placed(
            self.objects.take(indices), self.placement.take(indices), tf.gather(self.visibility, indices)
        )

    def where(self, keep: tf.Tensor) -> "Placed":
        return self.take(tf.where(keep)[:, 0])


def times(rows: tf.Tensor, matrices: tf.Tensor) -> tf.Tensor:
    """Multiplies each of [n, 2] rows by its own of [n, 2, 2] matrices."""
    return tf.reduce_sum(tf.expand_dims(rows, 2) * matrices, axis=1)


def _sides(boxes: tf.Tensor) -> tf.Tensor:
    low, high = tf.split(boxes, 2, axis=1)
    return high - low

"""Masks as the output shows them, under any placement. They are sampled on the host, one object at a time.

A `cover` is uint8 [H, W], and 1 where a pasted object lies over the others.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.detection.objects.patches import Mask, Patches, pixels_of
from tfinput.detection.objects.placed import Placed
from tfinput.image.geometry import Placement

# The first sample of a grid, and the last ones of its first column and its first row.
_THREE_CORNERS = np.array([[0, 0], [1, 0], [0, 1]], np.float32)


class Grids(NamedTuple):
    """Where to sample n masks, or one. `warps` are the arguments of the op that does it."""

    masks: Mask
    warps: tf.Tensor
    shapes: tf.Tensor

    @classmethod
    def of(
        cls, placed: Placed, first: tf.Tensor, step: tf.Tensor, shape: tf.Tensor, *, as_crops: bool = False
    ) -> "Grids":
        """`shape` samples lie `step` apart from `first` on, in pixels of the output. Each is [n, 2] or [2].

        `as_crops` reads the fraction f of an image at its pixel f x (length - 1), as `crop_and_resize` does.
        """
        patches = Patches.of(placed.objects, placed.placement)
        zeros = tf.zeros_like(patches.sizes)
        steps = zeros + tf.cast(shape, tf.float32) - 1.0
        fractions = placed.placement.to_source(
            (zeros + first)[:, None] + (step * steps)[:, None] * _THREE_CORNERS
        )
        gain, shift = (patches.image_sizes - 1.0, 0.0) if as_crops else (patches.image_sizes, -0.5)
        # `sampled` adds a ring of one pixel.
        start, below, beside = tf.unstack(
            fractions * gain[:, None] + (shift + 1.0 - patches.origins)[:, None], axis=1
        )
        if placed.placement.warp is None:
            warps = tf.concat([start, below + beside - start], axis=1) / tf.tile(patches.sizes + 1.0, [1, 2])
        else:
            rows, columns = tf.split(tf.maximum(steps, 1.0), 2, axis=1)
            y, x = tf.unstack(
                tf.stack([(beside - start) / columns, (below - start) / rows, start], axis=2), axis=1
            )
            warps = tf.concat([x, y, zeros], axis=1)
        return cls(patches.masks, warps[:, None], tf.cast(steps, tf.int32) + 1)

    @classmethod
    def within_boxes(cls, placed: Placed) -> tuple["Grids", tf.Tensor]:
        """Returns the grids of the output's pixels that each box touches, and their int32 [n, 2] top left corners."""
        boxes = placed.objects.boxes
        corners = tf.floor(boxes[:, :2])
        return cls.of(placed, corners + 0.5, 1.0, tf.math.ceil(boxes[:, 2:]) - corners), tf.cast(
            corners, tf.int32
        )

    def sampled(self, placement: Placement, method: str = "nearest") -> tf.Tensor:
        """Returns float32 [h, w], 0..1: one mask's samples, which are 0 outside it.

        Nearest neighbours give 0 or 1, at half the cost of rounding bilinear samples.
        """
        ringed = tf.pad(pixels_of(self.masks), [[1, 1], [1, 1]])[None, :, :, None]
        if placement.warp is None:
            samples = tf.image.crop_and_resize(ringed, self.warps, [0], self.shapes, method)
        else:
            samples = tf.raw_ops.ImageProjectiveTransformV3(
                images=tf.cast(ringed, tf.float32),
                transforms=self.warps,
                output_shape=self.shapes,
                fill_value=0.0,
                interpolation=method.upper(),
            )
        return tf.squeeze(samples, [0, 3])


def box_crops(placed: Placed, size: int, cover: tf.Tensor | None = None) -> tf.Tensor:
    """Returns uint8 [n, size, size], 0..255: each mask within its box."""
    boxes = placed.objects.boxes
    grids = Grids.of(
        placed, boxes[:, :2], (boxes[:, 2:] - boxes[:, :2]) / (size - 1), [size, size], as_crops=True
    )
    crops = tf.map_fn(
        lambda grid: grid.sampled(placed.placement, "bilinear"),
        grids,
        fn_output_signature=tf.TensorSpec([size, size]),
    )
    if cover is not None:
        last = tf.cast(tf.tile(tf.shape(cover) - 1, [2]), tf.float32)
        # The inset keeps rounding from taking a sample off the cover's edge.
        windows = tf.clip_by_value((boxes - 0.5) / tf.maximum(last, 1.0), 1e-6, 1 - 1e-6)
        images = tf.zeros_like(placed.objects.labels, tf.int32)
        crops *= (
            1.0 - tf.image.crop_and_resize(cover[None, :, :, None], windows, images, [size, size])[..., 0]
        )
    return tf.cast(crops * 255.0 + 0.5, tf.uint8)


def instance_masks(
    placed: Placed, stride: int, shape: tf.Tensor, cells: int, cover: tf.Tensor | None = None
) -> tf.Tensor:
    """Returns uint8 [n, cells], 0 or 1: each mask at the middle pixel of each cell of an int32 [2] `shape`."""
    rows, columns = (tf.range(length) * stride + stride // 2 for length in tf.unstack(shape))
    view = tf.cast(placed.placement.view, tf.int32)
    shown = tf.cast((rows < view[0])[:, None] & (columns < view[1]), tf.uint8)
    if cover is not None:
        for axis, pixels in enumerate((rows, columns)):
            cover = tf.gather(cover, tf.minimum(pixels, tf.shape(cover)[axis] - 1), axis=axis)
        shown *= 1 - cover

    def draw(grid: Grids) -> tf.Tensor:
        return tf.reshape(tf.cast(grid.sampled(placed.placement), tf.uint8) * shown, [cells])

    grids = Grids.of(placed, stride // 2 + 0.5, float(stride), shape)
    return tf.map_fn(draw, grids, fn_output_signature=tf.TensorSpec([cells], tf.uint8))


def cover_of(placed: Placed, size: tf.Tensor) -> tf.Tensor:
    """Returns the union of the masks, at the full int32 [2] `size` of the output."""
    windows = Grids.within_boxes(placed)

    def add(index: tf.Tensor, cover: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        grid, corner = tf.nest.map_structure(lambda rows: tf.gather(rows, index), windows)
        union = tf.maximum(
            tf.cast(grid.sampled(placed.placement), tf.uint8), tf.slice(cover, corner, grid.shapes)
        )
        updated = tf.raw_ops.TensorStridedSliceUpdate(
            input=cover, begin=corner, end=corner + grid.shapes, strides=[1, 1], value=union
        )
        return index + 1, updated

    empty, count = tf.zeros(size, tf.uint8), tf.size(placed.visibility)
    return tf.while_loop(lambda index, _: index < count, add, (0, empty))[1]

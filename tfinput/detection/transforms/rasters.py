"""Masks as the output shows them, under any placement. They are sampled on the host, one object at a time.

The masks must be tiles. A `cover` is uint8 [H, W], and 1 where a pasted object lies over the others.
"""

import math
from typing import NamedTuple

import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.records.decoding import png_size
from tfinput.detection.sample import Objects
from tfinput.detection.transforms.placement import Placed, Placement, times

# For masks at the output's own pixels. It gives 0 or 1, at half the cost of rounding bilinear samples.
_WHOLE_PIXELS = "nearest"


class _Grids(NamedTuple):
    """Where to sample n masks, or one. `warps` are the arguments of the op that does it."""

    pngs: tf.Tensor
    warps: tf.Tensor
    shapes: tf.Tensor

    @classmethod
    def of(
        cls,
        objects: Objects,
        placement: Placement,
        first: tf.Tensor,
        step: tf.Tensor,
        shape: tf.Tensor,
        *,
        as_crops: bool = False,
    ) -> "_Grids":
        """`shape` samples lie `step` apart from `first` on, in pixels of the output. Each is [n, 2] or [2].

        `as_crops` reads the fraction f of an image at its pixel f x (length - 1), as `crop_masks` does.
        """
        zeros = tf.zeros_like(placement.offset)
        sizes, shapes = tf.cast(png_size(objects.masks), tf.float32), zeros + tf.cast(shape, tf.float32)
        origins = tf.cast(objects.mask_origins, tf.float32)
        gain, shift = (placement.source_size - 1.0, 0.0) if as_crops else (placement.source_size, -0.5)
        to_pixels = tf.linalg.inv(placement.linear) * gain[:, None]
        # `_sampled` adds a ring of one pixel.
        start = times(first - placement.offset, to_pixels) + shift - origins + 1.0
        steps = (zeros + step)[:, :, None] * to_pixels
        if placement.warped:
            by_axis = tf.stack([steps[:, 1], steps[:, 0], start], axis=2)
            warps = tf.concat([by_axis[:, 1], by_axis[:, 0], zeros], axis=1)
        else:
            warps = tf.concat([start, start + times(shapes - 1.0, steps)], axis=1) / tf.tile(
                sizes + 1.0, [1, 2]
            )
        return cls(objects.masks, warps[:, None], tf.cast(shapes, tf.int32))


def _sampled(grid: _Grids, warped: bool, method: str = "bilinear") -> tf.Tensor:
    """Returns float32 [h, w], 0..1: one mask's samples, which are 0 outside it."""
    mask = tf.minimum(tf.squeeze(tf.io.decode_png(grid.pngs, channels=1), 2), 1)
    ringed = tf.pad(mask, [[1, 1], [1, 1]])[None, :, :, None]
    if warped:
        samples = tf.raw_ops.ImageProjectiveTransformV3(
            images=tf.cast(ringed, tf.float32),
            transforms=grid.warps,
            output_shape=grid.shapes,
            fill_value=0.0,
            interpolation=method.upper(),
        )
    else:
        samples = tf.image.crop_and_resize(ringed, grid.warps, [0], grid.shapes, method)
    return tf.squeeze(samples, [0, 3])


def _windows(placed: Placed) -> tuple[_Grids, tf.Tensor]:
    """Returns the grids of the output's pixels that each box touches, and their int32 [n, 2] top left corners."""
    boxes = placed.objects.boxes
    corners = tf.floor(boxes[:, :2])
    grids = _Grids.of(
        placed.objects, placed.placement, corners + 0.5, 1.0, tf.math.ceil(boxes[:, 2:]) - corners
    )
    return grids, tf.cast(corners, tf.int32)


def box_crops(placed: Placed, size: int, cover: tf.Tensor | None = None) -> tf.Tensor:
    """Returns uint8 [n, size, size], 0..255: each mask within its box."""
    boxes, placement = placed.objects.boxes, placed.placement
    step = (boxes[:, 2:] - boxes[:, :2]) / (size - 1)
    grids = _Grids.of(placed.objects, placement, boxes[:, :2], step, [size, size], as_crops=True)
    crops = tf.map_fn(
        lambda grid: _sampled(grid, placement.warped), grids, fn_output_signature=tf.TensorSpec([size, size])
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
    objects: Objects, placement: Placement, recipe: Recipe, shape: tf.Tensor, cover: tf.Tensor | None = None
) -> tf.Tensor:
    """Returns uint8 [n, cells], 0 or 1: each mask at the middle pixel of each cell, row by row.

    `shape` is int32 [2], the recipe's `mask_grid` in this example's orientation.
    """
    stride, cells = recipe.mask_stride, math.prod(recipe.mask_grid)
    assert stride
    rows, columns = (tf.range(length) * stride + stride // 2 for length in tf.unstack(shape))
    view = tf.cast(placement.view, tf.int32)
    shown = tf.cast((rows < view[0])[:, None] & (columns < view[1]), tf.uint8)
    if cover is not None:
        for axis, pixels in enumerate((rows, columns)):
            cover = tf.gather(cover, tf.minimum(pixels, tf.shape(cover)[axis] - 1), axis=axis)
        shown *= 1 - cover

    def draw(grid: _Grids) -> tf.Tensor:
        return tf.reshape(tf.cast(_sampled(grid, placement.warped, _WHOLE_PIXELS), tf.uint8) * shown, [cells])

    grids = _Grids.of(objects, placement, stride // 2 + 0.5, float(stride), shape)
    return tf.map_fn(draw, grids, fn_output_signature=tf.TensorSpec([cells], tf.uint8))


def cover_of(placed: Placed, size: tf.Tensor) -> tf.Tensor:
    """Returns the union of the masks, at the full int32 [2] `size` of the output."""
    windows = _windows(placed)

    def add(index: tf.Tensor, cover: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        grid, corner = tf.nest.map_structure(lambda rows: tf.gather(rows, index), windows)
        mask = tf.cast(_sampled(grid, placed.placement.warped, _WHOLE_PIXELS), tf.uint8)
        union = tf.maximum(mask, tf.slice(cover, corner, grid.shapes))
        updated = tf.raw_ops.TensorStridedSliceUpdate(
            input=cover, begin=corner, end=corner + grid.shapes, strides=[1, 1], value=union
        )
        return index + 1, updated

    empty, count = tf.zeros(size, tf.uint8), tf.size(placed.visibility)
    return tf.while_loop(lambda index, _: index < count, add, (0, empty))[1]


def refitted(placed: Placed, chosen: tf.Tensor, cover: tf.Tensor | None = None) -> Placed:
    """Fits the boxes that bool [n] `chosen` marks to what the view and the cover leave of their masks.

    An upright object that the cover misses keeps its box. The visibility falls by the part that is covered.
    """
    warped, indices = placed.placement.warped, tf.where(chosen)
    part = placed.take(indices[:, 0])

    def measure(window: tuple[_Grids, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        grid, corner = window
        mask = left = _sampled(grid, warped, _WHOLE_PIXELS)
        if cover is not None:
            left = mask * tf.cast(1 - tf.slice(cover, corner, grid.shapes), tf.float32)
        rows, columns = (tf.reduce_sum(left, axis) for axis in (1, 0))
        used = [tf.cast(tf.where(sums > 0), tf.float32) for sums in (rows, columns)]
        extent = [*map(tf.reduce_min, used), *map(tf.reduce_max, used)]
        return tf.stack(extent), tf.stack([tf.reduce_sum(tf.reduce_sum(mask, 1)), tf.reduce_sum(rows)])

    windows = _windows(part)
    extents, areas = tf.map_fn(measure, windows, fn_output_signature=(tf.TensorSpec([4]), tf.TensorSpec([2])))
    shown, left = tf.unstack(areas, axis=1)
    boxes = part.objects.boxes
    fitted = extents + [0.0, 0.0, 1.0, 1.0] + tf.cast(tf.tile(windows[1], [1, 2]), tf.float32)  # noqa: RUF005
    fitted = tf.clip_by_value(fitted, tf.tile(boxes[:, :2], [1, 2]), tf.tile(boxes[:, 2:], [1, 2]))
    boxes = tf.where(((left > 0) & ((left < shown) | warped))[:, None], fitted, boxes)
    # A mask may be too thin to meet the centre of any pixel. If nothing can have hidden it, its object stays.
    unhidden = part.whole
    if cover is not None:
        unhidden &= ~_covered(cover, (boxes[:, :2] + boxes[:, 2:]) / 2)
    visibility = part.visibility * tf.where(shown > 0, left / shown, tf.cast(unhidden, tf.float32))

    objects = placed.objects._replace(boxes=tf.tensor_scatter_nd_update(placed.objects.boxes, indices, boxes))
    if cover is not None and objects.keypoints is not None:
        points, labelled = objects.keypoints[..., :2], objects.keypoints[..., 2]
        # COCO's 1 is a point whose place is known, but which cannot be seen.
        labelled = tf.where(_covered(cover, points), tf.minimum(labelled, 1.0), labelled)
        objects = objects._replace(keypoints=tf.concat([points, labelled[..., None]], axis=2))
    return Placed(
        objects, placed.placement, tf.tensor_scatter_nd_update(placed.visibility, indices, visibility)
    )


def _covered(cover: tf.Tensor, points: tf.Tensor) -> tf.Tensor:
    """Returns bool [...] for [..., 2] points within the view."""
    return tf.cast(tf.gather_nd(cover, tf.minimum(tf.cast(points, tf.int32), tf.shape(cover) - 1)), tf.bool)

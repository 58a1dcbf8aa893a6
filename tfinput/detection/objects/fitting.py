"""Fits boxes to what is left of their masks, once a crop, a warp or a paste has changed those."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.detection.objects.patches import Mask, Patches, extent_of, pixels_of
from tfinput.detection.objects.placed import Placed, corners_of, enclosing
from tfinput.detection.objects.rasters import Grids

# A box that reaches less than this far into a mask's pixel has only been rounded.
_ROUNDING = 1e-3
# From the first and the last pixel to the edges around them.
_TO_EDGES = np.array([[0, 0], [1, 1]], np.float32)


class Paste(NamedTuple):
    """The [m, 4] `boxes` of pasted objects, and their `cover`, uint8 [H, W]."""

    boxes: tf.Tensor
    cover: tf.Tensor


def fit_boxes(placed: Placed, paste: Paste | None = None) -> Placed:
    """An object of whose mask nothing is left gets visibility 0. An upright one that is untouched keeps its box."""
    if placed.placement.warp is not None:
        return _by_sampling(placed, tf.ones_like(placed.whole), paste.cover if paste else None)
    if placed.placement.cuts:
        placed = _by_slicing(placed)
    if paste is None:
        return placed
    boxes = placed.objects.boxes[:, None]
    near = (boxes[..., :2] < paste.boxes[:, 2:] + 1) & (boxes[..., 2:] > paste.boxes[:, :2] - 1)
    return _by_sampling(placed, tf.reduce_any(tf.reduce_all(near, axis=2), axis=1), paste.cover)


def _by_slicing(placed: Placed) -> Placed:
    """The fast kernel for upright objects that the view cuts. What is left of each is a slice of its patch."""
    rows = tf.where(~placed.whole)
    part = placed.take(rows[:, 0])
    placement, patches = part.placement, Patches.of(part.objects, part.placement)
    window = placement.to_source(corners_of(part.objects.boxes, placement)) * patches.image_sizes[:, None]
    low, high = tf.split(enclosing(window - patches.origins[:, None]), 2, axis=1)
    start = tf.clip_by_value(tf.floor(low + _ROUNDING), 0.0, patches.sizes)
    size = tf.clip_by_value(tf.math.ceil(high - _ROUNDING), start, patches.sizes) - start

    def measure(each: tuple[Mask, tf.Tensor, tf.Tensor]) -> tf.Tensor:
        return extent_of(tf.slice(pixels_of(each[0]), *each[1:]))

    slices = patches.masks, tf.cast(start, tf.int32), tf.cast(size, tf.int32)
    extents = tf.cast(
        tf.map_fn(measure, slices, fn_output_signature=tf.TensorSpec([2, 2], tf.int64)), tf.float32
    )
    is_left = extents[:, 1, 0] >= 0
    edges = (extents + _TO_EDGES + (start + patches.origins)[:, None]) / patches.image_sizes[:, None]
    boxes = enclosing(placement.to_output(edges))
    return _updated(placed, rows, part, boxes, is_left, tf.cast(is_left, tf.float32))


def _by_sampling(placed: Placed, chosen: tf.Tensor, cover: tf.Tensor | None) -> Placed:
    """Measures the masks that bool [n] `chosen` marks at the output's pixels. Visibility falls by the covered part."""
    rows = tf.where(chosen)
    part = placed.take(rows[:, 0])

    def measure(window: tuple[Grids, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        grid, corner = window
        mask = left = grid.sampled(part.placement)
        if cover is not None:
            left = mask * tf.cast(1 - tf.slice(cover, corner, grid.shapes), tf.float32)
        return extent_of(left), tf.stack([tf.reduce_sum(tf.reduce_sum(each, 1)) for each in (mask, left)])

    windows, signature = Grids.within_boxes(part), (tf.TensorSpec([2, 2], tf.int64), tf.TensorSpec([2]))
    extents, areas = tf.map_fn(measure, windows, fn_output_signature=signature)
    boxes = tf.reshape(
        tf.cast(extents, tf.float32) + _TO_EDGES + tf.cast(windows[1], tf.float32)[:, None], [-1, 4]
    )
    shown, left = tf.unstack(areas, axis=1)
    # A mask may be too thin to meet the centre of any pixel. If nothing can have hidden it, its object stays.
    unhidden = part.whole
    if cover is not None:
        unhidden &= ~_covered(cover, (part.objects.boxes[:, :2] + part.objects.boxes[:, 2:]) / 2)
    changed = (left > 0) & ((left < shown) | (part.placement.warp is not None))
    placed = _updated(
        placed, rows, part, boxes, changed, tf.where(shown > 0, left / shown, tf.cast(unhidden, tf.float32))
    )

    keypoints = placed.objects.keypoints
    if cover is None or keypoints is None:
        return placed
    points, labelled = keypoints[..., :2], keypoints[..., 2]
    # COCO's 1 is a point whose place is known, but which cannot be seen.
    labelled = tf.where(_covered(cover, points), tf.minimum(labelled, 1.0), labelled)
    return placed._replace(
        objects=placed.objects._replace(keypoints=tf.concat([points, labelled[..., None]], axis=2))
    )


def _updated(
    placed: Placed, rows: tf.Tensor, part: Placed, boxes: tf.Tensor, changed: tf.Tensor, share_left: tf.Tensor
) -> Placed:
    """Puts `part` back at its [m, 1] `rows`, with `boxes` where they have `changed`. No box grows."""
    old = part.objects.boxes
    boxes = tf.where(
        changed[:, None],
        tf.clip_by_value(boxes, tf.tile(old[:, :2], [1, 2]), tf.tile(old[:, 2:], [1, 2])),
        old,
    )
    objects = placed.objects._replace(boxes=tf.tensor_scatter_nd_update(placed.objects.boxes, rows, boxes))
    visibility = tf.tensor_scatter_nd_update(placed.visibility, rows, part.visibility * share_left)
    return Placed(objects, placed.placement, visibility)


def _covered(cover: tf.Tensor, points: tf.Tensor) -> tf.Tensor:
    """Returns bool [...] for [..., 2] points within the view."""
    return tf.cast(tf.gather_nd(cover, tf.minimum(tf.cast(points, tf.int32), tf.shape(cover) - 1)), tf.bool)

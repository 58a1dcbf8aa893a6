"""Matches anchors to boxes without building the matrix of all their IoUs.

A match of a box to an anchor is packed in one int32: the quality in the high bits, and the box in the low ones.
The numbers sort as the rules do. A box's claim on its best anchor beats any IoU, a higher IoU beats a lower one,
and the first box wins a tie. So one maximum over an anchor's matches finds its box.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.detection.targets.anchors import Anchors, Grid
from tfinput.xla import dimensions, fusion_barrier, whole_part

NEGATIVE, IGNORED = 0, 1
_CLAIM = 1 << 30
_BOXES_PER_PASS = 4


class Boxes(NamedTuple):
    """Centres and sizes in pixels, each float32 [B, N, ...]. Padding has no size, so it overlaps nothing."""

    y: tf.Tensor
    x: tf.Tensor
    height: tf.Tensor
    width: tf.Tensor

    @classmethod
    def of(cls, corners: tf.Tensor) -> "Boxes":
        y1, x1, y2, x2 = tf.unstack(corners, axis=-1)
        return cls((y1 + y2) / 2, (x1 + x2) / 2, tf.maximum(y2 - y1, 0.0), tf.maximum(x2 - x1, 0.0))

    def indexed(self, index: object) -> "Boxes":
        return Boxes(*(field[index] for field in self))


def _distance(one: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    # TensorFlow takes as long to hand one `tf.abs` to XLA as fifty other ops.
    difference = one - other
    return tf.maximum(difference, -difference)


def _overlap(centre: tf.Tensor, size: tf.Tensor, other_centre: tf.Tensor, other_size: tf.Tensor) -> tf.Tensor:
    # In this form every anchor that holds a box, or lies in it, has exactly the same overlap.
    apart = _distance(centre, other_centre)
    return tf.maximum(tf.minimum((size + other_size) / 2 - apart, tf.minimum(size, other_size)), 0.0)


def iou(boxes: Boxes, anchors: Anchors) -> tf.Tensor:
    shared = _overlap(boxes.y, boxes.height, anchors.y, anchors.height) * _overlap(
        boxes.x, boxes.width, anchors.x, anchors.width
    )
    return shared / (boxes.height * boxes.width + anchors.height * anchors.width - shared)


def best_anchors(grid: Grid, boxes: Boxes) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the number of each [B, N] box's best anchor, the first among equals, and its IoU."""
    boxes = boxes.indexed(np.s_[..., None])
    level, shape = (index.ravel() for index in np.indices((len(grid.levels), grid.shapes), np.int32))
    stride = grid.strides[level].astype(np.float32)

    def best_cell(
        centre: tf.Tensor, size: tf.Tensor, anchor_size: np.ndarray, cells: np.ndarray
    ) -> tf.Tensor:
        # Overlap rises, stays level and falls. The best cell is next to where the level part starts.
        before = tf.floor((centre - _distance(size, anchor_size) / 2) / stride - 0.5)
        before, after = (
            tf.minimum(tf.maximum(before + step, 0.0), cells.astype(np.float32) - 1) for step in (0, 1)
        )
        first, second = (
            _overlap(centre, size, (cell + 0.5) * stride, anchor_size) for cell in (before, after)
        )
        return tf.cast(tf.where(first >= second, before, after), tf.int32)

    row = best_cell(boxes.y, boxes.height, grid.heights[shape] * stride, grid.rows[level])
    column = best_cell(boxes.x, boxes.width, grid.widths[shape] * stride, grid.columns[level])
    anchors = grid.at(level, row, column, shape)
    ious = iou(boxes, anchors)
    # The slack lets shapes of one area tie, however a device rounds their products.
    best = tf.reduce_max(ious, axis=-1)
    tied = ious >= best[..., None] * (1 - 5e-7)
    return tf.reduce_min(tf.where(tied, anchors.number, grid.count), axis=-1), best


class Matcher:
    """Takes boxes of [B, N + K]: N that become targets, then K that only forbid negatives."""

    def __init__(self, grid: Grid, kept: int) -> None:
        self.grid, self.kept = grid, kept
        self._positive, self._negative = grid.options.rpn_positive_overlap, grid.options.rpn_negative_overlap
        self._box_bits = max((self.kept - 1).bit_length(), 1)

    def box_of(self, match: tf.Tensor) -> tf.Tensor:
        """Returns the box of a positive match. For any other match, it is some box."""
        return tf.maximum(self.kept - 1 - tf.bitwise.bitwise_and(match, 2**self._box_bits - 1), 0)

    def _match(self, ious: tf.Tensor, box: tf.Tensor) -> tf.Tensor:
        """Returns matches above IGNORED and below _CLAIM where `ious` make positives, and NEGATIVE elsewhere."""
        grade = whole_part(tf.minimum(ious, 1.0) * (2 ** min(30 - self._box_bits, 22) - 2)) + 1
        return tf.where(ious >= self._positive, grade * 2**self._box_bits + (self.kept - 1 - box), NEGATIVE)

    def forbids_negative(self, ious: tf.Tensor, box: tf.Tensor) -> tf.Tensor:
        return (ious >= self._negative) | ((ious > 0) & (box >= self.kept))

    def claims(self, boxes: Boxes) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns each kept box's best anchor and its match, [B, N]. A box that overlaps none has NEGATIVE."""
        number, best = best_anchors(self.grid, boxes.indexed(np.s_[:, : self.kept]))
        return number, tf.where(best > 0, _CLAIM + self.kept - 1 - tf.range(self.kept), NEGATIVE)

    def near_matches(self, boxes: Boxes) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns anchor numbers and matches, [B, C], among which are all that make an anchor positive."""
        grid, floor = self.grid, self._positive * 0.999
        boxes = boxes.indexed(np.s_[:, : self.kept, None, None, None, None])
        shape = np.arange(grid.shapes, dtype=np.int32)[:, None, None]

        # IoU is at most the ratio of the two areas, and an anchor's area grows fourfold with each level.
        levels = min(int(math.log(floor**-2, 4)) + 1, len(grid.levels))
        finest_area = (grid.heights * grid.widths * grid.strides[0] ** 2).astype(np.float32)[shape]
        first = tf.math.ceil(tf.math.log(floor * boxes.height * boxes.width / finest_area) / math.log(4))
        level = tf.cast(tf.clip_by_value(first, 0, len(grid.levels) - levels), tf.int32)
        level += np.arange(levels, dtype=np.int32)[:, None, None, None]
        stride = grid.stride(level)

        def window(
            centre: tf.Tensor, sides: np.ndarray, cells: np.ndarray, axis: int
        ) -> tuple[tf.Tensor, tf.Tensor]:
            # IoU is also at most the IoU along one axis, which bounds how far apart the centres can be.
            reach = float(sides.max()) * (1 - floor) / (2 * floor)
            steps = np.arange(min(int(2 * reach) + 1, cells[0]), dtype=np.int32)
            start = tf.cast(tf.maximum(tf.math.ceil(centre / stride - 0.5 - reach), 0.0), tf.int32)
            cell = start + (steps[:, None] if axis == 0 else steps)
            return cell, cell < tf.bitwise.right_shift(cells[0], level)

        row, row_exists = window(boxes.y, grid.heights, grid.rows, 0)
        column, column_exists = window(boxes.x, grid.widths, grid.columns, 1)
        anchors = grid.at(level, row, column, shape)
        exists = row_exists & column_exists
        matches = self._match(
            tf.where(exists, iou(boxes, anchors), 0.0), tf.range(self.kept)[:, None, None, None, None]
        )
        return _flat(tf.where(exists, anchors.number, 0)), _flat(matches)

    def all_matches(self, boxes: Boxes) -> tf.Tensor:
        """Returns each anchor's highest match but for claims, [B, anchors]. It passes over padding."""
        anchors = Anchors(tf.range(self.grid.count), *map(tf.constant, self.grid.table().T))
        fields = tf.pad(tf.stack(boxes), [[0, 0], [0, 0], [0, _BOXES_PER_PASS]])[..., None]
        count = boxes.y.shape[1]
        real = tf.where(tf.reduce_max(boxes.height, axis=0) > 0, tf.range(count), count)

        def next_from(box: tf.Tensor | int) -> tf.Tensor:
            return tf.reduce_min(tf.where(real >= box, real, count))

        def add_boxes(first: tf.Tensor, matches: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            some = fusion_barrier(tf.gather(fields, first + tf.range(_BOXES_PER_PASS), axis=2))
            ious = fusion_barrier(iou(Boxes(*tf.unstack(some)), anchors))
            found = (self._dense_match(ious[:, step], first + step) for step in range(_BOXES_PER_PASS))
            # The update in place is not vectorised, so it is kept apart from the rest.
            matches = tf.maximum(matches, fusion_barrier(functools.reduce(tf.maximum, found)))
            return next_from(first + _BOXES_PER_PASS), matches

        none = tf.zeros([dimensions(boxes.y)[0], self.grid.count], tf.int32)
        return tf.while_loop(lambda first, _: first < count, add_boxes, (0, none))[1]

    def _dense_match(self, ious: tf.Tensor, box: tf.Tensor) -> tf.Tensor:
        positive = tf.where(box < self.kept, self._match(ious, box), NEGATIVE)
        return tf.maximum(positive, tf.where(self.forbids_negative(ious, box), IGNORED, NEGATIVE))


def _flat(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1, math.prod(values.shape[1:])])

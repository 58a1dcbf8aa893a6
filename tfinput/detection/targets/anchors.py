"""The anchor grids. An anchor is found by its number or by its cell."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.detection.targets.options import AnchorOptions
from tfinput.xla import fusion_barrier


class Anchors(NamedTuple):
    """Some anchors: `number` in (level, y, x, shape) order, int32 [...], and float32 pixels."""

    number: tf.Tensor
    y: tf.Tensor
    x: tf.Tensor
    height: tf.Tensor
    width: tf.Tensor

    @property
    def centres(self) -> tf.Tensor:
        return tf.stack([self.y, self.x], axis=-1)

    @property
    def sizes(self) -> tf.Tensor:
        return tf.stack([self.height, self.width], axis=-1)


class Grid:
    """Levels are counted from 0 here, finest first.

    Attributes:
        levels: The config's number for each level.
        strides, rows, columns: int32 [L].
        firsts: int32 [L + 1], the number of each level's first anchor, and then the count of all.
        heights, widths: float32 [A], the anchor shapes in strides.
    """

    def __init__(self, options: AnchorOptions, padded_size: tuple[int, int]) -> None:
        self.options = options
        self.levels = range(options.min_level, options.max_level + 1)
        self.strides = 2 ** np.array(self.levels, np.int32)
        self.rows, self.columns = (side // self.strides for side in padded_size)
        sides = options.anchor_scale * 2 ** (np.arange(options.num_scales) / options.num_scales)
        self.widths, self.heights = (
            np.outer(sides, ratios).ravel().astype(np.float32)
            for ratios in zip(*options.aspect_ratios, strict=True)
        )
        self.shapes = len(self.heights)
        self.firsts = np.cumsum([0, *(self.rows * self.columns * self.shapes)]).astype(np.int32)
        self.count = int(self.firsts[-1])

    def level_shape(self, level: int) -> tuple[int, int, int]:
        return int(self.rows[level]), int(self.columns[level]), self.shapes

    def table(self, column_step: int = 1) -> np.ndarray:
        """Returns float32 [count / column_step, 4]: each anchor's (y, x, height, width), in pixels."""
        levels = []
        for stride, rows, columns in zip(self.strides, self.rows, self.columns, strict=True):
            row, column, shape = np.mgrid[:rows, :columns:column_step, : self.shapes].reshape(3, -1)
            levels.append(
                np.stack([row + 0.5, column + 0.5, self.heights[shape], self.widths[shape]], 1) * stride
            )
        return np.concatenate(levels).astype(np.float32)

    def boxes(self) -> dict[int, np.ndarray]:
        """Returns each level's anchors, float32 [H, W, A, 4], as (y1, x1, y2, x2) in pixels."""
        centres, sizes = np.split(self.table(), 2, axis=1)
        corners = np.split(
            np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=1), self.firsts[1:-1]
        )
        return {
            level: corners[index].reshape(*self.level_shape(index), 4)
            for index, level in enumerate(self.levels)
        }

    def at(self, level: tf.Tensor, row: tf.Tensor, column: tf.Tensor, shape: tf.Tensor) -> Anchors:
        """Returns the anchors at these int32 coordinates. The fields keep the shapes that broadcasting gives."""
        stride, columns = self.stride(level), tf.bitwise.right_shift(self.columns[0], level)
        return Anchors(
            number=tf.gather(self.firsts, level) + (row * columns + column) * self.shapes + shape,
            y=(tf.cast(row, tf.float32) + 0.5) * stride,
            x=(tf.cast(column, tf.float32) + 0.5) * stride,
            height=tf.gather(self.heights, shape) * stride,
            width=tf.gather(self.widths, shape) * stride,
        )

    def stride(self, level: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.bitwise.left_shift(self.strides[0], level), tf.float32)

    def numbered(self, number: tf.Tensor) -> Anchors:
        """Returns the anchors with these int32 numbers."""
        # A table of all is slow to compile. Each row is made of runs that differ only in origin and stride.
        cells = int(np.gcd.reduce(self.columns))
        length = cells * self.shapes
        origins = self.table(cells)[:: self.shapes] * np.array([1, 1, 0, 0], np.float32)
        strides = np.tile(np.repeat(self.strides, np.diff(self.firsts) // length)[:, None], 4).astype(
            np.float32
        )
        column, shape = np.divmod(np.arange(length), self.shapes)
        units = np.stack([0 * column, column, self.heights[shape], self.widths[shape]], 1).astype(np.float32)
        run = tf.truncatediv(number, length)
        fields = tf.gather(origins, run) + tf.gather(strides, run) * tf.gather(units, number - run * length)
        return Anchors(number, *tf.unstack(fusion_barrier(fields), axis=-1))

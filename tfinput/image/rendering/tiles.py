"""Resamples any scene from packed sources, bilinearly, with each tile's edge pixels repeated outwards."""

from typing import NamedTuple

import tensorflow as tf

from tfinput.image.rendering.packed import FULL_WEIGHT, blend
from tfinput.image.rendering.taps import Scenes, Taps, before_corner
from tfinput.xla import dimensions, fusion_barrier


class _Axis(NamedTuple):
    """On one axis: the two source positions of each output position, the weight of the second, and if it is shown."""

    low: tf.Tensor
    high: tf.Tensor
    weight: tf.Tensor
    shown: tf.Tensor


def resample(sources: tf.Tensor, scenes: Scenes, size: tuple[int, int]) -> tf.Tensor:
    """Returns packed [B, H, W] of packed [sources, h, w]."""
    if scenes.unwarp is not None:
        return _affine(sources, scenes, size)
    if scenes.source.shape[1] == 1:
        return _separable(sources, scenes, size)

    def one(fields: tuple[tf.Tensor, ...]) -> tf.Tensor:
        return _separable(sources, Scenes._make([*(each[None] for each in fields), None]), size)[0]

    # What lies between the passes of one mosaic stays in a CPU's cache, and that of a batch does not.
    return tf.map_fn(one, scenes[:-1], fn_output_signature=tf.TensorSpec(size, tf.int32))


def _separable(sources: tf.Tensor, scenes: Scenes, size: tuple[int, int]) -> tf.Tensor:
    """Blends rows, with those of the left and the right tile side by side, and then columns.

    That halves the gathers of `_affine`, which has to fetch four neighbours for each pixel.
    """
    count, height, width = dimensions(sources)
    batch, sides, _ = dimensions(scenes.source)
    above, left = (tf.range(size[axis]) < scenes.corner[:, axis, None] for axis in (0, 1))

    # [B, n, H]: for each side, the rows of whichever tile is at that height.
    rows = _axis_taps(scenes, 0, size[0])
    first_line = height * scenes.source[..., None]
    rows = rows._replace(low=rows.low + first_line, high=rows.high + first_line)
    by_line = (tf.transpose(_pick(above[:, None], each, 1), [0, 2, 1]) for each in rows)
    rows = _Axis(*(fusion_barrier(tf.reshape(each, [-1])) for each in by_line))
    lines = tf.reshape(sources, [count * height, width])
    tall = blend(tf.gather(lines, rows.low), tf.gather(lines, rows.high), rows.weight[:, None])
    # Flattened before the barrier, this would not be vectorised, and take five times as long.
    tall = tf.reshape(fusion_barrier(tf.where(rows.shown[:, None], tall, 0)), [-1])

    # [B, n, W]: for the upper and the lower tiles, the columns of the rows that lie side by side.
    columns = _axis_taps(scenes, 1, size[1])
    first_column = width * tf.range(sides)[:, None]
    columns = columns._replace(low=columns.low + first_column, high=columns.high + first_column)
    columns = _Axis(*(fusion_barrier(_pick(left[:, None], each, 2)) for each in columns))
    low, high, weight, shown = (_pick(above[:, :, None], each[:, :, None], 1) for each in columns)
    first_word = tf.reshape(tf.range(batch * size[0]) * (sides * width), [batch, size[0], 1])
    low, high = (fusion_barrier(tf.gather(tall, first_word + each)) for each in (low, high))
    return tf.where(shown, blend(low, high, weight), 0)


def _axis_taps(scenes: Scenes, axis: int, length: int) -> _Axis:
    """Returns [B, n, n, length] for each tile."""
    index, remainder, period, shown = (each[..., axis, :] for each in Taps.of(scenes, length))
    return _Axis(index[0], index[1], tf.truncatediv(2 * remainder * FULL_WEIGHT + period, 2 * period), shown)


def _pick(before: tf.Tensor, values: tf.Tensor, axis: int) -> tf.Tensor:
    """Drops an axis of tiles: it takes the first where `before` holds, and the last elsewhere."""
    tiles = tf.unstack(values, axis=axis)
    return tiles[0] if len(tiles) == 1 else tf.where(before, *tiles)


def _affine(sources: tf.Tensor, scenes: Scenes, size: tuple[int, int]) -> tf.Tensor:
    """Finds each pixel's tile and its place in that, and blends its four neighbours."""
    assert scenes.unwarp is not None
    _, height, width = dimensions(sources)
    view, corner = (tf.cast(each, tf.float32)[:, :, None, None] for each in (scenes.view, scenes.corner))
    y, x = tf.range(size[0], dtype=tf.float32)[:, None] + 0.5, tf.range(size[1], dtype=tf.float32) + 0.5
    unwarp, centre = scenes.unwarp[..., None, None], view / 2
    # [B, H, W], from the corner.
    points = [
        (y - centre[:, 0]) * unwarp[:, 0, axis]
        + (x - centre[:, 1]) * unwarp[:, 1, axis]
        + (centre - corner)[:, axis]
        for axis in (0, 1)
    ]

    def of_tile(values: tf.Tensor) -> tf.Tensor:
        by_row = _pick((points[1] < 0)[:, None], fusion_barrier(values)[..., None, None], 2)
        return _pick(points[0] < 0, by_row, 1)

    def source_position(axis: int) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns it in 256ths of a pixel, and whether the tile reaches that far."""
        stored, scaled, flip = (
            tf.cast(each[..., axis], tf.float32)
            for each in (scenes.stored_size, scenes.scaled_size, scenes.flip)
        )
        before = before_corner(scenes.source.shape[1])[..., axis].astype("float32")
        gain = (1 - 2 * flip) * stored / tf.maximum(scaled, 1.0)
        start = flip * stored + before * scaled * gain - 0.5
        position = tf.clip_by_value(points[axis] * of_tile(gain) + of_tile(start), 0.0, of_tile(stored - 1))
        inside = tf.abs(points[axis]) < of_tile(scaled)
        if len(before) == 1:
            inside &= points[axis] >= 0
        return tf.cast(position * FULL_WEIGHT + 0.5, tf.int32), inside

    (row, in_rows), (column, in_columns) = source_position(0), source_position(1)
    shown = in_rows & in_columns & (y < view[:, 0]) & (x < view[:, 1])
    top, left = (tf.bitwise.right_shift(each, 8) for each in (row, column))
    down, right = (tf.bitwise.bitwise_and(each, 255) for each in (row, column))
    first = fusion_barrier((of_tile(scenes.source) * height + top) * width + left)
    weights = fusion_barrier(tf.where(shown, down * 256 + right, -1))
    # Past a tile's last pixel the weight is 0, so it does not matter what is fetched there.
    words = tf.reshape(sources, [-1])
    last = dimensions(words)[0] - 1
    near = [
        fusion_barrier(tf.gather(words, tf.minimum(first + step, last))) for step in (0, 1, width, width + 1)
    ]
    down, right = tf.bitwise.right_shift(weights, 8), tf.bitwise.bitwise_and(weights, 255)
    return tf.where(
        weights >= 0, blend(blend(near[0], near[1], right), blend(near[2], near[3], right), down), 0
    )

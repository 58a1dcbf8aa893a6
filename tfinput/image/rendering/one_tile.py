"""The fast kernel: resamples upright images of one tile each, and normalises them in the same pass.

A CPU picks whole rows at the speed of a copy, but columns one value at a time. So it packs several rows into one of
int32 words, and picks their columns together.
"""

import numpy as np
import tensorflow as tf

from tfinput.image.rendering.taps import Scenes, Taps
from tfinput.xla import GATHERS_SINGLE_VALUES, dimensions, fusion_barrier


def _as_lines(pixels: tf.Tensor) -> tf.Tensor:
    """Turns [..., w, 3] into [..., 3w], which vectorises where three channels do not."""
    *leading, width, _ = dimensions(pixels)
    return tf.reshape(pixels, [*leading, 3 * width])


def resample_one_tile(
    lines: tf.Tensor,
    bits: int,
    scenes: Scenes,
    size: tuple[int, int],
    gain: np.ndarray,
    offset: np.ndarray,
    padding: np.ndarray,
) -> tf.Tensor:
    """Returns float32 [B, H, 3W]: [B, h, 3w] values of that many `bits`, times `gain` and plus `offset`.

    Those two and `padding` are float32 [3]. Blending is linear, so it can come before them.
    """
    taps, count = Taps.of(scenes, max(size)), 32 // bits
    fraction = tf.cast(taps.remainder, tf.float32) / tf.cast(taps.period, tf.float32)
    is_second = np.array([False, True]).reshape(2, 1, 1, 1, 1, 1)
    weights = fusion_barrier(tf.where(taps.shown, tf.where(is_second, fraction, 1.0 - fraction), 0.0))
    (rows, columns), (row_weights, column_weights) = (
        [tf.unstack(both[:, :, 0, 0, axis, :length]) for axis, length in enumerate(size)]
        for both in (fusion_barrier(taps.index), weights)
    )
    words = _packed_rows(lines, bits)

    def row_tap(side: tf.Tensor, index: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        word = tf.truncatediv(index, count)
        picked, shift = _pick_rows(side, word), bits * (index - word * count)[..., None]
        values = tf.bitwise.bitwise_and(tf.bitwise.right_shift(picked, shift), 2**bits - 1)
        return tf.cast(values, tf.float32) * weight[..., None]

    def column_tap(index: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
        side = _pick_columns(words, index)
        tall = row_tap(side, rows[0], row_weights[0]) + row_tap(side, rows[1], row_weights[1])
        return tall * fusion_barrier(_as_lines(weight[..., None] * gain))[:, None]

    blended = column_tap(columns[0], column_weights[0]) + column_tap(columns[1], column_weights[1])
    rows_shown, columns_shown = (tf.add(*each)[..., None] > 0 for each in (row_weights, column_weights))
    offsets = fusion_barrier(_as_lines(tf.where(columns_shown, offset, padding)))
    return tf.where(rows_shown, blended + offsets[:, None], fusion_barrier(tf.tile(padding, [size[1]])))


def _packed_rows(lines: tf.Tensor, bits: int) -> tf.Tensor:
    """Returns int32 [B, h / k, 3w], with the k rows that fit into a word."""
    (batch, height, length), count = dimensions(lines), 32 // bits
    whole = tf.pad(lines, [[0, 0], [0, -height % count], [0, 0]])
    grouped = tf.reshape(whole, [batch, (height + count - 1) // count, count, length])
    shifted = (tf.bitwise.left_shift(tf.cast(grouped[:, :, n], tf.int32), bits * n) for n in range(count))
    return fusion_barrier(sum(shifted))


def _pick_rows(source: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """Returns [B, n, 3w] of [B, h, 3w]."""
    batch, height, length = dimensions(source)
    return tf.gather(tf.reshape(source, [batch * height, length]), index + height * tf.range(batch)[:, None])


def _pick_columns(source: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """Returns [B, h, 3n] of [B, h, 3w]."""
    if GATHERS_SINGLE_VALUES:
        places = fusion_barrier(_as_lines(3 * index[..., None] + tf.range(3)))
        return fusion_barrier(tf.gather(source, places, axis=2, batch_dims=1))
    (batch, height, length), count = dimensions(source), index.shape[1]
    pixels = tf.reshape(source, [batch, height, length // 3, 3])
    picked = tf.gather(pixels, fusion_barrier(index), axis=2, batch_dims=1)
    # This shape pins the layout. Left to choose, XLA writes column by column and then copies.
    return tf.reshape(
        fusion_barrier(tf.reshape(picked, [batch * height, count, 3])), [batch, height, 3 * count]
    )

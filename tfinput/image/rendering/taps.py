"""A batch of scenes, and the source pixels between which each row and column of an upright one lies."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf


class Scenes(NamedTuple):
    """B scenes of n x n tiles, where n is 1 or 2. Pairs are (y, x), and `Scene` says what they mean.

    Attributes:
        source: int32 [B, n, n], each tile's number among the sources.
        stored_size, scaled_size, flip: int32 [B, n, n, 2].
        corner, view: int32 [B, 2].
        unwarp: float32 [B, 2, 2], the inverse of the warp, or None.
    """

    source: tf.Tensor
    stored_size: tf.Tensor
    scaled_size: tf.Tensor
    flip: tf.Tensor
    corner: tf.Tensor
    view: tf.Tensor
    unwarp: tf.Tensor | None


def before_corner(sides: int) -> np.ndarray:
    """Returns int32 [sides, sides, 2]: 1 where a tile lies above the corner, and where to its left."""
    return sides - 1 - np.moveaxis(np.indices((sides, sides), np.int32), 0, -1)


class Taps(NamedTuple):
    """For each tile, axis and position of the output, [B, n, n, 2, length], in whole numbers that no device rounds.

    Flip, scale, crop and padding all fold into these. A position lies `remainder` / `period` of the way between its
    two source pixels, so its nearest neighbour is the second from a half on.

    Attributes:
        index: Those two pixels, along a first axis of 2.
        shown: Whether the tile is in view there.
    """

    index: tf.Tensor
    remainder: tf.Tensor
    period: tf.Tensor
    shown: tf.Tensor

    @classmethod
    def of(cls, scenes: Scenes, length: int) -> "Taps":
        """Both axes and both pixels are computed as one tensor, since each that XLA keeps is a kernel to compile."""
        stored, scaled, flip = (
            each[..., None] for each in (scenes.stored_size, scenes.scaled_size, scenes.flip)
        )
        corner, view = (each[:, None, None, :, None] for each in (scenes.corner, scenes.view))
        position = tf.range(length) - corner + before_corner(scenes.source.shape[1])[..., None] * scaled
        shown = (position >= 0) & (position < scaled) & (tf.range(length) < view)
        scaled = tf.maximum(scaled, 1)
        # Half-pixel centres, as tf.image.resize has them: (2p + 1) * stored / (2 * scaled) - 1/2.
        numerator = tf.maximum((2 * tf.where(shown, position, 0) + 1) * stored - scaled, 0)
        low = tf.truncatediv(numerator, 2 * scaled)
        index = tf.minimum(low + np.arange(2, dtype=np.int32).reshape(2, 1, 1, 1, 1, 1), stored - 1)
        return cls(
            tf.where(flip > 0, stored - 1 - index, index), numerator - low * 2 * scaled, 2 * scaled, shown
        )

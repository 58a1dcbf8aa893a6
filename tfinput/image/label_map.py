"""A map of one whole number a pixel, which follows its image. Each output pixel takes the nearest source pixel's.

The host sends it as bytes, on a canvas like the image's, with a table that says what they stand for.
"""

from typing import NamedTuple

import tensorflow as tf

from tfinput.image.composer import Composer
from tfinput.image.geometry import Geometry
from tfinput.image.options import Frame
from tfinput.image.rendering.render import scenes_of
from tfinput.image.rendering.taps import Scenes, Taps
from tfinput.image.scene import Member
from tfinput.pipeline.stacking import Padding
from tfinput.tensors import Tensors
from tfinput.xla import dimensions, fusion_barrier

# The label of padding, and of pixels that do not count.
IGNORED = -1
# The labels of a compact batch.
CANVAS, TABLE = "label_canvas", "label_table"


class LabelMap(NamedTuple):
    """`values` are [h, w], uint8 where that holds them, and places in the int32 `table`."""

    values: tf.Tensor
    table: tf.Tensor

    def labels(self) -> tf.Tensor:
        """Returns int32 [h, w]."""
        return tf.gather(self.table, tf.cast(self.values, tf.int32))


def label_padding(composer: Composer) -> dict[str, Padding]:
    return {CANVAS: Padding(composer.canvas.size)}


def compact_labels(label_map: LabelMap, image: Member, composer: Composer) -> Tensors:
    """Returns the map as the host stored its image: whole, or shrunk to what is in view."""
    geometry, values = image.geometry, label_map.values
    if composer.augmentation.moves:
        geometry = geometry.whole(tf.shape(image.stored.pixels)[:2])

    def shrunk() -> tf.Tensor:
        return tf.gather(tf.gather(values, _nearest(geometry, 0)), _nearest(geometry, 1), axis=1)

    stored = tf.cond(image.stored.shrunk, shrunk, lambda: values)
    return {CANVAS: tf.ensure_shape(stored, [None, None]), TABLE: label_map.table}


def _nearest(geometry: Geometry, axis: int) -> tf.Tensor:
    """Returns the source pixel of each of the view's along an axis, as `Taps` picks it, with the flip still pending."""
    lengths = geometry.source_size, geometry.scaled_size, geometry.offset, geometry.view_size
    source, scaled, offset, view = tf.unstack(tf.cast(tf.stack(lengths)[:, axis], tf.int64))
    index = (2 * tf.range(offset, offset + view) + 1) * source // (2 * scaled)
    return tf.where(geometry.flip[axis], source - 1 - index[::-1], index)


def render_labels(features: Tensors, labels: Tensors, frame: Frame) -> tf.Tensor:
    """Returns int32 [B, H, W] for a compact batch whose scenes have one tile. It runs only under XLA."""
    scenes, canvas, table = scenes_of(features, 0), labels[CANVAS], labels[TABLE]
    values, shown = (_upright if scenes.unwarp is None else _warped)(canvas, scenes, frame.padded_size)
    batch, length = dimensions(table)
    places = tf.cast(values, tf.int32) + length * tf.range(batch)[:, None, None]
    return tf.where(shown, tf.gather(tf.reshape(table, [-1]), places), IGNORED)


def _upright(canvas: tf.Tensor, scenes: Scenes, size: tuple[int, int]) -> tuple[tf.Tensor, tf.Tensor]:
    taps, (batch, height, width) = Taps.of(scenes, max(size)), dimensions(canvas)
    nearest = tf.where(2 * taps.remainder >= taps.period, taps.index[1], taps.index[0])
    both = fusion_barrier(tf.where(taps.shown, nearest, -1)[:, 0, 0])
    rows, columns = both[:, 0, : size[0], None], both[:, 1, None, : size[1]]
    places = (tf.maximum(rows, 0) + height * tf.range(batch)[:, None, None]) * width + tf.maximum(columns, 0)
    return tf.gather(tf.reshape(canvas, [-1]), places), (rows >= 0) & (columns >= 0)


def _warped(canvas: tf.Tensor, scenes: Scenes, size: tuple[int, int]) -> tuple[tf.Tensor, tf.Tensor]:
    assert scenes.unwarp is not None
    batch, height, width = dimensions(canvas)
    # Each is [B, 2, 1, 1].
    view, corner, stored, scaled, flip = (
        tf.cast(tf.reshape(each, [batch, 2, 1, 1]), tf.float32)
        for each in (scenes.view, scenes.corner, scenes.stored_size, scenes.scaled_size, scenes.flip)
    )
    y, x = tf.range(size[0], dtype=tf.float32)[:, None] + 0.5, tf.range(size[1], dtype=tf.float32) + 0.5
    unwarp, centre = scenes.unwarp[..., None, None], view / 2
    shown, index = (y < view[:, 0]) & (x < view[:, 1]), []
    for axis in (0, 1):
        turned = (y - centre[:, 0]) * unwarp[:, 0, axis] + (x - centre[:, 1]) * unwarp[:, 1, axis]
        point = turned + (centre - corner)[:, axis]
        shown &= (point >= 0) & (point < scaled[:, axis])
        position = point * ((1 - 2 * flip) * stored / scaled)[:, axis] + (flip * stored)[:, axis]
        index.append(tf.cast(tf.clip_by_value(position, 0.0, stored[:, axis] - 1), tf.int32))
    places = (index[0] + height * tf.range(batch)[:, None, None]) * width + index[1]
    return tf.gather(tf.reshape(canvas, [-1]), places), shown

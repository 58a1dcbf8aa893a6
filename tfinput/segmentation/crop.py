"""Draws the crop again while one class fills it, as mmsegmentation's `cat_max_ratio` does."""

import dataclasses

import tensorflow as tf

from tfinput.image.augment import Draws, Fit
from tfinput.image.geometry import Geometry
from tfinput.image.label_map import LabelMap
from tfinput.image.sample import LazyImage

_TRIES = 10
# A crop's classes are counted on a grid with this many points a side.
_GRID = 48


@dataclasses.dataclass(frozen=True)
class VariedFit(Fit):
    """Takes the first of ten crops in which no class has `max_class_share` of the counted pixels, or else the best.

    It belongs to one example, whose `label_map` and `seed` it has.
    """

    max_class_share: float
    label_map: LabelMap
    seed: tf.Tensor

    def __call__(self, image: LazyImage, draws: Draws) -> Geometry:
        geometry = super().__call__(image, draws)
        spare = geometry.scaled_size - geometry.view_size
        # The composer and the transform draw from the first three of these seeds.
        drawn = tf.random.stateless_uniform(
            [_TRIES - 1, 2], tf.random.experimental.stateless_split(self.seed, 4)[3]
        )
        others = tf.minimum(tf.cast(drawn * tf.cast(spare + 1, tf.float32), tf.int32), spare)
        offsets = tf.concat([geometry.offset[None], others], 0)
        shares = self._largest_shares(geometry, offsets)
        # Of equal values, argmin takes the first.
        best = tf.argmin(tf.where(shares < self.max_class_share, 0.0, shares))
        return geometry._replace(offset=tf.gather(offsets, best))

    def _largest_shares(self, geometry: Geometry, offsets: tf.Tensor) -> tf.Tensor:
        """Returns float32 [n] for int32 [n, 2] offsets. A crop in which no pixel counts has more than 1."""
        view, scaled, source, starts = (
            tf.cast(each, tf.float32)[..., None]
            for each in (geometry.view_size, geometry.scaled_size, geometry.source_size, offsets)
        )
        fractions = (starts + view * (tf.range(_GRID, dtype=tf.float32) + 0.5) / _GRID) / scaled
        points = tf.where(geometry.flip[:, None], 1 - fractions, fractions) * source
        rows, columns = tf.unstack(tf.cast(tf.minimum(points, source - 1), tf.int32), axis=1)
        places = rows[:, :, None] * geometry.source_size[1] + columns[:, None]
        values = tf.gather(tf.reshape(self.label_map.values, [-1]), tf.reshape(places, [_TRIES, -1]))
        # Column 0 counts the ignored pixels.
        bins = self.label_map._replace(values=values).labels() + 1
        length = tf.maximum(tf.reduce_max(bins) + 1, 2)
        counts = tf.raw_ops.DenseBincount(input=bins, size=length, weights=tf.zeros([0]))[:, 1:]
        counted = tf.reduce_sum(counts, 1)
        return tf.where(counted > 0, tf.reduce_max(counts, 1) / counted, 2.0)

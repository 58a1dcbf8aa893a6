"""The random resized crop of training, and the centre crop of evaluation."""

import dataclasses
import math

import numpy as np
import tensorflow as tf

from tfinput.image.augment import Draws, Fit
from tfinput.image.geometry import Geometry
from tfinput.image.options import Positive
from tfinput.image.sample import LazyImage
from tfinput.settings import Settings

_TRIES = 10


class CropOptions(Settings):
    crop_area: tuple[Positive, Positive] = (0.08, 1.0)
    crop_ratio: tuple[Positive, Positive] = (3 / 4, 4 / 3)
    eval_crop: Positive = 0.875


@dataclasses.dataclass(frozen=True)
class Crop(Fit):
    options: CropOptions

    def __call__(self, image: LazyImage, draws: Draws) -> Geometry:
        view, source = tf.constant(self.frame.image_size), tf.cast(image.size, tf.float32)
        target, chances = np.array(self.frame.image_size, np.float32), self.augmentation
        if chances.augment_input_data:
            scale, place = target / self._crop_size(source, draws), draws.offset
        else:
            scale, place = tf.reduce_max(np.floor(target / self.options.eval_crop) / source), 0.5
        scaled = tf.maximum(tf.cast(source * scale + 1e-3, tf.int32), view)
        offset = tf.cast(tf.round(place * tf.cast(scaled - view, tf.float32)), tf.int32)
        flip = draws.flip < [chances.vertical_flip_probability, chances.horizontal_flip_probability]
        return Geometry(image.size, flip, tf.reduce_min(scale), scaled, offset, view)

    def _crop_size(self, source: tf.Tensor, draws: Draws) -> tf.Tensor:
        (least, most), (low, high) = self.options.crop_area, map(math.log, self.options.crop_ratio)
        area = (least + (most - least) * draws.tile_order[:_TRIES]) * tf.reduce_prod(source)
        ratio = tf.exp(low + (high - low) * draws.tile_order[_TRIES : 2 * _TRIES])
        last = tf.minimum(source, tf.reverse(source, [0]) * [math.exp(-low), math.exp(high)])
        sizes = tf.concat([tf.sqrt(tf.stack([area / ratio, area * ratio], 1)), last[None]], 0)
        return tf.gather(sizes, tf.argmax(tf.cast(tf.reduce_all(sizes <= source, 1), tf.int32)))

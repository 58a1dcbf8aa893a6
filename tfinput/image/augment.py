"""The random choices for one image. Each is drawn once, for its pixels and all that hangs on it."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.image.geometry import Geometry
from tfinput.image.options import AugmentationOptions, Frame, SharedAugmentation
from tfinput.image.sample import LazyImage
from tfinput.pipeline.partners import LARGEST_GROUP, Group


class Draws(NamedTuple):
    """One example's uniform draws from 0..1. Each choice has its own, so turning one off moves no other.

    `mosaic` decides whether there is one. `copy_paste` and `mixup` decide that too, and then the partner.
    """

    flip: tf.Tensor
    scale: tf.Tensor
    short_edge: tf.Tensor
    offset: tf.Tensor
    noise: tf.Tensor
    colour: tf.Tensor
    shift: tf.Tensor
    angles: tf.Tensor
    mosaic: tf.Tensor
    copy_paste: tf.Tensor
    mixup: tf.Tensor
    meeting_point: tf.Tensor
    tile_order: tf.Tensor


_DRAW_COUNTS = Draws(
    flip=2,
    scale=1,
    short_edge=1,
    offset=2,
    noise=1,
    colour=4,
    shift=2,
    angles=3,
    mosaic=1,
    copy_paste=2,
    mixup=2,
    meeting_point=2,
    tile_order=LARGEST_GROUP,
)


def draw(seed: tf.Tensor) -> tf.Tensor:
    """Returns all of an example's draws as one tensor, which is cheap to hand to its partners."""
    return tf.random.stateless_uniform([sum(_DRAW_COUNTS)], seed)


def draws_of(drawn: tf.Tensor) -> Draws:
    return Draws(*tf.split(drawn, list(_DRAW_COUNTS)))


@dataclasses.dataclass(frozen=True)
class Fit:
    """Flips an image, scales it to fit the frame, times a draw from `scale_range`, and crops what is too much."""

    frame: Frame
    augmentation: AugmentationOptions

    @property
    def truncates(self) -> bool:
        """Whether the scaled size is rounded down, as SageMaker-CV and Model Garden do."""
        return self.frame.resize == "fit" and not self.frame.short_edges

    def __call__(self, image: LazyImage, draws: Draws) -> Geometry:
        augmentation = self.augmentation
        flip = draws.flip < [augmentation.vertical_flip_probability, augmentation.horizontal_flip_probability]
        scale = self.fitting_scale(image, draws)
        if augmentation.jitters_scale:
            scale *= self.jitter(draws)
        scaled = self._whole_pixels(scale * tf.cast(image.size, tf.float32))
        view, offset = tf.minimum(scaled, self.target(image.portrait)), tf.zeros([2], tf.int32)
        if augmentation.jitters_scale:
            spare = scaled - view
            offset = tf.minimum(tf.cast(draws.offset * tf.cast(spare + 1, tf.float32), tf.int32), spare)
        return Geometry(image.size, flip, tf.reduce_min(scale), scaled, offset, view)

    def target(self, portrait: tf.Tensor) -> tf.Tensor:
        return oriented(self.frame, portrait, self.frame.image_size)

    def fitting_scale(self, image: LazyImage, draws: Draws) -> tf.Tensor:
        """Returns the scale before jitter: a scalar, or one for each axis if it stretches."""
        source, edges = tf.cast(image.size, tf.float32), self.frame.short_edges
        scales = tf.cast(self.target(image.portrait), tf.float32) / source
        if self.frame.resize == "stretch":
            return scales
        if not edges:
            return tf.reduce_min(scales)
        choices = np.array(edges if self.augmentation.augment_input_data else [max(edges)], np.float32)
        edge = tf.gather(choices, tf.cast(draws.short_edge[0] * len(choices), tf.int32))
        return tf.minimum(tf.reduce_min(scales), edge / tf.reduce_min(source))

    def largest_size(self, size: tf.Tensor, portrait: tf.Tensor) -> tf.Tensor:
        """Returns the most that images of int32 [..., 2] `size` are ever scaled to. `portrait` is bool [..., 1]."""
        source = tf.cast(size, tf.float32)
        scale = tf.cast(self.target(portrait), tf.float32) / source
        if self.frame.resize == "fit":
            scale = tf.reduce_min(scale, -1, keepdims=True)
        if edges := self.frame.short_edges:
            scale = tf.minimum(scale, max(edges) / tf.reduce_min(source, -1, keepdims=True))
        largest = self.augmentation.scale_range[1]
        if self.augmentation.makes_mosaics:
            return tf.cast(tf.math.ceil(scale * source * largest), tf.int32)
        return self._whole_pixels(scale * largest * source)

    def _whole_pixels(self, exact: tf.Tensor) -> tf.Tensor:
        return tf.maximum(tf.cast(exact if self.truncates else exact + 0.5, tf.int32), 1)

    def jitter(self, draws: Draws) -> tf.Tensor:
        low, high = self.augmentation.scale_range
        return low + (high - low) * draws.scale[0]


def oriented(
    frame: Frame, portrait: tf.Tensor, size: tuple[int, int], turned: tuple[int, int] | None = None
) -> tf.Tensor:
    """Returns int32 [2]: `size`, or in a portrait batch `turned`, which by default is its reverse."""
    return tf.where(portrait, turned or size[::-1], size) if frame.group_by_orientation else tf.constant(size)


def partner_place(group: Group, drawn: tf.Tensor) -> tf.Tensor:
    """Returns the place of the other member that a uniform draw picks, or its own if there is none."""
    return (group.place + 1 + tf.cast(drawn * (group.size - 1), tf.int32)) % group.size


def colour_factors(drawn: tf.Tensor, options: SharedAugmentation) -> tf.Tensor:
    """Returns float32 [4]: the factors for brightness, contrast and saturation, and the hue's shift in turns."""
    spread = np.array([options.brightness, options.contrast, options.saturation, options.hue], np.float32)
    return (2.0 * drawn - 1.0) * spread + np.array([1, 1, 1, 0], np.float32)


def warp_matrix(drawn: tf.Tensor, options: SharedAugmentation) -> tf.Tensor:
    """Returns float32 [2, 2], which shears each axis in turn, and so keeps areas, and then rotates."""
    limits = [math.radians(degrees) for degrees in (options.rotation, options.shear, options.shear)]
    turn, first, second = tf.unstack((2.0 * drawn - 1.0) * limits)
    cosine, sine, first, second = tf.cos(turn), tf.sin(turn), tf.tan(first), tf.tan(second)
    shear = tf.stack([[1.0, first], [second, 1.0 + first * second]])
    return tf.matmul(shear, tf.stack([[cosine, sine], [-sine, cosine]]))

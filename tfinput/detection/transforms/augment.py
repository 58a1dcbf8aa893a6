"""The transforms of a recipe. Each draws its choices once, for the pixels, boxes and masks alike.

They run on the host, because whole-number sizes must not depend on an accelerator's rounding.
"""

import dataclasses
from typing import NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.sample import Sample


class Draws(NamedTuple):
    """One example's uniform draws from 0..1. Each choice has its own, so turning one off moves no other."""

    flip: tf.Tensor
    noise: tf.Tensor
    colour: tf.Tensor
    scale: tf.Tensor
    corner: tf.Tensor

    @classmethod
    def of(cls, seed: tf.Tensor) -> "Draws":
        # Released streams depend on this one call. A new choice draws from a seed of its own.
        return cls(*tf.split(tf.random.stateless_uniform([9], seed), [2, 1, 3, 1, 2]))


class Transform(Protocol):
    def __call__(self, sample: Sample, draws: Draws) -> Sample: ...


@dataclasses.dataclass(frozen=True)
class RandomFlip:
    vertical_probability: float
    horizontal_probability: float

    def __call__(self, sample: Sample, draws: Draws) -> Sample:
        flip = draws.flip < [self.vertical_probability, self.horizontal_probability]
        return sample.replace(geometry=sample.geometry._replace(flip=flip))


@dataclasses.dataclass(frozen=True)
class ColourJitter:
    """Draws three factors from 1 ± their spread, and whether to add noise."""

    brightness: float
    contrast: float
    saturation: float
    noise_probability: float
    noise_stddev: float

    def __call__(self, sample: Sample, draws: Draws) -> Sample:
        spread = np.array([self.brightness, self.contrast, self.saturation], np.float32)
        noise = tf.cast(draws.noise < self.noise_probability, tf.float32) * self.noise_stddev
        return sample.replace(colour=tf.concat([1.0 + (2.0 * draws.colour - 1.0) * spread, noise], axis=0))


@dataclasses.dataclass(frozen=True)
class Resize:
    """Scales to fit into the (height, width) `size`, times a draw from `scale_range`. The view is at most `size`.

    With `turns`, a portrait image is fitted into (width, height).
    """

    size: tuple[int, int]
    turns: bool = False
    scale_range: tuple[float, float] | None = None

    def __call__(self, sample: Sample, draws: Draws) -> Sample:
        geometry = sample.geometry
        target = geometry.oriented(self.size, self.size[::-1]) if self.turns else tf.constant(self.size)
        source = tf.cast(geometry.source_size, tf.float32)
        scale = tf.reduce_min(tf.cast(target, tf.float32) / source)
        if self.scale_range:
            low, high = self.scale_range
            scale *= low + (high - low) * draws.scale[0]
        scaled = tf.maximum(tf.cast(scale * source, tf.int32), 1)
        return sample.replace(
            geometry=geometry._replace(scale=scale, scaled_size=scaled, view_size=tf.minimum(scaled, target))
        )


@dataclasses.dataclass(frozen=True)
class RandomCrop:
    """Moves the view to a random place in the scaled image."""

    def __call__(self, sample: Sample, draws: Draws) -> Sample:
        spare = sample.geometry.scaled_size - sample.geometry.view_size
        offset = tf.minimum(tf.cast(draws.corner * tf.cast(spare + 1, tf.float32), tf.int32), spare)
        return sample.replace(geometry=sample.geometry._replace(offset=offset, crops=True))


def transforms_of(recipe: Recipe) -> tuple[Transform, ...]:
    transforms: list[Transform] = []
    if recipe.jitters_colour or recipe.adds_noise:
        colour = recipe.brightness, recipe.contrast, recipe.saturation
        transforms.append(ColourJitter(*colour, recipe.noise_probability, recipe.noise_stddev))
    if recipe.augment_input_data:
        transforms.append(RandomFlip(recipe.vertical_flip_probability, recipe.horizontal_flip_probability))
    if recipe.jitters_scale:
        return (
            *transforms,
            Resize(recipe.image_size, recipe.group_by_orientation, recipe.scale_range),
            RandomCrop(),
        )
    return (*transforms, Resize(recipe.image_size, recipe.group_by_orientation))

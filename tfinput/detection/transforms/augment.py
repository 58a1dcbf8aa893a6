"""The transforms of a recipe. Each draws its choices once, for the pixels, boxes and masks alike.

They run on the host, because whole-number sizes must not depend on an accelerator's rounding.
"""

import dataclasses
from typing import NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.geometry import Geometry
from tfinput.detection.sample import LazySample


class Draws(NamedTuple):
    """One example's uniform draws from 0..1. Each choice has its own, so turning one off moves no other."""

    flip: tf.Tensor
    noise: tf.Tensor
    colour: tf.Tensor
    scale: tf.Tensor
    corner: tf.Tensor
    hue: tf.Tensor
    short_edge: tf.Tensor

    @classmethod
    def of(cls, seed: tf.Tensor) -> "Draws":
        # Released streams depend on this one call. A new choice draws from a seed of its own.
        released = tf.split(tf.random.stateless_uniform([9], seed), [2, 1, 3, 1, 2])
        return cls(*released, *tf.split(tf.random.stateless_uniform([2], tf.add(seed, 1)), 2))


class Transform(Protocol):
    def __call__(self, sample: LazySample, draws: Draws) -> LazySample: ...


@dataclasses.dataclass(frozen=True)
class RandomFlip:
    vertical_probability: float
    horizontal_probability: float

    def __call__(self, sample: LazySample, draws: Draws) -> LazySample:
        flip = draws.flip < [self.vertical_probability, self.horizontal_probability]
        return sample.replace(geometry=sample.geometry._replace(flip=flip))


@dataclasses.dataclass(frozen=True)
class ColourJitter:
    """Draws three factors from 1 ± their spread, whether to add noise, and a shift from ± `hue`."""

    brightness: float
    contrast: float
    saturation: float
    noise_probability: float
    noise_stddev: float
    hue: float = 0.0

    def __call__(self, sample: LazySample, draws: Draws) -> LazySample:
        spread = np.array([self.brightness, self.contrast, self.saturation], np.float32)
        noise = tf.cast(draws.noise < self.noise_probability, tf.float32) * self.noise_stddev
        hue = [(2.0 * draws.hue - 1.0) * self.hue] if self.hue else []
        return sample.replace(
            colour=tf.concat([1.0 + (2.0 * draws.colour - 1.0) * spread, noise, *hue], axis=0)
        )


@dataclasses.dataclass(frozen=True)
class Resize:
    """Scales to fit into the (height, width) `size`, times a draw from `scale_range`. The view is at most `size`.

    With `turns`, a portrait image is fitted into (width, height). With `stretches` it fills `size`, and with
    `short_edges` its short side is at most a draw from those.
    """

    size: tuple[int, int]
    turns: bool = False
    scale_range: tuple[float, float] | None = None
    stretches: bool = False
    short_edges: tuple[int, ...] | None = None

    @classmethod
    def of(cls, recipe: Recipe) -> "Resize":
        edges = recipe.short_edges
        return cls(
            recipe.image_size,
            recipe.group_by_orientation,
            recipe.scale_range if recipe.jitters_scale else None,
            recipe.resize == "stretch",
            (max(edges),) if edges and not recipe.augment_input_data else edges,
        )

    def __call__(self, sample: LazySample, draws: Draws) -> LazySample:
        geometry, rounds = sample.geometry, self.stretches or self.short_edges is not None
        scale = self.fitting_scale(geometry, draws)
        if self.scale_range:
            scale *= self.jitter(draws)
        exact = scale * tf.cast(geometry.source_size, tf.float32)
        scaled = tf.maximum(tf.cast(exact + 0.5 if rounds else exact, tf.int32), 1)
        return sample.replace(
            geometry=geometry._replace(
                scale=tf.reduce_min(scale) if self.stretches else scale,
                scaled_size=scaled,
                view_size=tf.minimum(scaled, self.target(geometry)),
                rounds=rounds,
            )
        )

    def target(self, geometry: Geometry) -> tf.Tensor:
        return geometry.oriented(self.size, self.size[::-1]) if self.turns else tf.constant(self.size)

    def fitting_scale(self, geometry: Geometry, draws: Draws) -> tf.Tensor:
        """Returns the scale before jitter: a scalar, or one for each axis if it stretches."""
        source = tf.cast(geometry.source_size, tf.float32)
        scales = tf.cast(self.target(geometry), tf.float32) / source
        if self.stretches:
            return scales
        if not self.short_edges:
            return tf.reduce_min(scales)
        edges = np.array(self.short_edges, np.float32)
        edge = tf.gather(edges, tf.cast(draws.short_edge[0] * len(edges), tf.int32))
        return tf.minimum(tf.reduce_min(scales), edge / tf.reduce_min(source))

    def jitter(self, draws: Draws) -> tf.Tensor:
        low, high = self.scale_range or (1.0, 1.0)
        return low + (high - low) * draws.scale[0]


@dataclasses.dataclass(frozen=True)
class RandomCrop:
    """Moves the view to a random place in the scaled image."""

    def __call__(self, sample: LazySample, draws: Draws) -> LazySample:
        spare = sample.geometry.scaled_size - sample.geometry.view_size
        offset = tf.minimum(tf.cast(draws.corner * tf.cast(spare + 1, tf.float32), tf.int32), spare)
        return sample.replace(geometry=sample.geometry._replace(offset=offset, crops=True))


def transforms_of(recipe: Recipe) -> tuple[Transform, ...]:
    transforms: list[Transform] = []
    if recipe.jitters_colour or recipe.adds_noise:
        colour = recipe.brightness, recipe.contrast, recipe.saturation
        transforms.append(ColourJitter(*colour, recipe.noise_probability, recipe.noise_stddev, recipe.hue))
    if recipe.augment_input_data:
        transforms.append(RandomFlip(recipe.vertical_flip_probability, recipe.horizontal_flip_probability))
    transforms.append(Resize.of(recipe))
    return (*transforms, RandomCrop()) if recipe.jitters_scale else tuple(transforms)

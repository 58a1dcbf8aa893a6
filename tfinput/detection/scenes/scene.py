"""Lays out one example's images. Everything is drawn from that example's seed, so all its partners agree on it."""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.sample import Objects
from tfinput.detection.transforms.placement import Placed, Placement
from tfinput.pipeline.partners import LARGEST_GROUP, Group

# For each tile of a mosaic, whether it lies above the meeting point, and whether to its left.
_BEFORE = np.array([[1, 1], [1, 0], [0, 1], [0, 0]], np.int32)


class SceneDraws(NamedTuple):
    """One example's uniform draws from 0..1. The three `chances` are for mosaic, copy-paste and mixup."""

    chances: tf.Tensor
    meeting_point: tf.Tensor
    shift: tf.Tensor
    angles: tf.Tensor
    partners: tf.Tensor
    tile_order: tf.Tensor

    @classmethod
    def of(cls, seed: tf.Tensor) -> "SceneDraws":
        sizes = [3, 2, 2, 3, 2, LARGEST_GROUP]
        return cls(*tf.split(tf.random.stateless_uniform([sum(sizes)], seed), sizes))


class Member(NamedTuple):
    """A decoded record, as its partners see it. Sizes are (height, width).

    Attributes:
        pixels: uint8 [h, w, 3]. It is smaller than the source if that exceeds the canvas.
        objects: In fractions of the image.
        geometry: int32 [6, 2]: `Geometry.packed` of the image alone, and then the size of `pixels`.
        fitted_size: float32 [2], its scaled size before `jitter`, the draw from `scale_range`.
        frame: int32 [2], `image_size` in its orientation.
        own: The features that only its own row needs.
    """

    pixels: tf.Tensor
    objects: Objects
    geometry: tf.Tensor
    fitted_size: tf.Tensor
    jitter: tf.Tensor
    frame: tf.Tensor
    portrait: tf.Tensor
    draws: SceneDraws
    own: dict[str, tf.Tensor]


class Scene(NamedTuple):
    """One tile, or four in reading order, which touch at `corner`. One alone lies below it and to its right.

    Attributes:
        tiles: int32 [T, 7]: its member's place in the group, and then its stored size, scaled size and flip.
            A tile that is not used has a scaled size of 0.
        corner, view: int32 [2], in pixels of the output before the warp.
        warp: float32 [2, 2], which turns and shears (y, x) rows about the centre of the view, or None.
        is_mosaic: bool.
        placed: The objects of which enough is in view.
    """

    tiles: tf.Tensor
    corner: tf.Tensor
    view: tf.Tensor
    warp: tf.Tensor | None
    is_mosaic: tf.Tensor
    placed: Placed


def scene_of(
    place: tf.Tensor,
    group: Group,
    recipe: Recipe,
    flip_indices: tuple[int, ...] | None,
    wanted: tf.Tensor | bool = True,
) -> Scene:
    """Returns the scene of the group's member at `place`. Unless it is `wanted`, it has no objects."""
    own: Member = group.member(place)
    draws = own.draws
    places, members, is_mosaic = place[None], [own], tf.constant(False)
    if recipe.makes_mosaics:
        places = (place + _tile_offsets(draws, group.size)) % group.size
        members = [*map(group.member, tf.unstack(places, 4)[:3]), own]
        is_mosaic = draws.chances[0] < group.scheduled["mosaic"]
    source_sizes, flips, scaled_sizes, _, _, stored_sizes = tf.unstack(
        tf.stack([member.geometry for member in members]), axis=1
    )
    _, _, _, offset, view, _ = tf.unstack(own.geometry)
    corner = -offset
    if recipe.makes_mosaics:
        fitted = tf.stack([member.fitted_size for member in members])
        tiled = tf.maximum(_rounded(fitted * own.jitter), 1)
        scaled_sizes = tf.where(is_mosaic, tiled, scaled_sizes * np.array([[0], [0], [0], [1]], np.int32))
        # Anywhere in a frame that is scaled about its centre, as the tiles are.
        meeting_point = (0.5 + (draws.meeting_point - 0.5) * own.jitter) * tf.cast(own.frame, tf.float32)
        corner, view = (
            tf.where(is_mosaic, _rounded(meeting_point), corner),
            tf.where(is_mosaic, own.frame, view),
        )
    if recipe.translation:
        corner += _rounded((draws.shift - 0.5) * (2 * recipe.translation) * tf.cast(view, tf.float32))

    corners = corner - scaled_sizes * _BEFORE[-len(members) :]
    placement, warp = Placement.upright(source_sizes, tf.maximum(scaled_sizes, 1), flips, corners, view), None
    if recipe.warps:
        warp = _warp(draws.angles, recipe)
        placement = placement.warp(warp)
    objects = Objects.joined([member.objects for member in members])
    tile = tf.concat([tf.fill(tf.shape(member.objects.labels), n) for n, member in enumerate(members)], 0)
    placed = Placed.of(objects, placement.take(tile), flip_indices)
    kept = placed.large_enough(recipe) & tf.gather((scaled_sizes[:, 0] > 0) & wanted, tile)
    tiles = tf.concat([places[:, None], stored_sizes, scaled_sizes, flips], axis=1)
    return Scene(tiles, corner, view, warp, is_mosaic, placed.where(kept))


def _tile_offsets(draws: SceneDraws, group_size: int) -> tf.Tensor:
    """Returns int32 [4]: how far on in the group each tile's member is. The last is the example itself."""
    others = tf.math.top_k(draws.tile_order[: group_size - 1], min(group_size - 1, 3)).indices + 1
    # A group of fewer than four repeats its members.
    distinct = tf.concat([[0], others], 0)
    return tf.gather(distinct, np.array([3, 2, 1, 0]) % min(group_size, 4))


def _warp(angles: tf.Tensor, recipe: Recipe) -> tf.Tensor:
    """Shears each axis in turn, which keeps areas, and then rotates."""
    limits = [math.radians(degrees) for degrees in (recipe.rotation, recipe.shear, recipe.shear)]
    turn, first, second = tf.unstack((2.0 * angles - 1.0) * limits)
    cosine, sine, first, second = tf.cos(turn), tf.sin(turn), tf.tan(first), tf.tan(second)
    shear = tf.stack([[1.0, first], [second, 1.0 + first * second]])
    return tf.matmul(shear, tf.stack([[cosine, sine], [-sine, cosine]]))


def _rounded(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.round(values), tf.int32)

"""Lays out one example's images. Everything is drawn from that example's seed, so all its partners agree on it."""

import dataclasses
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from tfinput.image.augment import Draws, Fit, draws_of, warp_matrix
from tfinput.image.canvas import Stored
from tfinput.image.geometry import Geometry, Placement
from tfinput.image.rendering.taps import before_corner
from tfinput.pipeline.partners import Group

# What a task hangs on an image: any structure of tensors.
AnnotationsT = TypeVar("AnnotationsT")


class Member(NamedTuple):
    """An image with its own choices made, as its partners see it.

    Attributes:
        fitted_size: For mosaics, float32 [2], its scaled size before the draw from `scale_range`.
        draws: What `augment.draw` gave.
        seed: int32 [2], for what is drawn later.
    """

    stored: Stored
    geometry: Geometry
    fitted_size: tf.Tensor | None
    portrait: tf.Tensor
    source_id: tf.Tensor
    original_size: tf.Tensor | None
    draws: tf.Tensor
    seed: tf.Tensor


@dataclasses.dataclass(frozen=True)
class Scene(Generic[AnnotationsT]):
    """One tile, or four in reading order, which touch at `corner`. One alone lies below it and to its right.

    Attributes:
        annotations: Those of each tile's image.
        placement: Where those lie: one image, or a row for each tile.
        shown: bool [T], whether the example uses each tile. None if it always does.
        is_mosaic: bool, or None if it never is.
        tiles: int32 [T, 7]: its member's place in the group, and then its stored size, scaled size and flip.
            A tile that is not used has a scaled size of 0.
        corner, view: int32 [2], in pixels of the output before the warp.
    """

    annotations: list[AnnotationsT]
    placement: Placement
    shown: tf.Tensor | None
    is_mosaic: tf.Tensor | None
    tiles: tf.Tensor
    corner: tf.Tensor
    view: tf.Tensor

    def used_if(self, used: tf.Tensor) -> "Scene[AnnotationsT]":
        return dataclasses.replace(self, shown=used[None] if self.shown is None else used & self.shown)


def scene_of(place: tf.Tensor, group: Group, fit: Fit) -> Scene[AnnotationsT]:
    """Returns the scene of the member at `place`, in a group of (Member, annotations)."""
    options, (own, own_annotations) = fit.augmentation, group.member(place)
    draws, geometry = draws_of(own.draws), own.geometry
    places, members, annotations, is_mosaic, shown = place[None], [own], [own_annotations], None, None
    sizes, corner, view = geometry.scaled_size[None], -geometry.offset, geometry.view_size
    if options.makes_mosaics:
        places = (place + _tile_offsets(draws, group.size)) % group.size
        others = [group.member(each) for each in tf.unstack(places, 4)[:3]]
        members, annotations = (list(each) for each in zip(*others, (own, own_annotations), strict=True))
        is_mosaic = draws.mosaic[0] < group.scheduled["mosaic"]
        shown = is_mosaic | [False, False, False, True]
        jitter, frame = fit.jitter(draws), fit.target(own.portrait)
        tiled = tf.maximum(_rounded(tf.stack([member.fitted_size for member in members]) * jitter), 1)
        # Anywhere in a frame that is scaled about its centre, as the tiles are.
        meeting_point = _rounded((0.5 + (draws.meeting_point - 0.5) * jitter) * tf.cast(frame, tf.float32))
        sizes = tf.where(is_mosaic, tiled, sizes * np.array([[0], [0], [0], [1]], np.int32))
        corner, view = tf.where(is_mosaic, meeting_point, corner), tf.where(is_mosaic, frame, view)
    if options.translation:
        corner += _rounded((draws.shift - 0.5) * (2 * options.translation) * tf.cast(view, tf.float32))

    flips = tf.stack([member.geometry.flip for member in members])
    lengths, flip = [geometry.source_size, geometry.scaled_size, corner], geometry.flip
    if options.makes_mosaics:
        source_sizes = tf.stack([member.geometry.source_size for member in members])
        corners = corner - sizes * before_corner(2).reshape(4, 2)
        lengths, flip = (
            [each[:, None] for each in (source_sizes, tf.maximum(sizes, 1), corners)],
            flips[:, None],
        )
    source_size, scaled_size, top_left = (tf.cast(each, tf.float32) for each in lengths)
    as_sagemaker = fit.truncates and not (options.jitters_scale or options.makes_mosaics)
    placement = Placement(
        source_size,
        scaled_size,
        top_left,
        flip,
        view=tf.cast(view, tf.float32),
        warp=warp_matrix(draws.angles, options) if options.warps else None,
        untruncated_scale=geometry.scale if as_sagemaker else None,
        # A pasted box must lie within the cover, also where it passes the image's edge by a rounding error.
        cuts=options.moves or options.jitters_scale or options.pastes,
    )
    if not options.moves:
        # The host may have sent the view alone.
        sizes, corner = own.stored.scaled_size[None], -own.stored.offset
    stored_sizes = tf.stack([tf.shape(member.stored.pixels) for member in members])[:, :2]
    tiles = tf.concat([places[:, None], stored_sizes, sizes, tf.cast(flips, tf.int32)], axis=1)
    return Scene(annotations, placement, shown, is_mosaic, tiles, corner, view)


def _tile_offsets(draws: Draws, group_size: int) -> tf.Tensor:
    """Returns int32 [4]: how far on in the group each tile's member is. The last is the example itself."""
    others = tf.math.top_k(draws.tile_order[: group_size - 1], min(group_size - 1, 3)).indices + 1
    # A group of fewer than four repeats its members.
    distinct = tf.concat([[0], others], 0)
    return tf.gather(distinct, np.array([3, 2, 1, 0]) % min(group_size, 4))


def _rounded(values: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.round(values), tf.int32)

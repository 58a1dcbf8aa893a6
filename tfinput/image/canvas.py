"""How the host sends pixels: as bytes, in the corner of a canvas of one size, so that XLA compiles once."""

import dataclasses
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.image.antialias import antialiased, would_alias
from tfinput.image.geometry import Geometry
from tfinput.image.options import Frame
from tfinput.image.sample import LazyImage


class Stored(NamedTuple):
    """The `pixels` that are sent, uint8 [h, w, 3], and the `scaled_size` and `offset` that are still pending.

    `shrunk` says whether the host has resized them.
    """

    pixels: tf.Tensor
    scaled_size: tf.Tensor
    offset: tf.Tensor
    shrunk: tf.Tensor


@dataclasses.dataclass(frozen=True)
class Canvas:
    """The room for an image. It changes the bytes of a compact example, and never its finished values.

    Attributes:
        size: The (height, width) that holds any source that is not shrunk on the host.
        portrait_size: The same for portrait images, when they are batched apart.
        holds_all: Whether every source is known to fit.
    """

    size: tuple[int, int]
    portrait_size: tuple[int, int]
    holds_all: bool = False

    @classmethod
    def for_any_image(cls, frame: Frame) -> "Canvas":
        return cls(frame.padded_size, frame.turned().padded_size)

    @classmethod
    def smallest(cls, frame: Frame, sizes: np.ndarray) -> "Canvas":
        """Returns the one for images of these [n, 2] sizes."""
        full = cls.for_any_image(frame)
        if frame.antialias and frame.resize == "stretch":
            return full  # An image that is averaged along one axis may grow along the other.
        portrait = (sizes[:, 0] > sizes[:, 1]) & frame.group_by_orientation
        largest = [tuple(sizes[rows].max(axis=0, initial=1).tolist()) for rows in (~portrait, portrait)]
        limits = [full.size, full.portrait_size]
        fit = [bool(np.less_equal(*pair).all()) for pair in zip(largest, limits, strict=True)]
        # A source that does not fit is shrunk to its view, which may be larger on its other side.
        size, portrait_size = (largest[side] if fit[side] else limits[side] for side in (0, 1))
        return cls(size, portrait_size, holds_all=all(fit))


def store(image: LazyImage, geometry: Geometry, room: tf.Tensor | None, antialias: bool) -> Stored:
    """Sends the whole source if it can. One that would alias, or exceeds the int32 [2] `room`, becomes its view."""
    if image.kept_size is not None:
        geometry = geometry._replace(source_size=image.kept_size)

    def shrunk(view: tf.Tensor) -> Stored:
        pixels = view if view.dtype == tf.uint8 else tf.cast(view + 0.5, tf.uint8)
        pixels = tf.ensure_shape(pixels, [None, None, 3])
        return Stored(pixels, geometry.view_size, tf.zeros([2], tf.int32), tf.constant(True))

    def bilinear() -> Stored:
        pixels = image.decoded()

        def whole() -> Stored:
            return Stored(pixels, geometry.scaled_size, geometry.offset, tf.constant(False))

        def resized() -> Stored:
            start, size = tf.pad(geometry.unflipped_offset, [[0, 1]]), tf.concat([geometry.view_size, [3]], 0)
            return shrunk(tf.slice(tf.image.resize(pixels, geometry.scaled_size), start, size))

        def smaller() -> Stored:
            if image.kept_size is None:
                return resized()
            is_view = tf.reduce_all(tf.equal(image.kept_size, [geometry.scaled_size, geometry.view_size]))
            return tf.cond(is_view, lambda: shrunk(pixels), resized)

        return whole() if room is None else tf.cond(tf.reduce_all(image.size <= room), whole, smaller)

    if not antialias:
        return bilinear()
    return tf.cond(would_alias(geometry), lambda: shrunk(antialiased(image, geometry)), bilinear)


def reduced(image: LazyImage, size: tf.Tensor, antialias: bool) -> tf.Tensor:
    """Returns uint8 [h, w, 3]: all of the image, at an int32 [2] `size` that is no larger than its own."""
    whole = Geometry(image.size, tf.zeros([2], tf.bool), tf.ones([]), size, tf.zeros([2], tf.int32), size)
    return store(image, whole, size, antialias).pixels


def on_canvas(pixels: tf.Tensor, canvas: tf.Tensor) -> tf.Tensor:
    """Pads [h, w, 3] below and to the right, to the (height, width) `canvas`."""
    size = tf.shape(pixels)[:2]
    spare = (canvas - size) * [1, 3]
    # Padding rows of bytes is many times faster than padding pixels of three.
    rows = tf.pad(tf.reshape(pixels, [size[0], -1]), [[0, spare[0]], [0, spare[1]]])
    return tf.reshape(rows, [canvas[0], canvas[1], 3])

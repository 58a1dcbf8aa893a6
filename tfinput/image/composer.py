"""The host stage of every image task: a decoded image to a member of a group, and that group to a compact example.

An example has its own scene, and for copy-paste and mixup the finished scenes of two partners. So each scene is
drawn once, however many rows use it.
"""

import dataclasses
from collections.abc import Callable
from typing import Generic, TypeVar

import tensorflow as tf

from tfinput.image.augment import Fit, colour_factors, draw, draws_of, oriented, partner_place
from tfinput.image.canvas import Canvas, on_canvas, reduced, store
from tfinput.image.options import AugmentationOptions, Frame
from tfinput.image.rendering.packed import FULL_WEIGHT
from tfinput.image.sample import LazyImage
from tfinput.image.scene import AnnotationsT, Member, Scene, scene_of
from tfinput.pipeline.partners import Group, Partners
from tfinput.pipeline.record_loop import RecordLoop
from tfinput.pipeline.stacking import Padding
from tfinput.randomness import MIXUP_WEIGHT
from tfinput.tensors import Example, Tensors

RecordT = TypeVar("RecordT")

# Mixup's weight follows Beta(a, a) with this a, as in Ultralytics.
_MIXUP_ALPHA = 32.0
# Bilinear weights average noise down to this much of its strength. On pixels that the host has shrunk it starts there.
_AVERAGED_NOISE = 2 / 3


@dataclasses.dataclass(frozen=True)
class Composition(Generic[AnnotationsT]):
    """What one example shows, from which a task makes its labels.

    Attributes:
        own: Its own image.
        scene, pasted, mixed: Its scene, and those of its partners if the recipe has them. A task that pastes adds
            the feature `render.COVER`, which says where.
        features: `source_ids`, and all that is pending for `render`, which then need not know the mode.
        image_info: float32 (scaled height, scaled width, 1/scale, height, width). The first two cover all it shows.
        crop_offset: float32 [2], where the view starts in the scaled image.
    """

    own: Member
    scene: Scene[AnnotationsT]
    pasted: Scene[AnnotationsT] | None
    mixed: Scene[AnnotationsT] | None
    features: Tensors
    image_info: tf.Tensor
    crop_offset: tf.Tensor


@dataclasses.dataclass(frozen=True)
class Composer:
    """`fit` draws each image's geometry. A task that crops in its own way gives a subclass."""

    fit: Fit
    canvas: Canvas

    @property
    def frame(self) -> Frame:
        return self.fit.frame

    @property
    def augmentation(self) -> AugmentationOptions:
        return self.fit.augmentation

    @property
    def padding(self) -> dict[str, Padding]:
        """How stacking pads the features, which writes a canvas once and not twice."""
        return {"canvas": Padding((*self.canvas.size, 3))} if self._stacking_pads else {}

    def loop(
        self,
        decode: Callable[[RecordT, tf.Tensor, tf.Tensor], tuple[LazyImage, AnnotationsT]],
        label: Callable[[Composition[AnnotationsT]], Example],
        label_padding: dict[str, Padding],
        diagnose: Callable[[RecordT, tf.Tensor, tf.Tensor], tf.Tensor],
    ) -> RecordLoop:
        """Returns the loop of a task. `decode` and `diagnose` take a record, its seed and its number.

        With partners `label` must not fail on what `decode` accepted, or the error would fall inside a batch.
        """
        options, padding = self.augmentation, (self.padding, label_padding)

        def member(record: RecordT, seed: tf.Tensor, number: tf.Tensor) -> tuple[Member, AnnotationsT]:
            image, annotations = decode(record, seed, number)
            return self._member(image, seed), annotations

        def example(record: RecordT, seed: tf.Tensor, number: tf.Tensor) -> Example:
            return label(self.alone(*decode(record, seed, number), seed))

        if not options.has_partners:
            return RecordLoop(example, padding, diagnose)
        schedules = {
            "mosaic": options.mosaic_probability,
            "copy_paste": options.copy_paste_probability,
            "mixup": options.mixup_probability,
        }
        partners = Partners(options.partner_group, schedules, lambda group: label(self._compose(group)))
        return RecordLoop(member, padding, diagnose, partners)

    def alone(
        self, image: LazyImage, annotations: AnnotationsT, seed: tf.Tensor
    ) -> Composition[AnnotationsT]:
        """Returns the composition of an image that has no partners."""
        return self._compose(Group.alone((self._member(image, seed), annotations)))

    @property
    def limits(self) -> object:
        frame, options = self.frame, self.augmentation
        fitting = (
            frame.image_size,
            frame.resize,
            frame.short_edges,
            frame.group_by_orientation,
            frame.antialias,
        )
        return fitting, self.canvas, options.scale_range[1], options.moves, options.makes_mosaics

    def kept_size(self, size: tf.Tensor) -> tf.Tensor:
        """Returns how many pixels of int32 [..., 2] the recipe can show.

        An image that fits the canvas is sent whole, and stays so. Label maps and noise follow what is sent.
        """
        portrait = size[..., :1] > size[..., 1:]
        room, largest = self._canvas_size(portrait), tf.minimum(size, self.fit.largest_size(size, portrait))
        fits = tf.reduce_all(size <= room, -1, keepdims=True)
        return tf.where(fits, size, tf.minimum(largest, room) if self.augmentation.moves else largest)

    def reduced(self, image: LazyImage) -> LazyImage:
        return image.kept_as(reduced(image, self.kept_size(image.size), self.frame.antialias))

    @property
    def _stacking_pads(self) -> bool:
        # Stacking pads to one shape, and turned batches have two.
        return not (self.frame.group_by_orientation or self.augmentation.has_partners)

    def _canvas_size(self, portrait: tf.Tensor) -> tf.Tensor:
        return oriented(self.frame, portrait, self.canvas.size, self.canvas.portrait_size)

    def _member(self, image: LazyImage, seed: tf.Tensor) -> Member:
        options, room = self.augmentation, self._canvas_size(image.portrait)
        draw_seed, later_seed = tf.unstack(tf.random.experimental.stateless_split(seed))
        drawn = draw(draw_seed)
        draws, fitted_size = draws_of(drawn), None
        needed = geometry = self.fit(image, draws)
        if options.moves:
            largest = geometry.scaled_size
            if options.makes_mosaics:
                fitted_size = self.fit.fitting_scale(image, draws) * tf.cast(image.size, tf.float32)
                largest = tf.cast(tf.math.ceil(fitted_size * options.scale_range[1]), tf.int32)
            # Each axis alone, since a tile is scaled to a size of its own anyway.
            needed = geometry.whole(tf.minimum(tf.minimum(image.size, room), largest))
        stored = store(image, needed, None if self.canvas.holds_all else room, self.frame.antialias)
        later_seed = tf.bitcast(later_seed[0], tf.int32)
        return Member(
            stored,
            geometry,
            fitted_size,
            image.portrait,
            image.source_id,
            image.original_size,
            drawn,
            later_seed,
        )

    def _compose(self, group: Group) -> Composition[AnnotationsT]:
        options, (own, _) = self.augmentation, group.member(group.place)
        draws, features = draws_of(own.draws), {"source_ids": own.source_id, "seed": own.seed}
        scenes: list[Scene[AnnotationsT]] = [scene_of(group.place, group, self.fit)]
        places, views = [group.place], [scenes[0].view]

        def add_partner(schedule: str, drawn: tf.Tensor) -> tf.Tensor:
            """Adds another member's scene, and returns whether this example uses it."""
            used = (drawn[0] < group.scheduled[schedule]) & (group.size > 1)
            places.append(partner_place(group, drawn[1]))
            scenes.append(scene_of(places[-1], group, self.fit).used_if(used))
            views.append(tf.where(used, scenes[-1].view, 0))
            return used

        if options.pastes:
            add_partner("copy_paste", draws.copy_paste)
        if options.mixes_up:
            first, second = tf.unstack(tf.random.stateless_gamma([2], own.seed + MIXUP_WEIGHT, _MIXUP_ALPHA))
            weight = tf.cast(first / (first + second) * FULL_WEIGHT + 0.5, tf.int32)
            features["mixup_weight"] = tf.where(add_partner("mixup", draws.mixup), weight, 0)
        if options.jitters_colour:
            features["colour"] = colour_factors(draws.colour, options)
        features |= self._sources(group, own) | _layout(scenes)
        if options.has_partners:
            features["chunk_place"] = tf.one_hot(group.place % group.chunk, group.chunk, dtype=tf.int32)
            features["scene_places"] = tf.stack(places)

        scene, size, offset = scenes[0], own.geometry.scaled_size, own.geometry.offset
        if scene.is_mosaic is not None:
            size, offset = (tf.where(scene.is_mosaic, 0, each) for each in (size, offset))
        if options.has_partners:
            size = tf.reduce_max([size, *views], axis=0)
        pasted, mixed = scenes[1] if options.pastes else None, scenes[-1] if options.mixes_up else None
        return Composition(
            own, scene, pasted, mixed, features, _image_info(own, size), tf.cast(offset, tf.float32)
        )

    def _sources(self, group: Group, own: Member) -> Tensors:
        """Returns the pixels that this row carries, with their noise. Each chunk of rows has all of its group's."""
        options, carried = self.augmentation, group.size // group.chunk
        first = group.place % group.chunk * carried
        members = [own] if carried == 1 else [group.member(first + n)[0] for n in range(carried)]
        canvas = own.stored.pixels
        if not self._stacking_pads:
            canvas = tf.stack(
                [on_canvas(each.stored.pixels, self._canvas_size(own.portrait)) for each in members]
            )
            sides = (None, None) if self.frame.group_by_orientation else self.canvas.size
            canvas = tf.ensure_shape(canvas, [carried, *sides, 3])
        if not options.adds_noise:
            return {"canvas": canvas}
        noisy = tf.concat([draws_of(each.draws).noise for each in members], 0) < options.noise_probability
        strengths = tf.where(tf.stack([each.stored.shrunk for each in members]), _AVERAGED_NOISE, 1.0)
        seeds = tf.stack([each.seed for each in members])
        return {"canvas": canvas, "noise": tf.where(noisy, strengths, 0.0), "noise_seeds": seeds}


def _layout(scenes: list[Scene[AnnotationsT]]) -> Tensors:
    layout = {
        "tiles": tf.stack([scene.tiles for scene in scenes]),
        "corners_and_views": tf.stack([tf.stack([scene.corner, scene.view]) for scene in scenes]),
    }
    if scenes[0].placement.warp is not None:
        layout["unwarps"] = tf.linalg.inv(tf.stack([scene.placement.warp for scene in scenes]))
    return layout


def _image_info(own: Member, scaled_size: tf.Tensor) -> tf.Tensor:
    size, inverse_scale = own.geometry.source_size, 1.0 / own.geometry.scale
    if own.original_size is not None:
        inverse_scale *= tf.cast(tf.reduce_max(own.original_size) / tf.reduce_max(size), tf.float32)
        size = own.original_size
    return tf.concat([tf.cast(scaled_size, tf.float32), [inverse_scale], tf.cast(size, tf.float32)], axis=0)

"""The labels of a compact example: the objects of its scenes for training, and those of its record for evaluation."""

import dataclasses
import math

import tensorflow as tf

from tfinput.detection.objects import rasters
from tfinput.detection.objects.fitting import Paste, fit_boxes
from tfinput.detection.objects.mask_taps import pick_taps, tap_shapes
from tfinput.detection.objects.objects import Objects
from tfinput.detection.objects.options import ObjectOptions
from tfinput.detection.objects.placed import Placed
from tfinput.image.augment import oriented
from tfinput.image.composer import Composition
from tfinput.image.geometry import Placement
from tfinput.image.options import Frame
from tfinput.image.rendering.render import COVER
from tfinput.image.scene import Member, Scene
from tfinput.pipeline.stacking import Padding
from tfinput.randomness import PASTED_OBJECTS
from tfinput.tensors import Example, Tensors

# Difficult objects, and those past max_num_instances, keep a box each, up to this many, so that no anchor on them
# is a negative. The last box then encloses all the rest.
MAX_CUT_BOXES = 256


@dataclasses.dataclass(frozen=True)
class Labeller:
    """Makes the labels. Its room changes the bytes of a compact example, and never its finished values.

    Attributes:
        limit: How many objects an example keeps.
        cut_boxes: Room for the boxes of later objects, and of difficult ones.
        masks: Room for masks.
        num_keypoints: How many each object has.
        flip_indices: The keypoint that each one becomes in a mirror, if that matters.
        logs_cuts: Whether to log each example that has too many objects, where no census can count those.
    """

    options: ObjectOptions
    frame: Frame
    limit: int
    cut_boxes: int
    masks: int
    num_keypoints: int = 0
    flip_indices: tuple[int, ...] | None = None
    logs_cuts: bool = False

    @property
    def padding(self) -> dict[str, Padding]:
        """The static shapes of the labels, which are made only as large as their content."""
        options, limit = self.options, self.limit
        column, mask_size = Padding((limit, 1), -1), options.gt_mask_size
        masks = {"mask_crops": (mask_size, mask_size), **tap_shapes(mask_size)}
        masks |= {f"groundtruth_{key}": shape for key, shape in masks.items()}
        masks["instance_masks"] = (math.prod(options.mask_grid(self.frame)) if options.mask_stride else 0,)
        return {key: Padding((self.masks, *shape)) for key, shape in masks.items()} | {
            "boxes": Padding((limit + self.cut_boxes, 4), -1),
            "gt_classes": column,
            "gt_keypoints": Padding((limit, self.num_keypoints, 3), -1),
            "groundtruth_boxes": Padding((limit, 4), -1),
            "groundtruth_classes": column,
            "groundtruth_is_crowd": Padding((limit, 1)),
            "groundtruth_area": column,
        }

    def with_room_for(self, objects: int, difficult: bool) -> "Labeller":
        """Returns one with less room, if no example has more than that many objects."""
        cut = objects if difficult else max(objects - self.limit, 0)
        return dataclasses.replace(self, cut_boxes=min(cut, self.cut_boxes), masks=min(objects, self.limit))

    def targets(self, composition: Composition[Objects]) -> Example:
        """Returns the feature that copy-paste adds, if any, and the labels of training."""
        own, limit = composition.own, self.limit
        features, paste, layers, ignored = {}, None, [], []

        def trained(scene: Scene[Objects]) -> Placed:
            placed = self._placed(scene)
            if placed.objects.difficult is None:
                return placed
            ignored.append(tf.boolean_mask(placed.objects.boxes, placed.objects.difficult))
            return placed.where(~placed.objects.difficult)

        if composition.pasted:
            pasted = self._fitted_to_masks(
                _random_part(self._placed(composition.pasted), own.seed + PASTED_OBJECTS)
            )
            cover = rasters.cover_of(pasted, oriented(self.frame, own.portrait, self.frame.padded_size))
            features[COVER] = tf.reshape(cover, [math.prod(self.frame.padded_size)])
            paste, layers = Paste(pasted.objects.boxes, cover), [pasted]
        layers.insert(0, self._fitted_to_masks(trained(composition.scene), paste))
        if composition.mixed:
            layers.append(self._fitted_to_masks(trained(composition.mixed)))

        objects = Objects.joined([layer.objects for layer in layers])
        boxes, room = objects.boxes, limit + self.cut_boxes
        if self.logs_cuts:
            boxes = _logged_if_cut(boxes, limit, own.source_id)
        if ignored:
            spare = tf.maximum(limit - tf.size(objects.labels), 0)
            boxes = tf.concat([boxes, tf.fill([spare, 4], -1.0), *ignored], 0)
        boxes = _with_enclosure(boxes, room) if self.cut_boxes else boxes[:room]
        labels = {"boxes": boxes, "gt_classes": _column(objects.labels[:limit])}
        if objects.keypoints is not None:
            labels["gt_keypoints"] = objects.keypoints[:limit]
        if self.options.use_instance_mask:
            # A paste covers the example's own scene alone, but the masks of all layers need one form.
            covers = [paste.cover if paste and number == 0 else None for number in range(len(layers))]
            masks = [
                self._masks(layer.first(limit), own, cover, as_taps=paste is None)
                for layer, cover in zip(layers, covers, strict=True)
            ]
            labels |= {key: tf.concat([each[key] for each in masks], 0)[:limit] for key in masks[0]}
        return features, labels

    def groundtruth(self, objects: Objects, own: Member) -> Tensors:
        objects, source_size = objects.first(self.limit), own.geometry.source_size
        size = source_size if own.original_size is None else own.original_size
        sides = (objects.boxes[:, 2:] - objects.boxes[:, :2]) * tf.cast(size, tf.float32)
        labels = {
            "height": size[0],
            "width": size[1],
            "num_groundtruth_labels": tf.size(objects.labels),
            "groundtruth_boxes": objects.boxes,
            "groundtruth_classes": _column(objects.labels),
            "groundtruth_is_crowd": _column(objects.crowds),
            "groundtruth_area": _column(
                tf.where(objects.areas < 0, tf.reduce_prod(sides, axis=1), objects.areas)
            ),
        }
        if self.options.use_instance_mask:
            ones, unflipped = tf.ones([2]), tf.zeros([2], tf.bool)
            in_fractions = Placement(
                tf.cast(source_size, tf.float32), ones, 0 * ones, unflipped, ones, cuts=False
            )
            taps = pick_taps(Placed.of(objects, in_fractions, None), self.options.gt_mask_size)
            labels |= {f"groundtruth_{key}": value for key, value in taps.items()}
        return labels

    def _placed(self, scene: Scene[Objects]) -> Placed:
        """Returns the scene's objects of which enough is in view."""
        tile = tf.concat([tf.fill(tf.shape(each.labels), n) for n, each in enumerate(scene.annotations)], 0)
        placed = Placed.of(Objects.joined(scene.annotations), scene.placement.take(tile), self.flip_indices)
        if scene.shown is not None:
            return placed.where(placed.large_enough(self.options) & tf.gather(scene.shown, tile))
        may_drop = scene.placement.cuts or self.options.min_box_size
        return placed.where(placed.large_enough(self.options)) if may_drop else placed

    def _fitted_to_masks(self, placed: Placed, paste: Paste | None = None) -> Placed:
        if not self.options.use_instance_mask or not (placed.placement.cuts or paste):
            return placed
        placed = fit_boxes(placed, paste)
        return placed.where(placed.large_enough(self.options))

    def _masks(self, placed: Placed, own: Member, cover: tf.Tensor | None, *, as_taps: bool) -> Tensors:
        options = self.options
        if as_taps and placed.placement.warp is None:
            masks = pick_taps(placed, options.gt_mask_size)
        else:
            masks = {"mask_crops": rasters.box_crops(placed, options.gt_mask_size, cover)}
        if options.mask_stride:
            grid = options.mask_grid(self.frame)
            shape = oriented(self.frame, own.portrait, grid)
            masks["instance_masks"] = rasters.instance_masks(
                placed, options.mask_stride, shape, math.prod(grid), cover
            )
        return masks


def _random_part(placed: Placed, seed: tf.Tensor) -> Placed:
    """Keeps from one to all of the objects, each count being as likely. A crowd is never among them."""
    candidates = tf.where(~placed.objects.crowds)[:, 0]
    draws = tf.random.stateless_uniform([tf.size(candidates) + 1], seed)
    count = 1 + tf.cast(draws[0] * tf.cast(tf.size(candidates), tf.float32), tf.int32)
    return placed.take(tf.gather(candidates, tf.argsort(draws[1:])[:count]))


def _with_enclosure(boxes: tf.Tensor, room: int) -> tf.Tensor:
    """Returns at most `room` boxes. The last one encloses all from there on."""
    rest = boxes[room - 1 :]
    enclosure = tf.concat([tf.reduce_min(rest[:, :2], axis=0), tf.reduce_max(rest[:, 2:], axis=0)], axis=0)
    return tf.concat([boxes[: room - 1], enclosure[None]], axis=0)[: tf.shape(boxes)[0]]


def _logged_if_cut(boxes: tf.Tensor, limit: int, source_id: tf.Tensor) -> tf.Tensor:
    """Returns the boxes, after a line in the log if they are too many."""
    count = tf.shape(boxes)[0]

    def log() -> tf.Tensor:
        kept = f"objects once augmented, and keeps its first {limit} (max_num_instances)."
        with tf.control_dependencies([tf.print("Image", source_id, "has", count, kept)]):
            return tf.identity(boxes)

    return tf.cond(count > limit, log, lambda: boxes)


def _column(values: tf.Tensor) -> tf.Tensor:
    return tf.expand_dims(tf.cast(values, tf.float32), 1)

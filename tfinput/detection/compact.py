"""The host stage: a record to a Sample, through the transforms, to a compact example of bytes and a few numbers."""

import dataclasses

import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.records.decoder import Decoder
from tfinput.detection.sample import Sample
from tfinput.detection.transforms.augment import Draws, transforms_of
from tfinput.detection.transforms.masks import crop_masks
from tfinput.detection.transforms.objects import objects_in_view
from tfinput.pipeline.stacking import Padding, Paddings
from tfinput.tensors import Example, Tensors
from tfinput.tracing import without_autograph

# Objects past max_num_instances keep a box each, up to this many, so that no anchor on them is a negative.
# The last box then encloses all the rest.
MAX_CUT_BOXES = 256


@dataclasses.dataclass(frozen=True)
class Capacity:
    """The static sizes of a compact example. They change its bytes, and never its finished values.

    Attributes:
        canvas: The (height, width) that holds any source that is not shrunk on the host.
        portrait_canvas: The same for portrait images, when they are batched apart.
        cut_boxes: Room for the boxes of objects past max_num_instances.
        masks: Room for masks.
        holds_all: Whether every source is known to fit its canvas.
    """

    canvas: tuple[int, int]
    portrait_canvas: tuple[int, int]
    cut_boxes: int
    masks: int
    holds_all: bool = False

    @classmethod
    def for_any_data(cls, recipe: Recipe) -> "Capacity":
        cut_boxes = MAX_CUT_BOXES if recipe.has_anchors else 0
        return cls(recipe.padded_size, recipe.turned().padded_size, cut_boxes, recipe.max_num_instances)


@dataclasses.dataclass(frozen=True)
class Parser:
    """`targets` asks for what training needs, and `groundtruth` for what evaluation does."""

    recipe: Recipe
    decoder: Decoder
    capacity: Capacity
    training: bool
    targets: bool
    groundtruth: bool

    @without_autograph
    def __call__(self, serialized: tf.Tensor, seed: tf.Tensor) -> Example:
        return self.compact(self.decoder(serialized), seed)

    def compact(self, sample: Sample, seed: tf.Tensor) -> Example:
        """Transforms and packs a decoded sample, which need not come from a record."""
        transform_seed, finish_seed = tf.unstack(tf.random.experimental.stateless_split(seed))
        draws = Draws.of(transform_seed)
        for transform in transforms_of(self.recipe if self.training else self.recipe.unaugmented()):
            sample = transform(sample, draws)
        labels = (self._targets(sample) if self.targets else {}) | (
            self._groundtruth(sample) if self.groundtruth else {}
        )
        return self._features(sample) | {"seed": tf.bitcast(finish_seed[0], tf.int32)}, labels

    def padding(self) -> Paddings:
        """Returns the static shapes of the tensors that a call leaves as large as their content."""
        limit, mask_size = self.recipe.max_num_instances, self.recipe.gt_mask_size
        column, masks = Padding((limit, 1), -1), Padding((self.capacity.masks, mask_size, mask_size))
        return {} if self.recipe.group_by_orientation else {"canvas": Padding((*self.capacity.canvas, 3))}, {
            "boxes": Padding((limit + self.capacity.cut_boxes, 4), -1),
            "gt_classes": column,
            "mask_crops": masks,
            "groundtruth_boxes": Padding((limit, 4), -1),
            "groundtruth_classes": column,
            "groundtruth_is_crowd": Padding((limit, 1)),
            "groundtruth_area": column,
            "groundtruth_mask_crops": masks,
        }

    def _features(self, sample: Sample) -> Tensors:
        """What is pending goes along, so that `finish` need not know the mode."""
        recipe, capacity, geometry = self.recipe, self.capacity, sample.geometry
        turns = recipe.group_by_orientation
        canvas = (
            geometry.oriented(capacity.canvas, capacity.portrait_canvas)
            if turns
            else tf.constant(capacity.canvas)
        )
        features = (
            _as_decoded(sample)
            if capacity.holds_all
            else tf.cond(
                tf.reduce_all(geometry.source_size <= canvas),
                lambda: _as_decoded(sample),
                lambda: _shrunk(sample),
            )
        )
        pixels = tf.ensure_shape(features["canvas"], [None, None, 3])
        # Stacking pads to one shape, and turned batches have two.
        features["canvas"] = _on_canvas(pixels, canvas) if turns else pixels
        if recipe.scale_range != (1.0, 1.0):
            features["crop_offset"] = tf.cast(geometry.offset, tf.float32)
        if recipe.visualize_images_summary and not self.training:
            features["stretch_from"] = features["geometry"][0]
        return features | {
            "source_ids": sample.source_id,
            "image_info": geometry.image_info(sample.original_size),
        }

    def _targets(self, sample: Sample) -> Tensors:
        recipe, limit = self.recipe, self.recipe.max_num_instances
        if recipe.skip_crowd_during_training and self.decoder.keeps_crowds:
            sample = sample.replace(objects=sample.objects.where(~sample.objects.crowds))
        objects, masks = objects_in_view(
            sample, recipe.gt_mask_size if recipe.use_instance_mask else None, limit
        )
        room = limit + self.capacity.cut_boxes
        boxes = _with_enclosure(objects.boxes, room) if self.capacity.cut_boxes else objects.boxes[:room]
        labels = {
            "num_boxes": tf.shape(boxes)[0],
            "boxes": boxes,
            "gt_classes": _column(objects.labels[:limit]),
        }
        return labels if masks is None else labels | {"mask_crops": masks}

    def _groundtruth(self, sample: Sample) -> Tensors:
        objects = sample.objects.first(self.recipe.max_num_instances)
        size = sample.geometry.source_size if sample.original_size is None else sample.original_size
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
        if self.recipe.use_instance_mask:
            crops = crop_masks(sample.replace(objects=objects), objects.boxes, self.recipe.gt_mask_size)
            labels["groundtruth_mask_crops"] = crops
        return labels


def _as_decoded(sample: Sample) -> Tensors:
    colour = {} if sample.colour is None else {"colour": sample.colour}
    return {"canvas": sample.image, "geometry": sample.geometry.packed(), **colour}


def _shrunk(sample: Sample) -> Tensors:
    """Resizes and crops an image that exceeds the canvas. Its flip and its colour stay pending."""
    geometry, view = sample.geometry, sample.geometry.view_size
    start = tf.where(geometry.flip, geometry.scaled_size - geometry.offset - view, geometry.offset)
    resized = tf.slice(
        tf.image.resize(sample.image, geometry.scaled_size), [start[0], start[1], 0], [view[0], view[1], 3]
    )
    # Bilinear weights average noise down to 2/3 of its strength. These pixels are already averaged.
    colour = None if sample.colour is None else sample.colour * [1.0, 1.0, 1.0, 2 / 3]
    only_flipped = geometry.identity(view)._replace(flip=geometry.flip)
    return _as_decoded(
        sample.replace(image=tf.cast(resized + 0.5, tf.uint8), geometry=only_flipped, colour=colour)
    )


def _on_canvas(pixels: tf.Tensor, canvas: tf.Tensor) -> tf.Tensor:
    """Pads [h, w, 3] below and to the right, to the (height, width) `canvas`."""
    size = tf.shape(pixels)[:2]
    spare = (canvas - size) * [1, 3]
    # Padding rows of bytes is many times faster than padding pixels of three.
    rows = tf.pad(tf.reshape(pixels, [size[0], -1]), [[0, spare[0]], [0, spare[1]]])
    return tf.reshape(rows, [canvas[0], canvas[1], 3])


def _with_enclosure(boxes: tf.Tensor, room: int) -> tf.Tensor:
    """Returns at most `room` boxes. The last one encloses all from there on."""
    rest = boxes[room - 1 :]
    enclosure = tf.concat([tf.reduce_min(rest[:, :2], axis=0), tf.reduce_max(rest[:, 2:], axis=0)], axis=0)
    return tf.concat([boxes[: room - 1], enclosure[None]], axis=0)[: tf.shape(boxes)[0]]


def _column(values: tf.Tensor) -> tf.Tensor:
    return tf.expand_dims(tf.cast(values, tf.float32), 1)

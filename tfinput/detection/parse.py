"""The host stage: one record to one compact example, of bytes and a few numbers."""

import dataclasses

import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.records import decoding
from tfinput.detection.records.decoding import Objects, Record
from tfinput.detection.transforms import geometry as transform
from tfinput.detection.transforms.geometry import Transform
from tfinput.detection.transforms.masks import crop_masks
from tfinput.pipeline.task import Example, Padding, Tensors
from tfinput.tracing import without_autograph

# Objects past max_num_instances keep a box each, up to this many. The last box then encloses all the rest.
MAX_CUT_BOXES = 256


@dataclasses.dataclass(frozen=True)
class Layout:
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
    def for_any_data(cls, recipe: Recipe) -> "Layout":
        return cls(recipe.padded_size, recipe.turned().padded_size, MAX_CUT_BOXES, recipe.max_num_instances)


@dataclasses.dataclass(frozen=True)
class Parser:
    """`targets` asks for what training needs, and `groundtruth` for what evaluation does.

    `logs_cuts` logs each image with too many objects, for when they cannot be counted beforehand.
    `converted` says that manifests list all the records, which were checked as they were written.
    """

    recipe: Recipe
    layout: Layout
    num_classes: int | None
    targets: bool
    groundtruth: bool
    logs_cuts: bool = False
    tfds: bool = False
    converted: bool = False

    @without_autograph
    def __call__(self, serialized: tf.Tensor, seed: tf.Tensor) -> Example:
        recipe = self.recipe
        record = self._read_converted(serialized) if self.converted else self._read_checked(serialized)
        image = decoding.decode_image(record.encoded)
        size = tf.shape(image)[:2]
        turned = size[0] > size[1] if recipe.group_by_orientation else False

        def oriented(landscape: tuple[int, int], portrait: tuple[int, int]) -> tf.Tensor:
            return (
                tf.where(turned, portrait, landscape)
                if recipe.group_by_orientation
                else tf.constant(landscape)
            )

        transform_seed, finish_seed = tf.unstack(tf.random.experimental.stateless_split(seed))
        chosen = transform.draw(
            recipe, size, oriented(recipe.image_size, recipe.image_size[::-1]), transform_seed
        )
        canvas = oriented(self.layout.canvas, self.layout.portrait_canvas)
        features = {
            "source_ids": decoding.source_id(record, recipe.regenerate_source_id),
            "image_info": chosen.image_info(),
            "seed": tf.bitcast(finish_seed[0], tf.int32),
            **_pixels(image, chosen, None if self.layout.holds_all else canvas),
        }
        if recipe.group_by_orientation:  # Stacking pads to one shape, and these have two.
            features["canvas"] = _on_canvas(features["canvas"], canvas)
        if recipe.scale_range != (1.0, 1.0):
            features["crop_offset"] = tf.cast(chosen.offset, tf.float32)
        labels = self._targets(record.objects, chosen) if self.targets else {}
        if self.groundtruth:
            labels |= self._groundtruth(record.objects, chosen)
        return features, labels

    def padding(self) -> dict[str, Padding]:
        """Returns the static shapes of the tensors that a call leaves as large as their content."""
        limit, mask_size = self.recipe.max_num_instances, self.recipe.gt_mask_size
        column, masks = Padding((limit, 1), -1), Padding((self.layout.masks, mask_size, mask_size))
        return {
            **({} if self.recipe.group_by_orientation else {"canvas": Padding((*self.layout.canvas, 3))}),
            "boxes": Padding((limit + self.layout.cut_boxes, 4), -1),
            "gt_classes": column,
            "mask_crops": masks,
            "groundtruth_boxes": Padding((limit, 4), -1),
            "groundtruth_classes": column,
            "groundtruth_is_crowd": Padding((limit, 1)),
            "groundtruth_area": column,
            "groundtruth_mask_crops": masks,
        }

    @without_autograph
    def read(self, serialized: tf.Tensor) -> Record:
        """Returns the record, whose `problem` says if it cannot be used with this recipe."""
        record = decoding.read_record(serialized, masks=self._reads_masks, tfds=self.tfds)
        if not (self.targets or self.groundtruth):
            return record
        objects = self._wanted(record.objects)
        problem = decoding.object_problem(objects, self.num_classes, self._reads_masks)
        return record._replace(
            objects=objects, problem=tf.where(tf.equal(record.problem, ""), problem, record.problem)
        )

    @property
    def _reads_masks(self) -> bool:
        return self.recipe.use_instance_mask and (self.targets or self.groundtruth)

    def _read_checked(self, serialized: tf.Tensor) -> Record:
        record = self.read(serialized)
        checks = [
            tf.debugging.Assert(tf.equal(record.problem, ""), ["Image", record.source_id, record.problem])
        ]
        if self.logs_cuts and (self.targets or self.groundtruth):
            checks.append(_log_cut(record, self.recipe.max_num_instances))
        with tf.control_dependencies(checks):
            return record._replace(encoded=tf.identity(record.encoded))

    def _read_converted(self, serialized: tf.Tensor) -> Record:
        record = decoding.read_converted(serialized, masks=self._reads_masks)
        return record._replace(objects=self._wanted(record.objects))

    def _wanted(self, objects: Objects) -> Objects:
        if self.recipe.skip_crowd_during_training and not self.groundtruth:
            objects = objects.where(~objects.crowds)
        return objects if self.recipe.use_category else objects._replace(labels=tf.minimum(objects.labels, 1))

    def _targets(self, objects: Objects, chosen: Transform) -> Tensors:
        recipe, limit = self.recipe, self.recipe.max_num_instances
        if recipe.skip_crowd_during_training and self.groundtruth:
            objects = objects.where(~objects.crowds)
        objects = objects._replace(boxes=chosen.apply_to_boxes(objects.boxes))
        if recipe.jitters_scale:
            objects, masks = self._in_view(objects, chosen)
        else:
            masks = self._masks(objects.first(limit), chosen)
        room = limit + self.layout.cut_boxes
        boxes = _with_enclosure(objects.boxes, room) if self.layout.cut_boxes else objects.boxes[:room]
        labels = {
            "num_boxes": tf.shape(boxes)[0],
            "boxes": boxes,
            "gt_classes": _column(objects.labels[:limit]),
        }
        return labels if masks is None else labels | {"mask_crops": masks}

    def _in_view(self, objects: Objects, chosen: Transform) -> tuple[Objects, tf.Tensor | None]:
        """Clips objects to the view, and drops those of which it shows nothing."""
        clipped = chosen.clip(objects.boxes)
        shown = tf.reduce_all(clipped[:, 2:] > clipped[:, :2], axis=1)
        whole = tf.boolean_mask(tf.reduce_all(tf.equal(clipped, objects.boxes), axis=1), shown)
        objects = objects._replace(boxes=clipped).where(shown)
        masks = self._masks(objects, chosen)
        if masks is None:
            return objects, None
        kept = tf.where(whole | (tf.reduce_max(masks, axis=[1, 2]) > 0))[:, 0]
        return objects.take(kept), tf.gather(masks, kept[: self.recipe.max_num_instances])

    def _masks(self, objects: Objects, chosen: Transform) -> tf.Tensor | None:
        """Crops the masks of objects whose boxes are in pixels of the view."""
        if not self.recipe.use_instance_mask:
            return None
        windows = chosen.source_windows(objects.boxes, exact=self.recipe.jitters_scale)
        return crop_masks(objects, windows, chosen, self.recipe.gt_mask_size, all_tiles=self.converted)

    def _groundtruth(self, objects: Objects, chosen: Transform) -> Tensors:
        objects = objects.first(self.recipe.max_num_instances)
        sides = (objects.boxes[:, 2:] - objects.boxes[:, :2]) * tf.cast(chosen.source_size, tf.float32)
        areas = tf.where(objects.areas < 0, tf.reduce_prod(sides, axis=1), objects.areas)
        labels = {
            "height": chosen.source_size[0],
            "width": chosen.source_size[1],
            "num_groundtruth_labels": tf.size(objects.labels),
            "groundtruth_boxes": objects.boxes,
            "groundtruth_classes": _column(objects.labels),
            "groundtruth_is_crowd": _column(objects.crowds),
            "groundtruth_area": _column(areas),
        }
        if self.recipe.use_instance_mask:
            labels["groundtruth_mask_crops"] = crop_masks(
                objects, objects.boxes, chosen, self.recipe.gt_mask_size, all_tiles=self.converted
            )
        return labels


def _log_cut(record: Record, limit: int) -> tf.Tensor:
    count = tf.size(record.objects.labels)

    def log() -> tf.Tensor:
        text = (
            f"objects, and keeps its first {limit} (max_num_instances). `tfinput inspect` counts such images."
        )
        with tf.control_dependencies([tf.print("Image", record.source_id, "has", count, text)]):
            return tf.identity(count)

    return tf.cond(count > limit, log, lambda: count)


def _pixels(image: tf.Tensor, chosen: Transform, canvas: tf.Tensor | None) -> Tensors:
    """Returns the image, shrunk if it exceeds a `canvas`, with the `geometry` that takes it to the output.

    `geometry` is int32 [5, 2]: source size, flip, scaled size, offset and view size, each as (y, x).
    """
    flip = tf.cast(chosen.flip, tf.int32)

    def as_it_is() -> tuple[tf.Tensor, ...]:
        return (
            image,
            tf.stack([chosen.source_size, flip, chosen.scaled_size, chosen.offset, chosen.view_size]),
            chosen.colour,
        )

    def shrunk() -> tuple[tf.Tensor, ...]:
        view = chosen.view_size
        start = tf.where(chosen.flip, chosen.scaled_size - chosen.offset - view, chosen.offset)
        resized = tf.slice(
            tf.image.resize(image, chosen.scaled_size), [start[0], start[1], 0], [view[0], view[1], 3]
        )
        # Bilinear weights average noise down to 2/3 of its strength. These pixels are already averaged.
        colour = chosen.colour * [1.0, 1.0, 1.0, 2 / 3]
        return tf.cast(resized + 0.5, tf.uint8), tf.stack([view, flip, view, [0, 0], view]), colour

    pixels, geometry, colour = (
        as_it_is()
        if canvas is None
        else tf.cond(tf.reduce_all(chosen.source_size <= canvas), as_it_is, shrunk)
    )
    return {"canvas": tf.ensure_shape(pixels, [None, None, 3]), "geometry": geometry, "colour": colour}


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

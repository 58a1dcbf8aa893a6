"""A user's own transform: the sample that it gets, and the checks on what it gives back."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from tfinput.detection.objects.objects import Objects
from tfinput.detection.objects.options import ObjectOptions
from tfinput.detection.objects.patches import encode_patches, whole_masks
from tfinput.detection.records import faults
from tfinput.detection.records.decoding import first_problem
from tfinput.image.hook import ImageSample, transformed
from tfinput.image.sample import LazyImage
from tfinput.tensors import Tensors


@dataclasses.dataclass(frozen=True)
class Sample(ImageSample):
    """One decoded training example with n objects, as `tfinput.load(config, transform=f)` passes it to `f`.

    Attributes:
        image: uint8 [h, w, 3], RGB.
        boxes: float32 [n, 4], (y1, x1, y2, x2) in pixels of `image`.
        classes: int64 [n].
        crowds: bool [n].
        masks: uint8 [n, h, w], 0 or 1. None without `use_instance_mask`.
        keypoints: float32 [n, K, 3], (y, x, visibility) in pixels. None without `use_keypoints`.
    """

    boxes: tf.Tensor
    classes: tf.Tensor
    crowds: tf.Tensor
    masks: tf.Tensor | None = None
    keypoints: tf.Tensor | None = None


Transform = Callable[[Sample, tf.Tensor], Sample]


@dataclasses.dataclass(frozen=True)
class Hook:
    """Calls the user's `function` on a record, and turns its result into an image and objects again.

    Under `marks_difficult`, no anchor on a crowd that it returns is a negative.
    """

    function: Transform
    options: ObjectOptions
    num_classes: int
    marks_difficult: bool

    def __call__(
        self, image: LazyImage, objects: Objects, seed: tf.Tensor
    ) -> tuple[LazyImage, Objects, tf.Tensor]:
        """Also returns what is wrong with the result, or an empty string."""
        given, with_masks = _as_fields(image, objects), self.options.use_instance_mask
        costly = {"masks": lambda: whole_masks(objects, image.size)} if with_masks else {}
        fields = transformed(self.function, Sample, given, seed, costly)
        if (masks := fields.get("masks")) is not None:
            fields["masks"] = masks >= 0.5 if masks.dtype.is_floating else tf.cast(masks, tf.bool)
            given["masks"] = tf.zeros([tf.size(objects.labels), *tf.unstack(0 * image.size)], tf.uint8)
        fields = {name: tf.cast(fields[name], given[name].dtype) for name in given}
        shapes = {name: tf.shape(value) for name, value in fields.items()}
        if with_masks:
            shapes.setdefault("masks", tf.concat([tf.shape(objects.labels), image.size], 0))
        problem = _disagreement(fields, shapes, given, self.num_classes)

        fields = {name: _shaped(fields[name], given[name]) for name in given}
        result = _as_objects(fields)
        if with_masks and "masks" not in fields:
            result = result._replace(
                masks=objects.masks, mask_origins=objects.mask_origins, mask_sizes=objects.mask_sizes
            )
        result = faults.mend(result._replace(difficult=result.crowds) if self.marks_difficult else result)
        return (
            image.with_pixels(fields["image"]),
            result.without_true_crowds() if self.options.skips_crowds else result,
            problem,
        )


def _as_fields(image: LazyImage, objects: Objects) -> Tensors:
    sides = tf.cast(image.size, tf.float32)
    fields = {
        "image": image.pixels,
        "boxes": objects.boxes * tf.tile(sides, [2]),
        "classes": objects.labels,
        "crowds": objects.crowds,
    }
    if objects.keypoints is not None:
        fields["keypoints"] = objects.keypoints * tf.concat([sides, [1.0]], 0)
    return fields


def _shaped(value: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """An empty list stands for no objects, whatever its shape."""
    if value.shape.rank is None:
        value = tf.cond(tf.size(value) > 0, lambda: value, lambda: like[:0])
    return tf.ensure_shape(value, like.shape)


def _disagreement(fields: Tensors, shapes: Tensors, given: Tensors, num_classes: int) -> tf.Tensor:
    size, count = tf.concat([shapes["image"], [0, 0]], 0)[:2], tf.concat([shapes["boxes"], [0]], 0)[:1]

    def differs(name: str, *parts: tf.Tensor | list[int]) -> tf.Tensor:
        shape, wanted = shapes[name], tf.concat(parts, 0)
        padded = tf.concat([shape, -tf.ones_like(wanted)], 0)[: tf.size(wanted)]
        wrong = tf.not_equal(tf.size(shape), tf.size(wanted)) | tf.reduce_any(tf.not_equal(padded, wanted))
        return wrong & (tf.reduce_prod(shape) + tf.reduce_prod(wanted) > 0)

    wrong = [differs("image", size, [3]), tf.equal(tf.size(fields["image"]), 0), differs("boxes", count, [4])]
    wrong += [differs(name, count) for name in ("classes", "crowds")]
    if "masks" in shapes:
        wrong.append(differs("masks", count, size))
    if "keypoints" in fields:
        wrong.append(differs("keypoints", count, given["keypoints"].shape[1:].as_list()))
    listed = ", ".join(f"{name} {{}}" for name in shapes)
    advice = "Each needs a row for every box, and masks the size of the image."
    classes, places = fields["classes"], [fields[name] for name in ("boxes", "keypoints") if name in fields]
    return first_problem(
        (
            tf.reduce_any(wrong),
            tf.strings.format(
                f"transform returned fields whose shapes disagree: {listed}. {advice}",
                list(shapes.values()),
            ),
        ),
        (
            tf.reduce_any((classes < 0) | (classes >= num_classes)),
            f"transform returned classes that are negative or not below num_classes ({num_classes}).",
        ),
        (
            ~tf.reduce_all([tf.reduce_all(tf.math.is_finite(each)) for each in places]),
            "transform returned boxes or keypoints that are not finite.",
        ),
    )


def _as_objects(fields: Tensors) -> Objects:
    sides, classes = tf.cast(tf.shape(fields["image"])[:2], tf.float32), fields["classes"]
    masks, origins = tf.fill(tf.shape(classes), ""), tf.zeros([tf.size(classes), 2], tf.int64)
    if "masks" in fields:
        masks, origins = encode_patches(fields["masks"])
    keypoints = fields.get("keypoints")
    if keypoints is not None:
        keypoints /= tf.concat([sides, [1.0]], 0)
        inside = tf.reduce_all(tf.abs(keypoints[..., :2] - 0.5) <= 0.5 + 1e-6, axis=2, keepdims=True)
        keypoints = tf.where(inside, keypoints, 0.0)
    boxes, areas = fields["boxes"] / tf.tile(sides, [2]), tf.fill(tf.shape(classes), -1.0)
    return Objects(boxes, classes, fields["crowds"], areas, masks, origins, keypoints)

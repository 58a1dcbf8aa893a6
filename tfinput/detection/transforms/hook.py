"""A user's own transform: the sample that it gets, and the checks on what it gives back."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.geometry import Geometry
from tfinput.detection.records import faults
from tfinput.detection.records.decoding import first_problem
from tfinput.detection.sample import LazySample, Objects
from tfinput.detection.transforms import tiles
from tfinput.errors import ConfigError, nearest_hint
from tfinput.tensors import Tensors
from tfinput.tracing import with_autograph, without_autograph


@dataclasses.dataclass(frozen=True)
class Sample:
    """One decoded training example with n objects, as `tfinput.load(config, transform=f)` passes it to `f`.

    Attributes:
        image: uint8 [h, w, 3], RGB.
        boxes: float32 [n, 4], (y1, x1, y2, x2) in pixels of `image`.
        classes: int64 [n].
        crowds: bool [n].
        masks: uint8 [n, h, w], 0 or 1. None without `use_instance_mask`.
        keypoints: float32 [n, K, 3], (y, x, visibility) in pixels. None without `use_keypoints`.
    """

    image: tf.Tensor
    boxes: tf.Tensor
    classes: tf.Tensor
    crowds: tf.Tensor
    masks: tf.Tensor | None = None
    keypoints: tf.Tensor | None = None

    def replace(self, **fields: Any) -> "Sample":
        """Returns a copy with other values for these fields."""
        for name in fields.keys() - vars(self).keys():
            raise ConfigError(f"A Sample has no field {name!r}. {nearest_hint(name, vars(self))}")
        return dataclasses.replace(self, **fields)


@dataclasses.dataclass(frozen=True)
class Hook:
    """Decodes all the masks for the user's `function`, and turns its result into a lazy sample again."""

    function: Callable[[Sample, tf.Tensor], Sample]
    recipe: Recipe
    num_classes: int

    def __call__(self, sample: LazySample, seed: tf.Tensor) -> LazySample:
        fields, problem = self._run(sample, seed)
        with tf.control_dependencies([tf.debugging.Assert(tf.equal(problem, ""), [problem])]):
            fields = tf.nest.map_structure(tf.identity, fields)
        size, objects = tf.shape(fields["image"])[:2], faults.mend(_as_objects(fields))
        if self.recipe.skip_crowd_during_training:
            objects = objects.where(~objects.crowds)
        original_size = sample.original_size
        if original_size is not None:
            original_size = tf.where(
                tf.reduce_all(tf.equal(size, sample.geometry.source_size)), original_size, size
            )
        # The plan has put the record in a batch of its own orientation.
        geometry = Geometry.identity(size)._replace(portrait=sample.geometry.is_portrait)
        return sample.replace(
            image=fields["image"],
            objects=objects,
            geometry=geometry,
            original_size=original_size,
            masks_are_tiles=True,
        )

    def problem(self, sample: LazySample, seed: tf.Tensor) -> tf.Tensor:
        """Returns what is wrong with the function's result, or an empty string."""
        return self._run(sample, seed)[1]

    def _run(self, sample: LazySample, seed: tf.Tensor) -> tuple[Tensors, tf.Tensor]:
        given = _as_fields(sample, self.recipe.use_instance_mask)
        complaints: list[str] = []

        def call(fields: Tensors, own_seed: tf.Tensor) -> Any:
            return _fields_of(self.function(Sample(**fields), own_seed), given, complaints)

        # Our own draws use the first two of these seeds.
        fields = with_autograph(call)(given, tf.random.experimental.stateless_split(seed, 3)[2])
        if complaints:
            raise ConfigError(f"transform {complaints[0]}")
        # A result of tf.numpy_function has no static shape, not even a rank.
        problem = _disagreement(fields, given, self.num_classes)
        return {name: _shaped(fields[name], given[name]) for name in given}, problem


def _as_fields(sample: LazySample, with_masks: bool) -> Tensors:
    objects, size = sample.objects, sample.geometry.source_size
    sides = tf.cast(size, tf.float32)
    fields = {
        "image": sample.image,
        "boxes": objects.boxes * tf.tile(sides, [2]),
        "classes": objects.labels,
        "crowds": objects.crowds,
    }
    if with_masks:
        fields["masks"] = tiles.whole_masks(objects, size)
    if objects.keypoints is not None:
        fields["keypoints"] = objects.keypoints * tf.concat([sides, [1.0]], 0)
    return fields


@without_autograph
def _fields_of(result: Any, given: Tensors, complaints: list[str]) -> Tensors:
    """Returns the result's tensors in our dtypes. It raises nothing, which AutoGraph would wrap, but complains."""
    if not isinstance(result, Sample):
        complaints.append(
            f"must return a tfinput.Sample, as sample.replace(...) does, not {type(result).__name__}."
        )
        return given
    fields = {}
    for name, value in vars(result).items():
        if (value is None) != (name not in given):
            complaints.append(
                f"returned no {name}."
                if value is None
                else f"returned {name}, which the config does not use."
            )
        elif value is not None:
            value, wanted = tf.convert_to_tensor(value), given[name]
            if name == "image" and value.dtype != tf.uint8:
                complaints.append(
                    f"returned an image of {value.dtype.name}. Round it to 0..255, and cast it to uint8."
                )
            if not value.shape.is_compatible_with(wanted.shape):
                complaints.append(
                    f"returned {name} of shape {value.shape}, and must keep the form {wanted.shape}."
                )
            if name == "masks":
                value = value >= 0.5 if value.dtype.is_floating else tf.cast(value, tf.bool)
            fields[name] = tf.cast(value, wanted.dtype)
    return fields


def _shaped(value: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """An empty list stands for no objects, whatever its shape."""
    if value.shape.rank is None:
        value = tf.cond(tf.size(value) > 0, lambda: value, lambda: like[:0])
    return tf.ensure_shape(value, like.shape)


def _disagreement(fields: Tensors, given: Tensors, num_classes: int) -> tf.Tensor:
    shapes = {name: tf.shape(value) for name, value in fields.items()}
    size, count = tf.concat([shapes["image"], [0, 0]], 0)[:2], tf.concat([shapes["boxes"], [0]], 0)[:1]

    def differs(name: str, *parts: Any) -> tf.Tensor:
        shape, wanted = shapes[name], tf.concat(parts, 0)
        padded = tf.concat([shape, -tf.ones_like(wanted)], 0)[: tf.size(wanted)]
        wrong = tf.not_equal(tf.size(shape), tf.size(wanted)) | tf.reduce_any(tf.not_equal(padded, wanted))
        return wrong & (tf.size(fields[name]) + tf.reduce_prod(wanted) > 0)

    wrong = [differs("image", size, [3]), tf.equal(tf.size(fields["image"]), 0), differs("boxes", count, [4])]
    wrong += [differs(name, count) for name in ("classes", "crowds")]
    if "masks" in fields:
        wrong.append(differs("masks", count, size))
    if "keypoints" in fields:
        wrong.append(differs("keypoints", count, given["keypoints"].shape[1:].as_list()))
    listed = ", ".join(f"{name} {{}}" for name in given)
    advice = "Each needs a row for every box, and masks the size of the image."
    classes, places = fields["classes"], [fields[name] for name in ("boxes", "keypoints") if name in fields]
    return first_problem(
        (
            tf.reduce_any(wrong),
            tf.strings.format(
                f"transform returned fields whose shapes disagree: {listed}. {advice}",
                [shapes[name] for name in given],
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
        masks, origins = tiles.encode(fields["masks"])
    keypoints = fields.get("keypoints")
    if keypoints is not None:
        keypoints /= tf.concat([sides, [1.0]], 0)
        inside = tf.reduce_all(tf.abs(keypoints[..., :2] - 0.5) <= 0.5 + 1e-6, axis=2, keepdims=True)
        keypoints = tf.where(inside, keypoints, 0.0)
    boxes, areas = fields["boxes"] / tf.tile(sides, [2]), tf.fill(tf.shape(classes), -1.0)
    return Objects(boxes, classes, fields["crowds"], areas, masks, origins, keypoints)

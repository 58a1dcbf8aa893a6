"""What can be wrong with another converter's record that still lets it load, and how each is mended."""

from enum import Enum

import tensorflow as tf

from tfinput.detection.objects.objects import Objects
from tfinput.detection.records import decoding
from tfinput.image.files.decoding import is_png, png_size
from tfinput.sources.tfrecord import schema
from tfinput.tensors import Tensors

# A box that passes the edge by less than this fraction has only been rounded, and stays as it is.
_ROUNDING = 1e-6
_FLAGS = ("image/object/difficult", "image/object/group_of")


class Fault(Enum):
    """What is counted, and what comes of it."""

    LABEL_ZERO = (
        "Objects with label 0, which is the background",
        "They are not trained as a class. If the labels count from 0, set label_offset: 1.",
    )
    INVERTED_BOX = "Inverted boxes, whose minimum is above their maximum", "They are left out."
    EMPTY_BOX = "Boxes with no area", "They are left out."
    BOX_OUTSIDE = "Boxes wholly outside their image", "They are left out."
    BOX_CLIPPED = "Boxes more than a pixel past the edge", "They are clipped."
    MASK_SIZE = (
        "Masks of another size than their image",
        "Each is stretched over the whole image, which is wrong if it was cut to its box or turned.",
    )
    IMAGE_SIZE = (
        f"Images whose size is not their record's {schema.HEIGHT} and {schema.WIDTH}",
        "Their boxes miss the objects if the image was cropped or turned after it was labelled.",
    )
    FLAGGED = (
        "Objects marked difficult or group_of",
        f"They are trained and scored as ordinary objects. Only {schema.IS_CROWD} makes a crowd of one.",
    )

    def __init__(self, title: str, outcome: str) -> None:
        self.title, self.outcome = title, outcome


def mend(objects: Objects) -> Objects:
    """Clips the boxes to the image, and leaves out those that then have no area, as the converter does."""
    clipped = tf.clip_by_value(objects.boxes, 0.0, 1.0)
    boxes = tf.where(tf.abs(clipped - objects.boxes) > _ROUNDING, clipped, objects.boxes)
    return objects._replace(boxes=boxes).where(_has_area(clipped))


def count_faults(record: decoding.Record, size: tf.Tensor, extras: Tensors) -> tf.Tensor:
    """Returns int64 [len(Fault)]. `size` is the image's true (height, width), and `extras` are `read_extras`'."""
    objects, boxes = record.objects, record.objects.boxes
    clipped = tf.clip_by_value(boxes, 0.0, 1.0)
    inverted = tf.reduce_any(boxes[:, 2:] < boxes[:, :2], axis=1)
    excess = tf.abs(clipped - boxes) * tf.cast(tf.tile(size, [2]), tf.float32)
    masks = tf.boolean_mask(extras[schema.MASK], is_png(extras[schema.MASK]))
    mask_sizes = png_size(masks)
    stated = tf.cast(
        tf.concat([extras[schema.HEIGHT][:1], extras[schema.WIDTH][:1], [0, 0]], 0)[:2], tf.int32
    )
    cases = {
        Fault.LABEL_ZERO: tf.equal(objects.labels, 0),
        Fault.INVERTED_BOX: inverted,
        Fault.EMPTY_BOX: ~inverted & ~_has_area(boxes),
        Fault.BOX_OUTSIDE: _has_area(boxes) & ~_has_area(clipped),
        Fault.BOX_CLIPPED: _has_area(clipped) & tf.reduce_any(excess > 1, axis=1),
        Fault.MASK_SIZE: tf.reduce_any(tf.not_equal(mask_sizes, size), axis=1),
        Fault.IMAGE_SIZE: tf.reduce_all(stated > 0) & tf.reduce_any(tf.not_equal(stated, size)),
        Fault.FLAGGED: tf.concat([extras[key] for key in _FLAGS], 0) > 0,
    }
    return tf.stack([tf.math.count_nonzero(cases[fault]) for fault in Fault])


def read_extras(serialized: tf.Tensor) -> Tensors:
    """Returns the lists that loading can do without. It fails where a converter gave one another type."""
    features = {key: decoding.list_of(tf.int64) for key in (schema.HEIGHT, schema.WIDTH, *_FLAGS)}
    features |= {key: decoding.list_of(tf.string) for key in (schema.MASK, schema.CLASS_TEXT)}
    return tf.io.parse_single_example(serialized, features)


def named_labels(record: decoding.Record, extras: Tensors) -> tf.Tensor:
    """Returns the distinct "LABEL NAME" strings of a record, or none unless it names every object."""
    labels, names = record.objects.labels, extras[schema.CLASS_TEXT]
    count = tf.where(tf.equal(tf.size(labels), tf.size(names)), tf.size(labels), 0)
    return tf.unique(tf.strings.join([tf.strings.as_string(labels[:count]), names[:count]], " ")).y


def _has_area(boxes: tf.Tensor) -> tf.Tensor:
    return tf.reduce_all(boxes[:, 2:] > boxes[:, :2], axis=1)

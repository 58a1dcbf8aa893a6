"""A user's own transform: the sample that it gets, and the checks on what it gives back."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from tfinput.image.hook import ImageSample, transformed
from tfinput.image.sample import LazyImage


@dataclasses.dataclass(frozen=True)
class Sample(ImageSample):
    """One decoded training example, as `tfinput.load(config, transform=f)` passes it to `f`.

    Attributes:
        image: uint8 [h, w, 3], RGB.
        label: An int32 scalar, or float32 [C] of 0 and 1 if an image may have several.
    """

    label: tf.Tensor


Transform = Callable[[Sample, tf.Tensor], Sample]


def hooked(
    transform: Transform, image: LazyImage, label: tf.Tensor, seed: tf.Tensor, num_classes: int
) -> tuple[LazyImage, tf.Tensor, tf.Tensor]:
    """Returns the image and the label after `transform`, and what is wrong with them or an empty string."""
    fields = transformed(transform, Sample, {"image": image.decoded(), "label": label}, seed, {})
    pixels, new = fields["image"], tf.cast(fields["label"], tf.float64)
    shape = tf.concat([tf.shape(pixels), [0, 0, 0]], 0)
    is_image = tf.equal(tf.rank(pixels), 3) & tf.equal(shape[2], 3) & (tf.size(pixels) > 0)
    if label.dtype.is_floating:
        fits, wanted = (new >= 0) & (new <= 1), f"{num_classes} values from 0 to 1"
    else:
        fits = (new >= 0) & (new < num_classes) & tf.equal(new, tf.round(new))
        wanted = f"a whole number from 0 to {num_classes - 1}"
    is_label = tf.reduce_all(fits) & tf.equal(tf.size(new), tf.size(label))
    problem = tf.where(
        is_image,
        tf.where(is_label, "", f"transform returned a label that is not {wanted}."),
        tf.strings.format("transform returned an image of shape {}, and not [h, w, 3].", tf.shape(pixels)),
    )
    pixels, new = tf.ensure_shape(pixels, [None, None, 3]), tf.reshape(new, label.shape)
    return image.with_pixels(pixels), tf.cast(new, label.dtype), problem

"""A user's own transform: the sample that it gets, and the checks on what it gives back."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from tfinput.errors import ConfigError
from tfinput.image.hook import ImageSample, transformed
from tfinput.image.label_map import IGNORED, LabelMap
from tfinput.image.sample import LazyImage


@dataclasses.dataclass(frozen=True)
class SegmentationSample(ImageSample):
    """One decoded training example: `image` is uint8 [h, w, 3], and `segmentation` int32 [h, w], -1 where ignored."""

    segmentation: tf.Tensor


@dataclasses.dataclass(frozen=True)
class Hook:
    function: Callable[[SegmentationSample, tf.Tensor], SegmentationSample]
    num_classes: int

    def __call__(
        self, image: LazyImage, label_map: LabelMap, seed: tf.Tensor
    ) -> tuple[LazyImage, LabelMap, tf.Tensor]:
        """Also returns what is wrong with the result, or an empty string."""
        given = {"image": image.decoded(), "segmentation": label_map.labels()}
        fields = transformed(self.function, SegmentationSample, given, seed, {})
        pixels, labels = fields["image"], fields["segmentation"]
        if not labels.dtype.is_integer:
            raise ConfigError(
                f"transform returned a segmentation of {labels.dtype.name}. Classes cannot be blended: resize it with "
                'method="nearest", and keep it int32.'
            )
        labels = tf.cast(labels, tf.int32)
        sizes = (
            tf.strings.format("{}", tf.shape(pixels)),
            tf.strings.format("{}", tf.concat([tf.shape(labels), [3]], 0)),
        )
        disagreement = tf.strings.format(
            "transform returned an image of shape {} and a segmentation of {}. They must be [h, w, 3] and [h, w].",
            [tf.shape(pixels), tf.shape(labels)],
        )
        unknown = f"transform returned a segmentation with values outside -1..{self.num_classes - 1}."
        problem = tf.where(tf.reduce_any((labels < IGNORED) | (labels >= self.num_classes)), unknown, "")
        is_shaped = tf.equal(*sizes) & tf.equal(tf.rank(labels), 2) & (tf.size(labels) > 0)
        values = tf.cast(labels - IGNORED, tf.uint8 if self.num_classes < 256 else tf.int32)
        # A failed check of a shape would hide the message.
        pixels, values = tf.cond(
            is_shaped, lambda: (pixels, values), lambda: (given["image"], tf.zeros(image.size, values.dtype))
        )
        return (
            image.with_pixels(tf.ensure_shape(pixels, [None, None, 3])),
            LabelMap(tf.ensure_shape(values, [None, None]), tf.range(IGNORED, self.num_classes)),
            tf.where(is_shaped, problem, disagreement),
        )

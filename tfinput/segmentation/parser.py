"""The host stage: a record to an image and its label map, and those through the image engine to a compact example."""

import dataclasses

import numpy as np
import tensorflow as tf

from tfinput.image.canvas import Canvas
from tfinput.image.composer import Composer
from tfinput.image.files.decoding import HIGH_BYTE
from tfinput.image.label_map import LabelMap, compact_labels, label_padding
from tfinput.image.options import Frame
from tfinput.image.sample import LazyImage
from tfinput.pipeline.record_loop import RecordLoop
from tfinput.segmentation.crop import VariedFit
from tfinput.segmentation.hook import Hook
from tfinput.segmentation.meanings import Meanings
from tfinput.segmentation.records import LabelledRecords
from tfinput.tensors import Example, Tensors

# A label of a compact batch, bool [B, C], whose shape asks `finish` for one-hot vectors.
ONE_HOT = "one_hot"
# XLA samples a whole source for less than the host takes to resize it, up to this many times the frame's pixels.
_LARGEST_CANVAS = 2


@dataclasses.dataclass(frozen=True)
class Parser:
    """`meanings` is None in prediction, which reads no labels."""

    composer: Composer
    source: LabelledRecords
    meanings: Meanings | None
    max_class_share: float = 1.0
    one_hot: bool = False
    hook: Hook | None = None

    def loop(self) -> RecordLoop:
        padding = self.composer.padding, label_padding(self.composer) if self.meanings else {}
        return RecordLoop(self.example, padding, self.diagnose)

    def example(self, serialized: tf.Tensor, seed: tf.Tensor, number: tf.Tensor) -> Example:
        if self.meanings is None:
            return photo_features(
                self.composer, self._image(self.source.parse(serialized, labels=False), number)
            ), {}
        image, label_map, problem = self._transformed(serialized, seed, number)
        with tf.control_dependencies([tf.debugging.Assert(tf.equal(problem, ""), [problem])]):
            image = image._replace(size=tf.identity(image.size))
        composer = self.composer
        if self.max_class_share < 1:
            fit = VariedFit(composer.frame, composer.augmentation, self.max_class_share, label_map, seed)
            composer = dataclasses.replace(composer, fit=fit)
        composition = composer.alone(image, None, seed)
        labels = compact_labels(label_map, composition.own, composer)
        if self.one_hot:
            labels[ONE_HOT] = tf.ones([self.meanings.num_classes], tf.bool)
        return composition.features | {"image_info": composition.image_info}, labels

    def diagnose(self, serialized: tf.Tensor, seed: tf.Tensor, number: tf.Tensor) -> tf.Tensor:
        """Returns why a record cannot be parsed, or an empty string if that is not known."""
        path = self.source.image_path(self.source.parse(serialized, labels=False), number)
        lost = tf.strings.join(["its image, ", path, ", is gone or has changed. Restore it, or start again."])
        if self.hook is None:
            return lost
        problem = self._transformed(serialized, seed, number)[2]
        return tf.where(tf.equal(problem, "changed"), lost, problem)

    def _image(self, record: Tensors, number: tf.Tensor) -> LazyImage:
        frame = self.composer.frame
        return LazyImage.of_file(
            self.source.image_file(record, number),
            tf.gather(self.source.source_ids, number),
            defers_jpeg=frame.antialias and self.hook is None,
            value_range=frame.value_range or HIGH_BYTE,
        )

    def _transformed(
        self, serialized: tf.Tensor, seed: tf.Tensor, number: tf.Tensor
    ) -> tuple[LazyImage, LabelMap, tf.Tensor]:
        """Returns the record after any transform, and what is wrong with that, or an empty string."""
        assert self.meanings
        record = self.source.parse(serialized)
        image, label_map = self._image(record, number), self.meanings.label_map(self.source, record, number)
        fits = tf.reduce_all(tf.equal(image.size, tf.shape(label_map.values)))
        image, label_map, problem = self.hook(image, label_map, seed) if self.hook else (image, label_map, "")
        return image, label_map, tf.where(fits, problem, "changed")


def photo_features(composer: Composer, image: LazyImage) -> Tensors:
    composition = composer.alone(image, None, tf.zeros([2], tf.int64))
    return composition.features | {"image_info": composition.image_info}


def canvas_for(frame: Frame, sizes: np.ndarray, *, scales: bool) -> Canvas:
    """Returns the canvas for sources of these [n, 2] sizes. Where `scales` may enlarge them, it holds them whole."""
    height, width = sizes.max(axis=0, initial=1).tolist()
    if scales and frame.resize == "fit" and height * width <= _LARGEST_CANVAS * np.prod(frame.padded_size):
        return Canvas((height, width), (height, width), holds_all=True)
    return Canvas.smallest(frame, sizes)

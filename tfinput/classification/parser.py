"""The two stages: on the host a record to a compact example, and under XLA a batch of those to images."""

import dataclasses
import functools

import tensorflow as tf

from tfinput.classification.config import Recipe
from tfinput.classification.crop import Crop
from tfinput.classification.data.find import LabelledImages
from tfinput.classification.data.labels import Labels
from tfinput.classification.hook import Transform, hooked
from tfinput.image.canvas import Canvas
from tfinput.image.composer import Composer, Composition
from tfinput.image.files import ids
from tfinput.image.files.photos import UNDECODABLE
from tfinput.image.options import UNAUGMENTED, Frame
from tfinput.image.preprocess import PhotoStage, photo_of
from tfinput.image.rendering.render import PENDING, compiled, render
from tfinput.image.sample import LazyImage
from tfinput.pipeline.record_loop import RecordLoop
from tfinput.pipeline.task import Finish
from tfinput.sources.source import Record
from tfinput.tensors import Example, ExampleSpec, Tensors

# A feature whose presence tells `finish` that the batch has `eval_image_size`.
_AT_EVAL_SIZE = "at_eval_size"


@dataclasses.dataclass(frozen=True)
class Parser:
    """Without `labels` it gives features alone."""

    recipe: Recipe
    training: bool
    labels: Labels | None = None
    transform: Transform | None = None

    @property
    def frame(self) -> Frame:
        return self.recipe.frame if self.training else self.recipe.eval_frame

    @functools.cached_property
    def composer(self) -> Composer:
        augmentation = self.recipe.augmentation if self.training else UNAUGMENTED
        return Composer(Crop(self.frame, augmentation, self.recipe.crop), Canvas.for_any_image(self.frame))

    @property
    def photo_stage(self) -> PhotoStage:
        seed, unused = (0, 0), 0
        return PhotoStage(
            self.composer,
            lambda image: self._features(self.composer.alone(image, unused, tf.constant(seed, tf.int64))),
        )

    def loop(self, source: LabelledImages) -> RecordLoop:
        source_ids = tf.constant(ids.of_names(source.names))
        label_of = self.labels.lookup() if self.labels else tf.zeros_like

        def read(
            record: Record, seed: tf.Tensor, number: tf.Tensor
        ) -> tuple[LazyImage, tf.Tensor, tf.Tensor]:
            image = photo_of(source.encoded(record), tf.gather(source_ids, number), self.frame)
            if self.transform and self.labels:
                return hooked(self.transform, image, label_of(number), seed, len(self.labels.names))
            return image, label_of(number), None

        def decode(record: Record, seed: tf.Tensor, number: tf.Tensor) -> tuple[LazyImage, tf.Tensor]:
            image, label, problem = read(record, seed, number)
            if problem is not None:
                with tf.control_dependencies([tf.debugging.Assert(tf.equal(problem, ""), [problem])]):
                    image = image._replace(size=tf.identity(image.size))
            return image, label

        def diagnose(record: Record, seed: tf.Tensor, number: tf.Tensor) -> tf.Tensor:
            return read(record, seed, number)[2] if self.transform else tf.constant(UNDECODABLE)

        return self.composer.loop(decode, self._example, {}, diagnose)

    def spec(self, rows: int | None) -> ExampleSpec:
        features = {
            "images": tf.TensorSpec([rows, *self.frame.image_size, 3], self.frame.dtype),
            "source_ids": tf.TensorSpec([rows], tf.int64),
        }
        if self.labels is None:
            return features, {}
        if self.recipe.soft_labels or self.labels.multi_label:
            return features, {"labels": tf.TensorSpec([rows, len(self.labels.names)], tf.float32)}
        return features, {"labels": tf.TensorSpec([rows], tf.int32)}

    def _features(self, composition: Composition[tf.Tensor]) -> Tensors:
        mark = {} if self.frame == self.recipe.frame else {_AT_EVAL_SIZE: tf.constant(1)}
        return composition.features | mark

    def _example(self, composition: Composition[tf.Tensor]) -> Example:
        features, label = self._features(composition), composition.scene.annotations[0]
        if self.labels is None:
            return features, {}
        if not self.recipe.soft_labels:
            return features, {"labels": label}
        count, multi_label = len(self.labels.names), self.labels.multi_label
        vector = label if multi_label else tf.one_hot(label, count)
        if self.training and (smoothing := self.recipe.label_smoothing):
            # With several labels, each is a choice between two.
            vector = vector * (1 - smoothing) + smoothing / (2 if multi_label else count)
        return features, {"labels": vector}


@functools.lru_cache(maxsize=32)
def compiled_finish(recipe: Recipe) -> Finish:
    """Returns one function for equal recipes, so that they are traced and compiled once."""

    def finish(features: Tensors, labels: Tensors, frame: Frame) -> Example:
        frame = recipe.eval_frame if _AT_EVAL_SIZE in features else frame
        done = {key: value for key, value in features.items() if key not in (*PENDING, _AT_EVAL_SIZE)}
        return done | {"images": render(features, frame, recipe.augmentation)}, labels

    return compiled(finish, recipe.frame)

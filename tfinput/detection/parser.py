"""The host stage: a record to an image and its objects, and those through the image engine to a compact example."""

import dataclasses

import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.hook import Hook
from tfinput.detection.objects.labels import MAX_CUT_BOXES, Labeller
from tfinput.detection.objects.objects import Objects
from tfinput.detection.objects.patches import cut_to_patches
from tfinput.detection.records.decoder import Decoder
from tfinput.image.canvas import Canvas
from tfinput.image.composer import Composer, Composition
from tfinput.image.sample import LazyImage
from tfinput.pipeline.record_loop import RecordLoop
from tfinput.tensors import Example, Tensors

# A feature whose presence asks `finish` for `orig_images`.
WANTS_ORIGINALS = "wants_originals"


@dataclasses.dataclass(frozen=True)
class Parser:
    """Outside training, `recipe` is unaugmented.

    Attributes:
        targets, groundtruth: Whether to give what training needs, and what evaluation does.
        hook: The user's transform.
    """

    recipe: Recipe
    decoder: Decoder
    composer: Composer
    labeller: Labeller
    training: bool
    targets: bool
    groundtruth: bool
    hook: Hook | None = None

    @classmethod
    def for_any_data(
        cls, recipe: Recipe, decoder: Decoder, *, training: bool, targets: bool, groundtruth: bool
    ) -> "Parser":
        recipe = recipe if training else recipe.unaugmented()
        frame, objects = recipe.frame, recipe.objects
        composer = Composer(frame, recipe.augmentation, Canvas.for_any_image(frame))
        labeller = Labeller(objects, frame, MAX_CUT_BOXES if recipe.anchors else 0, objects.max_num_instances)
        return cls(recipe, decoder, composer, labeller, training, targets, groundtruth)

    def loop(self) -> RecordLoop:
        return self.composer.loop(self.decode, self.label, self.labeller.padding, self.diagnose)

    def decode(self, serialized: tf.Tensor, seed: tf.Tensor) -> tuple[LazyImage, Objects]:
        image, objects = self.decoder(serialized)
        if self.hook:
            return self.hook(image, objects, seed)
        recipe = self.recipe
        if (
            recipe.augmentation.has_partners
            and recipe.objects.use_instance_mask
            and not self.decoder.converted
        ):
            # This finds a damaged mask while that is still the fault of its own record.
            objects = cut_to_patches(objects, image.size)
        return image, objects

    def label(self, composition: Composition[Objects]) -> Example:
        recipe, objects = self.recipe, composition.scene.annotations[0]
        features, labels = composition.features | {"image_info": composition.image_info}, {}
        if recipe.has_crop_offset:
            features["crop_offset"] = composition.crop_offset
        if recipe.visualize_images_summary and not self.training:
            features[WANTS_ORIGINALS] = tf.constant(1)
        if self.groundtruth:
            labels = self.labeller.groundtruth(objects, composition.own)
            if recipe.objects.skip_crowd_during_training:
                scene = dataclasses.replace(composition.scene, annotations=[objects.where(~objects.crowds)])
                composition = dataclasses.replace(composition, scene=scene)
        more, targets = self.labeller.targets(composition) if self.targets else ({}, {})
        return features | more, labels | targets

    def features_of(self, image: LazyImage) -> Tensors:
        """Returns the compact features of a photo, in prediction."""
        return self.label(self.composer.alone(image, Objects.none(), tf.zeros([2], tf.int64)))[0]

    def diagnose(self, serialized: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Returns why a record cannot be parsed, or an empty string if that is not known."""
        problem, hook = self.decoder.read(serialized).problem, self.hook
        if hook is None:
            return problem
        return tf.cond(
            tf.equal(problem, ""), lambda: hook.problem(*self.decoder(serialized), seed), lambda: problem
        )

"""The compiled stage: one compact batch to images and targets. It runs only under XLA."""

import functools
from collections.abc import Callable

import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.layouts import sagemaker
from tfinput.detection.layouts.layout import layout_of
from tfinput.detection.scenes.rendering import SCENE_KEYS, render_images
from tfinput.detection.targets.labels import proposal_targets, single_stage_targets
from tfinput.detection.transforms.pixels import finish_images, stretch_images
from tfinput.detection.xla import dimensions
from tfinput.errors import ConfigError
from tfinput.tensors import Example, Tensors
from tfinput.tracing import always_compiled

_PENDING = ("canvas", "geometry", "colour", "seed", "stretch_from", *SCENE_KEYS)


@functools.lru_cache(maxsize=32)
def compiled_finish(recipe: Recipe) -> Callable[[Tensors, Tensors], Example]:
    """Returns one function for equal recipes, so that they are traced and compiled once."""

    @always_compiled
    def finish_batch(features: Tensors, labels: Tensors) -> Example:
        if "canvas" not in features:
            raise ConfigError(
                "finish takes a compact batch of finish_on: device, and this one has no 'canvas'."
            )
        landscape, portrait = (
            functools.partial(finish, features, labels, each) for each in (recipe, recipe.turned())
        )
        if not recipe.group_by_orientation:
            return landscape()
        *_, height, width, _ = dimensions(features["canvas"])
        if isinstance(height > width, bool):
            return portrait() if height > width else landscape()
        # XLA compiles once for each canvas. It knows the index by then, and drops the other branch.
        return tf.switch_case(tf.cast(height > width, tf.int32), [landscape, portrait])

    return finish_batch


def finish(features: Tensors, labels: Tensors, recipe: Recipe) -> Example:
    """Every shape but the batch's must be static. Tensors that are complete already pass through."""
    done = {key: value for key, value in features.items() if key not in _PENDING}
    done["images"] = (render_images if "tiles" in features else finish_images)(features, recipe)
    if "stretch_from" in features:
        done["orig_images"] = stretch_images(features, recipe)
    if recipe.has_anchors and "boxes" in labels:
        labels = labels | _anchor_targets(labels, features["seed"], recipe)
    return layout_of(recipe).convert(*sagemaker.arrange(done, labels, recipe), recipe)


def _anchor_targets(labels: Tensors, seed: tf.Tensor, recipe: Recipe) -> Tensors:
    if recipe.anchor_targets == "single_stage":
        classes = tf.cast(labels["gt_classes"][..., 0], tf.int32)
        return single_stage_targets(labels["boxes"], labels["num_boxes"], classes, recipe)
    return proposal_targets(labels["boxes"], seed, recipe)

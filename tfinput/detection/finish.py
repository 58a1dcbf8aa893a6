"""The compiled stage: one compact batch to images and targets. It runs only under XLA."""

import dataclasses
import functools

import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.layouts import sagemaker
from tfinput.detection.layouts.layout import layout_of
from tfinput.detection.parser import WANTS_ORIGINALS
from tfinput.detection.targets.labels import proposal_targets, single_stage_targets
from tfinput.detection.targets.matching import Matcher
from tfinput.image.rendering.render import PENDING, compiled, render, render_stretched
from tfinput.pipeline.task import Finish
from tfinput.tensors import Example, Tensors


@functools.lru_cache(maxsize=32)
def compiled_finish(recipe: Recipe) -> Finish:
    """Returns one function for equal recipes, so that they are traced and compiled once."""
    return compiled(
        lambda features, labels, frame: finish(features, labels, dataclasses.replace(recipe, frame=frame)),
        recipe.frame,
    )


def finish(features: Tensors, labels: Tensors, recipe: Recipe) -> Example:
    """Every shape but the batch's must be static. Tensors that are complete already pass through."""
    done = {key: value for key, value in features.items() if key not in (*PENDING, WANTS_ORIGINALS)}
    done["images"] = render(features, recipe.frame, recipe.augmentation)
    if WANTS_ORIGINALS in features:
        done["orig_images"] = render_stretched(features, recipe.frame)
    if recipe.anchors and "boxes" in labels:
        labels = labels | _anchor_targets(labels, features["seed"], recipe)
    return layout_of(recipe).convert(*sagemaker.arrange(done, labels, recipe), recipe)


def _anchor_targets(labels: Tensors, seed: tf.Tensor, recipe: Recipe) -> Tensors:
    matcher = Matcher(recipe.grid, labels["gt_classes"].shape[1])
    if matcher.grid.options.anchor_targets == "single_stage":
        classes = tf.cast(labels["gt_classes"][..., 0], tf.int32)
        return single_stage_targets(labels["boxes"], classes, matcher)
    return proposal_targets(labels["boxes"], seed, matcher)

"""The compiled stage: one compact batch to images and targets. It runs only under XLA."""

import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.targets.labels import proposal_targets, single_stage_targets
from tfinput.detection.transforms.masks import finish_masks
from tfinput.detection.transforms.pixels import finish_images, stretch_images
from tfinput.pipeline.task import Example, Tensors

_HOST_FEATURES = ("canvas", "geometry", "colour", "seed")
_HOST_LABELS = ("boxes", "num_boxes", "mask_crops", "groundtruth_mask_crops")


def finish(features: Tensors, labels: Tensors, recipe: Recipe) -> Example:
    """Every shape but the batch's must be static. Tensors that are complete already pass through."""
    training = "boxes" in labels and "groundtruth_boxes" not in labels
    recipe = recipe if training else recipe.unaugmented()
    done_features = {key: value for key, value in features.items() if key not in _HOST_FEATURES}
    done_features["images"] = finish_images(features, recipe)
    if recipe.visualize_images_summary and not training:
        done_features["orig_images"] = stretch_images(features, recipe)

    done_labels = {key: value for key, value in labels.items() if key not in _HOST_LABELS}
    if "boxes" in labels:
        done_labels["gt_boxes"] = labels["boxes"][:, : recipe.max_num_instances]
        if recipe.anchor_targets == "single_stage":
            classes = tf.cast(labels["gt_classes"][..., 0], tf.int32)
            done_labels |= single_stage_targets(labels["boxes"], labels["num_boxes"], classes, recipe)
        else:
            done_labels |= proposal_targets(labels["boxes"], features["seed"], recipe)
    if "mask_crops" in labels:
        done_labels["cropped_gt_masks"] = finish_masks(
            labels["mask_crops"], labels["num_boxes"], recipe.max_num_instances
        )
    if "groundtruth_mask_crops" in labels:
        done_labels["groundtruth_masks"] = finish_masks(
            labels["groundtruth_mask_crops"], labels["num_groundtruth_labels"], recipe.max_num_instances
        )
    return done_features, done_labels

"""The inputs and labels of DETR and its kin in transformers, padded with -1 where those take a list."""

import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.layouts.sagemaker import view_size
from tfinput.detection.targets.boxes import centres_and_sizes
from tfinput.tensors import Example, Tensors


def convert(features: Tensors, labels: Tensors, recipe: Recipe) -> Example:
    features, labels = dict(features), dict(labels)
    view = view_size(features, recipe)
    rows, columns = (
        tf.range(length, dtype=tf.float32) < view[:, axis, None]
        for axis, length in enumerate(recipe.frame.padded_size)
    )
    features["pixel_values"] = tf.transpose(features.pop("images"), [0, 3, 1, 2])
    features["pixel_mask"] = tf.cast(rows[:, :, None] & columns[:, None, :], tf.int32)
    if "gt_boxes" in labels:
        classes = labels.pop("gt_classes")
        # (cx, cy, w, h), as fractions of the image without its padding.
        parts = [(part / view[:, None])[..., ::-1] for part in centres_and_sizes(labels.pop("gt_boxes"))]
        labels["boxes"] = tf.where(classes >= 0, tf.concat(parts, axis=-1), -1.0)
        labels["class_labels"] = tf.cast(classes[..., 0], tf.int64)
    return features, labels

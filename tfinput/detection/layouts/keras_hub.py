"""The labels of KerasHub's object detectors, with bounding_box_format="yxyx"."""

import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.tensors import Example, Tensors


def convert(features: Tensors, labels: Tensors, recipe: Recipe) -> Example:
    labels = dict(labels)
    if "gt_boxes" in labels:
        labels["boxes"] = labels.pop("gt_boxes")
        labels["labels"] = tf.cast(labels.pop("gt_classes")[..., 0], tf.int32)
    return features, labels

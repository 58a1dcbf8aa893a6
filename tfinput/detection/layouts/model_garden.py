"""The (images, labels) of Model Garden's MaskRCNNTask and RetinaNetTask. Labels nest, by level as a string."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.objects.mask_taps import MASK_BORDER
from tfinput.tensors import Example, Tensors
from tfinput.xla import dimensions


def convert(features: Tensors, labels: Tensors, recipe: Recipe) -> Example:
    features, labels = dict(features), dict(labels)
    features["image_info"] = _image_info(features["image_info"], features.pop("crop_offset", None), recipe)
    anchors = {"anchor_boxes": _anchor_boxes(features["image_info"], recipe)} if recipe.anchors else {}
    if not labels:
        return features | anchors, labels

    if "groundtruth_boxes" in labels:
        labels["groundtruths"] = _pop_groundtruths(labels) | {"source_id": features["source_ids"]}
    if "gt_boxes" in labels:
        labels["gt_classes"] = tf.cast(labels["gt_classes"][..., 0], tf.int64)
        if "cropped_gt_masks" in labels:
            labels["gt_masks"] = _without_border(labels.pop("cropped_gt_masks"))
        if recipe.anchors:
            labels |= _pop_anchor_targets(labels, recipe)
    return features, labels | anchors


def hand_over(features: Tensors, labels: Tensors) -> tuple[tf.Tensor, dict[str, Any]]:
    """Returns the images alone, and the other features among the labels."""
    rest = {**features, **labels}
    return rest.pop("images"), rest


def _image_info(info: tf.Tensor, offset: tf.Tensor | None, recipe: Recipe) -> tf.Tensor:
    """Turns [B, 5] into [B, 4, 2]: source size, output size, scale and offset, each as (y, x)."""
    scaled, source = info[:, :2], info[:, 3:]
    zeros = tf.zeros_like(source)
    return tf.stack(
        [source, zeros + recipe.frame.image_size, scaled / source, zeros if offset is None else offset], 1
    )


def _anchor_boxes(like: tf.Tensor, recipe: Recipe) -> Tensors:
    """Returns each level's anchors, [B, H, W, 4A], for the B rows of `like`."""
    grid, boxes = recipe.grid, {}
    half = np.stack([-grid.heights, -grid.widths, grid.heights, grid.widths], axis=-1).ravel() / 2
    is_y = np.arange(len(half)) % 2 == 0
    for index, level in enumerate(grid.levels):
        rows, columns, _ = grid.level_shape(index)
        # A sum of two small tables keeps megabytes of constants out of the graph.
        by_row = ((np.arange(rows)[:, None, None] + 0.5 + half) * is_y * 2**level).astype(np.float32)
        by_column = ((np.arange(columns)[:, None] + 0.5 + half) * ~is_y * 2**level).astype(np.float32)
        batch = tf.broadcast_to(by_row, [dimensions(like)[0], rows, 1, len(half)])
        boxes[str(level)] = batch + by_column
    return boxes


def _pop_anchor_targets(labels: Tensors, recipe: Recipe) -> dict[str, Any]:
    grid = recipe.grid

    def by_level(name: str) -> Tensors:
        return {str(level): labels.pop(f"{name}_{level}") for level in grid.levels}

    if grid.options.anchor_targets == "dense":
        return {"rpn_score_targets": by_level("score_targets"), "rpn_box_targets": by_level("box_targets")}
    classes = by_level("class_targets")
    flat = tf.concat(
        [
            tf.reshape(level, [dimensions(level)[0], math.prod(grid.level_shape(index))])
            for index, level in enumerate(classes.values())
        ],
        axis=1,
    )
    return {
        # The background is no class there. Only the weights tell it from an anchor that is ignored.
        "cls_targets": {level: tf.where(each > 0, each, -1) for level, each in classes.items()},
        "box_targets": by_level("box_targets"),
        "cls_weights": tf.cast(flat >= 0, tf.float32),
        "box_weights": tf.cast(flat > 0, tf.float32),
    }


def _pop_groundtruths(labels: Tensors) -> Tensors:
    """Boxes are in pixels of the source."""
    height, width, classes = (labels.pop(key) for key in ("height", "width", "groundtruth_classes"))
    corners = tf.cast(tf.stack([height, width, height, width], axis=-1), tf.float32)[:, None]
    groundtruths = {
        "height": height,
        "width": width,
        "num_detections": labels.pop("num_groundtruth_labels"),
        "boxes": tf.where(classes >= 0, labels.pop("groundtruth_boxes") * corners, -1.0),
        "classes": tf.cast(classes[..., 0], tf.int64),
        "areas": labels.pop("groundtruth_area")[..., 0],
        "is_crowds": tf.cast(labels.pop("groundtruth_is_crowd")[..., 0], tf.int32),
    }
    if "groundtruth_masks" in labels:
        groundtruths["masks"] = _without_border(labels.pop("groundtruth_masks"))
    return groundtruths


def _without_border(masks: tf.Tensor) -> tf.Tensor:
    return masks[..., MASK_BORDER:-MASK_BORDER, MASK_BORDER:-MASK_BORDER]

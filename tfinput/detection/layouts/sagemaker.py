"""Flat keys, with -1 for padding and a border around each mask. docs/detection.md lists them."""

import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.objects.mask_taps import MASK_BORDER, blend_taps
from tfinput.detection.parser import Parser
from tfinput.tensors import Example, ExampleSpec, Specs, Tensors
from tfinput.xla import dimensions


def arrange(features: Tensors, labels: Tensors, recipe: Recipe) -> Example:
    """Takes finished features, and a compact batch's labels with the anchor targets among them."""
    labels = dict(labels)
    if "boxes" in labels:
        rows = labels["gt_classes"].shape[1]
        labels["gt_boxes"] = labels.pop("boxes")[:, :rows]
        if recipe.objects.use_instance_mask:
            labels["cropped_gt_masks"] = _finished_masks(labels, "", labels["gt_classes"])
        if "instance_masks" in labels:
            masks = labels.pop("instance_masks")
            masks = tf.reshape(masks, [*dimensions(masks)[:2], *recipe.objects.mask_grid(recipe.frame)])
            labels["gt_instance_masks"] = tf.pad(masks, [[0, 0], [0, rows - masks.shape[1]], [0, 0], [0, 0]])
    if recipe.objects.use_instance_mask and "groundtruth_boxes" in labels:
        labels["groundtruth_masks"] = _finished_masks(labels, "groundtruth_", labels["groundtruth_classes"])
    return features, labels


def view_size(features: Tensors, recipe: Recipe) -> tf.Tensor:
    """Returns float32 [B, 2]: the (height, width) of each image without its padding."""
    return tf.minimum(features["image_info"][:, :2], recipe.frame.image_size)


def _finished_masks(labels: Tensors, prefix: str, classes: tf.Tensor) -> tf.Tensor:
    """Takes compact masks out of `labels`. Returns float32 [B, N, M + 4, M + 4]: 0..1, or -1 as [B, N, 1] `classes`."""
    rows = classes.shape[1]

    def popped(key: str, border: int = 0) -> tf.Tensor:
        masks = labels.pop(prefix + key)
        return tf.pad(masks, [[0, 0], [0, rows - masks.shape[1]], [border] * 2, [border] * 2])

    if prefix + "mask_crops" in labels:
        masks = tf.cast(popped("mask_crops", MASK_BORDER), tf.float32)
    else:
        masks = blend_taps(popped("mask_bits"), popped("mask_fractions"))
    return tf.where(classes[..., None] >= 0, masks / 255.0, -1.0)


def spec(parser: Parser, rows: int | None) -> ExampleSpec:
    recipe, objects = parser.recipe, parser.labeller.limit

    def tensor(*shape: int | None, dtype: str = "float32") -> tf.TensorSpec:
        return tf.TensorSpec([rows, *shape], dtype)

    def sides(height: int, width: int) -> tuple[int | None, int | None]:
        return (None, None) if recipe.frame.group_by_orientation and height != width else (height, width)

    def grid(height: int, width: int, depth: int, dtype: str) -> tf.TensorSpec:
        return tensor(*sides(height, width), depth, dtype=dtype)

    features = {
        "images": grid(*recipe.frame.padded_size, 3, recipe.frame.dtype),
        "image_info": tensor(5),
        "source_ids": tensor(dtype="int64"),
    }
    if recipe.has_crop_offset:
        features["crop_offset"] = tensor(2)
    if recipe.visualize_images_summary and not parser.training:
        features["orig_images"] = grid(*recipe.frame.image_size, 3, recipe.frame.dtype)

    labels: Specs = {}
    masks = tensor(objects, *[recipe.objects.gt_mask_size + 2 * MASK_BORDER] * 2)
    if parser.groundtruth:
        labels |= dict.fromkeys(["height", "width", "num_groundtruth_labels"], tensor(dtype="int32"))
        labels |= {f"groundtruth_{key}": tensor(objects, 1) for key in ("classes", "is_crowd", "area")}
        labels["groundtruth_boxes"] = tensor(objects, 4)
        labels |= {"groundtruth_masks": masks} if recipe.objects.use_instance_mask else {}
    if not parser.targets:
        return features, labels

    labels |= {"gt_boxes": tensor(objects, 4), "gt_classes": tensor(objects, 1)}
    labels |= {"cropped_gt_masks": masks} if recipe.objects.use_instance_mask else {}
    if recipe.objects.mask_stride:
        labels["gt_instance_masks"] = tensor(
            objects, *sides(*recipe.objects.mask_grid(recipe.frame)), dtype="uint8"
        )
    if recipe.objects.use_keypoints:
        labels["gt_keypoints"] = tensor(objects, parser.decoder.num_keypoints, 3)
    if not recipe.anchors:
        return features, labels
    anchors = recipe.grid
    if recipe.anchors.anchor_targets == "sparse":
        drawn = min(recipe.anchors.rpn_batch_size_per_im, anchors.count)
        labels |= dict.fromkeys(["anchor_indices", "score_targets"], tensor(drawn, dtype="int32"))
        return features, labels | {"box_targets": tensor(drawn, 4)}
    single_stage = recipe.anchors.anchor_targets == "single_stage"
    for index, level in enumerate(anchors.levels):
        height, width, shapes = anchors.level_shape(index)
        labels[f"{'class' if single_stage else 'score'}_targets_{level}"] = grid(
            height, width, shapes, "int32"
        )
        labels[f"box_targets_{level}"] = grid(height, width, 4 * shapes, "float32")
    return features, labels | ({"num_positives": tensor()} if single_stage else {})

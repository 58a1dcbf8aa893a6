"""Describes a set of detection records, and how well a recipe's anchors fit it."""

from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.records.facts import DetectionRecords, image_size
from tfinput.detection.targets.anchors import Grid
from tfinput.detection.targets.matching import Boxes, best_anchors
from tfinput.errors import DataError, escaped
from tfinput.sources.cache import Arrays
from tfinput.sources.tfrecord.survey import survey

# COCO's bounds, on the side of a square of the box's area in source pixels.
_SIZES = {
    "small (under 32 px)": (0, 32),
    "medium (32 to 96 px)": (32, 96),
    "large (over 96 px)": (96, np.inf),
}
# Below this IoU an object trains only on the one anchor that it claims, and that one fits badly.
_POOR_IOU = 0.4
_POOR_FRACTION = 0.3
_BOXES_A_CALL = 1 << 16


def gather(source: DetectionRecords) -> Arrays:
    """Returns each image's `sizes`, and each object's `record`, `boxes`, `labels` and `crowds`."""

    def facts_of(number: tf.Tensor, serialized: tf.Tensor) -> dict[str, tf.Tensor]:
        record = source.read(serialized)
        boxes, labels, crowds = record.objects[:3]
        size = image_size(record.encoded)[None]
        return {
            "sizes": size,
            "record": tf.zeros_like(labels) + number,
            "boxes": boxes,
            "labels": labels,
            "crowds": crowds,
        }

    data, failed = survey(source, facts_of)
    if failed.size:
        place = source.reader().name(tf.constant(failed[0])).numpy().decode()
        raise DataError(f"{place} is damaged or could not be parsed.")
    if not data:
        raise DataError(f"{', '.join(source.paths)}: there are no records.")
    return data


def describe(data: Arrays, names: Mapping[int, str], max_num_instances: int) -> Iterator[str]:
    sizes, labels = data["sizes"], data["labels"]
    per_image = np.bincount(data["record"], minlength=len(sizes))
    empty, portrait = (per_image == 0).sum(), (sizes[:, 0] > sizes[:, 1]).sum()
    yield f"Images: {len(sizes):,}, of which {empty:,} empty and {portrait:,} portrait"
    yield f"Objects: {len(labels):,}, of which {data['crowds'].sum():,} crowds"
    for name, values in (("Height", sizes[:, 0]), ("Width", sizes[:, 1]), ("Objects an image", per_image)):
        yield f"{name}: least {values.min()}, median {np.median(values):g}, most {values.max()}"
    crowded = (per_image > max_num_instances).sum()
    yield f"Images with more than max_num_instances ({max_num_instances}) objects: {crowded:,}"
    found, counts = np.unique(labels, return_counts=True)
    yield f"Classes with objects: {len(found)}"
    for index in np.argsort(-counts, kind="stable"):
        yield f"  {counts[index]:9,}  label {found[index]:<4} {escaped(names.get(found[index], ''))}".rstrip()


def describe_anchor_fit(data: Arrays, recipe: Recipe) -> Iterator[str]:
    """Judges the objects that training keeps, at the fitting scale and without augmentation."""
    kept = ~(data["crowds"] & recipe.skip_crowd_during_training)
    if not kept.any():
        return
    sizes, boxes = data["sizes"][data["record"][kept]], data["boxes"][kept]
    turned = (sizes[:, 0] > sizes[:, 1]) & recipe.group_by_orientation
    scale = (np.where(turned[:, None], recipe.image_size[::-1], recipe.image_size) / sizes).min(axis=1)
    scaled = (boxes * np.tile(np.floor(sizes * scale[:, None]), 2)).astype(np.float32)
    ious = np.zeros(len(boxes))
    for chosen, grid in ((~turned, Grid(recipe)), (turned, Grid(recipe.turned()))):
        for rows in np.array_split(np.flatnonzero(chosen), len(boxes) // _BOXES_A_CALL + 1):
            ious[rows] = best_anchors(grid, Boxes.of(scaled[rows]))[1]

    sides = np.sqrt(np.prod(np.maximum(boxes[:, 2:] - boxes[:, :2], 0) * sizes, axis=1))
    yield f"Objects that reach IoU {recipe.rpn_positive_overlap:g} with some anchor:"
    for name, (low, high) in {**_SIZES, "all": (0, np.inf)}.items():
        if (group := ious[(sides >= low) & (sides < high)]).size:
            fraction = (group >= recipe.rpn_positive_overlap).mean()
            yield f"  {name:21} {fraction:6.1%} of {group.size:,} (median best IoU {np.median(group):.2f})"
    if (poor := ious < min(_POOR_IOU, recipe.rpn_positive_overlap)).mean() > _POOR_FRACTION:
        yield f"Hint: the anchors fit badly. {poor.mean():.0%} of the objects stay under IoU {_POOR_IOU}."
        yield _remedy(scaled[poor], recipe)


def _remedy(boxes: np.ndarray, recipe: Recipe) -> str:
    """Names the keys to change, given the [n, 4] boxes that fit poorly, in pixels of the model's input."""
    heights, widths = np.maximum(boxes[:, 2:] - boxes[:, :2], 1e-3).T
    side, stretch = np.median(np.sqrt(heights * widths)), np.median(np.sqrt(widths / heights))
    smallest, largest = (recipe.anchor_scale * 2**level for level in (recipe.min_level, recipe.max_level))
    span = f"Their median side is {side:.0f} px in the input, and the anchors span {smallest:g} to {largest:g} px"
    if side < smallest:
        return f"{span}: lower anchor_scale or min_level, or raise image_size."
    if side > largest:
        return f"{span}: raise anchor_scale or max_level."
    ratio = f"[{stretch:.1f}, {1 / stretch:.1f}]"
    return f"{span}, so their shapes differ: add aspect_ratios such as {ratio}, or raise num_scales."

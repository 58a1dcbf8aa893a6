"""Describes a set of detection records, and how well a recipe's anchors fit it."""

import dataclasses
from collections import Counter
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfinput.detection.config import Recipe
from tfinput.detection.records import checks, faults
from tfinput.detection.records.decoder import Decoder
from tfinput.detection.records.facts import DetectionRecords
from tfinput.detection.targets.matching import Boxes, best_anchors
from tfinput.detection.targets.options import AnchorOptions
from tfinput.errors import DataError, escaped
from tfinput.image.files.decoding import image_size
from tfinput.sources.cache import Arrays
from tfinput.sources.tfrecord.survey import survey
from tfinput.tensors import Tensors

# COCO's bounds, on the side of a square of the box's area in source pixels.
_SIZES = {
    "small (under 32 px)": (0, 32),
    "medium (32 to 96 px)": (32, 96),
    "large (over 96 px)": (96, np.inf),
}
# Below this IoU an object trains only on the one anchor that it claims, and that one fits badly.
_POOR_IOU = 0.4
_POOR_FRACTION = 0.3
_BOXES_PER_CALL = 1 << 16


def describe_records(
    loading: Decoder, recipe: Recipe, kept: np.ndarray | None, *, anchors: bool
) -> Iterator[str]:
    """Yields lines about the decoder's `kept` records. Raises DataError after them if one cannot be read at all."""
    source, labels = loading.source, loading.labels
    assert source is not None and labels
    data, unreadable = _gather(
        source, dataclasses.replace(loading, reads_objects=True, keeps_crowds=True), loading, kept
    )
    problems = list(_describe_problems(source, loading, data, unreadable))
    if data:
        yield from _describe_contents(data, labels.names, recipe.objects.max_num_instances)
        yield from (f"Warning: {text}" for text in checks.mended_faults(source))
    if unreadable.size or not data:
        raise DataError("\n".join(problems) or f"{', '.join(source.paths)}: there are no records.")
    yield from problems
    if anchors:
        yield from _describe_anchor_fit(data, recipe)


def _gather(
    source: DetectionRecords, decoder: Decoder, loading: Decoder, kept: np.ndarray | None
) -> tuple[Arrays, np.ndarray]:
    """Returns the facts of the records that can be read, and the numbers of the others.

    Each has its `number`, `sizes` and `problem`, and each object its `row` in those, `boxes`, `labels` and `crowds`.
    `decoder` reads every object, and `loading` only those that can stop the stream.
    """

    def facts_of(number: tf.Tensor, serialized: tf.Tensor) -> Tensors:
        record = decoder.read(serialized, number)
        objects = faults.mend(record.objects)
        return {
            "number": number[None],
            "sizes": image_size(record.encoded)[None],
            "problem": loading.read(serialized, number).problem[None],
            "objects": tf.shape(objects.labels),
            "boxes": objects.boxes,
            "labels": objects.labels,
            "crowds": objects.crowds,
        }

    data, unreadable = survey(source, facts_of, None if kept is None else np.flatnonzero(kept))
    if data:
        # These are of the images as they are turned.
        data["sizes"] = source.census.sizes[data["number"]]
        data["row"] = np.repeat(np.arange(len(data["number"])), data["objects"])
    return data, unreadable


def _describe_problems(
    source: DetectionRecords, decoder: Decoder, data: Arrays, unreadable: np.ndarray
) -> Iterator[str]:
    """Counts the records that would stop loading, by the reason that it gives."""
    problems = dict(zip(data["number"].tolist(), data["problem"], strict=True)) if data else {}
    if unreadable.size:
        told, _ = survey(
            source,
            lambda number, record: {
                "number": number[None],
                "problem": decoder.read(record, number).problem[None],
            },
            unreadable,
        )
        problems |= dict.fromkeys(unreadable.tolist(), b"it is damaged or could not be parsed.")
        for number, problem in zip(told.get("number", ()), told.get("problem", ()), strict=True):
            problems[number] = (
                problem or b"its image is damaged, or in a format that TensorFlow does not read."
            )
    for problem, count in Counter(filter(None, problems.values())).most_common():
        first = source.place(min(number for number, own in problems.items() if own == problem))
        yield f"Records that stop loading: {count:,}, such as {escaped(first)}: {problem.decode()}"


def _describe_contents(data: Arrays, names: dict[int, str], max_num_instances: int | None) -> Iterator[str]:
    sizes, labels = data["sizes"], data["labels"]
    per_image = data["objects"]
    empty, portrait = (per_image == 0).sum(), (sizes[:, 0] > sizes[:, 1]).sum()
    yield f"Images: {len(sizes):,}, of which {empty:,} empty and {portrait:,} portrait"
    yield f"Objects: {len(labels):,}, of which {data['crowds'].sum():,} crowds"
    for name, values in (("Height", sizes[:, 0]), ("Width", sizes[:, 1]), ("Objects an image", per_image)):
        yield f"{name}: least {values.min()}, median {np.median(values):g}, most {values.max()}"
    if max_num_instances:
        crowded = (per_image > max_num_instances).sum()
        yield f"Images with more than max_num_instances ({max_num_instances}) objects: {crowded:,}"
    counts = Counter(labels.tolist())
    unused = len(names.keys() - counts.keys())
    yield f"Classes with objects: {len(counts)}" + (f", and with none: {unused}" if unused else "")
    for label in sorted(names.keys() | counts.keys(), key=lambda label: (-counts[label], label)):
        yield f"  {counts[label]:9,}  label {label:<4} {escaped(names.get(label, ''))}".rstrip()


def _describe_anchor_fit(data: Arrays, recipe: Recipe) -> Iterator[str]:
    """Judges the objects that training keeps, at the fitting scale and without augmentation."""
    kept = ~(data["crowds"] & recipe.objects.skips_crowds)
    if not kept.any():
        return
    sizes, boxes = data["sizes"][data["row"][kept]], data["boxes"][kept]
    turned = (sizes[:, 0] > sizes[:, 1]) & recipe.frame.group_by_orientation
    scale = (np.where(turned[:, None], recipe.frame.image_size[::-1], recipe.frame.image_size) / sizes).min(
        axis=1
    )
    scaled = (boxes * np.tile(np.floor(sizes * scale[:, None]), 2)).astype(np.float32)
    ious, anchors = np.zeros(len(boxes)), recipe.grid.options
    for chosen, grid in ((~turned, recipe.grid), (turned, recipe.turned().grid)):
        for rows in np.array_split(np.flatnonzero(chosen), len(boxes) // _BOXES_PER_CALL + 1):
            ious[rows] = best_anchors(grid, Boxes.of(scaled[rows]))[1]

    sides = np.sqrt(np.prod(np.maximum(boxes[:, 2:] - boxes[:, :2], 0) * sizes, axis=1))
    yield f"Objects that reach IoU {anchors.rpn_positive_overlap:g} with some anchor:"
    for name, (low, high) in {**_SIZES, "all": (0, np.inf)}.items():
        if (group := ious[(sides >= low) & (sides < high)]).size:
            fraction = (group >= anchors.rpn_positive_overlap).mean()
            yield f"  {name:21} {fraction:6.1%} of {group.size:,} (median best IoU {np.median(group):.2f})"
    if (poor := ious < min(_POOR_IOU, anchors.rpn_positive_overlap)).mean() > _POOR_FRACTION:
        yield f"Hint: the anchors fit badly. {poor.mean():.0%} of the objects stay under IoU {_POOR_IOU}."
        yield _remedy(scaled[poor], anchors)


def _remedy(boxes: np.ndarray, anchors: AnchorOptions) -> str:
    """Names the keys to change, given the [n, 4] boxes that fit poorly, in pixels of the model's input."""
    heights, widths = np.maximum(boxes[:, 2:] - boxes[:, :2], 1e-3).T
    side, stretch = np.median(np.sqrt(heights * widths)), np.median(np.sqrt(widths / heights))
    smallest, largest = (anchors.anchor_scale * 2**level for level in (anchors.min_level, anchors.max_level))
    span = f"Their median side is {side:.0f} px in the input, and the anchors span {smallest:g} to {largest:g} px"
    if side < smallest:
        return f"{span}: lower anchor_scale or min_level, or raise image_size."
    if side > largest:
        return f"{span}: raise anchor_scale or max_level."
    ratio = f"[{stretch:.1f}, {1 / stretch:.1f}]"
    return f"{span}, so their shapes differ: add aspect_ratios such as {ratio}, or raise num_scales."

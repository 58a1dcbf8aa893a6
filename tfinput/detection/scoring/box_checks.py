"""Notices boxes in another format than the layout's. They would score near 0, which looks like a bad model."""

from collections.abc import Iterable, Sequence

import numpy as np
from pycocotools import mask as coco_mask

from tfinput.detection.scoring.predictions import Detections
from tfinput.ingest.model.values import Box

# Fractions that are not clipped pass 1 a little.
_LARGEST_FRACTION = 2
_HIT_IOU = 0.5
# A model that has learned nothing hits this few objects by chance, in either order.
_CHANCE = 0.05


def look_like_fractions(rows: Iterable[Detections]) -> bool:
    boxes = np.concatenate([np.zeros((0, 4)), *(row.given_boxes for row in rows)])
    boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
    return bool((np.abs(boxes).max(axis=1) <= _LARGEST_FRACTION).sum() > 0.9 * len(boxes))


def swap_doubt(images: Iterable[tuple[Detections, Sequence[Box]]]) -> str | None:
    """Takes each image's detections and true boxes. Returns a warning if swapping x and y would hit far more."""
    objects = as_given = swapped = 0
    for found, truth in images:
        # Among a hundred unsure boxes, some hit in any order.
        surest = np.argsort(found.scores)[::-1][: len(truth)]
        objects += len(truth)
        as_given += _hits(found.boxes[surest], truth)
        swapped += _hits(found.swapped_boxes[surest], truth)
    if swapped <= max(2 * as_given, _CHANCE * objects):
        return None
    return (
        f"the boxes seem to have x and y swapped. As given, the surest hit {as_given:,} of {objects:,} objects, and "
        f"swapped they hit {swapped:,}. They are read as (y1, x1, y2, x2), and DETR's as (cx, cy, w, h)."
    )


def _hits(boxes: np.ndarray, truth: Sequence[Box]) -> int:
    """Returns how many of the true boxes some box overlaps well. Both are (x1, y1, x2, y2)."""
    if not len(boxes):
        return 0
    ours, theirs = (
        np.hstack([each[:, :2], each[:, 2:] - each[:, :2]]) for each in (boxes, np.array(truth, float))
    )
    return int((coco_mask.iou(ours, theirs, [0] * len(truth)) >= _HIT_IOU).any(axis=0).sum())

"""Tells when a whole file's boxes are in another format than COCO's [x, y, width, height] in pixels."""

import contextlib
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from tfinput.ingest.formats.coco.annotation import CocoAnnotation, as_xywh
from tfinput.ingest.formats.coco.document import AnnotationEntry
from tfinput.ingest.formats.coco.segmentation import read_segmentation
from tfinput.ingest.model.annotations import Item
from tfinput.ingest.model.values import Size, as_number, show
from tfinput.ingest.report import Invalid, Kind, Report

_SAMPLE = 2000
_THROUGHOUT = 0.95
# Large centred objects also read well as corners, so this share must read badly as they are.
_TELLING = 0.2
_SLACK_PIXELS = 1.5


class _Box(NamedTuple):
    numbers: list[float]
    annotation: AnnotationEntry
    size: Size | None


def check_box_format(images: Sequence[tuple[Item, Size | None]], report: Report) -> None:
    """Judges an even sample of the images' annotations. Each image comes with its size."""
    total = sum(len(item.annotations) for item, _ in images)
    pairs = ((annotation, size) for item, size in images for annotation in item.annotations)
    boxes = [
        _Box(numbers, annotation.entry, size)
        for annotation, size in itertools.islice(pairs, 0, None, total // _SAMPLE + 1)
        if isinstance(annotation, CocoAnnotation)
        and (numbers := as_xywh(annotation.entry.bbox))
        and any(numbers)
    ]

    fractions = [box for box in boxes if all(-0.05 <= number <= 1.05 for number in box.numbers)]
    corners = [box for box in boxes if _fits_as_corners(box)]
    if fractions and len(fractions) >= _THROUGHOUT * len(boxes):
        report.add(Kind.LOOKS_LIKE_FRACTIONS, _case(fractions[0]), total)
    elif len(corners) >= max(_THROUGHOUT * len(boxes), 2):
        telling = [box for box in corners if _better_as_corners(box)]
        if len(telling) >= _TELLING * len(boxes):
            report.add(Kind.LOOKS_LIKE_CORNERS, _case(telling[0]), total)


def _fits_as_corners(box: _Box) -> bool:
    left, top, right, bottom = box.numbers
    height, width = box.size or (math.inf, math.inf)
    return left < right <= width + _SLACK_PIXELS and top < bottom <= height + _SLACK_PIXELS


def _better_as_corners(box: _Box) -> bool:
    """Whether the segmentation, the area or else the image's edge agrees only with corners."""
    x, y, third, fourth = box.numbers
    with contextlib.suppress(Invalid):
        if extent := read_segmentation(box.annotation.segmentation, box.size).extent:
            return 4 * math.dist(extent, box.numbers) < math.dist(extent, (x, y, x + third, y + fourth))
    area = as_number(box.annotation.area) or 0
    if math.isclose(area, (third - x) * (fourth - y), rel_tol=0.01):
        return not math.isclose(area, third * fourth, rel_tol=0.01)
    height, width = box.size or (math.inf, math.inf)
    return x + third > width + _SLACK_PIXELS or y + fourth > height + _SLACK_PIXELS


def _case(box: _Box) -> str:
    annotation = box.annotation
    return f"{annotation} (image {show(annotation.image_id)}) has the bbox {show(annotation.bbox)}"

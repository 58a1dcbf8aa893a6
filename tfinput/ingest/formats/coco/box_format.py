"""Tells when a whole file's boxes are in another format than COCO's [x, y, width, height] in pixels."""

import contextlib
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from tfinput.ingest.formats.coco.annotation import CocoAnnotation, four_numbers
from tfinput.ingest.formats.coco.document import AnnotationEntry
from tfinput.ingest.formats.coco.segmentation import read_segmentation
from tfinput.ingest.model.annotations import Item
from tfinput.ingest.model.boxes import are_fractions, as_corners
from tfinput.ingest.model.options import BoxFormat
from tfinput.ingest.model.values import Size, as_number, show
from tfinput.ingest.report import Invalid, Kind, Report

_SAMPLE = 2000
_THROUGHOUT = 0.95
# Large centred objects also read well as corners, so this share must read badly as they are.
_TELLING = 0.2
_SLACK_PIXELS = 1.5
# Fewer boxes than this may pass the edge and fit as corners by chance.
_TELLING_BOXES = 5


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
        and annotation.meaning.box_format is None
        and (numbers := four_numbers(annotation.entry.bbox))
        and any(numbers)
    ]
    if not boxes:
        return
    corners = list(filter(_fits_as_corners, boxes))
    if len(corners) < _THROUGHOUT * len(boxes):
        corners = []
    fractions = [box for box in boxes if are_fractions(box.numbers)]
    corners = [box for box in corners if _better_as_corners(box, len(boxes))]
    centres = [box for box in boxes if _segmentation_prefers(box, "center_xywh")]
    for kind, cases, enough in (
        (Kind.LOOKS_LIKE_FRACTIONS, fractions, _THROUGHOUT * len(boxes)),
        (Kind.LOOKS_LIKE_CORNERS, corners, _TELLING * len(boxes)),
        (Kind.LOOKS_LIKE_CENTRES, centres, max(len(boxes) / 2, 2)),
    ):
        if len(cases) >= enough:
            report.add(kind, _case(cases[0]), total)
            return


def _fits_as_corners(box: _Box) -> bool:
    left, top, right, bottom = box.numbers
    height, width = box.size or (math.inf, math.inf)
    return left < right <= width + _SLACK_PIXELS and top < bottom <= height + _SLACK_PIXELS


def _segmentation_prefers(box: _Box, format_: BoxFormat) -> bool | None:
    """Returns None if the box has no segmentation."""
    with contextlib.suppress(Invalid):
        if extent := read_segmentation(box.annotation.segmentation, box.size).extent:
            other, usual = as_corners(box.numbers, format_, None), as_corners(box.numbers, "xywh", None)
            return _SLACK_PIXELS + 4 * math.dist(extent, other) < math.dist(extent, usual)
    return None


def _better_as_corners(box: _Box, count: int) -> bool:
    """Whether the segmentation, the area or else the image's edge agrees only with corners, in `count` boxes."""
    x, y, third, fourth = box.numbers
    if (prefers := _segmentation_prefers(box, "xyxy")) is not None:
        return prefers
    area = as_number(box.annotation.area) or 0
    fits_as_given = math.isclose(area, third * fourth, rel_tol=0.01)
    if math.isclose(area, (third - x) * (fourth - y), rel_tol=0.01):
        return not fits_as_given
    height, width = box.size or (math.inf, math.inf)
    passes_edge = x + third > width + _SLACK_PIXELS or y + fourth > height + _SLACK_PIXELS
    return passes_edge and count >= (_TELLING_BOXES if fits_as_given else 2)


def _case(box: _Box) -> str:
    annotation = box.annotation
    return f"{annotation} (image {show(annotation.image_id)}) has the bbox {show(annotation.bbox)}"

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
# True boxes pass the edge too, mostly by little. It takes two that are a quarter outside, or ten that are less so.
_FAR_OUTSIDE, _FAR_WEIGHT, _NEAR_WEIGHT = 0.25, 1 / 2, 1 / 10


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
    fitting = list(filter(_fits_as_corners, boxes))
    weights = list(map(_evidence_of_corners, fitting))
    is_telling = len(fitting) >= _THROUGHOUT * len(boxes) and math.fsum(weights) >= 1
    corners = list(itertools.compress(fitting, weights)) if is_telling else []
    fractions = [box for box in boxes if are_fractions(box.numbers)]
    centres = [box for box in boxes if _segmentation_prefers(box, "center_xywh")]
    for kind, cases, enough in (
        (Kind.LOOKS_LIKE_FRACTIONS, fractions, _THROUGHOUT * len(boxes)),
        (Kind.LOOKS_LIKE_CORNERS, corners, _TELLING * len(boxes)),
        (Kind.LOOKS_LIKE_CENTRES, centres, max(len(boxes) / 2, 2)),
    ):
        if len(cases) >= enough:
            entry = cases[0].annotation
            report.add(kind, f"{entry} (image {show(entry.image_id)}) has the bbox {show(entry.bbox)}", total)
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


def _evidence_of_corners(box: _Box) -> float:
    """Returns 1 if the segmentation or the area agrees only with corners, and less if only the image's edge does."""
    x, y, third, fourth = box.numbers
    if (prefers := _segmentation_prefers(box, "xyxy")) is not None:
        return prefers
    area = as_number(box.annotation.area) or 0
    if math.isclose(area, (third - x) * (fourth - y), rel_tol=0.01):
        return not math.isclose(area, third * fourth, rel_tol=0.01)
    height, width = box.size or (math.inf, math.inf)
    right, below = x + third - width - _SLACK_PIXELS, y + fourth - height - _SLACK_PIXELS
    if right > _FAR_OUTSIDE * third or below > _FAR_OUTSIDE * fourth:
        return _FAR_WEIGHT
    return _NEAR_WEIGHT if max(right, below) > 0 else 0

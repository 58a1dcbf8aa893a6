"""Turns one annotation into an object that is safe to train on, and reports what that took."""

import math
from typing import Any, NamedTuple

from pycocotools import mask as coco_mask

from tfinput.detection.records.schema import Category
from tfinput.ingest.formats.coco.annotations import Annotation, as_number, show
from tfinput.ingest.formats.coco.segmentation import Box, Segmentation, Size, read_segmentation
from tfinput.ingest.images import masks
from tfinput.ingest.report import Invalid, Kind, Report

# Records hold boxes as float32 fractions of the image, where a thinner side could round to nothing.
_THINNEST_FRACTION = 2**-22
# A polygon in a box thinner than this may miss every pixel's centre through no fault of its own.
_THIN_PIXELS = 3
_CROWD_VALUES = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}
_NO_SEGMENTATION = Segmentation([], [], None, [])


class Instance(NamedTuple):
    """An object. `box` is (x1, y1, x2, y2) within the image, and `mask` is None unless masks are drawn."""

    category: Category
    box: Box
    area: float
    is_crowd: bool
    has_mask: bool
    mask: masks.Rle | None


class MaskPolicy(NamedTuple):
    """Whether masks are `kept`, `required` of every object, and `drawn` or merely checked."""

    kept: bool
    required: bool
    drawn: bool


def read_object(
    annotation: Annotation,
    category: Category,
    image: str,
    size: Size | None,
    policy: MaskPolicy,
    report: Report,
) -> Instance | None:
    """Returns the object, or None if it is left out. `image` names its image in the report."""
    remarks: list[tuple[Kind, str]] = []
    instance = None
    try:
        instance = _read(annotation, category, size, policy, remarks)
    except Invalid as invalid:
        remarks = [(invalid.kind, invalid.cause)]
    for kind, cause in remarks:
        report.add(kind, f"{describe(annotation)} ({image}) {cause}")
    return instance


def describe(annotation: Annotation) -> str:
    if annotation.id is None:
        return "an annotation with no id"
    return f"annotation {annotation.id if type(annotation.id) is int else show(annotation.id)}"


def as_xywh(bbox: Any) -> list[float] | None:
    """Returns the four finite numbers of a "bbox", or None if it is anything else."""
    if not isinstance(bbox, list) or len(bbox) != 4:
        return None
    numbers = [number for number in map(as_number, bbox) if number is not None]
    return numbers if len(numbers) == 4 else None


def _read(
    annotation: Annotation,
    category: Category,
    size: Size | None,
    policy: MaskPolicy,
    remarks: list[tuple[Kind, str]],
) -> Instance:
    area = as_number(annotation.area) or 0.0
    has_area = 0 < area < 1e30
    shape = _NO_SEGMENTATION
    if policy.kept or not annotation.bbox or not has_area:
        shape = read_segmentation(annotation.segmentation, size)
        remarks += [(Kind.BAD_SEGMENTATION, f"has {fault}") for fault in shape.faults]
    box = _read_box(annotation.bbox, shape.extent, size, remarks)

    has_mask, mask = shape.extent is not None, None
    if shape.extent and not _touch(shape.extent, box):
        cause = f"has a segmentation that misses its bbox, {show(annotation.bbox)}"
        if policy.required:
            raise Invalid(Kind.MASK_REQUIRED, cause)
        remarks.append((Kind.MASK_OFF_BOX, cause))
    if has_mask and size and policy.drawn:
        mask = _draw(shape, box, size, remarks)
        has_mask = mask is not None
    if policy.required and not has_mask:
        causes = [*shape.faults, "no usable segmentation"]
        raise Invalid(Kind.MASK_REQUIRED, f"has {causes[0]}")
    if policy.kept and not has_mask:
        remarks.append((Kind.NO_MASK, "has no usable segmentation"))

    if not has_area:
        area = float(coco_mask.area(mask)) if mask else (box[2] - box[0]) * (box[3] - box[1])
        given = "no area" if annotation.area is None else f"the area {show(annotation.area)}"
        remarks.append((Kind.AREA_DERIVED, f"has {given}"))
    if annotation.iscrowd is None:
        remarks.append((Kind.CROWD_ASSUMED, "has no iscrowd"))
    elif str(annotation.iscrowd).lower() not in _CROWD_VALUES:
        raise Invalid(Kind.BAD_CROWD, f"has the iscrowd {show(annotation.iscrowd)}")
    is_crowd = _CROWD_VALUES.get(str(annotation.iscrowd).lower(), False)
    return Instance(category, box, area, is_crowd, has_mask and policy.kept, mask if policy.kept else None)


def _read_box(bbox: Any, extent: Box | None, size: Size | None, remarks: list[tuple[Kind, str]]) -> Box:
    if bbox:
        xywh = as_xywh(bbox)
        if xywh is None:
            raise Invalid(Kind.BAD_BOX, f"has the bbox {show(bbox)}, which is not four numbers")
        given = xywh[0], xywh[1], xywh[0] + xywh[2], xywh[1] + xywh[3]
    elif extent:
        given = extent
        remarks.append((Kind.BOX_DERIVED, "has no bbox"))
    else:
        raise Invalid(Kind.BAD_BOX, "has neither a bbox nor a usable segmentation")

    height, width = size or (math.inf, math.inf)
    box = max(given[0], 0), max(given[1], 0), min(given[2], width), min(given[3], height)
    has_area = _has_area(box, size)
    if has_area and box == given:
        return box
    cause = f"has the bbox {show(bbox)}" if bbox else f"has a segmentation within {show(list(given))}"
    if not _has_area(given, size):
        raise Invalid(Kind.EMPTY_BOX, cause)
    if size:
        cause += f" in a {width}x{height} image"
    if not has_area:
        raise Invalid(Kind.BOX_OUTSIDE, cause)
    excess = max(abs(before - after) for before, after in zip(given, box, strict=True))
    remarks.append((Kind.BOX_CLIPPED if excess > 1 else Kind.BOX_TRIMMED, cause))
    return box


def _has_area(box: Box, size: Size | None) -> bool:
    height, width = size or (0, 0)
    return box[2] - box[0] > width * _THINNEST_FRACTION and box[3] - box[1] > height * _THINNEST_FRACTION


def _touch(a: Box, b: Box) -> bool:
    return a[0] <= b[2] and b[0] <= a[2] and a[1] <= b[3] and b[1] <= a[3]


def _draw(shape: Segmentation, box: Box, size: Size, remarks: list[tuple[Kind, str]]) -> masks.Rle | None:
    """Returns a mask that is never blank, or None."""
    mask = shape.draw(size)
    if coco_mask.area(mask):
        return mask
    if min(box[2] - box[0], box[3] - box[1]) < _THIN_PIXELS:
        remarks.append((Kind.THIN_MASK, f"is {box[2] - box[0]:.2f}x{box[3] - box[1]:.2f} pixels"))
        return masks.draw_box(box, *size)
    remarks.append((Kind.BAD_SEGMENTATION, "has polygons that cover no pixel"))
    return None

"""Turns annotations, of any format, into objects that are safe to train on, and reports what that took."""

import math
from typing import NamedTuple

from pycocotools import mask as coco_mask

from tfinput.ingest.images import masks
from tfinput.ingest.model.annotations import UNLABELLED, Annotation, Item, Keypoint, StatedObject
from tfinput.ingest.model.segmentation import Segmentation
from tfinput.ingest.model.values import Box, Size, show
from tfinput.ingest.report import Invalid, Kind, Remarks, Report
from tfinput.sources.tfrecord.schema import Category

# Records hold boxes as float32 fractions of the image, where a thinner side could round to nothing.
_THINNEST_FRACTION = 2**-22
# A polygon in a box thinner than this may miss every pixel's centre through no fault of its own.
_THIN_PIXELS = 3
# A box disagrees with its segmentation if their IoU is lower than this, and not through rounding alone.
_AGREEING_IOU, _ROUNDING_PIXELS = 0.7, 2


class Instance(NamedTuple):
    """An object. `box` is (x1, y1, x2, y2) within the image, and `mask` is None unless masks are drawn.

    `keypoints` has one (x, y, visibility) for each point of the data set, or is None if the object has none.
    `stated` is the object as its file gives it, before clipping.
    """

    category: Category
    box: Box
    area: float
    has_mask: bool
    mask: masks.Rle | None
    keypoints: list[Keypoint] | None
    stated: StatedObject


class MaskPolicy(NamedTuple):
    """Whether masks are `kept`, `required` of every object, and `drawn` or merely checked."""

    kept: bool
    required: bool
    drawn: bool


def read_objects(item: Item, size: Size | None, policy: MaskPolicy, report: Report) -> list[Instance]:
    """Returns an image's usable objects, each once."""
    objects: dict[object, Instance] = {}
    for annotation, category in zip(item.annotations, item.categories, strict=True):
        remarks: Remarks = []
        try:
            stated = annotation.read(size, policy.kept, remarks)
            # A repeated crowd changes no target and no score.
            key = len(objects) if stated.is_crowd and not stated.is_difficult else _identity(category, stated)
            if key in objects:
                raise Invalid(Kind.REPEATED_OBJECT, f"repeats {annotation.quote_box()}")
            objects[key] = _check(annotation, category, stated, size, policy, remarks)
        except Invalid as invalid:
            remarks = [(invalid.kind, invalid.cause)]
        for kind, cause in remarks:
            report.add(kind, f"{annotation} ({item}) {cause}")
    return list(objects.values())


def _identity(category: Category, stated: StatedObject) -> object:
    """Two objects may have one box, as crossed sticks do, so all else must be equal too."""
    shape = *map(tuple, stated.segmentation.polygons), *(rle["counts"] for rle in stated.segmentation.rles)
    return category.label, stated.box, stated.area, stated.is_crowd, shape, tuple(stated.keypoints or ())


def _check(
    annotation: Annotation,
    category: Category,
    stated: StatedObject,
    size: Size | None,
    policy: MaskPolicy,
    remarks: Remarks,
) -> Instance:
    shape = stated.segmentation
    remarks += [(Kind.BAD_SEGMENTATION, f"has {fault}") for fault in shape.faults]
    box = _read_box(annotation, stated, size, remarks)

    has_mask, mask = shape.extent is not None, None
    if shape.extent and not _touch(shape.extent, box):
        cause = f"has a segmentation that misses {annotation.quote_box()}"
        if policy.required:
            raise Invalid(Kind.MASK_REQUIRED, cause)
        remarks.append((Kind.MASK_OFF_BOX, cause))
        has_mask = False
    elif shape.extent and not shape.faults and _disagree(box, _clip(shape.extent, stated.frame)):
        remarks.append((Kind.BOX_DISAGREES, f"has {annotation.quote_box()} and {_quote(shape.extent)}"))
    if has_mask and size and policy.drawn:
        mask = _draw(shape, box, size, remarks)
        has_mask = mask is not None
    if policy.required and not has_mask:
        causes = [*shape.faults, "no usable segmentation"]
        raise Invalid(Kind.MASK_REQUIRED, f"has {causes[0]}")
    if policy.kept and not has_mask:
        remarks.append((Kind.NO_MASK, "has no usable segmentation"))

    area = stated.area or (float(coco_mask.area(mask)) if mask else _area(box))
    keypoints = _read_keypoints(stated.keypoints, stated.frame, remarks) if stated.keypoints else None
    mask = mask if policy.kept else None
    return Instance(category, box, area, has_mask and policy.kept, mask, keypoints, stated)


def _read_box(annotation: Annotation, stated: StatedObject, size: Size | None, remarks: Remarks) -> Box:
    given = stated.box or stated.segmentation.extent
    if given is None:
        raise Invalid(Kind.BAD_BOX, "has neither a bbox nor a usable segmentation")
    box = _clip(given, stated.frame)
    has_area = _has_area(box, stated.frame)
    if has_area and box == given:
        return box
    cause = f"has {annotation.quote_box() if stated.box else _quote(given)}"
    if not _has_area(given, stated.frame):
        raise Invalid(Kind.EMPTY_BOX, cause)
    if size:
        cause += f" in a {size[1]}x{size[0]} image"
    if not has_area:
        raise Invalid(Kind.BOX_OUTSIDE, cause)
    remarks.append((Kind.BOX_CLIPPED if _distance(given, box) > 1 else Kind.BOX_TRIMMED, cause))
    return box


def _read_keypoints(given: list[Keypoint], size: Size | None, remarks: Remarks) -> list[Keypoint] | None:
    height, width = size or (math.inf, math.inf)
    points = []
    for number, (x, y, visibility) in enumerate(given):
        if visibility not in (0, 1, 2):
            remarks.append((Kind.BAD_KEYPOINTS, f"has the visibility {visibility:g}, which is not 0, 1 or 2"))
            return None
        is_inside = -1 <= x <= width + 1 and -1 <= y <= height + 1
        if visibility and is_inside:
            points.append((min(max(x, 0), width), min(max(y, 0), height), visibility))
            continue
        if visibility:
            remarks.append((Kind.KEYPOINT_OUTSIDE, f"has keypoint {number} outside the image"))
        points.append(UNLABELLED)
    return points


def _quote(extent: Box) -> str:
    return f"a segmentation from (x, y) {show(extent[:2])} to {show(extent[2:])}"


def _clip(box: Box, size: Size | None) -> Box:
    height, width = size or (math.inf, math.inf)
    return max(box[0], 0), max(box[1], 0), min(box[2], width), min(box[3], height)


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _has_area(box: Box, size: Size | None) -> bool:
    height, width = size or (0, 0)
    return box[2] - box[0] > width * _THINNEST_FRACTION and box[3] - box[1] > height * _THINNEST_FRACTION


def _touch(a: Box, b: Box) -> bool:
    return a[0] <= b[2] and b[0] <= a[2] and a[1] <= b[3] and b[1] <= a[3]


def _distance(a: Box, b: Box) -> float:
    """Returns how far apart the sides that differ most are."""
    return max(abs(a[0] - b[0]), abs(a[1] - b[1]), abs(a[2] - b[2]), abs(a[3] - b[3]))


def _disagree(a: Box, b: Box) -> bool:
    """Judges two boxes that touch."""
    if _distance(a, b) <= _ROUNDING_PIXELS:
        return False
    common = _area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))
    return common < _AGREEING_IOU * (_area(a) + _area(b) - common)


def _draw(shape: Segmentation, box: Box, size: Size, remarks: Remarks) -> masks.Rle | None:
    """Returns a mask that is never blank, or None."""
    mask = shape.draw(size)
    if coco_mask.area(mask):
        return mask
    if min(box[2] - box[0], box[3] - box[1]) < _THIN_PIXELS:
        remarks.append((Kind.THIN_MASK, f"is {box[2] - box[0]:.2f}x{box[3] - box[1]:.2f} pixels"))
        return masks.draw_box(box, *size)
    remarks.append((Kind.BAD_SEGMENTATION, "has polygons that cover no pixel"))
    return None

"""Reads the values of one COCO annotation."""

import contextlib
from typing import NamedTuple

import msgspec

from tfinput.ingest.formats.coco.document import AnnotationEntry
from tfinput.ingest.formats.coco.segmentation import read_segmentation
from tfinput.ingest.model import boxes
from tfinput.ingest.model.annotations import UNLABELLED, Keypoint, StatedObject
from tfinput.ingest.model.flags import PLAIN, Meaning
from tfinput.ingest.model.segmentation import NO_SEGMENTATION
from tfinput.ingest.model.values import NOT_FINITE, Size, as_number, id_key, show
from tfinput.ingest.report import Invalid, Kind, Remarks

_CROWD_VALUES = {"0": False, "0.0": False, "false": False, "1": True, "1.0": True, "true": True}


class KeypointSlots(NamedTuple):
    """Where a category's points go among the `total` of the data set."""

    places: list[int]
    total: int


class CocoAnnotation(msgspec.Struct, gc=False):
    """`meaning` is what the fields beside COCO's own say."""

    entry: AnnotationEntry
    meaning: Meaning = PLAIN
    slots: KeypointSlots | None = None

    def __str__(self) -> str:
        return str(self.entry)

    @property
    def category(self) -> str:
        return id_key(self.entry.category_id)

    def quote_category(self) -> str:
        return quote_field(self.entry, "category_id")

    def quote_box(self) -> str:
        return f"the bbox {show(self.entry.bbox)}"

    def read(self, size: Size | None, wants_mask: bool, remarks: Remarks) -> StatedObject:
        entry, meaning, bbox = self.entry, self.meaning, self.entry.bbox
        format_, area = meaning.box_format or "xywh", as_number(entry.area)
        size, is_relative = boxes.frame(size, format_), boxes.is_relative(format_)
        # Beside a box in fractions, the area and the polygons may be in fractions too.
        if area is None or not (1 if is_relative else 0) < area < 1e30:
            area = None
            given = "no area" if entry.area is None else f"the area {show(entry.area)}"
            remarks.append((Kind.AREA_DERIVED, f"has {given}"))
        shape = NO_SEGMENTATION
        if wants_mask or not bbox or not area or meaning.degrees:
            shape = read_segmentation(entry.segmentation, size)
        if size and is_relative and shape.extent and boxes.are_fractions(shape.extent):
            polygons = [boxes.in_pixels(polygon, size) for polygon in shape.polygons]
            shape = read_segmentation(msgspec.Raw(msgspec.json.encode(polygons)), size)

        numbers = four_numbers(bbox)
        if not bbox:
            remarks.append((Kind.BOX_DERIVED, "has no bbox"))
        elif numbers is None:
            cause = f"has {self.quote_box()}, which is not four numbers, [x, y, width, height]"
            raise Invalid(Kind.BAD_BOX, cause)
        box = boxes.as_corners(numbers, format_, size) if numbers else None
        xywh = numbers if numbers and format_ == "xywh" and min(numbers[2:]) > 0 else None
        keypoints = self._keypoints(self.slots, remarks) if self.slots else None
        stated = StatedObject(size, box, shape, area, self._is_crowd(remarks), keypoints, xywh=xywh)
        return meaning.apply(stated)

    def _is_crowd(self, remarks: Remarks) -> bool:
        value = self.entry.iscrowd
        if value is None:
            remarks.append((Kind.CROWD_ASSUMED, "has no iscrowd"))
            return False
        if (is_crowd := _CROWD_VALUES.get(str(value).lower())) is None:
            raise Invalid(Kind.BAD_CROWD, f"has the iscrowd {show(value)}")
        return is_crowd

    def _keypoints(self, slots: KeypointSlots, remarks: Remarks) -> list[Keypoint] | None:
        values = keypoint_values(self.entry)
        if not values:
            return None
        if len(values) != 3 * len(slots.places):
            cause = f"has {len(values)} keypoint values, and its category has {len(slots.places)} points"
            remarks.append((Kind.BAD_KEYPOINTS, cause))
            return None
        points = [UNLABELLED] * slots.total
        for number, place in enumerate(slots.places):
            given = values[3 * number : 3 * number + 3]
            x, y, visibility = map(as_number, given)
            if visibility == 0:
                continue
            if x is None or y is None or visibility is None:
                cause = f"has {show(given)} as keypoint {number}"
                if any(value in NOT_FINITE for value in given):
                    raise Invalid(Kind.BAD_ANNOTATION, cause)
                remarks.append((Kind.BAD_KEYPOINTS, cause))
                return None
            points[place] = x, y, visibility
        return points


def four_numbers(bbox: object) -> list[float] | None:
    """Returns the four finite numbers of a "bbox", or None if it is anything else."""
    if not isinstance(bbox, list) or len(bbox) != 4:
        return None
    numbers = [number for number in map(as_number, bbox) if number is not None]
    return numbers if len(numbers) == 4 else None


def keypoint_values(entry: AnnotationEntry) -> list[object]:
    """Returns "keypoints" as one flat list, also where each point is a list of its own."""
    value = [bytes(entry.keypoints)]
    with contextlib.suppress(msgspec.DecodeError):
        value = msgspec.json.decode(entry.keypoints) or []
    if not isinstance(value, list):
        return [value]
    return [number for each in value for number in (each if isinstance(each, list) else [each])]


def quote_field(entry: AnnotationEntry, name: str) -> str:
    value = getattr(entry, name)
    return f"no {name}" if value is None else f"{name} {show(value)}"

"""Reads the values of one COCO annotation."""

import contextlib
from typing import NamedTuple

import msgspec

from tfinput.ingest.formats.coco.document import AnnotationEntry
from tfinput.ingest.formats.coco.segmentation import read_segmentation
from tfinput.ingest.model.annotations import UNLABELLED, Keypoint, StatedObject
from tfinput.ingest.model.flags import PLAIN, Meaning
from tfinput.ingest.model.segmentation import NO_SEGMENTATION
from tfinput.ingest.model.values import NOT_FINITE, Box, Size, as_number, id_key, show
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
        entry = self.entry
        area = as_number(entry.area)
        if area is None or not 0 < area < 1e30:
            area = None
            given = "no area" if entry.area is None else f"the area {show(entry.area)}"
            remarks.append((Kind.AREA_DERIVED, f"has {given}"))
        segmentation = NO_SEGMENTATION
        if wants_mask or not entry.bbox or not area:
            segmentation = read_segmentation(entry.segmentation, size)
        box, is_crowd = self._box(remarks), self._is_crowd(remarks) or self.meaning.is_crowd
        keypoints = self._keypoints(self.slots, remarks) if self.slots else None
        return StatedObject(size, box, segmentation, area, is_crowd, keypoints, self.meaning.is_difficult)

    def _box(self, remarks: Remarks) -> Box | None:
        if not self.entry.bbox:
            remarks.append((Kind.BOX_DERIVED, "has no bbox"))
            return None
        xywh = as_xywh(self.entry.bbox)
        if xywh is None:
            raise Invalid(
                Kind.BAD_BOX,
                f"has {self.quote_box()}, which is not four numbers, [x, y, width, height] in pixels",
            )
        return xywh[0], xywh[1], xywh[0] + xywh[2], xywh[1] + xywh[3]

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


def as_xywh(bbox: object) -> list[float] | None:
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

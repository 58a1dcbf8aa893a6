"""Judges the fields that labelling tools add to an object, some of which change what it means."""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, get_args

from tfinput.ingest.model.annotations import StatedObject
from tfinput.ingest.model.boxes import turned_corners
from tfinput.ingest.model.options import BoxFormat, Options
from tfinput.ingest.model.segmentation import outlined
from tfinput.ingest.model.values import as_number, letters, show
from tfinput.ingest.report import Invalid, Kind, Report

# What each sets in a `Meaning`. A name may also start with "is".
_SWITCHES = {
    **dict.fromkeys(("crowd", "groupof"), "is_crowd"),
    **dict.fromkeys(("ignore", "ignored", "difficult", "dontcare"), "is_difficult"),
    **dict.fromkeys(("uncertain", "unsure", "invalid"), "is_difficult"),
    **dict.fromkeys(("deleted", "removed", "outside", "skip", "exclude", "excluded"), "is_left_out"),
}
_DIFFICULT_IF_OFF = ("valid", "visible")
_GONE_IMAGE = ("ignore", "ignored", "deleted", "removed", "exclude", "excluded")
_IGNORED_REGIONS = ("ignoreregions", "ignoredregions")
_ANGLES = ("rotation", "angle", "theta")
_BOX_MODES = ("bboxmode", "boxmode", "bboxformat", "boxformat")
_CLOCKWISE_DEGREES = {
    "degrees": 1,
    "radians": 180 / math.pi,
    "ccw_degrees": -1,
    "ccw_radians": -180 / math.pi,
}
# detectron2's BoxMode, in the order of its numbers. The last has the angle as a fifth number.
_DETECTRON2 = {
    "xyxyabs": "xyxy",
    "xywhabs": "xywh",
    "xyxyrel": "rel_xyxy",
    "xywhrel": "rel_xywh",
    "xywhaabs": "center_xywh",
}
_BOX_FORMATS: dict[object, str] = {
    **dict(enumerate(_DETECTRON2.values())),
    **{prefix + name: format_ for name, format_ in _DETECTRON2.items() for prefix in ("", "boxmode")},
    **{letters(name): name for name in get_args(BoxFormat)},
}
_WORDS = {"true": 1, "yes": 1, "y": 1, "on": 1, "false": 0, "no": 0, "n": 0, "off": 0}
_UNSET = ("", "none", "null", "unspecified", "unknown")

_key = functools.lru_cache(maxsize=1024)(lambda name: letters(name).removeprefix("is"))


class Meaning(NamedTuple):
    """What an object's extra fields say of it. `degrees` turn its box clockwise, and a `fault` makes it unusable."""

    is_crowd: bool = False
    is_difficult: bool = False
    is_left_out: bool = False
    box_format: BoxFormat | None = None
    degrees: float | None = None
    fault: tuple[Kind, str] | None = None

    def apply(self, stated: StatedObject) -> StatedObject:
        if self.fault:
            raise Invalid(*self.fault)
        if self.is_crowd or self.is_difficult:
            # COCO files often repeat iscrowd as ignore, and that is still a true crowd.
            is_difficult = not (self.is_crowd or stated.is_crowd)
            stated = stated._replace(is_crowd=True, is_difficult=is_difficult)
        if self.degrees is None or stated.box is None:
            return stated
        # An outline of the object's own is where it was drawn, unless it only repeats the corners of the box.
        shape = stated.segmentation
        corners = {round(side) for side in stated.box}
        if shape.rles or any(round(number) not in corners for each in shape.polygons for number in each):
            return stated._replace(box=None, xywh=None) if self.degrees else stated
        box, shape = outlined(turned_corners(stated.box, self.degrees), stated.frame)
        return stated._replace(box=box, segmentation=shape, xywh=None)


PLAIN = Meaning()


class _Flagged(Protocol):
    meaning: Meaning


def settle_turns(objects: Sequence[_Flagged]) -> bool:
    """Returns whether any box is turned. CVAT gives every box a rotation, and 0 alone asks for no masks."""
    if any(each.meaning.degrees for each in objects):
        return True
    for each in objects:
        if each.meaning.degrees is not None:
            each.meaning = each.meaning._replace(degrees=None)
    return False


class Flags:
    """Reads the extra fields of a data set's objects, and tallies them so that the report has a line a name."""

    def __init__(self, options: Options) -> None:
        self._plain, self._angles = Meaning(box_format=options.box_format), options.angles
        self._counts: Counter[tuple[Kind, str]] = Counter()
        self._examples: dict[tuple[Kind, str], str] = {}

    def read(self, fields: Mapping[str, object], annotation: object, known: Meaning = PLAIN) -> Meaning:
        """`annotation` names the object, and `known` is what its format's own fields say."""
        meaning = self._plain if known == PLAIN else known
        for field, whole in fields.items():
            for name, value in _flags(field, whole):
                if change := self._judge(name, value):
                    meaning = meaning._replace(**change)
                    [(attribute, is_set)] = change.items()
                    if is_set and (kind := _NOTES.get(attribute)):
                        key = kind, name if name == field else f"{field}.{name}"
                        self._counts[key] += 1
                        if key not in self._examples:
                            self._examples[key] = f", such as {annotation}, where it is {show(value)}"
            if _key(field) not in _SWITCHES and _key(field) not in _ANGLES + _BOX_MODES:
                self._counts[Kind.FIELD_NOT_STORED, field] += 1
        return meaning

    def report(self, report: Report) -> None:
        for (kind, name), count in self._counts.items():
            report.add(kind, f"{show(name)}, in {count:,} annotations{self._examples.get((kind, name), '')}")

    def _judge(self, name: str, value: object) -> dict[str, Any] | None:
        """Returns the one field of a `Meaning` that a flag sets, if any."""
        key, text = _key(name), str(value).strip().lower()
        if text in _UNSET:
            return None
        number = _as_switch(value)
        if key in _SWITCHES and number is not None:
            return {_SWITCHES[key]: True} if number else None
        if key in _DIFFICULT_IF_OFF and number == 0:
            return {"is_difficult": True}
        if key in _BOX_MODES and (format_ := _BOX_FORMATS.get(letters(text) if number is None else number)):
            return {"box_format": format_}
        if key in _SWITCHES or key in _BOX_MODES:
            return {"fault": (Kind.BAD_ANNOTATION, f"has the {name} {show(value)}")}
        if key not in _ANGLES or number is None or text in _WORDS or self._angles == "ignore":
            return None
        # Only "rotation" has a usual meaning, which is CVAT's.
        if number and not self._angles and key != "rotation":
            return {"fault": (Kind.UNKNOWN_ANGLE, f"has the {name} {show(value)}")}
        return {"degrees": number * _CLOCKWISE_DEGREES[self._angles or "degrees"]}


_NOTES = {
    "is_crowd": Kind.TAKEN_AS_CROWD,
    "is_difficult": Kind.TAKEN_AS_CROWD,
    "is_left_out": Kind.MARKED_AS_GONE,
    "degrees": Kind.BOX_TURNED,
}


def judge_image(fields: Mapping[str, object]) -> Kind | None:
    """Returns why an image's extra fields keep it from being used, if they do."""
    for name, value in fields.items():
        if _key(name) in _GONE_IMAGE and _as_switch(value):
            return Kind.MARKED_AS_GONE
    has_regions = any(value and _key(name) in _IGNORED_REGIONS for name, value in fields.items())
    return Kind.IGNORED_REGIONS if has_regions else None


def _as_switch(value: object) -> float | None:
    """Returns a number, which is 1 or 0 for words such as yes and no."""
    return _WORDS.get(str(value).strip().lower(), as_number(value))


def _flags(field: str, value: object) -> Iterator[tuple[str, object]]:
    """Yields a field's (name, value), or those that it groups, as "attributes" does in three forms."""
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list):
        for each in value:
            if isinstance(each, dict) and "name" in each:
                yield str(each["name"]), each.get("value", True)
            # As a bare tag, "outside" means outdoors.
            elif isinstance(each, str) and _key(each) in _SWITCHES and _key(each) != "outside":
                yield each, True
    else:
        yield field, value

"""Judges the fields that labelling tools add to an object, some of which change what it means."""

import functools
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tfinput.ingest.model.values import as_number, letters, show
from tfinput.ingest.report import Kind, Report

# Each asks that the object be neither trained on nor held against a model, which is what a crowd is.
_DIFFICULT = {"ignore", "ignored", "isignore", "isignored", "difficult", "isdifficult"}
_AS_CROWD = _DIFFICULT | {"crowd", "iscrowd", "groupof", "isgroupof"}
# These describe a true object whose box is right, or the tool's own bookkeeping.
_HARMLESS = {"occluded", "isoccluded", "truncated", "istruncated", "isbbox", "keyframe", "verified"}
# These put the object or its box in doubt unless they have the value given here.
_USUAL_VALUES = {
    **dict.fromkeys(("rotation", "angle", "theta", "outside", "deleted", "uncertain", "unsure"), 0),
    **dict.fromkeys(("invalid", "skip", "exclude", "excluded", "dontcare", "fake", "negative"), 0),
    **dict.fromkeys(("score", "confidence", "valid", "isvalid", "visible", "isvisible", "bboxmode"), 1),
}
_WORDS = {"true": 1, "yes": 1, "y": 1, "on": 1, "false": 0, "no": 0, "n": 0, "off": 0}
_UNSET = ("", "none", "null", "unspecified", "unknown")

_letters = functools.lru_cache(maxsize=1024)(letters)


class Meaning(NamedTuple):
    """What an object's extra fields say of it."""

    is_crowd: bool = False
    is_difficult: bool = False


PLAIN = Meaning()


class Flags:
    """Tallies the extra fields of a data set's objects, so that the report has a line for each name."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[Kind, str]] = Counter()
        self._examples: dict[tuple[Kind, str], str] = {}

    def read(self, fields: Mapping[str, object], annotation: object) -> Meaning:
        """`annotation` names the object."""
        is_crowd = is_difficult = False
        for field, whole in fields.items():
            for name, value in _flags(field, whole):
                if kind := _judge(_letters(name), value):
                    is_difficult |= kind is Kind.TAKEN_AS_CROWD and _letters(name) in _DIFFICULT
                    is_crowd |= kind is Kind.TAKEN_AS_CROWD and _letters(name) not in _DIFFICULT
                    key = kind, name if name == field else f"{field}.{name}"
                    self._counts[key] += 1
                    if key not in self._examples:
                        self._examples[key] = f", such as {annotation}, where it is {show(value)}"
            if _letters(field) not in _AS_CROWD:
                self._counts[Kind.FIELD_NOT_STORED, field] += 1
        return Meaning(is_crowd, is_difficult)

    def report(self, report: Report) -> None:
        for (kind, name), count in self._counts.items():
            report.add(kind, f"{show(name)}, in {count:,} annotations{self._examples.get((kind, name), '')}")


def _flags(field: str, value: object) -> Iterator[tuple[str, object]]:
    """Yields a field's (name, value), or those that it groups, as "attributes" does in three forms."""
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list):
        for each in value:
            if isinstance(each, dict) and "name" in each:
                yield str(each["name"]), each.get("value", True)
            elif isinstance(each, str):
                yield each, 1
    else:
        yield field, value


def _judge(name: str, value: object) -> Kind | None:
    text = str(value).strip().lower()
    if text in _UNSET or name in _HARMLESS:
        return None
    number = _WORDS.get(text, as_number(value))
    if name in _AS_CROWD:
        return Kind.FIELD_NOT_HONOURED if number is None else Kind.TAKEN_AS_CROWD if number else None
    if name in _USUAL_VALUES:
        return Kind.FIELD_NOT_HONOURED if number != _USUAL_VALUES[name] else None
    is_raised_flag = text == "true" or (number == 1 and name.startswith("is"))
    return Kind.FIELD_NOT_HONOURED if is_raised_flag else None

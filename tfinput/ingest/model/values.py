"""Reads single numbers, ids and names as people write them, and quotes them in messages."""

import math
import re
import reprlib
import unicodedata
from collections.abc import Callable, Iterable
from typing import TypeVar

_Value = TypeVar("_Value")

Size = tuple[int, int]  # (height, width)
Box = tuple[float, float, float, float]  # (x1, y1, x2, y2), in pixels

# Python writes NaN and Infinity into JSON, which has no such numbers. They are read as these strings.
NOT_FINITE = ("<NaN>", "<Infinity>", "<-Infinity>")

_BRIEF = reprlib.Repr()
_BRIEF.maxstring, _BRIEF.maxlist, _BRIEF.maxlevel = 120, 8, 2


def as_id(value: object) -> int | str | None:
    """Returns an id as the file gives it, but 7.0 as 7, or None if the value cannot be one."""
    if type(value) is int or (type(value) is str and value and value not in NOT_FINITE):
        return value
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None


def id_key(value: object) -> str:
    """Returns what ids are matched by, the same for 7, 7.0 and "7", or "" if the value cannot be one."""
    id_ = as_id(value)
    return "" if id_ is None else str(id_)


def as_number(value: object) -> float | None:
    """Returns a finite number, also from a string that spells one, or else None."""
    try:
        number = float(value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_whole(key: str) -> int | None:
    """Returns the integer that `key` spells in plain digits, or None."""
    return int(key) if re.fullmatch(r"-?[0-9]{1,100}", key) else None


def natural_order(key: str) -> tuple[bool, int, str]:
    """Sorts numbers by their value, and then words."""
    number = as_whole(key)
    return number is None, number or 0, key


def letters(field: str) -> str:
    """Returns a field's name without case or separators, the same for isCrowd and is_crowd."""
    return re.sub(r"[\W_]", "", field).lower()


def loose(name: str) -> str:
    """Drops what copying between systems changes in a name: letter case and Unicode form."""
    return unicodedata.normalize("NFC", name).casefold()


def groups(values: Iterable[_Value], key: Callable[[_Value], str]) -> dict[str, list[_Value]]:
    """Gathers the values that have one key, in their order."""
    found: dict[str, list[_Value]] = {}
    for value in values:
        found.setdefault(key(value), []).append(value)
    return found


def show(value: object) -> str:
    """Quotes a user's value in a message, cut short if it is long."""
    return _BRIEF.repr(value)

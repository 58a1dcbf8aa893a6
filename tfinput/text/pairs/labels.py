"""The numeric columns of a table of pairs: labels and query ids."""

import array
import functools
import re
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from tfinput.errors import escaped, nearest_hint
from tfinput.sources.tables.rows import BadRow, Cell, NoExample, SemicolonCell
from tfinput.sources.tables.table import Column
from tfinput.text.classes import NO_LABEL
from tfinput.text.lists import CLASS_LIST, spelled_list

_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_COMMA_NUMBER = re.compile(r"[+-]?[0-9]+,[0-9]+([eE][+-]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_SEVERAL = "A pair takes one. For several, use the `label` processor of task: documents."
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_LARGEST_EXACT_INTEGER = 2**53
_REMEMBERED_LABELS = 10_000


class Labels(Column):
    """int64 if every label is spelled as an integer or is in the map, and float32 otherwise.

    `names` are those of the numbers, which a file may write in their place. `marks` returns the numbers that mean
    "no label", and is called only once a row has one that might.
    """

    def __init__(
        self,
        label_type: str | None,
        label_map: Mapping[str, int] | None,
        decimal_comma: bool = False,
        names: Sequence[str] = (),
        marks: Callable[[], Collection[int]] = tuple,
    ) -> None:
        self._type, self._map, self._decimal_comma = label_type, label_map, decimal_comma
        self._numbers = {name: str(number) for number, name in enumerate(names)}
        self._marks = functools.cache(marks)
        self._values = array.array("d")
        self._known: dict[str, int | float] = {}
        self.are_floats = label_type == "float"

    def convert(self, value: Cell) -> int | float:
        if isinstance(value, list):
            raise BadRow(f"has a list for a label. {_SEVERAL}")
        text = value or ""
        if isinstance(text, SemicolonCell):
            return self._parse(text.strip(), plain_comma=not _MAYBE_THOUSANDS.fullmatch(text.strip()))
        if text in self._known:
            return self._known[text]
        label = self._parse(text.strip())
        if len(self._known) < _REMEMBERED_LABELS:
            self._known[text] = label
        return label

    def _parse(self, text: str, plain_comma: bool = False) -> int | float:
        # A data frame writes 1 as 1.0 in a column that has a gap.
        whole_text = text.removesuffix(".0")
        for spelling in (text, whole_text):
            if self._map is not None and spelling in self._map:
                return self._map[spelling]
        if not text:
            raise BadRow("has no label. Fill it in.")
        has = f"has the label {escaped(text[:40])!r}"
        if whole_text in map(str, NO_LABEL) and (self._map is not None or int(whole_text) in self._marks()):
            raise NoExample(f"{has}, which means that it has none.")
        if self._map is not None:
            raise BadRow(f"{has}, which label_map lacks. {nearest_hint(text, self._map)}")
        if not _NUMBER.fullmatch(text):
            text = self._numbers.get(text, text)
        if self._decimal_comma and "." in text:
            raise BadRow(f"{has}, but decimal_comma is set. Write it with a comma, and no other mark.")
        if _COMMA_NUMBER.fullmatch(text):
            if not (self._decimal_comma or plain_comma):
                raise BadRow(
                    f"{has}, whose comma may part two classes, or mark decimals or thousands. "
                    f"Set decimal_comma: true if it marks decimals. As for classes: {_SEVERAL}"
                )
            text = text.replace(",", ".")
        if CLASS_LIST.fullmatch(text) or spelled_list(text, strict=True) is not None:
            raise BadRow(f"{has}, which is a list of classes. {_SEVERAL}")
        if not _NUMBER.fullmatch(text):
            raise BadRow(f"{has}, which is not a number such as 1 or 0.5. For names, set label_map.")
        number = float(text)
        whole = self._type == "int" or (self._type is None and _INTEGER.fullmatch(text) is not None)
        if abs(number) >= (_LARGEST_EXACT_INTEGER if whole else _LARGEST_FLOAT):
            raise BadRow(f"{has}, which is too large. For names, set label_map.")
        if whole and not number.is_integer():
            raise BadRow(f"{has}, but label_type is int. Correct it, or set label_type: float.")
        return int(number) if whole else number

    def extend(self, values: Sequence[int | float]) -> None:
        self.are_floats = self.are_floats or float in set(map(type, values))
        self._values.extend(values)

    def numbers(self) -> np.ndarray:
        return np.array(self._values).astype(np.float32 if self.are_floats else np.int64)


class QueryIds(Column):
    """int64: the file's own ids if all are integers, or else numbers from 0 in order of first appearance."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._rows = array.array("q")
        self.present: bool | None = None

    def convert(self, value: Cell) -> str | None:
        if isinstance(value, list):
            raise BadRow("has a list for a qid. A pair takes one.")
        if self.present is None:
            self.present = value is not None
        if self.present != (value is not None):
            raise BadRow("differs from the first row in having a qid. Give one to all rows, or to none.")
        return value and value.strip()

    def extend(self, values: Sequence[str]) -> None:
        if self.present:
            self._rows.extend(self._numbers.setdefault(value, len(self._numbers)) for value in values)

    def numbers(self) -> np.ndarray | None:
        if not self.present:
            return None
        numbers = np.array(self._rows, np.int64)
        if all(map(_INTEGER.fullmatch, self._numbers)):
            numbers = np.array(list(map(int, self._numbers)), np.int64)[numbers]
        return numbers

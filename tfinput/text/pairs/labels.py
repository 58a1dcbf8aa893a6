"""The numeric columns of a table of pairs: labels and query ids."""

import array
import re
import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from tfinput.errors import escaped, nearest_hint
from tfinput.sources.tables.rows import BadRow, Cell
from tfinput.sources.tables.table import Column

_INTEGER = re.compile(r"[+-]?[0-9]{1,18}")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_COMMA_NUMBER = re.compile(r"[+-]?[0-9]+,[0-9]+([eE][+-]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_LARGEST_EXACT_INTEGER = 2**53
_REMEMBERED_LABELS = 10_000


class Labels(Column):
    """int64 if every label is spelled as an integer or is in the map, and float32 otherwise."""

    def __init__(
        self, label_type: str | None, label_map: Mapping[str, int] | None, decimal_comma: bool = False
    ) -> None:
        self._type, self._map, self._decimal_comma = label_type, label_map, decimal_comma
        self._values = array.array("d")
        self._known: dict[str, int | float] = {}
        self.are_floats = label_type == "float"

    def convert(self, value: Cell) -> int | float:
        if isinstance(value, list):
            raise BadRow("has a list for a label. A pair takes one.")
        text = value or ""
        if text in self._known:
            return self._known[text]
        label = self._parse(text.strip())
        if len(self._known) < _REMEMBERED_LABELS:
            self._known[text] = label
        return label

    def _parse(self, text: str) -> int | float:
        if self._map is not None and text in self._map:
            return self._map[text]
        if not text:
            raise BadRow("has no label. Fill it in.")
        has = f"has the label {escaped(text[:40])!r}"
        if self._map is not None:
            raise BadRow(f"{has}, which label_map lacks. {nearest_hint(text, self._map)}")
        if _MAYBE_THOUSANDS.fullmatch(text) and not self._decimal_comma:
            raise BadRow(
                f"{has}, whose comma may mark decimals or thousands. Set decimal_comma: true, or remove the comma."
            )
        if self._decimal_comma and "." in text:
            raise BadRow(f"{has}, but decimal_comma is set. Write it with a comma, and no other mark.")
        if _COMMA_NUMBER.fullmatch(text):
            text = text.replace(",", ".")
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


def warn_of_missing_labels(labels: np.ndarray, paths: Sequence[str]) -> None:
    """SNLI, and GLUE's test sets, write -1 for "no label". Beside nothing but 1, it is a class."""
    if labels.dtype.kind != "i" or not len(labels) or labels.min() != -1:
        return
    if (classes := np.unique(labels).tolist()[1:]) != [1]:
        kept = ", ".join(f"{label}: {label}" for label in classes[:20]) + ", ..." * (len(classes) > 20)
        remedy = f"To leave them out, set label_map: {{{kept}}} and skip_bad_rows: true. " if classes else ""
        warnings.warn(
            f"{', '.join(paths)}: {np.count_nonzero(labels == -1):,} of {len(labels):,} rows have the label -1, which "
            f"often means that there is none. {remedy}If -1 is a class, list it in label_map.",
            stacklevel=1,
        )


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

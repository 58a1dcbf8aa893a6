"""A first pass over a table, for what its labels are."""

import collections
import dataclasses
import functools
import warnings
from collections.abc import Mapping

import msgspec
import numpy as np

from tfinput.sources.cache import cached
from tfinput.sources.tables.classes import LABEL_ALIASES
from tfinput.sources.tables.labels.cells import (
    COMMA_NUMBER,
    FLAGS,
    INTEGER,
    NUMBER,
    REMEMBERED_LABELS,
    cleaned,
    items_of,
)
from tfinput.sources.tables.labels.lists import CLASS_LIST
from tfinput.sources.tables.labels.marks import is_blank, is_blank_among_numbers, marks_of_no_label
from tfinput.sources.tables.labels.options import LABEL, LabelOptions
from tfinput.sources.tables.options import TableOptions
from tfinput.sources.tables.rows import BadRow, Cell, SemicolonCell
from tfinput.sources.tables.table import Column, Scan

# Raise it when the same files give another survey.
_VERSION = 2


class Survey(msgspec.Struct):
    """What the column `label` holds.

    Attributes:
        lists: Whether some row has a list.
        width: Their usual length, if they have a 0 or a 1 for each class.
        words: The distinct labels that are no numbers.
        wholes: The distinct labels that are whole numbers, as they are spelled.
        mostly_words: Whether more labels are words than numbers. Words such as N/A do not count.
        has_floats: Whether some number is not written as an integer.
        has_fractions: Whether some number is not whole.
        marks: As `marks_of_no_label` returns them.
    """

    lists: bool = False
    width: int | None = None
    words: list[str] = []
    wholes: list[str] = []
    mostly_words: bool = False
    has_floats: bool = False
    has_fractions: bool = False
    marks: list[int] | None = []


class _Spelled(Column):
    """A label's text, or a tuple of them."""

    def __init__(self, options: LabelOptions, decimal_comma: bool) -> None:
        self._options, self._decimal_comma = options, decimal_comma
        self._remembered = functools.lru_cache(REMEMBERED_LABELS, typed=True)(self._spelled)

    def convert(self, value: Cell) -> str | tuple[str, ...]:
        return self._spelled(value) if isinstance(value, list) else self._remembered(value)

    def _spelled(self, value: Cell) -> str | tuple[str, ...]:
        if isinstance(value, str) and value.strip() in (self._options.label_map or ()):
            return value.strip()
        try:
            if (items := items_of(value, self._options.label_separator)) is not None:
                return tuple(items)
        except BadRow:
            return ""  # Reading the rows reports it.
        text = cleaned(str(value or ""))
        is_decimal = (self._decimal_comma or isinstance(value, SemicolonCell)) and COMMA_NUMBER.fullmatch(
            text
        )
        return text.replace(",", ".") if is_decimal else text


def with_columns(scan: Scan, columns: Mapping[str, Column]) -> Scan:
    """Returns the scan with these columns of labels too."""
    return dataclasses.replace(
        scan,
        columns={**scan.columns, **columns},
        aliases={**scan.aliases, **LABEL_ALIASES},
        after_check=list(columns),
    )


def survey(scan: Scan, options: LabelOptions, decimal_comma: bool) -> Survey:
    """`scan` has the task's other columns. Both sides of a holdout count, so that they have the same classes."""

    def look() -> dict[str, np.ndarray]:
        cells = collections.Counter[str | tuple[str, ...]]()
        labelled = with_columns(scan, {LABEL: _Spelled(options, decimal_comma)})
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for rows in dataclasses.replace(labelled, side=None).rows():
                cells.update(rows.values[LABEL])
        return {"json": np.frombuffer(msgspec.json.encode(_summed_up(cells)), np.uint8)}

    keys = options.model_dump(include={"label_map", "label_separator", *TableOptions.model_fields})
    found = cached(f"labels {_VERSION} {keys} {decimal_comma} {list(scan.columns)}", scan.files, look)
    return msgspec.json.decode(found["json"].tobytes(), type=Survey)


def _flag_width(lists: Mapping[tuple[str, ...], int]) -> int | None:
    """Lists of 0 and 1 are flags if all have one length, or if one repeats a value, as no list of classes does."""
    widths, items = collections.Counter[int](), {item.lower() for own in lists for item in own}
    for own, count in lists.items():
        widths[len(own)] += count
    if not items & FLAGS.keys() or not all(not item or is_blank(item) for item in items - FLAGS.keys()):
        return None
    if len(widths) > 1 and all(len(set(own)) == len(own) for own in lists):
        return None
    return max((width for width in widths if width > 1), key=widths.__getitem__, default=None)


def _summed_up(cells: Mapping[str | tuple[str, ...], int]) -> Survey:
    lists = {cell: count for cell, count in cells.items() if isinstance(cell, tuple)}
    counts = collections.Counter[str]()
    for cell, count in cells.items():
        for label in filter(None, cell if isinstance(cell, tuple) else [cell]):
            counts[label] += count
    numbers = {label: float(label) for label in counts if NUMBER.fullmatch(label)}
    # Such as 2,25 is one number or two, but no name.
    words = {
        each
        for each in counts
        if not (each in numbers or CLASS_LIST.fullmatch(each) or COMMA_NUMBER.fullmatch(each))
    }
    in_words = sum(counts[word] for word in words if not is_blank_among_numbers(word))
    in_numbers = sum(counts[label] for label in counts.keys() - words if numbers.get(label) not in (-1, -100))
    marks = marks_of_no_label(set(numbers.values()))
    return Survey(
        lists=bool(lists),
        width=_flag_width(lists),
        words=sorted(words),
        wholes=sorted(label for label, number in numbers.items() if number.is_integer()),
        mostly_words=in_words > in_numbers,
        has_floats=not all(map(INTEGER.fullmatch, numbers)),
        has_fractions=not all(number.is_integer() for number in numbers.values()),
        marks=None if marks is None else list(marks),
    )

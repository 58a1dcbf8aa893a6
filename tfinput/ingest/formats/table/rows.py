"""Reads a table's rows with the reader that the text tasks use."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from tfinput.errors import DataError
from tfinput.ingest.formats import text_files
from tfinput.ingest.formats.table.header import Columns, has_boxes
from tfinput.ingest.model import boxes
from tfinput.ingest.model.annotations import StatedObject
from tfinput.ingest.model.flags import PLAIN, Meaning
from tfinput.ingest.model.values import Size, as_number, show
from tfinput.ingest.report import Invalid, Kind, Remarks, Report
from tfinput.sources.tables.delimited import delimited_rows, find_header
from tfinput.sources.tables.lines import Lines, LocalFile
from tfinput.sources.tables.options import TableOptions, Wanted
from tfinput.sources.tables.rows import BadRow, NoExample, SemicolonCell

# The table reader's remedies that name a key of a text task's config.
_FOR_CONFIGS = re.compile(
    r", or set `encoding` to its own|(?<=\.) [^.]*(file_format|ignore_extra_fields|`columns`)[^.]*\."
)
_MOST_HEADING_LINES = 5
# A column of whole numbers that has a gap comes out of pandas as 1.0, 2.0, ...
_WHOLE = re.compile(r"(?<=\d)\.0+$")


class TableObject(msgspec.Struct, gc=False):
    """`sides` are the box's values, each as its text if it is no number."""

    file: str
    line: int
    category: str
    sides: tuple[float | str, ...]
    meaning: Meaning = PLAIN

    def __str__(self) -> str:
        return f"line {self.line} of {self.file}"

    @property
    def numbers(self) -> list[float] | None:
        numbers = [side for side in self.sides if not isinstance(side, str)]
        return numbers if len(numbers) == len(self.sides) == 4 else None

    def quote_category(self) -> str:
        return (
            f"the class {show(self.category)}, which the list of classes lacks"
            if self.category
            else "no class"
        )

    def quote_box(self) -> str:
        return "the box " + ", ".join(
            show(side) if isinstance(side, str) else f"{side:g}" for side in self.sides[:8]
        )

    def read(self, size: Size | None, wants_mask: bool, remarks: Remarks) -> StatedObject:
        if self.numbers is None:
            raise Invalid(Kind.BAD_BOX, f"has {self.quote_box()}, which is not 4 numbers")
        assert self.meaning.box_format
        frame = boxes.frame(size, self.meaning.box_format)
        return self.meaning.apply(
            StatedObject(frame, boxes.as_corners(self.numbers, self.meaning.box_format, frame))
        )


class TableRow(NamedTuple):
    """`annotation` is None where the row only lists an image that has none. `size` is (height, width), or empty."""

    line: int
    image: str
    size: tuple[float | str, ...]
    split: str
    annotation: TableObject | None
    other_fields: dict[str, object]


def header_of(path: Path) -> list[str]:
    """Returns the first row that has titles for a box, since a heading may stand above it, or else the likeliest."""
    lines, headers = _lines(path), list[list[str]]()
    while lines.head and len(headers) < _MOST_HEADING_LINES:
        headers.append(find_header(lines, quoted=True))
        if has_boxes(headers[-1]):
            return headers[-1]
        del lines.head[0]
    return headers[0] if headers else []


def read_rows(path: Path, columns: Columns, report: Report) -> Iterator[TableRow]:
    named = [title for title in (columns.image, columns.category, columns.split) if title]
    titles = [*named, *columns.box, *columns.size, *columns.others]
    for line, cells in read_cells(path, titles, report):
        yield _row(path.name, line, dict(zip(titles, cells, strict=True)), columns)


def read_cells(path: Path, titles: list[str], report: Report) -> Iterator[tuple[int, list[str]]]:
    """Yields each row's line number and its cells under `titles`. Reports the rows that cannot be split."""
    wanted, options = Wanted(titles, titles, {}), TableOptions(file_format="csv")
    try:
        for line, cells in delimited_rows(_lines(path), wanted, options, keep_empty=False):
            if not isinstance(cells, BadRow):
                yield line, cells  # type: ignore[misc]
            elif not isinstance(cells, NoExample):
                report.add(
                    Kind.BAD_ANNOTATION, f"line {line} of {path.name} {_FOR_CONFIGS.sub('', str(cells))}"
                )
    except DataError as error:
        raise DataError(_FOR_CONFIGS.sub("", str(error))) from None


def _lines(path: Path) -> Lines:
    with LocalFile(str(path), "utf-8").binary() as file:
        return Lines(LocalFile(str(path), json.detect_encoding(file.read(4))))


def _row(file: str, line: int, cells: dict[str, str], columns: Columns) -> TableRow:
    sides = [cells[title] for title in columns.box]
    if len(sides) == 1:
        sides = re.split(r"\s*[,;]\s*|\s+", sides[0].strip(" []()"))
    name = text_files.class_name(cells[columns.category]) if columns.category else None
    if name and as_number(name) is not None:
        name = _WHOLE.sub("", name)
    has_object = name or any(map(str.strip, sides))
    category = sys.intern("object" if name is None else name)
    return TableRow(
        line,
        cells[columns.image].strip(),
        tuple(_number(cells[title]) for title in columns.size),
        cells[columns.split].strip() if columns.split else "",
        TableObject(file, line, category, tuple(map(_number, sides))) if has_object else None,
        {title: _number(cells[title]) for title in columns.others if cells[title].strip()},
    )


def _number(cell: str) -> float | str:
    number = as_number(cell.replace(",", ".") if isinstance(cell, SemicolonCell) else cell)
    return cell.strip() if number is None else number

"""Reads JSON Lines and JSON arrays of objects, a few records at a time."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import TextIO

import msgspec

from tfinput.errors import DataError, escaped
from tfinput.sources.tables.lines import Lines, TableFile, undecoded
from tfinput.sources.tables.options import Wanted
from tfinput.sources.tables.rows import BadRow, Cell, Row, places_in

# A record's line number, and the record or what is wrong with it.
Record = tuple[int, dict[str, object] | BadRow]

BLOCK_CHARACTERS = 1 << 17
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
# A fault this near the end of what has been read may be no more than a literal or an escape cut in two.
_LONGEST_CUT_TOKEN = 16


class _NotANumber(str):
    """NaN or Infinity. Python writes them, though JSON has neither."""


# A number keeps its spelling, as it does in a delimited file.
_LENIENT = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=_NotANumber)


def json_rows(file: TableFile, wanted: Wanted) -> Iterator[Row]:
    if wanted.by_position:
        raise DataError(f"{file.path}: JSON has names, not positions. Use columns: {{NAME: ours}}.")
    dotted = any("." in spelling for name in wanted.names for spelling in wanted.spellings(name))
    keys: list[str] | None = None
    for number, record in _records(file):
        try:
            if isinstance(record, BadRow):
                raise record
            record = flattened(record) if dotted else record
            if keys != list(record):
                if keys and (missing := wanted.missing(list(record))):
                    raise BadRow(f"lacks {missing[0]!r}, which earlier lines have. Add it, as null if empty.")
                places = places_in(wanted, list(record), file.path)
                keys = list(record)
            values = list(record.values())
            yield number, [None if place is None else as_cell(values[place]) for place in places]
        except BadRow as problem:
            yield number, problem


def json_columns(file: TableFile) -> dict[str, bool]:
    """Returns the names that hold text, numbers or flat lists in every record, and whether they hold lists."""
    has_lists: dict[str, bool] = {}
    nested = set()
    for _, record in _records(file):
        # Reading the rows reports a record that is wrong.
        for name, value in ({} if isinstance(record, BadRow) else flattened(record)).items():
            items = value if isinstance(value, list) else [value]
            has_lists[name] = has_lists.get(name, False) or items is value
            if any(isinstance(item, list | dict) for item in items):
                nested.add(name)
    return {name: lists for name, lists in has_lists.items() if name not in nested}


def flattened(record: Mapping[str, object]) -> dict[str, object]:
    """Adds each nested field under its dotted name. A list of objects gives a list for each of their fields."""
    flat = dict(record)
    for name, value in record.items():
        if value and isinstance(value, list) and all(isinstance(item, dict) for item in value):
            keys = dict.fromkeys(key for item in value for key in item)
            value = {key: [item.get(key) for item in value] for key in keys}
        if isinstance(value, dict):
            for key, inner in flattened(value).items():
                flat.setdefault(f"{name}.{key}", inner)
    return flat


def as_cell(value: object) -> Cell:
    if value is None or type(value) is str:
        return value
    return list(map(_as_text, value)) if isinstance(value, list) else _as_text(value)


def _as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, _NotANumber):
        raise BadRow(f"has {value}, which is no JSON value. Write the value that is meant, or null for none.")
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise BadRow("has bytes that are not UTF-8 text. Read another column.") from None
    if isinstance(value, list | dict | tuple):
        raise BadRow(
            f"holds {escaped(str(value)[:40])}. A value should be text, a number or a flat list of them. "
            "Name a nested field with dots, as in columns: {outer.inner: NAME}."
        )
    return str(value).lower() if isinstance(value, bool) else str(value)


def _records(file: TableFile) -> Iterator[Record]:
    with file._replace(on_read=None).text() as text:
        is_array = text.read(BLOCK_CHARACTERS).lstrip(" \t\r\n\ufeff").startswith("[")
    return _array_records(file) if is_array else _line_records(file)


def _line_records(file: TableFile) -> Iterator[Record]:
    decode = msgspec.json.Decoder(dict[str, object], float_hook=str).decode
    for number, line in enumerate(Lines(file).after(0), 1):
        if line.isspace() or not line:
            continue
        if undecoded(line) or "\0" in line:
            yield number, file.not_decoded(line)
            continue
        try:
            yield number, decode(line)
        except (msgspec.DecodeError, RecursionError):
            try:
                yield number, _checked(_LENIENT.decode(line), line.strip(), file)
            except (json.JSONDecodeError, RecursionError) as error:
                remedy = "Write one whole object on each line, or one array of objects."
                yield number, BadRow(f"is not a JSON object ({getattr(error, 'msg', error)}). {remedy}")


def _checked(value: object, spelled: str, file: TableFile) -> dict[str, object] | BadRow:
    if undecoded(spelled):
        return file.not_decoded()
    if not isinstance(value, dict):
        return BadRow(f"has the item {escaped(spelled[:40])}. Each item should be an object.")
    if "\\u" in spelled and undecoded(json.dumps(value, ensure_ascii=False)):
        return BadRow("has half of a surrogate pair, which is no character. Remove it.")
    return value


def _array_records(file: TableFile) -> Iterator[Record]:
    with file.text() as text:
        cursor = _Cursor(file, text)
        cursor.take("[")
        more = cursor.peek() != "]" or not cursor.take("]")
        while more:
            line, value, spelled = cursor.value()
            yield line, _checked(value, spelled, file)
            more = cursor.take(",]") == ","
        if cursor.peek():
            raise cursor.refuse("more follows the array")


class _Cursor:
    """Walks through JSON text that may be larger than memory, and all on one line.

    json.load takes 800 MB for a file of 100 MB. ijson refuses NaN, respells numbers, and turns half a surrogate
    pair into "?".
    """

    def __init__(self, file: TableFile, text: TextIO) -> None:
        self._file, self._text = file, text
        self._buffer, self._place, self._line = "", 0, 1

    def peek(self) -> str:
        """Moves to the next character that is not whitespace and returns it, or "" at the end."""
        while True:
            self._move_to(_SPACE.match(self._buffer, self._place).end())  # type: ignore[union-attr]
            if self._place < len(self._buffer) or not self._read_more():
                return self._buffer[self._place : self._place + 1]

    def take(self, marks: str) -> str:
        mark = self.peek()
        if not mark or mark not in marks:
            raise self.refuse(f"expecting {' or '.join(map(repr, marks))}")
        self._place += 1
        return mark

    def value(self) -> tuple[int, object, str]:
        """Returns the next value's line, the value, and its text."""
        self.peek()
        while True:
            try:
                value, end = _LENIENT.raw_decode(self._buffer, self._place)
            except json.JSONDecodeError as error:
                at_end = error.pos >= len(self._buffer) - _LONGEST_CUT_TOKEN
                if (at_end or error.msg.startswith("Unterminated string")) and self._read_more():
                    continue
                self._move_to(error.pos)
                raise self.refuse(error.msg) from None
            except RecursionError:
                raise self.refuse("it is nested too deeply") from None
            if end < len(self._buffer) or not self._read_more():
                found = self._line, value, self._buffer[self._place : end]
                self._move_to(end)
                return found

    def refuse(self, cause: str) -> DataError:
        where = f"{self._file.path}: line {self._line}"
        if "\0" in self._buffer:
            return DataError(f"{where} {self._file.not_decoded(self._buffer)}")
        return DataError(f"{where} is not valid JSON ({cause}). Write one whole array of objects.")

    def _move_to(self, place: int) -> None:
        self._line += self._buffer.count("\n", self._place, place)
        self._place = place

    def _read_more(self) -> bool:
        # Doubling keeps the time in proportion when one item spans many blocks.
        more = self._text.read(max(BLOCK_CHARACTERS, len(self._buffer) - self._place))
        if more:
            self._buffer, self._place = self._buffer[self._place :] + more, 0
        return bool(more)

"""Reads JSON Lines and JSON arrays of objects, a few records at a time."""

import json
import re
from collections.abc import Iterator, Mapping

import msgspec

from tfinput.errors import DataError, escaped
from tfinput.sources.tables.lines import Lines, undecoded
from tfinput.sources.tables.options import Wanted
from tfinput.sources.tables.rows import (
    BadRow,
    NotANumber,
    Row,
    SpelledNumber,
    as_cell,
    as_nested_cell,
    places_in,
)
from tfinput.sources.tables.table_file import TableFile

# A record's line number, and the record or what is wrong with it.
Record = tuple[int, dict[str, object] | BadRow]

BLOCK_CHARACTERS = 1 << 17
_FILLED_OR_END = re.compile(r"[^ \t\r\n\ufeff]|\Z")
# A fault this near the end of what has been read may be no more than a literal or an escape cut in two.
_LONGEST_CUT_TOKEN = 16
_LENIENT = json.JSONDecoder(parse_float=SpelledNumber, parse_int=SpelledNumber, parse_constant=NotANumber)


def json_rows(file: TableFile, wanted: Wanted) -> Iterator[Row]:
    dotted = any("." in spelling for name in wanted.names for spelling in wanted.spellings(name))
    cells = [as_nested_cell if name in wanted.nested else as_cell for name in wanted.names]
    keys: list[str] | None = None
    for number, record in _records(file):
        try:
            if isinstance(record, BadRow):
                raise record
            record = flattened(record) if dotted else record
            if keys != list(record):
                if keys and (missing := wanted.missing(list(record))):
                    raise BadRow(f"lacks {missing[0]!r}, which earlier lines have. Add it, as null if empty.")
                places = list(zip(places_in(wanted, list(record), file.path), cells, strict=True))
                keys = list(record)
            values = list(record.values())
            yield number, [None if place is None else cell(values[place]) for place, cell in places]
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


def _records(file: TableFile) -> Iterator[Record]:
    with TableFile(file.path, file.encoding).text() as text:
        start = text.read(BLOCK_CHARACTERS)
    return _array_records(file) if start.startswith("[", _past_space(start, 0)) else _line_records(file)


def _line_records(file: TableFile) -> Iterator[Record]:
    decode = msgspec.json.Decoder(dict[str, object], float_hook=SpelledNumber).decode
    for number, line in enumerate(Lines(file).after(0), 1):
        if line.isspace() or not line:
            continue
        if fault := file.fault(line):
            yield number, fault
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
    """Walks through an array that may be larger than memory, and all on one line.

    json.load takes four times the file's size in memory, as `python -m benchmarks.text array` shows. ijson
    refuses NaN, respells numbers, and turns half a surrogate pair into "?".
    """

    def line_at(index: int) -> int:
        return line + buffer.count("\n", mark, index)

    def refuse(cause: str, index: int) -> DataError:
        fault = f"is not valid JSON ({cause}). Write one whole array of objects."
        return DataError(f"{file.path}: line {line_at(index)} {file.fault(buffer) or fault}")

    with file.text() as text:
        buffer = text.read(BLOCK_CHARACTERS)
        # Where the bracket or comma before the next item stands.
        mark = buffer.index("[")
        line = 1 + buffer.count("\n", 0, mark)
        while buffer[mark] != "]":
            start = following = _past_space(buffer, mark + 1)
            if buffer[mark] + buffer[start : start + 1] != "[]":
                try:
                    value, end = _LENIENT.raw_decode(buffer, start)
                    if not buffer.startswith((",", "]"), following := _past_space(buffer, end)):
                        raise json.JSONDecodeError("expecting ',' or ']'", buffer, following)
                except json.JSONDecodeError as error:
                    is_cut = error.pos >= len(buffer) - _LONGEST_CUT_TOKEN or "Unterminated" in error.msg
                    # Doubling keeps the time in proportion when one item spans many blocks.
                    if not (is_cut and (more := text.read(max(BLOCK_CHARACTERS, len(buffer) - mark)))):
                        raise refuse(error.msg, error.pos) from None
                    buffer, mark = buffer[mark:] + more, 0
                    continue
                except RecursionError:
                    raise refuse("it is nested too deeply", start) from None
                yield line_at(start), _checked(value, buffer[start:end], file)
            line, mark = line_at(following), following
        while (rest := _past_space(buffer, mark + 1)) == len(buffer) and (more := text.read(len(buffer))):
            buffer += more
        if rest < len(buffer):
            raise refuse("more follows the array", rest)


def _past_space(text: str, start: int) -> int:
    return _FILLED_OR_END.search(text, start).start()  # type: ignore[union-attr]

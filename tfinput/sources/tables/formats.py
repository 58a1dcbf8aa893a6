"""Picks the reader of a table's format, and reads JSON Lines and CoNLL."""

import contextlib
import itertools
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from tfinput.errors import DataError, escaped
from tfinput.sources.tables.delimited import delimited_chunks, find_header, usual_width
from tfinput.sources.tables.lines import Lines, undecoded
from tfinput.sources.tables.options import TableOptions, Wanted
from tfinput.sources.tables.rows import BadRow, Chunk, Row, chunked, places_in

# What TensorFlow's `strip` and `split` take for whitespace.
SPACE = " \t\r\n\v\f"

_CONLL_COMMENT = re.compile(r"# ?[\w.:-]+( [\w.:-]+)* = ")


def read_chunks(path: str, options: TableOptions, wanted: Wanted, *, keep_empty: bool) -> Iterator[Chunk]:
    """Yields a file's rows. A row of empty fields is skipped like a blank line, unless `keep_empty`."""
    file_format = options.format_of(path)
    lines = Lines(path, options.encoding)
    if file_format == "jsonl":
        return chunked(_json_rows(lines, wanted))
    if file_format == "conll":
        return chunked(_conll_rows(lines, wanted))
    return delimited_chunks(lines, wanted, quoted=file_format == "csv", keep_empty=keep_empty)


def columns_in(path: str, options: TableOptions) -> dict[str, bool]:
    """Returns the names of all a file's columns, and whether each holds lists. Nested values are left out."""
    file_format, lines = options.format_of(path), Lines(path, options.encoding)
    if file_format == "conll":
        return {"text": False}
    if file_format != "jsonl":
        return dict.fromkeys(filter(str.strip, find_header(lines, quoted=file_format == "csv")), False)
    has_lists: dict[str, bool] = {}
    nested = set()
    for line in lines.after(0):
        # Reading the rows reports a line that is wrong.
        with contextlib.suppress(ValueError, msgspec.DecodeError):
            for name, value in msgspec.json.decode(line, type=dict[str, Any]).items():
                items = value if isinstance(value, list) else [value]
                has_lists[name] = has_lists.get(name, False) or items is value
                if any(isinstance(item, list | dict) for item in items):
                    nested.add(name)
    return {name: lists for name, lists in has_lists.items() if name not in nested}


def _json_rows(lines: Lines, wanted: Wanted) -> Iterator[Row]:
    if wanted.by_position:
        raise DataError(f"{lines.path}: JSON Lines has names, not positions. Use columns: {{NAME: ours}}.")
    # A number keeps its spelling, as it does in a delimited file.
    decode = msgspec.json.Decoder(dict[str, Any], float_hook=str).decode
    keys: list[str] | None = None
    for number, line in enumerate(lines.after(0), 1):
        if not line.strip():
            continue
        try:
            if undecoded(line) or "\0" in line:
                raise lines.not_decoded()
            record = decode(line)
            if keys != list(record):
                if keys and (missing := wanted.missing(list(record))):
                    raise BadRow(f"lacks {missing[0]!r}, which earlier lines have. Add it, as null if empty.")
                places = places_in(wanted, list(record), lines.path)
                keys = list(record)
            values = list(record.values())
            yield number, [None if place is None else as_text(values[place]) for place in places]
        except msgspec.DecodeError as error:
            yield number, BadRow(f"is not a JSON object ({error}). Write one whole object on each line.")
        except BadRow as problem:
            yield number, problem


def as_text(value: Any, *, nested: bool = False) -> Any:
    """Returns a string, a list of strings, or None for null."""
    if isinstance(value, list) and not nested:
        return [as_text(item, nested=True) or "" for item in value]
    if isinstance(value, list | dict):
        raise BadRow(f"holds {escaped(value)[:40]}. A value should be text, a number or a flat list of them.")
    return value if value is None or isinstance(value, str) else str(value).lower()


def cells(line: str) -> list[str]:
    """Splits a line of token-per-line text: at tabs if it has any between its cells, or else at spaces."""
    line = line.strip(SPACE)
    return list(filter(None, (cell.strip(SPACE) for cell in line.split("\t" if "\t" in line else " "))))


def _conll_rows(lines: Lines, wanted: Wanted) -> Iterator[Row]:
    """Yields each sentence as one field, `text`, with a line for each token."""
    if wanted.missing(["text"]):
        raise DataError(
            f"{lines.path}: a CoNLL file has one field, 'text', and no {wanted.missing(['text'])[0]!r}. "
            "Use that field, and pick its columns with sequencer: {column: N}."
        )
    places = places_in(wanted, ["text"], lines.path)
    width = 0
    numbered = ((number, line, cells(line)) for number, line in enumerate(lines.after(0), 1))
    for has_tokens, group in itertools.groupby(numbered, key=lambda line: bool(line[1].strip())):
        sentence = [line for line in group if has_tokens and not _is_conll_markup(*line[1:])]
        if not sentence:
            continue
        width = (
            width
            or usual_width(
                found for line in lines.head if (found := cells(line)) and not line.startswith("#")
            )[0]
            or len(sentence[-1][2])
        )
        while sentence and sentence[0][1].startswith("# ") and len(sentence[0][2]) != width:
            sentence.pop(0)
        for number, line, found in sentence:
            if undecoded(line) or "\0" in line:
                yield number, lines.not_decoded()
                break
            if len(found) != width:
                remedy = "Give each token all its columns, and leave a blank line between sentences."
                yield number, BadRow(f"has {len(found)} columns, but the others have {width}. {remedy}")
                break
        else:
            if sentence:
                text = "\n".join("\t".join(found) for _, _, found in sentence)
                yield sentence[0][0], [None if place is None else text for place in places]


def _is_conll_markup(line: str, found: list[str]) -> bool:
    return found[0] == "-DOCSTART-" or _CONLL_COMMENT.match(line) is not None

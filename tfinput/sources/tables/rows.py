"""What the reader of each file format gives: chunks of rows, in the wanted columns."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from tfinput.errors import DataError, escaped
from tfinput.sources.tables.options import Wanted

# A chunk ends at about either of these, so that long documents do not fill the memory.
ROWS_PER_CHUNK, CHARACTERS_PER_CHUNK = 1024, 1 << 22
_FIRST_CHUNK = 16


class BadRow(ValueError):
    """Why a row cannot be used, and the remedy. Whoever catches it adds the file and the line."""


class NoExample(BadRow):
    """A row from which nothing can be learnt. It is left out and counted, also without `skip_bad_rows`."""


class NotWanted(BadRow):
    """A row of a class that `classes` leaves out. It is dropped without a word."""


class SemicolonCell(str):
    """A number with a comma, from a file that semicolons separate. Only there is that plainly a decimal comma."""


class SpelledNumber(str):
    """A number of a JSON file. It keeps its spelling, as it does in a delimited file."""


class NotANumber(str):
    """NaN or Infinity. Python writes them, though JSON has neither."""


# A value of a table. None stands for a null, and for a column that is absent.
Cell = str | list[str] | None
# A row's line number, and its values in the order of `Wanted.names`.
Row = tuple[int, list[Cell] | BadRow]


class Chunk(NamedTuple):
    """Some neighbouring rows.

    Attributes:
        lines: The line number of each row that could be split. The rows of a JSON array may share one.
        columns: Those rows' values, a sequence for each of `Wanted.names`.
        problems: The line number and the fault of each other row.
    """

    lines: Sequence[int]
    columns: Sequence[Sequence[Cell]]
    problems: Sequence[tuple[int, BadRow]] = ()


def chunked(rows: Iterator[Row]) -> Iterator[Chunk]:
    count = _FIRST_CHUNK
    while some := list(itertools.islice(rows, count)):
        problems = [(number, row) for number, row in some if isinstance(row, BadRow)]
        good = [each for each in some if not isinstance(each[1], BadRow)] if problems else some
        columns = list(zip(*[row for _, row in good], strict=True))
        yield Chunk([number for number, _ in good], columns, problems)
        size = sum(sum(map(len, filter(None, values))) for values in columns)
        count = min(ROWS_PER_CHUNK, 4 * count, CHARACTERS_PER_CHUNK * count // max(size, 1) + 1)


def as_cell(value: object) -> Cell:
    if value is None or type(value) is str:
        return value
    return list(map(_as_text, value)) if isinstance(value, list) else _as_text(value)


def as_nested_cell(value: object) -> Cell:
    """Returns a list or an object as JSON text, as a delimited file would hold it."""
    if not isinstance(value, list | dict):
        return as_cell(value)
    try:
        return msgspec.json.encode(value, enc_hook=lambda number: msgspec.Raw(_as_text(number))).decode()
    except UnicodeEncodeError:
        raise BadRow("has half of a surrogate pair, which is no character. Remove it.") from None


def _as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, NotANumber):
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


def lacks(wanted: Wanted, header: Sequence[str]) -> BadRow:
    name = wanted.missing(header)[0]
    present = ", ".join(repr(escaped(title[:30])) for title in header[:12]) or "nothing"
    return BadRow(
        f"has no column {' or '.join(map(repr, wanted.spellings(name) or [name]))}, only {present}. "
        f"Map the file's name to ours with columns: {{NAME: {name}}}."
    )


def places_in(wanted: Wanted, header: Sequence[str], path: str) -> list[int | None]:
    if wanted.missing(header):
        raise lacks(wanted, header)
    found = {name: wanted.matches(name, header) for name in wanted.names}
    for name, places in found.items():
        if len(places) > 1:
            titles = " and ".join(repr(escaped(header[place])) for place in places)
            raise DataError(
                f"{path}: it has {len(places)} columns named {name!r} or mapped to it, {titles}, and only one can "
                "be read. Keep one in `columns`, rename one, or join them in the file."
            )
        if not places and name in wanted.easily_misnamed and (near := wanted.lookalike(name, header)):
            raise DataError(
                f"{path}: it has no column {name!r}, but one named {escaped(near)!r}. If they are the same, set "
                f"columns: {{{escaped(near)}: {name}}}, and otherwise columns: {{{escaped(near)}: null}}."
            )
    return [places[0] if places else None for places in found.values()]

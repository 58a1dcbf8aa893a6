"""Finds the header and the separator of a TSV or CSV file, and splits its rows."""

import collections
import csv
import itertools
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfinput.errors import DataError
from tfinput.sources.tables.lines import HEAD_LINES, Lines, undecoded
from tfinput.sources.tables.options import Wanted
from tfinput.sources.tables.rows import BadRow, Row, lacks, places_in

_SEPARATORS = ",;\t|"
# The csv module's limit of 128 kB a field is less than a long document.
_LONGEST_FIELD = 2**31 - 1
_CSV_QUOTED = re.compile(r'"[^"]*(""[^"]*)+"')

# A row's line number, and all its fields.
_Fields = tuple[int, list[str] | BadRow]


class _Dialect(NamedTuple):
    """A delimited file's shape. `header` is None if it has none, and rows begin after `skip` lines."""

    separator: str
    skip: int
    width: int
    places: list[int | None]
    header: list[str] | None
    extra_fields: bool = False


def delimited_rows(
    lines: Lines, wanted: Wanted, *, quoted: bool, keep_empty: bool, extra_fields: bool
) -> Iterator[Row]:
    if not any(line.strip() for line in lines.head):
        if any(line.strip() for line in lines.after(0)):
            raise lines.refuse(f"the first {HEAD_LINES} lines are blank. Remove them.")
        return
    dialect = (_by_position if wanted.by_position else _by_header)(lines, wanted, quoted)
    dialect = dialect._replace(extra_fields=extra_fields)
    if not quoted:
        _warn_of_csv_quotes(lines)
    body = lines.after(dialect.skip)
    records = _csv_records(body, dialect) if quoted else _tsv_records(body, dialect.skip + 1)
    yield from _checked(records, lines, dialect, quoted, keep_empty)


def _warn_of_csv_quotes(lines: Lines) -> None:
    for number, line in enumerate(lines.head, 1):
        if '""' in line and any(map(_CSV_QUOTED.fullmatch, line.rstrip("\r\n").split("\t"))):
            warnings.warn(
                f"{lines.path}: line {number} has doubled quotes, as a spreadsheet writes them, and TSV "
                "keeps them as text. If they are not, set file_format: csv.",
                stacklevel=1,
            )
            return


def _checked(
    records: Iterator[_Fields], lines: Lines, dialect: _Dialect, quoted: bool, keep_empty: bool
) -> Iterator[Row]:
    blank = None
    # Without a header, the commonest width may be that of the rows with extra fields.
    least = dialect.width if dialect.header else max(place or 0 for place in dialect.places) + 1
    for number, fields in records:
        if isinstance(fields, BadRow):
            yield number, fields
            continue
        text = "".join(fields)
        if (not text or text.isspace()) and not (keep_empty and len(fields) == dialect.width):
            blank = blank or number
        elif blank and keep_empty and dialect.width == 1:
            yield (
                blank,
                BadRow('is blank, and may or may not be an empty text. Remove it, or in CSV write "".'),
            )
        elif undecoded(text):
            yield number, lines.file.not_decoded()
        elif len(fields) < least if dialect.extra_fields else len(fields) != dialect.width:
            yield number, _wrong_width(len(fields), dialect, quoted)
        elif fields == dialect.header and dialect.width > 1:
            yield number, BadRow("repeats the header. Remove it.")
        else:
            yield number, [None if place is None else fields[place] for place in dialect.places]


def _tsv_records(body: Iterable[str], first_line: int) -> Iterator[_Fields]:
    for number, line in enumerate(body, first_line):
        line = line.rstrip("\r\n")
        yield number, line.split("\t") if line else []


def _csv_records(body: Iterable[str], dialect: _Dialect) -> Iterator[_Fields]:
    csv.field_size_limit(_LONGEST_FIELD)
    reader = csv.reader(body, delimiter=dialect.separator, skipinitialspace=True, strict=True)
    while True:
        number = dialect.skip + reader.line_num + 1
        try:
            yield number, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            last = dialect.skip + reader.line_num
            reach = f", and runs on to line {last}" if last > number else ""
            remedy = 'Close each quoted field, and write a quote inside one as "".'
            if dialect.separator == "\t":
                remedy = f"If its quotes are ordinary text, set file_format: tsv. Otherwise: {remedy}"
            yield number, BadRow(f"is not valid CSV ({error}){reach}. {remedy}")
            # Each line that an open quote swallowed is a row lost, and must be counted as one.
            yield from ((line, BadRow("is inside an open quote.")) for line in range(number + 1, last + 1))


def _wrong_width(count: int, dialect: _Dialect, quoted: bool) -> BadRow:
    others = "the other rows have" if dialect.header is None else "the header has"
    remedy = (
        f"Give it {dialect.width}, and quote any text that holds {dialect.separator!r} or a line break."
        if quoted
        else f"Give it {dialect.width}. A text in TSV cannot hold a tab or a line break, even in quotes."
    )
    if dialect.separator == "\t" and quoted:
        remedy += " If its quotes are ordinary text, set file_format: tsv."
    if count > dialect.width or (
        dialect.header is None and count > max(place or 0 for place in dialect.places)
    ):
        remedy += " If some rows merely end in fields that are not used, set ignore_extra_fields: true."
    return BadRow(f"has {count} field{'s' * (count != 1)}, but {others} {dialect.width}. {remedy}")


def _split_head(lines: Lines, separator: str, quoted: bool) -> list[list[str]]:
    """Splits each of the first lines alone, so that a stray quote in a title cannot hide the header."""
    head = [line.rstrip("\r\n").replace("\0", "\ufffd")[:100_000] for line in lines.head]
    if quoted:
        return [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in head]
    return [line.split(separator) for line in head]


def _by_header(lines: Lines, wanted: Wanted, quoted: bool) -> _Dialect:
    heads = {
        separator: _split_head(lines, separator, quoted) for separator in (_SEPARATORS if quoted else "\t")
    }
    for index, separator in itertools.product(range(len(lines.head)), heads):
        header = heads[separator][index]
        if not wanted.missing(header):
            _refuse_rows_above(lines, heads[separator][:index], header)
            try:
                places = places_in(wanted, header, lines.path)
            except BadRow as problem:
                raise lines.refuse(f"line {index + 1} {problem}") from None
            return _Dialect(separator, index + 1, len(header), places, header)
    for separator in () if quoted else _SEPARATORS:
        if any(not wanted.missing(header) for header in _split_head(lines, separator, quoted=True)):
            how = (
                "has its names in quotes" if separator == "\t" else f"is separated by {separator!r}, not tabs"
            )
            raise lines.refuse(f"the header {how}, so this is not plain TSV. Set file_format: csv.")
    candidates = [(index, header) for head in heads.values() for index, header in enumerate(head)]
    index, header = min(
        ((index, header) for index, header in candidates if "".join(header).strip()),
        key=lambda found: (len(wanted.missing(found[1])), len(found[1]) == 1, found[0]),
        default=(0, []),
    )
    raise lines.refuse(
        f"line {index + 1} {lacks(wanted, header)} If the file has no header, give `columns` as a list."
    )


def _refuse_rows_above(lines: Lines, above: list[list[str]], header: list[str]) -> None:
    for number, fields in enumerate(above, 1):
        if _filled(fields) >= _filled(header):
            raise lines.refuse(
                f"line {number} looks like a row, but the header is on line {len(above) + 1}. "
                "Move the header to the top."
            )


def _filled(fields: list[str]) -> int:
    return sum(bool(field.strip()) for field in fields)


def _by_position(lines: Lines, wanted: Wanted, quoted: bool) -> _Dialect:
    positions = {name: int(position) for position, name in wanted.renames.items()}
    for name in wanted.required:
        if name not in positions:
            raise DataError(f"{lines.path}: `columns` gives no position for {name!r}. Add it.")
    places = [positions.get(name) for name in wanted.names]
    needed = max(place for place in places if place is not None) + 1
    fits = []
    for separator in _SEPARATORS if quoted else "\t":
        head = _split_head(lines, separator, quoted)
        width, votes = usual_width(fields for fields in head if "".join(fields).strip())
        if width >= needed:
            fits.append((votes, separator, width, head))
    if not fits:
        remedy = "Correct `columns`" + (
            "." if quoted else ", or set file_format: csv if tabs do not split them."
        )
        raise lines.refuse(f"`columns` needs {needed} fields a row, and the rows have fewer. {remedy}")
    _, separator, width, head = max(fits, key=lambda fit: fit[0])
    # A header in our own names is no row, even where `columns` did not expect one.
    first = next(index for index, fields in enumerate(head) if "".join(fields).strip())
    is_header = all(wanted.matches(name, head[first]) == [positions[name]] for name in wanted.required)
    return _Dialect(separator, first + 1 if is_header else 0, width, places, None)


def find_header(lines: Lines, *, quoted: bool) -> list[str]:
    """Returns the names of a file's columns, where no name is known to look for.

    The separator is the one that gives the most rows one width, and the header is the first row of that width.
    """
    text = [line.replace("\0", "\ufffd")[:100_000] for line in lines.head]
    csv.field_size_limit(_LONGEST_FIELD)
    fits = []
    for separator in _SEPARATORS if quoted else "\t":
        split = (
            csv.reader(text, delimiter=separator, skipinitialspace=True)
            if quoted
            else _split_head(lines, separator, quoted)
        )
        rows = [row for row in split if _filled(row)]
        width, votes = usual_width(rows)
        # A spreadsheet fills a title's row up with empty fields.
        headers = [row for row in rows if len(row) == width and (width == 1 or _filled(row[1:]))]
        if headers:
            fits.append(((width > 1, votes), headers[0]))
    return max(fits, key=lambda fit: fit[0])[1] if fits else []


def usual_width(rows: Iterable[list[str]]) -> tuple[int, int]:
    """Returns the commonest number of fields, and how many rows have it."""
    return next(iter(collections.Counter(map(len, rows)).most_common(1)), (0, 0))

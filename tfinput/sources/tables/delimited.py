"""Finds the header and the separator of a TSV or CSV file, and splits its rows."""

import collections
import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfinput.errors import DataError
from tfinput.sources.tables.lines import HEAD_LINES, Lines, undecoded
from tfinput.sources.tables.options import Format, TableOptions, Wanted
from tfinput.sources.tables.rows import BadRow, Cell, NoExample, Row, SemicolonCell, lacks, places_in

_SEPARATORS = ",;\t|"
# The csv module's limit of 128 kB a field is less than a long document.
_LONGEST_FIELD = 2**31 - 1
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_IS_QUOTED = re.compile(_QUOTED).fullmatch
_IS_COMMA_NUMBER = re.compile(r" *[+-]?[0-9]+,[0-9]+([eE][+-]?[0-9]+)? *").fullmatch
_IS_TOTAL = re.compile(r"\s*(grand )?(totals?|sum)\s*:?\s*", re.IGNORECASE).fullmatch
_IS_FIGURE = re.compile(r"[\d\s.,%+-]*|=SUM\(.*").fullmatch

# A row's line number, and all its fields.
_Fields = tuple[int, list[str] | BadRow]


class _Dialect(NamedTuple):
    """A delimited file's shape. `header` is None if it has none, and rows begin after `skip` lines.

    `least` fields are needed. Without a header, the commonest `width` may be that of the rows with extra ones.
    If it is `padded`, the spaces after a separator belong to no field.
    """

    separator: str
    skip: int
    width: int
    least: int
    places: list[int | None]
    header: list[str] | None
    padded: bool


def delimited_rows(lines: Lines, wanted: Wanted, options: TableOptions, *, keep_empty: bool) -> Iterator[Row]:
    quoted = options.format_of(lines.path) == "csv"
    if not any(line.strip() for line in lines.head):
        if any(line.strip() for line in lines.after(0)):
            raise lines.refuse(f"the first {HEAD_LINES} lines are blank. Remove them.")
        return
    dialect = (_by_position if wanted.by_position else _by_header)(lines, wanted, quoted)
    records = _csv_records(lines, dialect) if quoted else _tsv_records(lines, dialect, options.file_format)
    width, places, header, blank = dialect.width, dialect.places, dialect.header, None
    # Each row waits for the next, because the last may be one of totals.
    waiting: Row | None = None
    for number, fields in records:
        row: list[Cell] | BadRow
        if isinstance(fields, BadRow):
            row, fields = fields, []
        elif not (text := "".join(fields).strip()) and not (keep_empty and len(fields) == width):
            blank = blank or number
            continue
        elif blank and keep_empty and width == 1:
            number = blank
            row = BadRow('is blank, and may or may not be an empty text. Remove it, or in CSV write "".')
        elif undecoded(text):
            row = lines.file.not_decoded()
        elif len(fields) < dialect.least if options.ignore_extra_fields else len(fields) != width:
            row = _wrong_width(fields, dialect, quoted)
        elif header and fields[-1] == header[-1] and _repeats(header, fields):
            row = BadRow("repeats the header. Remove it.")
        else:
            if dialect.separator == ";" and "," in text:
                fields = [SemicolonCell(field) if _IS_COMMA_NUMBER(field) else field for field in fields]
            row = [None if place is None else fields[place] for place in places]
        if waiting:
            yield waiting
        waiting, last_fields = (number, row), fields
    if waiting:
        yield waiting[0], (None if keep_empty else _as_totals(last_fields)) or waiting[1]


def _repeats(header: list[str], fields: list[str]) -> bool:
    """In files that were joined end to end, each one's header may follow its BOM."""
    first = fields[0].removeprefix("\ufeff").strip('"')
    return len(header) > 1 and first == header[0].strip('"') and fields[1:] == header[1:]


def _as_totals(fields: list[str]) -> BadRow | None:
    """Sets apart a row that has the word "Total", and otherwise only figures."""
    words = list(itertools.filterfalse(_IS_FIGURE, fields))
    if len(fields) == 1 or len(words) != 1 or not _IS_TOTAL(words[0]):
        return None
    if _filled(fields) < len(fields):
        return NoExample("is a row of totals.")
    return BadRow("looks like a row of totals. Remove it or, if it is an example, move it up.")


def _tsv_records(lines: Lines, dialect: _Dialect, stated: Format | None) -> Iterator[_Fields]:
    """Stops at a spreadsheet's quoting, unless the format is `stated` or a bare quote shows that none wrote this."""

    def has_bare_quote(line: str) -> bool:
        return any('"' in field and not _IS_QUOTED(field) for field in line.rstrip("\r\n").split("\t"))

    quotes_are_text = stated == "tsv" or any(map(has_bare_quote, lines.head))
    for number, line in enumerate(lines.after(dialect.skip), dialect.skip + 1):
        line = line.rstrip("\r\n")
        fields = line.split("\t") if line else []
        if not quotes_are_text and '"' in line:
            quotes_are_text = has_bare_quote(line)
            is_quoted_header = number == 1 and len(fields) > 1 and all(map(_IS_QUOTED, fields[1:]))
            if not quotes_are_text and (is_quoted_header or any('""' in field[1:-1] for field in fields)):
                raise lines.refuse(
                    f"line {number} is quoted as a spreadsheet does it, and TSV keeps quotes as text. "
                    "Set file_format: csv to take them off, or file_format: tsv to keep them."
                )
        yield number, fields


def _csv_records(lines: Lines, dialect: _Dialect) -> Iterator[_Fields]:
    csv.field_size_limit(_LONGEST_FIELD)
    quoted_field = re.compile(rf"(?:^|(?<=[{dialect.separator}])) *({_QUOTED}?)")
    padded_quote = re.compile(rf' "(?<![^{dialect.separator} ] ")').search

    def unpadded() -> Iterator[str]:
        """Drops the spaces before an opening quote, which would make the csv module take it for text."""
        for line in lines.after(dialect.skip):
            if '"' in line and padded_quote(line):
                still_open = '"' * (dialect.skip + reader.line_num >= number)
                line = quoted_field.sub(r"\1", still_open + line)[len(still_open) :]
            yield line

    reader = csv.reader(unpadded(), delimiter=dialect.separator, skipinitialspace=dialect.padded, strict=True)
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


def _wrong_width(fields: list[str], dialect: _Dialect, quoted: bool) -> BadRow:
    count = len(fields)
    others = "the other rows have" if dialect.header is None else "the header has"
    remedy = (
        f"Give it {dialect.width}, and quote any text that holds {dialect.separator!r} or a line break."
        if quoted
        else f"Give it {dialect.width}. A text in TSV cannot hold a tab or a line break."
    )
    if dialect.separator == "\t" and quoted:
        remedy += " If its quotes are ordinary text, set file_format: tsv."
    elif not quoted and any(field.startswith('"') for field in fields):
        remedy += " If quotes enclose such texts, as a spreadsheet writes them, set file_format: csv."
    if count >= dialect.least:
        remedy += " If some rows merely end in fields that are not used, set ignore_extra_fields: true."
    return BadRow(f"has {count} field{'s' * (count != 1)}, but {others} {dialect.width}. {remedy}")


def _split_heads(lines: Lines, quoted: bool) -> dict[str, list[list[str]]]:
    """Splits the first lines at each separator, each alone, so that a stray quote in a title cannot hide the header."""
    head = [line.rstrip("\r\n").replace("\0", "\ufffd")[:100_000] for line in lines.head]
    if not quoted:
        return {"\t": [line.split("\t") for line in head]}
    return {
        separator: [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in head]
        for separator in _SEPARATORS
    }


def _by_header(lines: Lines, wanted: Wanted, quoted: bool) -> _Dialect:
    heads = _split_heads(lines, quoted)
    for index, separator in itertools.product(range(len(lines.head)), heads):
        header = heads[separator][index]
        if not wanted.missing(header):
            for number, fields in enumerate(heads[separator][:index], 1):
                if _filled(fields) >= _filled(header):
                    raise lines.refuse(
                        f"line {number} looks like a row, but the header is on line {index + 1}. "
                        "Move the header to the top."
                    )
            places, padded = places_in(wanted, header, lines.path), _is_padded(lines.head[index], separator)
            return _Dialect(separator, index + 1, len(header), len(header), places, header, padded)
    for separator, head in () if quoted else _split_heads(lines, quoted=True).items():
        if not all(map(wanted.missing, head)):
            how = "has its names in quotes" if separator == "\t" else f"is separated by {separator!r}"
            raise lines.refuse(f"the header {how}, so this is not plain TSV. Set file_format: csv.")
    index, header = min(
        (found for head in heads.values() for found in enumerate(head) if _filled(found[1])),
        key=lambda found: (len(wanted.missing(found[1])), len(found[1]) == 1, found[0]),
        default=(0, []),
    )
    remedy = "If the file has no header, give `columns` as a list."
    if not quoted and header and all(map(_IS_QUOTED, header)):
        remedy = "To take the quotes off its names, set file_format: csv."
    elif "words" in wanted.required:
        remedy += " If it has a token a line, set file_format: conll."
    raise lines.refuse(f"line {index + 1} {lacks(wanted, header)} {remedy}")


def _is_padded(text: str, separator: str) -> bool:
    return text.count(separator) == text.count(separator + " ") > 0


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
    for separator, head in _split_heads(lines, quoted).items():
        width, votes = usual_width(filter(_filled, head))
        if width >= needed:
            fits.append((votes, separator, width, head))
    if not fits:
        other = "" if quoted else ", or set file_format: csv if tabs do not split them"
        raise lines.refuse(
            f"`columns` needs {needed} fields a row, and the rows have fewer. Correct it{other}."
        )
    _, separator, width, head = max(fits, key=lambda fit: fit[0])
    # A header in our own names is no row, even where `columns` did not expect one.
    first = next(index for index, fields in enumerate(head) if _filled(fields))
    is_header = all(wanted.matches(name, head[first]) == [positions[name]] for name in wanted.required)
    # Of two fields, the second may be a completion, which begins with a space.
    padded = width > 2 and _is_padded("".join(lines.head), separator)
    return _Dialect(separator, first + 1 if is_header else 0, width, needed, places, None, padded)


def find_header(lines: Lines, *, quoted: bool) -> list[str]:
    """Returns the names of a file's columns, where no name is known to look for.

    The separator is the one that gives the most rows one width, and the header is the first row of that width.
    """
    text = [line.replace("\0", "\ufffd")[:100_000] for line in lines.head]
    csv.field_size_limit(_LONGEST_FIELD)
    fits = []
    for separator in _SEPARATORS if quoted else "\t":
        split = csv.reader(
            text, delimiter=separator, quotechar='"' if quoted else None, skipinitialspace=quoted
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

"""Splits TSV, CSV, JSON Lines and CoNLL files into rows of the wanted columns."""

import collections
import csv
import difflib
import io
import itertools
import operator
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from tfinput.errors import DataError, plain
from tfinput.pipeline.files import open_binary
from tfinput.text.options import TableOptions, Wanted

# What TensorFlow's `strip` and `split` take for whitespace.
SPACE = " \t\r\n\v\f"

# How far down a header may stand, and how many lines decide the width of a file without one.
_HEAD_LINES = 50
_ROWS_A_CHUNK = 1024
_SEPARATORS = ",;\t|"
_CSV_QUOTED = re.compile(r'"[^"]*(""[^"]*)+"')
_CONLL_COMMENT = re.compile(r"# ?[\w.:-]+( [\w.:-]+)* = ")


class BadRow(ValueError):
    """Why a row cannot be used, and the remedy. Whoever catches it adds the file and the line."""


# A row's line number, and its values in the order of `Wanted.names`, with None for a column that is absent.
_Row = tuple[int, list[Any] | BadRow]


class Chunk(NamedTuple):
    """Some neighbouring rows.

    Attributes:
        lines: The line number of each row that could be split.
        columns: Those rows' values, a sequence for each of `Wanted.names`. None stands for an absent value.
        problems: The line number and the fault of each other row.
    """

    lines: Sequence[int]
    columns: Sequence[Sequence[Any]]
    problems: Sequence[tuple[int, BadRow]] = ()


def read_chunks(path: str, options: TableOptions, wanted: Wanted, *, keep_empty: bool) -> Iterator[Chunk]:
    """Yields a file's rows. A row of empty fields is skipped like a blank line, unless `keep_empty`."""
    file_format = options.format_of(path)
    lines = _Lines(path, options.encoding)
    if file_format == "jsonl":
        return _chunked(_json_rows(lines, wanted))
    if file_format == "conll":
        return _chunked(_conll_rows(lines, wanted))
    return _delimited_chunks(lines, wanted, quoted=file_format == "csv", keep_empty=keep_empty)


def _chunked(rows: Iterator[_Row]) -> Iterator[Chunk]:
    while some := list(itertools.islice(rows, _ROWS_A_CHUNK)):
        good = {number: row for number, row in some if not isinstance(row, BadRow)}
        problems = [(number, row) for number, row in some if isinstance(row, BadRow)]
        yield Chunk(list(good), list(zip(*good.values(), strict=True)), problems)


class _Lines:
    """A file's lines, with their ends. Bytes that do not decode stay in their line, as lone surrogates."""

    def __init__(self, path: str, encoding: str) -> None:
        self.path, self._encoding = path, encoding
        self._rest = self._read()
        self.head = list(itertools.islice(self._rest, _HEAD_LINES))
        if self.head:
            self.head[0] = self.head[0].removeprefix("\ufeff")

    def _read(self) -> Iterator[str]:
        try:
            with open_binary(self.path) as file:
                # TensorFlow's remote files are not `io` streams.
                stream = file if isinstance(file, io.BufferedIOBase) else io.BytesIO(file.read())
                with io.TextIOWrapper(stream, self._encoding, "surrogateescape", newline="") as text:
                    yield from text
        except OSError as error:
            raise DataError(f"Cannot read {self.path}: {error.strerror}.") from None
        except UnicodeError as error:
            raise DataError(f"{self.path} {self.not_decoded()} ({error})") from None

    def after(self, count: int) -> Iterator[str]:
        return itertools.chain(self.head[count:], self._rest)

    def not_decoded(self) -> BadRow:
        return BadRow(
            f"has bytes that are not {self._encoding}. Save the file as UTF-8, or set `encoding` to its own."
        )

    def refuse(self, cause: str) -> DataError:
        """Returns the error for a file whose first lines make no sense. A wrong encoding comes first."""
        for number, line in enumerate(self.head, 1):
            if _undecoded(line) or "\0" in line:
                return DataError(f"{self.path}: line {number} {self.not_decoded()}")
        return DataError(f"{self.path}: {cause}")


def _undecoded(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return False


class _Layout(NamedTuple):
    """A delimited file's shape. `header` is None if it has none, and rows begin after `skip` lines."""

    separator: str
    skip: int
    width: int
    places: list[int | None]
    header: list[str] | None


def _delimited_chunks(lines: _Lines, wanted: Wanted, *, quoted: bool, keep_empty: bool) -> Iterator[Chunk]:
    if not any(line.strip() for line in lines.head):
        if any(line.strip() for line in lines.after(0)):
            raise lines.refuse(f"the first {_HEAD_LINES} lines are blank. Remove them.")
        return
    layout = (_by_position if wanted.by_position else _by_header)(lines, wanted, quoted)
    if not quoted:
        _warn_of_csv_quotes(lines)
    body, number = lines.after(layout.skip), layout.skip + 1
    if quoted or layout.width == 1:
        records = _csv_records(body, layout) if quoted else _tsv_records(body, number)
        yield from _chunked(_checked(records, lines, layout, quoted, keep_empty))
        return
    while some := list(itertools.islice(body, _ROWS_A_CHUNK)):
        if columns := _split_clean_tsv(some, layout):
            yield Chunk(range(number, number + len(some)), columns)
        else:
            yield from _chunked(_checked(_tsv_records(some, number), lines, layout, quoted, keep_empty))
        number += len(some)


def _warn_of_csv_quotes(lines: _Lines) -> None:
    for number, line in enumerate(lines.head, 1):
        if '""' in line and any(map(_CSV_QUOTED.fullmatch, line.rstrip("\r\n").split("\t"))):
            warnings.warn(
                f"{lines.path}: line {number} has doubled quotes, as a spreadsheet writes them, and TSV "
                "keeps them as text. If they are not, set file_format: csv.",
                stacklevel=1,
            )
            return


def _split_clean_tsv(some: list[str], layout: _Layout) -> list[Sequence[Any]] | None:
    """Splits many lines at once, three times as fast, or returns None if one may need a closer look."""
    text = "\t".join(some)
    fields = text.split("\t")
    firsts, lasts = fields[:: layout.width], fields[layout.width - 1 :: layout.width]
    # A line has one end, so the widths are right if every row's last field has one.
    trimmed = [last.rstrip("\r\n") for last in lasts]
    if len(fields) != len(some) * layout.width or any(map(operator.eq, lasts, trimmed)):
        return None
    if not all(map(str.strip, firsts)) or (layout.header and layout.header[0] in firsts) or _undecoded(text):
        return None
    fields[layout.width - 1 :: layout.width] = trimmed
    return [[None] * len(some) if place is None else fields[place :: layout.width] for place in layout.places]


def _checked(
    records: Iterator[_Row], lines: _Lines, layout: _Layout, quoted: bool, keep_empty: bool
) -> Iterator[_Row]:
    blank = None
    for number, fields in records:
        if isinstance(fields, BadRow):
            yield number, fields
            continue
        text = "".join(fields)
        if (not text or text.isspace()) and not (keep_empty and len(fields) == layout.width):
            blank = blank or number
        elif blank and keep_empty and layout.width == 1:
            yield (
                blank,
                BadRow('is blank, and may or may not be an empty text. Remove it, or in CSV write "".'),
            )
        elif _undecoded(text):
            yield number, lines.not_decoded()
        elif len(fields) != layout.width:
            yield number, _wrong_width(len(fields), layout, quoted)
        elif fields == layout.header and layout.width > 1:
            yield number, BadRow("repeats the header. Remove it.")
        else:
            yield number, [None if place is None else fields[place] for place in layout.places]


def _tsv_records(body: Iterable[str], first_line: int) -> Iterator[_Row]:
    for number, line in enumerate(body, first_line):
        line = line.rstrip("\r\n")
        yield number, line.split("\t") if line else []


def _csv_records(body: Iterable[str], layout: _Layout) -> Iterator[_Row]:
    # The module's limit of 128 kB a field is less than a long document.
    csv.field_size_limit(2**31 - 1)
    reader = csv.reader(body, delimiter=layout.separator, skipinitialspace=True, strict=True)
    while True:
        number = layout.skip + reader.line_num + 1
        try:
            yield number, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            last = layout.skip + reader.line_num
            reach = f", and runs on to line {last}" if last > number else ""
            remedy = 'Close each quoted field, and write a quote inside one as "".'
            yield number, BadRow(f"is not valid CSV ({error}){reach}. {remedy}")
            # Each line that an open quote swallowed is a row lost, and must be counted as one.
            yield from ((line, BadRow("is inside an open quote.")) for line in range(number + 1, last + 1))


def _wrong_width(count: int, layout: _Layout, quoted: bool) -> BadRow:
    others = "the other rows have" if layout.header is None else "the header has"
    remedy = (
        f"Give it {layout.width}, and quote any text that holds {layout.separator!r} or a line break."
        if quoted
        else f"Give it {layout.width}. A text in TSV cannot hold a tab or a line break, even in quotes."
    )
    return BadRow(f"has {count} field{'s' * (count != 1)}, but {others} {layout.width}. {remedy}")


def _split_head(lines: _Lines, separator: str, quoted: bool) -> list[list[str]]:
    """Splits each of the first lines alone, so that a stray quote in a title cannot hide the header."""
    head = [line.rstrip("\r\n").replace("\0", "\ufffd")[:100_000] for line in lines.head]
    if quoted:
        return [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in head]
    return [line.split(separator) for line in head]


def _by_header(lines: _Lines, wanted: Wanted, quoted: bool) -> _Layout:
    heads = {
        separator: _split_head(lines, separator, quoted) for separator in (_SEPARATORS if quoted else "\t")
    }
    for index, separator in itertools.product(range(len(lines.head)), heads):
        header = heads[separator][index]
        if not wanted.missing(header):
            _refuse_rows_above(lines, heads[separator][:index], header)
            try:
                places = _places(wanted, header, lines.path)
            except BadRow as problem:
                raise lines.refuse(f"line {index + 1} {problem}") from None
            return _Layout(separator, index + 1, len(header), places, header)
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
        f"line {index + 1} {_lacks(wanted, header)} If the file has no header, give `columns` as a list."
    )


def _refuse_rows_above(lines: _Lines, above: list[list[str]], header: list[str]) -> None:
    for number, fields in enumerate(above, 1):
        if _filled(fields) >= _filled(header):
            raise lines.refuse(
                f"line {number} looks like a row, but the header is on line {len(above) + 1}. "
                "Move the header to the top."
            )


def _filled(fields: list[str]) -> int:
    return sum(bool(field.strip()) for field in fields)


def _lacks(wanted: Wanted, header: Sequence[str]) -> BadRow:
    name = wanted.missing(header)[0]
    present = ", ".join(repr(plain(title[:30])) for title in header[:12]) or "nothing"
    return BadRow(
        f"has no column {' or '.join(map(repr, wanted.spellings(name) or [name]))}, only {present}. "
        f"Map the file's name to ours with columns: {{NAME: {name}}}."
    )


def _places(wanted: Wanted, header: Sequence[str], path: str) -> list[int | None]:
    if wanted.missing(header):
        raise _lacks(wanted, header)
    found = {name: wanted.matches(name, header) for name in wanted.names}
    unused = [title for place, title in enumerate(header) if [place] not in found.values()]
    for name, places in found.items():
        if len(places) > 1:
            raise BadRow(f"has {len(places)} columns named {plain(header[places[0]])!r}. Rename all but one.")
        if not places and (near := difflib.get_close_matches(name, unused, n=1, cutoff=0.7)):
            warnings.warn(
                f"{path} has no column {name!r}, and its {plain(near[0])!r} is not read. "
                f"If they are the same, set columns: {{{plain(near[0])}: {name}}}.",
                stacklevel=1,
            )
    return [places[0] if places else None for places in found.values()]


def _by_position(lines: _Lines, wanted: Wanted, quoted: bool) -> _Layout:
    positions = {name: int(position) for position, name in wanted.renames.items()}
    for name in wanted.required:
        if name not in positions:
            raise DataError(f"{lines.path}: `columns` gives no position for {name!r}. Add it.")
    places = [positions.get(name) for name in wanted.names]
    needed = max(place for place in places if place is not None) + 1
    fits = []
    for separator in _SEPARATORS if quoted else "\t":
        head = _split_head(lines, separator, quoted)
        width, votes = _usual_width(fields for fields in head if "".join(fields).strip())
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
    return _Layout(separator, first + 1 if is_header else 0, width, places, None)


def _usual_width(rows: Iterable[list[str]]) -> tuple[int, int]:
    """Returns the commonest number of fields, and how many rows have it."""
    return next(iter(collections.Counter(map(len, rows)).most_common(1)), (0, 0))


def _json_rows(lines: _Lines, wanted: Wanted) -> Iterator[_Row]:
    if wanted.by_position:
        raise DataError(f"{lines.path}: JSON Lines has names, not positions. Use columns: {{NAME: ours}}.")
    # A number keeps its spelling, as it does in a delimited file.
    decode = msgspec.json.Decoder(dict[str, Any], float_hook=str).decode
    keys: list[str] | None = None
    for number, line in enumerate(lines.after(0), 1):
        if not line.strip():
            continue
        try:
            if _undecoded(line) or "\0" in line:
                raise lines.not_decoded()
            record = decode(line)
            if keys != list(record):
                if keys and (missing := wanted.missing(list(record))):
                    raise BadRow(f"lacks {missing[0]!r}, which earlier lines have. Add it, as null if empty.")
                places = _places(wanted, list(record), lines.path)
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
        raise BadRow(f"holds {plain(value)[:40]}. A value should be text, a number or a flat list of them.")
    return value if value is None or isinstance(value, str) else str(value).lower()


def cells(line: str) -> list[str]:
    """Splits a line of token-per-line text: at tabs if it has any between its cells, or else at spaces."""
    line = line.strip(SPACE)
    return list(filter(None, (cell.strip(SPACE) for cell in line.split("\t" if "\t" in line else " "))))


def _conll_rows(lines: _Lines, wanted: Wanted) -> Iterator[_Row]:
    """Yields each sentence as one field, `text`, with a line for each token."""
    if wanted.missing(["text"]):
        raise DataError(
            f"{lines.path}: a CoNLL file has one field, 'text', and no {wanted.missing(['text'])[0]!r}. "
            "Use that field, and pick its columns with sequencer: {column: N}."
        )
    places = _places(wanted, ["text"], lines.path)
    width = 0
    numbered = ((number, line, cells(line)) for number, line in enumerate(lines.after(0), 1))
    for has_tokens, group in itertools.groupby(numbered, key=lambda line: bool(line[1].strip())):
        sentence = [line for line in group if has_tokens and not _is_conll_markup(*line[1:])]
        if not sentence:
            continue
        width = (
            width
            or _usual_width(
                found for line in lines.head if (found := cells(line)) and not line.startswith("#")
            )[0]
            or len(sentence[-1][2])
        )
        while sentence and sentence[0][1].startswith("# ") and len(sentence[0][2]) != width:
            sentence.pop(0)
        for number, line, found in sentence:
            if _undecoded(line) or "\0" in line:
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

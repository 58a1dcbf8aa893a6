"""Picks the reader of a table's format."""

import itertools
from collections.abc import Iterator

from tfinput.errors import DataError
from tfinput.sources.tables.columnar import columnar_columns, columnar_rows
from tfinput.sources.tables.conll import conll_rows, is_conll
from tfinput.sources.tables.delimited import delimited_rows, find_header
from tfinput.sources.tables.json_rows import json_columns, json_rows
from tfinput.sources.tables.lines import Lines
from tfinput.sources.tables.options import COLUMNAR, JSON, Document, Format, TableOptions, Wanted
from tfinput.sources.tables.rows import Chunk, Row, chunked
from tfinput.sources.tables.table_file import OnRead, TableFile


def format_in(path: str, options: TableOptions) -> Format:
    """As `options.format_of`, but it looks into a .txt file, because CoNLL's own files are named so."""
    found = options.format_of(path)
    is_open = found == "text" and not options.file_format
    return "conll" if is_open and is_conll(Lines(TableFile(path, options.encoding))) else found


def read_chunks(
    path: str, options: TableOptions, wanted: Wanted, *, keep_empty: bool, on_read: OnRead | None = None
) -> Iterator[Chunk]:
    """Yields a file's rows. A row of empty fields is skipped like a blank line, unless `keep_empty`."""
    file_format = "text" if wanted.document else format_in(path, options)
    file = TableFile(path, options.encoding, on_read)
    if wanted.by_position and file_format in (*COLUMNAR, *JSON):
        raise DataError(f"{path}: its columns have names, not positions. Use columns: {{NAME: ours}}.")
    if file_format in COLUMNAR:
        return chunked(columnar_rows(file, wanted, parquet=file_format == "parquet"))
    if file_format in JSON:
        return chunked(json_rows(file, wanted))
    if file_format == "conll":
        return chunked(conll_rows(Lines(file), wanted))
    if file_format == "text":
        return chunked(_text_rows(Lines(file), wanted, keep_empty))
    return chunked(delimited_rows(Lines(file), wanted, options, keep_empty=keep_empty))


def columns_in(path: str, options: TableOptions) -> dict[str, bool]:
    """Returns the names of all a file's columns, and whether each holds lists. Nested fields have dotted names."""
    file_format, file = options.format_of(path), TableFile(path, options.encoding)
    if file_format in COLUMNAR:
        return columnar_columns(file, parquet=file_format == "parquet")
    if file_format in JSON:
        return json_columns(file)
    if file_format in ("conll", "text"):
        return {"text": False}
    return dict.fromkeys(filter(str.strip, find_header(Lines(file), quoted=file_format == "csv")), False)


def _text_rows(lines: Lines, wanted: Wanted, keep_empty: bool) -> Iterator[Row]:
    """Yields each line, or each other kind of document, as the field `text`."""
    header = ["text"]
    if lines.head and (missing := wanted.missing(header)):
        raise lines.refuse(
            f"plain text has one column, 'text', and no {missing[0]!r}. Set file_format if the file is a table, "
            f"as file_format: conll for a token a line, or else columns: {{text: {missing[0]}}}."
        )
    present = [bool(wanted.matches(name, header)) for name in wanted.names]
    for number, text in _documents(lines.after(0), wanted.document or "line"):
        if fault := lines.file.fault(text):
            yield number, fault
        elif keep_empty or (text and not text.isspace()):
            yield number, [text if there else None for there in present]


def _documents(lines: Iterator[str], document: Document) -> Iterator[tuple[int, str]]:
    """Yields each with the number of its first line. A newline within one is the same on every system."""
    if document == "file":
        yield 1, "".join(lines).replace("\r\n", "\n").replace("\r", "\n")
        return
    numbered = enumerate((line.rstrip("\r\n") for line in lines), 1)
    if document == "line":
        yield from numbered
        return
    for is_filled, group in itertools.groupby(numbered, lambda line: bool(line[1].strip())):
        if is_filled:
            numbers, texts = zip(*group, strict=True)
            yield numbers[0], "\n".join(texts)

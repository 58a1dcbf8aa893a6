"""Reads Parquet and Arrow files, a batch of rows at a time."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING

from tfinput.errors import DataError
from tfinput.sources.extras import import_text_extra
from tfinput.sources.tables.options import Wanted
from tfinput.sources.tables.rows import (
    CHARACTERS_PER_CHUNK,
    ROWS_PER_CHUNK,
    BadRow,
    Cell,
    Row,
    as_cell,
    as_nested_cell,
    places_in,
)
from tfinput.sources.tables.table_file import TableFile

if TYPE_CHECKING:
    import pyarrow as pa

_ARROW_FILE_MARK = b"ARROW1"


def columnar_rows(file: TableFile, wanted: Wanted, *, parquet: bool) -> Iterator[Row]:
    """Yields rows with their numbers, from 1, in place of line numbers."""
    with _opened(file, parquet) as (schema, batches):
        fields = _fields(schema)
        try:
            places = places_in(wanted, list(fields), file.path)
        except BadRow as problem:
            raise DataError(f"{file.path} {problem}") from None
        paths = [() if place is None else list(fields.values())[place][0] for place in places]
        needed = list(dict.fromkeys(path[0] for path in paths if path))
        rows = itertools.chain.from_iterable(_rows(batch, paths) for batch in batches(needed))
        cells = [_nested_cell if name in wanted.nested else as_cell for name in wanted.names]
        for number, row in enumerate(rows, 1):
            try:
                yield number, [cell(value) for cell, value in zip(cells, row, strict=True)]
            except BadRow as problem:
                yield number, problem


def _nested_cell(value: object) -> Cell:
    """A struct has every field that any row gives it, so its nulls stand for keys that are absent."""

    def pruned(value: object) -> object:
        if isinstance(value, dict):
            return {key: pruned(inner) for key, inner in value.items() if inner is not None}
        if isinstance(value, list) and value and not isinstance(value[0], int):
            return list(map(pruned, value))
        return as_cell(value) if isinstance(value, bytes) else value

    return as_nested_cell(pruned(value))


def holds_bytes(file: TableFile, wanted: Wanted, *, parquet: bool) -> bool:
    """Whether the first wanted column holds bytes, alone or in a struct's field `bytes`."""
    with _opened(file, parquet) as (schema, _):
        fields = _fields(schema)
    titles = [list(fields)[place] for place in wanted.matches(wanted.names[0], list(fields))]
    return any("binary" in str(fields.get(f"{title}.bytes", fields[title])[2]) for title in titles)


def columnar_values(file: TableFile, wanted: Wanted, *, parquet: bool) -> Iterator[object]:
    """Yields the first wanted column as pyarrow gives it, for values that are no text."""
    with _opened(file, parquet) as (schema, batches):
        fields = _fields(schema)
        path, _, _ = list(fields.values())[wanted.matches(wanted.names[0], list(fields))[0]]
        for batch in batches([path[0]]):
            yield from (value for (value,) in _rows(batch, [path]))


def columnar_columns(file: TableFile, *, parquet: bool) -> dict[str, bool]:
    """Returns the names that hold text, numbers or flat lists, and whether they hold lists."""
    types = _pyarrow().types
    with _opened(file, parquet) as (schema, _):
        return {
            name: lists > 0
            for name, (_, lists, kind) in _fields(schema).items()
            if lists < 2 and not (types.is_nested(kind) or "binary" in str(kind))
        }


def columnar_class_names(file: TableFile, wanted: Wanted, *, parquet: bool) -> dict[str, list[str]]:
    """Returns the name of each number, for those of our columns that Hugging Face wrote as a ClassLabel."""

    def labels_in(feature: object, path: tuple[str, ...]) -> Iterator[tuple[str, list[str]]]:
        if isinstance(feature, list):
            feature = {"_type": "List", "feature": feature[0]}
        if not isinstance(feature, dict):
            return
        if feature.get("_type") == "ClassLabel":
            yield ".".join(path), [str(name).strip() for name in feature.get("names") or ()]
        elif isinstance(feature.get("_type"), str):
            yield from labels_in(feature.get("feature"), path)
        else:
            for name, inner in feature.items():
                yield from labels_in(inner, (*path, name))

    with _opened(file, parquet) as (schema, _):
        header, metadata = list(_fields(schema)), schema.metadata or {}
    try:
        found = dict(labels_in(json.loads(metadata[b"huggingface"])["info"]["features"], ()))
    except (LookupError, TypeError, ValueError):
        return {}
    titles = {name: header[place] for name in wanted.names for place in wanted.matches(name, header)}
    return {name: found[title] for name, title in titles.items() if found.get(title)}


@contextlib.contextmanager
def _opened(
    file: TableFile, parquet: bool
) -> Iterator[tuple["pa.Schema", Callable[[list[str]], Iterator["pa.RecordBatch"]]]]:
    """Gives the schema, and a function from the columns that are needed to record batches."""
    pyarrow = _pyarrow()
    with file.binary() as stream:
        try:
            if parquet:
                # Without these two, a whole row group is read ahead.
                table = _pyarrow(".parquet").ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20)
                groups = map(table.metadata.row_group, range(table.num_row_groups))
                step = _rows_per_chunk(table.metadata.num_rows, sum(each.total_byte_size for each in groups))
                yield (
                    table.schema_arrow,
                    lambda names: table.iter_batches(step, columns=names, use_threads=False),
                )
            elif stream.peek(len(_ARROW_FILE_MARK)).startswith(_ARROW_FILE_MARK):
                table = pyarrow.ipc.open_file(stream)
                yield table.schema, lambda _: map(table.get_batch, range(table.num_record_batches))
            else:
                table = pyarrow.ipc.open_stream(stream)
                yield table.schema, lambda _: iter(table)
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            raise DataError(
                f"{file.path} is not a whole {'Parquet' if parquet else 'Arrow'} file ({error}). "
                "Copy it again, or correct file_format."
            ) from None


def _rows_per_chunk(rows: int, size: int) -> int:
    return min(max(CHARACTERS_PER_CHUNK * rows // max(size, 1), 1), ROWS_PER_CHUNK)


def _fields(
    parent: "pa.Schema | pa.StructType", path: tuple[str, ...] = (), lists: int = 0
) -> dict[str, tuple[tuple[str, ...], int, "pa.DataType"]]:
    """Returns, by dotted name, each field's path, how many lists it lies in, and the type of its items."""
    found: dict[str, tuple[tuple[str, ...], int, pa.DataType]] = {}
    for field in parent:
        kind, depth, own = field.type, lists, (*path, field.name)
        while hasattr(kind, "value_field"):
            kind, depth = kind.value_type, depth + 1
        found[".".join(own)] = own, depth, kind
        if _pyarrow().types.is_struct(kind):
            found = _fields(kind, own, depth) | found
    return found


def _rows(batch: "pa.RecordBatch", paths: Sequence[tuple[str, ...]]) -> Iterator[tuple[object, ...]]:
    step = _rows_per_chunk(batch.num_rows, batch.nbytes)
    for start in range(0, batch.num_rows, step):
        yield from zip(*(_values(batch.slice(start, step), path) for path in paths), strict=True)


def _values(batch: "pa.RecordBatch", path: tuple[str, ...]) -> list[object]:
    if not path:
        return [None] * batch.num_rows
    column = batch.column(path[0])
    if _pyarrow().types.is_float32(column.type):
        # As a Python float, 0.1 would be spelled 0.10000000149011612.
        column = column.cast("string").cast("float64")
    values = column.to_pylist()
    for key in path[1:]:
        values = [_inside(value, key) for value in values]
    return values


def _inside(value: object, key: str) -> object:
    if isinstance(value, list):
        return [_inside(item, key) for item in value]
    return value[key] if isinstance(value, dict) else None


def _pyarrow(module: str = "") -> ModuleType:
    return import_text_extra(f"pyarrow{module}", "Parquet and Arrow files need pyarrow")

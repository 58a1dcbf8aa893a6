"""Holds a table's rows compactly in memory, and fetches them by number inside the graph."""

import array
import collections
import contextlib
import dataclasses
import io
import itertools
import warnings
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
import tensorflow as tf

from tfinput.datasets import single
from tfinput.errors import DataError
from tfinput.settings import Mode
from tfinput.sources.holdout import Side, content_fields, text_key
from tfinput.sources.source import Reader, Source
from tfinput.sources.tables.classes import Carried
from tfinput.sources.tables.formats import read_chunks
from tfinput.sources.tables.lines import undecoded
from tfinput.sources.tables.options import COLUMNAR, Document, TableOptions, Wanted
from tfinput.sources.tables.rows import BadRow, Cell, Chunk, NoExample, NotWanted, as_cell, as_nested_cell
from tfinput.sources.tables.table_file import OnRead
from tfinput.tensors import Tensors
from tfinput.tracing import without_autograph

_ROWS_PER_CALL = 1024
# How far past a bad row to look for a good one, before `skip_bad_rows` is offered.
_CHUNKS_AHEAD = 16
COMBINED = "combined"
# In place of the path of rows that come from no file.
GIVEN = "preprocess"

T = TypeVar("T")

Fetch = Callable[[tf.Tensor], tf.Tensor]
# What a column makes of a cell. Only the column and the task that chose it know the type.
Value: TypeAlias = Any
Check = Callable[[dict[str, Value]], None]


class Column:
    """Checks and converts one column's values. Each is seen before its row is accepted."""

    def convert(self, value: Cell) -> Value:
        """Returns what to keep of a value from the file, or raises BadRow."""
        raise NotImplementedError


def _add_bounds(bounds: "array.array[int]", runs: Sequence[Sized]) -> None:
    """`bounds` has where each of many runs, laid end to end, begins, and then where the last ends."""
    bounds.extend(itertools.accumulate(map(len, runs), initial=bounds.pop()))


class Texts(Column):
    """Strings, kept as one string and offsets: an object for each would outweigh a short text."""

    def __init__(self) -> None:
        self._bytes, self._bounds = io.BytesIO(), array.array("q", [0])
        self._eager: tf.Tensor | None = None

    def convert(self, value: Cell) -> str:
        if isinstance(value, list):
            raise BadRow("has a list where one text belongs. Join its items.")
        return value or ""

    def extend(self, values: Sequence[str]) -> None:
        encoded = list(map(str.encode, values))
        self._bytes.write(b"".join(encoded))
        _add_bounds(self._bounds, encoded)

    def fetcher(self) -> Fetch:
        """Returns a graph function from row numbers [n] to their texts."""
        # A traced function would copy a bare tensor this small into its graph, however long its string.
        joined = tf.experimental.Optional.from_value(self._joined())
        bounds = tf.constant(np.array(self._bounds, np.int64))

        def fetch(rows: tf.Tensor) -> tf.Tensor:
            first = tf.gather(bounds, rows)
            return tf.strings.substr(joined.get_value(), first, tf.gather(bounds, rows + 1) - first)

        return fetch

    def _joined(self) -> tf.Tensor:
        """Returns all the texts as one string, [1]. No more can be added after this."""
        if self._eager is not None:
            return self._eager if tf.executing_eagerly() else tf.constant(self._eager.numpy())
        # Not a scalar: TensorFlow keeps those, and their Python bytes, for ever.
        joined = tf.constant([self._bytes.getvalue()])
        if tf.executing_eagerly():
            self._eager = joined
            self._bytes.close()
        return joined


class TextLists(Column):
    """A list of strings for each row, fetched as ragged [n, None]. A string is one item."""

    def __init__(self) -> None:
        self._items, self._bounds = Texts(), array.array("q", [0])

    def convert(self, value: Cell) -> list[str]:
        return value if isinstance(value, list) else [value] if value else []

    def extend(self, values: Sequence[list[str]]) -> None:
        self._items.extend(list(itertools.chain.from_iterable(values)))
        _add_bounds(self._bounds, values)

    def fetcher(self) -> Fetch:
        fetch_items, bounds = self._items.fetcher(), tf.constant(np.array(self._bounds, np.int64))

        def fetch(rows: tf.Tensor) -> tf.RaggedTensor:
            items = tf.ragged.range(tf.gather(bounds, rows), tf.gather(bounds, rows + 1))
            return items.with_values(fetch_items(items.values))

        return fetch


# The columns of a table that is held in memory.
Held = Mapping[str, Texts | TextLists]


def fetcher(columns: Held) -> Callable[[tf.Tensor], Tensors]:
    """Returns a graph function from row numbers, int64 [n], to the columns' values."""
    fetchers = {name: column.fetcher() for name, column in columns.items()}
    return lambda rows: {name: fetch(rows) for name, fetch in fetchers.items()}


class Table(Source):
    """A record is a row, as {column: value}. Every row has passed `check`."""

    def __init__(self, scan: "Scan") -> None:
        """Reads every row into the scan's columns, so that a bad one stops the run before it trains."""
        self.columns, self.check = cast(Held, scan.columns), scan.check
        # For each file, the line on which each of its rows begins.
        self._lines = {path: array.array("i") for path in scan.files}
        for rows in scan.rows():
            self._lines[rows.path].extend(rows.lines)
            for name, values in rows.values.items():
                self.columns[name].extend(values)
        super().__init__(list(self._lines), list(map(len, self._lines.values())))
        self.skipped, self.side = scan.skipped, scan.side

    def reader(self) -> Reader:
        def name(number: tf.Tensor) -> tf.Tensor:
            with tf.init_scope():
                lines, locate = tf.constant(np.concatenate(list(self._lines.values()))), self.locator()
            line = tf.strings.as_string(tf.gather(lines, number))
            return tf.strings.join([locate(number[None])[0][0], ": line ", line])

        return Reader(fetch=fetcher(self.columns), open=single, name=name)


class GoodRows(NamedTuple):
    """Some rows of one file: their line numbers, and their converted values by column."""

    path: str
    lines: Sequence[int]
    values: dict[str, list[Value]]


@dataclasses.dataclass
class Scan:
    """One pass over a table, which checks every row and keeps none.

    Attributes:
        files, options, mode: What to read. Prediction skips no row, whatever the options say.
        columns: What converts the values of each column that is wanted.
        optional: The columns that a file may lack.
        check: Sees each row's converted values together, and may raise BadRow.
        after_check: The columns that `check` does not see. A row that it leaves out may have anything in them.
        classes: For some columns, what the class numbers of each file become.
        token_lines, easily_misnamed, nested, aliases: As in `Wanted`.
        documents: What a row is in some plain text files. For those, `holdout_by` is a pattern in their names.
        combine: Makes one value of each row's converted ones, and may raise BadRow. It is the only column, COMBINED.
        side: The side of a holdout whose rows are wanted. `content` has the columns that decide a row's side,
            or makes the texts that do of a row's cells.
        skipped: How many rows have been left out so far.
    """

    files: Sequence[str]
    options: TableOptions
    mode: Mode
    columns: Mapping[str, Column]
    optional: Sequence[str] = ()
    check: Check | None = None
    token_lines: bool = True
    classes: Mapping[str, Carried] = dataclasses.field(default_factory=dict)
    easily_misnamed: Sequence[str] = ()
    nested: Collection[str] = ()
    aliases: Mapping[str, str] = dataclasses.field(default_factory=dict)
    after_check: Collection[str] = ()
    documents: Mapping[str, Document] = dataclasses.field(default_factory=dict)
    combine: Callable[[dict[str, Value]], Value] | None = None
    side: Side | None = None
    content: Sequence[str] | Callable[[dict[str, Cell]], Iterable[object]] = ()
    skipped: int = 0

    def rows(self, on_read: OnRead | None = None) -> Iterator[GoodRows]:
        notes, any_good, keep_empty = [], False, self.mode == "predict"
        for path in self.files:
            wanted = self._wanted(path)
            chunks = read_chunks(path, self.options, wanted, keep_empty=keep_empty, on_read=on_read)
            if self.side:
                chunks = (self._on_side(self.side, path, wanted.names, chunk) for chunk in chunks)
            good, left_out = yield from self._rows_of(path, (self._sorted_out(path, each) for each in chunks))
            any_good = any_good or good > 0
            if left_out or (not good and len(self.files) > 1 and not self.side):
                notes.append(f"{path}: {left_out}" if left_out else f"{path} has no rows.")
        if self.skipped and not any_good:
            raise DataError(f"No row is left. {' '.join(notes)}")
        for note in notes:
            warnings.warn(note, stacklevel=1)

    def given(self, rows: Sequence[Mapping[str, object]]) -> GoodRows:
        """Checks and converts rows that a program holds, in place of the files. Their lines count from 0."""
        converted = []
        for number, row in enumerate(rows):
            try:
                if missing := [
                    name for name in self.columns if name not in row and name not in self.optional
                ]:
                    raise BadRow(f"has no field {missing[0]!r}. Add it, empty if need be.")
                cells = [
                    (as_nested_cell if name in self.nested else as_cell)(row.get(name))
                    for name in self.columns
                ]
                if undecoded("".join("".join(cell or "") for cell in cells)):
                    raise BadRow("has half of a surrogate pair, which is no character. Remove it.")
                converted.append([value for [value] in self._converted(GIVEN, [[cell] for cell in cells])])
            except BadRow as problem:
                raise DataError(f"{GIVEN}: item {number} {problem}") from None
        names = [COMBINED] if self.combine else list(self.columns)
        return GoodRows(
            GIVEN, range(len(rows)), {name: [row[at] for row in converted] for at, name in enumerate(names)}
        )

    def _wanted(self, path: str) -> Wanted:
        names, required = list(self.columns), [name for name in self.columns if name not in self.optional]
        if self.side and self.side.by and path not in self.documents:
            names += [self.side.by] * (self.side.by not in names)
            required.append(self.side.by)
        how = self.token_lines, self.easily_misnamed, self.nested, self.documents.get(path), self.aliases
        return Wanted(names, required, self.options.columns, *how)

    def _side_keys(self, side: Side, path: str, names: Sequence[str], chunk: Chunk) -> list[bytes]:
        if side.by and path in self.documents:
            return [side.name_key(path) or b""] * len(chunk.lines)
        deciding = [side.by] if side.by else self.content or content_fields(names)
        if callable(deciding):
            return [text_key(deciding(row)) for row in _as_dicts(names, chunk.columns)]
        return list(map(text_key, zip(*(chunk.columns[names.index(name)] for name in deciding), strict=True)))

    def _on_side(self, side: Side, path: str, names: Sequence[str], chunk: Chunk) -> Chunk:
        if not chunk.lines:
            return chunk
        keys = self._side_keys(side, path, names, chunk)
        if side.by and b"" in keys:
            raise DataError(
                f"{path}: line {chunk.lines[keys.index(b'')]} has no {side.by!r}, which holdout_by needs. Fill it in."
            )
        kept = side.keeps(keys).tolist()
        columns = [list(itertools.compress(each, kept)) for each in chunk.columns[: len(self.columns)]]
        return Chunk(list(itertools.compress(chunk.lines, kept)), columns, chunk.problems)

    def _rows_of(self, path: str, chunks: Iterator[Chunk]) -> Generator[GoodRows, None, tuple[int, str]]:
        """Returns how many rows were good, and what to say of the others."""
        unit = "row" if self.options.format_of(path) in COLUMNAR else "line"
        names = [COMBINED] if self.combine else list(self.columns)
        good, counts, firsts = 0, collections.Counter[str](), dict[str, str]()
        for lines, values, problems in chunks:
            good += len(lines)
            for line, problem in problems:
                if isinstance(problem, NotWanted):
                    continue
                kind = "unusable" if isinstance(problem, NoExample) else "bad"
                fault = f"{unit} {line} {problem}"
                if self.mode == "predict":
                    raise DataError(f"{path}: {fault} Prediction skips no row.")
                if kind == "bad" and not self.options.skip_bad_rows:
                    with contextlib.suppress(DataError):
                        if good or any(chunk.lines for chunk in itertools.islice(chunks, _CHUNKS_AHEAD)):
                            fault += " To leave out such rows, set skip_bad_rows: true."
                    raise DataError(f"{path}: {fault}")
                counts[kind] += 1
                firsts.setdefault(kind, fault)
            if lines:
                yield GoodRows(path, lines, dict(zip(names, map(list, values), strict=True)))
        if counts["bad"] and not good:
            raise DataError(
                f"{path}: {firsts['bad']} No row of the file is good, so skip_bad_rows cannot help."
            )
        self.skipped += counts.total()
        return good, " ".join(
            f"skipped {count} {kind} row{'s' * (count > 1)}, first {firsts[kind]}"
            for kind, count in counts.items()
        )

    def _sorted_out(self, path: str, chunk: Chunk) -> Chunk:
        """Returns the chunk with its values converted, and each row that fails among the problems."""
        with contextlib.suppress(BadRow):
            return chunk._replace(columns=self._converted(path, chunk.columns)) if chunk.lines else chunk
        lines, rows, problems = [], [], list(chunk.problems)
        for line, *cells in zip(chunk.lines, *chunk.columns, strict=True):
            try:
                rows.append([value for [value] in self._converted(path, [[cell] for cell in cells])])
                lines.append(line)
            except BadRow as problem:
                problems.append((line, problem))
        return Chunk(lines, list(zip(*rows, strict=True)), sorted(problems, key=lambda problem: problem[0]))

    def _converted(self, path: str, values: Sequence[Sequence[Cell]]) -> list[list[Value]]:
        """Converts rows, given column by column, or raises BadRow."""
        cells = dict(zip(self.columns, values, strict=True))

        def convert(name: str) -> list[Value]:
            own = cells[name]
            if name in self.classes and (numbers := self.classes[name].cells.get(path)):
                own = [_as_class(numbers, value) for value in own]
            return list(map(self.columns[name].convert, own))

        checked = {name: convert(name) for name in cells if name not in self.after_check}
        if self.check:
            for row in _as_dicts(checked, checked.values()):
                self.check(row)
        converted = [checked[name] if name in checked else convert(name) for name in cells]
        return [list(map(self.combine, _as_dicts(self.columns, converted)))] if self.combine else converted


def _as_dicts(names: Collection[str], columns: Iterable[Sequence[Value]]) -> Iterator[dict[str, Value]]:
    """Yields the rows of some columns. This takes half the time of a loop in Python."""
    return map(dict, map(zip, itertools.repeat(tuple(names)), zip(*columns, strict=True)))


def _as_class(cells: Sequence[str], value: Cell) -> Cell:
    def looked_up(number: str) -> str:
        if number.isdecimal() and int(number) >= len(cells):
            raise BadRow(f"has the class {number}, but the file names only {len(cells)}. Correct it.")
        return cells[int(number)] if number.isdecimal() else number

    return list(map(looked_up, value)) if isinstance(value, list) else value and looked_up(value)


def in_chunks(
    table: Table, compute: Callable[[Tensors], T], threads: int, limit: int | None = None
) -> Iterator[T]:
    """Yields `compute` of the table's first `limit` rows, a chunk at a time, as NumPy values. Eager only."""
    count, read = min(len(table), limit or len(table)), fetcher(table.columns)

    @without_autograph
    def of_chunk(first: tf.Tensor) -> T:
        return compute(read(tf.range(first, tf.minimum(first + _ROWS_PER_CALL, count))))

    chunks = tf.data.Dataset.range(0, count, _ROWS_PER_CALL)
    return chunks.map(of_chunk, num_parallel_calls=threads).as_numpy_iterator()

"""Keeps the token rows of a table in an entry of the cache."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
import rich.console
import rich.progress
import tensorflow as tf

from tfinput.sources import cache
from tfinput.sources.tables.table import GoodRows, Scan
from tfinput.sources.tokens.rows import HeldRows, TokenRows
from tfinput.sources.tokens.writer import Contents, RowWriter

# Raise it when the files change, or the rows that some task makes of the same table.
FORMAT_VERSION = 3
_CONTENTS = "contents.json"

Fill = Callable[[RowWriter, Iterator[GoodRows]], None]


def stored_rows(paths: list[str], settings: object, scan: Callable[[], Scan], fill: Fill) -> TokenRows:
    """Returns the rows that `fill` makes of a table, from the cache if they are there.

    Args:
        paths: The table's files.
        settings: All else that decides the rows. Its repr is part of the key.
        scan: Returns the pass over the table.
        fill: Writes the rows. It runs eagerly.
    """
    folder = cache.entry(
        "tokens", FORMAT_VERSION, settings, paths, lambda draft: _build(draft, paths, scan, fill)
    )
    contents = msgspec.json.decode((folder / _CONTENTS).read_bytes(), type=Contents)
    for message in contents.warnings:
        warnings.warn(message, stacklevel=1)
    return TokenRows(paths, folder, contents)


def held_rows(rows: GoodRows, fill: Fill) -> TokenRows:
    """Returns what `fill` makes of rows that a program gave. Nothing is stored."""
    with RowWriter(None, [rows.path]) as writer:
        fill(writer, iter([rows]))
        return HeldRows(
            [rows.path], writer.contents, {name: writer.written(name) for name in writer.contents.arrays}
        )


def _build(draft: Path, paths: list[str], scan: Callable[[], Scan], fill: Fill) -> None:
    console = rich.console.Console(stderr=True)
    progress = rich.progress.Progress(console=console, transient=True, disable=not console.is_interactive)
    with warnings.catch_warnings(record=True) as caught, progress, RowWriter(draft, paths) as writer:
        warnings.simplefilter("always")
        bar = progress.add_task("Tokenising", total=sum(tf.io.gfile.stat(path).length for path in paths))
        table = scan()
        fill(writer, table.rows(lambda size: progress.advance(bar, size)))
    contents = writer.contents
    contents.facts["skipped"] = table.skipped
    contents.warnings = list(
        dict.fromkeys(str(each.message) for each in caught if each.category is UserWarning)
    )
    (draft / _CONTENTS).write_bytes(msgspec.json.encode(contents))

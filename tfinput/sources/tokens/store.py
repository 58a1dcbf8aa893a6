"""Builds a folder of token rows once, however many workers ask for it."""

import contextlib
import hashlib
import shutil
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock
import msgspec
import rich.console
import rich.progress
import tensorflow as tf

from tfinput.errors import DataError
from tfinput.sources import cache
from tfinput.sources.tables.table import GoodRows, Scan
from tfinput.sources.tokens.rows import TokenRows
from tfinput.sources.tokens.writer import Contents, RowWriter, array_path, sync
from tfinput.tracing import eagerly

# Raise it when the files change, or the rows that some task makes of the same table.
FORMAT_VERSION = 2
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
    key = repr((settings, [cache.identity(path) for path in paths]))
    name = f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.v{FORMAT_VERSION}"
    folder = cache.folder().absolute() / "tokens" / name
    contents = _finished(folder) or eagerly(lambda: _build_once(folder, paths, scan, fill))
    for message in contents.warnings:
        warnings.warn(message, stacklevel=1)
    return TokenRows(paths, folder, contents)


def _finished(folder: Path) -> Contents | None:
    """Returns the folder's contents, unless it is absent or has lost some of them."""
    with contextlib.suppress(OSError, msgspec.DecodeError):
        contents = msgspec.json.decode((folder / _CONTENTS).read_bytes(), type=Contents)
        sizes = ((array_path(folder, name).stat().st_size, each) for name, each in contents.arrays.items())
        if all(size == array.size_in_bytes for size, array in sizes):
            return contents
    return None


def _build_once(folder: Path, paths: list[str], scan: Callable[[], Scan], fill: Fill) -> Contents:
    draft = folder.with_name(f"{folder.name}.partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        # The system frees the lock of a process that is killed, and the next builder clears its draft away.
        with filelock.FileLock(f"{folder}.lock"):
            if contents := _finished(folder):
                return contents
            for stale in (draft, folder):
                shutil.rmtree(stale, ignore_errors=True)
            try:
                draft.mkdir()
                contents = _build(draft, paths, scan, fill)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
            return contents
    except OSError as error:
        raise DataError(
            f"Cannot keep token ids in {folder.parent}: {error.strerror or error}. "
            "Set TFINPUT_CACHE to a folder that you can write to, with room for them."
        ) from None


def _build(draft: Path, paths: list[str], scan: Callable[[], Scan], fill: Fill) -> Contents:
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
    encoded = msgspec.json.encode(contents)
    with open(draft / _CONTENTS, "wb") as file:
        file.write(encoded)
        sync(file)
    # As a later run will find it.
    return msgspec.json.decode(encoded, type=Contents)

"""Keeps the results of slow passes over files, so that only the first start pays for them.

`cached` keeps small arrays, and does without the cache if it must. `entry` keeps a folder of any size. Both check
every stored byte before it is used, and make again what is damaged.
"""

import contextlib
import hashlib
import io
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import filelock
import google_crc32c
import numpy as np
import tensorflow as tf

from tfinput.errors import DataError
from tfinput.sources.files import is_remote
from tfinput.tracing import eagerly

FORMAT_VERSION = 2
# A quicker pass is run again.
WORTH_KEEPING_SECONDS = 0.25
_DIGEST_BYTES = 32
_CHECKSUMS = "checksums.txt"
_BYTES_PER_READ = 1 << 20
# File times move in ticks: of up to 16 ms, or of up to 2 s where they are whole seconds.
_SECOND_NS, _FINE_TICK_NS, _COARSE_TICK_NS = 10**9, 20 * 10**6, 2020 * 10**6

Arrays = dict[str, np.ndarray]


class _Identity(NamedTuple):
    """What changes when a file does."""

    path: str
    size: int
    times_ns: tuple[int, ...]


def cached(purpose: str, files: Sequence[str], compute: Callable[[], Arrays]) -> Arrays:
    """Returns `compute()`, or its stored result if `purpose` is the same and no file has changed since.

    `compute` runs eagerly, even while Estimator is building a graph.
    """
    identities = list(map(_identity, files))
    path = folder() / f"{_key(purpose, identities)}.v{FORMAT_VERSION}.arrays"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        # An archive's own checksums leave out its index, and are read only if an array is read to its end.
        if stored[:_DIGEST_BYTES] == hashlib.sha256(stored[_DIGEST_BYTES:]).digest():
            return dict(np.load(io.BytesIO(stored[_DIGEST_BYTES:])))
    _wait_out_tick(identities)
    start = time.monotonic()
    result = eagerly(compute)
    if time.monotonic() - start >= WORTH_KEEPING_SECONDS:
        with contextlib.suppress(OSError):
            _store(path, result)
    return result


def entry(
    kind: str, version: int, settings: object, files: Sequence[str], build: Callable[[Path], None]
) -> Path:
    """Returns a folder that holds what `build` wrote. However many workers ask for it, one builds it.

    Args:
        kind: The cache's folder for such entries, such as "tokens".
        version: That of their format.
        settings: All that decides the entry, besides `files`. Its repr is part of the key.
        files: What `build` reads.
        build: Fills an empty folder. It runs eagerly.
    """
    identities = list(map(_identity, files))
    path = folder().absolute() / kind / f"{_key(settings, identities)}.v{version}"
    if _is_intact(path):
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The system frees the lock of a process that is killed, and the next builder clears its draft away.
        with filelock.FileLock(f"{path}.lock"):
            if not _is_intact(path):
                _wait_out_tick(identities)
                _build(path, build)
    except OSError as error:
        raise DataError(
            f"Cannot keep {kind} in {path.parent}: {error.strerror or error}. "
            "Set TFINPUT_CACHE to a folder that you can write to, with room for them."
        ) from None
    return path


def folder() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("TFINPUT_CACHE") or Path(shared, "tfinput"))


def _key(settings: object, identities: Sequence[_Identity]) -> str:
    return hashlib.sha256(repr((settings, identities)).encode()).hexdigest()[:32]


def _identity(file: str) -> _Identity:
    path = file.removeprefix("file://")
    if is_remote(path):
        remote = tf.io.gfile.stat(path)
        return _Identity(path, remote.length, (remote.mtime_nsec,))
    local = os.stat(path)
    return _Identity(os.path.realpath(path), local.st_size, (local.st_mtime_ns, local.st_ctime_ns))


def _wait_out_tick(identities: Sequence[_Identity]) -> None:
    """Waits until any further write would change a file's times. Two writes in one tick have one identity."""
    now, wait = time.time_ns(), 0
    for changed in (each for identity in identities for each in identity.times_ns):
        tick = _FINE_TICK_NS if changed % _SECOND_NS else _COARSE_TICK_NS
        if abs(now - changed) < tick:
            wait = max(wait, changed + tick - now)
    time.sleep(wait / _SECOND_NS)


def _build(path: Path, build: Callable[[Path], None]) -> None:
    # Nothing is synced to disk, since the checksums find whatever a crash loses.
    draft = path.with_name(f"{path.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        draft.mkdir()
        eagerly(lambda: build(draft))
        (draft / _CHECKSUMS).write_bytes(_checksums(draft))
        shutil.rmtree(path, ignore_errors=True)
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _is_intact(path: Path) -> bool:
    try:
        return (path / _CHECKSUMS).read_bytes() == _checksums(path)
    except OSError:
        return False


def _checksums(path: Path) -> bytes:
    """Returns a line for each file of an entry. Hidden ones are the system's, such as .DS_Store."""

    def line(file: Path) -> bytes:
        crc = 0
        with file.open("rb", buffering=0) as opened:
            while block := opened.read(_BYTES_PER_READ):
                crc = google_crc32c.extend(crc, block)
            return b"%08x %d %b\n" % (crc, opened.tell(), bytes(file.relative_to(path)))

    files = sorted(file for file in path.rglob("[!.]*") if file.is_file() and file != path / _CHECKSUMS)
    with ThreadPoolExecutor() as pool:
        return b"".join(pool.map(line, files))


def _store(path: Path, arrays: Arrays) -> None:
    archive = io.BytesIO()
    np.savez(archive, **arrays)  # type: ignore[arg-type]
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.write_bytes(hashlib.sha256(archive.getvalue()).digest() + archive.getvalue())
        draft.replace(path)

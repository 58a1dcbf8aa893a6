"""Keeps the results of slow passes over files, so that only the first start pays for them."""

import contextlib
import hashlib
import io
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfinput.sources.files import is_remote
from tfinput.tracing import eagerly

FORMAT_VERSION = 2
# A quicker pass is run again. So a stored result is also older than a file system's clock tick.
WORTH_KEEPING_SECONDS = 0.25
_DIGEST_BYTES = 32

Arrays = dict[str, np.ndarray]


def cached(purpose: str, files: Sequence[str], compute: Callable[[], Arrays]) -> Arrays:
    """Returns `compute()`, or its stored result if `purpose` is the same and no file has changed since.

    `compute` runs eagerly, even while Estimator is building a graph.
    """
    key = repr((FORMAT_VERSION, purpose, [identity(file) for file in files]))
    path = folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.v{FORMAT_VERSION}.arrays"
    with contextlib.suppress(OSError):
        entry = path.read_bytes()
        # An archive's own checksums leave out its index, and are read only if an array is read to its end.
        if entry[:_DIGEST_BYTES] == hashlib.sha256(entry[_DIGEST_BYTES:]).digest():
            return dict(np.load(io.BytesIO(entry[_DIGEST_BYTES:])))
    start = time.monotonic()
    result = eagerly(compute)
    if time.monotonic() - start >= WORTH_KEEPING_SECONDS:
        with contextlib.suppress(OSError):
            _store(path, result)
    return result


def folder() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("TFINPUT_CACHE") or Path(shared, "tfinput"))


def identity(file: str) -> tuple[str | int, ...]:
    """Returns what changes when the file does."""
    if is_remote(file):
        remote = tf.io.gfile.stat(file)
        return file, remote.length, remote.mtime_nsec
    local = os.stat(file)
    return os.path.realpath(file), local.st_size, local.st_mtime_ns, local.st_ctime_ns


def _store(path: Path, arrays: Arrays) -> None:
    archive = io.BytesIO()
    np.savez(archive, **arrays)  # type: ignore[arg-type]
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.write_bytes(hashlib.sha256(archive.getvalue()).digest() + archive.getvalue())
        draft.replace(path)

"""What is in the cache, which of it running jobs use, and what can go. It needs no TensorFlow.

An entry is the folder KIND/KEY.vN. Beside it, KEY.vN.json says what it was made of, KEY.vN.lock is held to build, take
or remove it, and KEY.vN.replaced marks it for removal. A job holds jobs/ID.lock, and lists its entries in jobs/ID.txt.
"""

import atexit
import contextlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import filelock

_KEY = "[0-9a-f]" * 32
# The system frees these when a job ends, however it does. A dataset may outlive all that made it, so none goes sooner.
_job_locks: dict[Path, filelock.BaseFileLock] = {}


class Origin(NamedTuple):
    """What an entry was made of: a digest of its settings, and a fingerprint of each file by its path."""

    settings: str
    files: dict[str, str]

    def replaces(self, other: "Origin") -> bool:
        """Whether the files of `other` have changed since, or are now read together with more."""
        shared = self.files.keys() & other.files.keys()
        if any(self.files[path] != other.files[path] for path in shared):
            return True
        is_same_job = self.settings == other.settings and bool(shared)
        return is_same_job and not any(
            "://" in path or os.path.exists(path) for path in other.files.keys() - shared
        )


def folder() -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("TFINPUT_CACHE") or Path(shared, "tfinput"))


def beside(entry: Path, suffix: str) -> Path:
    return entry.with_name(f"{entry.name}.{suffix}")


def entries(root: Path) -> list[Path]:
    return sorted(path for path in root.glob(f"*/{_KEY}.v*") if path.suffix[2:].isdigit() and path.is_dir())


def arrays(root: Path) -> list[Path]:
    """Returns the files of `cache.cached`. A job reads those at once, and so never holds one."""
    return sorted(root.glob(f"{_KEY}.v*.arrays"))


def origin_of(entry: Path) -> Origin | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return Origin(*json.loads(beside(entry, "json").read_bytes()))
    return None


def record(entry: Path, origin: Origin, most: int | None) -> None:
    """Notes what a new entry was made of. It replaces some of its kind, and all but the `most` newest of its files."""
    beside(entry, "json").write_text(json.dumps(origin))
    others = {
        other: old
        for other in entries(entry.parents[1])
        if other != entry and other.parent == entry.parent and (old := origin_of(other))
    }
    replaced = [other for other, old in others.items() if origin.replaces(old)]
    if most:
        with contextlib.suppress(OSError):
            alike = [other for other, old in others.items() if old.files == origin.files]
            replaced += sorted(alike, key=os.path.getmtime, reverse=True)[most - 1 :]
    for other in replaced:
        with contextlib.suppress(OSError):
            beside(other, "replaced").touch()


def take(entry: Path) -> None:
    """Keeps an entry for as long as this process lives. The caller holds its lock."""
    root = entry.parents[1]
    (root / "jobs").mkdir(exist_ok=True)
    if root not in _job_locks or not os.path.exists(_job_locks[root].lock_file):
        _job_locks[root] = filelock.FileLock(root / "jobs" / f"{uuid.uuid4().hex}.lock", thread_local=False)
        _job_locks[root].acquire()
        atexit.register(_leave, root, os.getpid())
    with Path(_job_locks[root].lock_file).with_suffix(".txt").open("a") as listed:
        print(entry.name, file=listed)
    beside(entry, "replaced").unlink(missing_ok=True)


def _leave(root: Path, pid: int) -> None:
    if pid == os.getpid() and root in _job_locks:
        _job_locks.pop(root).release()
        sweep(root)


def in_use(root: Path) -> set[str]:
    """Returns the names of the entries that running jobs have taken, and forgets the jobs that have ended."""
    names = set()
    for listed in root.glob(f"jobs/{_KEY}.txt"):
        try:
            with filelock.FileLock(listed.with_suffix(".lock"), timeout=0):
                listed.unlink(missing_ok=True)
            listed.with_suffix(".lock").unlink(missing_ok=True)
        except OSError:  # A timeout is one, and so is the lock of another user's job.
            with contextlib.suppress(FileNotFoundError):
                names.update(listed.read_text().split())
    return names


def remove(entry: Path) -> bool:
    """Removes an entry unless a job uses or builds it, and returns whether it did."""
    with contextlib.suppress(OSError), filelock.FileLock(beside(entry, "lock"), timeout=0):
        if entry.name not in in_use(entry.parents[1]):
            shutil.rmtree(beside(entry, "partial"), ignore_errors=True)
            if entry.exists():
                shutil.rmtree(entry)
            for suffix in ("json", "replaced"):
                beside(entry, suffix).unlink(missing_ok=True)
            return True
    return False


def sweep(root: Path) -> None:
    """Removes the replaced entries that no job uses, and what was made of them."""
    for mark in root.glob(f"*/{_KEY}.v*.replaced"):
        if remove(entry := mark.with_suffix("")):
            for other in _made_of(entry):
                with contextlib.suppress(OSError):
                    beside(other, "replaced").touch()
                remove(other)


def _made_of(entry: Path) -> Iterator[Path]:
    inside = os.path.join(os.path.realpath(entry), "")
    for other in entries(entry.parents[1]):
        if (origin := origin_of(other)) and any(path.startswith(inside) for path in origin.files):
            yield other


def drafts(root: Path) -> list[Path]:
    """Returns the entries that are being built, or whose builder was killed."""
    return sorted(path.with_suffix("") for path in root.glob(f"*/{_KEY}.v*.partial"))

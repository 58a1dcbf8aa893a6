"""The file in which `tfinput.Resume` keeps a run: a NumPy archive of the step and of every variable, in order."""

import contextlib
import io
import os
import uuid
import zipfile
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfinput.errors import DataError

FORMAT_VERSION = 1
_NAME = "resume.npz"
_DRAFT_PREFIX = ".resume-"


def save(folder: str, step: int, values: Sequence[np.ndarray]) -> None:
    """Replaces the folder's snapshot, whole or not at all. Workers that save the same one do no harm."""
    archive = io.BytesIO()
    np.savez(archive, *values, format_version=FORMAT_VERSION, step=step)
    draft = os.path.join(folder, f"{_DRAFT_PREFIX}{uuid.uuid4().hex}")
    with tf.io.gfile.GFile(draft, "wb") as file:
        file.write(archive.getvalue())
    if os.path.exists(draft):
        with open(draft, "r+b") as local:
            os.fsync(local.fileno())
    tf.io.gfile.rename(draft, os.path.join(folder, _NAME), overwrite=True)


def prepare(folder: str) -> None:
    """Makes the folder, and removes what a process that was killed while saving left in it."""
    tf.io.gfile.makedirs(folder)
    for name in tf.io.gfile.listdir(folder):
        if name.startswith(_DRAFT_PREFIX):
            with contextlib.suppress(tf.errors.NotFoundError):
                tf.io.gfile.remove(os.path.join(folder, name))


def load(folder: str) -> tuple[int, list[np.ndarray]] | None:
    with _opened(folder) as stored:
        if stored is None:
            return None
        return int(stored["step"]), [stored[f"arr_{number}"] for number in range(len(stored.files) - 2)]


def saved_step(folder: str) -> int | None:
    with _opened(folder) as stored:
        return None if stored is None else int(stored["step"])


@contextlib.contextmanager
def _opened(folder: str) -> Iterator[np.lib.npyio.NpzFile | None]:
    path = os.path.join(folder, _NAME)
    if not (tf.io.gfile.isdir(folder) and tf.io.gfile.exists(path)):
        yield None
        return
    with tf.io.gfile.GFile(path, "rb") as file:
        data = io.BytesIO(file.read())
    try:
        stored = np.load(data)
        if (version := int(stored["format_version"])) <= FORMAT_VERSION:
            yield stored
            return
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise DataError(f"{path} is damaged: {error}. Restore it, or delete it to start again.") from None
    raise DataError(
        f"{path} has format version {version}, and this tfinput reads up to {FORMAT_VERSION}. Upgrade tfinput."
    )

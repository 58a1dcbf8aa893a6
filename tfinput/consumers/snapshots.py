"""The file in which `tfinput.Resume` keeps a run: a NumPy archive of the step and of every variable, in order."""

import contextlib
import dataclasses
import io
import json
import os
import re
import shutil
import uuid
import zipfile
import zlib

import numpy as np
import tensorflow as tf

from tfinput.consumers.continuity import StreamIdentity
from tfinput.errors import DataError

FORMAT_VERSION = 2
_NAME = "resume.npz"
_DRAFT = re.compile(r"\.resume-(?:(?P<step>\d+)-)?")
# What zipfile and NumPy raise for a damaged header. The second is for an unknown compression or a password.
_DAMAGE = (zipfile.BadZipFile, RuntimeError, ValueError, KeyError, EOFError, OSError, zlib.error)


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """A run at one step. Version 1 of the file has no `optimizer`, which is a class's name, and no `streams`."""

    step: int
    values: list[np.ndarray]
    optimizer: str | None
    streams: list[StreamIdentity]


def save(folder: str, snapshot: Snapshot) -> None:
    """Replaces the folder's snapshot, whole or not at all. Workers that save the same one do no harm."""
    run = {"variables": len(snapshot.values), "optimizer": snapshot.optimizer, "streams": snapshot.streams}
    archive = io.BytesIO()
    np.savez(
        archive, *snapshot.values, format_version=FORMAT_VERSION, step=snapshot.step, run=json.dumps(run)
    )
    draft = os.path.join(folder, f".resume-{snapshot.step}-{uuid.uuid4().hex}")
    _remove_drafts(folder, before=snapshot.step)
    with tf.io.gfile.GFile(draft, "wb") as file:
        file.write(archive.getvalue())
    if os.path.exists(draft):
        with open(draft, "r+b") as local:
            os.fsync(local.fileno())
    tf.io.gfile.rename(draft, os.path.join(folder, _NAME), overwrite=True)


def load(folder: str) -> Snapshot | None:
    """Returns the folder's snapshot, if it has one. It changes nothing, so it may run beside a trainer."""
    path = os.path.join(folder, _NAME)
    if not (tf.io.gfile.isdir(folder) and tf.io.gfile.exists(path)):
        return None
    data = io.BytesIO()
    with tf.io.gfile.GFile(path, "rb") as file:
        # A plain `read` takes its length from the path, which may be a newer save's by then.
        shutil.copyfileobj(file, data, 1 << 24)
    try:
        with zipfile.ZipFile(data) as archive:
            if (version := int(_array(archive, "format_version"))) <= FORMAT_VERSION:
                return _snapshot(archive, version)
    except _DAMAGE as error:
        raise DataError(f"{path} is damaged: {error}. Restore it, or delete it to start again.") from None
    raise DataError(
        f"{path} has format version {version}, and this tfinput reads up to {FORMAT_VERSION}. Upgrade tfinput."
    )


def _snapshot(archive: zipfile.ZipFile, version: int) -> Snapshot:
    run = json.loads(str(_array(archive, "run"))) if version > 1 else {}
    count = run.get("variables", len(archive.namelist()) - 2)
    values = [_array(archive, f"arr_{number}") for number in range(count)]
    return Snapshot(int(_array(archive, "step")), values, run.get("optimizer"), run.get("streams", []))


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    # Only reading a member to its end checks its CRC. NumPy's own reader stops where the header tells it to.
    return np.load(io.BytesIO(archive.read(f"{name}.npy")))


def _remove_drafts(folder: str, before: int) -> None:
    """Removes what killed processes left. A draft of this step may be another worker's, which is writing it now."""
    for name in tf.io.gfile.listdir(folder):
        if (draft := _DRAFT.match(name)) and int(draft["step"] or 0) < before:
            with contextlib.suppress(tf.errors.NotFoundError):
                tf.io.gfile.remove(os.path.join(folder, name))

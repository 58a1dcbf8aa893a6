"""A set of TFRecord files, and where each record lies in them."""

import dataclasses
import functools
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from tfinput.errors import DataError
from tfinput.sources import manifest
from tfinput.sources.cache import cached
from tfinput.sources.files import is_remote, open_binary, read_manifest
from tfinput.sources.tfrecord.scan import compression_of, scan

# Checking a shard is mostly waiting for the disk or the network.
_OPENING_THREADS = 8


@dataclasses.dataclass(frozen=True, eq=False)
class Listing:
    """A manifest, without its offsets. `firsts` gives each shard's first record among the manifest's."""

    path: str
    task: str
    content: dict[str, Any]
    firsts: dict[str, int]


@dataclasses.dataclass(frozen=True, eq=False)
class RecordFile:
    path: str
    offsets: np.ndarray
    compression: str = ""
    listing: Listing | None = None

    def __len__(self) -> int:
        return len(self.offsets)


@dataclasses.dataclass(frozen=True, eq=False)
class Records:
    """Records are numbered from 0, through the files in order."""

    files: tuple[RecordFile, ...]

    @classmethod
    def open(cls, paths: list[str]) -> "Records":
        """Takes offsets from the manifest beside the files, or else from a scan."""
        manifest_paths = [_manifest_path(path) for path in paths]
        listed = {
            path: _read_listing(path) for path in set(manifest_paths) if path and tf.io.gfile.exists(path)
        }

        def open_one(path: str, manifest_path: str) -> RecordFile:
            return (
                _listed_file(path, *listed[manifest_path]) if manifest_path in listed else _scanned_file(path)
            )

        with ThreadPoolExecutor(_OPENING_THREADS if any(map(is_remote, paths)) else 1) as pool:
            return cls(tuple(pool.map(open_one, paths, manifest_paths)))

    def __len__(self) -> int:
        return int(self.firsts[-1])

    @functools.cached_property
    def firsts(self) -> np.ndarray:
        """The number of each file's first record, and then the count of all."""
        return np.cumsum([0, *map(len, self.files)], dtype=np.int64)

    @property
    def paths(self) -> list[str]:
        return [file.path for file in self.files]

    @property
    def compressed(self) -> bool:
        return any(file.compression for file in self.files)


def _manifest_path(path: str) -> str:
    name = manifest.SHARD_NAME.fullmatch(path)
    return name["prefix"] + manifest.SUFFIX if name and name["extension"] == ".tfrecord" else ""


def _read_listing(path: str) -> tuple[Listing, dict[str, manifest.Shard]]:
    stored = read_manifest(path)
    shards = {shard.name: shard for shard in stored.shards}
    firsts = np.cumsum([0, *(len(shard.offsets) for shard in stored.shards)]).tolist()
    return Listing(path, stored.task, stored.content, dict(zip(shards, firsts, strict=False))), shards


def _listed_file(path: str, listing: Listing, shards: dict[str, manifest.Shard]) -> RecordFile:
    remedy = "Restore the shard or convert again. To read the files as they are, delete the manifest."
    shard = shards.get(os.path.basename(path))
    if shard is None:
        raise DataError(f"{path} is not one of the shards that {listing.path} lists. {remedy}")
    size = tf.io.gfile.stat(path).length
    if size < shard.size:
        record = np.searchsorted(shard.offsets, size, "right") - 1
        raise DataError(
            f"{path} is cut off at record {record}, or was replaced: it has {size} bytes, "
            f"and {listing.path} says {shard.size}. {remedy}"
        )
    with open_binary(path) as file:
        if size != shard.size or manifest.fingerprint(file, shard.offsets, size) != shard.fingerprint:
            raise DataError(f"{path} has changed since {listing.path} was written. {remedy}")
    return RecordFile(path, np.array(shard.offsets, np.int64), listing=listing)


def _scanned_file(path: str) -> RecordFile:
    compression = compression_of(path)
    offsets = cached("offsets", [path], lambda: {"offsets": scan(path, compression)})["offsets"]
    return RecordFile(path, offsets, compression)

"""A set of TFRecord files, and where each record lies in them."""

import dataclasses
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.errors import ConfigError, DataError
from tfinput.sources import manifest
from tfinput.sources.cache import cached
from tfinput.sources.files import is_remote, open_binary, read_manifest
from tfinput.sources.source import Reader, Source
from tfinput.sources.tfrecord.scan import compression_of, scan

# Checking a shard is mostly waiting for the disk or the network.
_OPENING_THREADS = 8
_SEQUENCE_BUFFER_BYTES = 1 << 18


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


class Records(Source):
    """A record is a scalar string. Offsets come from the manifest beside the files, or else from a scan."""

    def __init__(self, paths: Sequence[str]) -> None:
        manifest_paths = [_manifest_path(path) for path in paths]
        listed = {
            path: _read_listing(path) for path in set(manifest_paths) if path and tf.io.gfile.exists(path)
        }

        def open_one(path: str, manifest_path: str) -> RecordFile:
            return (
                _listed_file(path, *listed[manifest_path]) if manifest_path in listed else _scanned_file(path)
            )

        with ThreadPoolExecutor(_OPENING_THREADS if any(map(is_remote, paths)) else 1) as pool:
            self.files = tuple(pool.map(open_one, paths, manifest_paths))
        super().__init__(paths, list(map(len, self.files)))

    def streams(self, wanted: bool | None) -> bool:
        compressed = any(file.compression for file in self.files)
        if wanted is False and compressed:
            raise ConfigError(
                "Compressed records cannot be read by offset. Remove streaming: false, or inflate them."
            )
        return compressed or any(map(is_remote, self.paths)) if wanted is None else wanted

    def reader(self) -> Reader:
        paths, firsts = tf.constant(self.paths), tf.constant(self.firsts)
        compressions = tf.constant([file.compression for file in self.files])
        # The last entry is where an empty last file begins.
        offsets = tf.constant(np.concatenate([*(file.offsets for file in self.files), [0]]))
        locate = self.locator()

        def place(file: tf.Tensor, number: tf.Tensor) -> _Place:
            return _Place(tf.gather(paths, file), tf.gather(compressions, file), tf.gather(offsets, number))

        def name(number: tf.Tensor) -> tf.Tensor:
            path, within = locate(number[None])
            return tf.strings.join([path, ": record ", tf.strings.as_string(within)])[0]

        def sequence(file: tf.Tensor, first: tf.Tensor, count: tf.Tensor) -> tf.data.Dataset:
            return _read(place(file, tf.gather(firsts, file) + first), count, _SEQUENCE_BUFFER_BYTES)

        return Reader(
            fetch=lambda numbers: place(tf.searchsorted(firsts, numbers, side="right") - 1, numbers),
            open=lambda handle: _read(handle, 1, buffer_bytes=0),
            name=name,
            sequence=sequence,
        )


class _Place(NamedTuple):
    path: tf.Tensor
    compression: tf.Tensor
    offset: tf.Tensor


def _read(place: _Place, count: tf.Tensor | int, buffer_bytes: int) -> tf.data.Dataset:
    """Returns the `count` records from `place` on, or those before the first that cannot be read."""
    onward = tf.raw_ops.TFRecordDatasetV2(
        filenames=place.path,
        compression_type=place.compression,
        buffer_size=buffer_bytes,
        byte_offsets=place.offset,
    )
    records = tf.data.experimental.from_variant(onward, tf.TensorSpec([], tf.string))
    return records.take(count).ignore_errors(log_warning=True)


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

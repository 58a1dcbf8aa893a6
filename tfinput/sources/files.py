"""From the patterns in a config to the files they mean."""

import fnmatch
import functools
import glob
import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import tensorflow as tf

from tfinput.errors import ConfigError, DataError
from tfinput.sources import manifest
from tfinput.sources.splits import WantedSplit
from tfinput.sources.tfrecord import tfds

_MOST_SHARDS = 1_000_000


def is_remote(path: str) -> bool:
    return "://" in path


def mapped(path: Path, dtype: tf.DType, shape: Sequence[int]) -> tf.Tensor:
    """Maps a local file into memory each time that this runs, so only the pages that are touched are read."""
    values = tf.raw_ops.ImmutableConst(dtype=dtype, shape=shape, memory_region_name=str(path))
    if not tf.executing_eagerly():
        # Constant folding would copy the whole file into memory. It leaves alone an op with this attribute,
        # which asks for nothing when its list is empty.
        values.op._set_attr("_scoped_allocator", tf.compat.v1.AttrValue(list={}))
    return values


def open_binary(path: str) -> BinaryIO:
    # Python's own files seek many times faster than TensorFlow's.
    return tf.io.gfile.GFile(path, "rb") if is_remote(path) else open(path, "rb")


def read_manifest(path: str) -> manifest.Manifest:
    with open_binary(path) as file:
        return manifest.decode(file.read(), path)


def absolute(path: str, start: str) -> str:
    """Returns the path from the root, where a relative one begins at the folder `start`."""
    return path if is_remote(path) else str(Path(start, os.path.expanduser(path)))


def resolve(patterns: list[str], split: WantedSplit, *, links_differ: bool = False) -> list[str]:
    """Returns the `distinct` files of the patterns, those of each pattern sorted."""
    found = [path for pattern in patterns for path in _resolve_one(os.path.expanduser(pattern), split)]
    return distinct(found, links_differ=links_differ)


def distinct(paths: list[str], *, links_differ: bool = False) -> list[str]:
    """Returns each file once, however its path is spelled. With `links_differ`, a link to a file is another."""
    found: dict[str, str] = {}
    for identity, path in zip(identities(paths, links_differ=links_differ), paths, strict=True):
        found.setdefault(identity, path)
    return list(found.values())


def identities(paths: list[str], *, links_differ: bool = False) -> list[str]:
    """Returns, for each path, the one spelling that all paths to its file have."""
    real_folder = functools.cache(os.path.realpath)

    def identity(path: str) -> str:
        local = path.removeprefix("file://")
        if is_remote(local):
            return posixpath.normpath(local)
        if os.path.islink(local) and not links_differ:
            return os.path.realpath(local)
        return os.path.join(real_folder(os.path.dirname(local)), os.path.basename(local))

    return list(map(identity, paths))


def check_scheme(pattern: str) -> None:
    scheme = pattern.partition("://")[0]
    if is_remote(pattern) and scheme not in tf.io.gfile.get_registered_schemes():
        raise ConfigError(
            f"{pattern}: this TensorFlow cannot read {scheme}:// paths. For s3, az, hdfs and http, install "
            "tensorflow-io in the version for your TensorFlow, and import tensorflow_io before tfinput.load. "
            "Or mount the store as a folder."
        )


def _resolve_one(pattern: str, split: WantedSplit) -> list[str]:
    prefix = pattern.removesuffix(manifest.SUFFIX)
    is_listed = tf.io.gfile.exists(prefix + manifest.SUFFIX)
    if not is_listed and tf.io.gfile.isdir(pattern):
        return _tfds_files(pattern, split)
    split.check_unnamed(pattern)
    if is_listed:
        shards = read_manifest(prefix + manifest.SUFFIX).shards
        files = [os.path.join(os.path.dirname(prefix), shard.name) for shard in shards]
        _refuse_missing([file for file in files if not tf.io.gfile.exists(file)])
        return files
    files = [pattern] if tf.io.gfile.exists(pattern) else sorted(filter(_is_data, _glob(pattern)))
    if not files:
        where = "" if os.path.isabs(pattern) or is_remote(pattern) else f" (looking from {os.getcwd()})"
        raise DataError(f"No file matches {pattern}{where}.")
    _refuse_missing(_missing_siblings(files, os.path.basename(pattern)))
    return files


def _glob(pattern: str) -> list[str]:
    """`**` stands for any number of folders that are not hidden. TensorFlow's own glob takes it for one."""
    deep = re.fullmatch(r"(|.*?/)\*\*/?(.*)", pattern)
    if not deep:
        try:
            return tf.io.gfile.glob(pattern)
        except tf.errors.NotFoundError:
            return []
    above, below = deep[1], deep[2] if f"**/{deep[2]}" in pattern else f"*{deep[2]}"
    folders = [
        folder for folder in (_glob(above.rstrip("/")) if above else ["."]) if tf.io.gfile.isdir(folder)
    ]
    found, seen = [], set()
    while folders:
        folder = folders.pop(0)
        # A link may lead back up.
        if (real := os.path.realpath(folder.removeprefix("file://"))) not in seen:
            seen.add(real)
            found += _glob(f"{glob.escape(folder)}/{below}")
            inside = (
                f"{folder}/{name.rstrip('/')}"
                for name in sorted(tf.io.gfile.listdir(folder))
                if name[0] != "."
            )
            folders += filter(tf.io.gfile.isdir, inside)
    return found


def _is_data(path: str) -> bool:
    hidden = os.path.basename(path).startswith(".")
    return not (hidden or path.endswith(manifest.SUFFIX) or tf.io.gfile.isdir(path))


def _missing_siblings(files: list[str], name_pattern: str) -> list[str]:
    """Returns the shards that the files' names promise and that the pattern would have matched."""
    names = filter(None, map(manifest.SHARD_NAME.fullmatch, files))
    sets = {(name["prefix"], len(name["number"]), name["count"], name["extension"] or "") for name in names}
    present, missing = set(files), []
    for prefix, width, count, extension in sorted(sets):
        if int(count) > _MOST_SHARDS:
            example = next(file for file in files if file.startswith(prefix) and f"-of-{count}" in file)
            raise ConfigError(
                f"The name of {example} promises {int(count):,} shards, and a data set has at most "
                f"{_MOST_SHARDS:,}. If that number is no count, rename the file."
            )
        paths = [f"{prefix}-{number:0{width}d}-of-{count}{extension}" for number in range(int(count) + 1)]
        # Some converters count from 1.
        promised = paths[1:] if paths[-1] in present else paths[:-1]
        missing += [
            path
            for path in promised
            if path not in present and fnmatch.fnmatchcase(os.path.basename(path), name_pattern)
        ]
    return missing


def _refuse_missing(missing: list[str]) -> None:
    if missing:
        more = f", and {len(missing) - 1} more" if len(missing) > 1 else ""
        raise DataError(f"The shard {missing[0]} is missing{more}. Restore it, or write the data set again.")


def _tfds_files(folder: str, split: WantedSplit) -> list[str]:
    versions = tfds.prepared_folders(folder)
    if len(versions) > 1:
        raise DataError(f"{folder} holds several data sets. Name one of: {', '.join(versions)}.")
    if not versions:
        raise DataError(
            f"{folder} is a folder, but not a prepared TensorFlow Datasets one. "
            f"Name the files in it with a pattern, such as {os.path.join(folder, 'train-*')}."
        )
    files = list(tfds.TfdsSet(versions[0]).select(split))
    _refuse_missing([file for file in files if not tf.io.gfile.exists(file)])
    return files

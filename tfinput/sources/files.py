"""From the patterns in a config to the files they mean."""

import fnmatch
import os
from typing import Any, BinaryIO

import tensorflow as tf

from tfinput.errors import DataError
from tfinput.settings import Mode
from tfinput.sources import manifest

_TFDS_INFO = "dataset_info.json"
_TFDS_SPLITS = {"train": ["train"], "eval": ["validation", "test"], "predict": ["test", "validation"]}


def is_remote(path: str) -> bool:
    return "://" in path


def open_binary(path: str) -> BinaryIO:
    # Python's own files seek many times faster than TensorFlow's.
    return tf.io.gfile.GFile(path, "rb") if is_remote(path) else open(path, "rb")


def read_manifest(path: str) -> manifest.Manifest:
    with open_binary(path) as file:
        return manifest.decode(file.read(), path)


def resolve(patterns: list[str], mode: Mode) -> list[str]:
    """Returns the files of each pattern, sorted, and each file once."""
    found = (file for pattern in patterns for file in _resolve_one(os.path.expanduser(pattern), mode))
    return list(dict.fromkeys(found))


def _resolve_one(pattern: str, mode: Mode) -> list[str]:
    prefix = pattern.removesuffix(manifest.SUFFIX)
    if tf.io.gfile.exists(prefix + manifest.SUFFIX):
        shards = read_manifest(prefix + manifest.SUFFIX).shards
        files = [os.path.join(os.path.dirname(prefix), shard.name) for shard in shards]
        _refuse_missing([file for file in files if not tf.io.gfile.exists(file)])
        return files
    if tf.io.gfile.isdir(pattern):
        return _tfds_files(pattern, mode)
    files = [pattern] if tf.io.gfile.exists(pattern) else sorted(filter(_is_data, _glob(pattern)))
    if not files:
        where = "" if os.path.isabs(pattern) or is_remote(pattern) else f" (looking from {os.getcwd()})"
        raise DataError(f"No file matches {pattern}{where}.")
    _refuse_missing(_missing_siblings(files, os.path.basename(pattern)))
    return files


def _glob(pattern: str) -> list[str]:
    try:
        return tf.io.gfile.glob(pattern)
    except tf.errors.NotFoundError:
        return []


def _is_data(path: str) -> bool:
    hidden = os.path.basename(path).startswith(".")
    return not (hidden or path.endswith(manifest.SUFFIX) or tf.io.gfile.isdir(path))


def _missing_siblings(files: list[str], name_pattern: str) -> list[str]:
    """Returns the shards that the files' names promise and that the pattern would have matched."""
    names = filter(None, map(manifest.SHARD_NAME.fullmatch, files))
    sets = {(name["prefix"], len(name["number"]), name["count"], name["extension"] or "") for name in names}
    present, missing = set(files), []
    for prefix, width, count, extension in sorted(sets):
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


def tfds_info(folder: str) -> Any:
    """Returns the DatasetInfo of a prepared TensorFlow Datasets folder, or None for any other folder."""
    if not tf.io.gfile.exists(os.path.join(folder, _TFDS_INFO)):
        return None
    import tensorflow_datasets as tfds  # Slow to import, and most runs never need it.

    return tfds.builder_from_directory(folder).info


def _tfds_files(folder: str, mode: Mode) -> list[str]:
    versions = [os.path.dirname(path) for path in _glob(os.path.join(folder, "*", _TFDS_INFO))]
    if len(versions) > 1:
        raise DataError(f"{folder} holds several data sets. Name one of: {', '.join(sorted(versions))}.")
    info = tfds_info(versions[0] if versions else folder)
    if info is None:
        raise DataError(
            f"{folder} is a folder, but not a prepared TensorFlow Datasets one. "
            f"Name the files in it with a pattern, such as {os.path.join(folder, 'train-*')}."
        )
    for split in _TFDS_SPLITS[mode]:
        if split in info.splits:
            files = [os.fspath(path) for path in info.splits[split].filepaths]
            _refuse_missing([file for file in files if not tf.io.gfile.exists(file)])
            return files
    raise DataError(
        f"{folder} has no split named {' or '.join(_TFDS_SPLITS[mode])}, only {', '.join(info.splits)}. "
        f"Name a split's files with a pattern, such as {os.path.join(info.data_dir, '*-SPLIT.tfrecord*')}."
    )

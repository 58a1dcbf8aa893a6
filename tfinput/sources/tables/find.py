"""Finds the files of a table, which may be a folder that Hugging Face's `save_to_disk` wrote."""

import os
import re
import statistics

import msgspec
import tensorflow as tf

from tfinput.errors import DataError
from tfinput.sources import files
from tfinput.sources.metadata import read_json
from tfinput.sources.splits import WantedSplit
from tfinput.sources.tables.options import format_by_name

_STATE, _INFO, _SPLIT_LIST = "state.json", "dataset_info.json", "dataset_dict.json"
_REMEDY = "Save the data set again."


class _Shard(msgspec.Struct):
    filename: str


class _State(msgspec.Struct):
    shards: list[_Shard] = msgspec.field(name="_data_files")


class _SplitList(msgspec.Struct):
    splits: list[str]


def is_table(pattern: str) -> bool:
    """Whether a path or a pattern names tables, by its extension or as a saved data set."""
    return format_by_name(pattern) is not None or _is_saved(os.path.expanduser(pattern))


def find_tables(patterns: list[str], split: WantedSplit) -> list[str]:
    """Returns what `files.resolve` does, and the Arrow files of each saved data set."""
    found: list[str] = []
    for pattern in map(os.path.expanduser, patterns):
        try:
            found += _shards(pattern, split) if _is_saved(pattern) else files.resolve([pattern], split)
        except DataError:
            if tables := _pattern_of_tables(pattern):
                raise DataError(f"{pattern} is a folder. Give a pattern, such as {tables}.") from None
            raise
    return files.distinct(found)


def _pattern_of_tables(folder: str) -> str | None:
    """Returns a pattern for the commonest kind of table in a folder, unless that is a data set with a description."""
    for depth, (_, _, names) in enumerate(tf.io.gfile.walk(folder) if tf.io.gfile.isdir(folder) else ()):
        if {_INFO, _SPLIT_LIST} & set(names):
            return None
        if suffixes := [re.sub(r".*?(\.\w+(\.gz)?)$", r"\1", name) for name in names if format_by_name(name)]:
            return os.path.join(folder, "**/" * bool(depth) + "*" + statistics.mode(suffixes))
    return None


def _is_saved(folder: str) -> bool:
    return _holds(folder, _SPLIT_LIST) or (_holds(folder, _STATE) and _holds(folder, _INFO))


def _holds(folder: str, name: str) -> bool:
    return tf.io.gfile.exists(os.path.join(folder, name))


def _shards(folder: str, split: WantedSplit) -> list[str]:
    if _holds(folder, _SPLIT_LIST):
        present = read_json(os.path.join(folder, _SPLIT_LIST), _SplitList, _REMEDY).splits
        folder = os.path.join(folder, split.choose(folder, present))
    else:
        split.check_unnamed(folder)
    # The folder may also hold the results of `map` and `shuffle`, in Arrow files of their own.
    names = [shard.filename for shard in read_json(os.path.join(folder, _STATE), _State, _REMEDY).shards]
    for name in names:
        if not _holds(folder, name):
            raise DataError(f"{folder} lacks its shard {name}. Restore it, or save the data set again.")
    return [os.path.join(folder, name) for name in names]

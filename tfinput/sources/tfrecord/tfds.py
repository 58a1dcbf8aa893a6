"""What the tensorflow-datasets library says of a prepared folder: its shards, slices, features and class names.

The records are read as any others. The library is given only the folder, so it fetches nothing.
"""

import functools
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.errors import ConfigError, DataError, escaped
from tfinput.sources.extras import import_extra
from tfinput.sources.splits import WantedSplit

_OWN_FILES = ("dataset_info.json", "features.json")
# A folder with more entries holds data, and not versions of a data set.
_MOST_VERSIONS = 100
_NEED = "A TensorFlow Datasets folder needs tensorflow-datasets"


class Feature(NamedTuple):
    """The library's `connector` of one key of the tf.Example, and whether a record has a list of its values."""

    connector: Any
    is_list: bool


class TfdsSet:
    """One version of a data set. Keys are those of its tf.Examples, such as objects/label.

    Attributes:
        supervised_keys: The keys of its input and its label, if it names one of each.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder
        library = import_extra("tensorflow_datasets", "tfds", _NEED)
        # It logs a failure of its own imports, and goes on as an empty module.
        if not hasattr(library, "builder_from_directory"):
            raise ImportError(f"{_NEED}, which failed to import. Mend that with: pip install 'tfinput[tfds]'")
        try:
            builder = library.builder_from_directory(folder.removeprefix("file://"))
        except Exception as error:  # Its JSON, protobuf and version parsers each have their own.
            raise DataError(
                f"tensorflow-datasets cannot open {folder}: {escaped(error)}. Prepare the data set again."
            ) from error
        self._library, self._info, self._root = library, builder.info, os.fspath(builder.data_path)
        if (stored := self._info.file_format) and stored.value != "tfrecord":
            raise DataError(f"{folder} is stored as {stored.value}. Prepare it with file_format='tfrecord'.")
        keys = self._info.supervised_keys
        is_pair = keys and list(map(type, keys)) == [str, str]
        self.supervised_keys: tuple[str, str] | None = keys if is_pair else None

    @functools.cached_property
    def features(self) -> dict[str, Feature]:
        kinds = self._library.features

        def leaves(key: str, connector: Any, is_list: bool) -> Iterator[tuple[str, Feature]]:
            if isinstance(connector, kinds.FeaturesDict):
                for name, inner in connector.items():
                    yield from leaves(f"{key}/{name}" if key else name, inner, is_list)
            elif isinstance(connector, kinds.Sequence):
                yield from leaves(key, connector.feature, True)
            else:
                yield key, Feature(connector, is_list)

        return dict(leaves("", self._info.features, False))

    def keys_of(self, kind: str) -> list[str]:
        """Returns the keys of one kind of `tfds.features`, such as "Image" or "ClassLabel"."""
        wanted = getattr(self._library.features, kind)
        return sorted(key for key, each in self.features.items() if isinstance(each.connector, wanted))

    def is_list(self, key: str) -> bool:
        return self.features[key].is_list

    def is_whole_number(self, key: str) -> bool:
        """Whether each record has one integer or bool there, and not, say, a score or a vector of 0 and 1."""
        if key not in self.keys_of("Tensor") or self.is_list(key):
            return False
        connector = self.features[key].connector
        return not connector.shape and (connector.tf_dtype.is_integer or connector.tf_dtype.is_bool)

    def class_names(self, key: str) -> tuple[str, ...] | None:
        """Returns the names of a ClassLabel by number, which are the numbers themselves if it has none."""
        if key not in self.keys_of("ClassLabel") or self.features[key].connector.num_classes is None:
            return None
        return tuple(self.features[key].connector.names)

    def decode(self, serialized: tf.Tensor) -> Any:
        """Returns one record as the library's `as_dataset` gives it."""
        return self._info.features.deserialize_example(serialized)

    def decodes_like(self, other: "TfdsSet") -> bool:
        """Whether both give the same tensors, with the same meaning of each class number."""
        return repr(self._info.features) == repr(other._info.features) and all(
            self.class_names(key) == other.class_names(key) for key in self.features
        )

    @functools.cached_property
    def shard_lengths(self) -> dict[str, int]:
        """The number of records in each shard of every split, by path."""
        return {
            self._path(path): length
            for split in self._info.splits.values()
            for path, length in zip(split.filepaths, split.shard_lengths, strict=True)
        }

    def select(self, wanted: WantedSplit) -> dict[str, np.ndarray]:
        """Returns the shards of a split or of an expression, each with a bool for each of its records."""
        splits, expression = self._info.splits, wanted.name
        if not is_expression(expression):
            paths = map(self._path, splits[wanted.choose(self.folder, list(splits))].filepaths)
            return {path: np.ones(self.shard_lengths[path], bool) for path in paths}
        try:
            parts = splits[expression].file_instructions
        except (ValueError, KeyError, NotImplementedError) as error:
            raise ConfigError(
                f"splits: {self.folder} has no {expression!r}. {' '.join(str(error).split())}"
            ) from None
        if not parts:
            raise ConfigError(f"splits: {expression!r} holds no record of {self.folder}. Widen the slice.")
        selected: dict[str, np.ndarray] = {}
        for part in parts:
            own = selected.setdefault(self._path(part.filename), np.zeros(part.examples_in_shard, bool))
            if own[part.skip : part.skip + part.take].any():
                raise ConfigError(
                    f"splits: {expression!r} holds some records twice. Give slices that do not overlap."
                )
            own[part.skip : part.skip + part.take] = True
        return selected

    def _path(self, own: str | os.PathLike[str]) -> str:
        """Spells a path of the library's as the user spelled the folder."""
        return os.path.join(self.folder, os.path.relpath(own, self._root))


def is_expression(name: str | None) -> bool:
    """Whether a split's name is one that the library works out, such as train[:90%], a+b or all."""
    return bool(name and re.search(r"^all$|[\[\]+]", name))


def prepared_folders(path: str) -> list[str]:
    """Returns `path` if it is prepared, or else the versions in it. It does not import the library."""
    if _is_prepared(path):
        return [path]
    inside = _entries(path)
    # A data set with configs, such as voc/2007, has its versions one folder further down.
    if os.path.join(path, ".config") in inside:
        inside = [version for config in inside for version in _entries(config)]
    return list(filter(_is_prepared, inside))


def is_data_set(pattern: str) -> bool:
    return bool(prepared_folders(os.path.expanduser(pattern)))


def sets_of(paths: Sequence[str]) -> list[TfdsSet | None]:
    """Returns for each file the data set that lists it as a shard, if one does."""
    opened = functools.cache(lambda folder: TfdsSet(folder) if _is_prepared(folder) else None)

    def set_of(path: str) -> TfdsSet | None:
        # Some templates give each split a folder.
        near = map(opened, (os.path.dirname(path), os.path.dirname(os.path.dirname(path))))
        return next((each for each in near if each and path in each.shard_lengths), None)

    return list(map(set_of, paths))


def _is_prepared(folder: str) -> bool:
    return all(tf.io.gfile.exists(os.path.join(folder, name)) for name in _OWN_FILES)


def _entries(folder: str) -> list[str]:
    try:
        names = tf.io.gfile.listdir(folder) if tf.io.gfile.isdir(folder) else []
    except UnicodeDecodeError:  # The library writes no such name.
        return []
    return [os.path.join(folder, name.rstrip("/")) for name in sorted(names) if len(names) <= _MOST_VERSIONS]

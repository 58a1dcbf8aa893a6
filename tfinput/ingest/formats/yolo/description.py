"""Reads the file that describes a YOLO data set: Ultralytics' data.yaml, or Darknet's obj.data.

Every value is read as text, and `download` is never looked at.
"""

import os
import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from tfinput.config_file import read_config
from tfinput.errors import ConfigError, DataError
from tfinput.ingest import limits
from tfinput.ingest.formats import folders, text_files, unsupported
from tfinput.ingest.formats.yolo.line import PoseShape
from tfinput.ingest.formats.yolo.locations import readings
from tfinput.ingest.model.values import as_whole, loose, show
from tfinput.sources.tfrecord.schema import Keypoints

_Value = str | list["_Value"] | dict[str, "_Value"]
_ClassCount = Annotated[int, msgspec.Meta(ge=0, le=limits.CLASSES)]
_KeypointShape = tuple[Annotated[int, msgspec.Meta(ge=1, le=limits.KEYPOINTS)], Literal[2, 3]]

EXTENSIONS = (".yaml", ".yml", ".data")
_EMPTY: tuple[object, ...] = ("", "~", "null", "Null", "NULL", "None", [])
_CLASS_KEY = re.compile(
    # At the start of a line, or anywhere in a file in flow style.
    rb"""(^\W{0,4}|\A(#.*\n)*\W{0,8}\{(?s:.*)\b)(names|nc|classes)["']?\s*[:=]""",
    re.MULTILINE | re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class Description:
    """`values` are by key in lower case. `roots` are the folders that its paths may start from, best first."""

    path: Path
    values: dict[str, _Value]
    roots: list[Path]

    @classmethod
    def read(cls, path: Path) -> "Description":
        given = _read_darknet(path) if path.suffix.lower() == ".data" else _read_yaml(path)
        values = {key.strip().lower(): value for key, value in given.items() if value not in _EMPTY}
        if len({key.strip().lower() for key in given}) < len(given):
            raise DataError(f"{path} has a key twice, in different letter case. Keep one.")
        folder, root = Path(os.path.abspath(path)).parent, values.get("path")
        stated = folders.find_folder(readings([folder], _as_path(root))) if isinstance(root, str) else None
        return cls(path=path, values=values, roots=[stated, folder] if stated else [folder])

    def split_names(self, other: str | None = None) -> list[str]:
        """Returns its keys that are named as splits are, or as `other` is."""
        keys = [key for key in self.values if folders.is_split(key) or key == loose(other or "")]
        if not keys and "names" not in self.values:
            raise DataError(
                f"{self.path} has neither names nor train, val or test (its keys are {show(list(self.values))}). "
                "Pass the data.yaml of a YOLO data set, or the folder of its label files."
            )
        return keys

    def split(self, name: str | None) -> tuple[list[str], list[str]] | None:
        """Returns the paths of a split and the other splits' own folders and lists, or None if it has none."""
        if not (keys := self.split_names(name)):
            return None
        chosen = folders.choose_split(self.path, keys, name)
        own = self._paths(chosen)
        if own is None:
            raise self._wrong(chosen, "a path, or a list of paths")
        others = (path for key in keys for path in self._paths(key) or [] if not folders.is_image(path))
        return own, [path for path in others if path not in own]

    def _paths(self, key: str) -> list[str] | None:
        """Returns the folders, lists and images of a split, or None if it holds anything else."""
        given = self.values[key]
        entries = given if isinstance(given, list) else [given]
        paths = [_as_path(each) for each in entries if each and isinstance(each, str)]
        # Roboflow's paths start with a .. too many, where another data set may lie.
        inside = [path.removeprefix("../") for path in paths]
        if "roboflow" in self.values and all(folders.find(self.roots[-1] / path) for path in inside):
            paths = inside
        return paths if len(paths) == len(entries) else None

    def class_names(self, used: Collection[str]) -> dict[int, str] | None:
        """Returns the names by class number, or None if it has none. `used` is as for `read_class_list`."""
        given = self.values.get("names")
        if isinstance(given, str):
            if (file := self.names_file()) is None:
                raise self._wrong("names", "a list such as [cat, dog], or the path of a file that has them")
            given = [*text_files.read_class_list(file, used)]
        if given is None:
            return None
        pairs = list(given.items() if isinstance(given, dict) else enumerate(given))
        names = {
            number: text_files.class_name(name)
            for key, name in pairs
            if (number := as_whole(str(key))) is not None
            and 0 <= number < limits.CLASSES
            and isinstance(name, str)
        }
        if len(names) < len(pairs):
            expected = f"a list of names, or one name for each number under {limits.CLASSES:,}"
            raise self._wrong("names", expected)
        if (count := self.class_count()) not in (None, len(names)):
            raise DataError(
                f"{self.path} says that there are {count} classes, and names {len(names)}: "
                f"{show(list(names.values()))}. Correct the one that is wrong."
            )
        return {number: name or str(number) for number, name in names.items()}

    def names_file(self) -> Path | None:
        given = self.values.get("names")
        return folders.find_file(readings(self.roots, _as_path(given))) if isinstance(given, str) else None

    def class_count(self) -> int | None:
        key = "classes" if self.path.suffix.lower() == ".data" else "nc"
        return self._typed(key, _ClassCount, f"the number of classes, at most {limits.CLASSES:,}")

    def pose(self) -> tuple[PoseShape, Keypoints] | None:
        expected = f"[points, 2] or [points, 3], with at most {limits.KEYPOINTS:,} points"
        if (shape := self._typed("kpt_shape", _KeypointShape, expected)) is None:
            return None
        numbers = list(range(shape[0]))
        expected = f"a list with each number from 0 to {numbers[-1]} once"
        if (flipped := self._typed("flip_idx", list[int], expected)) and sorted(flipped) != numbers:
            raise self._wrong("flip_idx", expected)
        return PoseShape(*shape), Keypoints(self._point_names(shape[0]) or list(map(str, numbers)), flipped)

    def _point_names(self, count: int) -> list[str] | None:
        """Returns kpt_names, which are given by class, if the classes agree on them."""
        given = self.values.get("kpt_names")
        names, *others = given.values() if isinstance(given, dict) and given else [given]
        if not isinstance(names, list) or any(other != names for other in others):
            return None
        texts = [name for name in names if isinstance(name, str)]
        return texts if len(texts) == len(names) == count else None

    def _typed(self, key: str, type_: Any, expected: str) -> Any:
        """Returns a key's text as the numbers that it spells, or None if the key is not there."""
        try:
            return msgspec.convert(self.values[key], type_, strict=False) if key in self.values else None
        except msgspec.ValidationError:
            raise self._wrong(key, expected) from None

    def _wrong(self, key: str, expected: str) -> DataError:
        return DataError(f"{self.path}: {key} is {show(self.values[key])}. It must be {expected}.")


def find_descriptions(folder: Path) -> list[Path]:
    """Returns the files of a folder that describe a YOLO data set. Other YAML files list no classes."""
    paths = [folder / name for name in folders.entries(folder) if folders.extension(name) in EXTENSIONS]
    return [path for path in paths if _CLASS_KEY.search(unsupported.read_start(path))]


def _read_yaml(path: Path) -> dict[str, _Value]:
    if (length := path.stat().st_size) > limits.YAML_BYTES:
        raise DataError(f"{path} is {length:,} bytes, and the limit is {limits.YAML_BYTES >> 20} MiB.")
    try:
        return read_config(str(path), as_text=True, example="names: [cat]")
    except ConfigError as error:
        raise DataError(str(error)) from None


def _read_darknet(path: Path) -> dict[str, _Value]:
    values: dict[str, _Value] = {}
    for number, line in enumerate(text_files.read_list(path), 1):
        if not line or line.startswith(("#", ";")):
            continue
        key, equals, value = (part.strip() for part in line.partition("="))
        if not equals or key in values:
            raise DataError(
                f"{path}: line {number} is {show(line)}. Give each key once, as in train = train.txt."
            )
        values[key] = value
    return values


def _as_path(written: str) -> str:
    return posixpath.normpath(written.strip().replace("\\", "/"))

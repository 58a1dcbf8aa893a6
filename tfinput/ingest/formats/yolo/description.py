"""Reads the file that describes a YOLO data set: Ultralytics' data.yaml, or Darknet's obj.data.

Every value is read as text, and `download` is never looked at.
"""

import os
import re
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

import yaml

from tfinput.errors import DataError
from tfinput.ingest import limits
from tfinput.ingest.formats import folders, text_files, unsupported
from tfinput.ingest.formats.yolo.line import PoseShape
from tfinput.ingest.formats.yolo.locations import find_file, find_root
from tfinput.ingest.model.values import as_number, loose, show
from tfinput.ingest.report import Invalid, Report
from tfinput.sources.tfrecord.schema import Keypoints

_Value = str | list["_Value"] | dict[str, "_Value"]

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
        stated = find_root(folder, root.replace("\\", "/")) if isinstance(root, str) else None
        return cls(path=path, values=values, roots=[stated, folder] if stated else [folder])

    def split(self, name: str | None) -> list[str] | None:
        """Returns the folders, lists and images of a split, as the file has them, or None if it has no splits."""
        wanted = loose(name or "")
        names = [key for key in self.values if folders.is_split(key) or key == wanted]
        if not names and "names" in self.values:
            return None
        if not names:
            raise DataError(
                f"{self.path} has neither names nor train, val or test (its keys are {show(list(self.values))}). "
                "Pass the data.yaml of a YOLO data set, or the folder of its label files."
            )
        key = folders.choose_split(self.path, names, name)
        given = self.values[key]
        entries = given if isinstance(given, list) else [given]
        paths = [each.strip().replace("\\", "/") for each in entries if each and isinstance(each, str)]
        if len(paths) < len(entries):
            raise self._wrong(key, "a path, or a list of paths")
        # Roboflow's paths start with a .. too many, where another data set may lie.
        if "roboflow" in self.values and all(
            folders.find(self.roots[-1] / p.removeprefix("../")) for p in paths
        ):
            return [path.removeprefix("../") for path in paths]
        return paths

    def other_paths(self, own: list[str]) -> list[str]:
        """Returns the paths that only other splits have."""
        given = (value for key, value in self.values.items() if folders.is_split(key))
        entries = (each for value in given for each in (value if isinstance(value, list) else [value]))
        paths = (each.strip().replace("\\", "/") for each in entries if isinstance(each, str))
        return [path for path in paths if path not in own and path.removeprefix("../") not in own]

    def class_names(self, report: Report) -> dict[int, str] | None:
        """Returns the names by class number, or None if it has none."""
        given = self.values.get("names")
        if isinstance(given, str):
            file = find_file(self.roots, given.replace("\\", "/"))
            if file is None:
                raise self._wrong("names", "a list such as [cat, dog], or the path of a file that has them")
            given = [*text_files.read_class_list(file, report)]
        if given is None:
            return None
        pairs = list(given.items() if isinstance(given, dict) else enumerate(given))
        names = {
            number: text_files.class_name(name)
            for key, name in pairs
            if (number := _whole(key, limits.CLASSES - 1)) is not None and isinstance(name, str)
        }
        if len(names) < len(pairs):
            raise self._wrong(
                "names", f"a list of names, or one name for each number under {limits.CLASSES:,}"
            )
        if (count := self.class_count()) not in (None, len(names)):
            raise DataError(
                f"{self.path} says that there are {count} classes, and names {len(names)}: "
                f"{show(list(names.values()))}. Correct the one that is wrong."
            )
        return {number: name or str(number) for number, name in names.items()}

    def class_count(self) -> int | None:
        key = "classes" if self.path.suffix.lower() == ".data" else "nc"
        count = _whole(self.values.get(key), limits.CLASSES)
        if key in self.values and count is None:
            raise self._wrong(key, f"the number of classes, at most {limits.CLASSES:,}")
        return count

    def pose(self) -> tuple[PoseShape, Keypoints] | None:
        if "kpt_shape" not in self.values:
            return None
        shape = self._whole_numbers("kpt_shape")
        if len(shape) != 2 or shape[0] < 1 or shape[1] not in (2, 3):
            raise self._wrong(
                "kpt_shape", f"[points, 2] or [points, 3], with at most {limits.KEYPOINTS:,} points"
            )
        numbers = list(range(shape[0]))
        flipped = self._whole_numbers("flip_idx") if "flip_idx" in self.values else None
        if flipped is not None and sorted(flipped) != numbers:
            raise self._wrong("flip_idx", f"a list with each number from 0 to {numbers[-1]} once")
        return PoseShape(*shape), Keypoints(self._point_names(shape[0]) or list(map(str, numbers)), flipped)

    def _point_names(self, count: int) -> list[str] | None:
        """Returns kpt_names, which are given by class, if the classes agree on them."""
        given = self.values.get("kpt_names")
        names, *others = given.values() if isinstance(given, dict) and given else [given]
        if not isinstance(names, list) or any(other != names for other in others):
            return None
        texts = [name for name in names if isinstance(name, str)]
        return texts if len(texts) == len(names) == count else None

    def _whole_numbers(self, key: str) -> list[int]:
        """Returns a list's numbers, or none if it is anything else."""
        if not isinstance(given := self.values[key], list):
            return []
        numbers = [number for each in given if (number := _whole(each, limits.KEYPOINTS)) is not None]
        return numbers if len(numbers) == len(given) else []

    def _wrong(self, key: str, expected: str) -> DataError:
        return DataError(f"{self.path}: {key} is {show(self.values[key])}. It must be {expected}.")


def find_descriptions(folder: Path) -> list[Path]:
    """Returns the files of a folder that describe a YOLO data set. Other YAML files list no classes."""
    paths = [folder / name for name in folders.entries(folder) if folders.extension(name) in EXTENSIONS]
    return [path for path in paths if _CLASS_KEY.search(unsupported.read_start(path).replace(b"\0", b""))]


class _TextLoader(yaml.BaseLoader):
    """Keeps class names such as no, on and 007 as they are written, and refuses a key that is repeated."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, _Value]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            firsts: dict[str, yaml.Node] = {}
            again = next(key for key, _ in node.value if firsts.setdefault(key.value, key) is not key)
            raise yaml.MarkedYAMLError(
                problem=f"{show(again.value)} is there twice", problem_mark=again.start_mark
            )
        return mapping


def _read_yaml(path: Path) -> dict[str, _Value]:
    try:
        data = text_files.read_bytes(path, limits.YAML_BYTES)
        values = yaml.load(data, _TextLoader)
    except Invalid as invalid:
        raise DataError(f"{path} {invalid.cause}.") from None
    except yaml.reader.ReaderError as error:
        raise DataError(
            f"{path} is not UTF-8 text at character {error.position}. Save it as UTF-8."
        ) from None
    except yaml.MarkedYAMLError as error:
        raise DataError(f"{path} is not valid YAML: {error.problem}{_place(data, error)}.") from None
    except RecursionError:
        raise DataError(f"{path} nests too deeply to be a YOLO data.yaml.") from None
    if not isinstance(values, dict):
        raise DataError(
            f"{path} must hold keys and values, such as 'train: images/train' and 'names: [cat]'."
        )
    return values


def _place(data: bytes, error: yaml.MarkedYAMLError) -> str:
    """Quotes the lines so that a tab or a no-break space, the usual causes, can be seen."""
    if error.problem_mark is None:
        return ""
    number = error.problem_mark.line + 1
    # A key that lacks its space is only noticed on the next line.
    lines = data.decode(errors="replace").splitlines()[max(number - 2, 0) : number]
    return f", at line {number}, near {show(lines)}"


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


def _whole(value: object, most: int) -> int | None:
    number = as_number(value)
    return int(number) if number is not None and number.is_integer() and 0 <= number <= most else None

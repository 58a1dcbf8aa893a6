"""Reads the structure of a COCO JSON file, and leaves the values for others to judge."""

import difflib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from tfinput.errors import DataError, escaped
from tfinput.ingest.formats import unsupported
from tfinput.ingest.model.values import letters, show

_Entry = TypeVar("_Entry", bound=msgspec.Struct)
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
# A string, which is only there to be passed over, or a number that Python writes and JSON lacks.
_STRING_OR_NOT_FINITE = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|(NaN|-?Infinity)')
# A file may have these beside COCO's own, in any spelling.
_OPTIONAL = ("keypoints",)

OtherFields = dict[str, object]


class Unreadable(NamedTuple):
    """Stands for an entry that is no object, or has a number that no float holds."""

    cause: str


class ImageEntry(msgspec.Struct, gc=False):
    id: object = None
    file_name: object = None
    coco_url: object = None
    height: object = None
    width: object = None


class AnnotationEntry(msgspec.Struct, gc=False):
    id: object = None
    image_id: object = None
    category_id: object = None
    bbox: object = None
    area: object = None
    iscrowd: object = None
    # Polygons are most of a file, and five times larger as Python floats, so they stay text until used.
    segmentation: msgspec.Raw = msgspec.Raw(b"null")
    keypoints: msgspec.Raw = msgspec.Raw(b"null")

    def __str__(self) -> str:
        if self.id is None:
            return "an annotation with no id"
        return f"annotation {self.id if type(self.id) is int else show(self.id)}"


class CategoryEntry(msgspec.Struct, gc=False):
    id: object = None
    name: object = None
    keypoints: object = None


class Caption(msgspec.Struct, gc=False):
    id: object = None
    image_id: object = None
    caption: object = None


class Document:
    """A JSON file's top-level lists, each parsed when it is asked for.

    Attributes:
        sections: The text of each top-level value.
        has_non_finite: Whether the file has NaN or Infinity, which are read as the strings `NOT_FINITE`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.sections, self.has_non_finite = _sections(path)

    def entries(self, name: str, kind: type[_Entry]) -> Iterator[tuple[_Entry | Unreadable, OtherFields]]:
        """Yields each entry of a list, with the fields that `kind` lacks."""
        decoder = msgspec.json.Decoder(kind)
        others_by_keys: dict[tuple[str, ...], list[str]] = {}
        for index, text in enumerate(self._texts(name)):
            try:
                fields, entry = _FIELDS.decode(text), decoder.decode(text)
            except msgspec.DecodeError as error:
                yield Unreadable(f"{name}[{index}] is unusable ({error})"), {}
                continue
            keys = tuple(fields)
            if keys not in others_by_keys:
                others_by_keys[keys] = self._other_keys(name, keys, kind)
            yield entry, {key: _value(fields[key]) for key in others_by_keys[keys]}

    def _texts(self, name: str) -> list[msgspec.Raw]:
        if name not in self.sections:
            for key in self.sections:
                if difflib.get_close_matches(key.lower(), [name], cutoff=0.75):
                    raise self._misspelled("has the key", key, name)
            return []
        try:
            return msgspec.json.decode(self.sections[name], type=list[msgspec.Raw] | None) or []
        except msgspec.ValidationError as error:
            raise DataError(
                f'{self.path}: "{name}" is not a list ({error}). Export it as COCO JSON.'
            ) from None

    def _other_keys(self, name: str, keys: tuple[str, ...], kind: type[msgspec.Struct]) -> list[str]:
        # A field such as "isCrowd" would otherwise pass for a missing one, and get the default.
        known = {letters(field): field for field in kind.__struct_fields__ if field not in _OPTIONAL}
        for key in keys:
            if (meant := known.get(letters(key), key)) not in keys:
                raise self._misspelled(f'has, in "{name}", the field', key, meant)
        return [key for key in keys if letters(key) not in known and key not in kind.__struct_fields__]

    def _misspelled(self, place: str, key: str, meant: str) -> DataError:
        return DataError(f'{self.path} {place} {show(key)} where COCO has "{meant}". Rename it.')


def _value(text: msgspec.Raw) -> object:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:  # A number that no float holds.
        return bytes(text).decode()


def _sections(path: Path) -> tuple[dict[str, msgspec.Raw], bool]:
    """Returns the top-level values, still as text, and whether any has NaN or Infinity."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise DataError(
            f"{path} cannot be read: {error.strerror}. Give a COCO JSON file, a YOLO data.yaml, or a folder of "
            "YOLO or VOC label files."
        ) from None
    try:
        if (encoding := json.detect_encoding(data)) != "utf-8":
            data = data.decode(encoding).encode()
        elif not data.isascii():
            data.decode()  # Only to fail here, where the error has a position in the file.
        try:
            return _FIELDS.decode(data), False
        except msgspec.DecodeError:
            if b"NaN" not in data and b"Infinity" not in data:
                raise
        data = _quote_non_finite(data)
        return _FIELDS.decode(data), True
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text {_place(data, error.start)}. Save it as UTF-8.") from None
    except msgspec.ValidationError:
        raise DataError(_not_an_object(path, data)) from None
    except msgspec.DecodeError as error:
        raise DataError(_not_json(path, data, error)) from None
    except RecursionError:
        raise DataError(f"{path} nests too deeply to be a COCO file. Export it again.") from None


def _quote_non_finite(data: bytes) -> bytes:
    view, pieces, end = memoryview(data), list[bytes | memoryview](), 0
    for match in _STRING_OR_NOT_FINITE.finditer(data):
        if match.lastindex:
            pieces += [view[end : match.start()], b'"<%b>"' % match[1]]
            end = match.end()
    return b"".join([*pieces, view[end:]])


def _not_an_object(path: Path, data: bytes) -> str:
    if re.match(rb"\s*\[", data) and b'"image_id"' in data and b'"images"' not in data:
        return (
            f"{path} is a results list, as a model's predictions are saved, not an annotation file. Pass the "
            'file with "images", "annotations" and "categories".'
        )
    return unsupported.explain(path) or (
        f"{path} starts with {escaped(data[:40].decode(errors='replace'))} and is not a JSON object with "
        '"images", "annotations" and "categories". Export the data as COCO JSON.'
    )


def _not_json(path: Path, data: bytes, error: msgspec.DecodeError) -> str:
    if not data or data.isspace():
        return f"{path} is empty. Export or copy it again."
    located = re.fullmatch(r"(?:JSON is malformed: )?(.*) \(byte (\d+)\)", str(error))
    cause, at = (located[1], int(located[2])) if located else ("the file ends early", len(data))
    return unsupported.explain(path) or (
        f"{path} is not valid JSON: {cause} {_place(data, at)}. Correct it, or export or copy the file again."
    )


def _place(data: bytes, at: int) -> str:
    line, column = data.count(b"\n", 0, at) + 1, at - data.rfind(b"\n", 0, at)
    near = data[max(at - 30, 0) : at + 30].decode(errors="replace")
    return f"at line {line}, column {column}, near `{escaped(near)}`"

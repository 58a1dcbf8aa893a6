"""Reads the structure of a COCO JSON file, and leaves the values for others to judge."""

import difflib
import json
import math
import re
import reprlib
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from tfinput.errors import DataError, escaped

_Entry = TypeVar("_Entry", bound=msgspec.Struct)
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_BRIEF = reprlib.Repr()
_BRIEF.maxstring, _BRIEF.maxlist, _BRIEF.maxlevel = 120, 8, 2


class ImageEntry(msgspec.Struct, gc=False):
    id: Any = None
    file_name: Any = None
    coco_url: Any = None
    height: Any = None
    width: Any = None


class Annotation(msgspec.Struct, gc=False):
    id: Any = None
    image_id: Any = None
    category_id: Any = None
    bbox: Any = None
    area: Any = None
    iscrowd: Any = None
    # Polygons are most of a file, and five times larger as Python floats, so they stay text until used.
    segmentation: msgspec.Raw = msgspec.Raw(b"null")


class CategoryEntry(msgspec.Struct, gc=False):
    id: Any = None
    name: Any = None


class Caption(msgspec.Struct, gc=False):
    id: Any = None
    image_id: Any = None
    caption: Any = None


class CocoFile(NamedTuple):
    """`other_fields` counts the annotations that have each field which `Annotation` lacks."""

    images: list[ImageEntry]
    annotations: list[Annotation]
    categories: list[CategoryEntry]
    other_fields: Counter[str]


def read_instances(path: Path) -> CocoFile:
    """Reads a file of images and their objects."""
    sections = _sections(path)
    images, _ = _entries(path, sections, "images", ImageEntry)
    annotations, other_fields = _entries(path, sections, "annotations", Annotation)
    categories, _ = _entries(path, sections, "categories", CategoryEntry)
    if not images:
        raise DataError(
            f'{path} lists no "images" (its keys are {show(list(sections))}). Export the data as COCO JSON, '
            'with "images", "annotations" and "categories".'
        )
    if annotations and all(annotation.bbox is None for annotation in annotations):
        if "caption" in other_fields:
            raise DataError(
                f"{path} holds captions, not objects. Pass it as --captions, and the instances file as "
                "--annotations."
            )
        if "segments_info" in other_fields:
            raise DataError(f"{path} is a panoptic file, which is not supported. Pass the instances file.")
    return CocoFile(images, annotations, categories, other_fields)


def read_captions(path: Path) -> list[Caption]:
    captions, _ = _entries(path, _sections(path), "annotations", Caption)
    if all(caption.caption is None for caption in captions):
        raise DataError(
            f'{path} has no annotation with a "caption". Pass a COCO captions file as --captions.'
        )
    return captions


def as_id(value: Any) -> int | str | None:
    """Returns an id as the file gives it, but 7.0 as 7, or None if the value cannot be one."""
    if type(value) is int or (type(value) is str and value):
        return value
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None


def id_key(value: Any) -> str:
    """Returns what ids are matched by, the same for 7, 7.0 and "7", or "" if the value cannot be one."""
    id_ = as_id(value)
    return "" if id_ is None else str(id_)


def as_number(value: Any) -> float | None:
    """Returns a finite number, also from a string that spells one, or else None."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def show(value: Any) -> str:
    """Quotes a user's value in a message, cut short if it is long."""
    return _BRIEF.repr(value)


def _sections(path: Path) -> dict[str, msgspec.Raw]:
    """Returns the top-level values, still as text."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise DataError(
            f"{path} cannot be read: {error.strerror}. Give the path of a COCO JSON file."
        ) from None
    try:
        if (encoding := json.detect_encoding(data)) != "utf-8":
            data = data.decode(encoding).encode()
        elif not data.isascii():
            data.decode()  # Only to fail here, where the error has a position in the file.
        return _FIELDS.decode(data)
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text {_place(data, error.start)}. Save it as UTF-8.") from None
    except msgspec.ValidationError:
        raise DataError(_not_an_object(path, data)) from None
    except msgspec.DecodeError as error:
        raise DataError(_not_json(path, data, error)) from None
    except RecursionError:
        raise DataError(f"{path} nests too deeply to be a COCO file. Export it again.") from None


def _entries(
    path: Path, sections: dict[str, msgspec.Raw], name: str, kind: type[_Entry]
) -> tuple[list[_Entry], Counter[str]]:
    """Returns a section's entries, and how many of them have each field that `kind` lacks."""
    if name not in sections:
        for key in sections:
            if difflib.get_close_matches(key.lower(), [name], cutoff=0.75):
                raise DataError(f'{path} has the key {show(key)} where COCO has "{name}". Rename it.')
        return [], Counter()
    try:
        texts = msgspec.json.decode(sections[name], type=list[msgspec.Raw] | None) or []
    except msgspec.ValidationError as error:
        raise DataError(f'{path}: "{name}" is not a list ({error}). Export the data as COCO JSON.') from None

    decoder = msgspec.json.Decoder(kind)
    entries: list[_Entry] = []
    layouts: Counter[tuple[str, ...]] = Counter()
    for text in texts:
        try:
            layouts[tuple(_FIELDS.decode(text))] += 1
            entries.append(decoder.decode(text))
        except msgspec.DecodeError as error:
            raise DataError(f"{path}: {name}[{len(entries)}] is unusable ({error}). Correct it.") from None

    # A field such as "isCrowd" would otherwise pass for a missing one, and get the default.
    known = {_letters(field): field for field in kind.__struct_fields__}
    others: Counter[str] = Counter()
    for layout, count in layouts.items():
        for field in layout:
            meant = known.get(_letters(field))
            if meant is None:
                others[field] += count
            elif meant not in layout:
                raise DataError(
                    f'{path}: "{name}" has the field {show(field)} where COCO has "{meant}". Rename it.'
                )
    return entries, others


def _letters(field: str) -> str:
    return re.sub(r"[\W_]", "", field).lower()


def _not_an_object(path: Path, data: bytes) -> str:
    if re.match(rb"\s*\[", data) and b'"image_id"' in data and b'"images"' not in data:
        return (
            f"{path} is a results list, as a model's predictions are saved, not an annotation file. Pass the "
            'file with "images", "annotations" and "categories".'
        )
    return (
        f"{path} starts with {escaped(data[:40].decode(errors='replace'))} and is not a JSON object with "
        '"images", "annotations" and "categories". Export the data as COCO JSON.'
    )


def _not_json(path: Path, data: bytes, error: msgspec.DecodeError) -> str:
    if not data or data.isspace():
        return f"{path} is empty. Export or copy it again."
    located = re.fullmatch(r"(?:JSON is malformed: )?(.*) \(byte (\d+)\)", str(error))
    cause, at = (located[1], int(located[2])) if located else ("the file ends early", len(data))
    remedy = "Correct it, or export or copy the file again."
    if data.startswith((b"NaN", b"Infinity"), at):
        remedy = "JSON has no NaN or Infinity: write a number or null."
    return f"{path} is not valid JSON: {cause} {_place(data, at)}. {remedy}"


def _place(data: bytes, at: int) -> str:
    line, column = data.count(b"\n", 0, at) + 1, at - data.rfind(b"\n", 0, at)
    near = data[max(at - 30, 0) : at + 30].decode(errors="replace")
    return f"at line {line}, column {column}, near `{escaped(near)}`"

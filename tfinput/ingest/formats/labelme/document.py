"""Reads one LabelMe file."""

import base64
import json
import re
import sys
from typing import Any, NamedTuple

from tfinput.ingest import limits
from tfinput.ingest.formats import text_files, unsupported
from tfinput.ingest.formats.labelme.shapes import WITHOUT_AREA, LabelMeObject, Shape
from tfinput.ingest.model.values import as_number, id_key, letters, show
from tfinput.ingest.report import Invalid, Kind, Remarks

# How a file starts. An embedded image may come first, and hide the rest.
SIGN = re.compile(
    rb'\A[\x80-\xff]{0,4}\s*\{(?=.*"imageData"\s*:|.*"shapes"\s*:\s*\[(\s*\]|.*"points"\s*:))', re.DOTALL
)
# The labels of what belongs to no class. LabelMe's own lists of labels begin with them.
NO_CLASS = ("__ignore__", "_background_")
_SHAPE_KEYS = ("label", "points", "group_id", "shape_type", "mask", "line_color", "fill_color")
_OWN_KEYS = {
    letters(key): key for key in (*_SHAPE_KEYS, "imagePath", "imageData", "imageHeight", "imageWidth")
}


class LabelMeDocument(NamedTuple):
    """`other_fields` holds the flags and the like of each object's parts, and `remarks` the shapes left out."""

    image_path: str
    embeds_image: bool
    height: object
    width: object
    flags: dict[str, object]
    objects: list[LabelMeObject]
    other_fields: list[list[dict[str, object]]]
    remarks: Remarks


def read_document(path: str, name: str) -> LabelMeDocument:
    """Raises Invalid if the file is unusable. `name` is what messages call it."""
    top = _parse(path)
    if len(top["shapes"]) > limits.OBJECTS:
        raise Invalid(Kind.TOO_MANY_OBJECTS, f"has {len(top['shapes']):,} shapes")
    objects: dict[object, LabelMeObject] = {}
    other_fields: dict[object, list[dict[str, object]]] = {}
    remarks: Remarks = []
    for number, fields in enumerate(top["shapes"], 1):
        if not isinstance(fields, dict):
            raise Invalid(Kind.BAD_LABEL_FILE, f"has the shape {show(fields)}, which is no JSON object")
        _check_spelling(fields)
        label = sys.intern(text_files.class_name(id_key(fields.get("label"))))
        # The first versions drew only polygons, and did not say so.
        kind = str(fields.get("shape_type") or "polygon").strip().lower()
        if kind in WITHOUT_AREA:
            remarks.append((Kind.SHAPE_WITHOUT_AREA, f"shape {number} of {name} is a {kind}"))
        elif label in NO_CLASS:
            remarks.append((Kind.SHAPE_WITHOUT_CLASS, f"shape {number} of {name} has the label {label}"))
        else:
            group = id_key(fields.get("group_id")).strip()
            key = (label, group) if group else number
            part = Shape(kind, _points(fields.get("points")), fields.get("mask"))
            objects.setdefault(key, LabelMeObject(name, number, label, [])).parts.append(part)
            others = {
                key: value for key, value in fields.items() if key not in _SHAPE_KEYS and _is_set(value)
            }
            other_fields.setdefault(key, []).append(others)
    return LabelMeDocument(
        str(top.get("imagePath") or "").strip().replace("\\", "/"),
        bool(top.get("imageData")),
        top.get("imageHeight"),
        top.get("imageWidth"),
        top["flags"] if isinstance(top.get("flags"), dict) else {},
        list(objects.values()),
        list(other_fields.values()),
        remarks,
    )


def embedded_image(path: str) -> bytes:
    """Reads the file again, so that a data set's images are not all held in memory."""
    try:
        return base64.b64decode(str(_parse(path).get("imageData")).rpartition(",")[2])
    except ValueError:
        raise Invalid(Kind.UNREADABLE_IMAGE, "has imageData that is not base64") from None


def _parse(path: str) -> dict[str, Any]:
    data = text_files.read_bytes(path, limits.IMAGE_BYTES)
    try:
        top = json.loads(data)
    except UnicodeDecodeError:
        raise Invalid(Kind.BAD_LABEL_FILE, "is not UTF-8 text: save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise Invalid(Kind.BAD_LABEL_FILE, f"is not valid JSON: {error}") from None
    if not (isinstance(top, dict) and isinstance(top.get("shapes"), list)):
        other = unsupported.format_name(path, data)
        cause = f"is {other}, not LabelMe's" if other else 'has no list of "shapes", as LabelMe\'s files have'
        raise Invalid(Kind.BAD_LABEL_FILE, cause)
    _check_spelling(top)
    return top


def _check_spelling(fields: dict[str, object]) -> None:
    """A shapeType would otherwise pass for a missing shape_type, and make a polygon of a circle."""
    for key in fields:
        if (meant := _OWN_KEYS.get(letters(key), key)) not in fields:
            raise Invalid(Kind.BAD_LABEL_FILE, f'has the key {show(key)} where LabelMe has "{meant}"')


def _points(value: object) -> list[float] | str:
    if isinstance(value, list) and value and all(isinstance(pair, list) and len(pair) == 2 for pair in value):
        numbers = [number for pair in value for each in pair if (number := as_number(each)) is not None]
        if len(numbers) == 2 * len(value):
            return numbers
    return show(value)


def _is_set(value: object) -> bool:
    return value not in (None, "", {}, [])

"""Reads one Pascal VOC XML file.

Coordinates are taken as the box's edges, in pixels from 0, which is what labelling tools write. The original
data set counts pixels from 1 and includes both ends, so its left and top edges lie a pixel further out.
"""

import functools
import math
import re
import sys
from typing import NamedTuple
from xml.etree.ElementTree import Element

import msgspec
from defusedxml import DefusedXmlException, ElementTree

from tfinput.ingest import limits
from tfinput.ingest.formats import text_files, unsupported
from tfinput.ingest.model import boxes
from tfinput.ingest.model.annotations import StatedObject
from tfinput.ingest.model.flags import PLAIN, Meaning
from tfinput.ingest.model.values import Size, as_number, letters, show
from tfinput.ingest.report import Invalid, Kind, Remarks

_SIDES = ("xmin", "ymin", "xmax", "ymax")
# roLabelImg's <robndbox>, whose <angle> is clockwise and in radians.
_TURNED_SIDES = ("cx", "cy", "w", "h", "angle")
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*\sencoding\s*=\s*["']([\w.-]+)""")
# In 1,234 the comma could also separate thousands, so that stays unread.
_DECIMAL_COMMA = re.compile(r"-?\d+,(\d{1,2}|\d{4,})")


class VocObject(msgspec.Struct, gc=False):
    """`sides` are the values of the box's `tags`, each as its text if it is no number."""

    file: str
    number: int
    category: str
    sides: tuple[float | str, ...]
    meaning: Meaning = PLAIN
    tags: tuple[str, ...] = _SIDES

    def __str__(self) -> str:
        return f"object {self.number} of {self.file}"

    def quote_category(self) -> str:
        cause = f"the name {show(self.category)}, which the list of classes lacks"
        return cause if self.category else "no <name>"

    def quote_box(self) -> str:
        texts = (show(side) if isinstance(side, str) else f"{side:g}" for side in self.sides)
        return "the bndbox " + ", ".join(f"{tag} {text}" for tag, text in zip(self.tags, texts, strict=True))

    def read(self, size: Size | None, wants_mask: bool, remarks: Remarks) -> StatedObject:
        numbers = [side for side in self.sides if not isinstance(side, str)]
        if len(numbers) < len(self.sides):
            cause = f"has {self.quote_box()}, which is not {len(self.sides)} numbers"
            raise Invalid(*self.meaning.fault or (Kind.BAD_BOX, cause))
        format_ = self.meaning.box_format or "xyxy"
        frame = boxes.frame(size, format_)
        return self.meaning.apply(StatedObject(frame, boxes.as_corners(numbers[:4], format_, frame)))


class VocDocument(NamedTuple):
    """`other_fields` holds each object's elements besides its name and box."""

    filename: str
    height: str
    width: str
    objects: list[VocObject]
    other_fields: list[dict[str, object]]


def read_document(path: str, name: str) -> VocDocument:
    """Raises Invalid if the file is unusable. `name` is what messages call it."""
    data = text_files.read_bytes(path)
    root = _parse(data)
    if _tag(root.tag) != "annotation" or b"<imagesize>" in data:
        if format_ := unsupported.format_name(path, data):
            raise Invalid(Kind.BAD_LABEL_FILE, f"is {format_}, not VOC")
        raise Invalid(Kind.BAD_LABEL_FILE, f"starts with {show(root.tag)}, where VOC has 'annotation'")
    elements = [element for element in root.iter() if _tag(element.tag) == "object" and len(element)]
    if len(elements) > limits.OBJECTS:
        raise Invalid(Kind.TOO_MANY_OBJECTS, f"has {len(elements):,} objects")
    if not elements and any(_tag(element.tag) == "bndbox" for element in root.iter()):
        raise Invalid(Kind.BAD_LABEL_FILE, "has a <bndbox> outside any <object>")

    top = _children(root)
    size = _children(top.get("size", root))
    return VocDocument(
        _text(top.get("filename")).replace("\\", "/").rpartition("/")[2],
        _text(size.get("height")),
        _text(size.get("width")),
        [_object(element, name, number) for number, element in enumerate(elements, 1)],
        [_other_fields(element) for element in elements],
    )


def _parse(data: bytes) -> Element:
    if not data.strip():
        raise Invalid(Kind.BAD_LABEL_FILE, "is empty")
    try:
        # The parser itself knows no encoding of several bytes a character but UTF-8 and UTF-16.
        if declared := _DECLARED_ENCODING.match(data):
            return ElementTree.fromstring(data.decode(declared[1].decode()).lstrip())
        # XML allows nothing before its declaration, and editors leave empty lines there.
        return ElementTree.fromstring(data.lstrip() if data.lstrip().startswith(b"<?") else data)
    except DefusedXmlException:
        raise Invalid(Kind.BAD_LABEL_FILE, "declares an XML entity, which is refused") from None
    except ElementTree.ParseError as error:
        cause = f"is not valid XML: {error}"
        if "invalid token" in cause:
            cause += ". Write & as &amp;, and save it as UTF-8"
        raise Invalid(Kind.BAD_LABEL_FILE, cause) from None
    except (LookupError, ValueError):
        cause = "declares an encoding that is unknown, or not its own: save and declare it as UTF-8"
        raise Invalid(Kind.BAD_LABEL_FILE, cause) from None


def _object(element: Element, file: str, number: int) -> VocObject:
    """Only direct children count, since a <part> has a name and a box of its own."""
    children = _children(element)
    name = sys.intern(text_files.class_name(_text(children.get("name"))))
    if "robndbox" in children:
        sides = _sides(_children(children["robndbox"]), _TURNED_SIDES)
        meaning = Meaning(box_format="center_xywh", degrees=math.degrees(as_number(sides[-1]) or 0))
        return VocObject(file, number, name, sides, meaning, _TURNED_SIDES)
    box = _children(children["bndbox"]) if "bndbox" in children else {}
    tags = [_tag(child.tag) for child in (*element, *children.get("bndbox", ()))]
    repeated = [tag for tag in ("name", "bndbox", *_SIDES) if tags.count(tag) > 1]
    fault = f"has <{repeated[0]}> more than once" if repeated else None if box else "has no <bndbox>"
    meaning = Meaning(fault=(Kind.BAD_ANNOTATION, fault)) if fault else PLAIN
    return VocObject(file, number, name, _sides(box, _SIDES), meaning)


def _sides(box: dict[str, Element], tags: tuple[str, ...]) -> tuple[float | str, ...]:
    return tuple(_number(_text(box.get(tag))) for tag in tags)


def _other_fields(element: Element) -> dict[str, object]:
    fields: dict[str, object] = {}
    for child in element:
        tag = _tag(child.tag)
        if tag == "attributes":
            # CVAT writes <attribute><name/><value/></attribute> for each.
            pairs = [_children(each) for each in child]
            named = {_text(pair.get("name")): _text(pair.get("value")) for pair in pairs if pair}
            fields[tag] = named | {each.tag: _text(each) for each in child if not len(each)}
        elif tag == "bndbox":
            fields |= {_tag(each.tag): _text(each) for each in child if _tag(each.tag) not in _SIDES}
        elif tag not in ("name", "robndbox", "object"):
            fields[child.tag.rpartition("}")[2]] = _text(child)
    return fields


def _number(text: str) -> float | str:
    number = as_number(text)
    if number is None and _DECIMAL_COMMA.fullmatch(text):
        number = as_number(text.replace(",", "."))
    return text if number is None else number


def _children(element: Element) -> dict[str, Element]:
    return {_tag(child.tag): child for child in element}


@functools.lru_cache(maxsize=1024)
def _tag(tag: str) -> str:
    """Drops the namespace and the spelling, so that xMin and x_min are xmin."""
    return letters(tag.rpartition("}")[2])


def _text(element: Element | None) -> str:
    return "" if element is None else (element.text or "").strip()

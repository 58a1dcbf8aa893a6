"""Tells from their titles what a table's columns hold. Titles are compared by their `letters`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tfinput.errors import ConfigError, DataError, escaped
from tfinput.ingest.model.options import BoxFormat
from tfinput.ingest.model.values import letters, show


def _joined(firsts: str, lasts: str) -> set[str]:
    """A dash stands for nothing."""
    return {letters(first + last) for first in firsts.split() for last in lasts.split()}


# Of each list, the first set that has a column is taken.
_IMAGE = [
    _joined("- image img file", "path") | _joined("image img", "filepath"),
    _joined("- image img", "file filename") | _joined("image img", "- name") | {"fname", "frame"},
    _joined("image img", "id"),
]
_CLASS = [
    _joined("class label category object", "name"),
    {"class", "label", "labels", "category", "tag"},
    # Beside a class id, a name or a type may be anything's.
    {"name", "type"} | _joined("class label category", "id"),
]
_SPLIT = [{"split", "subset", "set", "partition"}]
_STATED_SIZE = [_joined("image img", side) for side in ("height h", "width w")]
_SIZE = "width w", "height h"
# The titles of a box's four numbers, which may begin with box or bbox, and what they say that the numbers are.
_BOXES: list[tuple[BoxFormat | None, tuple[str, ...]]] = [
    ("xyxy", ("xmin minx left xtl", "ymin miny top ytl", "xmax maxx right xbr", "ymax maxy bottom ybr")),
    ("xyxy", ("x1", "y1", "x2", "y2")),
    ("xyxy", ("x0", "y0", "x1", "y1")),
    (
        "center_xywh",
        ("xcenter xcentre centerx centrex cx xc", "ycenter ycentre centery centrey cy yc", *_SIZE),
    ),
    ("xywh", ("xmin minx left xtl x1 x0", "ymin miny top ytl y1 y0", *_SIZE)),
    (None, ("x", "y", *_SIZE)),
    (None, ("bbox box boundingbox",)),
]
_FAR_CORNER = ("xmax", "maxx", "right", "xbr", "x2", "ymax", "maxy", "bottom", "ybr", "y2")
_EXAMPLE = "filename,class,xmin,ymin,xmax,ymax"


class Columns(NamedTuple):
    """The titles of the columns that are read. A `box` of one column holds four numbers.

    Attributes:
        box_format: What the titles say of the box, or None if they leave it open.
        size: The image's height and width. They may be the box's own, if `size_may_be_the_box`.
        others: All the rest, such as difficult.
    """

    image: str
    category: str | None
    box: list[str]
    box_format: BoxFormat | None
    size: list[str]
    size_may_be_the_box: bool
    split: str | None
    others: list[str]


def has_boxes(header: Sequence[str]) -> bool:
    return _box_columns(header) is not None


def read_header(path: str, header: Sequence[str]) -> Columns:
    titles = [title for title in header if letters(title)]
    found, image = _box_columns(titles), _one_of(path, titles, _IMAGE, "image")
    if found is None or image is None:
        raise DataError(
            f"{path} has the columns {show(titles)}, and none for {'the image' if found else 'a box'}. A table of "
            f"boxes needs a header, with titles such as {_EXAMPLE}."
        )
    box_format, box = found
    keys = set(map(letters, titles))
    if "x3" in keys or {"x0", "x2"} <= keys:
        raise DataError(
            f"{path} has more than two corners a row. Export turned boxes as YOLO or COCO polygons."
        )
    free = [title for title in titles if title not in box]
    far = [title for title in free if _side(title) in _FAR_CORNER]
    if far and len(box) == 4 and box_format in ("xywh", None):
        raise DataError(
            f"{path} has the column {show(far[0])} but no titles for two whole corners, so {show(box[2:])} "
            f"may be the image's size. Use titles such as {_EXAMPLE}."
        )
    if "isvalid" in keys:
        raise DataError(
            f"{path} has a column is_valid, which may mark the validation rows or the usable ones. Make it a column "
            "split, of train and val, or a column ignore."
        )
    category, split = _one_of(path, titles, _CLASS, "class"), _one_of(path, titles, _SPLIT, "split")
    stated, plain = (
        [title for names in sides for title in free if letters(title) in names]
        for sides in (_STATED_SIZE, ({"height"}, {"width"}))
    )
    size = next((sides for sides in (stated, plain) if len(sides) == 2), [])
    others = [title for title in free if title not in (image, category, split, *size)]
    if category is None and others:
        raise DataError(
            f"{path} has no column for the class, unless it is one of {show(others)}. Give that the title class, "
            "or add such a column."
        )
    return Columns(image, category, box, box_format, size, size == plain, split, others)


def settle_format(path: str, columns: Columns, given: BoxFormat | None) -> BoxFormat:
    if format_ := given or columns.box_format:
        return format_
    corners = ", --box-format xyxy if they are two corners" * (len(columns.box) == 1)
    raise ConfigError(
        f"{path} has its boxes in {escaped(', '.join(columns.box))}, which tools mean in several ways. "
        f"Pass --box-format xywh if they start at the top left corner{corners}, or --box-format center_xywh if at "
        "the centre. Put rel_ before it for 0..1 fractions."
    )


def _box_columns(titles: Sequence[str]) -> tuple[BoxFormat | None, list[str]] | None:
    # Beside w or box_width, a plain width is the image's.
    ordered = sorted(titles, key=lambda title: letters(title) in ("width", "height"))
    keys = {title: _side(title) for title in ordered}
    for format_, sides in _BOXES:
        found = [[title for title, key in keys.items() if key in side.split()] for side in sides]
        if all(found):
            return format_, [each[0] for each in found]
    return None


def _side(title: str) -> str:
    return re.sub("^(bbox|box|bb)(?=[^o])", "", letters(title))


def _one_of(path: str, titles: Sequence[str], ranks: list[set[str]], what: str) -> str | None:
    for names in ranks:
        found = [title for title in titles if letters(title) in names]
        if len(found) > 1:
            raise DataError(
                f"{path} has the columns {show(found)}, and only one can be the {what}. Rename the rest."
            )
        if found:
            return found[0]
    return None

"""An object's polygons and run-length masks.

pycocotools trusts its input, and crashes or draws garbage on a bad one, so all of it is checked first.
"""

import math
from typing import NamedTuple

from pycocotools import mask as coco_mask

from tfinput.ingest import limits
from tfinput.ingest.images import masks
from tfinput.ingest.model.values import Box, Size, show
from tfinput.ingest.report import Invalid, Kind


class UnusablePart(Exception):
    """Says what one part of a segmentation is, as in "a polygon of 2 points"."""


class Segmentation(NamedTuple):
    """The usable parts, the box around them or None if there are none, and what the other parts were."""

    polygons: list[list[float]]
    rles: list[masks.Rle]
    extent: Box | None
    faults: list[str]

    def draw(self, size: Size) -> masks.Rle:
        drawn = [masks.draw(self.polygons, *size)] if self.polygons else []
        return coco_mask.merge(drawn + self.rles)


NO_SEGMENTATION = Segmentation([], [], None, [])


def outlined(polygon: list[float], size: Size | None) -> tuple[Box, Segmentation]:
    """Returns the box and the mask of an object that one [x, y, x, y, ...] polygon stands for."""
    box = min(polygon[0::2]), min(polygon[1::2]), max(polygon[0::2]), max(polygon[1::2])
    try:
        return box, Segmentation([polygon], [], check_polygon(polygon, size), [])
    except UnusablePart as fault:
        return box, Segmentation([], [], None, [str(fault)])


def check_polygon(polygon: list[float], size: Size | None) -> Box:
    """Returns the extent of an [x, y, x, y, ...] polygon, in pixels, that is safe to draw."""
    points = len(polygon) // 2
    if points > limits.POLYGON_POINTS:
        raise Invalid(Kind.SEGMENTATION_TOO_LARGE, f"has a polygon of {points:,} points")
    if len(polygon) % 2:
        raise UnusablePart(f"a polygon with an odd number of coordinates, {len(polygon)}")
    if points < 3:
        raise UnusablePart(f"a polygon of fewer than 3 points, {show(polygon)}")
    xs, ys = polygon[0::2], polygon[1::2]
    left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
    height, width = size or (limits.SIDE, limits.SIDE)
    if right < 0 or bottom < 0 or left > width or top > height:
        raise UnusablePart("a polygon wholly outside the image")
    if points * max(right - left, bottom - top) > limits.OUTLINE_PIXELS:
        corners = list(zip(xs, ys, strict=True))
        outline = sum(map(math.dist, corners, corners[1:] + corners[:1]))
        if outline > limits.OUTLINE_PIXELS:
            raise Invalid(Kind.SEGMENTATION_TOO_LARGE, f"has a polygon with {outline:.3g} pixels of outline")
    return left, top, right, bottom

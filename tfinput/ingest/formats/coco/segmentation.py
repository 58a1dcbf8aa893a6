"""Reads an annotation's "segmentation" in every form that tools write.

pycocotools trusts its input, and crashes or draws garbage on a bad one, so all of it is checked here first.
"""

import math
from typing import Any, NamedTuple

import msgspec
import numpy as np
from pycocotools import mask as coco_mask

from tfinput.ingest import limits
from tfinput.ingest.formats.coco.annotations import show
from tfinput.ingest.images import masks
from tfinput.ingest.report import Invalid, Kind

Size = tuple[int, int]  # (height, width)
Box = tuple[float, float, float, float]  # (x1, y1, x2, y2), in pixels

_PLAIN_POLYGONS = msgspec.json.Decoder(list[list[float]])


class _RunLengths(msgspec.Struct):
    size: Size
    counts: list[int] | str


class _Unusable(Exception):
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


def read_segmentation(text: msgspec.Raw, size: Size | None) -> Segmentation:
    """Parses the JSON of a segmentation on an image of `size`, if that is known."""
    if len(text) > limits.SEGMENTATION_BYTES:
        raise Invalid(Kind.SEGMENTATION_TOO_LARGE, f"has a segmentation of {len(text):,} bytes")
    parts: list[Any]
    try:
        parts, are_floats = _PLAIN_POLYGONS.decode(text), True
    except msgspec.DecodeError:
        try:
            parts, are_floats = _parts(msgspec.json.decode(text)), False
        except msgspec.DecodeError as error:
            return Segmentation([], [], None, [f"a segmentation that cannot be read ({error})"])
    if len(parts) > 2 and all(_is_point(part) for part in parts):
        parts, are_floats = [parts], False

    polygons, rles, extents, faults = [], [], [], []
    for part in parts:
        try:
            if isinstance(part, dict):
                rle, extent = _read_rle(part, size)
                rles.append(rle)
            elif part != []:
                polygon = part if are_floats else _coordinates(part)
                extent = _check_polygon(polygon, size)
                polygons.append(polygon)
            else:
                continue
            extents.append(extent)
        except _Unusable as fault:
            faults.append(str(fault))
    if len(extents) > 1:
        lefts, tops, rights, bottoms = zip(*extents, strict=True)
        extents = [(min(lefts), min(tops), max(rights), max(bottoms))]
    return Segmentation(polygons, rles, extents[0] if extents else None, faults)


def _parts(value: Any) -> list[Any]:
    if not value:
        return []
    is_list_of_parts = isinstance(value, list) and isinstance(value[0], list | dict)
    return value if is_list_of_parts else [value]


def _is_point(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2


def _coordinates(part: Any) -> list[float]:
    """Returns [x, y, x, y, ...] from that or from [[x, y], ...]."""
    if isinstance(part, list) and all(map(_is_point, part)):
        part = [value for point in part for value in point]
    try:
        numbers = msgspec.convert(part, list[float], strict=False)
    except msgspec.ValidationError:
        raise _Unusable(f"the segmentation {show(part)}, which is neither a polygon nor RLE") from None
    if not all(map(math.isfinite, numbers)):
        raise _Unusable("a polygon with a coordinate that is not finite")
    return numbers


def _check_polygon(polygon: list[float], size: Size | None) -> Box:
    """Returns the extent of a polygon that is safe to draw."""
    points = len(polygon) // 2
    if points > limits.POLYGON_POINTS:
        raise Invalid(Kind.SEGMENTATION_TOO_LARGE, f"has a polygon of {points:,} points")
    if len(polygon) % 2:
        raise _Unusable(f"a polygon with an odd number of coordinates, {len(polygon)}")
    if points < 3:
        raise _Unusable(f"a polygon of fewer than 3 points, {show(polygon)}")
    xs, ys = polygon[0::2], polygon[1::2]
    left, top, right, bottom = min(xs), min(ys), max(xs), max(ys)
    height, width = size or (limits.SIDE, limits.SIDE)
    if right < 0 or bottom < 0 or left > width or top > height:
        raise _Unusable("a polygon wholly outside the image")
    if points * max(right - left, bottom - top) > limits.OUTLINE_PIXELS:
        corners = list(zip(xs, ys, strict=True))
        outline = sum(map(math.dist, corners, corners[1:] + corners[:1]))
        if outline > limits.OUTLINE_PIXELS:
            raise Invalid(Kind.SEGMENTATION_TOO_LARGE, f"has a polygon with {outline:.3g} pixels of outline")
    return left, top, right, bottom


def _read_rle(part: dict[str, Any], size: Size | None) -> tuple[masks.Rle, Box]:
    try:
        given = msgspec.convert(part, _RunLengths, strict=False)
        runs = masks.run_lengths(given.counts.encode()) if isinstance(given.counts, str) else given.counts
        counts = np.array(runs, np.int64)
    except (msgspec.ValidationError, ValueError, OverflowError) as error:
        raise _Unusable(f"RLE that cannot be read ({error})") from None
    height, width = given.size
    pixels = height * width
    if given.size != (size or given.size) or min(given.size) <= 0 or pixels > limits.PIXELS:
        raise _Unusable(f"RLE of size [{height}, {width}], which is not the image's [height, width]")
    if np.any((counts < 0) | (counts > pixels)) or counts.sum() != pixels:
        raise _Unusable(f"RLE whose counts do not add up to its {pixels:,} pixels")

    # Runs go down the columns. One that spans two of them touches the top and the bottom row.
    ends, lengths = np.cumsum(counts)[1::2], counts[1::2]
    if not lengths.any():
        raise _Unusable("RLE with no pixel set")
    first_x, first_y = np.divmod((ends - lengths)[lengths > 0], height)
    last_x, last_y = np.divmod(ends[lengths > 0] - 1, height)
    top, bottom = (0, height) if np.any(first_x < last_x) else (first_y.min(), last_y.max() + 1)
    rle = coco_mask.frPyObjects({"size": [height, width], "counts": counts}, height, width)
    return rle, (float(first_x[0]), float(top), float(last_x[-1] + 1), float(bottom))

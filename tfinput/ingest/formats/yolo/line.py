"""Reads one line of a YOLO label file: a class from 0, then a box, a pose or a polygon in 0..1 fractions."""

import functools
import math
from typing import NamedTuple

import msgspec

from tfinput.ingest.model.annotations import UNLABELLED, Keypoint, StatedObject
from tfinput.ingest.model.segmentation import Segmentation, UnusablePart, check_polygon
from tfinput.ingest.model.values import Size, as_number, show
from tfinput.ingest.report import Invalid, Kind, Remarks

# Fractions are checked on an image of this size when the true one is not at hand.
_NOMINAL_SIZE = (1000, 1000)
# A turned box's corner may lie well outside the image. A number beyond these is no fraction at all.
_LOWEST, _HIGHEST = -1, 2
_BOX_NUMBERS = 4


class PoseShape(NamedTuple):
    """data.yaml's kpt_shape. `values` is 2 for (x, y), or 3 with the visibility."""

    points: int
    values: int


class YoloLine(msgspec.Struct, gc=False):
    """`text` has the numbers after the class, with one space between them."""

    file: str
    number: int
    category: str
    text: str
    pose: PoseShape | None

    @classmethod
    def parse(cls, file: str, number: int, line: str, pose: PoseShape | None) -> "YoloLine":
        first, *rest = _fields(line) or [line]
        return cls(file, number, _category_key(first), " ".join(rest), pose)

    def __str__(self) -> str:
        return f"line {self.number} of {self.file}"

    @property
    def is_polygon(self) -> bool:
        count = self.text.count(" ") + 1
        return self.pose is None and count > _BOX_NUMBERS and count % 2 == 0

    def quote_category(self) -> str:
        return f"the class {show(self.category)}, which is not the number of a listed class, counted from 0"

    def quote_box(self) -> str:
        return f"the {'polygon' if self.is_polygon else 'box'} {show(self.text)}"

    def read(self, size: Size | None, wants_mask: bool, remarks: Remarks) -> StatedObject:
        frame = height, width = size or _NOMINAL_SIZE
        numbers = self._numbers()
        coordinates = numbers if self.is_polygon else numbers[:_BOX_NUMBERS]
        if min(coordinates) <= _LOWEST or max(coordinates) >= _HIGHEST:
            cause = f"has {self.quote_box()}, which is not in 0..1 fractions of the image"
            if self.is_polygon and set(numbers[6::3]) <= {0, 1, 2}:
                cause += ". If it is a pose, give kpt_shape in data.yaml"
            raise Invalid(Kind.BAD_BOX, cause)
        pixels = [number * (height if index % 2 else width) for index, number in enumerate(coordinates)]
        if self.is_polygon:
            return _polygon(pixels, frame)
        x, y, wide, high = pixels
        box = x - wide / 2, y - high / 2, x + wide / 2, y + high / 2
        keypoints = _keypoints(numbers[_BOX_NUMBERS:], self.pose.values, frame) if self.pose else None
        return StatedObject(frame, box, keypoints=keypoints)

    def _numbers(self) -> list[float]:
        fields = self.text.split()
        try:
            numbers = list(map(float, fields))
        except ValueError:
            numbers = [math.nan]
        if not math.isfinite(sum(numbers)):
            culprit = next((field for field in fields if as_number(field) is None), self.text)
            raise Invalid(Kind.BAD_ANNOTATION, f"has {show(culprit)}, which is not a finite number")

        count = len(numbers)
        posed = _BOX_NUMBERS + (self.pose.points * self.pose.values if self.pose else 0)
        if count in (_BOX_NUMBERS, posed) or self.is_polygon:
            return numbers
        if self.pose:
            expected = f"kpt_shape {list(self.pose)} asks for {posed}"
        elif count < _BOX_NUMBERS:
            expected = "a box has 4: its centre's x and y, its width and its height"
        elif count == _BOX_NUMBERS + 1:
            expected = "a box has 4: remove the last if it is a confidence or a track id"
        else:
            expected = "a polygon has an even number: a pose needs kpt_shape in data.yaml"
        raise Invalid(Kind.BAD_BOX, f"has {count} numbers after its class, and {expected}")


def _fields(line: str) -> list[str]:
    """Splits at spaces or semicolons, where a comma is a decimal one, or else at commas."""
    line = line.partition("#")[0].replace(";", " ")
    if "," not in line:
        return line.split()
    fields = [field.strip(",") for field in line.split() if field.strip(",")]
    if len(fields) > _BOX_NUMBERS and not any("," in field and "." in field for field in fields):
        return [field.replace(",", ".") for field in fields]
    return line.replace(",", " ").split()


@functools.lru_cache(maxsize=4096)
def _category_key(field: str) -> str:
    """NumPy saves the class 3 as 3.000000e+00."""
    number = as_number(field)
    return str(int(number)) if number is not None and number.is_integer() else field


def _polygon(pixels: list[float], frame: Size) -> StatedObject:
    box = min(pixels[0::2]), min(pixels[1::2]), max(pixels[0::2]), max(pixels[1::2])
    try:
        return StatedObject(frame, box, Segmentation([pixels], [], check_polygon(pixels, frame), []))
    except UnusablePart as fault:
        return StatedObject(frame, box, Segmentation([], [], None, [str(fault)]))


def _keypoints(numbers: list[float], values: int, frame: Size) -> list[Keypoint]:
    points = []
    for start in range(0, len(numbers), values):
        x, y, *visibility = numbers[start : start + values]
        # With no visibility to say so, a point that is not labelled is negative or at the origin.
        if not visibility and (min(x, y) < 0 or x == y == 0):
            points.append(UNLABELLED)
        else:
            points.append((x * frame[1], y * frame[0], visibility[0] if visibility else 2))
    return points

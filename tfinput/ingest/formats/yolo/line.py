"""Reads one line of a YOLO label file: a class from 0, then a box, a pose or a polygon in 0..1 fractions.

Predictors and trackers add a confidence, a track id or both at the end.
"""

import functools
import math
from typing import NamedTuple

import msgspec

from tfinput.ingest.model import boxes
from tfinput.ingest.model.annotations import UNLABELLED, Keypoint, StatedObject
from tfinput.ingest.model.options import BoxFormat, Options
from tfinput.ingest.model.segmentation import outlined
from tfinput.ingest.model.values import Size, as_number, show
from tfinput.ingest.report import Invalid, Kind, Remarks

# A turned box's corner may lie well outside the image. A number beyond these is no fraction at all.
_LOWEST, _HIGHEST = -1, 2
_BOX_NUMBERS, _TRIANGLE_NUMBERS, _ORIENTED_BOX_NUMBERS = 4, 6, 8
_USUAL_EXTRAS = 2
# Fewer polygons than this may be alike by chance.
_TELLING_LINES = 10


class PoseShape(NamedTuple):
    """data.yaml's kpt_shape. `values` is 2 for (x, y), or 3 with the visibility."""

    points: int
    values: int


class LineFormat(NamedTuple):
    """How the lines of a data set are read. Up to `extras` numbers at the end of a line are no coordinates.

    Unless `is_given`, those must look like a confidence or an id. If `is_doubtful`, no line passes as a polygon.
    """

    pose: PoseShape | None = None
    box: BoxFormat = "rel_center_xywh"
    extras: int = 0
    is_given: bool = False
    is_doubtful: bool = False


class YoloLine(msgspec.Struct, gc=False):
    """`text` has the numbers after the class, with one space between them."""

    file: str
    number: int
    category: str
    text: str
    format: LineFormat = LineFormat()

    @classmethod
    def parse(cls, file: str, number: int, line: str) -> "YoloLine":
        first, *rest = _fields(line) or [line]
        return cls(file, number, _category_key(first), " ".join(rest))

    def __str__(self) -> str:
        return f"line {self.number} of {self.file}"

    @property
    def count(self) -> int:
        return self.text.count(" ") + bool(self.text)

    @property
    def coordinates(self) -> int:
        """How many of its numbers are not extras."""
        count, pose = self.count, self.format.pose
        posed = _BOX_NUMBERS + (pose.points * pose.values if pose else 0)
        # An object that is not tracked has fewer extras. Alone after a box, one number is never a coordinate.
        for wanted in (posed, _BOX_NUMBERS):
            if 0 <= count - wanted <= max(self.format.extras, 1):
                return wanted
        return max(count - self.format.extras, 0)

    @property
    def is_polygon(self) -> bool:
        count = self.coordinates
        return self.format.pose is None and count > _BOX_NUMBERS and count % 2 == 0

    def quote_category(self) -> str:
        return f"the class {show(self.category)}, which is not the number of a listed class, counted from 0"

    def quote_box(self) -> str:
        return f"the {'polygon' if self.is_polygon else 'box'} {show(self.text)}"

    def read(self, size: Size | None, wants_mask: bool, remarks: Remarks) -> StatedObject:
        is_relative, is_polygon, pose = boxes.is_relative(self.format.box), self.is_polygon, self.format.pose
        frame = boxes.frame(size, self.format.box)
        numbers = self._numbers(remarks)
        outline = numbers if is_polygon else numbers[:_BOX_NUMBERS]
        if is_relative and (min(outline) <= _LOWEST or max(outline) >= _HIGHEST):
            cause = f"has {self.quote_box()}, which is not in 0..1 fractions of the image"
            raise Invalid(Kind.BAD_BOX, f"{cause}. If all are in pixels, pass --box-format")
        scale = frame if frame and is_relative else (1, 1)
        if is_polygon:
            return StatedObject(frame, *outlined(boxes.in_pixels(outline, scale), frame))
        keypoints = _keypoints(numbers[_BOX_NUMBERS:], pose.values, scale) if pose else None
        return StatedObject(frame, boxes.as_corners(outline, self.format.box, frame), keypoints=keypoints)

    def _numbers(self, remarks: Remarks) -> list[float]:
        """Returns the coordinates."""
        fields, pose, count = self.text.split(), self.format.pose, self.coordinates
        numbers = _floats(fields)
        if not math.isfinite(sum(numbers)):
            culprit = next((field for field in fields if as_number(field) is None), self.text)
            raise Invalid(Kind.BAD_ANNOTATION, f"has {show(culprit)}, which is not a finite number")

        cause = f"has {len(numbers)} numbers after its class"
        if count < _BOX_NUMBERS:
            raise Invalid(
                Kind.BAD_BOX, f"{cause}, and a box has 4: its centre's x and y, its width and its height"
            )
        if pose and count not in (_BOX_NUMBERS, posed := _BOX_NUMBERS + pose.points * pose.values):
            raise Invalid(Kind.BAD_BOX, f"{cause}, and kpt_shape {list(pose)} asks for {posed}")
        if not pose and count > _BOX_NUMBERS and (count % 2 or self.format.is_doubtful):
            raise Invalid(Kind.UNCLEAR_NUMBERS, f"{cause}, {show(self.text)}")
        if extras := numbers[count:]:
            confidences = [each for each in extras if not each.is_integer()]
            if not self.format.is_given and confidences and (confidences[1:] or not 0 < confidences[0] < 1):
                raise Invalid(
                    Kind.UNCLEAR_NUMBERS, f"has {show(extras)} at its end, which is no confidence or id"
                )
            remarks.append((Kind.EXTRA_NUMBERS, f"ends in {show(extras)}"))
        return numbers[:count]


def line_format(lines: list[YoloLine], pose: PoseShape | None, options: Options) -> LineFormat:
    """Judges a whole data set, since a box with a confidence and an id has as many numbers as a triangle."""
    format_ = LineFormat(pose, options.box_format or "rel_center_xywh")
    if options.extra_numbers is not None:
        return format_._replace(extras=options.extra_numbers, is_given=True)
    if pose:
        # Visibilities that kpt_shape lacks must not pass for a confidence and an id.
        longer = (line.text.split() for line in lines if line.count == _BOX_NUMBERS + 3 * pose.points)
        thirds = (number for fields in longer for number in _floats(fields[_BOX_NUMBERS + 2 :: 3]))
        has_visibilities = pose.values == 2 and {2} <= set(thirds) <= {0, 1, 2}
        return format_._replace(extras=0 if has_visibilities else _USUAL_EXTRAS)
    counts = {line.count for line in lines if line.count > _BOX_NUMBERS}
    long = [line.text for line in lines if line.count >= _TRIANGLE_NUMBERS]
    if not long:
        return format_
    fit = bool(options.box_format) or all(map(_starts_with_box, long))
    ids = [id_ for text in long if (id_ := _last_id(text)) is not None]
    if max(counts) == _TRIANGLE_NUMBERS:
        ends = (number for text in long for number in _floats(text.split()[_BOX_NUMBERS:]))
        if any(map(_is_surely_id, ends)) or (fit and len(counts) > 1):
            return format_._replace(extras=_USUAL_EXTRAS)
        return format_._replace(is_doubtful=fit or len(ids) == len(long) > 1)
    is_many = len(long) >= _TELLING_LINES
    # One stray line among true polygons is that line's fault alone.
    end_in_ids = 2 * len(ids) > len(long) and (is_many or any(map(_is_surely_id, ids)))
    # Poses of two values a point look like this when kpt_shape is missing.
    are_alike = fit and is_many and len(counts) == 1 and counts != {_ORIENTED_BOX_NUMBERS}
    return format_._replace(is_doubtful=end_in_ids or are_alike)


def _starts_with_box(text: str) -> bool:
    numbers = _floats(text.split(maxsplit=_BOX_NUMBERS)[:_BOX_NUMBERS])
    return min(numbers[2:]) > 0 and boxes.are_fractions(boxes.as_corners(numbers, "center_xywh", None))


def _last_id(text: str) -> float | None:
    """Returns the last number if it may be an id. A polygon along the image's edge has that y more than once."""
    [last] = _floats([text.rpartition(" ")[2]])
    return last if last.is_integer() and last not in _floats(text.split()[1:-1:2]) else None


def _is_surely_id(number: float) -> bool:
    return number.is_integer() and not 0 <= number <= 1


def _floats(fields: list[str]) -> list[float]:
    try:
        return list(map(float, fields))
    except ValueError:
        return [math.nan] * len(fields)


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


def _keypoints(numbers: list[float], values: int, scale: Size) -> list[Keypoint]:
    points = []
    for start in range(0, len(numbers), values):
        x, y, *visibility = numbers[start : start + values]
        # With no visibility to say so, a point that is not labelled is negative or at the origin.
        if not visibility and (min(x, y) < 0 or x == y == 0):
            points.append(UNLABELLED)
        else:
            points.append((x * scale[1], y * scale[0], visibility[0] if visibility else 2))
    return points

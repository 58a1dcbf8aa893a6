"""Images and their objects as any format gives them, before they are checked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import msgspec

from tfinput.ingest.model.options import Format
from tfinput.ingest.model.segmentation import NO_SEGMENTATION, Segmentation
from tfinput.ingest.model.values import Box, Size
from tfinput.ingest.report import Remarks, Report
from tfinput.sources.tfrecord.schema import Category, Keypoints

StatedSize = tuple[int | None, int | None]
Keypoint = tuple[float, float, float]  # (x, y, visibility), in pixels
UNLABELLED: Keypoint = (0, 0, 0)


class StatedObject(NamedTuple):
    """What an annotation says, in the pixels of an image of the size `frame`. None is what it does not say.

    A difficult object is a crowd too. `xywh` is COCO's own bbox, which `box` does not give back to the last digit.
    """

    frame: Size | None
    box: Box | None
    segmentation: Segmentation = NO_SEGMENTATION
    area: float | None = None
    is_crowd: bool = False
    keypoints: list[Keypoint] | None = None
    is_difficult: bool = False
    xywh: list[float] | None = None


class Annotation(Protocol):
    """One object, still in its format's own form. That is compact, and some forms need the image's size.

    `str` of it says where to find it, as in "annotation 8812" or "line 3 of a.txt".
    """

    @property
    def category(self) -> str:
        """The key of its category."""

    def quote_category(self) -> str:
        """Returns its category as the file has it, as in "category_id 7"."""

    def quote_box(self) -> str:
        """Returns its box as the file has it, as in "the bbox [1, 2, 3, 4]"."""

    def read(self, size: Size | None, wants_mask: bool, remarks: Remarks) -> StatedObject:
        """Raises Invalid if it is unusable. Unless `wants_mask`, it may skip a segmentation that it can spare."""


class Item(msgspec.Struct):
    """One image with all that refers to it.

    `candidates` are the names under which its file may lie, unless `embedded` gives its bytes. `categories` holds
    the class of each annotation, once the labels are decided.
    """

    id: int | str
    name: str
    stated: StatedSize = (None, None)
    candidates: list[str] = []
    annotations: list[Annotation] = []
    categories: list[Category] = []
    captions: list[str] = []
    embedded: Callable[[], bytes] | None = None

    @property
    def size(self) -> Size | None:
        height, width = self.stated
        return (height, width) if height and width else None

    def __str__(self) -> str:
        return f"image {self.id}, {self.name}"


@dataclass(frozen=True, kw_only=True)
class AnnotationSet:
    """What a format's reader returns.

    Attributes:
        items: The usable images, in the order of the records.
        images: The folder that the items' names start from, or None if the images are not at hand.
        categories: By key, with their annotations counted. Their `label` is 0 unless the format decides it.
        listed_images: How many images the files have, usable or not.
        listed_objects: How many objects they have, usable or not.
        size_source: What states an image's size, as in "the JSON", or None if the format has no sizes.
        check_boxes: Reports what shows only across many boxes, given the kept items and their true sizes.
    """

    format: Format
    items: list[Item]
    images: Path | None
    categories: dict[str, Category]
    listed_images: int
    listed_objects: int
    size_source: str | None
    has_masks: bool = False
    keypoints: Keypoints | None = None
    check_boxes: Callable[[Sequence[tuple[Item, Size | None]], Report], None] | None = None

"""The true objects that predictions are scored against."""

import abc
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfinput.detection.scoring.predictions import Detections
from tfinput.ingest.images.masks import Rle
from tfinput.ingest.model.annotations import Keypoint
from tfinput.ingest.model.values import Box, Size


class TrueObject(NamedTuple):
    """In the original pixels. `box` is (x1, y1, x2, y2) within the image, and `xywh` is the box that is scored."""

    label: int
    box: Box
    xywh: list[float]
    area: float
    is_crowd: bool
    is_difficult: bool
    mask: Rle | None
    keypoints: Sequence[Keypoint] | None


class TrueImage(NamedTuple):
    """An image as its data set knows it.

    Attributes:
        id, name: Its own id, and its file's name.
        size: The (height, width), if that is stated.
        category_ids: The data set's own id for each label.
        is_coco: Whether its id alone finds it in a COCO file.
        keeps_edges: Whether boxes are scored as given, as by pycocotools, and not clipped, as they are trained.
    """

    id: int | str
    name: str
    size: Size | None
    category_ids: Mapping[int, int | str]
    is_coco: bool
    keeps_edges: bool

    def __str__(self) -> str:
        return f"image {self.id}, {self.name}"


class ScoredImage(NamedTuple):
    """An image's true objects, and its detections unless the predictions have no row for it."""

    size: Size | None
    objects: list[TrueObject]
    found: Detections | None


class Truth(abc.ABC):
    """A set of images and their objects.

    Attributes:
        origin: What messages call it.
        images: By source id.
        names: By label. Sums over the classes agree with pycocotools' to the last digit only in this order.
        num_keypoints: How many each object has, or 0.
        unknown_id_remedy: What to do about a prediction for another image.
    """

    origin: str
    images: dict[int, TrueImage]
    names: dict[int, str]
    has_objects: bool
    has_masks: bool
    num_keypoints: int
    unknown_id_remedy: str

    def scored(self, found: Mapping[int, Detections]) -> list[ScoredImage]:
        """Returns every image beside its detections, which are given by source id."""
        # pycocotools breaks ties between scores by the order of the image ids.
        order = sorted(
            self.images, key=lambda key: (isinstance(self.images[key].id, str), self.images[key].id)
        )
        return self._scored(order, found)

    @abc.abstractmethod
    def _scored(self, source_ids: list[int], found: Mapping[int, Detections]) -> list[ScoredImage]: ...

    @abc.abstractmethod
    def check_labels(self, images: Sequence[ScoredImage]) -> str | None:
        """Raises unless the predicted labels can be told. Returns a warning if some are of no class."""


def as_xywh(box: Box) -> list[float]:
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]

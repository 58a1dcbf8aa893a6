"""Reads batches of predictions into what scoring keeps of each image."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from tfinput.detection.config import LayoutName
from tfinput.detection.serving.outputs import read_outputs
from tfinput.detection.serving.postprocess import ImageDetections, detections_of
from tfinput.errors import ConfigError
from tfinput.ingest.images.masks import Rle
from tfinput.ingest.model.values import Size

Predictions = Mapping[str, object] | Iterable[Mapping[str, object]]

# The label of every object and detection when classes do not count.
ANY_CLASS = 1


class Detections(NamedTuple):
    """One image's N detections.

    Attributes:
        boxes: [N, 4] (x1, y1, x2, y2) in the original pixels. They may pass the edge.
        given_boxes: [N, 4], in the pixels of the model's input.
        swapped_boxes: What `boxes` would be if the model had meant x for y.
        keypoints: [N, K, 3] (x, y, confidence) in the original pixels, if the model gives any.
    """

    source_id: int
    size: Size
    boxes: np.ndarray
    labels: list[int]
    scores: list[float]
    masks: list[Rle] | None
    given_boxes: np.ndarray
    swapped_boxes: np.ndarray
    keypoints: np.ndarray | None

    def clipped(self) -> "Detections":
        return self._replace(boxes=np.clip(self.boxes, 0, self.size[::-1] * 2))


def read_predictions(
    predictions: Predictions, layout: LayoutName, mask_border: int, *, class_agnostic: bool
) -> Iterator[Detections]:
    """Yields the detections of each row that is not padding."""
    for batch in [predictions] if isinstance(predictions, Mapping) else predictions:
        if not isinstance(batch, Mapping):
            raise ConfigError(f"predictions must be a dict or dicts, and one is a {type(batch).__name__}.")
        arrays = read_outputs(batch, layout, spared=("detection_classes", "labels") if class_agnostic else ())
        if not np.issubdtype(arrays["source_ids"].dtype, np.integer):
            raise ConfigError(
                f"source_ids is {arrays['source_ids'].dtype}. Keep it int64, since a float loses digits."
            )
        for found in detections_of(arrays, mask_border):
            yield _kept(found, class_agnostic)


def _kept(found: ImageDetections, class_agnostic: bool) -> Detections:
    assert found.source_id is not None
    count = len(found.labels)
    return Detections(
        found.source_id,
        found.size,
        found.whole_boxes,
        labels=[ANY_CLASS] * count if class_agnostic else found.labels.tolist(),
        scores=found.scores.tolist(),
        masks=[coco_mask.encode(found.mask(index)) for index in range(count)] if found.mask else None,
        given_boxes=found.given_boxes,
        swapped_boxes=found._replace(given_boxes=found.given_boxes[:, [1, 0, 3, 2]]).boxes,
        keypoints=found.keypoints,
    )

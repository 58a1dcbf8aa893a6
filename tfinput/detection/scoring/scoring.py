"""Scores detections with pycocotools, against the objects as the converter reads them.

pycocotools gets fresh ids throughout: it mishandles string ids, repeated ones, and an annotation id of 0.
"""

import contextlib
import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tfinput.detection.scoring.box_checks import swap_doubt
from tfinput.detection.scoring.keypoints import sigmas_for
from tfinput.detection.scoring.predictions import ANY_CLASS, Detections
from tfinput.errors import DataError
from tfinput.ingest.dataset import Dataset
from tfinput.ingest.images import masks
from tfinput.ingest.images.pictures import PictureOptions, read_picture
from tfinput.ingest.model.annotations import UNLABELLED, Item
from tfinput.ingest.model.values import Box, Size
from tfinput.ingest.objects import MaskPolicy, read_object
from tfinput.ingest.report import Invalid

_METRICS = (
    *("AP", "AP50", "AP75", "APs", "APm", "APl"),
    *("ARmax1", "ARmax10", "ARmax100", "ARs", "ARm", "ARl"),
)
_KEYPOINT_METRICS = tuple(f"{kind}{part}" for kind in ("AP", "AR") for part in ("", "50", "75", "m", "l"))
_Entry = dict[str, Any]


def score(
    dataset: Dataset,
    found: Mapping[int | str, Detections],
    class_agnostic: bool,
    keypoint_sigmas: Sequence[float] | None,
) -> dict[str, float]:
    """Returns the box metrics, and those of masks and keypoints if there are any. `found` is by image id."""
    with_masks = any(detections.masks is not None for detections in found.values())
    if with_masks and not dataset.has_masks:
        raise DataError(f"{dataset.path} has no masks to score detection_masks against. Leave that key out.")
    point_counts = {each.keypoints.shape[1] for each in found.values() if each.keypoints is not None}
    sigmas = sigmas_for(dataset, point_counts, keypoint_sigmas) if point_counts else None
    policy = MaskPolicy(kept=with_masks, required=False, drawn=True)

    images, truth, guesses, compared = [], [], [], []
    # pycocotools breaks ties between scores by the order of the image ids.
    for number, item in enumerate(
        sorted(dataset.items, key=lambda item: (isinstance(item.id, str), item.id))
    ):
        detections = found.get(item.id)
        size = detections.size if detections else item.size or _size_on_disk(dataset, item)
        # An image of unknown size has no detections, so its masks are never compared.
        height, width = size or (1, 1)
        images.append({"id": number, "height": height, "width": width})
        boxes = []
        for annotation, category in zip(item.annotations, item.categories, strict=True):
            if each := read_object(annotation, category, str(item), size, policy, dataset.report):
                mask = each.mask or (masks.draw_box(each.box, height, width) if with_masks else None)
                entry = _entry(number, ANY_CLASS if class_agnostic else category.label, each.box, mask)
                if sigmas is not None:
                    points = np.array(each.keypoints or [UNLABELLED] * len(sigmas))
                    entry |= {"keypoints": points.ravel(), "num_keypoints": np.count_nonzero(points[:, 2])}
                boxes.append(each.box)
                truth.append(entry | {"area": each.area, "iscrowd": each.is_crowd, "has_mask": each.has_mask})
        if detections:
            guesses += _guesses(number, detections)
            compared.append((detections, boxes))
    if doubt := swap_doubt(compared):
        warnings.warn(f"{dataset.path}: {doubt}", stacklevel=3)

    labels = [ANY_CLASS] if class_agnostic else [category.label for category in dataset.labels.classes]
    metrics = _evaluate(images, labels, truth, guesses, "bbox")
    if sigmas is not None:
        poses = _evaluate(images, labels, truth, _poses(guesses), "keypoints", sigmas)
        metrics |= {f"keypoint_{name}": value for name, value in poses.items()}
    if with_masks:
        if lacking := sum(not entry["has_mask"] for entry in truth):
            message = f"{dataset.path}: {lacking:,} objects have no mask, so mask AP ignores their boxes."
            warnings.warn(message, stacklevel=3)
        truth = [entry | {"iscrowd": entry["iscrowd"] or not entry["has_mask"]} for entry in truth]
        guesses = [entry | {"area": float(coco_mask.area(entry["segmentation"]))} for entry in guesses]
        metrics |= {f"mask_{k}": v for k, v in _evaluate(images, labels, truth, guesses, "segm").items()}
    return metrics


def _size_on_disk(dataset: Dataset, item: Item) -> Size | None:
    """YOLO's objects have an area only once their image has a size."""
    if dataset.source.size_source or dataset.source.images is None:
        return None
    options = PictureOptions(dataset.source.exif, max_side=None, value_range=None, size_source=None)
    with contextlib.suppress(Invalid):
        return read_picture(dataset.source.images / item.name, item.stated, options, encode=False).size
    return None


def _guesses(image: int, detections: Detections) -> list[_Entry]:
    entries = []
    for index, box in enumerate(detections.boxes.tolist()):
        entry = _entry(
            image, detections.labels[index], box, detections.masks[index] if detections.masks else None
        )
        if detections.keypoints is not None:
            entry["keypoints"] = detections.keypoints[index].ravel()
        area = entry["bbox"][2] * entry["bbox"][3]
        entries.append(entry | {"area": area, "iscrowd": False, "score": detections.scores[index]})
    return entries


def _poses(guesses: list[_Entry]) -> list[_Entry]:
    """Leaves out the detections whose every confidence is 0. An area is that of the points, as in `COCO.loadRes`."""
    return [
        entry | {"area": np.ptp(entry["keypoints"][0::3]) * np.ptp(entry["keypoints"][1::3])}
        for entry in guesses
        if entry["keypoints"][2::3].any()
    ]


def _entry(image: int, label: int, box: Box, mask: masks.Rle | None) -> _Entry:
    bbox = [box[0], box[1], box[2] - box[0], box[3] - box[1]]
    return {"image_id": image, "category_id": label, "bbox": bbox, "segmentation": mask}


def _evaluate(
    images: list[_Entry],
    labels: list[int],
    truth: list[_Entry],
    guesses: list[_Entry],
    kind: str,
    sigmas: np.ndarray | None = None,
) -> dict[str, float]:
    def index(entries: list[_Entry]) -> COCO:
        coco = COCO()
        coco.dataset = {
            "images": images,
            "categories": [{"id": label} for label in labels],
            "annotations": [entry | {"id": number} for number, entry in enumerate(entries, 1)],
        }
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(index(truth), index(guesses), kind)
        if sigmas is not None:
            evaluation.params.kpt_oks_sigmas = sigmas
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return dict(
        zip(_METRICS if sigmas is None else _KEYPOINT_METRICS, evaluation.stats.tolist(), strict=True)
    )

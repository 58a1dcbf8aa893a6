"""Scores detections against the objects as the converter reads them."""

import contextlib
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.cocoeval import Params

from tfinput.detection.scoring.metrics import USUAL_LIMITS, Entry, Kind, evaluate
from tfinput.detection.scoring.predictions import ANY_CLASS, Detections
from tfinput.errors import ConfigError, DataError
from tfinput.ingest.dataset import Dataset
from tfinput.ingest.images import masks
from tfinput.ingest.images.pictures import PictureOptions, read_picture
from tfinput.ingest.model.annotations import UNLABELLED, Item
from tfinput.ingest.model.values import Box, Size, natural_order
from tfinput.ingest.objects import Instance, MaskPolicy, read_objects
from tfinput.ingest.report import Invalid


class ScoredImage(NamedTuple):
    """An image's true objects, and its detections unless the predictions have no row for it."""

    size: Size | None
    objects: list[Instance]
    found: Detections | None


def read_truth(dataset: Dataset, found: Mapping[int | str, Detections]) -> list[ScoredImage]:
    """Reads every image's objects, and adds their faults to `dataset.report`. `found` is by image id."""
    policy = MaskPolicy(kept=any(row.masks is not None for row in found.values()), required=False, drawn=True)
    # pycocotools breaks ties between scores by the order of the image ids.
    items = sorted(dataset.items, key=lambda item: (isinstance(item.id, str), item.id))
    images = []
    for item in items:
        row = found.get(item.id)
        size = row.size if row else item.size or _size_on_disk(dataset, item)
        images.append(ScoredImage(size, read_objects(item, size, policy, dataset.report), row))
    dataset.check_boxes([(item, image.size) for item, image in zip(items, images, strict=True)])
    return images


def score(
    dataset: Dataset,
    images: list[ScoredImage],
    *,
    class_agnostic: bool,
    max_detections: int | None,
    keypoint_sigmas: Sequence[float] | None,
) -> dict[str, float]:
    """Returns the box metrics, and those of masks and keypoints if there are any."""
    rows = [image.found for image in images if image.found]
    with_masks = any(row.masks is not None for row in rows)
    if with_masks and not dataset.has_masks:
        raise DataError(f"{dataset.path} has no masks to score detection_masks against. Leave that key out.")
    point_counts = {row.keypoints.shape[1] for row in rows if row.keypoints is not None}
    sigmas = _sigmas(dataset, point_counts, keypoint_sigmas) if point_counts else None
    # Sums over the classes agree with pycocotools' to the last digit only in the order of the file's ids.
    classes = sorted(dataset.labels.classes, key=lambda category: natural_order(str(category.id)))
    ids = {category.label: ANY_CLASS if class_agnostic else id_ for id_, category in enumerate(classes, 1)}

    listed, truth, guesses = [], [], []
    for number, (size, objects, found) in enumerate(images):
        # An image of unknown size has no detections, so its masks are never compared.
        height, width = size or (1, 1)
        listed.append({"id": number, "height": height, "width": width})
        for each in objects:
            entry = _true_entry(each, keeps_edges(dataset), 0 if sigmas is None else len(sigmas))
            mask = each.mask or (masks.draw_box(each.box, height, width) if with_masks else None)
            truth.append(
                entry | {"image_id": number, "category_id": ids[each.category.label], "segmentation": mask}
            )
        for label, entry in entries(found) if found else []:
            if id_ := ANY_CLASS if class_agnostic else ids.get(label):
                area = entry["bbox"][2] * entry["bbox"][3]
                guesses.append(entry | {"image_id": number, "category_id": id_, "area": area})
    if truth and all(entry["iscrowd"] for entry in truth):
        raise DataError(
            f"All {len(truth):,} objects of {dataset.path} are crowds or difficult, and those are not scored. "
            "Set iscrowd to 0 for those that are single objects."
        )

    def metrics_of(kind: Kind, truth: list[Entry], guesses: list[Entry]) -> dict[str, float]:
        counted = Counter(
            each["image_id"]
            for each in truth
            if not each["iscrowd"] and (kind != "keypoints" or each["num_keypoints"])
        )
        limit = max_detections or max([USUAL_LIMITS[kind], *counted.values()])
        return evaluate(listed, truth, guesses, kind, limit, sigmas)

    metrics = metrics_of("bbox", truth, guesses)
    if sigmas is not None:
        of_poses = metrics_of("keypoints", truth, _poses(guesses))
        metrics |= {f"keypoint_{name}": value for name, value in of_poses.items()}
    if with_masks:
        if lacking := sum(not entry["has_mask"] for entry in truth):
            message = f"{dataset.path}: {lacking:,} objects have no mask, so mask AP ignores their boxes."
            warnings.warn(message, stacklevel=3)
        truth = [
            entry if entry["has_mask"] else entry | {"iscrowd": True, "difficult": False} for entry in truth
        ]
        guesses = [entry | {"area": float(coco_mask.area(entry["segmentation"]))} for entry in guesses]
        metrics |= {f"mask_{name}": value for name, value in metrics_of("segm", truth, guesses).items()}
    return metrics


def keeps_edges(dataset: Dataset) -> bool:
    """Whether boxes are scored as given, as by pycocotools, and not clipped to the image, as they are trained."""
    return dataset.source.format == "coco"


def as_xywh(box: Box) -> list[float]:
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def _true_entry(each: Instance, is_whole: bool, num_keypoints: int) -> Entry:
    stated = each.stated
    entry = {
        "bbox": (stated.xywh or as_xywh(stated.box or each.box)) if is_whole else as_xywh(each.box),
        "area": each.area,
        "iscrowd": stated.is_crowd,
        "difficult": stated.is_difficult,
        "has_mask": each.has_mask,
    }
    if num_keypoints:
        given = stated.keypoints if is_whole and each.keypoints else each.keypoints
        points = np.array(given or [UNLABELLED] * num_keypoints)
        entry |= {"keypoints": points.ravel(), "num_keypoints": np.count_nonzero(points[:, 2])}
    return entry


def _sigmas(dataset: Dataset, predicted: set[int], given: Sequence[float] | None) -> np.ndarray:
    """Returns OKS's [K] constants. `predicted` holds each K that the predictions have."""
    if dataset.source.keypoints is None:
        raise DataError(
            f"{dataset.path} has no keypoints to score detection_keypoints against. Leave that key out."
        )
    count, of_people = len(dataset.source.keypoints.names), Params("keypoints").kpt_oks_sigmas
    if predicted != {count}:
        raise DataError(
            f"{dataset.path} has {count} keypoints an object, and detection_keypoints has {max(predicted - {count})}."
        )
    if given is None:
        return of_people if count == len(of_people) else np.full(count, of_people.mean())
    if np.shape(given) != (count,) or not np.all(np.greater(given, 0)):
        raise ConfigError(f"keypoint_sigmas must be {count} positive numbers, not {given!r}.")
    return np.array(given, np.float64)


def _size_on_disk(dataset: Dataset, item: Item) -> Size | None:
    """YOLO's objects have an area only once their image has a size."""
    if dataset.source.size_source or dataset.source.images is None:
        return None
    options = PictureOptions(dataset.options.exif, max_side=None, value_range=None, size_source=None)
    with contextlib.suppress(Invalid):
        return read_picture(dataset.source.images / item.name, item.stated, options, encode=False).size
    return None


def entries(found: Detections) -> Iterator[tuple[int, Entry]]:
    """Yields each detection's label, and the rest of it as in a COCO results list."""
    for index, box in enumerate(found.boxes.tolist()):
        entry: Entry = {"bbox": as_xywh(box), "score": found.scores[index]}
        if found.masks:
            entry["segmentation"] = {
                "size": list(found.size),
                "counts": found.masks[index]["counts"].decode(),
            }
        if found.keypoints is not None:
            entry["keypoints"] = found.keypoints[index].ravel().tolist()
        yield found.labels[index], entry


def _poses(guesses: list[Entry]) -> list[Entry]:
    """Leaves out the detections whose every confidence is 0. An area is that of the points, as in `COCO.loadRes`."""
    return [
        entry | {"area": np.ptp(entry["keypoints"][0::3]) * np.ptp(entry["keypoints"][1::3])}
        for entry in guesses
        if any(entry["keypoints"][2::3])
    ]

"""Scores detections against the true objects, wherever those come from."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask
from pycocotools.cocoeval import Params

from tfinput.classes import told_apart
from tfinput.detection.scoring.metrics import USUAL_LIMITS, Entry, Kind, evaluate
from tfinput.detection.scoring.predictions import ANY_CLASS, Detections
from tfinput.detection.scoring.truth import ScoredImage, TrueObject, Truth, as_xywh
from tfinput.errors import ConfigError, DataError
from tfinput.ingest.images import masks
from tfinput.ingest.model.annotations import UNLABELLED

# What a class with no objects scores, as does a size with none.
_UNSCORED = {"AP": -1.0, "AP50": -1.0}


def score(
    data: Truth,
    images: list[ScoredImage],
    *,
    class_agnostic: bool,
    max_detections: int | None,
    keypoint_sigmas: Sequence[float] | None,
) -> dict[str, Any]:
    """Returns the box metrics, those of masks and keypoints if there are any, and then `per_class`."""
    rows = [image.found for image in images if image.found]
    with_masks = any(row.masks is not None for row in rows)
    if with_masks and not data.has_masks:
        raise DataError(f"{data.origin} has no masks to score detection_masks against. Leave that key out.")
    point_counts = {row.keypoints.shape[1] for row in rows if row.keypoints is not None}
    sigmas = _sigmas(data, point_counts, keypoint_sigmas) if point_counts else None
    ids = {label: ANY_CLASS if class_agnostic else id_ for id_, label in enumerate(data.names, 1)}

    listed, truth, guesses = [], [], []
    for number, (size, objects, found) in enumerate(images):
        # An image of unknown size has no detections, so its masks are never compared.
        height, width = size or (1, 1)
        listed.append({"id": number, "height": height, "width": width})
        for each in objects:
            entry = _true_entry(each, 0 if sigmas is None else len(sigmas))
            mask = each.mask or (masks.draw_box(each.box, height, width) if with_masks else None)
            truth.append(entry | {"image_id": number, "category_id": ids[each.label], "segmentation": mask})
        for label, entry in entries(found) if found else []:
            if id_ := ANY_CLASS if class_agnostic else ids.get(label):
                area = entry["bbox"][2] * entry["bbox"][3]
                guesses.append(entry | {"image_id": number, "category_id": id_, "area": area})
    if truth and all(entry["iscrowd"] for entry in truth):
        raise DataError(
            f"All {len(truth):,} objects of {data.origin} are crowds or difficult, and those are not scored. "
            "Set iscrowd to 0 for those that are single objects."
        )

    names = (
        {ANY_CLASS: "object"}
        if class_agnostic
        else {ids[label]: name for label, name in told_apart(data.names)}
    )
    counts = Counter(entry["category_id"] for entry in truth if not entry["iscrowd"])
    per_class: dict[str, dict[str, float]] = {name: {"objects": counts[id_]} for id_, name in names.items()}
    metrics: dict[str, float] = {}

    def add(prefix: str, kind: Kind, truth: list[Entry], guesses: list[Entry]) -> None:
        counted = Counter(
            each["image_id"]
            for each in truth
            if not each["iscrowd"] and (kind != "keypoints" or each["num_keypoints"])
        )
        limit = max_detections or max([USUAL_LIMITS[kind], *counted.values()])
        overall, by_id = evaluate(listed, truth, guesses, kind, limit, sigmas)
        metrics.update({prefix + key: value for key, value in overall.items()})
        for id_, name in names.items():
            per_class[name].update({prefix + key: value for key, value in by_id.get(id_, _UNSCORED).items()})

    add("", "bbox", truth, guesses)
    if sigmas is not None:
        add("keypoint_", "keypoints", truth, _poses(guesses))
    if with_masks:
        if lacking := sum(not entry["has_mask"] for entry in truth):
            message = f"{data.origin}: {lacking:,} objects have no mask, so mask AP ignores their boxes."
            warnings.warn(message, stacklevel=3)
        truth = [
            entry if entry["has_mask"] else entry | {"iscrowd": True, "difficult": False} for entry in truth
        ]
        guesses = [entry | {"area": float(coco_mask.area(entry["segmentation"]))} for entry in guesses]
        add("mask_", "segm", truth, guesses)
    return {**metrics, "per_class": per_class}


def _true_entry(each: TrueObject, num_keypoints: int) -> Entry:
    entry = {
        "bbox": each.xywh,
        "area": each.area,
        "iscrowd": each.is_crowd,
        "difficult": each.is_difficult,
        "has_mask": each.mask is not None,
    }
    if num_keypoints:
        points = np.array(each.keypoints or [UNLABELLED] * num_keypoints)
        entry |= {"keypoints": points.ravel(), "num_keypoints": np.count_nonzero(points[:, 2])}
    return entry


def _sigmas(data: Truth, predicted: set[int], given: Sequence[float] | None) -> np.ndarray:
    """Returns OKS's [K] constants. `predicted` holds each K that the predictions have."""
    if not data.num_keypoints:
        raise DataError(
            f"{data.origin} has no keypoints to score detection_keypoints against. Leave that key out."
        )
    count, of_people = data.num_keypoints, Params("keypoints").kpt_oks_sigmas
    if predicted != {count}:
        raise DataError(
            f"{data.origin} has {count} keypoints an object, and detection_keypoints has {max(predicted - {count})}."
        )
    if given is None:
        return of_people if count == len(of_people) else np.full(count, of_people.mean())
    if np.shape(given) != (count,) or not np.all(np.greater(given, 0)):
        raise ConfigError(f"keypoint_sigmas must be {count} positive numbers, not {given!r}.")
    return np.array(given, np.float64)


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

"""Reads `detection_keypoints`, which every layout gives alike, and says how strictly each point is judged."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from pycocotools.cocoeval import Params

from tfinput.detection.serving.outputs import Arrays
from tfinput.errors import ConfigError, DataError
from tfinput.ingest.dataset import Dataset

KEY = "detection_keypoints"


def keypoints_by_image(batch: Mapping[str, Any], arrays: Arrays) -> Iterator[np.ndarray | None]:
    """Yields [n, K, 3], (y, x, confidence) in the input's pixels, for the images and detections of `detections_of`."""
    batch_size, count = arrays["detection_scores"].shape
    valid = np.flatnonzero(arrays.get("valid", np.ones(batch_size)))
    if (given := batch.get(KEY)) is None:
        yield from [None] * len(valid)
        return
    # PyTorch's tensors may have a gradient, or be on a GPU.
    points = np.array(given.tolist() if hasattr(given, "detach") else given, np.float64)
    points = points[None] if points.ndim == 3 else points
    if points.ndim != 4 or points.shape[:2] != (batch_size, count) or points.shape[3] not in (2, 3):
        raise ConfigError(
            f"{KEY} has the shape {list(points.shape)}, and must have [{batch_size}, {count}, K, 2 or 3]."
        )
    if points.shape[3] == 2:
        points = np.concatenate([points, np.ones_like(points[..., :1])], axis=3)
    padding = np.arange(count) >= arrays.get("num_detections", np.full(batch_size, count))[:, None]
    padding |= arrays.get("detection_classes", np.ones_like(padding)) <= 0
    for row in valid:
        if not np.isfinite(kept := points[row, ~padding[row]]).all():
            raise DataError(
                f"The prediction for source id {arrays['source_ids'][row]} has a keypoint that is not finite."
            )
        yield kept


def sigmas_for(dataset: Dataset, predicted: set[int], given: Sequence[float] | None) -> np.ndarray:
    """Returns OKS's [K] constants. `predicted` holds each K that the predictions have."""
    if dataset.source.keypoints is None:
        raise DataError(f"{dataset.path} has no keypoints to score {KEY} against. Leave that key out.")
    count, of_people = len(dataset.source.keypoints.names), Params("keypoints").kpt_oks_sigmas
    if predicted != {count}:
        raise DataError(
            f"{dataset.path} has {count} keypoints an object, and {KEY} has {max(predicted - {count})}."
        )
    if given is not None:
        if np.shape(given) != (count,) or not np.all(np.greater(given, 0)):
            raise ConfigError(f"keypoint_sigmas must be {count} positive numbers, not {given!r}.")
        return np.array(given, np.float64)
    if count == len(of_people):
        return of_people
    warnings.warn(
        f"COCO's sigmas are for its 17 keypoints, so each of these {count} gets their mean. Pass keypoint_sigmas= "
        "to choose.",
        stacklevel=4,
    )
    return np.full(count, of_people.mean())

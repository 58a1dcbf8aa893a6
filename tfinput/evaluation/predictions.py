"""Reads a model's batched outputs, and maps them back to the pixels of the original images."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from tfinput.errors import ConfigError, DataError
from tfinput.ingest.images.masks import Rle
from tfinput.ingest.model.values import Size

Predictions = Mapping[str, Any] | Iterable[Mapping[str, Any]]

_SHAPES: dict[str, tuple[str | int, ...]] = {
    "detection_boxes": ("B", "N", 4),
    "detection_classes": ("B", "N"),
    "detection_scores": ("B", "N"),
    "source_ids": ("B",),
    "image_info": ("B", 5),
    "valid": ("B",),
    "num_detections": ("B",),
    "detection_masks": ("B", "N", "M", "M"),
}
_OPTIONAL = ("valid", "num_detections", "detection_masks")
_ROUNDING = 1e-3


class Detections(NamedTuple):
    """One image's N detections. `boxes` is [N, 4] (x1, y1, x2, y2) in the original pixels, within `size`."""

    source_id: int
    size: Size
    boxes: np.ndarray
    labels: list[int]
    scores: list[float]
    masks: list[Rle] | None


def read_predictions(predictions: Predictions, mask_border: int) -> Iterator[Detections]:
    """Yields the detections of each row that is not padding."""
    for batch in [predictions] if isinstance(predictions, Mapping) else predictions:
        arrays = _arrays(batch)
        for index in range(len(arrays["source_ids"])):
            row = {key: array[index] for key, array in arrays.items()}
            if row.get("valid", 1):
                yield _detections(row, mask_border)


def paste_mask(crop: np.ndarray, box: np.ndarray, size: Size) -> np.ndarray:
    """Returns the [H, W] mask, in column order, of [M, M] probabilities within an (x1, y1, x2, y2) box."""
    rows, row_weights = _resampling(box[1], box[3], size[0], len(crop))
    columns, column_weights = _resampling(box[0], box[2], size[1], len(crop))
    mask = np.zeros(size, np.uint8, order="F")
    mask[rows, columns] = row_weights @ crop @ column_weights.T > 0.5
    return mask


def _resampling(start: float, stop: float, length: int, samples: int) -> tuple[slice, np.ndarray]:
    """Returns the P pixels whose centres lie in a box's span, and their [P, samples] bilinear weights.

    This inverts `tf.image.crop_and_resize`, which samples the fraction f at pixel f x (length - 1).
    """
    first, last = (int(np.clip(np.ceil(edge - 0.5), 0, length)) for edge in (start, stop))
    fractions = np.arange(first, last) / max(length - 1, 1)
    positions = np.clip((fractions * length - start) / max(stop - start, 1e-9), 0, 1) * (samples - 1)
    return slice(first, last), np.maximum(1 - np.abs(positions[:, None] - np.arange(samples)), 0)


def _arrays(batch: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Returns the known keys in the shapes of `_SHAPES`."""
    if not isinstance(batch, Mapping):
        raise ConfigError(f"predictions must be a dict or dicts, and one is a {type(batch).__name__}.")
    if missing := [key for key in _SHAPES if key not in batch and key not in _OPTIONAL]:
        raise ConfigError(
            f"The predictions lack {', '.join(missing)}. Their keys are {list(batch)}. Pass source_ids and "
            "image_info through from the features, beside the model's detection_* outputs."
        )
    arrays = {key: np.asarray(batch[key]) for key in _SHAPES if key in batch}
    if arrays["detection_boxes"].ndim == 2:
        arrays = {key: array[None] for key, array in arrays.items()}

    lengths: dict[str | int, int] = {4: 4, 5: 5}
    for key, array in arrays.items():
        axes = _SHAPES[key]
        if array.ndim == len(axes) + 1 and array.shape[-1] == 1:
            arrays[key] = array = array[..., 0]
        found = zip(axes, array.shape, strict=False)
        if array.ndim != len(axes) or any(
            lengths.setdefault(axis, length) != length for axis, length in found
        ):
            expected = ", ".join(str(lengths.get(axis, axis)) for axis in axes)
            raise ConfigError(f"{key} has the shape {list(array.shape)}, and must have [{expected}].")
    if not np.issubdtype(arrays["source_ids"].dtype, np.integer):
        raise ConfigError(
            f"source_ids is {arrays['source_ids'].dtype}. Keep it int64, since a float loses digits."
        )
    return arrays


def _detections(row: dict[str, np.ndarray], mask_border: int) -> Detections:
    source_id = int(row["source_ids"])
    labels = row["detection_classes"].astype(np.float64)
    kept = (np.arange(len(labels)) < row.get("num_detections", len(labels))) & ~(labels <= 0)
    labels = labels[kept]
    boxes, scores = (row[key][kept].astype(np.float64) for key in ("detection_boxes", "detection_scores"))
    info = row["image_info"].astype(np.float64)
    for sound, fault in (
        (np.isfinite(boxes) & np.isfinite(scores[:, None]), "a box or a score that is not finite"),
        (np.isfinite(labels) & (labels == np.round(labels)), "a class that is not a whole number"),
        (np.isfinite(info) & (info > 0), f"the image_info {info.tolist()}"),
    ):
        if not sound.all():
            raise DataError(
                f"The prediction for source id {source_id} has {fault}. Check the model's outputs."
            )

    scaled_height, scaled_width, _, height, width = info
    size = round(height), round(width)
    boxes = boxes[:, [1, 0, 3, 2]] * ([width / scaled_width, height / scaled_height] * 2)
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2])
    masks = None
    if "detection_masks" in row:
        crops = _crops(row["detection_masks"][kept].astype(np.float64), mask_border, source_id)
        masks = [coco_mask.encode(paste_mask(*pair, size)) for pair in zip(crops, boxes, strict=True)]
    boxes = np.clip(boxes, 0, [width, height] * 2)
    return Detections(source_id, size, boxes, [int(label) for label in labels], scores.tolist(), masks)


def _crops(masks: np.ndarray, border: int, source_id: int) -> np.ndarray:
    side = masks.shape[-1]
    if not 0 <= 2 * border < side:
        raise ConfigError(
            f"mask_border is {border}. It must be 0 or more, and under half of the side, {side}."
        )
    if not np.all((masks >= -_ROUNDING) & (masks <= 1 + _ROUNDING)):
        raise DataError(
            f"The prediction for source id {source_id} has detection_masks outside 0..1. If they are logits, "
            "apply a sigmoid."
        )
    return masks[:, border : side - border, border : side - border]

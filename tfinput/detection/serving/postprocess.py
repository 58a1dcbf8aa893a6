"""Maps a model's detections from the pixels of its input to those of the source images."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tfinput.detection.serving.outputs import Arrays
from tfinput.errors import ConfigError, DataError

_ROUNDING = 1e-3


class ImageDetections(NamedTuple):
    """One image's N detections, without padding.

    Attributes:
        source_id: None if the features have none.
        size: The source's (height, width).
        given_boxes: [N, 4], as the model gave them: (y1, x1, y2, x2) in the pixels of its input.
        scale: [2], the (y, x) pixels of the source for one of the input.
        labels, scores: [N].
        mask: From a detection's index to its uint8 [height, width] mask, in column order. None without masks.
        keypoints: [N, K, 3] (x, y, confidence) in the source's pixels, or None.
    """

    source_id: int | None
    size: tuple[int, int]
    given_boxes: np.ndarray
    scale: np.ndarray
    labels: np.ndarray
    scores: np.ndarray
    mask: Callable[[int], np.ndarray] | None
    keypoints: np.ndarray | None

    @property
    def whole_boxes(self) -> np.ndarray:
        """[N, 4] (x1, y1, x2, y2) in the source's pixels. They may pass its edge."""
        return _in_source(self.given_boxes, self.scale)

    @property
    def boxes(self) -> np.ndarray:
        """[N, 4] (x1, y1, x2, y2) in the source's pixels, and within it."""
        return np.clip(self.whole_boxes, 0, self.size[::-1] * 2)

    def as_arrays(self) -> Arrays:
        found: Arrays = {
            "boxes": self.boxes.astype(np.float32),
            "labels": self.labels,
            "scores": self.scores.astype(np.float32),
        }
        if self.keypoints is not None:
            found["keypoints"] = self.keypoints.astype(np.float32)
        if self.mask:
            found["masks"] = np.zeros((len(self.labels), *self.size), bool)
            for index, full in enumerate(found["masks"]):
                full[:] = self.mask(index)
        return found


def detections_of(arrays: Arrays, mask_border: int) -> Iterator[ImageDetections]:
    """Takes what `read_outputs` gives, and yields the detections of each row that is not padding."""
    for index in range(len(arrays["image_info"])):
        row = {key: array[index] for key, array in arrays.items()}
        if row.get("valid", 1):
            name = f"source id {row['source_ids']}" if "source_ids" in row else f"row {index}"
            yield _of_row(row, mask_border, f"The prediction for {name}")


def _of_row(row: Arrays, mask_border: int, name: str) -> ImageDetections:
    labels = row.get("detection_classes", np.ones(len(row["detection_scores"]))).astype(np.float64)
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
            raise DataError(f"{name} has {fault}. Check the model's outputs.")

    size, scale = (round(info[3]), round(info[4])), info[3:] / info[:2]
    mask: Callable[[int], np.ndarray] | None = None
    if "detection_masks" in row:
        crops = _crops(row["detection_masks"][kept].astype(np.float64), mask_border, name)
        spans = _in_source(row["mask_boxes"][kept] if "mask_boxes" in row else boxes, scale)
        mask = lambda index: _paste_crop(crops[index], spans[index], size)  # noqa: E731
    elif "input_masks" in row:
        logits = row["input_masks"][kept].astype(np.float32)
        rows, columns = map(_enlarging, logits.shape[1:], row["input_size"] * scale, size)
        mask = lambda index: np.asfortranarray(rows @ logits[index] @ columns.T > 0, np.uint8)  # noqa: E731
    source_id = int(row["source_ids"]) if "source_ids" in row else None
    points = (
        _keypoints(row["detection_keypoints"][kept], scale, name) if "detection_keypoints" in row else None
    )
    return ImageDetections(source_id, size, boxes, scale, labels.astype(np.int64), scores, mask, points)


def _keypoints(given: np.ndarray, scale: np.ndarray, name: str) -> np.ndarray:
    """Turns (y, x) of the input, and perhaps a confidence, into (x, y, confidence) of the source."""
    points = np.ones((*given.shape[:2], 3))
    points[..., : given.shape[2]] = given
    if not np.isfinite(points).all():
        raise DataError(f"{name} has a keypoint that is not finite. Check the model's outputs.")
    return (points * [*scale, 1])[..., [1, 0, 2]]


def _in_source(boxes: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Turns (y1, x1, y2, x2) of the input into (x1, y1, x2, y2) of the source. An inverted box becomes empty."""
    low, high = ((corner * scale)[:, ::-1] for corner in (boxes[:, :2], boxes[:, 2:]))
    return np.concatenate([low, np.maximum(low, high)], axis=1)


def _crops(masks: np.ndarray, border: int, name: str) -> np.ndarray:
    side = masks.shape[-1]
    if not 0 <= 2 * border < side:
        raise ConfigError(
            f"mask_border is {border}. It must be 0 or more, and under half of the side, {side}."
        )
    if not np.all((masks >= -_ROUNDING) & (masks <= 1 + _ROUNDING)):
        raise DataError(f"{name} has detection_masks outside 0..1. If they are logits, apply a sigmoid.")
    return masks[:, border : side - border, border : side - border]


def _paste_crop(crop: np.ndarray, box: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Returns the [H, W] mask, in column order, of [M, M] probabilities within an (x1, y1, x2, y2) box."""
    rows, row_weights = _uncropping(box[1], box[3], size[0], len(crop))
    columns, column_weights = _uncropping(box[0], box[2], size[1], len(crop))
    mask = np.zeros(size, np.uint8, order="F")
    mask[rows, columns] = row_weights @ crop @ column_weights.T > 0.5
    return mask


def _uncropping(start: float, stop: float, length: int, samples: int) -> tuple[slice, np.ndarray]:
    """Returns the P pixels whose centres lie in a box's span, and their [P, samples] bilinear weights.

    This inverts `tf.image.crop_and_resize`, which samples the fraction f at pixel f x (length - 1).
    """
    first, last = (int(np.clip(np.ceil(edge - 0.5), 0, length)) for edge in (start, stop))
    fractions = np.arange(first, last) / max(length - 1, 1)
    positions = (fractions * length - start) / max(stop - start, 1e-9) * (samples - 1)
    return slice(first, last), _bilinear_weights(positions, samples)


def _enlarging(samples: int, span: float, length: int) -> np.ndarray:
    """Returns the [length, samples] weights of the first `length` pixels, where the samples' cells cover `span`."""
    return _bilinear_weights((np.arange(length) + 0.5) * samples / span - 0.5, samples)


def _bilinear_weights(positions: np.ndarray, samples: int) -> np.ndarray:
    return np.maximum(1 - np.abs(np.clip(positions, 0, samples - 1)[:, None] - np.arange(samples)), 0)

"""A model's outputs back to label maps at the size of their photos."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfinput.errors import ConfigError
from tfinput.tensors import as_array

# The most floats that one step of resizing makes, so that a large photo with many classes needs little memory.
_FLOATS_AT_ONCE = 1 << 24
_TAKES = 'A prediction is a batch\'s features, with "logits" [B, h, w, C] or "labels" [B, H, W]'


def label_maps(prediction: Mapping[str, Any], size: tuple[int, int]) -> Iterator[tuple[int, np.ndarray]]:
    """Yields the row and the int32 [height, width] map of each image that is not filler. `size` is `image_size`."""
    key = "logits" if "logits" in prediction else "labels"
    for needed in (key, "image_info"):
        if needed not in prediction:
            raise ConfigError(
                f"{_TAKES}. This one has no {needed!r}, only {', '.join(map(str, prediction))}."
            )
    outputs, infos = as_array(prediction[key]), as_array(prediction["image_info"])
    _check(key, outputs, infos, size)
    valid = as_array(prediction.get("valid", np.ones(len(infos))))
    for row in np.flatnonzero(valid).tolist():
        shown_height, shown_width, _, height, width = infos[row].round().astype(int).tolist()
        restore = _of_logits if key == "logits" else _of_labels
        yield row, restore(outputs[row], size, (shown_height, shown_width), (height, width))


def _check(key: str, outputs: np.ndarray, infos: np.ndarray, size: tuple[int, int]) -> None:
    found = f"{_TAKES}. Its {key} are {outputs.dtype} {list(outputs.shape)}"
    if outputs.ndim != (4 if key == "logits" else 3) or infos.shape != (len(outputs), 5):
        raise ConfigError(f"{found}, and its image_info is {list(infos.shape)}.")
    # A model may round each side of a smaller output.
    if abs(outputs.shape[1] * size[1] - outputs.shape[2] * size[0]) > 2 * max(size):
        raise ConfigError(
            f"{found}, which is not the shape of image_size, {list(size)}. Put the classes last."
        )
    if key == "logits" and outputs.shape[3] < 2:
        raise ConfigError(f'{found}. For one sigmoid output, pass "labels": logits[..., 0] > 0.')
    if key == "labels" and outputs.dtype.kind not in "iub" and np.any(outputs % 1):
        raise ConfigError(f"{found}, and not all are whole numbers.")


def _of_logits(
    logits: np.ndarray, size: tuple[int, int], shown: tuple[int, int], source: tuple[int, int]
) -> np.ndarray:
    """As mmsegmentation: resizes them to the input, cuts the padding, resizes to the source, and takes the largest."""
    step = max(_FLOATS_AT_ONCE // max(math.prod(source), math.prod(size)), 1)
    labels, best = np.zeros(source, np.int32), np.full(source, -np.inf, np.float32)
    for first in range(0, logits.shape[2], step):
        with tf.device("CPU"):
            whole = tf.image.resize(logits[..., first : first + step].astype(np.float32), size)
            scores = tf.image.resize(whole[: shown[0], : shown[1]], source).numpy()
        own = scores.argmax(axis=2)
        largest = np.take_along_axis(scores, own[..., None], 2)[..., 0]
        labels[largest > best] = own[largest > best] + first
        best = np.maximum(best, largest)
    return labels


def _of_labels(
    labels: np.ndarray, size: tuple[int, int], shown: tuple[int, int], source: tuple[int, int]
) -> np.ndarray:
    """Takes the label under the centre of each source pixel."""
    rows, columns = (
        (2 * np.arange(length) + 1) * part * own // (2 * length * whole)
        for length, part, own, whole in zip(source, shown, labels.shape, size, strict=True)
    )
    return labels[rows][:, columns].astype(np.int32)

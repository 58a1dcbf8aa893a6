"""Reads a batch of a model's outputs in its layout's keys, checks their shapes, and gives them one set of names."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from tfinput.detection.config import LayoutName
from tfinput.errors import ConfigError, nearest_hint
from tfinput.tensors import as_array

Arrays = dict[str, np.ndarray]
_Shapes = dict[str, tuple[str | int, ...]]


class _Form(NamedTuple):
    """`boxes` is the key of the boxes, and `rename` gives the arrays the keys and formats of `sagemaker`."""

    boxes: str
    required: _Shapes
    optional: _Shapes
    rename: Callable[[Arrays, Mapping[str, Any]], Arrays]


def read_outputs(batch: Mapping[str, Any], layout: LayoutName, spared: Collection[str] = ()) -> Arrays:
    """Returns the arrays of features and outputs, in the keys of `sagemaker`. One example becomes a batch.

    `spared` are keys that the caller can do without. Besides `sagemaker`'s, the result may have `mask_boxes`
    [B, N, 4], which the masks span, or `input_masks` [B, N, h, w], logits that span `input_size` [B, 2].
    """
    if layout not in _FORMS:
        raise ConfigError(f"There is no layout {layout!r}. {nearest_hint(str(layout), _FORMS)}")
    form = _FORMS[layout]
    if layout == "model_garden" and "source_id" in batch:  # So its validation_step logs them.
        batch = {"source_ids": batch["source_id"], **batch}
    if missing := [key for key in form.required if batch.get(key) is None and key not in spared]:
        others = [name for name, other in _FORMS.items() if other.boxes in batch and form.boxes not in batch]
        raise ConfigError(
            f"The predictions lack {', '.join(missing)}. Their keys are {list(batch)}. "
            + (
                f"Those are of the layout {' or '.join(map(repr, others))}, and layout is {layout!r}."
                if others
                else "Pass source_ids and image_info through from the features, beside the model's outputs."
            )
        )
    shapes = form.required | form.optional | _KEYPOINTS
    arrays = {key: as_array(batch[key]) for key in shapes if batch.get(key) is not None}
    if arrays[form.boxes].ndim == 2:
        arrays = {key: array[None] for key, array in arrays.items()}
    return form.rename(_in_shapes(arrays, shapes), batch)


def _in_shapes(arrays: Arrays, shapes: _Shapes) -> Arrays:
    """A letter is the same length wherever it occurs. A last axis of 1 may be too many."""
    lengths: dict[str | int, int] = {length: length for length in (2, 4, 5)}
    checked = {}
    for key, array in arrays.items():
        axes = shapes[key]
        if array.ndim == len(axes) + 1 and array.shape[-1] == 1:
            array = array[..., 0]
        found = zip(axes, array.shape, strict=False)
        if array.ndim != len(axes) or any(
            lengths.setdefault(axis, length) != length for axis, length in found
        ):
            expected = ", ".join(str(lengths.get(axis, axis)) for axis in axes)
            hint = " That is the shape in the layout 'model_garden'." if array.shape[1:] == (4, 2) else ""
            raise ConfigError(f"{key} has the shape {list(array.shape)}, and must have [{expected}].{hint}")
        if key in _KEYPOINTS and array.shape[-1] not in (2, 3):
            raise ConfigError(f"{key} has the shape {list(array.shape)}, and must have [B, N, K, 2 or 3].")
        checked[key] = array
    return checked


def _from_keras_hub(arrays: Arrays, batch: Mapping[str, Any]) -> Arrays:
    names = {"boxes": "detection_boxes", "labels": "detection_classes", "confidence": "detection_scores"}
    return {names.get(key, key): array for key, array in arrays.items()}


def _from_model_garden(arrays: Arrays, batch: Mapping[str, Any]) -> Arrays:
    source, _, scale, _ = np.moveaxis(arrays["image_info"].astype(np.float64), 1, 0)
    outer = {"mask_boxes": arrays["detection_outer_boxes"]} if "detection_outer_boxes" in arrays else {}
    return arrays | outer | {"image_info": np.concatenate([source * scale, 1 / scale[:, :1], source], axis=1)}


def _from_detr(arrays: Arrays, batch: Mapping[str, Any]) -> Arrays:
    """Each query gives its likeliest class. The last logit stands for no object."""
    logits = arrays["logits"].astype(np.float64)
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    chances = (odds / odds.sum(axis=-1, keepdims=True))[..., :-1]
    centres, sizes = (
        part[..., ::-1] for part in np.split(arrays["pred_boxes"].astype(np.float64), 2, axis=-1)
    )
    fractions = np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)
    found = {
        "detection_boxes": fractions * np.tile(arrays["image_info"][:, None, :2], 2),
        "detection_classes": chances.argmax(axis=-1),
        "detection_scores": chances.max(axis=-1),
    }
    if "pred_masks" in arrays:
        if "pixel_mask" not in batch:
            raise ConfigError("pred_masks span the padded input. Pass pixel_mask through from the features.")
        found["input_masks"] = arrays["pred_masks"]
        found["input_size"] = np.tile(batch["pixel_mask"].shape[-2:], (len(logits), 1))
    return arrays | found


_BOXES, _COLUMN = ("B", "N", 4), ("B", "N")
_IMAGES: _Shapes = {"source_ids": ("B",), "image_info": ("B", 5)}
_COUNTS: _Shapes = {"valid": ("B",), "num_detections": ("B",)}
_DETECTIONS: _Shapes = {"detection_boxes": _BOXES, "detection_classes": _COLUMN, "detection_scores": _COLUMN}
_MASKS: _Shapes = {"detection_masks": ("B", "N", "M", "M")}
# Every layout gives them alike.
_KEYPOINTS: _Shapes = {"detection_keypoints": ("B", "N", "K", "2 or 3")}

_FORMS: dict[LayoutName, _Form] = {
    "sagemaker": _Form(
        "detection_boxes", _DETECTIONS | _IMAGES, _COUNTS | _MASKS, lambda arrays, batch: arrays
    ),
    "keras_hub": _Form(
        "boxes",
        {"boxes": _BOXES, "labels": _COLUMN, "confidence": _COLUMN, **_IMAGES},
        _COUNTS,
        _from_keras_hub,
    ),
    "model_garden": _Form(
        "detection_boxes",
        _DETECTIONS | _IMAGES | {"image_info": ("B", 4, 2)},
        _COUNTS | _MASKS | {"detection_outer_boxes": _BOXES},
        _from_model_garden,
    ),
    "detr": _Form(
        "pred_boxes",
        {"pred_boxes": _BOXES, "logits": ("B", "N", "C"), **_IMAGES},
        {"valid": ("B",), "pred_masks": ("B", "N", "H", "W")},
        _from_detr,
    ),
}

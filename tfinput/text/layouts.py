"""The features that a batch of token ids has in each layout."""

import numpy as np
import tensorflow as tf

from tfinput.pipeline.task import Batch
from tfinput.tensors import Specs, Tensors
from tfinput.text.config import Layout

KEYS: dict[Layout, list[str]] = {
    "keras_hub": ["token_ids", "segment_ids", "padding_mask"],
    "palm": ["token_ids", "position_ids", "segment_ids", "task_ids", "input_mask"],
}
ID_DTYPES: dict[Layout, tf.DType] = {"keras_hub": tf.int32, "palm": tf.int64}


def input_specs(layout: Layout, rows: int | None, width: int | None) -> Specs:
    specs = dict.fromkeys(KEYS[layout], tf.TensorSpec([rows, width], ID_DTYPES[layout]))
    return specs | ({"input_mask": tf.TensorSpec([rows, width, 1])} if layout == "palm" else {})


def model_inputs(
    layout: Layout, ids: tf.Tensor, real: tf.Tensor, segments: tf.Tensor | None = None
) -> Tensors:
    """Returns the features of padded ids [B, L], given bool [B, L] that is false on the padding."""
    dtype = ID_DTYPES[layout]
    ids = tf.cast(ids, dtype)
    segments = tf.zeros_like(ids) if segments is None else tf.cast(segments, dtype)
    if layout == "keras_hub":
        return {"token_ids": ids, "segment_ids": segments, "padding_mask": tf.cast(real, dtype)}
    return {
        "token_ids": ids,
        "position_ids": tf.cast(real, dtype) * tf.range(tf.shape(ids, dtype)[1]),
        "segment_ids": segments,
        "task_ids": tf.zeros_like(ids),
        "input_mask": tf.expand_dims(tf.cast(real, tf.float32), 2),
    }


def real_ids(layout: Layout, row: Batch, suffix: str = "") -> np.ndarray:
    """Returns the ids of one row of `model_inputs`, without its padding."""
    mask = row[("padding_mask" if layout == "keras_hub" else "input_mask") + suffix]
    return row["token_ids" + suffix][: int(mask.sum())]


def fitted(values: tf.Tensor, width: tf.Tensor | int, padding: int = 0) -> tf.Tensor:
    """Cuts or pads [B, any] to [B, width]."""
    values = values[:, :width]
    values = tf.pad(values, [[0, 0], [0, width - tf.shape(values)[1]]], constant_values=padding)
    return tf.ensure_shape(values, [None, width if isinstance(width, int) else None])

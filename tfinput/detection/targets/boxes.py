"""Boxes as (y1, x1, y2, x2) in pixels, and the deltas between them."""

import math

import tensorflow as tf

# An untrained model may ask for any size. This is the bound that Faster R-CNN implementations use.
_MAX_LOG_GROWTH = math.log(1000 / 16)


def centres_and_sizes(boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the [..., 2] centres and the [..., 2] sizes of [..., 4] boxes, both as (y, x)."""
    low, high = boxes[..., :2], boxes[..., 2:]
    return (low + high) / 2, high - low


def encode_boxes(boxes: tf.Tensor, anchor_centres: tf.Tensor, anchor_sizes: tf.Tensor) -> tf.Tensor:
    """Returns the [..., 4] (ty, tx, th, tw) deltas that move anchors onto [..., 4] `boxes`."""
    centres, sizes = centres_and_sizes(boxes)
    return tf.concat([(centres - anchor_centres) / anchor_sizes, tf.math.log(sizes / anchor_sizes)], axis=-1)


def decode_boxes(deltas: tf.Tensor, anchors: tf.Tensor) -> tf.Tensor:
    """Returns the float32 (y1, x1, y2, x2) boxes, in pixels, that `deltas` make of `anchors`.

    Args:
        deltas: (ty, tx, th, tw), as [..., 4]. For a level's anchors, also a head's own [B, H, W, 4A].
        anchors: [..., 4] boxes that broadcast against them, such as one level of `input_fn.anchors`.
    """
    deltas, anchors = tf.cast(deltas, tf.float32), tf.cast(anchors, tf.float32)
    if _is_head_output(deltas.shape, anchors.shape):
        deltas = tf.reshape(deltas, tf.concat([tf.shape(deltas)[:-1], [anchors.shape[2], 4]], axis=0))
    anchor_centres, anchor_sizes = centres_and_sizes(anchors)
    centres = anchor_centres + deltas[..., :2] * anchor_sizes
    sizes = anchor_sizes * tf.exp(tf.minimum(deltas[..., 2:], _MAX_LOG_GROWTH))
    return tf.concat([centres - sizes / 2, centres + sizes / 2], axis=-1)


def _is_head_output(deltas: tf.TensorShape, anchors: tf.TensorShape) -> bool:
    """Whether the last axis holds the deltas of all A anchors of a cell."""
    if anchors.rank != 4 or deltas[-4:] == anchors:
        return False
    return deltas[-3:].is_compatible_with([anchors[0], anchors[1], 4 * anchors[2]])

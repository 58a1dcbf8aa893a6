"""The small region-proposal network and the losses that the two training examples share."""

from collections.abc import Mapping

import tensorflow as tf

import tfinput

_WIDTH = 32


def build(anchors: Mapping[int, tf.Tensor]) -> tf.keras.Model:
    """Returns a model whose outputs are named and shaped like the dense targets of these anchors."""
    layers = tf.keras.layers
    images = features = tf.keras.Input((None, None, 3), name="images")
    outputs = {}
    for level in range(1, max(anchors) + 1):
        width = min(4 << level, _WIDTH)
        features = layers.Conv2D(width, 3, 2, "same", activation="relu", kernel_initializer="he_normal")(
            features
        )
        if level in anchors:
            # An anchor spans several cells, so the head has to see that far.
            head = features
            for dilation in (1, 2):
                head = layers.Conv2D(
                    width,
                    3,
                    1,
                    "same",
                    dilation_rate=dilation,
                    activation="relu",
                    kernel_initializer="he_normal",
                )(head)
            shapes = anchors[level].shape[2]
            for name, depth in ((f"score_targets_{level}", shapes), (f"box_targets_{level}", 4 * shapes)):
                outputs[name] = layers.Conv2D(depth, 1, kernel_initializer="zeros", name=name)(head)
    return tf.keras.Model(images, outputs)


def score_loss(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Returns [B, 1, 1]: the cross-entropy of each image's drawn anchors, over the 256 that are drawn."""
    targets = tf.cast(targets, tf.float32)
    entropy = tf.nn.sigmoid_cross_entropy_with_logits(tf.maximum(targets, 0.0), logits)
    # Few of the drawn anchors are positive, so they count for more.
    weights = tf.where(targets > 0, 8.0, targets + 1)
    return tf.reduce_sum(entropy * weights, axis=[1, 2, 3])[:, None, None] / 256


def box_loss(targets: tf.Tensor, deltas: tf.Tensor) -> tf.Tensor:
    """Returns [B, 1, 1]: the L1 error of the deltas at the positive anchors, where targets are not 0."""
    errors = tf.abs(deltas - targets) * tf.cast(tf.not_equal(targets, 0.0), tf.float32)
    return tf.reduce_sum(errors, axis=[1, 2, 3])[:, None, None] / 16


def losses(names: list[str]) -> dict[str, object]:
    return {name: score_loss if name.startswith("score") else box_loss for name in names}


def proposals(outputs: Mapping[str, tf.Tensor], anchors: Mapping[int, tf.Tensor], count: int) -> tf.Tensor:
    """Returns each image's best [B, count, 4] boxes after non-maximum suppression."""
    batch = tf.shape(next(iter(outputs.values())))[0]
    boxes = [
        tf.reshape(tfinput.decode_boxes(outputs[f"box_targets_{level}"], anchors[level]), [batch, -1, 1, 4])
        for level in anchors
    ]
    scores = [tf.reshape(outputs[f"score_targets_{level}"], [batch, -1, 1]) for level in anchors]
    kept = tf.image.combined_non_max_suppression(
        tf.concat(boxes, 1), tf.sigmoid(tf.concat(scores, 1)), count, count, clip_boxes=False
    )
    return kept.nmsed_boxes

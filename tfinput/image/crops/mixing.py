"""Mixup and CutMix of two finished images. Each gives the share that the partner really has, for the label."""

import numpy as np
import tensorflow as tf

from tfinput.image.crops.windows import cutmix_window
from tfinput.image.rendering.packed import FULL_WEIGHT


def beta(seed: tf.Tensor, alpha: tf.Tensor) -> tf.Tensor:
    """Returns float32 draws from Beta(alpha, alpha), in the shape of `alpha`."""
    # Gamma(a) is Gamma(a + 1) * U ** (1 / a). In logarithms, no small alpha makes both parts 0.
    shape = [2, *alpha.shape]
    gamma = tf.random.stateless_gamma(shape, seed, alpha + 1)
    logs = tf.math.log(gamma) + tf.math.log1p(-tf.random.stateless_uniform(shape, seed + 1)) / alpha
    return tf.sigmoid(logs[0] - logs[1])


def mixed(
    own: tf.Tensor, partner: tf.Tensor, cuts: tf.Tensor, share: tf.Tensor, centre: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns uint8 [H, W, 3] with about `share` of the partner, as a box if it `cuts`, and the exact share."""
    height, width, _ = own.shape
    size = np.array([height, width], np.float32)
    box = cutmix_window(tf.constant(size), centre, share)
    weight = tf.round(share * FULL_WEIGHT)
    # Rows of bytes vectorise, where pixels of three do not.
    in_box = box._replace(start=box.start * [1, 3], size=box.size * [1, 3]).covers(height, 3 * width)
    weights = tf.where(cuts, tf.where(in_box, FULL_WEIGHT, 0), tf.cast(weight, tf.int32))
    first, second = (tf.cast(tf.reshape(each, [height, 3 * width]), tf.int32) for each in (own, partner))
    blended = tf.bitwise.right_shift(first * FULL_WEIGHT + (second - first) * weights + FULL_WEIGHT // 2, 8)
    exact = tf.where(cuts, tf.reduce_prod(box.size) / size.prod(), weight / FULL_WEIGHT)
    return tf.reshape(tf.cast(blended, tf.uint8), own.shape), exact

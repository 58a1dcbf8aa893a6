"""The fast kernel for upright masks within their boxes, in two halves.

The host picks the bits that each sample lies between, and `finish` blends them, which is most of a mask's cost. Both
halves repeat the float32 arithmetic of `tf.image.crop_and_resize` on the whole, flipped mask.
"""

import numpy as np
import tensorflow as tf

from tfinput.detection.objects.patches import Patches, rows_of
from tfinput.detection.objects.placed import Placed
from tfinput.tensors import Tensors
from tfinput.xla import dimensions, gatherable

# Rows and columns of zeros around each finished mask.
MASK_BORDER = 2
_BITS_PER_WORD = 16
_OUTSIDE = -1.0


def tap_shapes(size: int) -> dict[str, tuple[int, ...]]:
    """Returns the shapes of one mask's taps, for a crop of size x size samples and its border.

    `mask_bits`, uint16: the mask's value at the two source rows and the two source columns of each sample. Its
    last axis has every sample's left column, and then every right one. The rows are in the same order, and row
    r is bit r // words of word r % words.

    `mask_fractions`, float32: how far between the two each row and each column lies, or -1 outside the mask.
    """
    side = size + 2 * MASK_BORDER
    return {"mask_bits": (-(-2 * side // _BITS_PER_WORD), 2 * side), "mask_fractions": (2, side)}


def pick_taps(placed: Placed, size: int) -> Tensors:
    """Returns the taps of the n masks, each within its box."""
    placement, (words, taps) = placed.placement, tap_shapes(size)["mask_bits"]
    patches = Patches.of(placed.objects, placement)
    last_pixels, border = tf.expand_dims(patches.image_sizes - 1.0, 2), [[0, 0], [0, 0], [MASK_BORDER] * 2]
    exact = _sample_positions(placed, last_pixels, size)
    positions = tf.clip_by_value(exact, 0.0, last_pixels)
    lows = tf.floor(positions)
    fractions = positions - lows
    if placement.untruncated_scale is not None:
        # By its rounding, SageMaker-CV may find the last row of a box on the edge outside the image.
        fractions = tf.where(tf.equal(positions, exact), fractions, _OUTSIDE)
    pixels = tf.concat([tf.pad(each, border) for each in (lows, tf.math.ceil(positions))], 2)
    pixels = tf.where(tf.reshape(placement.flip, [-1, 2, 1]), last_pixels - pixels, pixels)
    # What lies beyond a patch lands on its ring of zeros.
    origins, sizes = (tf.expand_dims(each, 2) for each in (patches.origins, patches.sizes))
    rows, columns = tf.unstack(
        tf.cast(tf.clip_by_value(pixels - origins, 0.0, sizes - 1.0), tf.int32), axis=1
    )
    if spare := words * _BITS_PER_WORD - taps:
        rows = tf.pad(rows, [[0, 0], [0, spare]])
    bit_values = 2 ** np.arange(_BITS_PER_WORD, dtype=np.float32)[None]

    # Packing the rows leaves few values to pick from each column. Each op is paid for every object, and a
    # transpose, to pick whole columns, is slow under oneDNN.
    def pick(index: tf.Tensor, picked: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        lines = rows_of(tuple(tf.gather(each, index) for each in patches.masks), tf.gather(rows, index))
        packed = tf.matmul(bit_values, tf.reshape(lines, [_BITS_PER_WORD, -1]))
        sums = tf.gather(tf.reshape(packed, [words, -1]), tf.gather(columns, index), axis=1)
        return index + 1, picked.write(index, sums)

    count = tf.size(patches.masks[0])
    empty = tf.TensorArray(tf.float32, count, element_shape=[words, taps])
    sums = tf.while_loop(lambda index, _: index < count, pick, (0, empty), parallel_iterations=1)[1].stack()
    return {
        "mask_bits": tf.cast(sums, tf.uint16),
        "mask_fractions": tf.pad(fractions, border, constant_values=_OUTSIDE),
    }


def _sample_positions(placed: Placed, last_pixels: tf.Tensor, size: int) -> tf.Tensor:
    """Returns [n, 2, size]: the rows and the columns of the flipped mask at which each box is sampled."""
    placement = placed.placement
    corners = tf.reshape(placed.objects.boxes, [-1, 2, 2]) - placement.corner
    if placement.untruncated_scale is None:
        windows = corners / placement.scaled_size
    else:
        # SageMaker-CV ignores that the scaled size was truncated, which is under a pixel.
        windows = corners * (1.0 / placement.untruncated_scale) / placement.source_size
    first, last = tf.unstack(tf.expand_dims(windows, 3), axis=1)
    # Grappler would turn a plain division by a constant into a product, which rounds otherwise.
    step = tf.math.divide_no_nan((last - first) * last_pixels, size - 1.0)
    return first * last_pixels + tf.range(size, dtype=tf.float32) * step


def blend_taps(bits: tf.Tensor, fractions: tf.Tensor) -> tf.Tensor:
    """Turns [B, n] masks' taps into float32 [B, n, M + 4, M + 4], whole numbers 0..255. It runs under XLA."""
    size, (batch, count, words, _) = fractions.shape[-1], dimensions(bits)
    down, across = fractions[:, :, 0, :, None], fractions[:, :, 1, None, :]
    lines = gatherable(tf.reshape(bits, [-1, size]))
    first = 2 * words * tf.reshape(tf.range(batch * count), [batch, count, 1])

    def blended_across(first_row: int) -> tf.Tensor:
        bit, word = np.divmod(first_row + np.arange(size, dtype=np.int32), words)
        left, right = (
            tf.bitwise.bitwise_and(
                tf.cast(tf.gather(lines, first + 2 * word + side), tf.int32), 1 << bit[:, None]
            )
            > 0
            for side in (0, 1)
        )
        rise = _unfused(255.0 * across)
        return tf.where(left, tf.where(right, 255.0, 255.0 - rise), tf.where(right, rise, 0.0))

    top, bottom = blended_across(0), blended_across(size)
    return tf.where((down >= 0) & (across >= 0), tf.floor(top + _unfused((bottom - top) * down) + 0.5), 0.0)


def _unfused(product: tf.Tensor) -> tf.Tensor:
    """Has a product rounded before it is added. A fused multiply-add would move a rare sample by 1 in 255."""
    return tf.where(product < 256.0, product, 256.0)

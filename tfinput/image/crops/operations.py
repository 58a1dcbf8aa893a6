"""What a policy can do to one image, as Pillow does it. Images are packed int32 [H, W], and all this runs under XLA.

`TONES` change values. `MOVES` give the matrix for `warped`, so one kernel serves them all. Each takes one float32
amount, in the unit that its docstring names.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tfinput.image.rendering import packed
from tfinput.xla import fusion_barrier

# Of the fixed-point factors, and of the positions in a warp.
_FRACTION_BITS = 12
# Pillow's weights for grey, in 65536ths.
_LUMA = (19595, 38470, 7471)


def autocontrast(image: tf.Tensor, amount: tf.Tensor) -> tf.Tensor:
    """Spreads each channel from 0 to 255."""

    def spread(values: tf.Tensor) -> tf.Tensor:
        low, high = tf.reduce_min(values), tf.reduce_max(values)
        # Rounded up, so that the product's whole part is that of the exact quotient.
        gain = fusion_barrier(tf.truncatediv(255 << 16, tf.maximum(high - low, 1)) + 1)
        return tf.where(high > low, tf.bitwise.right_shift((values - low) * gain, 16), values)

    return packed.pack([spread(each) for each in _channels(image)])


def equalize(image: tf.Tensor, amount: tf.Tensor) -> tf.Tensor:
    """Flattens each channel's histogram."""
    bins = tf.stack([each + 256 * number for number, each in enumerate(_channels(image))])
    counts = tf.reshape(tf.math.unsorted_segment_sum(tf.ones_like(bins), bins, 3 * 256), [3, 256])
    below = tf.cumsum(counts, axis=1, exclusive=True)
    step = tf.reduce_max(tf.where(counts > 0, below, 0), axis=1, keepdims=True) // 255
    table = tf.where(step > 0, tf.minimum((below + step // 2) // tf.maximum(step, 1), 255), tf.range(256))
    return packed.pack(tf.unstack(tf.gather(fusion_barrier(tf.reshape(table, [-1])), bins)))


def invert(image: tf.Tensor, amount: tf.Tensor) -> tf.Tensor:
    return tf.bitwise.bitwise_xor(image, 0xFFFFFF)


def posterize(image: tf.Tensor, amount: tf.Tensor) -> tf.Tensor:
    """Clears the whole part of `amount` low bits."""
    lost = tf.bitwise.left_shift(1, tf.cast(amount, tf.int32)) - 1
    return tf.bitwise.bitwise_and(image, fusion_barrier(tf.bitwise.invert(lost * 0x010101)))


def solarize(image: tf.Tensor, amount: tf.Tensor) -> tf.Tensor:
    """Inverts the values from `amount` up."""
    threshold = _whole(tf.math.ceil(amount))
    return packed.pack([tf.where(each < threshold, each, 255 - each) for each in _channels(image)])


def solarize_add(image: tf.Tensor, amount: tf.Tensor) -> tf.Tensor:
    """Adds the whole part of `amount`, at most 128, to the values below 128."""
    added = _whole(amount)
    return packed.pack([tf.where(each < 128, each + added, each) for each in _channels(image)])


def saturation(image: tf.Tensor, amount: tf.Tensor) -> tf.Tensor:
    """Moves away from each pixel's grey by a factor of 1 + `amount`."""
    return _away_from([_grey(image)] * 3, image, amount)


def contrast(image: tf.Tensor, amount: tf.Tensor) -> tf.Tensor:
    """Moves away from the mean grey by a factor of 1 + `amount`."""
    total = tf.reduce_sum(tf.cast(tf.reduce_sum(_grey(image), axis=1), tf.int64))
    mean = _whole(tf.cast(total, tf.float32) / math.prod(image.shape) + 0.5)
    return _away_from([mean] * 3, image, amount)


def brightness(image: tf.Tensor, amount: tf.Tensor) -> tf.Tensor:
    """Moves away from black by a factor of 1 + `amount`."""
    return _away_from([0] * 3, image, amount)


def sharpness(image: tf.Tensor, amount: tf.Tensor) -> tf.Tensor:
    """Moves away from a blurred copy by a factor of 1 + `amount`. The outermost pixels stay."""
    height, width = image.shape
    if min(height, width) < 3:
        return image
    near = [image[y : y + height - 2, x : x + width - 2] for y in range(3) for x in range(3)]
    # The centre counts five times among thirteen. The shift divides by 13, and rounds.
    totals = [sum(each) + 4 * each[4] for each in zip(*map(_channels, near), strict=True)]
    blurred = [tf.bitwise.right_shift(total * 5041 + 2**15, 16) for total in totals]
    change = fusion_barrier(_away_from(blurred, near[4], amount) - near[4])
    return image + tf.pad(change, [[1, 1], [1, 1]])


def rotate(size: Sequence[int], amount: tf.Tensor) -> tf.Tensor:
    """Degrees anticlockwise, about the centre."""
    cosine, sine = tf.cos(amount * (math.pi / 180)), tf.sin(amount * (math.pi / 180))
    return about_centre(tf.stack([[cosine, sine], [-sine, cosine]]), size)


def about_centre(linear: tf.Tensor, size: Sequence[int]) -> tf.Tensor:
    """Returns the matrix that applies [2, 2] `linear` to a pixel's distance from the centre."""
    centre = np.array(size, np.float32) / 2
    return tf.concat([linear, centre[:, None] - tf.reduce_sum(linear * centre, 1, keepdims=True)], axis=1)


def warped(image: tf.Tensor, matrix: tf.Tensor, fill: int) -> tf.Tensor:
    """Samples bilinearly where float32 [2, 3] `matrix` takes each (y, x, 1), and gives the word `fill` outside."""
    height, width = image.shape
    scaled = matrix * 2**_FRACTION_BITS
    # A position is the sum of a row's part and a column's, in whole numbers.
    by_row = _whole(tf.round(scaled[:, :1] * (tf.range(height, dtype=tf.float32) + 0.5) + scaled[:, 2:]))
    by_column = _whole(tf.round(scaled[:, 1:2] * (tf.range(width, dtype=tf.float32) + 0.5)))

    def along(axis: int, length: int) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor, tf.Tensor]:
        position = by_row[axis][:, None] + by_column[axis]
        inside = (position >= 0) & (position < length << _FRACTION_BITS)
        between = tf.clip_by_value(position - 2 ** (_FRACTION_BITS - 1), 0, length - 1 << _FRACTION_BITS)
        first = tf.bitwise.right_shift(between, _FRACTION_BITS)
        weight = tf.bitwise.bitwise_and(tf.bitwise.right_shift(between, _FRACTION_BITS - 8), 255)
        return first, tf.minimum(first + 1, length - 1), weight, inside

    (*rows, down, in_rows), (left, right, across, in_columns) = along(0, height), along(1, width)
    words = tf.reshape(image, [-1])
    upper, lower = (
        packed.blend(tf.gather(words, row * width + left), tf.gather(words, row * width + right), across)
        for row in rows
    )
    return tf.where(in_rows & in_columns, packed.blend(upper, lower, down), fill)


def _entry(
    row: int, column: int, *, of_side: bool = False
) -> Callable[[Sequence[int], tf.Tensor], tf.Tensor]:
    """Returns the move that adds its amount to one entry of the matrix. `of_side` makes that a share of the side."""

    def move(size: Sequence[int], amount: tf.Tensor) -> tf.Tensor:
        unit = np.zeros((2, 3), np.float32)
        unit[row, column] = size[row] if of_side else 1
        return amount * unit + np.eye(2, 3, dtype=np.float32)

    return move


def _in_whole_pixels(row: int) -> Callable[[Sequence[int], tf.Tensor], tf.Tensor]:
    return lambda size, amount: _entry(row, 2)(size, tf.sign(amount) * tf.floor(tf.abs(amount)))


def _away_from(bases: Sequence[tf.Tensor | int], image: tf.Tensor, amount: tf.Tensor) -> tf.Tensor:
    factor = _whole(tf.round((1 + amount) * 2**_FRACTION_BITS))
    moved = [
        base + tf.bitwise.right_shift((each - base) * factor, _FRACTION_BITS)
        for base, each in zip(bases, _channels(image), strict=True)
    ]
    return packed.pack([tf.clip_by_value(each, 0, 255) for each in moved])


def _channels(image: tf.Tensor) -> list[tf.Tensor]:
    return [packed.byte(image, place) for place in range(3)]


def _grey(image: tf.Tensor) -> tf.Tensor:
    return tf.bitwise.right_shift(sum(map(tf.multiply, _channels(image), _LUMA)) + 2**15, 16)


def _whole(values: tf.Tensor) -> tf.Tensor:
    """Casts to int32 once, and not again for each pixel."""
    return fusion_barrier(tf.cast(values, tf.int32))


TONES = {
    each.__name__: each
    for each in (
        autocontrast,
        equalize,
        invert,
        posterize,
        solarize,
        solarize_add,
        saturation,
        contrast,
        brightness,
        sharpness,
    )
}
MOVES = {
    "rotate": rotate,
    # A slope, about the top left corner.
    "shear_y": _entry(0, 1),
    "shear_x": _entry(1, 0),
    # A share of the side.
    "shift_y": _entry(0, 2, of_side=True),
    "shift_x": _entry(1, 2, of_side=True),
    "shift_y_pixels": _in_whole_pixels(0),
    "shift_x_pixels": _in_whole_pixels(1),
}

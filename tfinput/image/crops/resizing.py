"""Decodes one window of an image and nothing else, and resizes it as Pillow's bilinear filter does.

TensorFlow's own antialiased resize costs more than decoding. This one takes a few taps in whole numbers under XLA.
"""

import functools
import itertools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfinput.image.antialias import DECODER_RATIOS
from tfinput.image.crops.windows import Window
from tfinput.image.rendering import packed
from tfinput.image.sample import LazyImage
from tfinput.tracing import always_compiled
from tfinput.xla import fusion_barrier, runs_of

Size = tuple[int, int]

# The most that each kernel shrinks by. Its cost grows with that, and it is compiled when an image first needs it.
_REACHES = (2, 3, 5)
# A JPEG's decoder averages squares of pixels, which is sharper than Pillow. So it leaves up to this much to a kernel.
_LEFT_BY_DECODER = 3


def resized(
    image: LazyImage, window: Window, flip: tf.Tensor, size: Size, *, antialias: bool, blends_outside: bool
) -> tf.Tensor:
    """Returns uint8 [H, W, 3], flipped along the axes of bool [2] `flip`.

    `blends_outside` lets the filter reach past the window, as when a whole image is resized and then cropped.
    """
    step = window.size / size
    choice, ratio = tf.constant(0), tf.constant(1.0)
    if antialias and image.jpeg is not None:
        finer, coarser = np.array(DECODER_RATIOS[:-1]), np.array(DECODER_RATIOS[1:])
        helps = (tf.reduce_max(step) > _LEFT_BY_DECODER * finer) & (tf.reduce_min(step) >= coarser)
        choice = tf.reduce_sum(tf.cast(helps & tf.not_equal(image.jpeg, ""), tf.int32))
        ratio = tf.gather(np.array(DECODER_RATIOS, np.float32), choice)

    # From here on, lengths are in pixels of the decoded image.
    start, step = window.start / ratio, step / ratio
    first, end = start, (window.start + window.size) / ratio
    if blends_outside:
        margin = tf.where(tf.equal(step, 1), 0.0, tf.maximum(step, 1) / 2)
        first, end = (
            tf.maximum(first - margin, 0),
            tf.minimum(end + margin, tf.cast(image.size, tf.float32) / ratio),
        )
    first = tf.floor(first)
    extent = tf.cast(tf.math.ceil(end) - first, tf.int32)
    pixels, start = _decoded(image, tf.cast(first, tf.int32), extent, choice), start - first

    def as_it_is() -> tf.Tensor:
        return _flipped(pixels, flip)

    def by_kernel(reach: int) -> tf.Tensor:
        height, width = _room(size, reach)
        values = tf.reshape(pixels, [-1])
        # XLA compiles for each shape. A last spare row lets it read a whole one from anywhere.
        values = tf.concat([values, tf.zeros([3 * (height + 1) * width - tf.size(values)], tf.uint8)], 0)
        return _kernel(size, reach, antialias)(values, extent, start, step, flip)

    def by_tensorflow() -> tf.Tensor:
        values = tf.raw_ops.ScaleAndTranslate(
            images=pixels[None],
            size=size,
            scale=1 / step,
            translation=-start / step,
            kernel_type="triangle",
            antialias=antialias,
        )
        return _flipped(tf.cast(values[0] + 0.5, tf.uint8), flip)

    is_too_large = tf.reduce_max(step) > np.array(_REACHES, np.float32)
    has_the_size = tf.reduce_all(tf.equal(step, 1) & tf.equal(extent, size))
    branch = tf.where(has_the_size, 0, 1 + tf.reduce_sum(tf.cast(is_too_large, tf.int32)))
    branches = [as_it_is, *(functools.partial(by_kernel, reach) for reach in _REACHES), by_tensorflow]
    return tf.ensure_shape(tf.switch_case(branch, branches), [*size, 3])


def _decoded(image: LazyImage, first: tf.Tensor, extent: tf.Tensor, choice: tf.Tensor) -> tf.Tensor:
    """Returns uint8 [h, w, 3]: that part of the image, after a JPEG is shrunk by the ratio number `choice`."""

    def of_pixels() -> tf.Tensor:
        return tf.slice(image.pixels, tf.pad(first, [[0, 1]]), tf.concat([extent, [3]], 0))

    def of_jpeg(ratio: int) -> tf.Tensor:
        # The default method is a grey level away from Pillow's on average, and hardly faster.
        return tf.io.decode_and_crop_jpeg(
            image.jpeg, tf.concat([first, extent], 0), 3, ratio, dct_method="INTEGER_ACCURATE"
        )

    if image.jpeg is None:
        return of_pixels()
    branches = [*(functools.partial(of_jpeg, ratio) for ratio in DECODER_RATIOS), of_pixels]
    return tf.switch_case(tf.where(tf.equal(image.jpeg, ""), len(DECODER_RATIOS), choice), branches)


def _flipped(pixels: tf.Tensor, flip: tf.Tensor) -> tf.Tensor:
    return tf.reverse(pixels, tf.reshape(tf.where(flip), [-1]))


def _room(size: Size, reach: int) -> Size:
    """Returns the most pixels that a kernel reads, with the margins and their rounding."""
    return reach * (size[0] + 1) + 2, reach * (size[1] + 1) + 2


@functools.lru_cache(maxsize=64)
def _kernel(size: Size, reach: int, antialias: bool) -> Callable[..., tf.Tensor]:
    (height, width), (_, room) = size, _room(size, reach)

    @always_compiled
    def resize(
        values: tf.Tensor, extent: tf.Tensor, start: tf.Tensor, step: tf.Tensor, flip: tf.Tensor
    ) -> tf.Tensor:
        """`values` are the bytes of `extent` pixels, and any after them."""
        indices, weights = _taps(size, 2 * reach if antialias else 2, extent, start, step, flip, antialias)
        # Rows first, since a CPU weighs whole rows in vectors. What lies past a row's end is never used.
        total = sum(
            tf.cast(runs_of(values, index[0, :height] * (3 * extent[1]), 3 * room), tf.uint16)
            * tf.cast(weight[0, :height, None], tf.uint16)
            for index, weight in zip(indices, weights, strict=True)
        )
        lines = tf.cast(tf.bitwise.right_shift(total + packed.FULL_WEIGHT // 2, 8), tf.uint8)
        words = fusion_barrier(packed.of_bytes(tf.reshape(fusion_barrier(lines), [height, room, 3])))
        columns = [tf.gather(words, index[1, :width], axis=1) for index in indices]
        return packed.as_bytes(packed.weighted_sum(columns, [weight[1, :width] for weight in weights]))

    return resize


def _taps(
    size: Size,
    count: int,
    extent: tf.Tensor,
    start: tf.Tensor,
    step: tf.Tensor,
    flip: tf.Tensor,
    widens: bool,
) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
    """Returns `count` source pixels and their weights, each int32 [2, n] for both axes and every place of the output.

    A triangle as wide as two steps gives the weights, which add up to exactly FULL_WEIGHT.
    """
    extent, start, step, flip = (each[:, None] for each in (extent, start, step, flip))
    places = np.arange(max(size), dtype=np.float32)
    centre = start + step * tf.where(flip, np.array(size, np.float32)[:, None] - 0.5 - places, places + 0.5)
    support = tf.maximum(step, 1) if widens else 1.0
    source = tf.floor(centre - support + 0.5) + np.arange(count, dtype=np.float32)[:, None, None]
    index = tf.cast(source, tf.int32)
    heights = tf.where(
        (index >= 0) & (index < extent), tf.nn.relu(support - tf.abs(source + 0.5 - centre)), 0.0
    )
    sums = tf.stack(list(itertools.accumulate(tf.unstack(fusion_barrier(heights)), initial=0 * centre)))
    # Rounding the running sums, and not each weight, keeps the total.
    sums = tf.cast(sums * (packed.FULL_WEIGHT / tf.maximum(sums[-1], 1e-9)) + 0.5, tf.int32)
    both = fusion_barrier(tf.stack([tf.clip_by_value(index, 0, extent - 1), sums[1:] - sums[:-1]]))
    return tf.unstack(both[0]), tf.unstack(both[1])

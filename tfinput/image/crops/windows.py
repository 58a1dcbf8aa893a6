"""Rectangles of an image, from uniform draws. Pairs are (y, x), and a ratio is a width over a height."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

_TRIES = 10
# An area and a ratio for each try, and then the corner.
RANDOM_WINDOW_DRAWS = 2 * _TRIES + 2

Range = tuple[float, float]


class Window(NamedTuple):
    """float32 [2] each, in pixels."""

    start: tf.Tensor
    size: tf.Tensor

    def covers(self, height: int, width: int) -> tf.Tensor:
        """Returns bool [height, width]."""

        def along(axis: int, length: int) -> tf.Tensor:
            place = tf.range(length, dtype=tf.float32) - self.start[axis]
            return (place >= 0) & (place < self.size[axis])

        return along(0, height)[:, None] & along(1, width)


def random_crop(size: tf.Tensor, drawn: tf.Tensor, area: Range, ratio: Range) -> Window:
    """torchvision's RandomResizedCrop. Where no try fits, it is the largest centre crop of an allowed ratio."""
    window, fits = _first_that_fits(size, size, drawn, area, ratio)
    widest = tf.round(tf.reverse(size, [0]) * [1 / ratio[0], ratio[1]])
    central = tf.maximum(tf.minimum(size, widest), 1.0)
    return Window(
        tf.where(fits, window.start, tf.floor((size - central) / 2)), tf.where(fits, window.size, central)
    )


def smallest_crop(size: tf.Tensor, area: Range, ratio: Range) -> tf.Tensor:
    """Returns the least height and the least width that `random_crop` gives for float32 [..., 2] sizes."""
    drawn = tf.sqrt(tf.reduce_prod(size, -1, keepdims=True) * [area[0] / ratio[1], area[0] * ratio[0]])
    return tf.minimum(tf.minimum(drawn, size), tf.reverse(size, [-1]) * [1 / ratio[0], ratio[1]])


def centre_crop(size: tf.Tensor, output: tuple[int, int], share: float) -> Window:
    """What `output` pixels show of the middle of an image that is resized to just cover `output` over `share`.

    The sizes between are whole numbers, rounded as torchvision's Resize and CenterCrop round them.
    """
    wanted = np.floor(np.divide(output, share) + 1e-2)
    exact = tf.cast(size, tf.float64)
    scaled = tf.cast(tf.floor(exact * tf.reduce_max(wanted / exact) + 1e-6), tf.float32)
    step = size / scaled
    return Window(tf.round((scaled - output) / 2) * step, step * output)


def erased_window(size: tf.Tensor, drawn: tf.Tensor) -> Window:
    """torchvision's RandomErasing, which is empty where no try fits."""
    window, fits = _first_that_fits(size, size - 1, drawn, (0.02, 0.33), (1 / 3.3, 1 / 0.3))
    return window._replace(size=tf.where(fits, window.size, 0.0))


def cutmix_window(size: tf.Tensor, centre: tf.Tensor, share: tf.Tensor) -> Window:
    """CutMix's box about a uniform `centre`. It has that `share` of the image, until the edges clip it."""
    middle, half = tf.floor(centre * size), tf.floor(size * tf.sqrt(share) / 2)
    start = tf.maximum(middle - half, 0.0)
    return Window(start, tf.minimum(middle + half, size) - start)


def _first_that_fits(
    size: tf.Tensor, limit: tf.Tensor, drawn: tf.Tensor, area: Range, ratio: Range
) -> tuple[Window, tf.Tensor]:
    """Tries windows of a uniform share of the area and a log-uniform ratio. Also returns whether any fits."""
    areas, ratios, corner = tf.split(drawn, [_TRIES, _TRIES, 2])
    low, high = np.log(ratio).tolist()
    side = tf.sqrt(tf.reduce_prod(size) * (area[0] + (area[1] - area[0]) * areas))
    sizes = tf.round(side[:, None] * tf.exp((low + (high - low) * ratios)[:, None] * [-0.5, 0.5]))
    fits = tf.reduce_all((sizes >= 1) & (sizes <= limit), axis=1)
    first = tf.reduce_min(tf.where(fits, tf.range(_TRIES), _TRIES))
    chosen = tf.gather(sizes, tf.minimum(first, _TRIES - 1))
    spare = size - chosen
    return Window(tf.minimum(tf.floor(corner * (spare + 1)), spare), chosen), first < _TRIES

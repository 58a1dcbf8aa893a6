"""The compiled stage's kernels against each other, and against plain NumPy."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from tfinput.image.options import AugmentationOptions, Frame
from tfinput.image.rendering import packed
from tfinput.image.rendering.colour import shift_hue
from tfinput.image.rendering.render import render

ROWS, CANVAS, SIZE = 24, (30, 41), (40, 48)
# Each does nothing, but takes a batch through another kernel.
SEPARABLE = {"colour": np.tile(np.float32([1, 1, 1, 0]), (ROWS, 1))}
AFFINE = {"unwarps": np.tile(np.eye(2, dtype=np.float32), (ROWS, 1, 1, 1))}


def random_batch(rng):
    """Returns compact features of one tile a row, which is flipped, scaled, and cropped or shifted."""
    stored, scaled = rng.integers(1, np.add(CANVAS, 1), (ROWS, 2)), rng.integers(1, 90, (ROWS, 2))
    tiles = np.hstack([np.zeros((ROWS, 1), int), stored, scaled, rng.integers(0, 2, (ROWS, 2))])
    corner, view = rng.integers(-scaled // 2, 8), rng.integers(20, np.add(SIZE, 1), (ROWS, 2))
    return {
        "canvas": rng.integers(0, 256, (ROWS, *CANVAS, 3), np.uint8),
        "tiles": np.int32(tiles[:, None, None]),
        "corners_and_views": np.int32(np.stack([corner, view], axis=1)[:, None]),
    }


def rendered(features, **keys):
    frame = Frame(**{"image_size": SIZE, "mean": (0.4, 0.5, 0.6), "stddev": (1 / 255,) * 3, **keys})
    compiled = tf.function(
        lambda batch: render(batch, frame, AugmentationOptions()), jit_compile=True, autograph=False
    )
    return compiled(features).numpy().astype(float)


@pytest.mark.parametrize("keys", [{}, {"dtype": "uint8", "pad_value": 114}], ids=["floats", "bytes"])
def test_every_kernel_gives_the_pixels_of_tf_image_resize(keys):
    features = random_batch(np.random.default_rng(0))
    black = 0 if keys else 255 * np.array([0.4, 0.5, 0.6])
    expected = np.full((ROWS, *SIZE, 3), keys.get("pad_value", 0), float)
    for row, image in enumerate(expected):
        (height, width), scaled, flip = features["tiles"][row, 0, 0, 1:].reshape(3, 2)
        (top, left), view = features["corners_and_views"][row, 0]
        source = np.flip(features["canvas"][row, :height, :width], tuple(np.flatnonzero(flip)))
        y, x = (
            np.arange(max(at, 0), min(at + side, end))
            for at, side, end in zip((top, left), scaled, view, strict=True)
        )
        image[np.ix_(y, x)] = tf.image.resize(source, scaled).numpy()[np.ix_(y - top, x - left)] - black
    np.testing.assert_allclose(rendered(features, **keys), expected, atol=0.51 if keys else 0.01)
    for general in (SEPARABLE, AFFINE):
        # They round to bytes twice, and their weights to 256ths.
        np.testing.assert_allclose(rendered(features | general, **keys), expected, atol=2)


def test_noise_is_the_same_in_every_kernel():
    rng = np.random.default_rng(1)
    quiet = random_batch(rng)
    noisy = np.arange(ROWS) % 2 == 0
    features = quiet | {
        "noise": np.float32(noisy[:, None]),
        "noise_seeds": rng.integers(0, 2**31, (ROWS, 1, 2), np.int32),
    }
    fast = rendered(features)
    added = fast - rendered(quiet)
    assert np.abs(added[~noisy]).max() < 0.01 and added[noisy].std() > 4
    for general in (SEPARABLE, AFFINE):
        errors = np.abs(rendered(features | general) - fast)
        assert errors.max() < 3 and errors.mean() < 0.4


def test_packed_pixels_blend_as_their_bytes_do():
    rng = np.random.default_rng(0)
    first, second = rng.choice([0, 1, 127, 128, 254, 255, *range(0, 256, 7)], (2, 4, 5000)).astype(np.int32)
    weight = rng.integers(0, 257, 5000, np.int32)
    blended = packed.blend(packed.pack(first), packed.pack(second), weight)
    expected = np.floor(first + (second - first) * weight / 256 + 0.5)
    np.testing.assert_array_equal([packed.byte(blended, place) for place in range(4)], expected)


@pytest.mark.parametrize("turns", [-0.5, -0.31, -0.015, 0, 0.1, 0.5])
def test_hue_equals_tf_image_adjust_hue(turns):
    colours = np.array([*itertools.product([0, 40, 41, 200, 255], repeat=3)], np.float32)[None]
    shifted = (
        np.stack(
            tf.function(shift_hue, jit_compile=True)(
                tf.unstack(np.int32(colours), axis=-1), tf.constant(turns, tf.float32)
            ),
            axis=-1,
        )
        / 256
    )
    np.testing.assert_allclose(shifted, tf.image.adjust_hue(colours, turns), atol=0.07)

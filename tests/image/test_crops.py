"""Windows against their definitions, and resizing against Pillow."""

import functools
import io
import math
import random

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tfinput.image.crops import windows
from tfinput.image.crops.cropper import Cropper
from tfinput.image.crops.resizing import Filter, resized
from tfinput.image.options import CropOptions, Frame
from tfinput.image.sample import LazyImage

pytestmark = pytest.mark.oldest_too

SAMPLES = 4000
SIZE = (20, 28)


def drawn_windows(draw):
    """Returns [SAMPLES, 4]: top, left, height and width."""
    draws = np.random.default_rng(0).random((SAMPLES, windows.RANDOM_WINDOW_DRAWS), np.float32)
    return tf.function(
        lambda: tf.map_fn(lambda each: tf.concat(draw(each), 0), draws), autograph=False
    )().numpy()


def defined_windows(size, area, ratio, spare, otherwise):
    """The same by the papers' loop, which takes the first of ten tries that leaves `spare` pixels."""
    rng, (height, width) = random.Random(0), size

    def one():
        for _ in range(10):
            pixels, shape = height * width * rng.uniform(*area), math.exp(rng.uniform(*np.log(ratio)))
            h, w = round(math.sqrt(pixels / shape)), round(math.sqrt(pixels * shape))
            if 0 < h <= height - spare and 0 < w <= width - spare:
                return rng.randint(0, height - h), rng.randint(0, width - w), h, w
        return otherwise

    return np.array([one() for _ in range(SAMPLES)])


def assert_same_distribution(ours, theirs):
    """Kolmogorov and Smirnov's test at 0.001, of the place, the sides, the area and the ratio."""

    def measures(rows):
        return [*rows.T, rows[:, 2] * rows[:, 3], rows[:, 3] / rows[:, 2]]

    for first, second in zip(measures(ours.astype(int)), measures(theirs), strict=True):
        below = [
            np.searchsorted(np.sort(each), [first, second], "right") / len(each) for each in (first, second)
        ]
        assert np.abs(below[0] - below[1]).max() < 1.95 * math.sqrt(2 / len(first))


@pytest.mark.parametrize(
    ("size", "area", "ratio", "central"),
    [
        ((375, 500), (0.08, 1), (3 / 4, 4 / 3), (0, 0, 375, 500)),
        ((60, 400), (0.08, 1), (3 / 4, 4 / 3), (0, 160, 60, 80)),
        ((400, 60), (0.08, 1), (3 / 4, 4 / 3), (160, 0, 80, 60)),
        ((9, 7), (0.3, 0.9), (0.5, 3), (0, 0, 9, 7)),
        ((32, 32), (1, 1), (1, 1), None),
        ((30, 41), (1, 1), (1, 1), (0, 5, 30, 30)),
    ],
)
def test_random_crops_follow_their_definition(size, area, ratio, central):
    ours = drawn_windows(lambda drawn: windows.random_crop(tf.constant(size, tf.float32), drawn, area, ratio))
    assert (ours[:, :2] >= 0).all() and (ours[:, :2] + ours[:, 2:] <= size).all()
    assert_same_distribution(ours, defined_windows(size, area, ratio, 0, central))


def test_erased_windows_follow_their_definition():
    ours = drawn_windows(lambda drawn: windows.erased_window(tf.constant([96.0, 224.0]), drawn))
    assert_same_distribution(ours, defined_windows((96, 224), (0.02, 0.33), (1 / 3.3, 1 / 0.3), 1, None))


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def speckles(size, seed=0, grain=1):
    pixels = np.random.default_rng(seed).integers(
        0, 256, (-(-size[0] // grain), -(-size[1] // grain), 3), np.uint8
    )
    return Image.fromarray(pixels).resize(size[::-1], Image.BICUBIC)


def lazy(file):
    return LazyImage.of_file(file, tf.constant(0, tf.int64), defers_jpeg=True)


@functools.cache
def resizer(size=SIZE, **kind):
    def resize(file, window, flip):
        window = windows.Window(*tf.split(window, 2))
        return resized(lazy(file), window, flip, size, Filter(**kind), blends_outside=False)

    specs = [tf.TensorSpec([], tf.string), tf.TensorSpec([4]), tf.TensorSpec([2], tf.bool)]
    return tf.function(resize, input_signature=specs, autograph=False)


def errors(file, window, flip=(False, False), size=SIZE):
    top, left, height, width = window
    crop = Image.open(io.BytesIO(file)).convert("RGB").crop((left, top, left + width, top + height))
    expected = np.flip(crop.resize(size[::-1], Image.BILINEAR), np.flatnonzero(flip))
    return np.abs(resizer(size)(file, np.float32(window), np.array(flip)).numpy().astype(int) - expected)


def test_resizing_is_pillows_at_every_scale():
    rng, file = np.random.default_rng(0), encoded(speckles((140, 196)), "PNG")
    exact = [(reach * SIZE[0] + more, reach * SIZE[1]) for reach in (1, 2, 3, 5) for more in (0, 1)]
    anyhow = [rng.integers(1, np.multiply(SIZE, rng.uniform(0.2, 7))) for _ in range(80)]
    for size in [(1, 1), (1, 196), (140, 1), (140, 196), *exact, *anyhow]:
        corner = rng.integers(0, np.subtract((141, 197), size))
        wrong = errors(file, (*corner, *size), rng.random(2) < 0.5)
        assert wrong.max() <= 2 and wrong.mean() < 0.5, size


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGB", {"subsampling": 0}),
        ("RGB", {"subsampling": 2}),
        ("RGB", {"progressive": True}),
        ("L", {}),
        ("CMYK", {}),
    ],
)
def test_a_part_of_a_jpeg_is_that_part_of_the_whole(mode, options):
    rng = np.random.default_rng(1)
    for scale in (0.3, 1, 2.5, 4, 7, 14, 40):
        size = np.int32(np.multiply(SIZE, scale))
        whole = size + rng.integers(0, 40, 2)
        file = encoded(
            speckles(whole.tolist(), grain=round(8 * max(scale, 1))).convert(mode), "JPEG", **options
        )
        for corner in ((0, 0), rng.integers(0, whole - size + 1), whole - size):
            assert errors(file, (*corner, *size)).mean() < 1, (scale, corner)


def test_without_antialiasing_it_is_tf_image_resize():
    image = speckles((200, 200))
    for size in ((7, 9), (37, 50), (55, 70), (190, 200)):
        ours = resizer(antialiases=False)(encoded(image, "PNG"), np.float32([0, 0, *size]), np.zeros(2, bool))
        assert np.abs(ours.numpy() - tf.image.resize(np.array(image)[: size[0], : size[1]], SIZE)).max() <= 2


def evaluator(size, **keys):
    cropper = Cropper(Frame(image_size=size), CropOptions(**keys).unaugmented())
    return tf.function(
        lambda file: cropper.alone(lazy(file), (), tf.zeros([2], tf.int64)).features["canvas"],
        input_signature=[tf.TensorSpec([], tf.string)],
        autograph=False,
    )


def resized_and_cropped(image, short_side, size, kind=Image.BILINEAR):
    """torchvision's Resize and CenterCrop."""
    width, height = (short_side * side // min(image.size) for side in image.size)
    left, top = round((width - size) / 2), round((height - size) / 2)
    return np.array(image.resize((width, height), kind))[top : top + size, left : left + size].astype(int)


@pytest.mark.parametrize("kind", ["bilinear", "bicubic"])
def test_evaluation_resizes_and_then_crops_the_centre(kind):
    evaluate = evaluator(28, interpolation=kind)
    for size in [
        (32, 32),
        (32, 45),
        (5, 3),
        (1, 1),
        (21, 33),
        (64, 64),
        (75, 50),
        (96, 131),
        (150, 171),
        (230, 199),
    ]:
        # Pillow clips between its two passes, which come in the other order. So no value is near 0 or 255.
        image = speckles(size).point(lambda value: 64 + value // 2)
        expected = resized_and_cropped(image, 32, 28, Image.Resampling[kind.upper()])
        assert np.abs(evaluate(encoded(image, "PNG")).numpy() - expected).max() <= 2, size


@pytest.mark.parametrize(
    ("output", "share", "short_side"), [(224, 0.875, 256), (224, 0.9655, 232), (224, 0.95, 235)]
)
def test_the_short_side_is_that_of_the_usual_recipes(output, share, short_side):
    window = windows.centre_crop(tf.constant([500.0, 500.0]), (output, output), share)
    assert window.size.numpy() == pytest.approx(500 * output / short_side)


@pytest.mark.integration
def test_real_photos_are_within_two_grey_levels_of_pillow(reference):
    rng, evaluate = np.random.default_rng(0), evaluator(224)
    for number, path in enumerate(sorted((reference / "coco/train2017").iterdir())[:20]):
        image, file = Image.open(path).convert("RGB"), path.read_bytes()
        assert np.abs(evaluate(file).numpy() - resized_and_cropped(image, 256, 224)).mean() < 0.5
        drawn = rng.random(windows.RANDOM_WINDOW_DRAWS, np.float32)
        window = windows.random_crop(
            tf.constant(image.size[::-1], tf.float32), drawn, (0.08, 1), (3 / 4, 4 / 3)
        )
        window = np.concatenate(window).astype(int)
        assert errors(file, window, size=(224, 224)).mean() < 0.5
        # Here the decoder shrinks it first.
        assert errors(file, window, size=(64, 64)).mean() < 2, number

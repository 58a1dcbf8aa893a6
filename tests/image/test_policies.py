"""Each operation against Pillow, with the arguments that timm and torchvision give it, and what the policies draw."""

import dataclasses
import functools

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageEnhance, ImageOps

from tests.image.test_crops import speckles
from tfinput.image.crops.policies import DRAWS_PER_STEP, RAND_AUGMENT, TRIVIAL_AUGMENT_WIDE, Policy
from tfinput.image.options import CropOptions
from tfinput.image.rendering import packed

pytestmark = pytest.mark.oldest_too

SIZE, FILL = (45, 70), (124, 116, 104)
RAND, TRIVIAL = (Policy.of(CropOptions(auto_augment=name)) for name in ("rand", "trivial"))
BOTH = dataclasses.replace(RAND, table=RAND_AUGMENT | TRIVIAL_AUGMENT_WIDE)


def affine(image, *matrix):
    return image.transform(image.size, Image.AFFINE, matrix, Image.BILINEAR, fillcolor=FILL)


# From an image and a signed strength.
TIMM = {
    "autocontrast": lambda image, f: ImageOps.autocontrast(image),
    "equalize": lambda image, f: ImageOps.equalize(image),
    "invert": lambda image, f: ImageOps.invert(image),
    "posterize": lambda image, f: image.point(lambda value: value & -(2 ** (4 + int(4 * abs(f))))),
    "solarize": lambda image, f: ImageOps.solarize(image, 256 - int(256 * abs(f))),
    "solarize_add": lambda image, f: image.point(lambda value: value + int(110 * abs(f)) * (value < 128)),
    "saturation": lambda image, f: ImageEnhance.Color(image).enhance(1 + 0.9 * f),
    "contrast": lambda image, f: ImageEnhance.Contrast(image).enhance(1 + 0.9 * f),
    "brightness": lambda image, f: ImageEnhance.Brightness(image).enhance(1 + 0.9 * f),
    "sharpness": lambda image, f: ImageEnhance.Sharpness(image).enhance(1 + 0.9 * f),
    "rotate": lambda image, f: image.rotate(30 * f, Image.BILINEAR, fillcolor=FILL),
    "shear_y": lambda image, f: affine(image, 1, 0, 0, 0.3 * f, 1, 0),
    "shear_x": lambda image, f: affine(image, 1, 0.3 * f, 0, 0, 1, 0),
    "shift_y": lambda image, f: affine(image, 1, 0, 0, 0, 1, 0.45 * f * image.height),
    "shift_x": lambda image, f: affine(image, 1, 0, 0.45 * f * image.width, 0, 1, 0),
}
TORCHVISION = {
    "identity": lambda image, f: image,
    **{name: TIMM[name] for name in ("autocontrast", "equalize")},
    "posterize": lambda image, f: ImageOps.posterize(image, 8 - round(6 * abs(f))),
    "solarize": lambda image, f: ImageOps.solarize(image, 255 * (1 - abs(f))),
    **{
        name: lambda image, f, name=name, times=times: TIMM[name](image, times * f)
        for names, times in [
            ("saturation contrast brightness sharpness", 1.1),
            ("rotate", 4.5),
            ("shear_y shear_x", 3.3),
        ]
        for name in names.split()
    },
    "shift_y_pixels": lambda image, f: affine(image, 1, 0, 0, 0, 1, int(32 * f)),
    "shift_x_pixels": lambda image, f: affine(image, 1, 0, int(32 * f), 0, 1, 0),
}
EXACT = {
    "identity",
    "equalize",
    "invert",
    "posterize",
    "solarize",
    "solarize_add",
    "shift_y_pixels",
    "shift_x_pixels",
}


@functools.partial(tf.function, jit_compile=True, autograph=False)
def run(pixels, rows, amounts):
    return packed.as_bytes(BOTH.run(packed.of_bytes(pixels), rows, amounts, packed.colour(FILL)))


def ours(image, *steps):
    """Takes two steps, each a name and an amount. None is no operation."""
    rows = np.int32([[*BOTH.table, None].index(name) for name, _ in steps])
    return run(np.array(image), rows, np.float32([amount for _, amount in steps])).numpy().astype(int)


def images():
    """A sharp one, a dull one with a flat channel, and a flat one."""
    dull = np.array(speckles(SIZE, grain=5)) // [3, 9, 256] + [40, 200, 77]
    return (
        speckles(SIZE, grain=2),
        Image.fromarray(dull.astype(np.uint8)),
        Image.new("RGB", SIZE[::-1], (0, 9, 255)),
    )


@pytest.mark.parametrize(("policy", "peer"), [(RAND, TIMM), (TRIVIAL, TORCHVISION)], ids=["rand", "trivial"])
def test_each_operation_is_pillows(policy, peer):
    assert list(policy.table) == list(peer)
    for name, (weakest, strongest, signed) in policy.table.items():
        for f in (0, 0.23, -0.61, 0.9, -1, 1):
            amount = (weakest + (strongest - weakest) * abs(f)) * (np.sign(f) if signed else 1)
            for image in images():
                wrong = np.abs(ours(image, (name, amount), (None, 0)) - np.array(peer[name](image, f)))
                # Pillow rounds a warp down, and a pixel on the very edge of one may fall either way.
                moves = name.startswith(("rotate", "shear", "shift"))
                assert (wrong > (2 if moves else 1)).mean() <= (0.005 if moves else 0), (name, f)
                assert not (name in EXACT and wrong.any()), (name, f)


def test_steps_run_in_order():
    image = images()[0]
    expected = ImageOps.equalize(ImageOps.solarize(image, 100))
    assert np.array_equal(ours(image, ("solarize", 100), ("equalize", 0)), expected)


def chosen(policy, count=60_000):
    rows, amounts = policy.choose(np.random.default_rng(0).random(count * DRAWS_PER_STEP, np.float32))
    return np.bincount(rows) / count, amounts.numpy()[rows == list(policy.table).index("rotate")]


def test_rand_augment_runs_half_of_its_draws_at_a_normal_strength():
    shares, degrees = chosen(RAND)
    assert RAND.steps == 2 and shares == pytest.approx([1 / 30] * 15 + [1 / 2], rel=0.07)
    assert np.percentile(np.abs(degrees) / 30, [16, 50, 84, 100]) == pytest.approx(
        [0.85, 0.9, 0.95, 1], abs=0.005
    )
    assert (degrees < 0).mean() == pytest.approx(0.5, abs=0.03)


def test_trivial_augment_runs_one_operation_at_a_uniform_strength():
    shares, degrees = chosen(TRIVIAL)
    assert TRIVIAL.steps == 1 and shares == pytest.approx([1 / 14] * 14, rel=0.05)
    levels, counts = np.unique(np.abs(degrees), return_counts=True)
    assert levels == pytest.approx(np.linspace(0, 135, 31)) and counts.max() < 1.6 * counts.min()

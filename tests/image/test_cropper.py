"""What follows the resize: shifts, turns, colour, erasing and mixing, alone and in a stream."""

import collections

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageEnhance

import tfinput
from tests.image.test_crops import speckles
from tfinput.errors import ConfigError
from tfinput.image.crops.cropper import Cropper, compiled_finish
from tfinput.image.crops.mixing import beta
from tfinput.image.options import CropOptions, Frame
from tfinput.image.sample import LazyImage

pytestmark = pytest.mark.oldest_too

WHOLE = {"crop_area": (1, 1), "crop_ratio": (1, 1), "horizontal_flip_probability": 0}
MEAN_COLOUR = (124, 116, 104)


def features_of(pixels, count, frame=None, **keys):
    """Returns the compact batch of `count` draws for one image."""
    cropper = Cropper(frame or Frame(image_size=len(pixels)), CropOptions(**WHOLE | keys))

    def one(number):
        image = LazyImage.of_pixels(tf.constant(pixels), number)
        return cropper.alone(image, (), tf.stack([number, 7])).features

    return next(tf.data.Dataset.range(count).map(one).batch(count).as_numpy_iterator())


def test_padding_and_flips_give_every_shift_equally_often():
    pixels, frame = np.array(speckles((8, 10))), Frame(image_size=(8, 10), dtype="uint8", pad_value=7)
    padded = np.pad(pixels, [(2, 2), (2, 2), (0, 0)], constant_values=7)
    possible = {
        np.flip(padded[y : y + 8, x : x + 10], axes).tobytes()
        for y, x in np.ndindex(5, 5)
        for axes in ((), 0, 1, (0, 1))
    }
    keys = {"crop_padding": 2, "horizontal_flip_probability": 0.5, "vertical_flip_probability": 0.5}
    keys["crop_ratio"] = (1.25, 1.25)
    finished, _ = compiled_finish(frame, CropOptions(**keys))(features_of(pixels, 4000, frame, **keys), {})
    assert finished.keys() == {"images", "source_ids"}
    seen = collections.Counter(each.tobytes() for each in finished["images"].numpy())
    assert seen.keys() == possible and 20 < min(seen.values()) < max(seen.values()) < 65
    # Where another step follows, each image is shifted alone.
    each_alone = features_of(pixels, 50, frame, **keys, erase_probability=1e-9)["canvas"]
    assert np.array_equal(each_alone, finished["images"][:50])


def test_a_rotation_is_pillows_on_the_padding():
    image, frame = speckles((24, 24), grain=6), Frame(image_size=24, pad_value=114)
    angles = np.arange(-40, 40, 0.1)
    turned = np.array([image.rotate(each, Image.BILINEAR, fillcolor=(114,) * 3) for each in angles], int)
    crops = features_of(np.array(image), 40, frame, rotation=30)["canvas"]
    wrong = np.array([np.abs(turned - each).mean((1, 2, 3)) for each in crops])
    found = angles[wrong.argmin(1)]
    assert wrong.min(1).max() < 1 and -30.1 < found.min() < -20 and 20 < found.max() < 30.1


def test_a_translation_shifts_by_whole_pixels():
    pixels = np.array(speckles((8, 8)))
    padded = np.pad(pixels, [(2, 2), (2, 2), (0, 0)])
    seen = {each.tobytes() for each in features_of(pixels, 500, translation=0.25)["canvas"]}
    assert seen == {padded[y : y + 8, x : x + 8].tobytes() for y, x in np.ndindex(5, 5)}


def test_colour_is_jittered_before_erasing():
    image = Image.new("RGB", (16, 16), (200, 40, 90))
    crops = features_of(np.array(image), 400, saturation=0.5, erase_probability=0.25)["canvas"]
    erased = (crops == MEAN_COLOUR).all(-1)
    assert erased.any((1, 2)).mean() == pytest.approx(0.25, abs=0.06)
    assert np.array_equal(erased, erased.any(2)[:, :, None] & erased.any(1)[:, None])
    allowed = np.array(
        [ImageEnhance.Color(image).enhance(f).getpixel((0, 0)) for f in np.linspace(0.5, 1.5, 200)]
    )
    colours = np.unique(crops[~erased], axis=0)
    assert len(colours) > 50 and np.abs(colours[:, None] - allowed).max(-1).min(-1).max() <= 1


@pytest.mark.parametrize("dtype", ["uint8", "float32", "bfloat16"])
def test_finishing_normalises(dtype):
    frame, canvas = Frame(image_size=4, dtype=dtype), np.array(speckles((10, 7))).reshape(2, 5, 7, 3)
    images = compiled_finish(frame, CropOptions())({"canvas": canvas}, {})[0]["images"]
    expected = canvas if dtype == "uint8" else (canvas / 255 - frame.mean) / frame.stddev
    assert images.dtype == dtype
    np.testing.assert_allclose(
        tf.cast(images, tf.float32), expected, atol=0.01 if dtype == "bfloat16" else 1e-5
    )


def test_noise_multiplies_the_distance_from_the_mean():
    frame, keys = Frame(image_size=32), {"noise_probability": 0.5, "noise_stddev": 0.1}
    features = features_of(np.full((32, 32, 3), 200, np.uint8), 16, **keys)
    images = compiled_finish(frame, CropOptions(**keys))(features, {})[0]["images"].numpy()
    spreads = (images / ((200 / 255 - np.array(frame.mean)) / frame.stddev)).std((1, 2, 3))
    assert set(spreads.astype(float).round(2)) == {0, 0.1}


@pytest.mark.parametrize("alpha", [0.001, 0.2, 1, 32])
def test_shares_follow_a_beta_distribution(alpha):
    ours, theirs = (
        beta(tf.constant([1, 2]), tf.fill([20_000], float(alpha))),
        np.random.default_rng(0).beta(alpha, alpha, 20_000),
    )
    edges = [0, 0.01, 0.1, 0.3, 0.45, 0.55, 0.7, 0.9, 0.99, 1]
    assert np.histogram(ours, edges)[0].sum() == 20_000
    assert np.histogram(ours, edges)[0] == pytest.approx(np.histogram(theirs, edges)[0], abs=300)


@pytest.fixture(scope="module")
def primaries(tmp_path_factory):
    """Class n is full in channel n, so a channel's mean is that class's share of the pixels."""
    root = tmp_path_factory.mktemp("primaries")
    for label, number in np.ndindex(3, 6):
        (root / str(label)).mkdir(exist_ok=True)
        Image.new("RGB", (20 + number, 24), tuple(255 * np.eye(3, dtype=int)[label])).save(
            root / f"{label}/{number}.png"
        )
    return {
        "task": "classification",
        "files": root,
        "batch_size": 8,
        "image_size": [12, 15],
        "dtype": "uint8",
    }


def rows_of(batches, count):
    pairs = [(features["images"], labels["labels"]) for features, labels in batches.take(count)]
    return [np.concatenate(each) for each in zip(*pairs, strict=True)]


@pytest.mark.integration
def test_soft_labels_are_the_shares_of_the_pixels_on_any_number_of_replicas(primaries):
    keys = primaries | {"mixup_alpha": 0.8, "cutmix_alpha": 1}
    images, labels = rows_of(tfinput.load(keys)("train"), 60)
    cut = np.isin(images, (0, 255)).all((1, 2, 3))
    assert images[cut].mean((1, 2)) / 255 == pytest.approx(labels[cut], abs=1e-6)
    assert np.abs(images[~cut] - 255 * labels[~cut, None, None]).max() <= 0.5
    assert cut[labels.max(1) < 1].mean() == pytest.approx(0.5, abs=0.1)

    on_device = tfinput.load(keys, finish_on="device")
    second_of_four = on_device("train", input_context=tf.distribute.InputContext(4, 1, 4), start_step=3)
    for whole, part in zip((images, labels), rows_of(second_of_four.map(on_device.finish), 5), strict=True):
        assert np.array_equal(whole[(8 * np.arange(3, 8)[:, None] + [2, 3]).ravel()], part)


@pytest.mark.integration
def test_an_erased_or_uncovered_pixel_counts_for_the_image_that_it_was_in(primaries):
    # What is erased or uncovered is then black.
    keys = primaries | {"cutmix_alpha": 1, "mean": [0, 0, 0]}
    images, labels = rows_of(tfinput.load(keys)("train"), 10)
    assert images.mean((1, 2)) / 255 == pytest.approx(labels, abs=1e-6)
    for more in ({"erase_probability": 1}, {"crop_padding": 2}):
        partly_black, its_labels = rows_of(tfinput.load(keys | more)("train"), 10)
        shown = partly_black.any(-1)
        assert 0.6 < shown.mean() < 0.95 and np.array_equal(partly_black[shown], images[shown])
        assert np.array_equal(its_labels, labels)


@pytest.mark.integration
@pytest.mark.parametrize(("key", "cuts"), [("mixup_alpha", False), ("cutmix_alpha", True)])
def test_one_kind_of_mixing_has_every_draw(primaries, key, cuts):
    images, labels = rows_of(tfinput.load(primaries, **{key: 1})("train"), 20)
    mixed = labels.max(1) < 1
    assert mixed.mean() > 0.5 and (np.isin(images[mixed], (0, 255)).all((1, 2, 3)) == cuts).all()


@pytest.mark.integration
def test_a_policy_resumes_exactly(primaries):
    input_fn = tfinput.load(primaries, auto_augment="rand")
    images, _ = rows_of(input_fn("train"), 30)
    assert np.array_equal(images[-16:], rows_of(input_fn("train", start_step=28), 2)[0])
    assert (images == MEAN_COLOUR).all(-1).any((1, 2)).mean() == pytest.approx(1 - (5 / 6) ** 2, abs=0.1)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("crop_area", [8, 100]),
        ("crop_area", [1, 0.5]),
        ("crop_ratio", [0, 1]),
        ("eval_crop", 256),
        ("auto_augment_strength", 9),
        ("auto_augment", "v0"),
        ("mixup_alpha", -1),
    ],
)
def test_a_value_on_another_scale_is_refused(key, value):
    with pytest.raises(ConfigError, match=key):
        tfinput.load(task="classification", **{key: value})

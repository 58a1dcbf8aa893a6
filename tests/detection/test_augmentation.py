"""Pixels, boxes and masks under flips, jitter, colour and noise."""

import numpy as np
import pytest
import tensorflow as tf

from tests.detection import records
from tests.detection.records import examples, load, noise_image, record

RAW = {"mean": (0, 0, 0), "stddev": (1, 1, 1), "noise_probability": 0}
SIZES = [(30, 40), (64, 96), (50, 20), (200, 150), (1, 300), (7, 1)]


@pytest.mark.integration
def test_pixels_equal_tf_image_resize_under_flips_and_jitter(tmp_path):
    images = [noise_image(*size) for size in SIZES]
    files = records.write(tmp_path, map(record, images))
    input_fn = load(
        files,
        image_size=(60, 90),
        antialias=False,
        noise_probability=0,
        vertical_flip_probability=0.5,
        scale_range=(0.3, 2),
    )
    flips, offsets = set(), set()
    for number, (features, _) in enumerate(examples(input_fn(), 48)):
        source = (images[number % len(images)] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        top, left = features["crop_offset"].astype(int)
        height, width, inverse_scale, *size = features["image_info"]
        assert 0.3 <= 1 / inverse_scale / min(60 / size[0], 90 / size[1]) <= 2
        errors = {}
        for axes in [(), (0,), (1,), (0, 1)]:
            view = tf.image.resize(np.flip(source, axes), [int(height), int(width)])[
                top : top + 60, left : left + 90
            ]
            errors[axes] = np.abs(features["images"] - tf.image.pad_to_bounding_box(view, 0, 0, 64, 96)).max()
        assert min(errors.values()) < 0.02
        flips.add(min(errors, key=errors.get))
        offsets.add((top, left))
    assert len(flips) == 4
    assert len(offsets) > 10


def drawn_shapes(rng):
    """Returns a record of up to three triangles, each alone in the colour channel that its label names."""
    height, width = rng.integers(60, 260, 2)
    rows, columns = np.indices((height, width)) + 0.5
    masks, boxes = [], []
    for _ in range(3):
        (top, left), (high, wide) = (
            rng.integers(0, [height // 2, width // 2]),
            rng.integers(25, [height // 2, width // 2]),
        )
        box = (rows > top) & (rows < top + high) & (columns > left) & (columns < left + wide)
        masks.append(box & ((rows - top) / high + (columns - left) / wide < 1.2))
        boxes.append((top, left, top + high, left + wide))
    return record(np.stack(masks, axis=-1).astype(np.uint8) * 255, boxes, [1, 2, 3], masks)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"scale_range": (0.4, 2.5), "vertical_flip_probability": 0.5, "anchor_targets": "sparse"},
        {
            "scale_range": (0.4, 2.5),
            "vertical_flip_probability": 0.5,
            "group_by_orientation": True,
            "brightness": 0.1,
            "contrast": 0.1,
            "saturation": 0.1,
            "noise_probability": 0.5,
            "noise_stddev": 0.05,
            "anchor_targets": "single_stage",
        },
    ],
    ids=["flip", "jitter", "everything"],
)
@pytest.mark.integration
def test_pixels_boxes_and_masks_stay_on_the_same_object(tmp_path, keys):
    rng = np.random.default_rng(0)
    files = records.write(tmp_path, [drawn_shapes(rng) for _ in range(12)])
    input_fn = load(
        files, **{**RAW, "image_size": (128, 192), "use_instance_mask": True, "gt_mask_size": 28, **keys}
    )
    removed, agreement = 0, []
    for features, labels in examples(input_fn(), 48):
        shown = features["images"] > 0.5
        classes = labels["gt_classes"][:, 0].astype(int)
        for channel in range(3):
            if channel + 1 not in classes:
                removed += 1
                assert shown[..., channel].sum() <= 8
                continue
            row = list(classes).index(channel + 1)
            box, mask = labels["gt_boxes"][row], labels["cropped_gt_masks"][row, 2:-2, 2:-2] > 0.5
            assert np.all(box >= 0) and np.all(box[2:] <= shown.shape[:2]) and np.all(box[2:] > box[:2])
            points = np.argwhere(shown[..., channel]) + 0.5
            assert np.all(points > box[:2] - 1.5) and np.all(points < box[2:] + 1.5)
            if (box[2:] - box[:2]).min() > 16:
                y, x = (np.linspace(box[axis] + 0.5, box[axis + 2] - 0.5, 28).astype(int) for axis in (0, 1))
                agreement.append((shown[y][:, x, channel] == mask).mean())
    assert (removed > 0) == ("scale_range" in keys)
    assert len(agreement) > 50 and min(agreement) > 0.8 and np.mean(agreement) > 0.92


@pytest.mark.integration
def test_noise_is_gaussian_fresh_and_independent_of_the_flip(tmp_path):
    image = np.full((64, 96, 3), 255, np.uint8)
    files = records.write(tmp_path, [record(image, [0, 0, 20, 20])])
    found = examples(load(files, **{**RAW, "noise_probability": 0.5}, batch_size=8)(), 160)
    noisy = np.array([features["images"].std() > 0.01 for features, _ in found])
    flipped = np.array([labels["gt_boxes"][0, 1] > 0 for _, labels in found])
    assert np.bincount(2 * noisy + flipped).min() > 25
    draws = np.array([(features["images"] - 1) / 0.2 for features, _ in found])[noisy]
    np.testing.assert_allclose([draws.mean(), draws.std(), (draws**4).mean()], [0, 1, 3], atol=0.03)
    for axis in range(4):
        assert abs((draws * np.roll(draws, 1, axis)).mean()) < 0.01


@pytest.mark.integration
def test_noise_is_drawn_for_the_source_s_pixels_and_resized_with_them(tmp_path):
    """As in SageMaker-CV. An enlarged image's noise is the resize of what it has at its own size."""
    files = records.write(tmp_path, [record(noise_image(32, 48))])
    keys = {**RAW, "noise_probability": 1, "anchor_targets": "none"}
    [(small, _)], [(large, _)] = (
        examples(load(files, **keys, image_size=size)(), 1) for size in [(32, 48), (64, 96)]
    )
    assert small["images"].max() > 1.2
    np.testing.assert_allclose(large["images"], tf.image.resize(small["images"], [64, 96]), atol=1e-5)


def test_colour_jitter_follows_its_formula(tmp_path):
    image = noise_image(64, 96) // 2 + 40
    files = records.write(tmp_path, [record(image)])
    keys = {"brightness": 0.3, "contrast": 0.2, "saturation": 0.1, "horizontal_flip_probability": 0}
    input_fn = load(files, **RAW, **keys, finish_on="device", batch_size=16)
    compact, labels = next(iter(input_fn()))
    factors = compact["colour"].numpy()[:, :3]
    np.testing.assert_allclose(np.abs(factors - 1).max(axis=0), [0.3, 0.2, 0.1], rtol=0.3)
    grey = image @ [0.299, 0.587, 0.114]
    for pixels, (brightness, contrast, saturation) in zip(
        input_fn.finish(compact, labels)[0]["images"], factors, strict=True
    ):
        expected = grey[..., None] + saturation * (image - grey[..., None])
        expected = np.clip(brightness * (grey.mean() + contrast * (expected - grey.mean())) / 255, 0, 1)
        np.testing.assert_allclose(pixels, expected, atol=0.6 / 255)

"""Rotation, shear, translation, mosaic, mixup and copy-paste: pixels and labels against independent answers."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfinput
from tests.detection import records
from tests.detection.records import examples, record
from tests.detection.shapes import EVERY_LABEL, assert_labels_fit, core, load, write_shapes
from tests.test_specs import assert_declared

JITTER = {"scale_range": (0.6, 1.6), "vertical_flip_probability": 0.3}
WARP = {"rotation": 60, "shear": 15, "translation": 0.2}
PARTNERS = {"mosaic_probability": 0.6, "mixup_probability": 0.5, "copy_paste_probability": 0.7}
ALL_RECIPES = {
    "plain": {**JITTER, "resize": "stretch"},
    "warp": {**WARP, "short_edges": [64, 96], "group_by_orientation": True},
    "partners": {**JITTER, **PARTNERS, "translation": 0.1, "finish_on": "device"},
    "everything": {
        **JITTER,
        **WARP,
        **PARTNERS,
        "group_by_orientation": True,
        "anchor_targets": "sparse",
        "max_level": 4,
    },
}


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("shapes"))


def finished_examples(input_fn, steps):
    for batch in input_fn().take(steps):
        features, labels = tf.nest.map_structure(np.asarray, input_fn.finish(*batch))
        for row in range(len(features["source_ids"])):
            yield tuple({key: value[row] for key, value in part.items()} for part in (features, labels))


@pytest.mark.integration
@pytest.mark.parametrize(
    "name", [*list(ALL_RECIPES)[:-1], pytest.param("everything", marks=pytest.mark.oldest_too)]
)
def test_pixels_boxes_masks_and_keypoints_stay_on_the_same_object(shapes, name):
    keys = ALL_RECIPES[name]
    input_fn, counts, visibilities = load(shapes, **EVERY_LABEL, **keys), [], set()
    for features, labels in finished_examples(input_fn, 16):
        counts.append(assert_labels_fit(features["images"], labels, fitted="rotation" in keys))
        visibilities |= set(labels["gt_keypoints"][..., 2].ravel().tolist())
        height, width = features["image_info"][:2].astype(int)
        assert not features["images"][height:].any() and not features["images"][:, width:].any()
    assert (max(counts) > 8) == ("mosaic_probability" in keys) and np.mean(counts) > 2
    assert visibilities == {-1, 0, 2} | ({1} if "copy_paste_probability" in keys else set())
    if name == "warp":
        assert_declared(input_fn, "train")


def smooth_image(height, width, seed):
    coarse = Image.fromarray(records.noise_image(height // 6, width // 6, seed))
    return np.asarray(coarse.resize((width, height), Image.Resampling.BICUBIC))


@pytest.mark.integration
@pytest.mark.parametrize("keys", [{}, WARP], ids=["separable", "affine"])
def test_a_mosaic_equals_pillow_s_warps_of_its_images(tmp_path, keys):
    """Each tile's map is recovered from three boxes, so the pixels are also checked against the labels."""
    images = [
        smooth_image(*size, seed) for seed, size in enumerate([(60, 90), (96, 50), (40, 40), (90, 120)])
    ]
    rng = np.random.default_rng(0)
    dots = [rng.uniform(0.05, 0.95, (60, 2)) * image.shape[:2] for image in images]
    made = [
        record(image, np.hstack([points - 0.05, points + 0.05]), range(1 + 60 * n, 61 + 60 * n))
        for n, (image, points) in enumerate(zip(images, dots, strict=True))
    ]
    keys = {"mosaic_probability": 1, "pad_value": 114, "num_classes": 241, "max_num_instances": 240, **keys}
    input_fn = load(records.write(tmp_path, made), **JITTER, **keys, min_visibility=1)
    compared, angles = 0, []
    for features, labels in examples(input_fn(), 16):
        classes = labels["gt_classes"][:, 0].astype(int) - 1
        centres = (labels["gt_boxes"][:, :2] + labels["gt_boxes"][:, 2:]) / 2
        covered, known = np.zeros((96, 128), bool), 0
        for number, image in enumerate(images):
            rows = np.flatnonzero(classes // 60 == number)
            if len(rows) < 5:
                continue
            given = np.c_[centres[rows, ::-1], np.ones(len(rows))]
            inverse, residue, *_ = np.linalg.lstsq(given, dots[number][classes[rows] % 60, ::-1], rcond=None)
            assert residue.max() < 1e-3
            angles.append(np.degrees(np.arctan(inverse[1, 0] / inverse[0, 0])))
            opaque = Image.fromarray(image).convert("RGBA")
            warped = np.asarray(
                opaque.transform(
                    (128, 96), Image.Transform.AFFINE, inverse.T.ravel(), Image.Resampling.BILINEAR
                )
            )
            inside = core(warped[..., 3] > 0, 1)
            assert np.abs(warped[inside, :3].astype(int) - features["images"][inside]).max(initial=0) <= 2
            assert not (inside & covered).any()
            covered, known, compared = covered | (warped[..., 3] > 0), known + 1, compared + inside.sum()
        if known == 4:
            assert (features["images"][core(~covered, 1)] == 114).all()
    assert compared > 16 * 96 * 128 / 2
    assert 30 < np.abs(angles).max() < 76 if "rotation" in keys else np.abs(angles).max() < 0.01


@pytest.mark.integration
def test_once_its_schedules_end_a_recipe_is_the_plain_one(shapes):
    keys = {
        **EVERY_LABEL,
        **JITTER,
        "mask_stride": 4,
        "dtype": "float32",
        "pad_value": 114,
        "min_box_size": 6,
    }
    keys |= {"hue": 0.2, "brightness": 0.3, "saturation": 0.5, "image_size": 130, "min_visibility": 0.3}
    ending = dict.fromkeys(PARTNERS, {0: 1, 2: 0})  # noqa: RUF024
    plain, composed = (
        list(load(shapes, **keys, **more)().take(5).as_numpy_iterator()) for more in ({}, ending)
    )
    for step, (expected, found) in enumerate(zip(plain, composed, strict=True)):
        if step < 2:
            assert (found[1]["gt_classes"] > 0).sum() > 2 * (expected[1]["gt_classes"] > 0).sum()
            continue
        for ours, theirs in zip(found, expected, strict=True):
            assert ours.keys() == theirs.keys()
            for key in ours.keys() - {"images", "cropped_gt_masks", "gt_instance_masks"}:
                np.testing.assert_allclose(ours[key], theirs[key], atol=1e-3, err_msg=key)
        np.testing.assert_array_equal(found[0]["images"], expected[0]["images"])
        for key in ("cropped_gt_masks", "gt_instance_masks"):
            assert np.mean(np.abs(found[1][key] - 1.0 * expected[1][key]) > 0.02) < 1e-3


@pytest.mark.integration
def test_a_shift_that_rounds_to_nothing_changes_nothing(shapes):
    keys = {**EVERY_LABEL, "dtype": "float32", "noise_probability": 0.5}
    plain, shifted = (examples(load(shapes, **keys, translation=shift)(), 16) for shift in (0, 1e-6))
    tf.nest.map_structure(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-4), shifted, plain)


@pytest.mark.integration
def test_mixup_weighs_two_images_and_noise_leaves_the_padding_alone(tmp_path):
    greys = [60, 100, 140, 180]
    made = [
        record(np.full((48, 64, 3), grey, np.uint8), [8, 8, 20, 20], [n + 1]) for n, grey in enumerate(greys)
    ]
    keys = {
        "dtype": "float32",
        "mean": (0, 0, 0),
        "stddev": (1, 1, 1),
        "image_size": (48, 80),
        "contrast": 0.3,
    }
    input_fn = load(records.write(tmp_path, made), **keys, mixup_probability=1, noise_probability=0.5)
    weights, noises = [], []
    for features, labels in examples(input_fn(), 200):
        own, other = (greys[int(label) - 1] for label in labels["gt_classes"][:2, 0])
        shown = features["images"][:, :64] * 255
        assert own != other and labels["gt_classes"][2, 0] == -1 and not features["images"][:, 64:].any()
        weight = (shown.mean() - own) / (other - own)
        # Either image has noise of its own, or none.
        spreads = [0.2 * np.hypot(a * own * (1 - weight), b * other * weight) for a, b in np.ndindex(2, 2)]
        errors = np.abs(shown.std() - np.array(spreads))
        assert errors.min() < 0.7
        weights.append(weight)
        noises.append(errors.argmin())
    # Those of Beta(32, 32).
    np.testing.assert_allclose([np.mean(weights), np.std(weights)], [0.5, 0.062], atol=0.013)
    assert np.bincount(noises, minlength=4).min() > 25


@pytest.mark.integration
def test_a_paste_removes_what_it_hides_and_fits_what_it_cuts(tmp_path):
    def drawn(boxes, labels):
        masks = np.zeros((len(boxes), 64, 64), bool)
        for mask, (top, left, bottom, right) in zip(masks, boxes, strict=True):
            mask[top:bottom, left : int(right)] = True
        return record(np.zeros((64, 64, 3), np.uint8), boxes, labels, masks, source_id=str(labels[0]))

    # The last passes the edge by a rounding error.
    hidden, cut, sliver, apart = [4, 4, 12, 12], [20, 10, 30, 50], [40, 0, 50, 32], [54, 40, 60, 64.00002]
    files = records.write(
        tmp_path, [drawn([hidden, cut, sliver, apart], [1, 2, 3, 4]), drawn([[0, 0, 52, 30]], [5])]
    )
    keys = {"image_size": 64, "batch_size": 2, "shuffle": False, "horizontal_flip_probability": 0}
    input_fn = load(files, **keys, use_instance_mask=True, copy_paste_probability=1, min_visibility=0.1)
    found = examples(input_fn(), 60)
    assert found[0][1]["gt_classes"][:4, 0].tolist() == [2, 4, 5, -1]
    np.testing.assert_allclose(
        found[0][1]["gt_boxes"][:3], [[20, 30, 30, 50], apart, [0, 0, 52, 30]], atol=1e-4
    )
    assert {int((labels["gt_classes"] > 0).sum()) - 1 for _, labels in found[1::2]} == {1, 2, 3, 4}


@pytest.mark.integration
def test_objects_past_the_limit_are_logged_and_never_background(shapes, capfd):
    keys = {"mosaic_probability": 1, "anchor_targets": "single_stage", "max_level": 4, "anchor_scale": 4}
    few, every = (examples(load(shapes, **keys, max_num_instances=limit)(), 8) for limit in (2, 12))
    log = capfd.readouterr().err
    for (features, cut), (_, whole) in zip(few, every, strict=True):
        count = (whole["gt_classes"] > 0).sum()
        assert count <= 2 or f"Image {features['source_ids']} has {count} objects once augmented" in log
        for key in (f"class_targets_{level}" for level in (2, 3, 4)):
            assert (cut[key][whole[key] > 0] != 0).all()
    assert "keeps its first 2 " in log and "keeps its first 12 " not in log


@pytest.mark.integration
@pytest.mark.parametrize("layout", ["keras_hub", "model_garden", "detr"])
def test_every_layout_has_the_new_labels_on_either_side(shapes, layout):
    keys = {**EVERY_LABEL, "mask_stride": 4, "mosaic_probability": 1, "layout": layout, "pad_value": 9}
    input_fn = load(shapes, **keys, finish_on="device")
    features, labels = input_fn.finish(*next(iter(input_fn())))
    assert labels["gt_instance_masks"].shape == [4, 40, 24, 32] and labels["gt_keypoints"].shape == [
        4,
        40,
        3,
        3,
    ]
    if layout == "detr":
        boxes = labels["boxes"].numpy()[labels["class_labels"] > 0]
        assert features["pixel_mask"].numpy().all() and (boxes[:, :2] + boxes[:, 2:] / 2 <= 1 + 1e-6).all()
        assert input_fn.preview(images=2).size[0] > 256


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"mosaic_probability": {10: 1}}, "starts at step 0"),
        ({"mixup_probability": {0: 1.5}}, "mixup_probability.*less than or equal to 1"),
        ({"mosaic_probability": [0, 1]}, "mosaic_probability"),
        ({"copy_paste_probability": 0.5}, "use_instance_mask"),
        ({"mask_stride": 4}, "use_instance_mask"),
        ({"short_edges": [64], "resize": "stretch"}, "Remove one"),
        ({"pad_value": 0.45}, "pad_value"),
        ({"rotation": 200}, "rotation"),
        ({"hue": 10}, "hue"),
        ({"transform": "flip"}, "transform.*callable"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, words):
    with pytest.raises(tfinput.ConfigError, match=words):
        load("none", **keys)

"""The keys that need no scene: sizes, padding, hue, small objects, whole-image masks and keypoints."""

import numpy as np
import pytest
import tensorflow as tf
from pycocotools.coco import COCO

import tfinput
from tests.detection import records
from tests.detection.records import examples, noise_image, record
from tests.detection.shapes import load, write_shapes
from tfinput.detection.records.keypoints import flip_indices
from tfinput.ingest.convert import convert
from tfinput.sources.tfrecord.schema import Keypoints

UNFLIPPED = {"horizontal_flip_probability": 0, "shuffle": False}


@pytest.mark.integration
def test_stretch_fills_the_frame_in_every_mode(tmp_path):
    images = [noise_image(30, 70), noise_image(200, 50)]
    files = records.write(tmp_path, [record(image, [6, 10, 24, 40]) for image in images])
    input_fn = load(files, **UNFLIPPED, batch_size=2, resize="stretch", eval_targets=True, antialias=False)
    for mode in ("train", "eval"):
        for image, (features, labels) in zip(images, examples(input_fn(mode), 2), strict=True):
            np.testing.assert_allclose(features["images"], tf.image.resize(image, [96, 128]), atol=0.51)
            scale = np.divide([96, 128], image.shape[:2])
            np.testing.assert_allclose(labels["gt_boxes"][0], np.tile(scale, 2) * [6, 10, 24, 40], rtol=1e-5)
            assert features["image_info"][[0, 1, 3, 4]].tolist() == [96, 128, *image.shape[:2]]
    np.testing.assert_array_equal(input_fn.preprocess(images[1])["images"][0], features["images"])


@pytest.mark.integration
def test_short_edges_are_drawn_under_the_cap_and_padded_with_the_value(tmp_path):
    files = records.write(tmp_path, [record(noise_image(*size) // 4) for size in [(49, 61), (20, 50)]])
    input_fn = load(files, short_edges=[40, 77, 56], pad_value=114, dtype="float32")
    sizes = {}
    for mode in ("train", "eval"):
        for features, _ in examples(input_fn(mode), 60):
            height, width = features["image_info"][:2].astype(int)
            sizes.setdefault(mode, set()).add((height, width))
            pixels = (features["images"] * [0.229, 0.224, 0.225] + [0.485, 0.456, 0.406]) * 255
            assert pixels[:height, :width].max() < 64
            pixels[:height, :width] = 114
            np.testing.assert_allclose(pixels, 114, atol=1e-3)
    assert sizes["train"] == {(40, 50), (56, 70), (77, 96), (40, 100), (51, 128)}
    assert sizes["eval"] == {(77, 96), (51, 128)}


@pytest.mark.integration
def test_hue_is_drawn_from_its_range(tmp_path):
    image = noise_image(96, 128)
    input_fn = load(
        records.write(tmp_path, [record(image)]), **UNFLIPPED, hue=0.2, batch_size=16, finish_on="device"
    )
    batch = next(iter(input_fn()))
    turns = batch[0]["colour"].numpy()[:, 3]
    assert -0.2 <= turns.min() < -0.1 and 0.1 < turns.max() <= 0.2
    for pixels, turn in zip(input_fn.finish(*batch)[0]["images"], turns, strict=True):
        np.testing.assert_allclose(pixels, tf.image.adjust_hue(np.float32(image), turn), atol=0.57)


@pytest.mark.integration
def test_small_and_mostly_cropped_objects_are_dropped(tmp_path):
    corners = np.random.default_rng(0).uniform(0, 60, (30, 2))
    boxes = np.hstack([corners, corners + np.random.default_rng(1).uniform(1, 30, (30, 2))])
    files = records.write(tmp_path, [record(noise_image(96, 96), boxes, range(1, 31))])
    input_fn = load(
        files, **UNFLIPPED, image_size=96, scale_range=(0.3, 3), min_box_size=4, min_visibility=0.4
    )
    for features, labels in examples(input_fn(), 24):
        moved = boxes * np.tile(features["image_info"][:2] / 96, 2) - np.tile(features["crop_offset"], 2)
        sides, left = (each[:, 2:] - each[:, :2] for each in (moved, np.clip(moved, 0, 96)))
        kept = np.flatnonzero((left.min(axis=1) >= 4) & (left.prod(axis=1) >= 0.4 * sides.prod(axis=1)))
        assert labels["gt_classes"][: len(kept) + 1, 0].tolist() == [*(kept + 1), -1]


@pytest.mark.integration
def test_real_keypoints_and_masks_are_those_of_pycocotools(reference, tmp_path):
    path = reference / "coco/annotations/person_keypoints_val2017.json"
    convert(path, reference / "coco/val2017", tmp_path / "val")
    keys = {"use_keypoints": True, "use_instance_mask": True, "mask_stride": 4, "image_size": 640}
    coco, people = COCO(path), 0
    mirrored = [0, *(point + (1 if point % 2 else -1) for point in range(1, 17))]
    for features, labels in examples(load(tmp_path / "val", **keys, horizontal_flip_probability=1)(), 48):
        (height, width), scale = (
            features["image_info"][:2],
            features["image_info"][:2] / features["image_info"][3:],
        )
        listed = [each for each in coco.imgToAnns[features["source_ids"]] if not each["iscrowd"]]
        for row, person in enumerate(listed):
            x, y, visibility = np.reshape(person["keypoints"], (17, 3))[mirrored].T
            expected = (
                np.stack([y * scale[0], width - x * scale[1], visibility], axis=1) * (visibility > 0)[:, None]
            )
            np.testing.assert_allclose(labels["gt_keypoints"][row], expected, atol=0.01)
            rows, columns = (
                (np.arange(2.5, side, 4) / factor).astype(int)
                for side, factor in zip((height, width), scale, strict=True)
            )
            mask = coco.annToMask(person)[:, ::-1][rows][:, columns]
            found = labels["gt_instance_masks"][row, : len(rows), : len(columns)]
            assert (found != mask).sum() <= 2 + 0.01 * mask.sum() and found.sum() == labels[
                "gt_instance_masks"
            ][row].sum()
            people += 1
    assert people > 50


@pytest.mark.parametrize(
    ("names", "stored", "pairs", "expected"),
    [
        (["nose", "left_eye", "right_eye"], None, None, (0, 2, 1)),
        (["RShoulder", "Neck", "LShoulder"], None, None, (2, 1, 0)),
        (["Left Ear", "paw.L", "tail", "paw.R", "right ear"], None, None, (4, 3, 2, 1, 0)),
        (["lefteye", "leg", "righteye"], None, None, (2, 1, 0)),
        (["0", "1", "2"], [1, 0, 2], None, (1, 0, 2)),
        (["a", "b", "c"], [1, 0, 2], [("c", 1)], (0, 2, 1)),
        (["beak", "tail"], None, [], (0, 1)),
        (["beak", "tail"], None, None, "do not tell"),
        (["left_eye", "right_eye", "left_ear"], None, None, "'left_ear' has no one twin"),
        (["a", "b", "c"], None, [(0, 3)], "0 to 2"),
        (["a", "b", "c"], None, [("a", "d")], "no keypoint"),
        (["a", "b", "c"], None, [(0, 1), (1, 2)], "two partners"),
    ],
)
def test_which_keypoints_a_flip_swaps(names, stored, pairs, expected):
    if isinstance(expected, str):
        with pytest.raises(tfinput.ConfigError, match=expected):
            flip_indices(Keypoints(names, stored), pairs)
    else:
        assert flip_indices(Keypoints(names, stored), pairs) == expected


def test_keypoints_that_cannot_be_had_or_flipped_are_refused(tmp_path, drawn):
    unnamed = write_shapes(tmp_path, count=2, names=["a", "b", "c"])
    with pytest.raises(tfinput.ConfigError, match="keypoint_flip_pairs"):
        load(unnamed, use_keypoints=True).steps()
    assert load(unnamed, use_keypoints=True, **UNFLIPPED).steps() == 1
    for files, words in (
        (drawn / "train", "lists no keypoints"),
        (records.write(tmp_path, [record(noise_image(9, 9))]), "no manifest"),
    ):
        with pytest.raises(tfinput.DataError, match=words):
            load(files, use_keypoints=True).steps()

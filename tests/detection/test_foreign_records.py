"""Records from other converters, which nobody has checked, and ours whose images were stored smaller."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfinput
from tests.detection.records import SMALL, load, noise_image, record
from tfinput.detection.records import faults
from tfinput.detection.sample import Objects
from tfinput.ingest.convert import convert

IMAGE = noise_image(64, 96)
GOOD, PARTLY_OUTSIDE = [8, 8, 24, 24], [32, 48, 60, 110]
INVERTED, EMPTY, OUTSIDE = [8, 40, 24, 20], [8, 8, 8, 24], [8, 96, 24, 112]


@given(st.lists(st.lists(st.sampled_from([-0.5, 0, 0.25, 0.5, 1, 1.5]), min_size=4, max_size=4), max_size=9))
def test_mending_keeps_exactly_the_boxes_that_cover_some_of_the_image(boxes):
    rows = tf.range(len(boxes))
    mended = faults.mend(Objects(tf.constant(boxes, tf.float32, [len(boxes), 4]), *[rows] * 5))
    cells = np.arange(0.125, 1, 0.25)
    covered = [
        (cells[(cells > y1) & (cells < y2)], cells[(cells > x1) & (cells < x2)]) for y1, x1, y2, x2 in boxes
    ]
    expected = {
        row: [ys[0] - 0.125, xs[0] - 0.125, ys[-1] + 0.125, xs[-1] + 0.125]
        for row, (ys, xs) in enumerate(covered)
        if ys.size and xs.size
    }
    assert dict(zip(mended.labels.numpy().tolist(), mended.boxes.numpy().tolist(), strict=True)) == expected


def test_smaller_stored_images_are_scored_in_their_original_pixels(drawn, tmp_path):
    convert(drawn / "annotations.json", drawn / "images", tmp_path / "small", max_side=280, masks=False)
    keys = {"batch_size": 22, "finish_on": "device"}
    (features, labels), (theirs, expected) = (
        next(iter(load(files, **keys)("eval"))) for files in (tmp_path / "small", drawn / "train")
    )
    assert 0 < np.sum(np.max(theirs["image_info"][:, 3:], axis=1) > 280) < 22
    np.testing.assert_array_equal(features["image_info"][:, 3:], theirs["image_info"][:, 3:])
    np.testing.assert_allclose(features["image_info"][:, 2], theirs["image_info"][:, 2], rtol=0.01)
    for key in ("height", "width", "groundtruth_boxes", "groundtruth_area"):
        np.testing.assert_array_equal(labels[key], expected[key])
    predictions = dict(features) | {
        "detection_boxes": labels["groundtruth_boxes"]
        * tf.tile(features["image_info"][:, None, :2], [1, 1, 2]),
        "detection_classes": labels["groundtruth_classes"],
        "detection_scores": tf.ones_like(labels["groundtruth_classes"]),
    }
    assert tfinput.evaluate_coco(predictions, drawn / "annotations.json")["AP"] > 0.999


@pytest.mark.integration
def test_dataset_parser_mends_boxes_and_knows_the_original_size():
    example = tf.train.Example.FromString(record(IMAGE, [OUTSIDE, PARTLY_OUTSIDE], [1, 2]))
    for side, length in (("height", 640), ("width", 960)):
        example.features.feature[f"tfinput/original/{side}"].int64_list.value.append(length)
    parsed = tfinput.dataset_parser(tf.constant(example.SerializeToString()), "eval", SMALL, False)
    np.testing.assert_allclose(parsed["features"]["image_info"], [64, 96, 10, 640, 960])
    assert parsed["labels"]["groundtruth_boxes"][:2].numpy().tolist() == [[0.5, 0.5, 0.9375, 1], [-1] * 4]

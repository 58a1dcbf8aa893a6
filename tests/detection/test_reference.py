"""Parity with SageMaker-CV's outputs on 50 real COCO images."""

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.commands import ROOT, run
from tests.detection import oracle
from tfinput.detection.config import DetectionOptions
from tfinput.ingest.convert import convert

pytestmark = pytest.mark.integration

UNSAMPLED = {
    "augment_input_data": False,
    "use_instance_mask": True,
    "rpn_batch_size_per_im": 10**6,
    "max_num_instances": 40,  # Holds every image, and drawing all negatives costs in proportion to it.
}


def converted(reference, folder, split):
    coco = reference / "coco"
    convert(coco / f"annotations/instances_{split}2017.json", coco / f"{split}2017", folder / split)
    return folder / split


def check_example(features, labels, expected, anchors):
    want = {
        key.split("/")[1]: expected[key]
        for key in expected.files
        if key.startswith(f"{features['source_ids']}/")
    }
    count = len(want["gt_classes"])
    np.testing.assert_allclose(features["image_info"], want["image_info"], rtol=1e-6)
    np.testing.assert_allclose(features["images"][5::29, 7::31], want["pixels"], atol=0.02)
    np.testing.assert_allclose(labels["gt_boxes"][:count], want["gt_boxes"], atol=0.01)
    np.testing.assert_array_equal(labels["gt_classes"][:count, 0], want["gt_classes"])
    np.testing.assert_allclose(labels["cropped_gt_masks"][:count] * 255, want["masks"], atol=3)
    for key in ("gt_boxes", "gt_classes", "cropped_gt_masks"):
        assert np.all(labels[key][count:] == -1)

    scores, deltas = oracle.flat(labels, "score_targets"), oracle.flat(labels, "box_targets", 4)
    want_scores, want_deltas = np.zeros(len(anchors), int), np.zeros((len(anchors), 4))
    want_scores[want["ignored"]], want_scores[want["positive"]] = -1, 1
    want_deltas[want["positive"]] = want["deltas"]
    differs = np.flatnonzero((scores != want_scores) | (np.abs(deltas - want_deltas).max(axis=1) > 1e-3))
    if differs.size:
        # Only anchors that reach some box can differ, and leaving out the rest keeps this quick.
        near = np.union1d(differs, np.union1d(want["positive"], want["ignored"]))
        ious = oracle.ious(want["gt_boxes"], anchors[near])
        assert oracle.near_ties(ious, 0.7, 0.3)[np.searchsorted(near, differs)].all()
        assert abs((scores == 1).sum() - len(want["positive"])) <= 1


def check_every_image(files, expected_path):
    input_fn = tfinput.load(task="detection", files=files, batch_size=2, num_epochs=1, **UNSAMPLED)
    anchors, seen = oracle.anchors(input_fn.config), set()
    with np.load(expected_path) as expected:
        for features, labels in input_fn("train").unbatch().as_numpy_iterator():
            check_example(features, labels, expected, anchors)
            seen.add(features["source_ids"])
    return len(seen)


@pytest.mark.oldest_too
def test_every_image_matches_the_reference_from_both_kinds_of_records(reference, tmp_path, monkeypatch):
    # In a process of its own, so that XLA optimises as it does for users.
    monkeypatch.delenv("XLA_FLAGS")
    code = f"import sys, {__name__} as t; print(*(t.check_every_image(f, sys.argv[1]) for f in sys.argv[2:]))"
    kinds = converted(reference, tmp_path, "train"), reference / "coco/records/train.tfrecord"
    assert run("-c", code, reference / "coco/expected/train.npz", *kinds, cwd=ROOT).stdout.split() == [
        "50",
        "50",
    ]


def test_dataset_parser_matches_the_reference(reference, monkeypatch):
    monkeypatch.setattr("tfinput.detection.parser.MAX_CUT_BOXES", 1)  # Only for speed: nothing is cut here.
    records = tf.data.TFRecordDataset(reference / "coco/records/train.tfrecord").take(1)
    dataset = records.map(lambda value: tfinput.dataset_parser(value, "train", UNSAMPLED, True))
    with np.load(reference / "coco/expected/train.npz") as expected:
        [(features, labels)] = dataset.as_numpy_iterator()
        check_example(features, labels, expected, oracle.anchors(DetectionOptions()))


def test_ground_truth_through_the_pipeline_scores_perfectly(reference, tmp_path):
    files = converted(reference, tmp_path, "val")
    input_fn = tfinput.load(
        task="detection", files=files, batch_size=2, use_instance_mask=True, eval_targets=True
    )
    predictions = [
        {
            **{key: features[key] for key in ("source_ids", "image_info", "valid")},
            "detection_boxes": labels["gt_boxes"],
            "detection_classes": labels["gt_classes"],
            "detection_scores": tf.ones([2, 100]),
            "detection_masks": labels["cropped_gt_masks"],
        }
        for features, labels in input_fn("eval")
    ]
    scores = tfinput.evaluate_coco(
        predictions, reference / "coco/annotations/instances_val2017.json", mask_border=2
    )
    assert scores["AP"] == pytest.approx(1.0)
    assert scores["mask_AP"] > 0.9

"""`evaluate_coco` on `detection_keypoints`, against pycocotools' own reading of the same files."""

import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import tfinput
from tests.detection.shapes import load, write_shapes
from tfinput.ingest.convert import convert


def ground_truth(files):
    """Returns the pipeline's own labels as predictions."""
    input_fn = load(files, use_keypoints=True, eval_targets=True, resize="stretch")
    return [
        {key: features[key] for key in ("source_ids", "image_info", "valid")}
        | {
            "detection_boxes": labels["gt_boxes"],
            "detection_classes": labels["gt_classes"],
            "detection_scores": np.ones(labels["gt_boxes"].shape[:2]),
            "detection_keypoints": labels["gt_keypoints"],
        }
        for features, labels in input_fn("eval").as_numpy_iterator()
    ]


@pytest.mark.integration
def test_the_ground_truth_scores_1_and_a_worse_model_as_in_pycocotools(reference, tmp_path):
    path = reference / "coco/annotations/person_keypoints_val2017.json"
    convert(path, reference / "coco/val2017", tmp_path / "val", masks=False)
    batches, rng = ground_truth(tmp_path / "val"), np.random.default_rng(0)
    scores = tfinput.evaluate_coco(batches, path)
    assert [scores[name] for name in ("AP", "keypoint_AP", "keypoint_AR")] == pytest.approx([1, 1, 1])

    for batch in batches:
        points = batch["detection_keypoints"][..., :2]
        batch["detection_keypoints"] = points + rng.normal(0, 1, points.shape)
        batch["detection_scores"] = rng.uniform(size=points.shape[:2])
    scores = tfinput.evaluate_coco(batches, path, results_file=tmp_path / "results.json")
    results = json.loads((tmp_path / "results.json").read_text())
    truth = COCO(path)
    truth.dataset.setdefault("info", {})
    poses = [{key: value for key, value in each.items() if key != "bbox"} for each in results]
    evaluation = COCOeval(truth, truth.loadRes(poses), "keypoints")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert 0.05 < scores["keypoint_AP"] < 0.9
    np.testing.assert_allclose(
        [value for name, value in scores.items() if "keypoint" in name], evaluation.stats
    )
    of_records = tfinput.evaluate_coco(batches, load(tmp_path / "val"))
    np.testing.assert_allclose([of_records[name] for name in scores if "keypoint" in name], evaluation.stats)


@pytest.mark.integration
def test_other_keypoints_take_sigmas_and_wrong_ones_are_refused(tmp_path):
    [batch], path = ground_truth(write_shapes(tmp_path, count=3)), tmp_path / "shapes.json"
    points = batch["detection_keypoints"]

    def score(points, **options):
        return tfinput.evaluate_coco(batch | {"detection_keypoints": points}, path, **options)["keypoint_AP"]

    assert score(points) == pytest.approx(1)
    assert score(points + 3, keypoint_sigmas=[1] * 3) == pytest.approx(1)
    assert score(points + 3, keypoint_sigmas=[0.01] * 3) == 0
    for wrong, words in ((points[:, :, :2], "3 keypoints an object"), (points * np.nan, "not finite")):
        with pytest.raises(tfinput.DataError, match=words):
            score(wrong)
    with pytest.raises(tfinput.ConfigError, match="must have"):
        score(points[:, :5])
    with pytest.raises(tfinput.ConfigError, match="3 positive numbers"):
        score(points, keypoint_sigmas=[1])

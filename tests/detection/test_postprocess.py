"""Each layout's outputs back to the pixels of the source, in `postprocess` and `evaluate_coco`."""

import json

import numpy as np
import pytest

import tfinput
from tests.detection import records
from tfinput.ingest.convert import convert

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:__array__:DeprecationWarning")

# A 100x300 source that was scaled to 50x100: its axes differ, as truncation makes them do a little.
INFO = np.float32([[50, 100, 2, 100, 300]] * 2)
GARDEN_INFO = np.float32([[[100, 300], [64, 128], [1 / 2, 1 / 3], [0, 0]]] * 2)
BOXES = np.float32([[[10, 20, 30, 60], [-1] * 4, [40, 90, 60, 120], [0, 0, 5, 5]]] * 2)
LABELS, SCORES = np.int32([[3, -1, 1, 2]] * 2), np.float32([[0.8, -1, 0.6, 0.1]] * 2)
DETECTIONS = {"detection_boxes": BOXES, "detection_classes": LABELS, "detection_scores": SCORES}
# Classes 0 to 3, and then no object.
CHANCES = [[0.05, 0.05, 0.05, 0.8, 0.05], [0.6, 0.1, 0.1, 0.1, 0.1], [0.1, 0.6, 0.1, 0.1, 0.1]]
OUTPUTS = {
    "sagemaker": DETECTIONS | {"num_detections": [3, 3]},
    "model_garden": DETECTIONS | {"num_detections": [3, 3]},
    "keras_hub": {"boxes": BOXES, "labels": LABELS, "confidence": SCORES, "num_detections": [3, 3]},
    "detr": {
        "logits": np.log([CHANCES] * 2) + 7,
        "pred_boxes": np.float32([[[0.4, 0.4, 0.4, 0.4], [0.5] * 4, [1.05, 1, 0.3, 0.4]]] * 2),
    },
}


def postprocess(layout, outputs, **options):
    features = {"image_info": GARDEN_INFO if layout == "model_garden" else INFO, "valid": [1, 0]}
    return tfinput.load(task="detection", layout=layout).postprocess(features, outputs, **options)


@pytest.mark.parametrize("layout", OUTPUTS)
def test_keypoints_come_back_in_source_pixels_beside_their_boxes(layout):
    points = np.float32([[[[10, 20, 0.5]], [[0, 0, 0]], [[40, 90, 0.25]], [[1, 1, 1]]]] * 2)
    points = points[:, :3] if layout == "detr" else points
    [found] = postprocess(layout, OUTPUTS[layout] | {"detection_keypoints": points})
    np.testing.assert_allclose(found["keypoints"], [[[60, 20, 0.5]], [[270, 80, 0.25]]], rtol=1e-5)
    [found] = postprocess(layout, OUTPUTS[layout] | {"detection_keypoints": points[..., :2]})
    assert found["keypoints"][..., 2].tolist() == [[1], [1]]


@pytest.mark.parametrize("layout", OUTPUTS)
def test_boxes_come_back_in_source_pixels_without_padding(layout):
    [found] = postprocess(layout, OUTPUTS[layout])
    assert found.keys() == {"boxes", "labels", "scores"} and found["labels"].tolist() == [3, 1]
    np.testing.assert_allclose(found["boxes"], [[60, 20, 180, 60], [270, 80, 300, 100]], atol=1e-3)
    np.testing.assert_allclose(found["scores"], [0.8, 0.6], atol=1e-6)


@pytest.mark.parametrize(("layout", "border"), [("sagemaker", 2), ("model_garden", 0)])
def test_masks_come_back_at_full_size(layout, border):
    crops = np.zeros((2, 4, 28, 28))
    crops[:, 0, :, :14] = 1
    crops = np.pad(crops, [(0, 0), (0, 0), (border, border), (border, border)])
    [found] = postprocess(layout, OUTPUTS[layout] | {"detection_masks": crops}, mask_border=border)
    expected = np.zeros((2, 100, 300), bool)
    expected[0, 20:60, 60:120] = True
    np.testing.assert_array_equal(found["masks"], expected)


def test_model_gardens_masks_span_its_outer_boxes():
    outputs = {"detection_masks": np.ones((2, 4, 7, 7)), "detection_outer_boxes": BOXES + [-5, -10, 5, 10]}  # noqa: RUF005
    [found] = postprocess("model_garden", OUTPUTS["model_garden"] | outputs)
    assert found["masks"][0, 10:70, 30:210].all() and found["masks"][0].sum() == 60 * 180


def test_detrs_masks_span_the_padded_input():
    logits = np.full((2, 3, 16, 32), -9.0)
    logits[:, 0, 2:5, 10:] = 9
    outputs = OUTPUTS["detr"] | {"pred_masks": logits, "pixel_mask": np.ones((2, 64, 128))}
    [found] = postprocess("detr", outputs)
    rows, columns = (np.flatnonzero(found["masks"][0].any(axis)) for axis in (1, 0))
    assert (rows[0], rows[-1], columns[0], columns[-1]) == (16, 39, 120, 299) and not found["masks"][1].any()


def test_an_image_with_nothing_found_has_empty_arrays():
    [found] = postprocess(
        "sagemaker", DETECTIONS | {"num_detections": [0, 0], "detection_masks": np.ones((2, 4, 7, 7))}
    )
    assert {key: array.shape for key, array in found.items()} == {
        "boxes": (0, 4),
        "labels": (0,),
        "scores": (0,),
        "masks": (0, 100, 300),
    }


def test_another_layouts_outputs_are_named_and_never_guessed(drawn):
    with pytest.raises(tfinput.ConfigError, match="of the layout 'keras_hub', and layout is 'detr'"):
        postprocess("detr", OUTPUTS["keras_hub"])
    with pytest.raises(tfinput.ConfigError, match="outputs is a tuple"):
        postprocess("detr", (BOXES,))
    for name, info, message in (
        ("keras_hub", INFO, "of the layout 'keras_hub', and layout is 'sagemaker'"),
        ("model_garden", GARDEN_INFO, "the shape in the layout 'model_garden'"),
    ):
        with pytest.raises(tfinput.ConfigError, match=message):
            predictions = OUTPUTS[name] | {"image_info": info, "source_ids": [1, 2]}
            tfinput.evaluate_coco(predictions, drawn / "annotations.json")
    with pytest.raises(tfinput.ConfigError, match="Did you mean 'keras_hub'"):
        tfinput.evaluate_coco(predictions, drawn / "annotations.json", layout="kerashub")


def perfect(files, layout):
    """Returns the input_fn, and the features and outputs of a model that gives the training labels back."""
    keys = {"layout": layout, "anchor_targets": "none", "eval_targets": True, "batch_size": 24}
    input_fn = records.load(files, **keys)
    features, labels = next(input_fn("eval").as_numpy_iterator())
    if layout == "keras_hub":
        return input_fn, features, labels | {"confidence": np.ones_like(labels["labels"])}
    if layout == "detr":
        logits = 9.0 * np.eye(5)[np.maximum(labels["class_labels"], 0)]
        return input_fn, features, {"logits": logits, "pred_boxes": labels["boxes"]}
    outputs = {"detection_boxes": labels["gt_boxes"], "detection_classes": labels["gt_classes"]}
    features = labels if layout == "model_garden" else features
    return input_fn, features, outputs | {"detection_scores": np.ones_like(labels["gt_classes"])}


@pytest.mark.integration
@pytest.mark.parametrize("layout", OUTPUTS)
def test_a_layouts_own_labels_come_back_as_annotated_even_from_smaller_records(drawn, tmp_path, layout):
    convert(drawn / "annotations.json", drawn / "images", tmp_path / "small", max_side=100)
    input_fn, features, outputs = perfect(tmp_path / "small", layout)
    scores = tfinput.evaluate_coco(features | outputs, drawn / "annotations.json", layout=layout)
    assert scores["AP"] == pytest.approx(1)
    annotations = json.loads((drawn / "annotations.json").read_text())["annotations"]
    for source_id, found in zip(
        features["source_ids"][:22], input_fn.postprocess(features, outputs), strict=True
    ):
        own = [each for each in annotations if each["image_id"] == source_id and not each["iscrowd"]]
        corners = [[x, y, x + width, y + height] for x, y, width, height in (each["bbox"] for each in own)]
        np.testing.assert_allclose(found["boxes"], np.reshape(corners, (-1, 4)), atol=1e-3)
        assert found["labels"].tolist() == [each["category_id"] for each in own]


@pytest.fixture(scope="module")
def flawless(drawn):
    _, features, outputs = perfect(drawn / "train", "sagemaker")
    return features | outputs


def test_class_agnostic_scores_boxes_whatever_their_classes(drawn, flawless, tmp_path):
    annotations, classes = drawn / "annotations.json", flawless["detection_classes"]
    wrong = flawless | {"detection_classes": np.where(classes > 0, classes % 3 + 1, -1)}
    assert tfinput.evaluate_coco(wrong, annotations, contiguous=False)["AP"] == 0
    unknown = flawless | {"detection_classes": classes * 50}
    absent = flawless | {"detection_classes": None, "num_detections": (classes > 0).sum(axis=(1, 2))}
    for predictions in (wrong, unknown, absent):
        scores = tfinput.evaluate_coco(
            predictions, annotations, class_agnostic=True, results_file=tmp_path / "r"
        )
        assert scores["AP"] == pytest.approx(1)
        assert [each["category_id"] for each in json.loads((tmp_path / "r").read_text())] == [1] * (
            classes[:22] > 0
        ).sum()


def test_boxes_in_another_format_are_refused_and_a_bad_model_is_not(drawn, flawless):
    annotations, boxes = drawn / "annotations.json", flawless["detection_boxes"]
    for wrong, message in (
        (boxes / np.tile(flawless["image_info"][:, None, :2], 2), "look like fractions"),
        (boxes[..., [1, 0, 3, 2]], "x and y swapped"),
    ):
        with pytest.raises(tfinput.DataError, match=message):
            tfinput.evaluate_coco(flawless | {"detection_boxes": wrong}, annotations)
        assert (
            tfinput.evaluate_coco(flawless | {"detection_boxes": wrong}, annotations, check_boxes=False)["AP"]
            < 0.2
        )
    for seed in range(10):
        corners = np.sort(np.random.default_rng(seed).uniform(0, 64, (*boxes.shape[:2], 2, 2)), axis=2)
        random = flawless | {"detection_boxes": corners.reshape(boxes.shape)}
        assert tfinput.evaluate_coco(random, annotations)["AP"] < 0.1

"""Outputs without anchors, as bytes, and in each consumer's layout."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageFont

import tfinput
from tests.detection import records
from tests.detection.records import load, noise_image, record
from tfinput.errors import ConfigError
from tfinput.image.drawing import font_for
from tfinput.pipeline.input_fn import Request

MEAN, STDDEV = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
# Into 50x90, the first image is scaled by 2 to 50x60, and the second by 1/2 to 20x90.
PLAIN = {"image_size": (50, 90), "augment_input_data": False}
BOXES = [[[10, 4, 40, 20], [0, 30, 50, 60]], [[5, 10, 15, 80]]]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    mask = np.zeros((3, 25, 30))
    mask[:, :, :6] = 1
    examples = [
        record(
            noise_image(25, 30),
            [[5, 2, 20, 10], [0, 15, 25, 30], [1, 1, 9, 9]],
            [2, 1, 3],
            mask,
            "7",
            is_crowd=[0, 0, 1],
        ),
        record(noise_image(40, 180), [10, 20, 30, 160], [3], np.ones((1, 40, 180)), "8"),
        record(noise_image(30, 20), source_id="9"),
    ]
    return records.write(tmp_path_factory.mktemp("layouts"), examples)


def first(dataset):
    return next(dataset.as_numpy_iterator())


def padded(rows, width=()):
    full = np.full((len(rows), 6, *width), -1.0)
    for into, row in zip(full, rows, strict=True):
        into[: len(row)] = row
    return full


def test_without_anchors_images_are_exactly_image_size(files):
    input_fn = load(files, anchor_targets="none", image_size=30, max_num_instances=1)
    features, labels = input_fn().element_spec
    assert features["images"].shape == [2, 30, 30, 3] and labels.keys() == {"gt_boxes", "gt_classes"}
    with pytest.warns(UserWarning, match="max_num_instances"):
        compact = load(files, anchor_targets=None, max_num_instances=1, finish_on="device")()
    assert compact.element_spec[1]["boxes"].shape == [2, 1, 4]
    with pytest.raises(ConfigError, match="anchor_targets is none"):
        _ = input_fn.anchors


@pytest.mark.integration
def test_bytes_are_the_normalised_pixels_scaled_back(files):
    keys = {"anchor_targets": "none", "image_size": (50, 90), "noise_probability": 1, "brightness": 0.3}
    floats, ours = (first(load(files, **keys, dtype=dtype)())[0]["images"] for dtype in ("float32", "uint8"))
    expected = np.clip((floats * STDDEV + MEAN) * 255, 0, 255)
    expected[0, :, 60:] = expected[1, 20:] = 0
    assert ours.dtype == np.uint8
    np.testing.assert_allclose(ours, expected, atol=0.501)


def test_bytes_of_an_image_that_fits_are_its_own(files):
    input_fn = load(
        files, anchor_targets="none", image_size=(25, 30), dtype="uint8", visualize_images_summary=True
    )
    features = first(input_fn("predict"))
    for key in ("images", "orig_images"):
        np.testing.assert_array_equal(features[key][0], noise_image(25, 30))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"mean": [123.675, 116.28, 103.53]}, r"mean: .*0\.\.1 scale.*\[0.485, 0.456, 0.406\]"),
        ({"stddev": [58.395, 57.12, 57.375]}, r"stddev: .*\[0.229, 0.224, 0.225\]"),
        ({"aspect_ratios": [0.5, 1, 2]}, r"write \[\[0.7071, 1.4142\], \[1.0, 1.0\], \[1.4142, 0.7071\]\]"),
        ({"layout": "model_garden", "anchor_targets": "sparse"}, "no sparse targets"),
        ({"layout": "yolo"}, "'keras_hub', 'model_garden' or 'detr'"),
        ({"image_size": True}, "image_size.*should be a number"),
    ],
)
def test_a_wrong_value_is_told_the_right_form(keys, message):
    with pytest.raises(ConfigError, match=message):
        load("absent", **keys)


def test_a_layout_sets_defaults_and_the_users_keys_win():
    def config(**keys):
        return tfinput.load(task="detection", files="absent", **keys).config

    assert (config().noise_probability, config().anchor_targets) == (0.5, "dense")
    for layout, targets in (("keras_hub", "none"), ("detr", "none"), ("model_garden", "dense")):
        assert (config(layout=layout).noise_probability, config(layout=layout).anchor_targets) == (0, targets)
        own = config(layout=layout, noise_probability=0.25, anchor_targets="single_stage", min_level=4)
        assert (own.noise_probability, own.anchor_targets, own.min_level) == (0.25, "single_stage", 4)


@pytest.mark.integration
def test_keras_hub_gets_boxes_and_labels_in_both_modes(files):
    input_fn = load(files, layout="keras_hub", **PLAIN)
    for mode in ("train", "eval"):
        assert input_fn(mode).element_spec[1].keys() == {"boxes", "labels"}
        images, labels, _ = first(input_fn.for_keras(mode))
        assert images.shape == (2, 50, 90, 3) and labels["labels"].dtype == np.int32
        np.testing.assert_allclose(labels["boxes"], padded(BOXES, [4]), atol=1e-4)
        np.testing.assert_array_equal(labels["labels"], padded([[2, 1], [3]]))


def test_detr_gets_channels_first_a_mask_and_relative_centres(files):
    features, labels = first(load(files, layout="detr", **PLAIN)("eval"))
    usual = first(load(files, layout="keras_hub", **PLAIN)("eval"))[0]["images"]
    np.testing.assert_array_equal(features["pixel_values"], usual.transpose(0, 3, 1, 2))
    mask = np.zeros((2, 50, 90))
    mask[0, :, :60] = mask[1, :20] = 1
    np.testing.assert_array_equal(features["pixel_mask"], mask)
    boxes = [[[6 / 30, 0.5, 8 / 30, 0.6], [0.75, 0.5, 0.5, 1]], [[0.5, 0.5, 140 / 180, 0.5]]]
    np.testing.assert_allclose(labels["boxes"], padded(boxes, [4]), atol=1e-6)
    np.testing.assert_array_equal(labels["class_labels"], padded([[2, 1], [3]]))
    assert labels.keys() == {"boxes", "class_labels"} and labels["class_labels"].dtype == np.int64


def test_detr_boxes_are_fractions_of_what_a_crop_shows(files):
    keys = {"image_size": (50, 90), "scale_range": (2, 2), "max_num_instances": 6}
    (_, pixels), (features, relative) = (
        first(load(files, layout=name, **keys)()) for name in ("keras_hub", "detr")
    )
    shown = features["pixel_mask"].sum(axis=1)[:, 0], features["pixel_mask"].sum(axis=2)[:, 0]
    assert np.transpose(shown).tolist() == [[50, 90], [40, 90]]
    y1, x1, y2, x2 = np.moveaxis(pixels["boxes"], -1, 0) / np.tile(shown, (2, 1))[..., None]
    real = pixels["labels"] > 0
    expected = np.stack([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1], axis=-1)
    assert real.any(axis=1).all()
    np.testing.assert_allclose(relative["boxes"][real], expected[real], atol=1e-6)


@pytest.mark.parametrize("finish_on", ["host", "device"])
@pytest.mark.integration
def test_model_garden_evaluates_without_padding_rows(files, finish_on):
    keys = {"use_instance_mask": True, "eval_targets": True, "finish_on": finish_on}
    input_fn = load(files, layout="model_garden", **PLAIN, **keys)
    step = tf.function(input_fn.finish, jit_compile=True)
    (images, labels), (last_images, last) = (step(*batch) for batch in input_fn("eval"))
    assert images.shape == [2, 64, 96, 3] and last_images.shape == [1, 64, 96, 3]
    assert {len(rows) for rows in tf.nest.flatten(last)} == {1}
    truth = labels["groundtruths"]
    assert truth["source_id"].numpy().tolist() == [7, 8] and last["groundtruths"]["source_id"] == [9]
    np.testing.assert_allclose(truth["boxes"][1, :2], [[10, 20, 30, 160], [-1] * 4], atol=1e-4)
    np.testing.assert_array_equal(truth["is_crowds"][0], [0, 0, 1, 0, 0, 0])
    np.testing.assert_array_equal(labels["image_info"][1], [[40, 180], [50, 90], [0.5, 0.5], [0, 0]])
    np.testing.assert_array_equal(labels["gt_classes"], padded([[2, 1], [3]]))
    np.testing.assert_array_equal(labels["gt_masks"][1, 0], np.ones((14, 14)))
    *_, empty = input_fn("eval", rank=1, size=2)
    assert step(*empty)[0].shape == [0, 64, 96, 3]
    for level, anchors in input_fn.anchors.items():
        flat = anchors.numpy().reshape(*anchors.shape[:2], -1)
        np.testing.assert_allclose(labels["anchor_boxes"][str(level)][1], flat, atol=1e-4)


@pytest.mark.parametrize(
    "keys",
    [
        {"layout": "keras_hub", "use_instance_mask": True},
        {"layout": "detr", "group_by_orientation": True, "dtype": "bfloat16"},
        {"layout": "model_garden", "anchor_targets": "single_stage", "group_by_orientation": True},
    ],
    ids=lambda keys: keys["layout"],
)
def test_the_declared_spec_is_that_of_the_batches(files, keys):
    input_fn = load(files, **keys)
    for mode in ("eval", "predict"):
        features, labels = input_fn.batches(Request(mode)).element_spec
        del features["valid"]
        declared = input_fn.splits.bound(mode).spec(features["source_ids"].shape[0])
        tf.nest.assert_same_structure(declared, (features, labels))
        for ours, theirs in zip(*map(tf.nest.flatten, (declared, (features, labels))), strict=True):
            assert ours.is_compatible_with(theirs)


def test_class_names_come_from_the_manifest(drawn):
    assert load(drawn / "train").class_names == {1: "disc", 2: "block", 3: "wedge"}
    assert load(drawn / "train", use_category=False).class_names == {1: "object"}


def test_class_names_come_from_another_converters_records(tmp_path):
    example = tf.train.Example.FromString(record(noise_image(8, 8), [[0, 0, 4, 4]] * 2, [2, 0]))
    example.features.feature["image/object/class/text"].bytes_list.value.extend([b"hard hat", "кот".encode()])
    files = records.write(tmp_path, [example.SerializeToString()])
    assert load(files, label_offset=1).class_names == {1: "кот", 3: "hard hat"}


@pytest.mark.integration
def test_preview_is_the_same_picture_in_every_layout_and_can_hide_anchors(files):
    keys = {"image_size": (64, 96), "noise_probability": 0}
    usual = load(files, **keys)
    hidden = usual.preview(1, anchors=False)
    assert isinstance(hidden, Image.Image) and hidden != usual.preview(1)
    assert load(files, layout="detr", finish_on="device", **keys).preview(1) == hidden
    with pytest.raises(ConfigError, match="ends before step 2"):
        usual.preview(2, "eval")


def test_a_name_in_another_script_gets_a_font_that_has_its_letters():
    try:
        ImageFont.truetype("DejaVuSans.ttf")
    except OSError:
        pytest.skip("The system lacks the DejaVu fonts")
    for name in ("кошка", "γάτα", "חתול"):
        assert len({bytes(font_for(name).getmask(letter)) for letter in name}) == len(set(name))

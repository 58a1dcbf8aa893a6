"""Records from other converters, which nobody has checked, and ours whose images were stored smaller."""

import re
import warnings

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import tfinput
from tests.detection.records import SMALL, examples, load, noise_image, record, write
from tfinput.cli.main import app
from tfinput.detection.objects.objects import Objects
from tfinput.detection.records import facts, faults
from tfinput.ingest.convert import convert

IMAGE = noise_image(64, 96)
GOOD, PARTLY_OUTSIDE = [8, 8, 24, 24], [32, 48, 60, 110]
INVERTED, EMPTY, OUTSIDE = [8, 40, 24, 20], [8, 8, 8, 24], [8, 96, 24, 112]


def with_keys(serialized, **keys):
    """Sets image/KEY, where __ stands for a slash. A value's type picks the kind of list."""
    example = tf.train.Example.FromString(serialized)
    for key, values in keys.items():
        feature = example.features.feature[f"image/{key.replace('__', '/')}"]
        feature.Clear()
        kind = {bytes: "bytes_list", int: "int64_list", float: "float_list"}[type(values[0])]
        getattr(feature, kind).value.extend(values)
    return example.SerializeToString()


def first_labels(files, **keys):
    """Returns the warnings, and the first example's labels before they are finished."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dataset = load(files, finish_on="device", eval_targets=True, **keys)("eval")
    return [str(each.message) for each in caught if each.category is UserWarning], examples(dataset, 1)[0][1]


def inspect(target):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return CliRunner().invoke(app, ["inspect", str(target)])


def test_labels_from_0_are_pointed_out_and_can_be_raised(tmp_path):
    files = write(
        tmp_path,
        [with_keys(record(IMAGE, [GOOD] * 3, [0, 1, 0]), object__class__text=[b"cat", b"dog", b"cat"])],
    )
    [warning], labels = first_labels(files)
    assert re.search(
        r"background, though they are named 'cat': 2, first in .*record 0\..*label_offset: 1", warning
    )
    assert labels["gt_classes"][:3, 0].tolist() == [0, 1, 0]
    silence, labels = first_labels(files, label_offset=1)
    assert (silence, labels["gt_classes"][:4, 0].tolist()) == ([], [1, 2, 1, -1])
    assert labels["groundtruth_classes"][:4, 0].tolist() == [1, 2, 1, -1]


def test_label_offset_leaves_converted_records_alone(drawn, tmp_path):
    [warning], labels = first_labels(drawn / "train", label_offset=1, num_classes=4)
    assert "label_offset does not apply" in warning
    # Without their manifest, they take the path of other converters' records.
    unlisted = tmp_path / "copy.tfrecord"
    unlisted.write_bytes(min(drawn.glob("train-*.tfrecord")).read_bytes())
    stored = tf.train.Example.FromString(next(tf.data.TFRecordDataset(str(unlisted)).as_numpy_iterator()))
    expected = list(stored.features.feature["image/object/class/label"].int64_list.value)
    for found in (labels, first_labels(unlisted, label_offset=1)[1]):
        assert found["groundtruth_classes"][: len(expected), 0].tolist() == expected


def test_bad_boxes_are_clipped_or_left_out_with_their_masks_and_counted(tmp_path):
    boxes = [INVERTED, GOOD, EMPTY, OUTSIDE, PARTLY_OUTSIDE, OUTSIDE]
    masks = [np.full((64, 96), box is GOOD) for box in boxes]
    files = write(
        tmp_path, [record(IMAGE, boxes, [1, 2, 3, 4, 5, 6], masks), record(IMAGE, [OUTSIDE], masks=masks[:1])]
    )
    found, labels = first_labels(files, use_instance_mask=True)
    assert labels["boxes"][:3].tolist() == [GOOD, [32, 48, 60, 96], [-1] * 4]
    assert labels["gt_classes"][:3, 0].tolist() == labels["groundtruth_classes"][:3, 0].tolist() == [2, 5, -1]
    assert labels["mask_bits"][:2].any(axis=(1, 2)).tolist() == [True, False]
    counted = [re.match(r"(\w+ \w+).*: (\d+), first", text).groups() for text in found]
    assert counted == [
        ("Inverted boxes", "1"),
        ("Boxes with", "1"),
        ("Boxes wholly", "3"),
        ("Boxes more", "1"),
    ]
    printed = inspect(files).stdout
    assert all(f"Warning: {text}" in printed for text in found)
    assert "Objects: 2," in printed and "1 empty" in printed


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


@pytest.mark.integration
def test_a_record_is_checked_against_itself_and_still_loads(tmp_path):
    plain = record(IMAGE, [GOOD], masks=np.ones((1, 64, 96)))
    files = write(
        tmp_path,
        [
            record(IMAGE, [GOOD], masks=np.ones((1, 28, 28))),
            with_keys(plain, height=[96], width=[64], object__class__text=[b"cat"]),
            with_keys(plain, height=[64], width=[96], object__difficult=[1], object__class__text=[b"dog"]),
            with_keys(plain, height=[64.0], object__difficult=[b"no"]),
        ],
    )
    found, labels = first_labels(files, use_instance_mask=True)
    expected = [
        "Masks of another size.*: 1, .*record 0",
        "Images whose size.*: 1, .*record 1",
        "difficult.*: 1, .*record 2",
        "1, which is 'cat' and 'dog'",
    ]
    assert all(re.search(*pair) for pair in zip(expected, found, strict=True))
    assert labels["num_boxes"] == 1
    assert facts.DetectionRecords([str(files)]).census.sizes.tolist() == [[64, 96]] * 4


def test_too_many_records_to_count_are_sampled_and_logged(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(facts, "_QUICK_BYTES", 0)
    monkeypatch.setattr(facts, "_SAMPLED_RECORDS", 2)
    files = write(
        tmp_path, [record(IMAGE, [GOOD, GOOD], [0, 1])] * 2 + [record(IMAGE, [OUTSIDE], source_id="77")]
    )
    with pytest.warns(UserWarning, match="label 0.*: 2 in a sample of 2 records"):
        list(load(files, finish_on="device")("eval"))
    assert '"77" has 1 boxes that are inverted, empty or outside it' in capfd.readouterr().err


@pytest.mark.integration
def test_inspect_gives_the_reasons_that_loading_gives_and_counts_them(tmp_path):
    plain = record(IMAGE, [GOOD])
    no_image = with_keys(plain, encoded=[b""])
    files = write(
        tmp_path,
        [plain, no_image, no_image, record(IMAGE, [GOOD], [91]), with_keys(plain, encoded=[b"?"]), b"\xff"],
    )
    with pytest.raises(tf.errors.InvalidArgumentError) as raised:
        list(load(files, finish_on="device")("eval"))
    result = inspect(files)
    first, *others = str(result.exception).splitlines()
    assert first.startswith("Records that stop loading: 2, such as ") and first.split("such as ")[1] in str(
        raised.value
    )
    assert sorted(line.split(".tfrecord: ")[1][:30] for line in others) == [
        "record 3: it has a label that ",
        "record 4: its image is damaged",
        "record 5: it is damaged or cou",
    ]
    assert "Images: 2," in result.stdout


@pytest.mark.integration
def test_real_exports(reference):
    formats = reference / "formats"
    printed = inspect(formats / "tfrecord-vott/*.tfrecord").stdout
    assert "named 'Green': 3," in printed and re.search("2  label 1 +Red", printed)
    assert "Warning" not in inspect(formats / "tfrecord-roboflow/pieces.tfrecord").stdout
    assert re.search(
        "loading: 100, .*it has no image/encoded",
        str(inspect(formats / "tfrecord-cvat-no-images/default.tfrecord").exception),
    )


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

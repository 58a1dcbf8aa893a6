"""Records from other converters, which nobody has checked, and ours whose images were stored smaller."""

import io
import json
import re
import warnings

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from typer.testing import CliRunner

import tfinput
from tests.detection import records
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


def test_labels_from_0_stop_until_they_are_raised(tmp_path):
    files = write(
        tmp_path,
        [with_keys(record(IMAGE, [GOOD] * 3, [0, 1, 0]), object__class__text=[b"cat", b"dog", b"cat"])],
    )
    words = r"background, though they are named 'cat': 2, first in .*record 0\..*label_offset: 1"
    with pytest.raises(tfinput.DataError, match=words):
        load(files).steps()
    assert load(files, label_offset=0).steps("eval") == 1
    assert load(files, label_offset=1).class_names == {1: "cat", 2: "dog"}
    silence, labels = first_labels(files, label_offset=1)
    assert (silence, labels["gt_classes"][:4, 0].tolist()) == ([], [1, 2, 1, -1])
    assert labels["groundtruth_classes"][:4, 0].tolist() == [1, 2, 1, -1]


def test_label_offset_leaves_converted_records_alone(drawn, tmp_path):
    _, labels = first_labels(drawn / "train", label_offset=1, num_classes=4)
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
    assert labels["boxes"][:4].round(3).tolist() == [[8, 20, 24, 40], GOOD, [32, 48, 60, 96], [-1] * 4]
    assert (
        labels["gt_classes"][:4, 0].tolist() == labels["groundtruth_classes"][:4, 0].tolist() == [1, 2, 5, -1]
    )
    assert labels["mask_bits"][:3].any(axis=(1, 2)).tolist() == [False, True, False]
    counted = [re.match(r"(\w+ \w+).*: (\d+), first", text).groups() for text in found]
    assert counted == [
        ("Inverted boxes", "1"),
        ("Boxes with", "1"),
        ("Boxes wholly", "3"),
        ("Boxes more", "1"),
    ]
    printed = inspect(files).stdout
    assert all(f"Warning: {text}" in printed for text in found)
    assert "Objects: 3," in printed and "1 empty" in printed


@given(st.lists(st.lists(st.sampled_from([-0.5, 0, 0.25, 0.5, 1, 1.5]), min_size=4, max_size=4), max_size=9))
def test_mending_keeps_exactly_the_boxes_that_cover_some_of_the_image(boxes):
    rows = tf.range(len(boxes))
    mended = faults.mend(Objects(tf.constant(boxes, tf.float32, [len(boxes), 4]), *[rows] * 5))
    cells = np.arange(0.125, 1, 0.25)
    covered = [
        (cells[(cells > y1) != (cells > y2)], cells[(cells > x1) != (cells > x2)]) for y1, x1, y2, x2 in boxes
    ]
    expected = {
        row: [ys[0] - 0.125, xs[0] - 0.125, ys[-1] + 0.125, xs[-1] + 0.125]
        for row, (ys, xs) in enumerate(covered)
        if ys.size and xs.size
    }
    assert dict(zip(mended.labels.numpy().tolist(), mended.boxes.numpy().tolist(), strict=True)) == expected


@pytest.mark.integration
def test_a_record_that_contradicts_itself_stops_until_a_key_settles_it(tmp_path):
    plain = record(IMAGE, [GOOD], masks=np.ones((1, 32, 48)))
    files = write(
        tmp_path,
        [
            record(IMAGE, [GOOD], masks=np.ones((1, 28, 28))),
            with_keys(plain, height=[96], width=[64], object__class__text=[b"cat"]),
            with_keys(plain, height=[129], width=[193], object__class__text=[b"dog"]),
            with_keys(plain, height=[64.0], object__difficult=[b"no"]),
        ],
    )
    with pytest.raises(tfinput.DataError) as raised:
        load(files, use_instance_mask=True).steps()
    expected = [
        "Masks of another shape.*: 1, .*record 0.*use_instance_mask",
        "Images whose shape.*: 1, .*record 1.*ignore_stated_size",
        "label 1 is 'cat' and 'dog'.*ignore_class_text",
    ]
    assert all(re.search(*pair) for pair in zip(expected, str(raised.value).splitlines(), strict=True))
    settled = load(files, ignore_stated_size=True, ignore_class_text=True, finish_on="device")
    assert [labels["num_groundtruth_labels"] for _, labels in examples(settled("eval"), 4)] == [1] * 4
    assert facts.DetectionRecords([str(files)]).census.sizes.tolist() == [[64, 96]] * 4


@pytest.mark.integration
def test_files_that_number_their_names_apart_get_one_numbering(tmp_path):
    paths = []
    for name, names in (("a", [b"cat", b"dog"]), ("b", [b"Dog", b"bird"])):
        (tmp_path / name).mkdir()
        paths.append(
            write(
                tmp_path / name,
                [with_keys(record(IMAGE, [GOOD] * 2, [1, 2]), object__class__text=names), b"\xff"],
            )
        )
    input_fn = load(paths, finish_on="device", skip_bad_records=True, batch_size=4)
    # A bad record's substitute is of the other file.
    assert next(iter(input_fn()))[1]["gt_classes"][:, :2, 0].numpy().tolist() == [
        [1, 2],
        [2, 3],
        [2, 3],
        [1, 2],
    ]
    assert input_fn.class_names == {1: "cat", 2: "dog", 3: "bird"}


@pytest.mark.integration
def test_images_are_turned_as_their_labels_are(tmp_path):
    def stored(turns, orientation, **size):
        data, exif = io.BytesIO(), Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(np.rot90(IMAGE, turns)).save(data, "PNG", exif=exif)
        return with_keys(record(IMAGE, [GOOD]), encoded=[data.getvalue()], **size)

    size = {"height": [64], "width": [96]}
    # Its size fits only upright, only as stored, and both ways.
    made = [stored(1, 6, **size), stored(0, 6, **size), stored(2, 3, **size)]
    # Our converter leaves the tag on an image that it keeps as stored.
    ours = tf.train.Example.FromString(stored(0, 3, **size))
    ours.features.feature["tfinput/version"].int64_list.value.append(1)
    files = write(tmp_path, [*made, ours.SerializeToString()])
    for exif, last in ((None, IMAGE), ("ignore", np.rot90(IMAGE, 2))):
        found = next(iter(load(files, finish_on="device", batch_size=4, exif=exif)("predict")))
        np.testing.assert_array_equal(found["canvas"], [IMAGE, IMAGE, last, IMAGE])


def test_a_few_dark_frames_keep_their_high_bytes_like_the_rest(tmp_path):
    frames = [np.linspace(0, top, 64 * 96).reshape(64, 96).astype(np.uint16) for top in (65535, 50000, 3000)]
    files = write(
        tmp_path, [with_keys(record(IMAGE, [GOOD]), encoded=[records.png(each)]) for each in frames]
    )
    features, _ = next(iter(load(files, finish_on="device", batch_size=3)("eval")))
    np.testing.assert_array_equal(features["canvas"][..., 0], np.array(frames) >> 8)


def test_deep_images_keep_their_levels_in_records_and_in_preprocess(tmp_path):
    values = np.linspace(0, 4095, 64 * 96).reshape(64, 96).astype(np.uint16)
    expected = np.round(values * (255 / 4095))[..., None].repeat(3, 2)
    deep, keys = records.png(values), {"dtype": "uint8", "anchor_targets": "none", "batch_size": 1}
    files = write(tmp_path, [with_keys(record(IMAGE, [GOOD]), encoded=[deep])])
    with pytest.raises(tfinput.DataError, match=r"Most 16-bit images.*value_range"):
        load(files).steps()
    with pytest.raises(tf.errors.InvalidArgumentError, match="value_range"):
        load(files, **keys).preprocess(deep)
    found = next(iter(load(files, **keys, finish_on="device", value_range=(0, 4095))("predict")))
    np.testing.assert_allclose(found["canvas"][0], expected, atol=1e-3)

    (tmp_path / "a.png").write_bytes(deep)
    images = [{"id": 1, "file_name": "a.png", "height": 64, "width": 96}]
    (tmp_path / "a.json").write_text(json.dumps({"images": images, "annotations": [], "categories": []}))
    convert(tmp_path / "a.json", tmp_path, tmp_path / "train", value_range=(0, 4095))
    np.testing.assert_array_equal(load(tmp_path / "train", **keys).preprocess(deep)["images"][0], expected)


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
    vott = inspect(formats / "tfrecord-vott/*.tfrecord")
    assert "named 'Green': 3," in str(vott.exception) and re.search("2  label 1 +Red", vott.stdout)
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

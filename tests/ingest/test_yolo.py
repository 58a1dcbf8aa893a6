import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from tests.ingest.support import (
    convert_files,
    corners,
    counts,
    encoded,
    keypoints,
    labels_by_name,
    masks,
    picture,
    square_mask,
    write_files,
)
from tfinput.errors import ConfigError, DataError
from tfinput.ingest import limits
from tfinput.ingest.checks import check
from tfinput.ingest.formats.yolo.line import YoloLine
from tfinput.ingest.model.annotations import Item
from tfinput.ingest.model.options import Options
from tfinput.ingest.objects import MaskPolicy, read_objects
from tfinput.ingest.report import Report
from tfinput.sources.tfrecord.schema import Category

CAT, DOG = "0 0.5 0.25 0.5 0.25\n", "1 0.5 0.5 0.2 0.2\n"
NAMES = "names: [cat, dog]\n"
CLASSES = {"classes.txt": "cat\ndog\n"}


def files(images, labels):
    """A cat, a background, and in the split train a dog. `images` and `labels` have {} for the split."""
    pictures = [(images.format("val"), "a"), (images.format("val"), "b"), (images.format("train"), "c")]
    return {f"{folder}/{name}.jpg": None for folder, name in pictures} | {
        f"{labels.format('val')}/a.txt": CAT,
        f"{labels.format('train')}/c.txt": DOG,
    }


USUAL = files("images/{}", "labels/{}") | {"data.yaml": f"train: images/train\nval: images/val\n{NAMES}"}


def one_image(folder, label, description=NAMES, **options):
    write_files(
        folder, {"data.yaml": f"val: images\n{description}", "images/a.jpg": None, "labels/a.txt": label}
    )
    summary, [record] = convert_files(folder, "data.yaml", **options)
    return summary, record


@pytest.mark.parametrize(
    ("tree", "arguments"),
    [
        pytest.param(USUAL, {"annotations": "data.yaml"}, id="Ultralytics"),
        pytest.param(USUAL, {}, id="its folder"),
        pytest.param(
            USUAL | {"data.yaml": "# set\n{val: images/val, names: [cat, dog]}"}, {}, id="flow style"
        ),
        pytest.param(
            USUAL | {"data.yaml": json.dumps({"val": "images/val", "names": ["cat", "dog"]})},
            {"annotations": "data.yaml"},
            id="as JSON",
        ),
        pytest.param(
            USUAL | {"data.yaml": f"val: /me/images/val\ntest: /me/images/val/\n{NAMES}"},
            {},
            id="val is test",
        ),
        pytest.param(USUAL | {"data.yaml": NAMES}, {"annotations": "data.yaml"}, id="names alone"),
        pytest.param(USUAL, {"annotations": "labels/val", "split": None}, id="its labels"),
        pytest.param(USUAL, {"annotations": "labels"}, id="all its labels"),
        pytest.param(USUAL, {"images": "images"}, id="--images above the split"),
        pytest.param(
            USUAL | {"data.yaml": f"path: ../datasets/gone\nval: images/val/\n{NAMES}"}, {}, id="stale path"
        ),
        pytest.param(USUAL | {"data.yaml": f"Val: C:\\me\\set\\Images\\val\n{NAMES}"}, {}, id="from Windows"),
        pytest.param(
            USUAL | {"data.yaml": "val: [images/val/b.jpg, images/val/a.jpg]\nnames: {1: dog, 0: cat}"},
            {},
            id="images",
        ),
        pytest.param(
            USUAL
            | {
                "data.yaml": f"val: v.txt\n{NAMES}",
                "v.txt": "./images/val/a.jpg\r\n\r\ndata\\images\\val\\b.jpg",
            },
            {},
            id="list",
        ),
        pytest.param(
            files("set/images/{}", "set/labels/{}")
            | {"cfg/d.yml": f"path: ../set\nval: images/val\n{NAMES}"},
            {"annotations": "cfg/d.yml"},
            id="path",
        ),
        pytest.param(
            files("set/{}id/images", "set/{}id/labels")
            | {
                "set/data.yaml": f"val: ../valid/images\n{NAMES}roboflow: {{version: 1}}",
                "valid/images/other.jpg": None,
            },
            {"annotations": "set/data.yaml", "split": "valid"},
            id="Roboflow, beside another",
        ),
        pytest.param(
            files("{}/images", "{}/labels") | {"data.yaml": f"val: ../val\n{NAMES}"}, {}, id="split's folder"
        ),
        pytest.param(
            files("obj", "obj")
            | {
                "obj.data": "classes= 2\ntrain = data/t.txt\nvalid = data/v.txt\nnames = data/obj.names",
                "obj.names": "cat\ndog",
            }
            | {"v.txt": "data/obj/a.jpg\ndata/obj/b.jpg\n"},
            {"annotations": "obj.data"},
            id="Darknet",
        ),
        pytest.param(
            files("obj", "obj") | CLASSES | {"val.txt": "obj/a.jpg\nobj/b.jpg"}, {}, id="folder with lists"
        ),
        pytest.param(
            files("JPEGImages", "labels")
            | CLASSES
            | {"v.txt": "/home/me/JPEGImages/a.jpg\n/home/me/JPEGImages/b.jpg"},
            {"annotations": "v.txt", "split": None},
            id="a list alone",
        ),
        pytest.param(
            files("{}", "{}") | {"val/classes.txt": "cat\ndog"},
            {"annotations": "val", "split": None},
            id="labelImg",
        ),
        pytest.param(
            files("photos/{}", "labels/{}") | CLASSES, {"images": "photos"}, id="--images with splits"
        ),
        pytest.param(
            files("photos", "labels/{}") | {"data.yaml": USUAL["data.yaml"]},
            {"images": "photos"},
            id="--images of all splits",
        ),
        pytest.param(
            files("photos", "labels/{}")
            | {"data.yaml": f"val: v.txt\n{NAMES}", "v.txt": "images/val/a.jpg\nimages/val/b.jpg"},
            {"images": "photos"},
            id="--images for a list",
        ),
        pytest.param(
            files("Images/{}", "LABELS/{}")
            | CLASSES
            | {"Images/val/._a.jpg": "?", "LABELS/val/README.txt": "Hello", "notes.json": "{}"},
            {},
            id="clutter",
        ),
    ],
)
def test_every_layout_gives_the_same_split(tmp_path, tree, arguments):
    write_files(tmp_path, tree)
    summary, records = convert_files(tmp_path, **{"split": "val"} | arguments)
    assert labels_by_name(records) == {"a.jpg": [1], "b.jpg": []}
    np.testing.assert_allclose(corners(records[0]), [[15, 5, 45, 15]], atol=1e-5)
    assert [record["image/source_id"] for record in records] == [[b"a"], [b"b"]]
    assert [(each.label, each.name) for each in summary.categories] == [(1, "cat"), (2, "dog")]
    assert counts(summary) in ({"background": 1}, {"background": 1, "path_moved": 1})


def test_a_split_without_class_0_has_the_same_labels(tmp_path):
    write_files(tmp_path, USUAL)
    assert labels_by_name(convert_files(tmp_path, split="train")[1]) == {"c.jpg": [2]}
    (tmp_path / "data.yaml").unlink()
    summary, records = convert_files(tmp_path, split="train", contiguous=True)
    assert (labels_by_name(records), counts(summary)["no_categories"]) == ({"c.jpg": [2]}, 2)


@pytest.mark.parametrize(
    "label",
    [
        "\ufeff0 0.5 0.25 0.5 0.25\r\n\r\n",
        CAT.encode("utf-16"),
        "\n  0\t0.5  .25 0.5\t0.25 \r",
        "# a cat\n0 0.5 0.25 0.5 0.25 # this one",
        "0.000e+00 5.000e-01 2.500e-01 5.000e-01 2.500e-01",
        "0,0.5,0.25,0.5,0.25\n,,,,",
        "0, 0.5, 0.25, 0.5, 0.25",
        "0 0,5 0,25 0,5 0,25",
        "0;0,5;0,25;0,5;0,25",
    ],
)
def test_a_label_file_as_people_save_it(tmp_path, label):
    summary, record = one_image(tmp_path, label)
    assert (record["image/object/class/label"], summary.findings) == ([1], [])
    np.testing.assert_allclose(corners(record), [[15, 5, 45, 15]], atol=1e-5)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2 0.5 0.5 0.1 0.1", "the class '2', which is not"),
        ("-1 0.5 0.5 0.1 0.1", "the class '-1'"),
        ("0.5 0.5 0.1 0.1 1", "the class '0.5'"),
        ("dog 0.5 0.5 0.1 0.1", "the class 'dog'"),
        ("1 0.5 0.5 0.1", "3 numbers after its class"),
        ("1", "0 numbers after its class"),
        ("1 0.5 0.5 0.1 0.1 1.57", "no confidence or id"),
        ("1 0.5 0.5 0.1 0.1 0.5 0.5 2", "7 numbers(?s:.*)kpt_shape"),
        ("1 0.5 0.5 0.1 0.1 0.5 0.5 2 0.5 0.5 2", "10 numbers(?s:.*)kpt_shape"),
        ("1 30 20 10 10", "not in 0..1 fractions"),
        ("1 0.5 nan 0.1 0.1", "'nan', which is not a finite number"),
        ("1 0.5 O.5 0.1 0.1", "'O.5', which is not a finite number"),
    ],
)
def test_a_bad_line_is_named_and_can_be_skipped(tmp_path, line, cause):
    with pytest.raises(DataError, match=rf"line 3 of labels/a\.txt \(image a, a\.jpg\) has .*{cause}"):
        one_image(tmp_path, f"{CAT}\n{line}")
    summary, record = one_image(tmp_path, f"{CAT}\n{line}", skip_invalid=True)
    assert (record["image/object/class/label"], summary.objects_left_out) == ([1], 1)


@pytest.mark.parametrize(
    ("ends", "extra_numbers"),
    [
        (("1", "2"), None),
        (("0.93", ""), None),
        (("0.93 1", "0.8 2"), None),
        (("1 0.93", "7 0.8"), None),
        (("0.93 1", "0.8"), None),
        (("0.93 1", "0.8 1"), 2),
        (("0.93 0.5", "0.8 0.5"), 2),
        (("0.93 1 0", "0.8 2 0"), 3),
        (("0.93 1 -1 -1", "0.8 2 -1 -1"), 4),
    ],
)
def test_numbers_after_a_box_never_pass_as_a_polygon(tmp_path, ends, extra_numbers):
    label = f"{CAT.strip()} {ends[0]}\n{DOG.strip()} {ends[1]}"
    if extra_numbers:
        with pytest.raises(DataError, match="--extra-numbers"):
            one_image(tmp_path, label, skip_invalid=True)
    summary, record = one_image(tmp_path, label, extra_numbers=extra_numbers)
    np.testing.assert_allclose(corners(record), [[15, 5, 45, 15], [24, 16, 36, 24]], atol=1e-5)
    assert "image/object/mask" not in record and set(counts(summary)) == {"extra_numbers"}


@pytest.mark.parametrize(
    ("line", "extra_numbers"),
    [("0 .1 .1 .5 .1 .5 .6", None), ("0 .5 .6 .5 .1 .1 .1", 0), ("0 .1 .1 .5 .1 .5 .6 .1 .6 0.9 3", 2)],
)
def test_triangles_and_tracked_polygons(tmp_path, line, extra_numbers):
    _, record = one_image(tmp_path, line, extra_numbers=extra_numbers)
    np.testing.assert_allclose(corners(record), [[6, 4, 30, 24]], atol=1e-5)
    assert masks(record)[0].any()


@pytest.mark.parametrize(
    ("description", "more"),
    [
        ("train: images\nval: holdout/images", {}),
        ("train: /me/set/images\nval: /me/other/images", {}),
        ("train: list.txt\nval: holdout/list.txt", {"list.txt": "images/a.jpg"}),
        ("train: images\nval: v.txt", {"v.txt": "holdout/images/a.jpg"}),
    ],
)
def test_a_missing_path_never_lands_on_another_split(tmp_path, description, more):
    tree = {"data.yaml": f"{description}\n{NAMES}", "images/a.jpg": None, "labels/a.txt": CAT}
    write_files(tmp_path, tree | more)
    with pytest.raises(DataError, match=r"(holdout|other)/"):
        convert_files(tmp_path, "data.yaml", split="val")


def test_polygons_and_oriented_boxes_give_masks_and_their_extents(tmp_path):
    square = np.divide([10, 5, 30, 5, 30, 25, 10, 25], [60, 40] * 4)
    _, record = one_image(tmp_path, f"0 {' '.join(map(str, square))}\n1 0.5 -0.1 0.75 0.5 0.5 1 0.25 0.5")
    np.testing.assert_allclose(corners(record), [[10, 5, 30, 25], [15, 0, 45, 40]], atol=1e-5)
    np.testing.assert_array_equal(masks(record)[0], square_mask())
    assert record["image/object/area"][0] == 400
    assert (masks(record)[1][20, 30], masks(record)[1][38, 16]) == (1, 0)


@pytest.mark.parametrize(
    ("values", "points"), [(3, "0.5 0.25 2 0.1 0.1 0"), (2, "0.5 0.25 0 0"), (2, "0.5 0.25 -1 -1")]
)
def test_poses(tmp_path, values, points):
    description = f"{NAMES}kpt_shape: [2, {values}]\nflip_idx: [1, 0]\nkpt_names: {{0: [left, right]}}"
    summary, record = one_image(tmp_path, f"{CAT.strip()} {points} 0.9 3\n{DOG}", description)
    np.testing.assert_allclose(keypoints(record), [[[30, 10, 2], [0, 0, 0]], [[0, 0, 0]] * 2], atol=1e-5)
    content = json.loads(Path(summary.files[-1]).read_text())["content"]
    assert content["keypoints"] == {"names": ["left", "right"], "flip_indices": [1, 0]}
    assert "image/object/mask" not in record


def test_names_stay_text_and_a_download_is_never_run(tmp_path):
    download = f"download: !!python/object/apply:os.mkdir [{tmp_path}/ran]\n"
    summary, _ = one_image(tmp_path, CAT, f"\nnames: [no, 007, null, 1.10, köpek]\r\n{download}")
    assert [each.name for each in summary.categories] == ["no", "007", "null", "1.10", "köpek"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("description", "message"),
    [
        (f"nc: 3\n{NAMES}", "3 classes, and names 2"),
        ("names:\n  0: cat\n  0: dog", "'0' is set twice"),
        ("names: {0: cat, 00: dog}", "one name for each number"),
        ("names: {cat: 0}", "one name for each number"),
        ("names: cat, dog", r"a list such as \[cat, dog\]"),
        ("names: [cat", "not valid YAML"),
        ("names:\n\t0: cat", r"'\\t' that cannot start.* line 3"),
        ("nc:\xa01\nnames: [cat]", "Line 2 has a no-break space"),
        ("nc: 1e9", "at most 100,000"),
        (f"{NAMES}kpt_shape: [17]", r"kpt_shape is \['17'\]"),
        (f"{NAMES}kpt_shape: [2, 3]\nflip_idx: [1, 1]", "each number from 0 to 1 once"),
        pytest.param("#" * limits.YAML_BYTES, "the limit is 1 MiB", id="too long"),
        pytest.param("names: " + "[" * 3000, "nests more than 50 levels", id="too deep"),
    ],
)
def test_an_unusable_description_says_why(tmp_path, description, message):
    with pytest.raises(DataError, match=rf"(?s)data\.yaml.*{message}"):
        one_image(tmp_path, CAT, description)


def test_a_split_is_never_guessed(tmp_path):
    write_files(tmp_path, USUAL)
    with pytest.raises(ConfigError, match=r"has the splits train, val\. Choose one with --split"):
        convert_files(tmp_path, "data.yaml")
    with pytest.raises(ConfigError, match="has the splits train, val"):
        convert_files(tmp_path, "labels")
    with pytest.raises(ConfigError, match=r"no split 'test'\. Its splits are train, val"):
        convert_files(tmp_path, split="test")
    write_files(tmp_path, {"data.yaml": f"val: ../valid/images\n{NAMES}download: https://example.org/a.zip"})
    with pytest.raises(DataError, match=r"names '\.\./valid/images', which is not under"):
        convert_files(tmp_path)


def test_files_that_do_not_pair_up_are_reported(tmp_path):
    images = [
        "fine.jpg",
        "Ko\u0308pek.JPG",
        "dotted.jpg",
        "a.jpg",
        "A.jpg",
        "twice.jpg",
        "twice.png",
        "latin.jpg",
    ]
    labels = ["fine.txt", "köpek.TXT", "dotted.jpg.txt", "a.txt", "twice.txt", "orphan.txt"]
    tree = (
        dict.fromkeys(images) | dict.fromkeys(labels, DOG) | CLASSES | {"latin.txt": b"\xe9" + CAT.encode()}
    )
    write_files(tmp_path, tree | {os.fsdecode(b"\xff/b.jpg"): None})
    summary, records = convert_files(tmp_path, skip_invalid=True)
    assert labels_by_name(records) == {name: [2] for name in images[:4]} | {"A.jpg": []}
    assert {finding.kind: finding.cases[0].split()[0] for finding in summary.findings} == {
        "bad_image_entry": r"\udcff/b.jpg",
        "bad_label_file": "latin.txt",
        "ambiguous_image": "twice.jpg",
        "labels_without_image": "orphan.txt",
        "background": "A.jpg",
    }


def test_labels_that_are_mostly_or_wholly_elsewhere(tmp_path):
    write_files(tmp_path, CLASSES | {f"{name}.jpg": None for name in "abcdef"} | {"a.txt": CAT})
    with pytest.raises(DataError, match="--unlabelled background"):
        convert_files(tmp_path, skip_invalid=True)
    for unlabelled, images in (("background", 6), ("skip", 1)):
        summary = check(tmp_path, Options(unlabelled=unlabelled))
        assert (summary.ok, summary.num_images) == (True, images)
    (tmp_path / "a.jpg").unlink()
    with pytest.raises(DataError, match=r"No label file .* has an image of its name"):
        check(tmp_path, Options())


def test_a_listed_image_that_is_missing_is_an_error(tmp_path):
    write_files(
        tmp_path,
        CLASSES | {"a.jpg": None, "a.txt": CAT, "b.txt": CAT, "train.txt": "a.jpg\nb.jpg\na.jpg\nc.jpg"},
    )
    assert counts(check(tmp_path / "train.txt", Options())) == {"missing_image": 2, "repeated_image": 1}


def test_a_listed_image_is_not_taken_from_another_folder(tmp_path):
    write_files(tmp_path, USUAL | {"v.txt": "images/val/a.jpg\nimages/val/c.jpg", "images/c.jpg": None})
    assert counts(check(tmp_path / "v.txt", Options())) == {"missing_image": 1}


def test_two_lists_of_classes_that_disagree_are_pointed_out(tmp_path):
    write_files(tmp_path, USUAL | {"labels/train/classes.txt": "dog\ncat", "labels/val/classes.txt": "Cat"})
    assert counts(check(tmp_path, Options(split="train"))) == {"class_lists_disagree": 2}
    assert counts(check(tmp_path, Options(split="val"))) == {"background": 1}


def test_labels_alone_can_be_checked_but_not_converted(tmp_path):
    write_files(tmp_path, CLASSES | {"a.txt": CAT + "1 0.95 0.5 0.2 0.2"})
    summary = check(tmp_path, Options())
    assert (summary.images_checked, summary.num_objects, counts(summary)) == (False, 2, {"box_clipped": 1})
    with pytest.raises(ConfigError, match="--images"):
        convert_files(tmp_path)


def test_ids_stay_when_other_images_come_and_only_clashes_get_longer_ones(tmp_path):
    def ids(*names):
        write_files(
            tmp_path,
            CLASSES | {f"{name}.jpg": None for name in names} | {f"{name}.txt": CAT for name in names},
        )
        return {
            record["image/filename"][0].decode(): record["image/source_id"][0]
            for record in convert_files(tmp_path)[1]
        }

    assert ids("x/000042", "x/b") == {"000042.jpg": b"42", "b.jpg": b"b"}
    assert ids("x/a", "y/a", "7", "007") == {
        "x/000042.jpg": b"42",
        "x/b.jpg": b"b",
        "x/a.jpg": b"x/a",
        "y/a.jpg": b"y/a",
        "7.jpg": b"7.jpg",
        "007.jpg": b"007.jpg",
    }


@pytest.mark.parametrize(("exif", "size"), [(None, [60, 40]), ("ignore", [40, 60])])
def test_photos_are_upright_as_yolo_trainers_see_them(tmp_path, exif, size):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = 6
    write_files(tmp_path, CLASSES | {"a.jpg": encoded(picture(), "JPEG", exif=tags), "a.txt": CAT})
    _, [record] = convert_files(tmp_path, exif=exif)
    assert record["image/height"] + record["image/width"] == size


@pytest.mark.parametrize(
    ("listed", "label", "labels"),
    [
        ("\ufeffbig  cat \r\n\r\ndog\r\n\r\n", DOG, [2]),
        ("big cat\r\r\ndog\r\r\n", CAT + DOG, [1, 2]),
        ("\nbig cat\ndog", CAT + DOG, [1, 2]),
        ("big cat\n\ndog", CAT, [1]),
        ("\nbig cat\ndog", DOG, None),
    ],
)
def test_an_empty_line_in_the_list_of_classes_stops_only_if_it_may_be_a_class(
    tmp_path, listed, label, labels
):
    write_files(tmp_path, {"classes.txt": listed, "a.txt": label, "a.jpg": None})
    if labels is None:
        with pytest.raises(DataError, match=r"classes\.txt: line 1 is empty"):
            convert_files(tmp_path, skip_invalid=True)
        return
    summary, records = convert_files(tmp_path)
    assert [each.name for each in summary.categories] == ["big cat", "dog"]
    assert labels_by_name(records) == {"a.jpg": labels}


def test_lists_are_told_from_label_files_by_what_they_hold(tmp_path):
    write_files(tmp_path, CLASSES | {"train.jpg": None, "train.txt": CAT, "test.jpg": None, "test.txt": DOG})
    assert check(tmp_path, Options()).num_objects == 2
    write_files(tmp_path, {"train2017.txt": "train.jpg", "val2017.txt": "test.jpg"})
    with pytest.raises(ConfigError, match="has the splits train2017, val2017"):
        check(tmp_path, Options())


def test_only_a_test_split_may_have_no_labels_unasked(tmp_path):
    write_files(tmp_path, {"data.yaml": f"val: v\ntest: t\n{NAMES}", "v/a.jpg": None, "t/b.jpg": None})
    assert counts(check(tmp_path, Options(split="test"))) == {"background": 1}
    assert counts(check(tmp_path, Options(split="val"))) == {"mostly_backgrounds": 1}


@pytest.mark.parametrize(
    ("shape", "points"), [("2, 2", ".5 .2 2 .4 .3 2"), ("1, 2", ".5 .2 .4 .3"), ("1, 3", ".5 .2")]
)
def test_points_of_another_shape_never_pass_as_a_confidence_and_an_id(tmp_path, shape, points):
    with pytest.raises(DataError, match="kpt_shape"):
        one_image(tmp_path, f"{CAT.strip()} {points}", f"{NAMES}kpt_shape: [{shape}]")


@pytest.mark.parametrize(("end", "is_ok"), [(".9 1 .8 1", True), (".9 .9 .8 1", False)])
def test_polygons_that_end_on_the_edge_are_told_from_those_that_end_in_an_id(tmp_path, end, is_ok):
    write_files(tmp_path, CLASSES | {"a.txt": "".join(f"0 .1 .{n}5 .9 .1 {end}\n" for n in range(10))})
    assert check(tmp_path, Options()).ok == is_ok


def test_tracked_boxes_that_pass_the_edge_are_no_triangles(tmp_path):
    with pytest.raises(DataError, match="--extra-numbers"):
        one_image(tmp_path, "0 .95 .5 .4 .2 .9 1\n0 .5 .5 .4 .2 .8 1")


@given(st.lists(st.floats(-0.2, 1.2).map(str) | st.floats().map(str) | st.text(max_size=3), max_size=12))
def test_any_line_gives_a_sound_object_or_a_finding(fields):
    line, report = YoloLine.parse("a.txt", 1, " ".join(["0", *fields])), Report()
    item = Item(1, "a", annotations=[line], categories=[Category(1, 1, "a", 1)])
    [found] = read_objects(item, (40, 60), MaskPolicy(True, False, True), report) or [None]
    if found is None:
        assert report.findings()
    else:
        assert 0 <= found.box[0] < found.box[2] <= 60 and 0 <= found.box[1] < found.box[3] <= 40


@pytest.mark.parametrize(
    ("name", "split"),
    [
        *((f"yolo-ultralytics-{kind}", "val") for kind in ("detect", "seg", "obb", "pose")),
        ("yolo-roboflow", "val"),
        ("yolo-cvat-darknet", "train"),
        *(
            (f"yolo-datumaro-variants/yolov8_detection_with_{kind}", None)
            for kind in ("list_of_imgs", "list_of_names", "subset_txt")
        ),
        ("yolo-datumaro-variants/yolov8_pose_two_values_per_point", None),
    ],
)
def test_real_data_sets(reference, tmp_path, name, split):
    folder = shutil.copytree(reference / "formats" / name, tmp_path / "set", copy_function=shutil.copyfile)
    for path in [folder, *folder.rglob("*")]:
        path.chmod(0o755)
    pattern = "*unsplash.txt" if "darknet" in name else f"**/{split or 'train'}*/**/*.txt"
    paths = sorted(folder.glob(pattern))
    assert check(folder, Options(split=split)).num_images == len(paths) > 0

    write_files(
        folder, {str(path.with_suffix(".jpg")).replace("/labels/", "/images/"): None for path in paths}
    )
    summary, records = convert_files(folder, split=split)
    assert {finding.kind for finding in summary.findings} <= {
        "box_trimmed",
        "box_clipped",
        "thin_mask",
        "path_moved",
    }
    names = [yaml.safe_load(path.read_bytes())["names"] for path in folder.glob("*.yaml")]
    [names] = names or [(folder / "obj.names").read_text().splitlines()]
    for path, record in zip(paths, records, strict=True):
        rows = [np.array(line.split(), float) for line in path.read_text().splitlines()]
        assert record["image/object/class/label"] == [row[0] + 1 for row in rows]
        assert record["image/object/class/text"] == [names[int(row[0])].encode() for row in rows]
        for row, box in zip(rows, corners(record), strict=True):
            is_polygon = name.endswith(("seg", "obb"))
            points = row[1:].reshape(-1, 2) if is_polygon else row[1:3] + np.outer([-0.5, 0.5], row[3:5])
            np.testing.assert_allclose(
                box / [60, 40, 60, 40], np.clip([*points.min(0), *points.max(0)], 0, 1), atol=1e-6
            )
        if name.endswith("pose"):
            np.testing.assert_allclose(
                keypoints(record) / [60, 40, 1], np.reshape([row[5:] for row in rows], (-1, 17, 3)), atol=1e-6
            )

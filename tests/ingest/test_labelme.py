import base64
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from tests.ingest.support import (
    HEIGHT,
    WIDTH,
    convert_files,
    corners,
    counts,
    encoded,
    labels_by_name,
    masks,
    picture,
    square_mask,
    write_files,
)
from tfinput.ingest.checks import check
from tfinput.ingest.formats.inputs import split_names
from tfinput.ingest.model.options import Options

SQUARE = [[10, 5], [30, 5], [30, 25], [10, 25]]


def shape(kind="rectangle", points=((30, 25), (10, 5)), label="cat", **fields):
    return {"label": label, "points": points, "group_id": None, "shape_type": kind, "flags": {}, **fields}


def document(*shapes, **fields):
    usual = {"imagePath": "a.jpg", "imageData": None, "imageHeight": HEIGHT, "imageWidth": WIDTH}
    return json.dumps({"shapes": shapes or [shape()], **usual, **fields})


def in_base64(pixels, format="PNG"):
    return base64.b64encode(encoded(pixels, format)).decode()


def converted(folder, *shapes):
    write_files(folder, {"a.json": document(*shapes), "a.jpg": None})
    summary, [record] = convert_files(folder)
    return summary, record


@pytest.mark.parametrize(
    "drawn",
    [
        shape("polygon", SQUARE),
        shape(None, SQUARE),
        shape("oriented_rectangle", SQUARE),
        shape("mask", [[9, 5], [29, 24]], mask=in_base64(Image.fromarray(square_mask()[5:25, 9:30]))),
    ],
    ids=lambda drawn: str(drawn["shape_type"]),
)
def test_an_outline_gives_its_mask_and_box(tmp_path, drawn):
    _, record = converted(tmp_path, drawn)
    np.testing.assert_allclose(corners(record), [[10, 5, 30, 25]], atol=1e-4)
    np.testing.assert_array_equal(masks(record)[0] > 0, square_mask())


def test_a_circle_is_its_centre_and_a_point_of_its_edge(tmp_path):
    _, record = converted(tmp_path, shape("circle", [[25, 20], [34, 32]]))
    np.testing.assert_allclose(corners(record), [[10, 5, 40, 35]], atol=1e-4)
    y, x = np.mgrid[:HEIGHT, :WIDTH] + 0.5
    beyond = np.hypot(x - 25, y - 20) - 15
    assert abs(beyond[(masks(record)[0] > 0) != (beyond < 0)]).max(initial=0) < 0.25


def test_parts_of_one_label_and_group_are_one_object(tmp_path):
    far = np.add(SQUARE, [25, 10]).tolist()
    parts = [("cat", SQUARE, 0), ("dog", SQUARE, 0), ("cat", far, "0"), ("cat", far, None)]
    shapes = [shape("polygon", points, label, group_id=group) for label, points, group in parts]
    _, record = converted(tmp_path, *shapes)
    assert record["image/object/class/text"] == [b"cat", b"dog", b"cat"]
    assert corners(record).round().tolist() == [[10, 5, 55, 35], [10, 5, 30, 25], [35, 15, 55, 35]]
    assert record["image/object/area"] == [800, 400, 400]


def test_what_is_no_object_makes_no_class_and_flags_count(tmp_path):
    others = shape("point", [[3, 3]], "nose"), shape(label="__ignore__"), shape(flags={"deleted": True})
    summary, record = converted(tmp_path, *others, shape(label="dog", flags={"difficult": True}))
    assert (record["image/object/class/label"], record["image/object/difficult"]) == ([2], [1])
    assert "image/object/mask" not in record
    assert counts(summary).items() >= {"shape_without_area": 1, "shape_without_class": 1}.items()


@pytest.mark.parametrize("beside", [{}, {"a.jpg": None}])
def test_an_embedded_image_comes_first(tmp_path, beside):
    own = picture().rotate(180)
    write_files(tmp_path, {"a.json": document(imageData=in_base64(own), imagePath="old.png"), **beside})
    _, [record] = convert_files(tmp_path)
    assert (record["image/encoded"], record["image/filename"]) == ([encoded(own, "PNG")], [b"a.png"])


def test_image_path_leads_to_a_neighbouring_folder_and_no_further(tmp_path):
    write_files(
        tmp_path, {"set/json/a.json": document(imagePath="..\\shots\\a.jpg"), "set/shots/a.jpg": None}
    )
    assert check(tmp_path / "set/json", Options()).images_checked
    write_files(tmp_path, {"set/json/a.json": document(imagePath="../../far/a.jpg"), "far/a.jpg": None})
    assert not check(tmp_path / "set/json", Options()).images_checked


def test_an_image_of_the_same_name_in_another_folder_is_not_taken(tmp_path):
    files = {"json/a.json": document(imagePath="../x/a.jpg"), "json/b.json": document(imagePath="../y/b.jpg")}
    write_files(tmp_path, files | {"x/a.jpg": None, "x/b.jpg": None, "y/b.jpg": encoded(picture(), "PNG")})
    assert counts(check(tmp_path / "json", Options()))["ambiguous_image"] == 1


@pytest.mark.parametrize(
    ("listed", "label"), [({}, 2), ({"labels.txt": "__ignore__\n_background_\ndog\ncat"}, 1)]
)
def test_splits_have_the_same_labels(tmp_path, listed, label):
    files = {"train/a.json": document(), "val/a.json": document(shape(label="dog")), **listed}
    write_files(tmp_path, files | {"train/a.jpg": None, "val/a.jpg": None})
    assert labels_by_name(convert_files(tmp_path, split="val")[1]) == {"a.jpg": [label]}


@pytest.mark.parametrize("top", ["labels", "images", "json"])
def test_splits_are_found_within_the_folder_of_the_label_files(tmp_path, top):
    for split, label in (("train", "cat"), ("val", "dog")):
        text = document(shape(label=label), imagePath=f"../../images/{split}/a.jpg")
        write_files(tmp_path, {f"{top}/{split}/a.json": text, f"images/{split}/a.jpg": None})
    assert labels_by_name(convert_files(tmp_path, split="val")[1]) == {"a.jpg": [2]}
    assert split_names(tmp_path, Options(format="labelme")) == ["train", "val"]


@pytest.mark.parametrize(
    ("text", "kind", "cause"),
    [
        (document()[:-1], "bad_label_file", "is not valid JSON"),
        ("[]", "bad_label_file", 'no list of "shapes"'),
        (document().replace("shape_type", "shapeType"), "bad_label_file", 'where LabelMe has "shape_type"'),
        (document(shape("cuboid")), "bad_annotation", "shape_type 'cuboid'"),
        (document(shape("circle", SQUARE)), "bad_box", "circle of 4 points"),
        (document(shape(points=[[1, float("nan")], [5, 5]])), "bad_box", "not pairs of numbers"),
        (document(shape("mask", mask="AAAA")), "bad_annotation", "no image of the size"),
        (document(shape(label="")), "unknown_category", "no label"),
        (document(imageData="AAAA"), "unreadable_image", "not in an image format"),
        (document(imageData="A"), "unreadable_image", "not base64"),
        (document(imageWidth=30), "size_mismatch", "the JSON says 30x40"),
        (document(imagePath="b.jpg"), "ambiguous_image", "names b.jpg"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named(tmp_path, text, kind, cause):
    write_files(
        tmp_path, {"a.json": text, "b.json": document(imagePath="b.jpg"), "a.jpg": None, "b.jpg": None}
    )
    [error] = [each for each in check(tmp_path, Options()).findings if each.level == "error"]
    assert error.kind == kind and cause in error.cases[0]


def test_real_polygons_equal_labelme_s_own_export(reference, tmp_path):
    shutil.copytree(reference / "formats/labelme", tmp_path / "set")
    _, records = convert_files(tmp_path / "set", "polygons")
    export = json.loads((tmp_path / "set/expected/polygons_coco.json").read_bytes())
    names = {each["id"]: each["name"].encode() for each in export["categories"]}
    for image, record in zip(
        sorted(export["images"], key=lambda each: each["file_name"]), records, strict=True
    ):
        theirs = [each for each in export["annotations"] if each["image_id"] == image["id"]]
        assert record["image/object/class/text"] == [names[each["category_id"]] for each in theirs]
        for each, box, mask in zip(theirs, corners(record), masks(record), strict=True):
            # Its boxes are those of whole pixels.
            np.testing.assert_allclose(box, np.cumsum(np.reshape(each["bbox"], (2, 2)), 0).ravel(), atol=1.01)
            drawn = coco_mask.merge(coco_mask.frPyObjects(each["segmentation"], *mask.shape))
            np.testing.assert_array_equal(mask > 0, coco_mask.decode(drawn))


@pytest.mark.parametrize(("name", "objects"), [("boxes", 9), ("primitives", 5), ("tutorial", 4)])
def test_real_files_convert(reference, tmp_path, name, objects):
    summary, _ = convert_files(shutil.copytree(reference / "formats/labelme" / name, tmp_path / "set"))
    assert (summary.format, summary.num_objects) == ("labelme", objects)

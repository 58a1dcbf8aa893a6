"""What the formats have in common: telling them apart, their records, and their scores."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfinput
from tests.ingest.support import convert_files, corners, encoded, write_files
from tfinput.errors import ConfigError, DataError
from tfinput.image.files.ids import source_ids
from tfinput.ingest.checks import check
from tfinput.ingest.model.options import Options

NAMES = ["ant", "bee", "cat"]
STEMS = ["000007", "12", "shelf 04", "zürich.2"]


@pytest.fixture(scope="module")
def triplets(tmp_path_factory):
    """Random boxes on four images, the last of them empty, in each format. The first class is not used."""
    folder, rng = tmp_path_factory.mktemp("triplets"), np.random.default_rng(0)
    coco = {
        "images": [],
        "annotations": [],
        "categories": [{"id": id, "name": name} for id, name in enumerate(NAMES, 1)],
    }
    files = {"yolo/data.yaml": f"val: images\nnames: {NAMES}", "voc/classes.txt": "\n".join(NAMES)}
    files |= {"labelme/labels.txt": "\n".join(NAMES), "csv/classes.txt": "\n".join(NAMES)}
    rows = ["filename,class,xmin,ymin,xmax,ymax"]
    for stem, count in zip(STEMS, (3, 1, 6, 0), strict=True):
        width, height = rng.integers(200, 300, 2).tolist()
        for images in ("coco/images", "yolo/images", "voc/JPEGImages", "labelme/val", "csv/val"):
            files[f"{images}/{stem}.png"] = encoded(Image.new("L", (width, height)), "PNG")
        id = int(stem) if stem.isdigit() else stem
        coco["images"].append({"id": id, "file_name": f"{stem}.png", "height": height, "width": width})
        objects, shapes = "", []
        for x, y, w, h in rng.uniform([0, 0, 10, 10], [60, 60, 140, 140], (count, 4)).round(2).tolist():
            label = int(rng.integers(2, 4))
            coco["annotations"].append({"image_id": id, "category_id": label, "bbox": [x, y, w, h]})
            numbers = np.divide([x + w / 2, y + h / 2, w, h], [width, height] * 2)
            line = f"{label - 1} {' '.join(f'{number:.6f}' for number in numbers)}\n"
            files[f"yolo/labels/{stem}.txt"] = files.get(f"yolo/labels/{stem}.txt", "") + line
            box = f"<xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
            objects += f"<object><name>{NAMES[label - 1]}</name><bndbox>{box}</bndbox></object>"
            shapes.append(
                {"label": NAMES[label - 1], "points": [[x, y], [x + w, y + h]], "shape_type": "rectangle"}
            )
            rows.append(f"{stem}.png,{NAMES[label - 1]},{x},{y},{x + w},{y + h}")
        rows += [f"{stem}.png,,,,,"] * (count == 0)
        files[f"labelme/val/{stem}.json"], files["csv/val.csv"] = (
            json.dumps({"shapes": shapes}),
            "\n".join(rows),
        )
        files[f"voc/Annotations/{stem}.xml"] = f"<annotation>{objects}</annotation>"
    write_files(
        folder, files | {"coco/a.json": json.dumps(coco), "voc/ImageSets/Main/val.txt": "\n".join(STEMS)}
    )
    return folder, convert_files(folder, "coco/a.json", "coco/images")[1]


def predictions(records):
    """The ground truth, moved so that it scores between 0 and 1."""
    for number, record in enumerate(records):
        size = record["image/height"] + record["image/width"]
        yield {
            "source_ids": source_ids(tf.constant(record["image/source_id"][0])),
            "image_info": [*size, 1, *size],
            "detection_boxes": corners(record)[:, [1, 0, 3, 2]] + 4.3,
            "detection_classes": record["image/object/class/label"],
            "detection_scores": 1 / (2 + number + np.arange(len(corners(record))) / 10),
        }


@pytest.mark.parametrize("format", ["yolo", "voc", "labelme", "csv"])
def test_the_same_objects_give_the_same_records(triplets, format):
    folder, expected = triplets
    summary, records = convert_files(folder, format, split="val")
    assert summary.format == format
    for ours, theirs in zip(records, expected, strict=True):
        assert ours.keys() == theirs.keys()
        for key, values in theirs.items():
            is_rounded = "bbox" in key or "area" in key
            assert ours[key] == (pytest.approx(values, rel=1e-4, abs=1e-6) if is_rounded else values), key


@pytest.mark.filterwarnings("ignore:.*have no row")
@pytest.mark.parametrize("skipped", [0, 1])
@pytest.mark.parametrize("annotations", ["yolo/data.yaml", "voc", "labelme", "csv"])
def test_the_same_objects_give_the_same_scores(triplets, tmp_path, annotations, skipped):
    folder, records = triplets
    records = records[skipped:]
    expected = tfinput.evaluate_coco(predictions(records), folder / "coco/a.json")
    results = tmp_path / "results.json"
    scores = tfinput.evaluate_coco(
        predictions(records), folder / annotations, split="val", results_file=results
    )
    by_class = expected.pop("per_class")
    assert scores.pop("per_class") == {name: pytest.approx(own) for name, own in by_class.items()}
    assert scores == pytest.approx(expected) and 0.2 < scores["AP"] < 0.9
    last = json.loads(results.read_bytes())[-1]
    label = records[-2]["image/object/class/label"][-1]
    assert (last["image_id"], last["file_name"]) == ("shelf 04", "shelf 04.png")
    assert last["category_id"] == (label - 1 if "yolo" in annotations else NAMES[label - 1])


def test_yolo_labels_are_scored_without_their_images(triplets, tmp_path):
    folder, records = triplets
    shutil.copytree(folder / "yolo", tmp_path / "yolo", ignore=shutil.ignore_patterns("images"))
    expected = tfinput.evaluate_coco(predictions(records), folder / "yolo")
    assert tfinput.evaluate_coco(predictions(records[:3]), tmp_path / "yolo") == expected
    with pytest.raises(DataError, match="Pass images="):
        tfinput.evaluate_coco(predictions(records), tmp_path / "yolo")
    assert (
        tfinput.evaluate_coco(predictions(records), tmp_path / "yolo", images=folder / "coco/images")
        == expected
    )


def test_voc_classes_that_may_differ_from_trainings_are_not_scored_in_silence(triplets, tmp_path):
    folder, records = triplets
    alone = shutil.copytree(folder / "voc/Annotations", tmp_path / "xml")
    only_bees = [
        row | {"detection_classes": np.minimum(row["detection_classes"], 2)} for row in predictions(records)
    ]
    with pytest.raises(DataError, match="or manifest="):
        tfinput.evaluate_coco(only_bees, alone)
    manifest = convert_files(folder, "voc")[0].files[-1]
    assert tfinput.evaluate_coco(only_bees, alone, manifest=manifest) == tfinput.evaluate_coco(
        only_bees, folder / "voc"
    )


def test_a_folder_with_two_formats_needs_format(reference):
    folder = reference / "formats/voc-yolo-twin"
    with pytest.raises(ConfigError, match=r"holds VOC .* and YOLO .* --format voc or --format yolo"):
        check(folder, Options())
    for format in ("voc", "yolo"):
        summary = check(folder, Options(format=format))
        assert (summary.format, summary.num_objects, summary.categories[0].name) == (format, 2, "QR_CODE")


def test_coco_is_found_in_a_folder_and_under_any_name(triplets, tmp_path):
    text = (triplets[0] / "coco/a.json").read_text()
    write_files(
        tmp_path,
        {"set/valid/_annotations.coco.json": text, "set/train/_annotations.coco.json": text, "a.txt": text},
    )
    assert check(tmp_path / "set", Options(split="val")).num_objects == 10
    assert check(tmp_path / "a.txt", Options()).num_objects == 10
    with pytest.raises(ConfigError, match="holds 2 COCO files"):
        check(tmp_path / "set", Options())
    with pytest.raises(ConfigError, match="Leave --split out"):
        check(tmp_path / "a.txt", Options(split="val"))


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("a.json", '[{"annotations": [{"result": [{"from_name": "label"}]}]}]', "a Label Studio JSON export"),
        ("a.json", '[{"image": "a.jpg", "annotations": [{"coordinates": {}}]}]', "a Create ML JSON file"),
        ("a.json", '{"a.jpg9": {"regions": [{"shape_attributes": {}}]}}', "a VGG Image Annotator project"),
        (
            "a.xml",
            '<?xml version="1.0"?>\n<annotations><version>1.1</version><meta/></annotations>',
            "CVAT's own XML",
        ),
        ("a.xml", "<annotation><imagesize></imagesize></annotation>", "a LabelMe XML file"),
        ("a.XLSX", "PK", "a spreadsheet"),
        ("a.txt", "a.jpg 1,2,30,40,0 5,6,7,8,1\n", "a list of images and boxes for Keras YOLO"),
        (
            "a.txt",
            "Car 0.0 0 -1.5 587.0 173.3 614.1 200.1 1.6 1.6 3.6 -0.6 1.7 46.7 -1.5\n",
            "a KITTI label file",
        ),
        ("a.txt", "10 10 90 10 90 50 10 50 plane 0\n", "a DOTA label file"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, text, named):
    write_files(tmp_path, {name: text, "a.jpg": None})
    for path in (tmp_path / name, tmp_path):
        with pytest.raises(DataError, match=f"{name} is {named}, which tfinput does not read"):
            check(path, Options())


def test_a_folder_without_annotations_says_so(tmp_path):
    write_files(tmp_path, {"a.jpg": None, "README.txt": "Photos of 2 cats"})
    with pytest.raises(DataError, match="holds no annotations"):
        check(tmp_path, Options())

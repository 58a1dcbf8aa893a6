"""Files that labelling tools really wrote, with blank images of the stated sizes."""

import functools
import json

import numpy as np
import pytest
from PIL import Image

from tests.ingest.support import corners, counts, encoded, read_records
from tfinput.ingest.checks import check
from tfinput.ingest.convert import convert
from tfinput.ingest.model.options import Options

# The shift of the labels, the objects kept, those with masks, and the findings.
EXPORTS = {
    "roboflow": (0, 376, 0, {"unused_category": 1}),
    "label-studio": (1, 11, 0, {"labels_shifted": 8, "box_trimmed": 3}),
    "labelme2coco": (1, 404, 404, {"labels_shifted": 4, "box_clipped": 1, "box_trimmed": 2}),
    "cvat": (0, 39, 39, {"box_clipped": 10, "field_not_stored": 1}),
    "via": (0, 49, 49, {"repeated_category": 49}),
    "makesense": (0, 7, 7, {"no_categories": 1}),
    "lvis": (0, 1, 0, {"crowd_assumed": 1, "mask_off_box": 1, "no_mask": 1}),
    "coco-image-info": (0, 0, 0, {}),
    "objects365-style": (
        0,
        6,
        1,
        {
            "unknown_category": 1,
            "empty_box": 1,
            "no_mask": 5,
            "area_derived": 1,
            "field_not_stored": 1,
            "box_disagrees": 1,
            "taken_as_crowd": 1,
        },
    ),
}


@functools.cache
def blank(width, height):
    return encoded(Image.new("L", (width, height)), "JPEG")


@pytest.mark.parametrize("name", EXPORTS)
def test_export(reference, tmp_path, name):
    shift, objects, with_masks, findings = EXPORTS[name]
    [path] = (reference / "exports" / name).iterdir()
    checked = check(path, Options())
    assert (checked.num_objects, checked.num_objects - checked.objects_without_mask) == (objects, with_masks)
    assert (counts(checked), checked.ok) == (findings, name != "objects365-style")

    document = json.loads(path.read_text())
    for entry in document["images"]:
        file = tmp_path / (entry.get("file_name") or entry["coco_url"].split("/")[-1])
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(blank(entry["width"], entry["height"]))
    # The masks of these two come to billions of pixels.
    masks = False if name in ("labelme2coco", "cvat") else None
    summary = convert(path, tmp_path, tmp_path / "out", masks=masks, skip_invalid=not checked.ok)

    listed = [category["id"] for category in document["categories"]] or [1]
    for entry, record in zip(document["images"], read_records(summary.files[:-1]), strict=True):
        expected = [
            each
            for each in document.get("annotations", [])
            if int(each["image_id"]) == entry["id"]
            and each["bbox"][2]
            and each.get("category_id", 1) in listed
        ]
        boxes = np.reshape([each["bbox"] for each in expected], (-1, 2, 2)).cumsum(axis=1)
        boxes = np.clip(boxes, 0, [entry["width"], entry["height"]]).reshape(-1, 4)
        np.testing.assert_allclose(corners(record), boxes, atol=1e-3)
        assert record["image/object/class/label"] == [each.get("category_id", 1) + shift for each in expected]


@pytest.mark.parametrize(
    ("fault", "findings"),
    [
        ("all-crowds", {"mostly_crowds": 1}),
        ("box-disagrees-with-polygon", {"box_disagrees": 1}),
        ("half-a-jpeg", {"unreadable_image": 1}),
        ("ignore-flag", {"taken_as_crowd": 1}),
        ("infinity-bbox", {"bad_annotation": 1}),
    ],
)
def test_reported_faults(reference, fault, findings):
    folder = reference / "faults" / fault
    assert counts(check(folder / "annotations.json", Options(images=folder / "images"))) == findings

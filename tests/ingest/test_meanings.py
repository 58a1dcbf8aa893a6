"""Fields and box formats that change what an object's numbers mean."""

import math

import numpy as np
import pytest

from tests.ingest.support import (
    ABSENT,
    SQUARE,
    Sample,
    annotation,
    convert_files,
    corners,
    counts,
    image,
    masks,
    square_mask,
    write_files,
)
from tests.ingest.test_voc import BOX, one_image, thing, xml
from tfinput.errors import DataError

BARE = {"segmentation": ABSENT, "area": ABSENT}
# A 30x4 bar about (30, 20), and its extent once it is turned by 45 degrees.
BAR, REACH = [15, 18, 30, 4], 17 / math.sqrt(2)


def assert_is_the_bar_turned_clockwise(record):
    np.testing.assert_allclose(
        corners(record)[0], [30 - REACH, 20 - REACH, 30 + REACH, 20 + REACH], atol=1e-4
    )
    mask = masks(record)[0]
    assert (mask[28, 38], mask[12, 38]) == (1, 0) and mask.sum() == pytest.approx(120, abs=12)


@pytest.mark.parametrize(
    ("fields", "is_crowd", "is_difficult"),
    [
        ({"ignore": 1}, 1, 1),
        ({"Ignore": "true"}, 1, 1),
        ({"difficult": True}, 1, 1),
        ({"attributes": {"occluded": True, "ignore": True}}, 1, 1),
        ({"attributes": [{"name": "difficult", "value": "yes"}]}, 1, 1),
        ({"extra": {"uncertain": 1}}, 1, 1),
        ({"tags": ["ignore"]}, 1, 1),
        ({"is_valid": False}, 1, 1),
        ({"IsGroupOf": 1}, 1, 0),
        ({"iscrowd": 1, "ignore": 1}, 1, 0),
        ({"ignore": 0, "difficult": None, "score": 0.2, "isfake": 1, "tags": ["outside"]}, 0, 0),
        ({"attributes": {"occluded": True, "rotation": 0.0, "angle": "front", "on a poster": True}}, 0, 0),
    ],
)
def test_crowds_and_difficult_objects(tmp_path, fields, is_crowd, is_difficult):
    sample = Sample(tmp_path, annotations=[annotation(1, area=9), annotation(2, **fields)])
    summary, [record] = sample.convert()
    assert record["image/object/is_crowd"] == [0, is_crowd]
    assert record.get("image/object/difficult") == ([0, 1] if is_difficult else None)
    assert sample.content.get("difficult_objects", 0) == is_difficult
    assert {finding.level for finding in summary.findings} <= {"note"}


@pytest.mark.parametrize("fields", [{"deleted": True}, {"isDeleted": 1}, {"attributes": {"outside": True}}])
def test_objects_that_are_gone_are_left_out_whatever_else_they_hold(tmp_path, fields):
    gone = annotation(2, bbox=[1], category_id=9, **fields)
    summary, [record] = Sample(tmp_path, annotations=[annotation(1), gone]).convert()
    assert (len(corners(record)), summary.objects_left_out, counts(summary)["marked_as_gone"]) == (1, 1, 1)


def test_voc_objects_that_are_gone_or_difficult(tmp_path):
    objects = (
        thing(inside=BOX + "<deleted>1</deleted>"),
        thing("köpek", BOX + "<Difficult> True </Difficult>"),
    )
    _, record = one_image(tmp_path, xml(thing(), *objects))
    assert (record["image/object/class/label"], record["image/object/difficult"]) == ([1, 2], [0, 1])


def test_images_that_are_marked(tmp_path):
    entries = [image(1, ignore=0), image(2, ignore=True), image(3, ignore_regions=[[1, 2, 3, 4]])]
    sample = Sample(tmp_path, images=entries, annotations=[annotation(1), annotation(2, image_id=2)])
    summary = sample.check()
    assert (counts(summary), summary.num_images) == ({"ignored_regions": 1, "marked_as_gone": 1}, 1)


@pytest.mark.parametrize("fields", [{"ignore": "perhaps"}, {"bbox_mode": 9}])
def test_a_field_that_cannot_be_read_is_an_error(tmp_path, fields):
    with pytest.raises(DataError, match=f"annotation 1 .* has the {next(iter(fields))} "):
        Sample(tmp_path, annotations=[annotation(**fields)]).convert()


@pytest.mark.parametrize(
    ("fields", "angles"),
    [
        ({"attributes": {"rotation": 45.0}}, None),
        ({"rotation": 225, "segmentation": [[15, 18, 45, 18, 45, 22, 15, 22]]}, None),
        ({"bbox": [30, 20, 30, 4, -45], "bbox_mode": 4}, None),
        ({"angle": math.pi / 4}, "radians"),
        ({"theta": -45}, "ccw_degrees"),
    ],
)
def test_a_turned_box_gets_its_extent_and_its_corners_as_the_mask(tmp_path, fields, angles):
    upright = annotation(2, attributes={"rotation": 0}, **BARE)
    sample = Sample(tmp_path, annotations=[annotation(**BARE | {"bbox": BAR} | fields), upright])
    if angles:
        with pytest.raises(DataError, match="--angles"):
            sample.convert(skip_invalid=True)
    _, [record] = sample.convert(angles=angles)
    assert_is_the_bar_turned_clockwise(record)
    np.testing.assert_array_equal(masks(record)[1], square_mask())


@pytest.mark.parametrize(
    "inside",
    [
        "<bndbox><xmin>15</xmin><ymin>18</ymin><xmax>45</xmax><ymax>22</ymax></bndbox><attributes><attribute>"
        "<name>rotation</name><value>45.0</value></attribute></attributes>",
        f"<robndbox><cx>30</cx><cy>20</cy><w>30</w><h>4</h><angle>{math.pi / 4}</angle></robndbox>",
    ],
)
def test_a_turned_voc_box(tmp_path, inside):
    assert_is_the_bar_turned_clockwise(one_image(tmp_path, xml(thing(inside=inside)))[1])


def test_a_fifth_number_is_an_angle_of_the_unit_that_is_named(tmp_path):
    sample = Sample(tmp_path, annotations=[annotation(bbox=[30, 20, 30, 4, math.pi / 4], **BARE)])
    with pytest.raises(DataError, match="--angles"):
        sample.convert(box_format="center_xywh")
    assert_is_the_bar_turned_clockwise(sample.convert(box_format="center_xywh", angles="radians")[1][0])


def test_a_rotation_of_0_asks_for_no_masks_and_an_outline_beats_an_angle(tmp_path):
    sample = Sample(tmp_path / "a", annotations=[annotation(rotation=0, **BARE)])
    assert "image/object/mask" not in sample.convert()[1][0]
    _, [record] = Sample(tmp_path / "b", annotations=[annotation(bbox=BAR, rotation=30)]).convert()
    np.testing.assert_allclose(corners(record), [[10, 5, 30, 25]], atol=1e-5)


@pytest.mark.parametrize(
    ("bbox", "mode"),
    [
        ([10, 5, 30, 25], 0),
        ([30, 25, 10, 5], "BoxMode.XYXY_ABS"),
        ([10, 5, 20, 20], 1),
        ([30, 25, -20, -20], ABSENT),
        ([1 / 6, 1 / 8, 1 / 2, 5 / 8], 2),
        ([1 / 6, 1 / 8, 1 / 3, 1 / 2], "XYWH_REL"),
    ],
)
def test_bbox_mode_is_obeyed_and_a_box_may_be_drawn_backwards(tmp_path, bbox, mode):
    summary, [record] = Sample(tmp_path, annotations=[annotation(bbox=bbox, bbox_mode=mode)]).convert()
    np.testing.assert_allclose(corners(record), [[10, 5, 30, 25]], atol=1e-5)
    assert summary.findings == []


@pytest.mark.parametrize(
    ("box_format", "bbox", "fields"),
    [
        ("xyxy", [10, 5, 30, 25], {}),
        ("xyxy", [10, 5, 30, 25], {"segmentation": ABSENT}),
        ("center_xywh", [20, 15, 20, 20], {}),
        ("rel_xywh", [1 / 6, 1 / 8, 1 / 3, 1 / 2], BARE),
        (
            "rel_center_xywh",
            [1 / 3, 3 / 8, 1 / 3, 1 / 2],
            {"area": 1 / 6, "segmentation": [np.divide(SQUARE, [60, 40] * 4).tolist()]},
        ),
    ],
)
def test_boxes_in_another_format_stop_until_it_is_named(tmp_path, box_format, bbox, fields):
    objects = [annotation(id, image_id=id, bbox=bbox, **fields) for id in (1, 2)]
    sample = Sample(tmp_path, images=[image(1), image(2)], annotations=objects)
    with pytest.raises(DataError, match=f"--box-format.* {box_format}"):
        sample.convert(skip_invalid=True)
    _, [record, _] = sample.convert(box_format=box_format)
    np.testing.assert_allclose(corners(record), [[10, 5, 30, 25]], atol=1e-5)
    assert record["image/object/area"] == pytest.approx([400])


def test_voc_boxes_in_fractions_and_drawn_backwards(tmp_path):
    box = "<bndbox><xmin>0.5</xmin><ymin>0.1</ymin><xmax>0.1</xmax><ymax>1</ymax></bndbox>"
    with pytest.raises(DataError, match="rel_xyxy"):
        one_image(tmp_path, xml(thing(inside=box)))
    _, record = one_image(tmp_path, xml(thing(inside=box)), box_format="rel_xyxy")
    np.testing.assert_allclose(corners(record), [[6, 4, 30, 40]], atol=1e-5)


def test_an_object_that_is_given_again_is_kept_once(tmp_path):
    crossed = [annotation(3, segmentation=[SQUARE[:6]]), annotation(4, segmentation=[SQUARE[2:]])]
    coco = Sample(tmp_path / "coco", annotations=[annotation(1), annotation(2), *crossed]).check()
    assert (coco.num_objects, counts(coco)) == (3, {"repeated_object": 1})
    yolo = {"yolo/a.txt": "0 .5 .5 .2 .2\n0 0.5 0.5 0.2 0.20 0.9\n1 .5 .5 .2 .2", "yolo/a.jpg": None}
    write_files(tmp_path, yolo | {"voc/a.xml": xml(thing(), thing(), thing("dog")), "voc/a.jpg": None})
    for folder in ("yolo", "voc"):
        summary, [record] = convert_files(tmp_path, folder)
        assert (record["image/object/class/label"], counts(summary)["repeated_object"]) == ([1, 2], 1)


def test_skipping_is_not_offered_where_it_would_leave_nothing(tmp_path):
    with pytest.raises(DataError, match="Add the categories") as caught:
        Sample(tmp_path, annotations=[annotation(category_id=9)]).convert(skip_invalid=True)
    assert "--skip-invalid" not in str(caught.value)

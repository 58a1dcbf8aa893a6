import zlib

import msgspec
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from tests.ingest.support import (
    ABSENT,
    SQUARE,
    Sample,
    annotation,
    corners,
    counts,
    image,
    masks,
    square_mask,
)
from tfinput.errors import DataError
from tfinput.ingest import limits
from tfinput.ingest.formats.coco.annotation import CocoAnnotation
from tfinput.ingest.formats.coco.document import AnnotationEntry
from tfinput.ingest.formats.coco.segmentation import read_segmentation
from tfinput.ingest.images.masks import decode
from tfinput.ingest.images.pictures import Picture
from tfinput.ingest.model.annotations import Item, StatedObject
from tfinput.ingest.objects import Instance, MaskPolicy, read_objects
from tfinput.ingest.report import Report
from tfinput.ingest.writing.record import encode_record
from tfinput.sources.tfrecord.schema import Category, encode_mask_patch

POINTS = [[10, 5], [30, 5], [30, 25], [10, 25]]
RUNS = [405, *[20, 20] * 19, 20, 1215]
COMPRESSED = coco_mask.encode(np.asfortranarray(square_mask()))["counts"].decode()


def rle(counts, size=(40, 60)):
    return {"size": size, "counts": counts}


@pytest.mark.parametrize(
    ("bbox", "expected", "kind"),
    [
        ([10, 5, 50 + 1e-14, 20], [10, 5, 60, 25], "box_trimmed"),
        ([-0.5, 5, 20, 20], [0, 5, 19.5, 25], "box_trimmed"),
        ([-30, -9, 1000, 1000], [0, 0, 60, 40], "box_clipped"),
        ([60, 5, 20, 20], None, "box_outside"),
        ([10, -30, 20, 20], None, "box_outside"),
        ([10, 5, 0, 20], None, "empty_box"),
        ([10, 5, 20, 1e-9], None, "empty_box"),
        ([-1, -1, -1, -1], None, "box_outside"),
    ],
)
def test_boxes_are_clipped_or_left_out_and_counted(tmp_path, bbox, expected, kind):
    sample = Sample(tmp_path, annotations=[annotation(bbox=bbox, segmentation=ABSENT)])
    summary, [record] = sample.convert()
    np.testing.assert_allclose(corners(record), np.reshape(expected or [], (-1, 4)), atol=1e-5)
    assert counts(summary) == {kind: 1}
    report = sample.content["report"]
    assert report["objects_left_out"] == (expected is None)
    assert [(finding["kind"], finding["count"]) for finding in report["findings"]] == [(kind, 1)]


@pytest.mark.parametrize(("lost", "kept", "is_ok"), [(5, 4, False), (5, 5, True), (4, 1, True)])
def test_a_data_set_that_loses_most_of_its_boxes_stops(tmp_path, lost, kept, is_ok):
    boxes = [[600 + n, 5, 9, 9] for n in range(lost)] + [[10 + n, 5, 9, 9] for n in range(kept)]
    objects = [annotation(id, bbox=box, segmentation=ABSENT) for id, box in enumerate(boxes)]
    sample = Sample(tmp_path, annotations=objects)
    assert sample.check().ok == is_ok
    assert sample.convert(skip_invalid=True)[0].num_objects == kept


@pytest.mark.parametrize("segmentation", [[SQUARE], rle(RUNS), rle(COMPRESSED)])
@pytest.mark.parametrize("nothing", [ABSENT, None, []])
def test_missing_fields_are_derived(tmp_path, segmentation, nothing):
    bare = annotation(bbox=nothing, area=ABSENT, iscrowd=ABSENT, segmentation=segmentation)
    sample = Sample(tmp_path, images=[image(height=ABSENT, width=0)], annotations=[bare])
    summary, [record] = sample.convert()
    np.testing.assert_allclose(corners(record), [[10, 5, 30, 25]], atol=1e-5)
    assert (record["image/object/area"], record["image/object/is_crowd"]) == ([400], [0])
    assert counts(summary) == {"box_derived": 1, "area_derived": 1, "crowd_assumed": 1, "size_derived": 1}
    assert counts(sample.check(images=None)) == counts(summary)


@pytest.mark.parametrize(("segmentation", "area"), [([[10, 5, 30, 5, 30, 15, 10, 15]], 200), ([], 400)])
def test_area_is_the_masks_or_else_the_boxs(tmp_path, segmentation, area):
    sample = Sample(tmp_path, annotations=[annotation(area=0, segmentation=segmentation)])
    assert sample.convert(masks=False)[1][0]["image/object/area"] == [area]


def test_numbers_may_be_strings_and_iscrowd_a_boolean(tmp_path):
    odd = annotation(bbox=["10", "5", "20.0", "20"], area="7.5", iscrowd=True)
    summary, [record] = Sample(tmp_path, images=[image(height="40", width=60.0)], annotations=[odd]).convert()
    np.testing.assert_allclose(corners(record), [[10, 5, 30, 25]], atol=1e-5)
    assert (record["image/object/area"], record["image/object/is_crowd"], counts(summary)) == (
        [7.5],
        [1],
        {"mostly_crowds": 1},
    )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"bbox": [1, 2, 3, 4, 45]}, r"has the bbox \[1, 2, 3, 4, 45\]"),
        ({"bbox": [1, 2, "nan", 4]}, "not four numbers"),
        ({"bbox": ABSENT, "segmentation": []}, "neither a bbox nor"),
        ({"iscrowd": "maybe"}, "has the iscrowd 'maybe'"),
        ({"category_id": 7}, "has category_id 7"),
        ({"category_id": ABSENT}, "has no category_id"),
    ],
)
def test_an_unusable_annotation_is_named_and_can_be_skipped(tmp_path, fields, cause):
    sample = Sample(tmp_path, annotations=[annotation(1), annotation(8812, **fields)])
    with pytest.raises(
        DataError, match=rf"(?s)instances\.json.*8812 \(image 1, 1\.jpg\).*{cause}.*--skip-invalid"
    ):
        sample.convert()
    summary, [record] = sample.convert(skip_invalid=True)
    assert (record["image/object/class/label"], summary.objects_left_out) == ([1], 1)


@pytest.mark.parametrize(
    ("segmentation", "faults"),
    [
        (SQUARE, 0),
        (POINTS, 0),
        ([POINTS], 0),
        ([list(map(str, SQUARE))], 0),
        ([[], SQUARE], 0),
        ([[10, 5, 20, 5, 20, 25, 10, 25], [15, 5, 30, 5, 30, 25, 15, 25]], 0),
        (rle(RUNS), 0),
        (rle(COMPRESSED), 0),
        ([rle(COMPRESSED)], 0),
        # pycocotools would take a first polygon of two points for a box.
        ([[40, 30, 10, 10], SQUARE], 1),
        ([SQUARE, [1, 2, 3, 4, 5, 6, 7], [1e12, 0, 1e12, 9, 1e12 + 9, 9]], 2),
    ],
)
def test_every_form_of_segmentation_gives_the_mask(tmp_path, segmentation, faults):
    summary, [record] = Sample(tmp_path, annotations=[annotation(segmentation=segmentation)]).convert()
    np.testing.assert_array_equal(masks(record), [square_mask()])
    assert counts(summary) == ({"bad_segmentation": faults} if faults else {})


@pytest.mark.parametrize(
    ("segmentation", "is_fault"),
    [
        *((nothing, False) for nothing in (ABSENT, None, [], [[]], {}, "")),
        ([[10, 5, 30, 25]], True),
        ([[10, 5, 20, 15, 30, 25, 20, 15]], True),
        ("mask.png", True),
        (rle(RUNS[:-1]), True),
        (rle([2400]), True),
        (rle([-5, 2405]), True),
        (rle(RUNS, size=(60, 40)), True),
        (rle(COMPRESSED[:-3]), True),
        (rle("405 20 1975"), True),
        ({"counts": RUNS}, True),
    ],
)
def test_an_unusable_segmentation_gives_no_mask_rather_than_a_blank(tmp_path, segmentation, is_fault):
    sample = Sample(tmp_path, annotations=[annotation(1, segmentation=segmentation), annotation(2)])
    summary, [record] = sample.convert()
    assert record["image/object/mask"][0] == record["tfinput/mask/tile"][0] == b""
    np.testing.assert_array_equal(masks(record)[1], square_mask())
    assert counts(summary) == {"no_mask": 1} | ({"bad_segmentation": 1} if is_fault else {})
    assert sample.content["objects_without_mask"] == 1


def test_asking_for_masks_that_are_not_there(tmp_path):
    none = Sample(tmp_path / "none", annotations=[annotation(segmentation=[])])
    with pytest.raises(DataError, match="no usable segmentation, and --masks"):
        none.convert(masks=True)
    assert not [key for key in none.convert()[1][0] if "mask" in key]

    some = Sample(tmp_path / "some", annotations=[annotation(1, segmentation=[]), annotation(2)])
    with pytest.raises(DataError, match=r"annotation 1 .* has no usable segmentation"):
        some.convert(masks=True)
    np.testing.assert_array_equal(masks(some.convert(masks=True, skip_invalid=True)[1][0]), [square_mask()])


def test_a_polygon_between_pixel_centres_is_drawn_as_its_box(tmp_path):
    sliver = annotation(bbox=[10.1, 5, 0.2, 3], segmentation=[[10.1, 5, 10.3, 5, 10.3, 8]])
    summary, [record] = Sample(tmp_path, annotations=[sliver]).convert()
    assert np.argwhere(masks(record)[0]).tolist() == [[5, 10], [6, 10], [7, 10]]
    assert counts(summary) == {"thin_mask": 1}


def test_a_mask_away_from_its_box_is_left_out(tmp_path):
    sample = Sample(tmp_path, annotations=[annotation(bbox=[40, 30, 5, 5])])
    assert counts(sample.check()) == {"mask_off_box": 1, "no_mask": 1}
    assert not sample.check(masks=True).ok


@pytest.mark.parametrize(
    ("bbox", "polygon", "disagrees"),
    [
        ([20, 15, 20, 20], SQUARE, True),
        ([10, 5, 30, 25], SQUARE, True),
        ([9, 4, 22.5, 22], SQUARE, False),
        ([10, 5, 3, 3], [11, 6, 12, 6, 12, 7, 11, 7], False),
        ([40, 5, 20, 20], [40, 5, 99, 5, 99, 25, 40, 25], False),
    ],
)
def test_a_box_that_disagrees_with_its_polygon_is_reported(tmp_path, bbox, polygon, disagrees):
    objects = [
        annotation(1, bbox=bbox, segmentation=[polygon]),
        annotation(2, bbox=[10, 5, 9, 20], segmentation=[[10, 5, 19, 5, 19, 25]]),
    ]
    summary = Sample(tmp_path, annotations=objects).check(images=None)
    assert counts(summary) == ({"box_disagrees": 1} if disagrees else {})


@pytest.mark.parametrize(
    ("polygon", "cause"),
    [
        (lambda: [10, 5] * (limits.POLYGON_POINTS + 1), "100,001 points"),
        (lambda: [0, 0, 1e9, 0, 1e9, 1e9], "pixels of outline"),
        (lambda: ["9" * limits.SEGMENTATION_BYTES], "bytes"),
    ],
)
def test_a_segmentation_past_the_limits_is_refused(tmp_path, polygon, cause):
    [finding] = Sample(tmp_path, annotations=[annotation(segmentation=[polygon()])]).check().findings
    assert (finding.kind, finding.level) == ("segmentation_too_large", "error")
    assert cause in finding.cases[0]


def test_an_image_past_the_limit_of_objects_is_refused(tmp_path):
    objects = [{"image_id": 1, "category_id": 1}] * (limits.OBJECTS + 1)
    [finding] = Sample(tmp_path, annotations=objects).check().findings
    assert (finding.kind, finding.cases) == ("too_many_objects", ["image 1, 1.jpg, has 50,001 objects"])


@pytest.mark.parametrize(
    ("boxes", "fields", "expected"),
    [
        ([[30, 20, 50, 35], [5, 5, 20, 20], [40, 10, 58, 30]], {}, "looks_like_corners"),
        ([[10, 5, 30, 25]] * 2, {"segmentation": [SQUARE]}, "looks_like_corners"),
        ([[10, 5, 30, 25]] * 2, {"area": 400}, "looks_like_corners"),
        ([[0.1, 0.2, 0.5, 0.3], [0, 0, 1, 1]], {}, "looks_like_fractions"),
        ([[5 + n, 3, 58, 30] for n in range(10)], {}, "looks_like_corners"),
        ([[5, 3, 58, 30], [2, 2, 55, 35]], {}, None),
        ([[5 + n, 3, 58, 30] for n in range(5)], {"area": 58 * 30}, None),
        ([[2, 2, 55, 35], [5, 3, 50, 30], [1, 1, 59.5, 39]], {}, None),
        ([[30, 20, 50, 35], [40, 30, 5, 5], [0.1, 0.2, 0.5, 0.3]], {}, None),
    ],
)
def test_boxes_in_another_format_are_pointed_out(tmp_path, boxes, fields, expected):
    fields = {"segmentation": ABSENT, "area": ABSENT} | fields
    sample = Sample(
        tmp_path, annotations=[annotation(id, bbox=box, **fields) for id, box in enumerate(boxes)]
    )
    found = [kind for kind in counts(sample.check(images=None)) if kind.startswith("looks_like")]
    assert found == ([expected] if expected else [])


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=12)).filter(np.any), st.integers(1, 40))
def test_compressed_rle_is_read_as_pycocotools_writes_it(cells, zoom):
    mask = np.asfortranarray(np.kron(cells, np.ones((zoom, zoom))), np.uint8)
    text = msgspec.json.encode(rle(coco_mask.encode(mask)["counts"].decode(), mask.shape))
    shape = read_segmentation(msgspec.Raw(text), mask.shape)
    rows, columns = np.nonzero(mask)
    assert shape.extent == (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    np.testing.assert_array_equal(decode(shape.draw(mask.shape)), mask)


@given(
    arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=6)).filter(np.any),
    st.tuples(*[st.tuples(*[st.sampled_from([0, 1, 2, 300])] * 2)] * 2),
)
def test_a_mask_anywhere_in_the_image_is_stored_whole_and_as_its_patch(cells, margins):
    mask = np.asfortranarray(np.pad(cells, margins), np.uint8)
    each = Instance(
        Category(1, 1, "a", 1), (0, 0, 1, 1), 1, True, coco_mask.encode(mask), None, StatedObject(None, None)
    )
    picture = Picture(b"", "png", mask.shape, mask.shape, [], "", None)
    record = encode_record(Item(1, "a", mask.shape), picture, [each], with_masks=True)
    stored = tf.train.Example.FromString(record).features.feature

    [png] = stored["image/object/mask"].bytes_list.value
    np.testing.assert_array_equal(tf.io.decode_png(png)[..., 0], mask)
    # zlib, unlike libpng, insists on the checksum and on the end of the stream.
    assert len(zlib.decompress(png[png.index(b"IDAT") + 4 : -16])) == mask.size + len(mask)
    [patch] = stored["tfinput/mask/tile"].bytes_list.value
    [top], [left] = (stored[f"tfinput/mask/{side}"].int64_list.value for side in ("top", "left"))
    assert (patch, top, left) == encode_mask_patch(mask)


_NUMBERS = (
    st.integers(-5, 70) | st.floats(-5, 70) | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
_JSON = st.recursive(
    st.none() | st.booleans() | _NUMBERS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=8) | st.dictionaries(st.sampled_from(["size", "counts"]), inner),
)


@given(
    st.lists(
        st.tuples(
            st.lists(_NUMBERS, min_size=4, max_size=4) | st.none() | _JSON,
            st.lists(st.lists(_NUMBERS, min_size=6, max_size=8)) | st.builds(rle, _JSON) | _JSON,
            _JSON,
        ),
        min_size=4,
        max_size=4,
    )
)
def test_any_annotation_gives_a_sound_object_or_a_finding(cases):
    for bbox, segmentation, area in cases:
        text, report = msgspec.Raw(msgspec.json.encode(segmentation)), Report()
        given = CocoAnnotation(AnnotationEntry(bbox=bbox, area=area, iscrowd=0, segmentation=text))
        item = Item(1, "a", annotations=[given], categories=[Category(1, 1, "a", 1)])
        [found] = read_objects(item, (40, 60), MaskPolicy(True, False, True), report) or [None]
        if found is None:
            assert report.findings()
        else:
            left, top, right, bottom = np.float32(np.divide(found.box, [60, 40, 60, 40]))
            assert 0 <= left < right <= 1 and 0 <= top < bottom <= 1 and found.area > 0
            assert decode(found.mask).any() if found.has_mask else report.findings()

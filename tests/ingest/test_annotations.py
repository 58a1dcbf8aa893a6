import json

import numpy as np
import pytest

from tests.ingest.support import ABSENT, Sample, annotation, categories, corners, counts, image
from tfinput.errors import DataError


@pytest.mark.parametrize(
    ("listed", "referred", "stored"),
    [
        (20180000001, 20180000001, b"20180000001"),
        (10**25, 10**25, b"1" + b"0" * 25),
        ("shelf_04.jpg", "shelf_04.jpg", b"shelf_04.jpg"),
        ("007", "007", b"007"),
        (7, "7", b"7"),
        ("7", 7, b"7"),
        (7.0, 7, b"7"),
        (0, 0, b"0"),
    ],
)
def test_ids_are_kept_exactly(tmp_path, listed, referred, stored):
    summary, [record] = Sample(
        tmp_path, images=[image(listed)], annotations=[annotation(image_id=referred)]
    ).convert()
    assert (record["image/source_id"], record["image/object/class/label"]) == ([stored], [1])
    assert summary.findings == []


@pytest.mark.parametrize(
    ("sections", "found", "is_ok", "kept"),
    [
        (
            {"annotations": [annotation(5), annotation(5, area=9)]},
            {"duplicate_annotation_id": 1},
            True,
            (1, 2),
        ),
        ({"annotations": [annotation(ABSENT), annotation(ABSENT, area=9)]}, {}, True, (1, 2)),
        ({"annotations": [annotation(1), annotation(2, image_id=9)]}, {"unknown_image": 1}, False, (1, 1)),
        ({"annotations": [annotation(colour=[1, 2, 2])]}, {"field_not_stored": 1}, True, (1, 1)),
        ({"images": [image(1), image("1", file_name="b.jpg")]}, {"duplicate_image_id": 2}, False, (0, 0)),
        ({"images": [image(1), image(1)]}, {"repeated_image": 1}, True, (1, 1)),
        ({"images": [image(1), image(2, file_name="1.jpg")]}, {"shared_file": 2}, False, (0, 0)),
        ({"images": [image(1), image(7), image("07")]}, {"duplicate_image_id": 2}, False, (1, 1)),
        ({"images": [image(1), image(None), image(2, width=-3)]}, {"bad_image_entry": 2}, False, (1, 1)),
        ({"images": [image(1, file_name=ABSENT)]}, {"bad_image_entry": 1}, False, (0, 0)),
        (
            {"categories": [*categories(1), {"id": 2, "name": "class 1"}]},
            {"duplicate_category_name": 1},
            True,
            (1, 1),
        ),
    ],
)
def test_references_between_the_sections(tmp_path, sections, found, is_ok, kept):
    summary = Sample(tmp_path, **sections).check(images=None)
    assert (counts(summary), summary.ok, (summary.num_images, summary.num_objects)) == (found, is_ok, kept)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, encoding):
    sample = Sample(tmp_path, categories=[{"id": 1, "name": "köpek"}])
    expected = sample.check()
    text = json.dumps(sample.document, indent=2, ensure_ascii=False)
    sample.annotations.write_text(text, encoding=encoding, newline="\r\n")
    assert sample.check() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "is empty"),
        (b'{"images": [\n  {"id": 1,}\n]}', r"not valid JSON: trailing comma.* line 2, column 1\d"),
        (b'{"images": [\n{"id": 1', "ends early at line 2"),
        (b'{"images": [{"id": NaN},\n]}', "trailing comma.* line 2"),
        (b'{"images": []}\n{"images": []}', "trailing characters at line 2"),
        (
            b'{"images": [{"file_name": "k\xf6pek.jpg"}]}',
            r"not UTF-8 text at line 1, column 29, near .*pek\.jpg",
        ),
        (b'{"images": ' + b"[" * 100_000, "nests too deeply"),
        (b'[{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}]', "is a results list"),
        (b'[{"data": {"image": "a.jpg"}}]', "is not a JSON object"),
        (b'{"frames": [], "version": "5"}', r"lists no \"images\" \(its keys are \['frames', 'version'\]"),
        (b'{"images": {"1": {}}}', '"images" is not a list'),
        (b'{"images": [{"id": 1}], "categories": ["cat"]}', r"categories\[0\] is unusable"),
        (b'{"images": [{"id": 1}], "Annotations": []}', "'Annotations' where COCO has \"annotations\""),
        (b'{"images": [{"id": 1}], "annotations": [{}, {"is_crowd": 1}]}', "'is_crowd' where COCO has"),
        (b'{"images": [{"id": 1}], "annotations": [{"caption": "a dog"}]}', "Pass it as --captions"),
        (b'{"images": [{"id": 1}], "annotations": [{"segments_info": []}]}', "panoptic"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_says_why_and_where(tmp_path, text, message):
    sample = Sample(tmp_path)
    sample.annotations.write_bytes(text)
    with pytest.raises(DataError, match=rf"instances\.json.*{message}"):
        sample.check()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (
            {"bbox": [np.inf, np.inf, -np.inf, -np.inf]},
            r"annotation 2 \(image 1, 1.jpg\) has Infinity in its bbox",
        ),
        ({"area": np.nan}, "annotation 2 .* has NaN in its area"),
        ({"segmentation": [[1, 2, 9, -np.inf, 5, 9]]}, "annotation 2 .* has -Infinity in its segmentation"),
        ({"keypoints": [np.nan, 3, 2]}, "annotation 2 .* as keypoint 0"),
        ({"iscrowd": np.nan}, "annotation 2 .* has the iscrowd"),
        ({"category_id": np.nan}, "annotation 2 .* has category_id"),
        ({"image_id": np.nan}, "annotation 2 has image_id"),
        ({"area": 1e77}, r"annotations\[1\] is unusable"),
    ],
)
def test_one_bad_number_is_the_fault_of_its_annotation_alone(tmp_path, fields, cause):
    name = 'NaN " Infinity \\'
    sample = Sample(
        tmp_path,
        annotations=[annotation(1, weight=np.nan), annotation(2, **fields)],
        categories=[{"id": 1, "name": name}],
    )
    sample.annotations.write_text(sample.annotations.read_text().replace("1e+77", "1e999"))
    with pytest.raises(DataError, match=f"(?s){cause}.*--skip-invalid"):
        sample.convert()
    summary, [record] = sample.convert(skip_invalid=True)
    assert (record["image/object/class/text"], summary.objects_left_out) == ([name.encode()], 1)
    np.testing.assert_allclose(corners(record), [[10, 5, 30, 25]], atol=1e-5)


def test_one_bad_image_entry_can_be_skipped(tmp_path):
    sample = Sample(tmp_path, images=[image(1), image(np.nan), image(3, width=np.inf), image(4, height=1e77)])
    sample.annotations.write_text(sample.annotations.read_text().replace("1e+77", "1e999"))
    summary, records = sample.convert(skip_invalid=True)
    assert (counts(summary), len(records), summary.images_left_out) == ({"bad_image_entry": 3}, 1, 3)


@pytest.mark.parametrize(
    ("crowds", "others", "case"),
    [(2, 0, "2 of the 2 objects are crowds"), (5, 9, "all 5 objects of 'class 2' are crowds"), (2, 9, None)],
)
def test_crowds_that_leave_nothing_to_train_on(tmp_path, crowds, others, case):
    objects = [annotation(ABSENT, category_id=2, iscrowd=1, area=1 + n) for n in range(crowds)]
    objects += [annotation(ABSENT, area=1 + n) for n in range(others)]
    summary = Sample(tmp_path, annotations=objects, categories=categories(1, 2)).check(images=None)
    assert [finding.cases for finding in summary.findings] == ([[case]] if case else [])
    assert ("skip_crowd_during_training: false" in str(summary)) == bool(case)

import numpy as np
import pytest
from pycocotools.coco import COCO

from tests.ingest.support import ABSENT, Sample, annotation, counts, keypoints, read_records
from tfinput.ingest.convert import convert

BIRD = {"id": 1, "name": "bird", "keypoints": ["beak", "tail"]}
NOTHING = [[0, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    ("given", "expected", "kind"),
    [
        ([12, 6, 2, 29.5, 24, 1], [[12, 6, 2], [29.5, 24, 1]], None),
        ([[12, 6, 2], [29.5, 24, 1]], [[12, 6, 2], [29.5, 24, 1]], None),
        ([np.nan, None, 0, 60.5, 24, 2], [[0, 0, 0], [60, 24, 2]], None),
        (ABSENT, NOTHING, None),
        ([12, 6, 2, 70, 24, 2], [[12, 6, 2], [0, 0, 0]], "keypoint_outside"),
        ([12, 6, 29, 24], NOTHING, "bad_keypoints"),
        ([12, 6, 0.9, 29, 24, 2], NOTHING, "bad_keypoints"),
        ([12, "six", 2, 29, 24, 2], NOTHING, "bad_keypoints"),
    ],
)
def test_keypoints_are_stored_or_reported(tmp_path, given, expected, kind):
    objects = [annotation(1, keypoints=given, num_keypoints=2), annotation(2, keypoints=[1, 2, 2, 3, 4, 2])]
    sample = Sample(tmp_path, annotations=objects, categories=[BIRD])
    summary, [record] = sample.convert()
    np.testing.assert_allclose(keypoints(record), [expected, [[1, 2, 2], [3, 4, 2]]], atol=1e-5)
    assert counts(summary) == ({kind: 1} if kind else {})
    assert sample.content["keypoints"] == {"names": ["beak", "tail"], "flip_indices": None}


def test_categories_share_the_points_of_one_name(tmp_path):
    listed = [{"id": 2, "name": "cat", "keypoints": ["tail", "paw"]}, BIRD, {"id": 3, "name": "ant"}]
    objects = [
        annotation(id, category_id=id, keypoints=[1, 2, 2, 3, 4, 1][: 9 - 3 * (id // 3 + 1)])
        for id in (1, 2, 3)
    ]
    sample = Sample(tmp_path, annotations=objects, categories=listed)
    _, [record] = sample.convert()
    assert sample.content["keypoints"]["names"] == ["beak", "tail", "paw", "0"]
    assert keypoints(record)[..., 0].round().tolist() == [[1, 3, 0, 0], [0, 1, 3, 0], [0, 0, 0, 1]]


def test_a_data_set_without_keypoints_has_no_keys_for_them(tmp_path):
    sample = Sample(tmp_path, annotations=[annotation(keypoints=[])], categories=[BIRD])
    assert not [key for key in (*sample.convert()[1][0], *sample.content) if "keypoint" in key]


def test_real_keypoints_are_those_that_pycocotools_reads(reference, tmp_path):
    path = reference / "coco/annotations/person_keypoints_val2017.json"
    summary = convert(path, reference / "coco/val2017", tmp_path / "val", masks=False)
    assert (summary.num_keypoints, summary.findings) == (17, [])
    coco = COCO(path)
    for record in read_records(summary.files[:-1]):
        if people := coco.imgToAnns[int(record["image/source_id"][0])]:
            expected = np.reshape([each["keypoints"] for each in people], (-1, 17, 3))
            np.testing.assert_allclose(keypoints(record), expected, atol=1e-3)

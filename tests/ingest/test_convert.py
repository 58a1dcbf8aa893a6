import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO

from tests.ingest.support import ABSENT, Sample, annotation, corners, counts, image, masks, read_records
from tfinput.errors import DataError
from tfinput.ingest.convert import convert
from tfinput.ingest.synthetic import draw_dataset
from tfinput.ingest.writing import tfrecord
from tfinput.sources import manifest

pytestmark = pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    annotations, images = draw_dataset(folder, images=13)
    return annotations, images, convert(annotations, images, folder / "new/folder/train", shards=3)


def test_records_hold_what_pycocotools_reads(drawn):
    annotations, images, summary = drawn
    coco = COCO(annotations)
    assert summary.findings == []
    assert summary.num_crowds and summary.images_without_objects
    for record, entry in zip(read_records(summary.files[:-1]), coco.dataset["images"], strict=True):
        data, objects = (images / entry["file_name"]).read_bytes(), coco.imgToAnns[entry["id"]]
        expected = {
            "image/encoded": [data],
            "image/format": [b"jpeg"],
            "image/filename": [entry["file_name"].encode()],
            "image/source_id": [b"%d" % entry["id"]],
            "image/height": [entry["height"]],
            "image/width": [entry["width"]],
            "image/key/sha256": [hashlib.sha256(data).hexdigest().encode()],
            "image/object/class/label": [each["category_id"] for each in objects],
            "image/object/class/text": [coco.cats[each["category_id"]]["name"].encode() for each in objects],
            "image/object/area": [each["area"] for each in objects],
            "image/object/is_crowd": [each["iscrowd"] for each in objects],
            "tfinput/version": [1],
        }
        assert {key: record[key] for key in expected} == expected
        tiles = zip(*(record[f"tfinput/mask/{key}"] for key in ("tile", "top", "left")), strict=True)
        for each, box, mask, (png, top, left) in zip(
            objects, corners(record), masks(record), tiles, strict=True
        ):
            x, y, w, h = each["bbox"]
            np.testing.assert_allclose(box, [x, y, x + w, y + h], atol=1e-4)
            np.testing.assert_array_equal(mask, coco.annToMask(each))
            tile = tf.io.decode_png(png, channels=1).numpy()[..., 0] > 0
            assert tile.sum() == mask.sum()
            np.testing.assert_array_equal(tile, mask[top : top + len(tile), left : left + tile.shape[1]])


def test_manifest_describes_the_shards(drawn):
    *shards, path = map(Path, drawn[2].files)
    described = manifest.decode(path.read_bytes(), str(path))
    assert [shard.name for shard in described.shards] == [
        f"train-0000{i}-of-00003.tfrecord" for i in range(3)
    ]
    for shard, file in zip(described.shards, shards, strict=True):
        ends = np.cumsum([len(data) + 16 for data in tf.data.TFRecordDataset(str(file)).as_numpy_iterator()])
        assert [*shard.offsets, shard.size] == [0, *ends]
        with file.open("rb") as opened:
            assert shard.fingerprint == manifest.fingerprint(opened, shard.offsets, shard.size)

    records, content = read_records(shards), described.content
    labels = [record["image/object/class/label"] for record in records]
    crowds = [record["image/object/is_crowd"] for record in records]
    assert (described.task, described.num_records, content["num_classes"]) == ("detection", 13, 4)
    assert content["images"] == {
        "heights": [record["image/height"][0] for record in records],
        "widths": [record["image/width"][0] for record in records],
        "objects": list(map(len, labels)),
        "crowds": list(map(sum, crowds)),
        "labels": [
            sorted(set(np.compress(np.equal(c, 0), each))) for each, c in zip(labels, crowds, strict=True)
        ],
        "source_ids": [record["image/source_id"][0].decode() for record in records],
        "digests": [record["image/key/sha256"][0][:16].decode() for record in records],
    }
    assert content["max_objects"] == max(map(len, labels))
    assert content["max_width"] == max(content["images"]["widths"])
    assert [each["objects"] for each in content["categories"]] == np.bincount(np.hstack(labels).astype(int))[
        1:
    ].tolist()


def test_workers_started_by_a_bare_script_write_the_same_bytes_as_one_process(tmp_path, monkeypatch):
    ids = range(70)
    sample = Sample(
        tmp_path,
        images=[image(id) for id in ids],
        annotations=[annotation(id, image_id=id, bbox=[10, 5, 20, id]) for id in ids],
    )
    script = tmp_path / "script.py"
    script.write_text(
        "import sys\nfrom tfinput.ingest.convert import convert\nconvert(*sys.argv[1:], shards=2)"
    )
    subprocess.run(
        [sys.executable, script, sample.annotations, sample.images, tmp_path / "a/train"], check=True
    )
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    summary, _ = sample.convert(shards=2)
    assert {path.name: path.read_bytes() for path in (tmp_path / "a").iterdir()} == {
        path.name: path.read_bytes() for path in map(Path, summary.files)
    }


def test_the_seed_decides_the_drawing(tmp_path):
    def drawing(name, seed):
        annotations, images = draw_dataset(tmp_path / name, images=2, seed=seed)
        return annotations.read_bytes(), (images / "000002.jpg").read_bytes()

    assert drawing("a", 1) == drawing("b", 1) != drawing("c", 2)


@pytest.mark.parametrize("annotations", [ABSENT, None, []])
def test_a_file_without_annotations_gives_empty_records(tmp_path, annotations):
    _, [record] = Sample(tmp_path, annotations=annotations).convert()
    assert record["image/object/class/label"] == record["image/object/bbox/xmin"] == []
    assert "image/object/mask" not in record


def test_captions(tmp_path):
    sample, path = Sample(tmp_path, images=[image(1), image(2)]), tmp_path / "captions.json"
    captions = [(1, "bir köpek"), ("1", "a dog"), (9, "no such image"), (2, None)]
    path.write_text(json.dumps({"annotations": [{"image_id": id, "caption": text} for id, text in captions]}))
    summary, records = sample.convert(captions=path)
    assert [record["image/caption"] for record in records] == [["bir köpek".encode(), b"a dog"], []]
    assert counts(summary) == {"unused_caption": 2}
    with pytest.raises(DataError, match='no annotation with a "caption"'):
        sample.check(captions=sample.annotations)


def test_150_objects_are_all_stored(tmp_path):
    summary, [record] = Sample(
        tmp_path, annotations=[annotation(id, area=1 + id) for id in range(150)]
    ).convert()
    assert len(record["image/object/class/label"]) == len(record["image/object/mask"]) == 150
    assert "Most objects in an image: 150" in str(summary)


def test_shards_never_outnumber_the_images(tmp_path):
    summary, _ = Sample(tmp_path).convert(shards=8)
    assert Path(summary.files[0]).name == "train-00000-of-00001.tfrecord"


@given(
    st.lists(st.binary(max_size=300)),
    st.lists(st.floats(width=32, allow_nan=False)),
    st.lists(st.integers(0, 2**63 - 1)),
)
def test_examples_equal_protobufs(strings, floats, integers):
    expected = tf.train.Example()
    expected.features.feature["s"].bytes_list.CopyFrom(tf.train.BytesList(value=strings))
    expected.features.feature["f"].float_list.CopyFrom(tf.train.FloatList(value=floats))
    expected.features.feature["i"].int64_list.CopyFrom(tf.train.Int64List(value=integers))
    features = {
        "s": tfrecord.bytes_feature(strings),
        "f": tfrecord.float_feature(floats),
        "i": tfrecord.int_feature(integers),
    }
    assert tf.train.Example.FromString(tfrecord.example(features)) == expected


def test_real_coco_converts_as_sagemaker_converts_it(reference, tmp_path):
    coco = reference / "coco"
    summary = convert(coco / "annotations/instances_train2017.json", coco / "train2017", tmp_path / "train")
    assert (summary.num_images, summary.num_objects, summary.findings) == (50, 470, [])
    theirs = {each["image/source_id"][0]: each for each in read_records([coco / "records/train.tfrecord"])}
    for ours in read_records(summary.files[:-1]):
        expected = theirs[ours["image/source_id"][0]]
        for key in ("encoded", "object/class/label", "object/is_crowd", "object/area"):
            assert ours[f"image/{key}"] == expected[f"image/{key}"]
        np.testing.assert_allclose(corners(ours), corners(expected), atol=1e-3)
        assert np.array_equal(masks(ours), masks(expected))


_READ_WITH_MODEL_GARDEN = """
import json, sys
import tensorflow as tf
from official.vision.dataloaders.tf_example_decoder import TfExampleDecoder

decoded = tf.data.TFRecordDataset(sys.argv[1:]).map(TfExampleDecoder(include_mask=True).decode)
print(json.dumps([
    {
        "id": int(each["source_id"]),
        "shape": each["image"].shape,
        "boxes": each["groundtruth_boxes"].tolist(),
        "classes": each["groundtruth_classes"].tolist(),
        "crowds": each["groundtruth_is_crowd"].tolist(),
        "mask_areas": each["groundtruth_instance_masks"].sum((1, 2)).tolist(),
    }
    for each in decoded.as_numpy_iterator()
]))
"""


@pytest.mark.integration
def test_model_garden_reads_the_records(drawn):
    python = os.environ.get("TFINPUT_GARDEN_PYTHON")
    if not python:
        pytest.skip("TFINPUT_GARDEN_PYTHON is not set")
    annotations, _, summary = drawn
    command = [python, "-c", _READ_WITH_MODEL_GARDEN, *summary.files[:-1]]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    coco = COCO(annotations)
    for read, entry in zip(json.loads(printed.splitlines()[-1]), coco.dataset["images"], strict=True):
        objects, height, width = coco.imgToAnns[entry["id"]], entry["height"], entry["width"]
        boxes = [[y, x, y + h, x + w] for x, y, w, h in (each["bbox"] for each in objects)]
        found = np.reshape(read.pop("boxes"), (-1, 4)) * ([height, width] * 2)
        np.testing.assert_allclose(found, np.reshape(boxes, (-1, 4)), atol=1e-4)
        assert read == {
            "id": entry["id"],
            "shape": [height, width, 3],
            "classes": [each["category_id"] for each in objects],
            "crowds": [bool(each["iscrowd"]) for each in objects],
            "mask_areas": [each["area"] for each in objects],
        }

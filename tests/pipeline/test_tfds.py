"""Prepared TensorFlow Datasets folders, held against the library's own `as_dataset`."""

import shutil
import socket
import sys

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import tfinput
from tests.detection import records
from tests.pipeline.numbered import column, valid_numbers
from tests.tfds_sets import prepare
from tfinput.sources.tfrecord.tfds import TfdsSet, is_data_set

IN_ORDER = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)


def numbers(folder, names=("even", "odd"), **keys):
    features = {"number": np.int64, "parity": tfds.features.ClassLabel(names=names)}
    splits = {
        name: [{"number": number, "parity": number % 2} for number in own]
        for name, own in {"train": range(40), "extra": range(100, 109)}.items()
    }
    return prepare(folder, features, splits, ("number", "parity"), shards=3, **keys)


@pytest.fixture(scope="module")
def builder(tmp_path_factory):
    return numbers(tmp_path_factory.mktemp("tfds"), config="small")


def parse(record, mode, seed):
    return {"number": record["number"]}, {"parity": record["parity"]}


def load(files, train=None, eval=None, **keys):
    keys = {"task": parse, "file_format": "tfds", "batch_size": 4, "num_epochs": 1, **keys}
    return tfinput.load(files=files, splits={"train": train, "eval": eval}, **keys)


def own_numbers(builder, split):
    return [int(each["number"]) for each in builder.as_dataset(split, read_config=IN_ORDER)]


@pytest.mark.parametrize("split", ["extra", "train[90%:]", "extra[-3:]+train[5:20]", "train[:3]+train[7:9]"])
def test_a_split_has_the_library_s_records(builder, split):
    assert valid_numbers(load(builder.data_dir, eval=split)("eval")) == own_numbers(builder, split)


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_slices_of_one_shard_train_and_evaluate_apart_and_resume(builder, scheme):
    input_fn = load(scheme + builder.data_dir, "train[10%:90%]", "train[90%:]", num_epochs=2, lanes=2)
    batches = column(input_fn())
    first, second = np.reshape(batches, (2, -1)).tolist()
    assert sorted(first) == sorted(second) == own_numbers(builder, "train[10%:90%]") and first != second
    assert column(input_fn(start_step=5)) == batches[5:]
    assert valid_numbers(input_fn("eval")) == own_numbers(builder, "train[90%:]")


def test_merged_sets_keep_the_shards_that_their_slices_share(builder, tmp_path):
    copy, split = shutil.copytree(builder.data_dir, tmp_path / "copy"), "train[90%:]+extra"
    input_fn = load([builder.data_dir, copy], "train[:90%]", split)
    assert input_fn.splits.count("eval") == 2 * len(own_numbers(builder, split))


def test_slices_that_overlap_are_refused_and_counted(builder):
    input_fn = load(builder.data_dir, "train[:90%]", "train[80%:]")
    input_fn()
    with pytest.raises(tfinput.DataError, match="4 of the 8 evaluation records"):
        input_fn("eval")


def test_another_slice_of_the_same_shards_is_another_stream(builder):
    same, again, other = (
        load(builder.data_dir, split).stream_identity() for split in ("train[:-1]", "train[:39]", "train[1:]")
    )
    assert same == again != other


def test_a_holdout_divides_the_slice(builder):
    input_fn = load(builder.data_dir, "train[:30]", holdout=0.3)
    trained, held = valid_numbers(input_fn()), valid_numbers(input_fn("eval"))
    assert held and sorted(trained + held) == list(range(30))


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (None, "no split named validation or test, only train, extra"),
        ("extr", "Did you mean 'extra'"),
        ("val[:5]", "Unknown split 'val'"),
        ("train[:90", "Unrecognized split format"),
        ("train[:99]", "incompatible with 40 examples"),
        ("train[5:5]", "holds no record"),
        ("train[:9]+train[8:]", "some records twice"),
    ],
)
def test_a_split_that_is_not_there_is_refused(builder, split, message):
    with pytest.raises((tfinput.ConfigError, tfinput.DataError), match=message):
        load(builder.data_dir, eval=split).steps("eval")


def test_it_is_described_from_the_folder_alone(builder, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It used the network."))
    monkeypatch.setattr(tfds.core.DatasetInfo, "initialize_from_bucket", lambda _: pytest.fail("It asked."))
    data_set, above_configs = TfdsSet(builder.data_dir), builder.data_path.parent.parent
    assert data_set.supervised_keys == ("number", "parity") and data_set.keys_of("ClassLabel") == ["parity"]
    assert (data_set.class_names("parity"), data_set.class_names("number")) == (("even", "odd"), None)
    assert is_data_set(str(above_configs)) and not is_data_set(str(above_configs.parent))
    assert load(above_configs).steps() == 10


def test_without_the_format_a_record_stays_serialised(builder):
    def parse(record, mode, seed):
        return tf.io.parse_single_example(record, {"number": tf.io.FixedLenFeature([], tf.int64)}), {}

    input_fn = load(builder.data_dir, eval="extra[:2]", task=parse, file_format=None)
    assert valid_numbers(input_fn("eval")) == [100, 101]


def test_folders_that_number_their_classes_otherwise_are_refused(builder, tmp_path):
    files = {"train": builder.data_dir, "eval": numbers(tmp_path, ("odd", "even")).data_dir}
    with pytest.raises(tfinput.DataError, match="differ in their features or class names"):
        load(files, eval="extra").steps("eval")


def test_a_damaged_folder_is_named(builder, tmp_path):
    folder = shutil.copytree(builder.data_dir, tmp_path / "copy")
    shard = next(folder.glob("*train*00001-of-*"))
    shard.write_bytes(b"")
    with pytest.raises(tfinput.DataError, match=r"has 0 records, and its dataset_info\.json says 1"):
        load(folder).steps()
    shard.unlink()
    with pytest.raises(tfinput.DataError, match="00001-of-00003 is missing"):
        load(folder).steps()
    (folder / "features.json").write_text("{")
    with pytest.raises(tfinput.DataError, match=r"cannot open .*copy"):
        load(folder).steps()


def test_the_missing_extra_is_named(builder, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    with pytest.raises(ImportError, match=r"tfinput\[tfds\]"):
        load(builder.data_dir).steps()


def test_nested_features_equal_the_library_s(reference):
    def episode(record, mode, seed):
        steps = record["steps"].batch(1000).get_single_element()
        features = {"path": record["episode_metadata"]["file_path"], "actions": steps["action"]}
        return features, {"last_image": steps["observation"]["image_0"][-1]}

    folder = reference / "tfds/bridge/bridge_dataset"
    ours = load(folder, eval="train[20:23]", task=episode, batch_size=1)("eval")
    theirs = tfds.builder_from_directory(folder / "1.0.0").as_dataset("train[20:23]", read_config=IN_ORDER)
    for (features, labels), expected in zip(ours.unbatch(), theirs, strict=True):
        steps = list(expected["steps"])
        assert features["path"] == expected["episode_metadata"]["file_path"]
        np.testing.assert_array_equal(features["actions"], [step["action"] for step in steps])
        np.testing.assert_array_equal(labels["last_image"], steps[-1]["observation"]["image_0"])


@pytest.mark.integration
@pytest.mark.parametrize(
    ("layout", "classes", "bbox_format", "box"),
    [
        ("coco", {"names": ["person", "bicycle"]}, "REL_YXYX", [0, 0.25, 0.5, 1]),
        ("coco", {"num_classes": 2}, "REL_XYXY", [0.25, 0, 1, 0.5]),
        ("coco", {"num_classes": 2}, "XYWH", [6, 0, 18, 8]),
        ("voc", {"names": ["person", "bicycle"]}, "REL_YXYX", [0, 0.25, 0.5, 1]),
    ],
)
def test_detection_reads_coco_and_voc(tmp_path, layout, classes, bbox_format, box):
    flag, id_key, id_kind, id_of = {
        "coco": ("is_crowd", "image/id", np.int64, int),
        "voc": ("is_difficult", "image/filename", tfds.features.Text(), "{:012d}.jpg".format),
    }[layout]
    area = {"area": 50} if layout == "coco" else {}
    objects = {
        **dict.fromkeys(area, np.int64),
        flag: np.bool_,
        "bbox": tfds.features.BBoxFeature(bbox_format=bbox_format),
        "label": tfds.features.ClassLabel(**classes),
    }
    features = {"image": tfds.features.Image(), id_key: id_kind, "objects": tfds.features.Sequence(objects)}
    person = {**area, flag: False, "bbox": np.array(box, float), "label": 0}
    example = {"image": records.noise_image(16, 24), "objects": [person, {**person, "label": 1, flag: True}]}
    prepare(tmp_path, features, {"train": [{**example, id_key: id_of(n)} for n in (1, 2, 3, 10**11)]})
    splits = {"train": "train[:3]", "eval": "train[3:]"}
    input_fn = records.load(
        tmp_path / "tiny", splits=splits, finish_on="device", batch_size=1, allow_overlap=False
    )
    [(features, labels)] = records.examples(input_fn("eval"), 5)
    assert (features["source_ids"], input_fn.steps("train"), input_fn.num_classes) == (10**11, 3, 3)
    assert list(input_fn.class_names.values()) == classes.get("names", ["0", "1"])
    assert labels["groundtruth_boxes"][0].tolist() == [0, 0.25, 0.5, 1]
    assert labels["groundtruth_classes"][:3, 0].tolist() == [1, 2, -1]
    assert labels["groundtruth_is_crowd"][:2, 0].tolist() == [0, 1]
    assert [each["source_ids"] for each, _ in records.examples(input_fn("train"), 4)] == [1, 2, 3, 1]
    found = {"detection_boxes": [[0, 6, 8, 24]], "detection_classes": [1], "detection_scores": [1]}
    where = {"source_ids": 10**11, "image_info": [16, 24, 1, 16, 24]}
    assert tfinput.evaluate_coco(where | found, input_fn)["AP"] == pytest.approx(1)


def test_detection_names_a_folder_without_objects(builder):
    with pytest.raises(tfinput.DataError, match="not in the layout of coco or voc"):
        records.load(builder.data_dir).steps()

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.commands import ROOT, run
from tests.detection import oracle, records
from tests.detection.records import examples, load, noise_image, record
from tfinput.image.canvas import Canvas
from tfinput.ingest.convert import convert
from tfinput.ingest.synthetic import draw_dataset
from tfinput.sources.tfrecord.survey import survey

FULL = {"use_instance_mask": True, "shuffle": True, "batch_size": 4, "image_size": (320, 384)}


def assert_same(left, right):
    tf.nest.map_structure(np.testing.assert_array_equal, left, right)


@pytest.fixture(scope="module")
def host(drawn):
    return load(drawn / "train", **FULL)


@pytest.fixture(scope="module")
def host_batches(host):
    return list(host().take(4))


@pytest.mark.parametrize(
    ("mode", "keys"),
    [("train", {"mask_stride": 4}), ("eval", {"group_by_orientation": True}), ("predict", {})],
    ids=str,
)
def test_many_threads_pad_each_record_alone_and_give_the_same_batches(drawn, mode, keys):
    few, many = (
        load(drawn / "train", **FULL, **keys, finish_on="device", parallelism=n)(mode) for n in (2, 16)
    )
    assert few.element_spec == many.element_spec
    assert_same(list(few.take(3)), list(many.take(3)))


@pytest.mark.integration
def test_default_shapes_are_static_and_fit_for_a_tpu(drawn):
    keys = {"task": "detection", "files": drawn / "train", "batch_size": 2, "use_instance_mask": True}
    input_fn = tfinput.load(keys, dtype="bfloat16")
    features, labels = input_fn().element_spec
    assert features == {
        "source_ids": tf.TensorSpec([2], tf.int64),
        "images": tf.TensorSpec([2, 832, 1344, 3], tf.bfloat16),
        "image_info": tf.TensorSpec([2, 5]),
    }
    expected = {"gt_boxes": [100, 4], "gt_classes": [100, 1], "cropped_gt_masks": [100, 116, 116]}
    for level in range(2, 7):
        cells = [832 >> level, 1344 >> level]
        expected |= {f"score_targets_{level}": [*cells, 3], f"box_targets_{level}": [*cells, 12]}
        assert input_fn.anchors[level].shape == [*cells, 3, 4]
    assert labels == {
        key: tf.TensorSpec([2, *shape], "int32" if "score" in key else "float32")
        for key, shape in expected.items()
    }
    assert input_fn.num_classes == 4
    for mode in ("train", "eval", "predict"):
        for spec in tf.nest.flatten(tfinput.load(keys, finish_on="device")(mode).element_spec):
            assert type(spec) is tf.TensorSpec and spec.shape.is_fully_defined() and spec.dtype != tf.string


def test_finishing_in_a_compiled_step_equals_the_host(drawn, host_batches):
    device = load(drawn / "train", **FULL, finish_on="device")
    step = tf.function(device.finish, jit_compile=True)
    compact = list(device().take(4))
    assert_same([step(*batch) for batch in compact], host_batches)


def test_a_training_batch_keeps_its_noise_when_it_is_finished_without_labels(drawn, host_batches):
    device = load(drawn / "train", **FULL, finish_on="device")
    compact, _ = next(iter(device()))
    assert compact["noise"].numpy().any()
    assert_same(device.finish(compact), (host_batches[0][0], None))


def test_one_bad_record_does_not_repeat_the_survey_or_lose_the_others(tmp_path, monkeypatch):
    passes = []
    monkeypatch.setattr(
        "tfinput.detection.records.census.survey", lambda *args: passes.append(args[2:]) or survey(*args)
    )
    good = record(noise_image(9, 5), [0, 0, 4, 4], [2])
    no_image = tf.train.Example.FromString(record(noise_image(4, 4), [[0, 0, 4, 4]] * 3))
    no_image.features.feature["image/encoded"].bytes_list.value[0] = b"no image"
    files = records.write(tmp_path, [good, b"no record", no_image.SerializeToString(), good])
    input_fn = load(files, finish_on="device", group_by_orientation=True)
    for mode in ("train", "eval"):
        input_fn(mode)
    # One pass over all, and a second look at the two that failed.
    assert [[numbers.tolist() for numbers in each] for each in passes] == [[], [[1, 2]]]
    census = input_fn.splits.source("train").census
    assert (census.objects.tolist(), census.sizes[::3].tolist()) == ([1, 1, 3, 1], [[9, 5], [9, 5]])


COUNT_COMPILATIONS = """
import pathlib, sys
from tests.detection.records import load

def programs():
    return len(list(pathlib.Path(sys.argv[2]).glob("*before_optimizations.txt")))

input_fn, sizes, objects, counts = load(sys.argv[1], use_instance_mask=True, parallelism=1), set(), set(), []
for features, labels in input_fn().take(11):
    sizes.update(map(tuple, features["image_info"].numpy()))
    objects.update((labels["gt_classes"].numpy() > 0).sum(axis=(1, 2)))
    counts.append(programs())
next(iter(input_fn("predict")))
print(len(sizes), len(objects), counts[0], counts[-1], programs())
"""


@pytest.mark.integration
def test_mixed_sizes_and_object_counts_cause_no_further_compilation(drawn, tmp_path, monkeypatch):
    monkeypatch.setenv(
        "XLA_FLAGS", f"--xla_dump_to={tmp_path} --xla_dump_hlo_as_text --xla_backend_optimization_level=0"
    )
    printed = run("-c", COUNT_COMPILATIONS, drawn / "train", tmp_path, cwd=ROOT).stdout
    sizes, objects, first, last, with_prediction = map(int, printed.split())
    assert sizes > 10 and objects > 3
    assert 0 < first == last < with_prediction


def test_resumed_replicas_draw_the_same_augmentation_and_anchors(host, host_batches):
    shares = list(host(input_context=tf.distribute.InputContext(1, 0, 2), start_step=3).take(2))
    assert_same(tf.nest.map_structure(lambda *parts: tf.concat(parts, 0), *shares), host_batches[3])


@pytest.mark.integration
def test_the_canvas_changes_no_value(drawn, tmp_path, host_batches, monkeypatch):
    monkeypatch.setattr(Canvas, "smallest", lambda frame, sizes: Canvas.for_any_image(frame))
    for shard in drawn.glob("*.tfrecord"):
        shutil.copy(shard, tmp_path)
    assert_same(list(load(tmp_path / "train-*", **FULL)().take(4)), host_batches)


def test_a_compact_example_of_any_data_is_under_5_megabytes(tmp_path):
    image, masks = np.zeros((2000, 3000, 3), np.uint8), np.zeros((100, 2, 3))
    files = records.write(tmp_path, [record(image, [[0, 0, 9, 9]] * 100, masks=masks)])
    input_fn = tfinput.load(
        task="detection", files=files, batch_size=1, use_instance_mask=True, finish_on="device"
    )
    assert sum(tensor.numpy().nbytes for tensor in tf.nest.flatten(next(iter(input_fn())))) < 5e6


def test_evaluation_gives_ground_truth_and_unaugmented_targets(tmp_path):
    image, boxes = noise_image(32, 40), np.array([[4, 8, 20, 24], [0, 0, 16, 10]])
    masks = np.zeros((2, 32, 40), np.uint8)
    masks[0, :12], masks[1] = 1, 255
    files = records.write(
        tmp_path, [record(image, boxes, [7, 9], masks, is_crowd=[0, 1]), record(image, masks=[])]
    )
    input_fn = load(
        files,
        batch_size=3,
        use_instance_mask=True,
        eval_targets=True,
        visualize_images_summary=True,
        dtype="float16",
    )
    (features, labels), (_, empty), (padding, _) = examples(input_fn("eval"), 3)
    assert (features["valid"], padding["valid"], features["images"].dtype) == (1, 0, np.float16)
    np.testing.assert_allclose(features["orig_images"], tf.image.resize(image / 255, [64, 96]), atol=1e-3)
    assert [labels[key] for key in ("height", "width", "num_groundtruth_labels")] == [32, 40, 2]
    np.testing.assert_allclose(labels["groundtruth_boxes"][:3], [*(boxes / [32, 40, 32, 40]), [-1] * 4])
    columns = np.hstack([labels[f"groundtruth_{key}"][:3] for key in ("classes", "is_crowd", "area")])
    np.testing.assert_allclose(columns, [[7, 0, 256], [9, 1, 160], [-1, 0, -1]], rtol=1e-6)
    np.testing.assert_allclose(
        labels["groundtruth_masks"][:3, 2:-2, 2:-2].mean(axis=(1, 2)), [0.5, 1, -1], atol=0.04
    )
    np.testing.assert_allclose(labels["gt_boxes"][:2], [boxes[0] * 2, [-1] * 4])
    assert np.all(empty["gt_boxes"] == -1) and np.all(empty["groundtruth_masks"] == -1)
    assert np.bincount(oracle.flat(empty, "score_targets") + 1).tolist()[1:] == [256]


@pytest.mark.integration
def test_kept_crowds_keep_their_masks_and_classes_can_merge(tmp_path):
    masks = np.ones((2, 32, 48))
    files = records.write(
        tmp_path, [record(noise_image(32, 48), [[2, 2, 9, 9]] * 2, [500, 0], masks, is_crowd=[1, 0])]
    )
    keys = {
        "skip_crowd_during_training": False,
        "use_category": False,
        "use_instance_mask": True,
        "label_offset": 0,
    }
    [(_, labels)] = examples(load(files, **keys, anchor_targets="sparse")(), 1)
    assert labels["gt_classes"][:3, 0].tolist() == [1, 0, -1]
    assert labels["cropped_gt_masks"][:3, 5, 5].tolist() == [1, 1, -1]


def test_source_ids_keep_their_digits_or_are_stable_hashes(tmp_path):
    names = ["9007199254740993", "9223372036854775807", "9223372036854775808", "a.jpg", "", ""]
    files = records.write(
        tmp_path, [record(noise_image(4, 4, seed), source_id=name) for seed, name in enumerate(names)]
    )
    kept, hashed = (
        next(iter(load(files, batch_size=6, finish_on="device", regenerate_source_id=again)("predict")))[
            "source_ids"
        ].numpy()
        for again in (False, True)
    )
    assert kept[:4].tolist() == [2**53 + 1, 2**63 - 1, 7737956658577294689, 4763668950909929128]
    assert len(set(hashed)) == 6 and (kept == hashed).tolist() == [False] * 4 + [True] * 2


@pytest.mark.parametrize("count", [9, 400])
@pytest.mark.integration
def test_cut_objects_are_reported_and_never_background(tmp_path, count):
    corners = np.random.default_rng(0).uniform(0, [56, 40], (count, 2))
    boxes = np.hstack([corners, corners + 8])
    files = records.write(tmp_path, [record(noise_image(64, 96), boxes), record(noise_image(64, 96))])
    input_fn = load(files, augment_input_data=False, rpn_batch_size_per_im=10**5)
    with pytest.warns(UserWarning, match=f"1 of 2 train images .* max_num_instances: {count} would hold"):
        [(_, labels)] = examples(input_fn(), 1)
    np.testing.assert_allclose(labels["gt_boxes"], boxes[:6], atol=1e-4)
    negatives = oracle.anchors(input_fn.config)[oracle.flat(labels, "score_targets") == 0]
    assert len(negatives) > 100 and oracle.ious(boxes[6:], negatives).max() < 1e-6


def with_mask(serialized, mask):
    example = tf.train.Example.FromString(serialized)
    example.features.feature["image/object/mask"].bytes_list.value.append(mask)
    return example.SerializeToString()


@pytest.mark.integration
def test_each_record_that_cannot_be_right_is_named(tmp_path):
    image = noise_image(8, 8)
    faults = {
        "use_instance_mask is set, but one of its objects has no mask": record(image, [0, 0, 4, 4]),
        r"it has a label .* num_classes \(91\)": record(image, [0, 0, 4, 4], [91]),
        "one of its masks is not a PNG": with_mask(record(image, [0, 0, 4, 4]), b"GIF89a"),
        "it has a box far outside": record(image, [0, 0, 40, 40]),
        "its lists .* differ in length": record(image, [0, 0, 4, 4], [1, 2]),
        "it has no image/encoded": b"",
    }
    files = records.write(tmp_path, [record(image), *faults.values()])
    batches = iter(load(files, use_instance_mask=True, finish_on="device", batch_size=1)())
    next(batches)
    for number, message in enumerate(faults, 1):
        with pytest.raises(
            tf.errors.InvalidArgumentError, match=f"data.tfrecord: record {number}: {message}"
        ):
            next(batches)


def test_converted_records_are_checked_against_a_smaller_num_classes(drawn):
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"record \d+: it has a label .* num_classes \(3\)"
    ):
        list(load(drawn / "train", num_classes=3, finish_on="device")("eval"))


def reconverted(drawn, folder, change):
    coco = json.loads((drawn / "annotations.json").read_text())
    change(coco)
    (folder / "a.json").write_text(json.dumps(coco))
    convert(folder / "a.json", drawn / "images", folder / "val")
    return folder / "val"


def named_objects(input_fn, mode):
    """Returns each image's class names, by its id."""
    key, names = "gt_classes" if mode == "train" else "groundtruth_classes", input_fn.class_names
    rows = examples(input_fn(mode), 22)
    return {
        int(features["source_ids"]): [names[int(n)] for n in labels[key][:, 0] if n > 0]
        for features, labels in rows
    }


def test_equal_names_get_equal_labels_whatever_numbers_the_files_hold(drawn, tmp_path):
    def change(coco):
        coco["categories"][0]["name"] = "zebra"
        for each in (*coco["categories"], *coco["annotations"]):
            key = "category_id" if "category_id" in each else "id"
            each[key] = {1: 3, 2: 9, 3: 1}[each[key]]

    val = reconverted(drawn, tmp_path, change)
    coco = json.loads((tmp_path / "a.json").read_text())
    names, expected = (
        {each["id"]: each["name"] for each in coco["categories"]},
        {each["id"]: [] for each in coco["images"]},
    )
    for each in coco["annotations"]:
        expected[each["image_id"]].append(names[each["category_id"]])
    keys = {"finish_on": "device", "max_num_instances": None}
    training = load(drawn / "train", **keys).class_names
    only_evaluates = load({"train": drawn / "train", "eval": val}, **keys)
    assert named_objects(only_evaluates, "eval") == expected
    assert only_evaluates.class_names == training | {10: "zebra"} and only_evaluates.num_classes == 4
    # The second set of a list follows the first. Its images are the same, and their objects are scored apart.
    rows = examples(load({"eval": [drawn / "train", val]}, **keys)("eval"), 44)
    for (first, labels), (second, renamed) in zip(rows[:22], rows[22:], strict=True):
        assert first["source_ids"] != second["source_ids"]
        classes = labels["groundtruth_classes"]
        np.testing.assert_array_equal(renamed["groundtruth_classes"], np.where(classes == 1, 10, classes))


def test_renumbered_evaluation_scores_by_the_manifest_of_training(drawn, tmp_path):
    def rotate(coco):
        for key, rows in (("id", coco["categories"]), ("category_id", coco["annotations"])):
            for each in rows:
                each[key] = each[key] % 3 + 1

    input_fn = load(
        {"train": drawn / "train", "eval": reconverted(drawn, tmp_path, rotate)},
        finish_on="device",
        batch_size=22,
    )
    features, labels = next(input_fn("eval").as_numpy_iterator())
    perfect = features | {
        "detection_boxes": labels["groundtruth_boxes"] * np.tile(features["image_info"][:, None, :2], 2),
        "detection_classes": labels["groundtruth_classes"],
        "detection_scores": np.ones((22, 6)),
    }
    assert (
        tfinput.evaluate_coco(perfect, tmp_path / "a.json", manifest=drawn / "train.manifest.json")["AP"]
        > 0.999
    )


def test_splits_with_no_name_in_common_are_refused(drawn, tmp_path):
    val = reconverted(
        drawn, tmp_path, lambda coco: [each.update(name=f"n{each['id']}") for each in coco["categories"]]
    )
    with pytest.raises(tfinput.DataError, match="no class name in common"):
        load({"train": drawn / "train", "eval": val}).steps("eval")


@pytest.mark.parametrize("as_released", [False, True])
def test_two_sets_that_name_their_images_alike_get_distinct_ids(drawn, tmp_path, as_released):
    convert(*draw_dataset(tmp_path, images=5, seed=7), tmp_path / "other")
    if as_released:
        manifest = json.loads((tmp_path / "other.manifest.json").read_text())
        del manifest["content"]["images"]["source_ids"], manifest["content"]["images"]["digests"]
        (tmp_path / "other.manifest.json").write_text(json.dumps(manifest))
    input_fn = load([drawn / "train", tmp_path / "other"], finish_on="device", batch_size=27)
    ids = next(iter(input_fn("predict")))["source_ids"].numpy().tolist()
    names = input_fn.file_names()
    assert len(set(ids)) == len(names) == 27 and sorted(ids[:22]) == list(range(1, 23))
    assert sorted(names[each] for each in ids[22:]) == [f"{n:06d}.jpg" for n in range(1, 6)]


@pytest.mark.parametrize(
    ("count", "keys", "rows"), [(3, {}, 100), (150, {}, 150), (30, {"mosaic_probability": 1}, 120)]
)
def test_unset_max_num_instances_holds_every_object(tmp_path, count, keys, rows):
    files = records.write(tmp_path, [record(noise_image(16, 16), [[1, 1, 9, 9]] * count)])
    keys = {
        "batch_size": 4,
        "scale_range": (0.25, 0.25),
        "anchor_targets": "none",
        "max_num_instances": None,
        **keys,
    }
    [(_, labels)] = examples(load(files, **keys)(), 1)
    assert labels["gt_boxes"].shape == (rows, 4) and (labels["gt_classes"] > 0).sum() == (
        3 if count == 3 else rows
    )


def test_objects_that_nobody_could_count_are_never_cut_unasked(tmp_path):
    crowded = record(noise_image(16, 16), [[1, 1, 9, 9]] * 101)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"more than 100 objects.*max_num_instances"):
        tfinput.dataset_parser(tf.constant(crowded), "eval", {"image_size": 64}, False)

    def double(sample, seed):
        return sample.replace(
            **{key: tf.concat([vars(sample)[key]] * 2, 0) for key in ("boxes", "classes", "crowds")}
        )

    input_fn = load(
        records.write(tmp_path, [crowded]), max_num_instances=None, finish_on="device", transform=double
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"record 0: it has more than 101 objects"):
        next(iter(input_fn()))


@pytest.mark.parametrize("kind", ["converted", "foreign"])
def test_anchors_on_difficult_objects_are_ignored_and_those_on_crowds_are_negative(tmp_path, kind):
    image, boxes = noise_image(64, 96), np.array([[2, 2, 18, 18], [40, 70, 58, 88], [40, 4, 58, 22]])
    files = records.write(
        tmp_path, [record(image, boxes, [1, 1, 1], difficult=[0, 1, 0], group_of=[0, 0, 1])]
    )
    if kind == "converted":
        (tmp_path / "a.png").write_bytes(records.png(image))
        objects = [
            {"id": n, "image_id": 1, "category_id": 1, "bbox": [x, y, right - x, bottom - y], **flag}
            for n, ((y, x, bottom, right), flag) in enumerate(
                zip(boxes.tolist(), [{}, {"ignore": 1}, {"iscrowd": 1}], strict=True)
            )
        ]
        images = [{"id": 1, "file_name": "a.png", "height": 64, "width": 96}]
        (tmp_path / "a.json").write_text(
            json.dumps({"images": images, "annotations": objects, "categories": [{"id": 1, "name": "a"}]})
        )
        convert(tmp_path / "a.json", tmp_path, files := tmp_path / "train")
    keys = {"anchor_targets": "single_stage"} if kind == "converted" else {"rpn_batch_size_per_im": 10**5}
    input_fn = load(files, augment_input_data=False, **keys)
    [(_, labels)] = examples(input_fn(), 1)
    np.testing.assert_allclose(labels["gt_boxes"][:2], [boxes[0], [-1] * 4], atol=1e-4)
    scores = oracle.flat(labels, "class_targets" if kind == "converted" else "score_targets")
    plain, difficult, crowd = oracle.ious(boxes, oracle.anchors(input_fn.config))
    assert (scores[difficult > 0.01] == -1).all() and (scores[(difficult == 0) & (plain < 0.29)] == 0).all()
    assert (scores[crowd > 0.5] == 0).sum() > 0 and scores[plain.argmax()] == 1


def test_a_class_of_nothing_but_crowds_stops_training_until_the_key_is_set(tmp_path, drawn):
    def crowd_the_wedges(coco):
        for each in coco["annotations"]:
            each["iscrowd"] = int(each["category_id"] == 3)

    foreign = records.write(tmp_path, [record(noise_image(9, 9), [0, 0, 4, 4], [7], is_crowd=[1])])
    for files, name in ((reconverted(drawn, tmp_path, crowd_the_wedges), "wedge"), (foreign, "7")):
        with pytest.raises(
            tfinput.DataError, match=f"every object of '{name}' is a crowd.*skip_crowd_during_training"
        ):
            load(files).steps()
        assert (
            load(files).steps("eval") and load(files, skip_crowd_during_training=True, batch_size=1).steps()
        )


def test_asking_for_masks_that_the_manifest_lacks_fails_at_once(drawn, tmp_path):
    val = reconverted(
        drawn, tmp_path, lambda coco: [each.pop("segmentation") for each in coco["annotations"]]
    )
    with pytest.raises(tfinput.DataError, match="objects have no mask"):
        load(val, use_instance_mask=True)()


@pytest.mark.parametrize("finish_on", ["host", "device"])
@pytest.mark.integration
def test_orientation_groups_have_two_shapes_on_which_workers_agree(drawn, finish_on):
    input_fn = load(
        drawn / "train",
        group_by_orientation=True,
        shuffle=True,
        batch_size=4,
        finish_on=finish_on,
        anchor_targets="sparse",
    )
    dataset = input_fn("eval", rank=0, size=2)
    finish = tf.function(input_fn.finish, input_signature=dataset.element_spec, jit_compile=True)
    workers = [[finish(*batch)[0] for batch in each] for each in (dataset, input_fn("eval", rank=1, size=2))]
    assert len(workers[0]) == input_fn.steps("eval")
    seen = []
    for shares in zip(*workers, strict=True):
        for features in shares:
            portrait = features["image_info"][:, 3] > features["image_info"][:, 4]
            assert (
                features["images"].shape
                == shares[0]["images"].shape
                == ([2, 96, 64, 3] if portrait[0] else [2, 64, 96, 3])
            )
            assert portrait[0] == portrait[1]
            seen += features["source_ids"][features["valid"] > 0].numpy().tolist()
    assert len(seen) == len(set(seen)) == 22
    assert len({tuple(features["images"].shape) for features in workers[0]}) == 2


def test_repeat_factors_and_empty_images(tmp_path):
    image, box = noise_image(4, 4), [0, 0, 2, 2]
    contents = [([box] * 2, [1, 2]), ([], []), *[([box], [1])] * 14]
    files = records.write(
        tmp_path, [record(image, *each, source_id=str(n)) for n, each in enumerate(contents)]
    )
    keys = {
        "repeat_factor_threshold": 9 / 16,
        "skip_empty_images": True,
        "shuffle": True,
        "finish_on": "device",
    }
    input_fn = load(files, **keys, batch_size=17)
    assert input_fn.steps("train") == 1
    for features, _ in input_fn().take(3):
        assert np.bincount(features["source_ids"]).tolist() == [3, 0] + [1] * 14
    assert load(files, **keys, batch_size=1).steps("eval") == 16


def test_facts_from_the_manifest_equal_those_from_a_pass(drawn, tmp_path):
    shutil.copy(next(drawn.glob("train-00001-*")), tmp_path / "second")
    listed, scanned = (
        load(files).splits.source("train") for files in (drawn / "train-00001-*", tmp_path / "second")
    )
    assert listed.listed and not scanned.listed
    for fact in ("sizes", "objects", "crowds"):
        assert_same(getattr(listed.census, fact), getattr(scanned.census, fact))
    assert sorted(listed.census.labels.tolist()) == sorted(scanned.census.labels.tolist())

import json

import numpy as np
import pytest
import tensorflow as tf
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import tfinput
from tests.ingest.support import ABSENT, Sample, annotation, categories, corners, image, masks, read_records
from tfinput.errors import ConfigError, DataError
from tfinput.image.files.ids import source_ids
from tfinput.ingest.convert import convert
from tfinput.ingest.synthetic import draw_dataset

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:__array__:DeprecationWarning")


def perfect(record, *, with_masks=False, rows=50):
    """What a flawless model would predict for a record, as one example with padding."""
    (height,), (width,) = record["image/height"], record["image/width"]
    scale = min(832 / height, 1344 / width)
    scaled = int(height * scale), int(width * scale)
    fractions = corners(record)[:, [1, 0, 3, 2]] / ([height, width] * 2)

    def padded(values):
        values = np.float32(values)
        return np.pad(values, [(0, rows - len(values))] + [(0, 0)] * (values.ndim - 1), constant_values=-1)

    example = {
        "source_ids": source_ids(tf.constant(record["image/source_id"][0])).numpy(),
        "image_info": np.float32([*scaled, 1 / scale, height, width]),
        "detection_boxes": padded(fractions * (scaled * 2)),
        "detection_classes": padded(record["image/object/class/label"]),
        "detection_scores": padded(np.ones(len(fractions))),
    }
    if with_masks:
        full = np.reshape(masks(record), (-1, height, width, 1))
        crops = np.zeros((0, 112, 112, 1))
        if len(full):
            crops = tf.image.crop_and_resize(full, fractions, range(len(full)), (112, 112))
        example["detection_masks"] = padded(np.pad(crops[..., 0], [(0, 0), (2, 2), (2, 2)]))
    return example


def stack(examples):
    return {key: np.stack([example[key] for example in examples]) for key in examples[0]}


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    annotations, images = draw_dataset(folder, images=8)
    records = read_records(convert(annotations, images, folder / "val").files[:-1])
    return annotations, [perfect(record, with_masks=True, rows=6) for record in records]


def test_ground_truth_scores_one_however_it_is_batched(drawn):
    annotations, examples = drawn
    scores = tfinput.evaluate_coco(examples, annotations, mask_border=2)
    assert (scores["AP"], scores["mask_AP"]) == pytest.approx((1, 1))

    last = stack(examples[5:] + examples[:2]) | {"valid": np.float32([1, 1, 1, 0, 0])}
    last["detection_classes"] = last["detection_classes"][..., None]
    batches = (tf.nest.map_structure(tf.constant, batch) for batch in (stack(examples[:5]), last))
    assert tfinput.evaluate_coco(batches, annotations, mask_border=2) == scores
    assert tfinput.evaluate_coco(stack(examples), annotations, mask_border=2) == scores
    assert tfinput.evaluate_coco(examples, annotations)["mask_AP"] < 0.99


def test_scores_equal_pycocotools_on_the_saved_results(drawn, tmp_path):
    annotations, examples = drawn
    batch, rng, saved = stack(examples), np.random.default_rng(0), tmp_path / "new/results.json"
    batch["detection_boxes"] += rng.normal(0, 15, batch["detection_boxes"].shape)
    batch["detection_scores"] = rng.random(batch["detection_scores"].shape).round(1)
    batch["num_detections"] = np.full(8, 3)
    scores = tfinput.evaluate_coco(batch, annotations, mask_border=2, results_file=saved)
    assert len(json.loads(saved.read_text())) == (batch["detection_classes"][:, :3] > 0).sum()
    assert 0.1 < scores["AP"] < 0.9

    truth = COCO(annotations)
    for kind, unused, ours in (("bbox", "segmentation", slice(12)), ("segm", "bbox", slice(12, 24))):
        results = [{k: v for k, v in each.items() if k != unused} for each in json.loads(saved.read_text())]
        evaluation = COCOeval(truth, truth.loadRes(results), kind)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        assert list(scores.values())[ours] == evaluation.stats.tolist()


def in_pixels(id, boxes, labels=1, scores=1):
    """Returns [x, y, width, height] boxes as one example, of an input that has the size of its image."""
    boxes = np.reshape(boxes, (-1, 2, 2)).cumsum(axis=1)[..., ::-1].reshape(-1, 4)
    return {
        "source_ids": id,
        "image_info": [40, 60, 1, 40, 60],
        "detection_boxes": boxes,
        "detection_classes": np.broadcast_to(labels, len(boxes)),
        "detection_scores": np.broadcast_to(scores, len(boxes)),
    }


@pytest.mark.parametrize("seed", range(3))
def test_scores_equal_pycocotools_where_boxes_pass_the_edge(tmp_path, seed):
    rng, objects, examples, results = np.random.default_rng(seed), [], [], []
    for id in range(1, 6):
        boxes, labels = (
            rng.uniform([-9, -9, 12, 12], [55, 35, 50, 50], (6, 4)).round(2),
            rng.choice([1, 2, 4], 6),
        )
        guesses, scores = (boxes + rng.normal(0, 2, boxes.shape)).round(), rng.random(6)
        examples.append(in_pixels(id, guesses, labels, scores))
        for box, label, guess, score in zip(
            boxes.tolist(), labels.tolist(), guesses.tolist(), scores, strict=True
        ):
            shared, is_crowd = {"image_id": id, "category_id": label}, int(rng.random() < 0.15)
            fields = {"bbox": box, "area": box[2] * box[3], "iscrowd": is_crowd, "segmentation": ABSENT}
            objects.append(annotation(len(objects) + 1, **shared, **fields))
            results.append(shared | {"bbox": guess, "score": score})
    sections = {"images": [image(id) for id in range(1, 6)], "categories": categories(4, 1, 2), "info": {}}
    path = Sample(tmp_path, annotations=objects, **sections).annotations
    evaluation = COCOeval(COCO(path), COCO(path).loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    assert list(tfinput.evaluate_coco(examples, path).values())[:-1] == evaluation.stats.tolist()


def test_the_limit_of_detections_grows_only_with_the_truth(tmp_path):
    boxes = [[4 * x, 4 * y, 3, 3] for x in range(15) for y in range(10)]
    objects = [annotation(id, bbox=box, segmentation=ABSENT) for id, box in enumerate(boxes)]
    full, example = Sample(tmp_path / "a", annotations=objects).annotations, in_pixels(1, boxes)
    scores = tfinput.evaluate_coco(example, full)
    assert (scores["AP"], scores["ARmax100"], scores["ARmax150"]) == pytest.approx((1, 2 / 3, 1))
    assert tfinput.evaluate_coco(example, full, max_detections=100)["AP"] == pytest.approx(67 / 101)
    last = Sample(tmp_path / "b", annotations=objects[-1:]).annotations
    assert tfinput.evaluate_coco(example, last)["AP"] == 0
    assert tfinput.evaluate_coco(example, last, max_detections=150)["AP"] == pytest.approx(1 / 150)


@pytest.mark.parametrize(
    ("field", "box", "expected"),
    [("iscrowd", [40, 10, 4, 4], 1), ("difficult", [40, 10, 4, 4], 1 / 3), ("difficult", [35, 5, 20, 30], 1)],
)
def test_a_difficult_object_forgives_only_boxes_that_match_it(tmp_path, field, box, expected):
    objects = [annotation(1), annotation(2, bbox=[35, 5, 20, 30], segmentation=ABSENT, **{field: 1})]
    example = in_pixels(1, [box, box, [10, 5, 20, 20]], scores=[0.9, 0.8, 0.7])
    path = Sample(tmp_path, annotations=objects).annotations
    assert tfinput.evaluate_coco(example, path)["AP"] == pytest.approx(expected)


def test_truth_that_cannot_be_scored_as_it_is_read_stops(tmp_path):
    example = in_pixels(1, [10, 5, 20, 20])
    with pytest.raises(DataError, match="are crowds"):
        tfinput.evaluate_coco(
            example, Sample(tmp_path / "a", annotations=[annotation(iscrowd=1)]).annotations
        )
    path = Sample(tmp_path / "b", annotations=[annotation(bbox=[10, 5, 30, 25])]).annotations
    with pytest.raises(DataError, match="look like corners"):
        tfinput.evaluate_coco(example, path, skip_invalid=True)
    assert tfinput.evaluate_coco(example, path, box_format="xyxy")["AP"] == pytest.approx(1)
    outside = [annotation(id, bbox=[90 * id, 5, 20, 20], segmentation=ABSENT) for id in range(6)]
    with pytest.raises(DataError, match="5 of the 6 objects are left out"):
        tfinput.evaluate_coco(example, Sample(tmp_path / "c", annotations=outside).annotations)


def test_real_ground_truth_scores_one(reference, tmp_path):
    annotations = reference / "coco/annotations/instances_val2017.json"
    *shards, manifest = convert(
        annotations, reference / "coco/val2017", tmp_path / "val", contiguous=True
    ).files
    examples = [perfect(record, with_masks=True) for record in read_records(shards)]
    scores = tfinput.evaluate_coco(examples, annotations, manifest=manifest, mask_border=2)
    assert scores["AP"] == pytest.approx(1)
    assert scores["mask_AP"] > 0.97
    with pytest.raises(DataError, match=r"Pass the input_fn .* or manifest="):
        tfinput.evaluate_coco(examples, annotations, mask_border=2)


def test_odd_files_are_scored_and_get_their_ids_back(tmp_path):
    ids = [20180000001, "shelf.jpg", "7", 10**25]
    objects = [annotation(0, image_id=id, category_id=0, area=ABSENT, iscrowd=ABSENT) for id in ids[:2]]
    objects += [
        annotation(0, image_id=7, category_id=4, bbox=ABSENT),
        annotation(0, image_id=10**25, category_id=4),
    ]
    entries = [image(id, height=ABSENT) for id in ids]
    sample = Sample(tmp_path, images=entries, annotations=objects, categories=categories(0, 4))
    examples = [perfect(record, with_masks=True) for record in sample.convert()[1]]
    scores = tfinput.evaluate_coco(
        examples, sample.annotations, mask_border=2, results_file=tmp_path / "r.json"
    )
    assert (scores["AP"], scores["mask_AP"]) == pytest.approx((1, 1))
    results = json.loads((tmp_path / "r.json").read_text())
    assert [each["image_id"] for each in results] == ids
    assert [each["category_id"] for each in results] == [0, 0, 4, 4]
    assert results[0]["bbox"] == pytest.approx([10, 5, 20, 20], abs=1e-4)


def test_either_splits_manifest_maps_shared_labels_back(tmp_path):
    names = ["ant", "bee", "cat"]
    train = Sample(tmp_path / "a", categories=[{"id": i, "name": name} for i, name in enumerate(names, 1)])
    train.convert()
    val = Sample(tmp_path / "b", categories=[{"id": 1, "name": "cat"}])
    example = perfect(val.convert(labels_from=train.manifest)[1][0])
    assert example["detection_classes"][0] == 3
    for manifest in (train.manifest, val.manifest):
        assert tfinput.evaluate_coco(example, val.annotations, manifest=manifest)["AP"] == pytest.approx(1)


def test_labels_that_could_mean_two_things_do_not_pass_in_silence(tmp_path):
    sample = Sample(tmp_path, categories=categories(2, 3, 9), annotations=[annotation(category_id=3)])
    example = perfect(sample.convert(contiguous=True)[1][0], rows=1)
    with pytest.raises(
        DataError, match=r"Label 2 is category 2 .* or category 3 .* Pass the input_fn .* or manifest="
    ):
        tfinput.evaluate_coco(example, sample.annotations)
    for contiguous in (False, True):
        assert tfinput.evaluate_coco(example, sample.annotations, contiguous=contiguous)[
            "AP"
        ] == pytest.approx(float(contiguous))
    assert tfinput.evaluate_coco(example | {"detection_classes": [3]}, sample.annotations)[
        "AP"
    ] == pytest.approx(1)
    for label in (1, 10):
        with pytest.raises(DataError, match=rf"labels \[{label}\]"):
            tfinput.evaluate_coco(example | {"detection_classes": [label]}, sample.annotations)
    with pytest.warns(UserWarning, match="1 detections are left out"):
        tfinput.evaluate_coco(example | {"detection_classes": [5]}, sample.annotations)


def test_boxes_of_an_untrained_model_are_not_taken_for_swapped(tmp_path):
    rng = np.random.default_rng(0)

    def boxes(count):
        return rng.uniform([0, 0, 12, 12], [16, 16, 24, 24], (count, 4))

    truth = boxes(6)
    objects = [annotation(id, bbox=box, segmentation=ABSENT) for id, box in enumerate(truth.tolist())]
    path = Sample(tmp_path, annotations=objects).annotations
    assert max(tfinput.evaluate_coco(in_pixels(1, boxes(6)), path)["AP"] for _ in range(40)) < 0.5
    with pytest.raises(DataError, match="x and y swapped"):
        tfinput.evaluate_coco(in_pixels(1, truth[:, [1, 0, 3, 2]]), path)


def test_no_predictions_score_zero(drawn):
    annotations, examples = drawn
    scores = tfinput.evaluate_coco(stack(examples) | {"num_detections": np.zeros(8)}, annotations)
    assert scores["AP"] == scores["mask_AP"] == 0
    with pytest.warns(UserWarning, match="8 of its 8 images have no row"):
        assert tfinput.evaluate_coco([], annotations)["AP"] == 0


def test_a_file_without_annotations_gives_results_only(tmp_path):
    example = perfect(Sample(tmp_path / "a").convert()[1][0])
    test_dev = Sample(tmp_path / "b", images=[image(file_name=ABSENT)], annotations=ABSENT).annotations
    with pytest.raises(ConfigError, match="results_file"):
        tfinput.evaluate_coco(example, test_dev)
    assert tfinput.evaluate_coco(example, test_dev, results_file=tmp_path / "r.json") == {}
    assert len(json.loads((tmp_path / "r.json").read_text())) == 1


def test_objects_without_masks_are_warned_of_and_invalid_ones_stop(tmp_path):
    example = perfect(Sample(tmp_path / "a").convert()[1][0], with_masks=True)
    objects = [
        annotation(1),
        annotation(2, bbox=[40, 30, 5, 5], segmentation=[]),
        annotation(3, category_id=9),
    ]
    path = Sample(tmp_path / "b", annotations=objects).annotations
    with pytest.raises(DataError, match=r"(?s)annotation 3 .*skip_invalid=True"):
        tfinput.evaluate_coco(example, path, mask_border=2)
    with pytest.warns(UserWarning, match="1 objects have no mask"):
        scores = tfinput.evaluate_coco(example, path, mask_border=2, skip_invalid=True)
    assert (scores["ARmax100"], scores["mask_ARmax100"]) == (0.5, 1)
    with pytest.raises(DataError, match="no masks to score"):
        tfinput.evaluate_coco(example, Sample(tmp_path / "c", annotations=objects[1:2]).annotations)


def test_ids_that_share_a_source_id_are_refused(tmp_path):
    with pytest.raises(DataError, match=r"image 07, .* has the source id 7"):
        tfinput.evaluate_coco([], Sample(tmp_path, images=[image("07"), image(7)]).annotations)


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("source_ids", lambda ids: ids + 100, "no usable image with the source id 101"),
        ("source_ids", np.float32, "a float loses digits"),
        ("image_info", lambda info: info[:, [0, 1, 2, 4, 3]], "image_info gives it"),
        (
            "image_info",
            lambda info: info[:, :4],
            r"image_info has the shape \[8, 4\], and must have \[8, 5\]",
        ),
        ("detection_scores", lambda scores: scores[:, :2], r"must have \[8, 6\]"),
        ("detection_scores", lambda scores: scores * np.nan, "not finite"),
        ("detection_classes", lambda classes: classes + 0.5, "not a whole number"),
        ("detection_masks", lambda crops: crops * 8 - 4, "apply a sigmoid"),
    ],
)
def test_wrong_predictions_are_refused(drawn, key, change, message):
    annotations, examples = drawn
    batch = stack(examples)
    with pytest.raises((ConfigError, DataError), match=message):
        tfinput.evaluate_coco(batch | {key: change(batch[key])}, annotations)


def test_repeated_rows_and_missing_keys_are_refused(drawn):
    annotations, examples = drawn
    with pytest.raises(DataError, match=r"twice.*`valid`"):
        tfinput.evaluate_coco(examples[:1] * 2, annotations)
    with pytest.raises(ConfigError, match="lack image_info"):
        tfinput.evaluate_coco({k: v for k, v in examples[0].items() if k != "image_info"}, annotations)


@pytest.mark.parametrize(
    ("guessed", "is_refused"),
    [
        ([2, 1, 3, 4, 5], True),
        ([2, 3, 1, 4, 5], True),
        ([4, 5, 1, 0, 0], True),
        # Weak models: one label for all, and two classes taken for others.
        ([2, 2, 2, 2, 2], False),
        ([2, 2, 4, 4, 5], False),
        ([2, 0, 3, 4, 5], False),
    ],
)
def test_a_file_that_numbers_its_classes_otherwise_is_refused(tmp_path, guessed, is_refused):
    """The objects of class n are all predicted as `guessed[n - 1]`."""
    ids, box = range(25), [10, 5, 20, 10]
    objects = [annotation(id + 1, image_id=id, category_id=id % 5 + 1, bbox=box) for id in ids]
    sections = {"images": [image(id) for id in ids], "categories": categories(1, 2, 3, 4, 5)}
    path = Sample(tmp_path, annotations=objects, **sections).annotations
    examples = [in_pixels(id, box, guessed[id % 5]) for id in ids]
    if is_refused:
        with pytest.raises(DataError, match=r"number its classes otherwise than training did.* the input_fn"):
            tfinput.evaluate_coco(examples, path)
    assert tfinput.evaluate_coco(examples, path, contiguous=False if is_refused else None)["AP"] < 0.7

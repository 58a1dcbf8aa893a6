"""Runs every file of configs/ as it is, and holds its first training batch against the data."""

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.classification.photos import write_folder
from tests.commands import ROOT
from tests.manual import answers
from tests.segmentation.support import labels_by_name, photo, save, stripes
from tests.test_specs import assert_declared
from tfinput.pipeline.pipeline import Pipeline

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("among_the_files")]

# The steps of an evaluation, and the shapes that the images may have. A third of the 12 images are portraits.
DETECTORS = {
    "detr": (6, [(2, 800, 1333), (2, 1333, 800)]),
    "faster_rcnn": (3, [(4, 832, 1344), (4, 1344, 832)]),
    "garden_mask_rcnn": (3, [(4, 1024, 1024)]),
    "garden_retinanet": (3, [(4, 640, 640)]),
    "keras_hub_retinanet": (3, [(4, 640, 640)]),
    "keypoint_rcnn": (4, [(4, 832, 1344), (4, 1344, 832)]),
    "mask_rcnn": (3, [(4, 832, 1344)]),
    "mask_rcnn_copy_paste": (3, [(4, 1024, 1024)]),
    "mask_rcnn_jitter": (3, [(4, 1024, 1024)]),
    "retinanet": (3, [(4, 640, 640)]),
    "yolo": (1, [(16, 640, 640)]),
    "yolox": (1, [(16, 640, 640)]),
}


def first_batch(name):
    input_fn = tfinput.load(f"configs/{name}.yaml")
    batch = next(input_fn("train").take(1).as_numpy_iterator())
    assert len({len(tensor) for tensor in tf.nest.flatten(batch)}) == 1
    if isinstance(input_fn, Pipeline):
        assert_declared(input_fn, "train")
    return input_fn, *batch


def in_one_layout(layout, features, labels):
    """Returns [B, H, W, 3] images, [B, N, 4] (y1, x1, y2, x2) boxes in their pixels, and [B, N] classes."""
    if layout == "keras_hub":
        return features["images"], labels["boxes"], labels["labels"]
    if layout == "model_garden":
        return features, labels["gt_boxes"], labels["gt_classes"]
    if layout == "detr":
        sizes = np.stack([features["pixel_mask"].any(axis).sum(1) for axis in (2, 1)], -1)[:, None]
        centres, sides = labels["boxes"][..., [1, 0]] * sizes, labels["boxes"][..., [3, 2]] * sizes
        boxes = np.concatenate([centres - sides / 2, centres + sides / 2], -1)
        return features["pixel_values"].transpose(0, 2, 3, 1), boxes, labels["class_labels"]
    return features["images"], labels["gt_boxes"], labels["gt_classes"][..., 0]


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_s_boxes_lie_on_objects_of_their_classes(name):
    input_fn, features, labels = first_batch(name)
    images, boxes, classes = in_one_layout(input_fn.config.layout, features, labels)
    steps, shapes = DETECTORS[name]
    assert input_fn.steps("eval") == steps and images.shape[:3] in shapes

    # Classes 1, 2 and 3 are red, green and blue, on grey or black.
    areas, right = [], []
    for row, slot in np.argwhere(classes > 0):
        (top, left), (bottom, end) = np.floor(boxes[row, slot, :2]), np.ceil(boxes[row, slot, 2:])
        pixels = images[row, max(int(top), 0) : int(bottom), max(int(left), 0) : int(end)]
        colour = pixels.mean(axis=(0, 1))
        if images.dtype != np.uint8:
            colour = colour * (0.229, 0.224, 0.225) + (0.485, 0.456, 0.406)
        areas.append(pixels.size)
        right.append(colour.argmax() + 1 == classes[row, slot])
    # A crop may leave a corner of a box that has none of its object, and mixup lays other objects over it.
    assert np.average(right, weights=areas) > (0.7 if name == "yolox" else 0.9)


def rows_of(features, labels, mask="input_mask"):
    """Returns each row's (token ids, segment ids, label) without its padding."""
    masks = features[mask].reshape(features["token_ids"].shape)
    rows = zip(features["token_ids"], features["segment_ids"], masks, labels, strict=True)
    return [(ids[real > 0].tolist(), part[real > 0].tolist(), label) for ids, part, real, label in rows]


def assert_among(rows, known, count):
    assert len(rows) == count and [row for row in rows if row not in known] == []


def mrpc(input_fn, features, labels):
    assert_among(rows_of(features, labels["label_ids"]), answers.pairs("train", 128), 32)


def mixture(input_fn, features, labels):
    topics = ["spor", "ekonomi", "sağlık"]
    news = [
        (*answers.plain_bert.packed(text, "", answers.IDS, 64), topics.index(topic))
        for text, topic in answers.topics("train")
    ]
    known, seen = {"paraphrase": answers.pairs("train", 64), "topic": news}, set()
    for features, labels in input_fn("train").take(8).as_numpy_iterator():
        head = input_fn.heads[features["task_id"][0, 0]]
        assert_among(rows_of(features, labels[f"{head}.label_ids"]), known[head], 32)
        seen.add(head)
    assert seen == set(known) and input_fn.steps("eval") == 2


def multitask(input_fn, features, labels):
    assert input_fn.heads == ("paraphrase", "entities", "mlm") and input_fn.steps("eval") == 4
    batches = input_fn("train").as_numpy_iterator()
    features, labels = next(batch for batch in batches if batch[0]["task_id"][0, 0] == 0)
    rows = rows_of(features, labels["paraphrase.label_ids"], "padding_mask")
    assert_among(rows, answers.pairs("train", 128), 16)


def language_model(input_fn, features, labels):
    assert features["token_ids"].shape == (8, 1024)
    texts = answers.field("corpus/train.jsonl", "text")
    documents = [
        (ids[numbers == number].tolist(), targets[(numbers == number) & (weights > 0)].tolist())
        for ids, numbers, targets, weights in zip(
            features["token_ids"],
            features["document_ids"],
            labels["targets"],
            labels["target_weights"],
            strict=True,
        )
        for number in range(1, numbers.max() + 1)
    ]
    ended = [[*answers.token_ids(text), answers.IDS["[SEP]"]] for text in texts]
    assert_among(documents, [(ids, ids[1:]) for ids in ended], features["document_ids"].max(axis=1).sum())


def tagging(input_fn, features, labels):
    rows = [
        (ids[words >= 0].tolist(), [input_fn.class_names[tag] for tag in tags[weights > 0]])
        for ids, words, tags, weights in zip(
            features["token_ids"],
            features["word_ids"],
            labels["targets"],
            labels["target_weights"],
            strict=True,
        )
    ]
    known = [
        (answers.token_ids(" ".join(word for word, _ in sentence)), [tag for _, tag in sentence])
        for sentence in answers.sentences("train")
    ]
    assert_among(rows, known, 16)
    assert features["token_ids"].shape[1] % 32 == 0 and input_fn.steps("eval") == 2


def ner_tagger(input_fn, features, labels):
    names = input_fn.dictionaries["tags"]
    rows = [[names[tag] for tag in row[row.any(axis=1)].argmax(axis=1)] for row in labels["tags"]]
    assert_among(rows, [[tag for _, tag in sentence] for sentence in answers.sentences("train")], 16)
    assert features["tokens"].shape[:2] == (16, 40) and input_fn.steps("eval") == 2


def news_classifier(input_fn, features, labels):
    words, topics = (np.array(input_fn.dictionaries[name]) for name in ("text", "labels"))
    rows = [
        (set(words[row > 0]), topics[label])
        for row, label in zip(features["text"], labels["labels"], strict=True)
    ]
    known = [
        (set(text.replace("İ", "i").lower().replace(".", "").split()), topic)
        for text, topic in answers.topics("train")
    ]
    assert_among(rows, known, 16)
    assert input_fn.steps("eval") == 2


TEXT = [mrpc, mixture, multitask, language_model, tagging, ner_tagger, news_classifier]


@pytest.mark.parametrize("check", TEXT)
def test_a_text_config_gives_rows_of_its_files(check):
    check(*first_batch(check.__name__))


# The sides of training's and of evaluation's images, and whether labels are vectors.
CLASSIFIERS = {
    "imagenet_v1": (224, 224, False),
    "imagenet_v2": (176, 224, True),
    "deit": (224, 224, True),
    "cifar": (32, 32, False),
}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifier_s_config_gives_photos_of_their_classes(name, tmp_path):
    write_folder(tmp_path, {"blue": 4, "red": 4})
    input_fn = tfinput.load(f"configs/{name}.yaml", files=tmp_path, batch_size=8)
    features, labels = next(input_fn("train").as_numpy_iterator())
    side, eval_side, is_soft = CLASSIFIERS[name]
    assert features["images"].shape == (8, side, side, 3) and labels["labels"].ndim == 1 + is_soft
    assert input_fn.splits.bound("eval").spec(8)[0]["images"].shape == (8, eval_side, eval_side, 3)
    names = input_fn.file_names("train")
    own = [int(names[each].startswith("red")) for each in features["source_ids"]]
    if is_soft:
        np.testing.assert_allclose(labels["labels"].sum(axis=1), 1, rtol=1e-5)
        assert labels["labels"][range(8), own].min() >= 0.05 and len(set(features["source_ids"])) < 4
    else:
        assert labels["labels"].tolist() == own == (features["images"][:, 16, 16, 0] > 0).tolist()


def test_cityscapes_ids_become_its_train_ids(tmp_path):
    for split in ("train", "val"):
        save(tmp_path / f"leftImg8bit/{split}/ulm/ulm_1_leftImg8bit.png", photo(split, (256, 512)))
        for kind, values in {"labelIds": range(34), "instanceIds": [26001], "color": [(0, 0, 142)]}.items():
            save(tmp_path / f"gtFine/{split}/ulm/ulm_1_gtFine_{kind}.png", stripes(values, (256, 512)))
    input_fn = tfinput.load("configs/cityscapes.yaml", files=tmp_path, batch_size=1)
    [labels] = labels_by_name(input_fn).values()
    ids = [7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33]
    assert labels[0, 15::30].tolist() == [ids.index(id_) if id_ in ids else -1 for id_ in range(34)]
    assert input_fn.num_classes == 19 and input_fn.class_names[13] == "car"
    assert next(iter(input_fn("train")))[1]["labels"].shape == (1, 512, 1024)


def test_every_config_is_checked():
    checked = ["cityscapes", *DETECTORS, *CLASSIFIERS, *(check.__name__ for check in TEXT)]
    assert sorted(checked) == sorted(path.stem for path in ROOT.glob("configs/*"))

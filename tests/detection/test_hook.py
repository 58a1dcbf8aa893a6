"""`transform=`: a user's own function of a Sample and a seed."""

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.detection import records
from tests.detection.records import examples, noise_image, record
from tests.detection.shapes import EVERY_LABEL, assert_labels_fit, load, write_shapes


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("shapes"))


@pytest.mark.integration
def test_a_transform_that_changes_nothing_leaves_the_stream_as_it_was(shapes):
    keys = {**EVERY_LABEL, "scale_range": (0.5, 2), "noise_probability": 0.5}
    plain, hooked = (
        examples(load(shapes, **keys, **more)(), 16) for more in ({}, {"transform": lambda sample, _: sample})
    )
    for key in plain[0][1]:
        found, expected = (np.array([labels[key] for _, labels in each], float) for each in (hooked, plain))
        assert np.mean(np.abs(found - expected) > 0.01) < 1e-4, key
    np.testing.assert_array_equal(*([features["images"] for features, _ in each] for each in (plain, hooked)))


@pytest.mark.integration
def test_masks_are_decoded_whole_only_for_a_transform_that_reads_them(tmp_path):
    """The second mask cannot be decoded, and is past the limit, so nothing else looks at it."""
    example = tf.train.Example.FromString(
        record(noise_image(20, 20), [[5, 5, 15, 15]] * 2, masks=np.ones((2, 20, 20)))
    )
    masks = example.features.feature["image/object/mask"].bytes_list.value
    masks[1] = masks[1][:40]
    files = records.write(tmp_path, [example.SerializeToString()])
    keys = {"use_instance_mask": True, "max_num_instances": 1, "finish_on": "device", "batch_size": 1}
    _, labels = next(
        iter(load(files, **keys, transform=lambda sample, _: sample.replace(image=255 - sample.image))())
    )
    assert labels["mask_bits"].numpy().any()
    with pytest.raises(tf.errors.InvalidArgumentError, match="record 0"):
        next(iter(load(files, **keys, transform=lambda sample, _: sample.replace(masks=1 - sample.masks))()))


def turn_and_drop_green(sample, seed):
    """Turns a quarter, which changes the orientation. It branches on a tensor, as users do."""
    if tf.random.stateless_uniform([], seed) < 0.7:
        width = tf.cast(tf.shape(sample.image)[1], tf.float32)
        top, left, bottom, right = tf.unstack(sample.boxes, axis=1)
        y, x, visibility = tf.unstack(sample.keypoints, axis=2)
        image, boxes = tf.image.rot90(sample.image), tf.stack([width - right, top, width - left, bottom], 1)
        masks = tf.transpose(sample.masks, [0, 2, 1])[:, ::-1]
        keypoints = tf.stack([width - x, y, visibility], 2)
    else:
        image, boxes, masks, keypoints = sample.image, sample.boxes, sample.masks, sample.keypoints
    kept = tf.not_equal(sample.classes, 2)
    return tfinput.Sample(
        image * [1, 0, 1],
        boxes[kept],
        sample.classes[kept],
        sample.crowds[kept],
        masks[kept],
        keypoints[kept],
    )


@pytest.mark.integration
@pytest.mark.parametrize(
    "keys", [{"group_by_orientation": True}, {"mosaic_probability": 1}], ids=["grouped", "mosaic"]
)
def test_a_transform_may_change_the_size_and_the_objects(shapes, keys):
    input_fn = load(shapes, **EVERY_LABEL, **keys, transform=turn_and_drop_green)
    found = examples(input_fn(), 32)
    assert sum(assert_labels_fit(features["images"], labels, fitted=False) for features, labels in found) > 50
    assert {label for _, labels in found for label in labels["gt_classes"][:, 0]} == {-1, 1, 3}
    sizes = {(features["source_ids"], *features["image_info"][3:]) for features, _ in found}
    assert len(sizes) > len({size[0] for size in sizes}), "each epoch has its own seed"
    if "group_by_orientation" in keys:
        assert examples(input_fn("eval"), 1)[0][0]["images"][..., 1].any()


def in_numpy(sample, seed):
    def change(image, boxes, classes):
        if classes[0] == 2:
            return image, np.float32([]), np.int32([]), np.array([], bool)
        if classes[0] == 4:
            return image, boxes * np.nan, np.int32(classes), classes < 0
        return image[:10], boxes, np.int32([1, 1] if classes[0] == 3 else classes**3), classes < 0

    dtypes = [tf.uint8, tf.float32, tf.int32, tf.bool]
    fields = tf.numpy_function(change, [sample.image, sample.boxes, sample.classes], dtypes, stateful=False)
    return tfinput.Sample(*fields)


@pytest.mark.integration
@pytest.mark.oldest_too
def test_a_result_of_unknown_shapes_is_checked_when_it_comes(tmp_path):
    files = records.write(tmp_path, [record(noise_image(20, 20), [5, 5, 15, 15], [n]) for n in range(1, 6)])
    keys = {"batch_size": 1, "shuffle": False, "image_size": 20, "horizontal_flip_probability": 0}
    batches = load(files, **keys, transform=in_numpy)().as_numpy_iterator()
    assert next(batches)[1]["gt_boxes"][0, 0].tolist() == [5, 5, 10, 15]
    assert (next(batches)[1]["gt_boxes"] == -1).all()
    for words in (
        r"record 2.*disagree.*boxes \[1 4\], classes \[2\], crowds \[1\]",
        "not finite",
        "num_classes",
    ):
        with pytest.raises(tf.errors.InvalidArgumentError, match=words):
            next(batches)


@pytest.mark.integration
def test_masks_that_did_not_follow_the_image_are_named(shapes):
    input_fn = load(
        shapes, use_instance_mask=True, transform=lambda sample, _: sample.replace(image=sample.image[:9])
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"disagree: image \[9 .*masks \[3 "):
        next(iter(input_fn()))


@pytest.mark.parametrize(
    ("transform", "words"),
    [
        (lambda sample, _: sample.image, "must return a tfinput.Sample"),
        (lambda sample, _: sample.replace(image=sample.image / 2), "image of float32"),
        (lambda sample, _: sample.replace(boxes=sample.boxes[:, :2]), r"boxes of shape \(None, 2\)"),
        (lambda sample, _: sample.replace(classes=None), "no classes"),
        (lambda sample, _: sample.replace(masks=sample.image), "masks, which the config does not use"),
        (lambda sample, _: sample.replace(box=sample.boxes), "no field 'box'"),
    ],
)
def test_a_result_that_can_never_work_is_refused_at_once(shapes, transform, words):
    with pytest.raises(tfinput.ConfigError, match=words):
        load(shapes, transform=transform)()

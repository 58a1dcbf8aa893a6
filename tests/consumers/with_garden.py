"""Checks the model_garden layout against Model Garden's own parsers and evaluator. test_detectors.py runs it."""

import sys

import numpy as np
import tensorflow as tf
from official.vision.configs import maskrcnn, retinanet
from official.vision.dataloaders import maskrcnn_input, retinanet_input, tf_example_decoder
from official.vision.evaluation.coco_evaluator import COCOEvaluator

import tfinput

folder = sys.argv[1]
SIZE = [256, 384]


def load(**keys):
    keys = {"image_size": SIZE, "shuffle": False, "augment_input_data": False, "batch_size": 4, **keys}
    return tfinput.load(task="detection", layout="model_garden", files=f"{folder}/train", **keys)


def parsed(kind, model, training, **options):
    anchor = model.anchor
    parser = kind.Parser(
        SIZE, model.min_level, model.max_level, anchor.num_scales, anchor.aspect_ratios, anchor.anchor_size,
        dtype="float32", **options,
    )  # fmt: skip
    decode = tf_example_decoder.TfExampleDecoder(include_mask="include_mask" in options).decode
    records = tf.data.TFRecordDataset(sorted(tf.io.gfile.glob(f"{folder}/train-*"))).take(4)
    return next(iter(records.map(decode).map(parser.parse_fn(training)).batch(4)))


def assert_alike(ours, theirs, exact, unused=()):
    """Every label has Garden's shape. Garden rounds a scaled size that we truncate, so pixels may be off by one."""
    for key, their in theirs.items():
        if key in unused:
            continue
        if isinstance(their, dict):
            assert_alike(ours[key], their, their if key in exact else (), unused)
        else:
            assert ours[key].shape == their.shape, (key, ours[key].shape, their.shape)
            if key in exact:
                np.testing.assert_allclose(ours[key], their, atol=1e-2, err_msg=key)


def agreement(ours, theirs):
    """The positives that both have, over those that either has."""
    ours, theirs = (
        np.concatenate([np.ravel(level) for _, level in sorted(each.items())]) for each in (ours, theirs)
    )
    return np.sum((ours == theirs) & (ours > 0)) / np.sum((ours > 0) | (theirs > 0))


def check_mask_rcnn():
    input_fn = load(use_instance_mask=True)
    images, ours = next(iter(input_fn("train")))
    their_images, theirs = parsed(maskrcnn_input, maskrcnn.MaskRCNN(), True, include_mask=True)
    assert images.shape == their_images.shape
    assert_alike(ours, theirs, ["anchor_boxes", "gt_classes"], unused=["gt_outer_boxes"])
    np.testing.assert_allclose(ours["image_info"], theirs["image_info"], atol=0.01)
    np.testing.assert_allclose(ours["gt_boxes"], theirs["gt_boxes"], atol=1)
    assert np.abs(ours["gt_masks"] - theirs["gt_masks"]).mean() < 1e-3

    _, ours = next(iter(input_fn("eval")))
    _, theirs = parsed(maskrcnn_input, maskrcnn.MaskRCNN(), False, include_mask=True)
    assert_alike(ours, theirs, ["anchor_boxes", "groundtruths"])


def check_retinanet():
    _, ours = next(iter(load(anchor_targets="single_stage")("train")))
    _, theirs = parsed(retinanet_input, retinanet.RetinaNet(), True)
    assert_alike(ours, theirs, ["anchor_boxes", "cls_weights"])
    assert agreement(ours["cls_targets"], theirs["cls_targets"]) > 0.9
    assert agreement({"": ours["box_weights"]}, {"": theirs["box_weights"]}) > 0.9
    for level, classes in theirs["cls_targets"].items():
        both = np.repeat((classes > 0) & (ours["cls_targets"][level] > 0), 4, axis=-1)
        np.testing.assert_allclose(
            ours["box_targets"][level][both], theirs["box_targets"][level][both], atol=0.05
        )


def check_padding_leaves_the_score_alone():
    """22 images in batches of 4, and a model that finds every object. A repeated image would be a false positive."""
    batches = [labels for _, labels in load(anchor_targets="none")("eval")]
    for annotations in (f"{folder}/annotations.json", None):
        evaluator = COCOEvaluator(annotations, include_mask=False)
        for labels in batches:
            truth, info = labels["groundtruths"], labels["image_info"]
            found = {
                "detection_boxes": truth["boxes"] * tf.tile(info[:, 2:3], [1, 1, 2]),
                "detection_classes": truth["classes"],
                "detection_scores": tf.ones_like(truth["areas"]),
            }
            kept = {key: truth[key] for key in ("source_id", "num_detections")}
            evaluator.update_state(truth, found | kept | {"image_info": info})
        assert evaluator.result()["AP"] == 1


check_mask_rcnn()
check_retinanet()
check_padding_leaves_the_score_alone()
print("All agree.")

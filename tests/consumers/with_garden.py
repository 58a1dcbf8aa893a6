"""Checks the model_garden layout against Model Garden's own parsers, evaluator and tasks.

test_detectors.py runs it, as `with_garden.py FOLDER CONFIG...`. One process does it all, as Garden is slow to import.
"""

import contextlib
import io
import re
import sys
from unittest import mock

import numpy as np
import tensorflow as tf
from official.vision.configs import maskrcnn, retinanet
from official.vision.dataloaders import maskrcnn_input, retinanet_input, tf_example_decoder
from official.vision.evaluation.coco_evaluator import COCOEvaluator

import tfinput
from scripts import train_garden

folder, *configs = sys.argv[1:]
SIZE = [256, 384]


def load(**keys):
    keys = {"image_size": SIZE, "shuffle": False, "augment_input_data": False, "batch_size": 4, **keys}
    return tfinput.load(
        task="detection", layout="model_garden", files=f"{folder}/train", allow_overlap=True, **keys
    )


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


def perfect_detections(truth, image_info):
    """What a model that finds every object gives, in the pixels of its input."""
    return {
        "detection_boxes": truth["boxes"] * tf.tile(image_info[:, 2:3], [1, 1, 2]),
        "detection_classes": truth["classes"],
        "detection_scores": tf.ones_like(truth["areas"]),
        "num_detections": truth["num_detections"],
    }


def check_padding_leaves_the_score_alone():
    """22 images in batches of 4, and a model that finds every object. A repeated image would be a false positive."""
    batches = [labels for _, labels in load(anchor_targets="none")("eval")]
    for annotations in (f"{folder}/annotations.json", None):
        evaluator = COCOEvaluator(annotations, include_mask=False)
        for labels in batches:
            truth, info = labels["groundtruths"], labels["image_info"]
            places = {"source_id": truth["source_id"], "image_info": info}
            evaluator.update_state(truth, perfect_detections(truth, info) | places)
        assert evaluator.result()["AP"] == 1


def check_the_training_script(config):
    """Its loss falls. It scores 1 if perfect detections replace the model's on their way to the evaluator."""
    update_state = COCOEvaluator.update_state

    def update_with_perfect_detections(evaluator, truth, outputs):
        found = {key: outputs[key] for key in ("source_id", "image_info")}
        if "detection_masks" in outputs:
            found["detection_masks"] = tf.ones([*truth["classes"].shape, 2, 2])
        update_state(evaluator, truth, found | perfect_detections(truth, outputs["image_info"]))

    sys.argv[1:] = [config, f"{folder}/annotations.json", "--small", "--steps", "8"]
    with (
        mock.patch.object(COCOEvaluator, "update_state", update_with_perfect_detections),
        contextlib.redirect_stdout(io.StringIO()) as printed,
    ):
        train_garden.main()
    first, last = map(float, re.findall(r"^step \d+: loss (\S+)", printed.getvalue(), re.MULTILINE))
    assert last < first and printed.getvalue().splitlines()[-1] == "AP 1.0000", printed.getvalue()


check_mask_rcnn()
check_retinanet()
check_padding_leaves_the_score_alone()
for config in configs:
    check_the_training_script(config)
print("All agree.")

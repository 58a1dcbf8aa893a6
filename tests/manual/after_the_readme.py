"""Runs the README's program beside KerasHub, and checks its results. test_readme.py prepares the working folder."""

import contextlib
import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from scripts.train_keras_hub import export

PROGRAM = Path(sys.argv[1]).read_text(encoding="utf-8")
variables = {"__name__": "readme"}
exec(PROGRAM, variables)
model, input_fn = variables["model"], variables["input_fn"]


def check_the_validation_loss():
    """Batches that the model's own step finishes give the same loss as those finished outside it."""
    losses = []
    on_device = tfinput.load("detector.yaml", finish_on="device", batch_size=11)  # Two whole batches.
    for batch in on_device("eval"):
        features, labels = on_device.finish(*batch)
        y = {key: labels[key] for key in ("boxes", "labels")}
        losses.append(
            model.compute_loss(features["images"], y, model(features["images"], training=False), None)
        )
    evaluated = model.evaluate(on_device.for_keras("eval", model=model), verbose=0, return_dict=True)
    assert evaluated["loss"] == pytest.approx(np.mean(losses), rel=1e-3)


def check_the_score():
    """The lines that score and name the detections run again, with a model that finds what the COCO form has."""
    annotations = json.loads(Path("val/annotations.json").read_text())["annotations"]

    def detect(features):
        rows = len(features["source_ids"])
        boxes, labels = np.zeros((rows, 8, 4)), np.full((rows, 8), -1)
        for row, image_id in enumerate(features["source_ids"].numpy()):
            height, width, _, source_height, source_width = features["image_info"][row].numpy()
            scales = [width / source_width, height / source_height] * 2
            for slot, each in enumerate(each for each in annotations if each["image_id"] == image_id):
                x, y, wide, high = np.multiply(each["bbox"], scales)
                boxes[row, slot], labels[row, slot] = (y, x, y + high, x + wide), each["category_id"]
        return features | {"boxes": boxes, "labels": labels, "confidence": np.ones(labels.shape)}

    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(PROGRAM[PROGRAM.index("scores = ") :], variables | {"detect": detect})
    assert printed.getvalue().startswith("AP 1.00, AP50 1.00 {'disc': "), printed.getvalue()


def check_the_saved_model():
    """It finds what the model itself finds. Three steps teach a model to find nothing, so its head is redrawn."""
    head = model.classification_head.prediction_layer
    kernel = np.random.default_rng(0).normal(0, 0.05, head.kernel.shape)
    head.set_weights([kernel, np.zeros(head.bias.shape)])
    features = variables["features"]
    [found] = input_fn.postprocess(features, variables["detect"](features))

    export(model, input_fn, "exported")
    saved = tf.saved_model.load("exported")
    outputs = saved.detect(tf.io.read_file("new.png"))
    np.testing.assert_array_equal(outputs["image_info"], features["image_info"])
    [served] = input_fn.postprocess(outputs, outputs)
    assert len(found["boxes"]) >= 3
    np.testing.assert_allclose(served["boxes"][:3], found["boxes"][:3], atol=0.1)
    np.testing.assert_array_equal(served["labels"][:3], found["labels"][:3])


check_the_validation_loss()
check_the_score()
check_the_saved_model()
print("All agree.")

"""One process of test_strategies.py. Devices and clusters must be set up before TensorFlow starts."""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from tests.consumers.test_keras import KEYS, Scaled, check_exact_scores, doubling_model, new_model
from tests.detection import shapes, test_partners
from tests.pipeline import numbered


def custom_loop(strategy, files):
    """Returns the global batches that the replicas saw, gathered across all of them."""
    input_fn = numbered.load(files, task=Scaled, finish_on="device")

    @tf.function
    def step(batch):
        features, _ = strategy.run(input_fn.finish, batch)
        return {key: strategy.gather(value, axis=0) for key, value in features.items()}

    training = iter(input_fn.distribute(strategy, "train", start_step=2))
    evaluation = [step(batch) for batch in input_fn.distribute(strategy, "eval")]
    return {
        "train": [tf.round(10 * step(next(training))["number"][:, 0]).numpy().tolist() for _ in range(4)],
        "eval": [
            n
            for each in evaluation
            for n in tf.round(10 * each["number"][:, 0])[each["valid"] > 0].numpy().tolist()
        ],
    }


def keras_fit(strategy, files):
    with strategy.scope():
        model = new_model()
    dataset = numbered.load(files, task=Scaled, finish_on="device").for_keras(**KEYS, model=model)
    model.fit(dataset, steps_per_epoch=6, verbose=0)
    return model.get_weights()[0].tolist()


def check_keras_scores(strategy, files):
    """At 8, one replica has no real row in the last batch. At 11, the first batch is cut unevenly."""
    for finish_on, size, tells_model in [("host", 8, False), ("host", 11, True), ("device", 8, True)]:
        with strategy.scope():
            model = doubling_model()
        input_fn = numbered.load(files, task=Scaled, finish_on=finish_on, batch_size=size)
        check_exact_scores(input_fn, model, tells_model=tells_model)


def check_partners_through_a_ramp(strategy, folder):
    """Each replica has a part of a group, and the end of the epoch cuts through the last."""
    keys = {**test_partners.WHOLE_MOSAICS, "batch_size": {0: 4, 1: 12}, "num_epochs": 1}
    files = test_partners.numbered(folder, 13)
    with strategy.scope():
        model = tf.keras.Sequential([tf.keras.Input((32, 32, 3)), tf.keras.layers.Activation("linear")])
    on_device = shapes.load(files, **keys, finish_on="device").for_keras(
        "train", "images", "images", model=model
    )
    expected = [features["images"][features["valid"] > 0] for features, _ in shapes.load(files, **keys)()]
    # Keras cuts the batches for `predict` as it does for `fit`.
    np.testing.assert_allclose(model.predict(on_device, verbose=0), np.concatenate(expected), atol=1e-4)


if __name__ == "__main__":
    if "TF_CONFIG" in os.environ:
        print(json.dumps(custom_loop(tf.distribute.MultiWorkerMirroredStrategy(), sys.argv[1])))
    else:
        [cpu] = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
        mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        check_keras_scores(mirrored, sys.argv[1])
        with tempfile.TemporaryDirectory() as folder:
            check_partners_through_a_ramp(mirrored, Path(folder))
        print(json.dumps({**custom_loop(mirrored, sys.argv[1]), "kernel": keras_fit(mirrored, sys.argv[1])}))

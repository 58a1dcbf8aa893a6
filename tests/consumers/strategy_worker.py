"""One process of test_strategies.py. Devices and clusters must be set up before TensorFlow starts."""

import json
import os
import sys

import tensorflow as tf

from tests.consumers.test_keras import KEYS, Scaled, new_model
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


if __name__ == "__main__":
    if "TF_CONFIG" in os.environ:
        print(json.dumps(custom_loop(tf.distribute.MultiWorkerMirroredStrategy(), sys.argv[1])))
    else:
        [cpu] = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
        mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        print(json.dumps({**custom_loop(mirrored, sys.argv[1]), "kernel": keras_fit(mirrored, sys.argv[1])}))

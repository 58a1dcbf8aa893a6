"""Trains with tfinput.Resume. As a script, of FILES FOLDER POLICY, it kills itself in its eighth step."""

import os
import signal
import sys

import tensorflow as tf

import tfinput

keras = tf.keras
STEPS = 12


def parse(record, mode, seed):
    number = tf.strings.to_number(record)
    # The largest targets make float16 gradients overflow at first, so that some steps are skipped.
    return {"x": [number / 10, tf.random.stateless_uniform([], seed)]}, {"y": number**2}


def new_model(policy="float32", **options):
    keras.utils.set_random_seed(0)
    keras.mixed_precision.set_global_policy(policy)
    try:
        layers = [keras.Input((2,)), keras.layers.Dense(8), keras.layers.BatchNormalization()]
        # Keras 2 draws dropout from TensorFlow's own state, which no variable holds.
        dropout = [keras.layers.Dropout(0.3)] if hasattr(keras, "ops") else []
        model = keras.Sequential([*layers, *dropout, keras.layers.Dense(1, dtype="float32")])
        model.compile(keras.optimizers.Adam(0.1), "mse", **options)
    finally:
        keras.mixed_precision.set_global_policy("float32")
    return model


def batches(files, start_step=0, **keys):
    input_fn = tfinput.load(
        task=lambda *args: tuple(map(_stacked, parse(*args))), files=files, batch_size=4, **keys
    )
    return input_fn.for_keras("train", "x", "y", start_step=start_step)


def _stacked(tensors):
    return {key: tf.convert_to_tensor(value) for key, value in tensors.items()}


def train(files, folder, policy, *callbacks):
    model = new_model(policy)
    resume = tfinput.Resume(folder, model, every=3)
    start = resume.step
    model.fit(batches(files, start), steps_per_epoch=STEPS - start, callbacks=[resume, *callbacks], verbose=0)
    return start, model


if __name__ == "__main__":
    files, folder, policy = sys.argv[1:]

    def kill(batch, logs):
        if batch == 7:
            os.kill(os.getpid(), signal.SIGKILL)

    train(files, folder, policy, keras.callbacks.LambdaCallback(on_train_batch_end=kill))

"""Trains one small text encoder with a classifying head for each task of a mixture of `task: pairs`.

python scripts/train_mixture.py configs/mixture.yaml
"""

import argparse
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

import tfinput

INPUTS = ["token_ids", "segment_ids", "input_mask"]
WIDTH = 64


class Encoder(keras.layers.Layer):
    """Returns [B, 2 * WIDTH]: the mean embedding of each row's first text, and how the second's differs."""

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__(name="encoder")
        self.embedding = keras.layers.Embedding(vocabulary_size, WIDTH)

    def call(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        texts = tf.one_hot(inputs["segment_ids"], 2) * inputs["input_mask"]
        sums = tf.matmul(texts, self.embedding(inputs["token_ids"]), transpose_a=True)
        means = sums / tf.maximum(tf.reduce_sum(texts, axis=1), 1.0)[..., None]
        return tf.concat([means[:, 0], tf.abs(means[:, 0] - means[:, 1])], axis=1)


def build_model(mixture: Any) -> keras.Model:
    """Returns a model whose outputs are named as the mixture's labels are: `<head>.label_ids`."""
    features, _ = mixture.element_spec
    inputs = {
        name: keras.Input(features[name].shape[1:], dtype=features[name].dtype.name, name=name)
        for name in INPUTS
    }
    configs = {share.head: mixture.tasks[share.task].config for share in mixture.shares()}
    with open(configs[mixture.heads[0]].vocab_path, "rb") as vocabulary:
        encoded = Encoder(sum(1 for _ in vocabulary))(inputs)
    outputs = {}
    for head, config in configs.items():
        classes = max(config.label_map.values()) + 1 if config.label_map else 2
        outputs[f"{head}.label_ids"] = keras.layers.Dense(classes, name=head)(encoded)
    model = keras.Model(inputs, outputs)
    losses = {name: keras.losses.SparseCategoricalCrossentropy(from_logits=True) for name in outputs}
    metrics = {name: [keras.metrics.SparseCategoricalAccuracy("accuracy")] for name in outputs}
    model.compile(keras.optimizers.Adam(0.02), losses, weighted_metrics=metrics)
    return model


def held_out_losses(model: keras.Model, batches: Mapping[str, tf.data.Dataset]) -> dict[str, float]:
    """Returns each task's loss on its own evaluation, in which the other heads weigh nothing."""
    return {task: model.evaluate(own, verbose=0, return_dict=True)["loss"] for task, own in batches.items()}


def main(argv: list[str] | None = None) -> dict[str, tuple[float, float]]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config")
    parser.add_argument("--epochs", type=int, default=10, help="passes over the main task's data")
    args = parser.parse_args(argv)

    keras.utils.set_random_seed(0)
    mixture = tfinput.load(args.config)
    model = build_model(mixture)
    held_out = {task: mixture.evaluating(task).for_keras("eval", inputs=INPUTS) for task in mixture.tasks}
    before = held_out_losses(model, held_out)
    model.fit(
        mixture.for_keras("train", inputs=INPUTS),
        steps_per_epoch=mixture.steps("train"),
        epochs=args.epochs,
        validation_data=mixture.evaluating(None).for_keras("eval", inputs=INPUTS),
        shuffle=False,
        verbose=2,
    )
    after = held_out_losses(model, held_out)
    for task in mixture.tasks:
        print(f"{task}: held-out loss {before[task]:.3f} -> {after[task]:.3f}")
    return {task: (before[task], after[task]) for task in mixture.tasks}


if __name__ == "__main__":
    main()

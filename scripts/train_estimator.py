"""Trains, evaluates and runs a small region-proposal network with tf.estimator, on TensorFlow 2.15.

    tfinput demo
    python scripts/train_estimator.py tfinput-demo/config.yaml --model-dir rpn

Run it again with more --steps, and both the model and the data continue where they stopped.
"""

import functools
import sys
from pathlib import Path
from typing import Annotated, Any

import rpn
import tensorflow as tf
import typer

import tfinput

PROPOSALS = 20


def model_fn(input_fn: tfinput.InputFn, features: dict, labels: dict | None, mode: str) -> Any:
    features, labels = input_fn.finish(features, labels)
    anchors = input_fn.anchors
    model = rpn.build(anchors)
    outputs = model(features["images"])
    if mode == tf.estimator.ModeKeys.PREDICT:
        passed_on = {key: features[key] for key in ("source_ids", "image_info", "valid")}
        return tf.estimator.EstimatorSpec(
            mode, {**passed_on, "boxes": rpn.proposals(outputs, anchors, PROPOSALS)}
        )

    per_image = sum(
        loss(labels[name], outputs[name]) for name, loss in rpn.losses(model.output_names).items()
    )[:, 0, 0]
    loss = tf.reduce_mean(per_image)
    if mode == tf.estimator.ModeKeys.EVAL:
        metrics = {"exact_loss": tf.compat.v1.metrics.mean(per_image, weights=features["valid"])}
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)
    optimizer = tf.compat.v1.train.AdamOptimizer(2e-3)
    train_op = optimizer.minimize(loss, tf.compat.v1.train.get_global_step(), model.trainable_variables)
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def main(
    config: Path,
    model_dir: Annotated[Path, typer.Option(help="The folder of the checkpoints.")],
    steps: Annotated[int, typer.Option(help="The step to train up to.")] = 300,
    batch_size: int = 4,
) -> None:
    if not hasattr(tf, "estimator"):
        sys.exit(f"tf.estimator ended with TensorFlow 2.15, and this is {tf.__version__}.")
    input_fn = tfinput.load(
        config, anchor_targets="dense", group_by_orientation=False, use_instance_mask=False, eval_targets=True
    )
    estimator = tf.estimator.Estimator(
        lambda features, labels, mode, params: model_fn(input_fn, features, labels, mode),
        model_dir,
        params={"batch_size": batch_size},
    )
    start_step = tfinput.checkpoint_step(estimator)
    print(f"Starting at step {start_step}")
    estimator.train(functools.partial(input_fn, start_step=start_step), max_steps=steps)
    metrics = estimator.evaluate(input_fn)
    print(f"Step {metrics['global_step']}: validation loss {metrics['exact_loss']:.4f}")
    print(f"Proposals for {sum(int(row['valid']) for row in estimator.predict(input_fn))} images")


if __name__ == "__main__":
    typer.run(main)

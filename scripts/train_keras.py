"""Trains a small region-proposal network with Keras, and reports how many objects its proposals find.

    tfinput demo
    python scripts/train_keras.py tfinput-demo/config.yaml --checkpoint rpn.weights.h5

Run it again with more --steps, and both the model and the data continue where they stopped.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import rpn
import tensorflow as tf
import typer

import tfinput

PROPOSALS = 20
STEPS_A_REPORT = 50


def recall(model: tf.keras.Model, input_fn: tfinput.InputFn) -> float:
    """Returns the share of the evaluation objects that some proposal covers at IoU 0.5."""
    found = []
    for batch in input_fn("eval"):
        features, labels = input_fn.finish(*batch)
        boxes = rpn.proposals(
            model.predict_on_batch(features["images"]), input_fn.anchors, PROPOSALS
        ).numpy()[:, None]
        truth = labels["gt_boxes"].numpy()[:, :, None]
        sides = np.minimum(boxes[..., 2:], truth[..., 2:]) - np.maximum(boxes[..., :2], truth[..., :2])
        shared = np.maximum(sides, 0).prod(axis=-1)
        both = sum((each[..., 2:] - each[..., :2]).prod(axis=-1) for each in (boxes, truth))
        real = (labels["gt_classes"][..., 0] >= 0) & (features["valid"][:, None] > 0)
        found += (shared >= 0.5 * (both - shared)).any(axis=-1)[real.numpy()].tolist()
    return float(np.mean(found))


def main(
    config: Path,
    steps: Annotated[int, typer.Option(help="The step to train up to.")] = 300,
    checkpoint: Annotated[
        Path | None, typer.Option(help="A .weights.h5 file to continue from and save.")
    ] = None,
) -> None:
    tf.keras.utils.set_random_seed(0)
    input_fn = tfinput.load(
        config, anchor_targets="dense", group_by_orientation=False, use_instance_mask=False, eval_targets=True
    )
    model = rpn.build(input_fn.anchors)
    model.compile(tf.keras.optimizers.Adam(2e-3), rpn.losses(model.output_names))
    model.optimizer.build(model.trainable_variables)
    if checkpoint and checkpoint.exists():
        model.load_weights(checkpoint)

    start_step = tfinput.checkpoint_step(model)
    print(f"Starting at step {start_step}, with recall {recall(model, input_fn):.2f}")
    keys = {"inputs": "images", "outputs": model.output_names, "model": model}
    if steps > start_step:
        per_epoch = min(STEPS_A_REPORT, steps - start_step)
        model.fit(
            input_fn.for_keras("train", start_step=start_step, **keys),
            epochs=(steps - start_step) // per_epoch,
            steps_per_epoch=per_epoch,
            verbose=0,
            callbacks=[
                tf.keras.callbacks.LambdaCallback(
                    on_epoch_end=lambda _, logs: print(
                        f"Step {tfinput.checkpoint_step(model)}: loss {logs['loss']:.4f}"
                    )
                )
            ],
        )
    if checkpoint:
        model.save_weights(checkpoint)
    validation = model.evaluate(input_fn.for_keras("eval", **keys), verbose=0, return_dict=True)
    print(f"Validation loss {validation['loss']:.4f}")
    print(f"Recall of {PROPOSALS} proposals at IoU 0.5: {recall(model, input_fn):.2f}")


if __name__ == "__main__":
    typer.run(main)

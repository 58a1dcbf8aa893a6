"""Trains and scores Model Garden's Mask R-CNN or RetinaNet on a config with layout: model_garden.

It needs tf-models-official. anchor_targets: single_stage picks RetinaNet.

    python scripts/train_garden.py configs/garden_mask_rcnn.yaml instances_val2017.json --steps 1000
"""

import argparse
from typing import Any

import tensorflow as tf
import tf_keras
from official.vision.configs import maskrcnn, retinanet
from official.vision.tasks import MaskRCNNTask, RetinaNetTask

import tfinput


def build_task(input_fn: Any, annotations: str, small: bool) -> Any:
    """Returns the task with its defaults, which the layout's anchors match."""
    config = input_fn.config
    if config.anchor_targets == "single_stage":
        kind, settings = RetinaNetTask, retinanet.RetinaNetTask(annotation_file=annotations)
    else:
        kind, settings = MaskRCNNTask, maskrcnn.MaskRCNNTask(annotation_file=annotations)
        settings.model.include_mask = config.use_instance_mask
    settings.model.num_classes = input_fn.num_classes
    settings.model.input_size = [*config.padded_size, 3]
    if small:
        settings.model.override(SMALL | SMALL_HEADS[kind])
    return kind(settings)


SMALL = {
    "backbone": {"resnet": {"model_id": 10, "depth_multiplier": 0.25}},
    "decoder": {"fpn": {"num_filters": 16}},
    "norm_activation": {"use_sync_bn": False},
}
SMALL_HEADS = {
    RetinaNetTask: {"head": {"num_convs": 1, "num_filters": 16}},
    MaskRCNNTask: {
        "rpn_head": {"num_filters": 16},
        "roi_sampler": {"num_sampled_rois": 32},
        "detection_head": {"num_convs": 0, "fc_dims": 32},
        "mask_head": {"num_convs": 0, "num_filters": 16},
        "mask_sampler": {"num_sampled_masks": 8},
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config")
    parser.add_argument("annotations", help="the COCO file of the eval records")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--small", action="store_true", help="a tiny network, for a trial on a CPU")
    arguments = parser.parse_args()

    input_fn = tfinput.load(arguments.config)
    task = build_task(input_fn, arguments.annotations, arguments.small)
    model, optimizer = task.build_model(), tf_keras.optimizers.legacy.Adam(1e-3)
    task.build_metrics(training=False)

    # finish does nothing with finish_on: host.
    train = tf.function(lambda batch: task.train_step(input_fn.finish(*batch), model, optimizer))
    validate = tf.function(
        lambda batch: task.validation_step(input_fn.finish(*batch), model), reduce_retracing=True
    )

    for step, batch in enumerate(input_fn("train").take(arguments.steps), 1):
        loss = train(batch)["loss"]
        if step % 10 == 0 or step in (1, arguments.steps):
            print(f"step {step}: loss {loss:.4f}")
    state = None
    for batch in input_fn("eval"):
        state = task.aggregate_logs(state, validate(batch))
    print(f"AP {task.reduce_aggregated_logs(state)['AP']:.4f}")


if __name__ == "__main__":
    main()

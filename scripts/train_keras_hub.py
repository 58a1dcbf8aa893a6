"""Trains KerasHub's RetinaNet from scratch, scores it, exports it, and finds the objects in a new photo.

It needs keras-hub. The network is small enough to learn the shapes of `tfinput demo` on a CPU:

    python scripts/train_keras_hub.py tfinput-demo/retinanet.yaml tfinput-demo/new.png
"""

import argparse
from pathlib import Path
from typing import Any

import keras
import keras_hub
import numpy as np
import tensorflow as tf

import tfinput


def build_model(num_classes: int, size: tuple[int, int], steps: int) -> keras.Model:
    encoder = keras_hub.models.ResNetBackbone(
        input_conv_filters=[64],
        input_conv_kernel_sizes=[3],
        stackwise_num_filters=[64, 64, 64],
        stackwise_num_blocks=[1, 1, 1],
        stackwise_num_strides=[1, 2, 2],
        block_type="basic_block",
    )
    backbone = keras_hub.models.RetinaNetBackbone(
        encoder, min_level=3, max_level=4, use_p5=False, image_shape=(*size, 3)
    )
    model = keras_hub.models.RetinaNetObjectDetector(
        backbone,
        num_classes,
        bounding_box_format="yxyx",
        preprocessor=None,
        anchor_generator=keras_hub.layers.AnchorGenerator("yxyx", 3, 4, 3, [1.0], anchor_size=2.5),
        pre_logits_num_conv_layers=0,
    )
    # Start with boxes on their anchors and every class unlikely, as RetinaNet does. KerasHub 0.32 swaps the two.
    for head, bias in ((model.box_head, 0.0), (model.classification_head, -4.6)):
        layer = head.prediction_layer
        layer.set_weights([np.zeros(layer.kernel.shape), np.full(layer.bias.shape, bias)])
    model.compile(
        keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(3e-4, steps), global_clipnorm=10),
        box_loss=keras.losses.MeanAbsoluteError(reduction="sum"),
    )
    return model


def detect(model: keras.Model, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Returns the boxes that are left after suppression, beside the features that say where they are."""
    images = features["images"]
    places = {key: value for key, value in features.items() if key != "images"}
    return places | model.decode_predictions(model(images, training=False), images)


def export(model: keras.Model, input_fn: Any, folder: Path) -> None:
    """Writes a SavedModel from the bytes of a photo to detections. It runs without tfinput or Keras.

    It takes one photo at a time, because KerasHub's suppression needs a fixed batch size.
    """
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(
        "detect",
        lambda photo: detect(model, input_fn.preprocess(photo)),
        [tf.TensorSpec([], tf.string, "photo")],
    )
    archive.write_out(str(folder), verbose=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config", help="a config with layout: keras_hub")
    parser.add_argument("photo")
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--output", type=Path, default=Path("retinanet"), help="the SavedModel's folder")
    arguments = parser.parse_args()

    keras.utils.set_random_seed(0)
    input_fn = tfinput.load(arguments.config)
    model = build_model(input_fn.num_classes, input_fn.config.image_size, arguments.steps)
    # model= matters only with finish_on: device.
    train, validation = (input_fn.for_keras(mode, model=model) for mode in ("train", "eval"))
    model.fit(train, steps_per_epoch=arguments.steps, validation_data=validation, shuffle=False, verbose=2)

    predict = tf.function(lambda batch: detect(model, input_fn.finish(batch)[0]))
    predictions = map(predict, input_fn("predict"))
    scores = tfinput.evaluate_coco(predictions, input_fn)
    print(f"AP {scores['AP']:.3f}, AP50 {scores['AP50']:.3f}")

    export(model, input_fn, arguments.output)
    served = tf.saved_model.load(str(arguments.output))
    outputs = served.detect(Path(arguments.photo).read_bytes())
    [found] = input_fn.postprocess(outputs, outputs)
    for box, label, score in zip(found["boxes"], found["labels"], found["scores"], strict=True):
        print(f"{input_fn.class_names[label]} {score:.2f} at {box.round().astype(int).tolist()}")


if __name__ == "__main__":
    main()

"""Trains KerasHub's DeepLabV3 from scratch, scores it, exports it, and labels a new photo.

It needs keras-hub. The network is small enough to learn the shapes of `tfinput demo` on a CPU:

    python scripts/train_deeplab.py tfinput-demo/segments tfinput-demo/new.png
"""

import argparse
from pathlib import Path
from typing import Any

import keras
import keras_hub
import numpy as np
import tensorflow as tf

import tfinput


def build_model(num_classes: int, size: int, steps: int) -> keras.Model:
    encoder = keras_hub.models.ResNetBackbone(
        input_conv_filters=[64],
        input_conv_kernel_sizes=[3],
        stackwise_num_filters=[64, 64],
        stackwise_num_blocks=[1, 1],
        stackwise_num_strides=[1, 2],
        block_type="basic_block",
    )
    backbone = keras_hub.models.DeepLabV3Backbone(
        encoder,
        spatial_pyramid_pooling_key="P3",
        low_level_feature_key="P2",
        upsampling_size=2,
        dilation_rates=[2],
        projection_filters=16,
        image_shape=(size, size, 3),
    )
    model = keras_hub.models.DeepLabV3ImageSegmenter(backbone, num_classes, preprocessor=None)
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(3e-3, steps)))
    return model


def export(model: keras.Model, input_fn: Any, folder: Path) -> None:
    """Writes a SavedModel from the bytes of photos to logits. It runs without tfinput or Keras."""

    def segment(photos: tf.Tensor) -> dict[str, tf.Tensor]:
        features = input_fn.preprocess(photos)
        return {"logits": model(features["images"], training=False), "image_info": features["image_info"]}

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("segment", segment, [tf.TensorSpec([None], tf.string, "photos")])
    archive.write_out(str(folder), verbose=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", help="images and label images, with the splits train and val")
    parser.add_argument("photo")
    parser.add_argument("--size", type=int, default=96, help="a multiple of 8")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--output", type=Path, default=Path("deeplab"), help="the SavedModel's folder")
    arguments = parser.parse_args()

    keras.utils.set_random_seed(0)
    # KerasHub's default loss takes one-hot labels.
    input_fn = tfinput.load(
        task="segmentation", files=arguments.folder, image_size=arguments.size, batch_size=4, one_hot=True
    )
    model = build_model(input_fn.num_classes, arguments.size, arguments.steps)
    model.fit(input_fn.for_keras(), steps_per_epoch=arguments.steps, shuffle=False, verbose=2)

    predictions = (
        batch | {"logits": model.predict_on_batch(batch["images"])} for batch in input_fn("predict")
    )
    scores = tfinput.evaluate_segmentation(predictions, input_fn)
    print(f"mIoU {scores['mIoU']:.3f}, pixel accuracy {scores['pixel_accuracy']:.3f}")

    export(model, input_fn, arguments.output)
    served = tf.saved_model.load(str(arguments.output))
    outputs = served.segment([Path(arguments.photo).read_bytes()])
    [labels] = input_fn.postprocess(outputs, outputs)
    for label, pixels in zip(*np.unique(labels, return_counts=True), strict=True):
        print(f"{input_fn.class_names[label]}: {pixels / labels.size:.1%} of {labels.shape}")


if __name__ == "__main__":
    main()

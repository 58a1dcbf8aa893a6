"""Fine-tunes a pretrained ResNet on a folder of classes through KerasHub, and continues where a run stopped.

    python scripts/finetune_classifier.py photos --run runs/photos

The folder has train/ and val/, or else pass --holdout. It needs keras-hub and safetensors.
"""

import argparse
import os

import huggingface_hub
import keras
import keras_hub

import tfinput


def build_model(folder: str, num_classes: int, steps: int, learning_rate: float) -> keras.Model:
    # KerasHub's preprocessor would scale the images a second time.
    backbone = keras_hub.models.Backbone.from_preset(folder)
    model = keras_hub.models.ResNetImageClassifier(backbone, num_classes, preprocessor=None)
    # So few steps cannot settle new statistics.
    for layer in backbone.layers:
        layer.trainable = not isinstance(layer, keras.layers.BatchNormalization)
    model.compile(
        optimizer=keras.optimizers.AdamW(keras.optimizers.schedules.CosineDecay(learning_rate, steps)),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=[keras.metrics.SparseCategoricalAccuracy("accuracy")],
        jit_compile=False,
    )
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos")
    parser.add_argument("--run", required=True, help="the folder that keeps the run")
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a name or a folder")
    parser.add_argument("--holdout", type=float, help="the share of the photos to evaluate on")
    parser.add_argument("--image-size", type=int, default=160)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--stop-after", type=int, help="leave after this epoch, as an interrupted run would")
    parser.add_argument("--learning-rate", type=float, default=3e-4)
    args = parser.parse_args()

    folder = args.model
    if not os.path.isdir(folder):
        folder = huggingface_hub.snapshot_download(folder, allow_patterns=["*.json", "model.safetensors"])
    input_fn = tfinput.load(
        task="classification",
        files=args.photos,
        holdout=args.holdout,
        image_size=args.image_size,
        crop_area=[0.5, 1],
        batch_size=16,
    )
    keras.utils.set_random_seed(0)
    steps, held_out = input_fn.steps("train"), input_fn.for_keras("eval")
    model = build_model(folder, input_fn.num_classes, args.epochs * steps, args.learning_rate)
    resume = tfinput.Resume(args.run, model, every=steps)
    print(f"Starting at step {resume.step} of {args.epochs * steps}.", flush=True)
    model.fit(
        input_fn.for_keras("train", start_step=resume.step),
        steps_per_epoch=steps,
        initial_epoch=resume.step // steps,
        epochs=args.stop_after or args.epochs,
        validation_data=held_out,
        callbacks=[resume],
        shuffle=False,
        verbose=2,
    )
    scores = model.evaluate(held_out, return_dict=True, verbose=0)
    print(f"At step {resume.step}: held-out loss {scores['loss']:.6f}, accuracy {scores['accuracy']:.4f}")


if __name__ == "__main__":
    main()

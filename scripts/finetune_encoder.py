"""Fine-tunes a pretrained BERT encoder on MRPC through KerasHub, and continues where an earlier run stopped.

    python scripts/finetune_encoder.py data/mrpc/train.tsv data/mrpc/dev.tsv --run runs/mrpc

It needs keras-hub and safetensors.
"""

import argparse
import os

import huggingface_hub
import keras
import keras_hub

import tfinput

COLUMNS = {"Quality": "label", "#1 String": "text_a", "#2 String": "text_b"}


def build_model(folder: str, steps: int, learning_rate: float) -> keras.Model:
    backbone = keras_hub.models.Backbone.from_preset(folder)
    model = keras_hub.models.BertTextClassifier(backbone, num_classes=2, preprocessor=None)
    model.compile(
        optimizer=keras.optimizers.AdamW(keras.optimizers.schedules.CosineDecay(learning_rate, steps)),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=[keras.metrics.SparseCategoricalAccuracy("accuracy")],
        jit_compile=False,
    )
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("train")
    parser.add_argument("eval")
    parser.add_argument("--run", required=True, help="the folder that keeps the run")
    parser.add_argument(
        "--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a name or a folder"
    )
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--stop-after", type=int, help="leave after this epoch, as an interrupted run would")
    parser.add_argument("--learning-rate", type=float, default=1e-4)
    args = parser.parse_args()

    folder = args.model
    if not os.path.isdir(folder):
        folder = huggingface_hub.snapshot_download(folder, allow_patterns=["*.json", "model.safetensors"])
    input_fn = tfinput.load(
        task="pairs",
        files={"train": args.train, "eval": args.eval},
        columns=COLUMNS,
        tokenizer=folder,
        layout="keras_hub",
        max_len=128,
        batch_size=16,
    )
    keras.utils.set_random_seed(0)
    steps, held_out = input_fn.steps("train"), input_fn.for_keras("eval")
    model = build_model(folder, args.epochs * steps, args.learning_rate)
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

"""Trains a small Keras model on a `task: documents` config, and scores it on the eval files.

python scripts/train_documents.py configs/news_classifier.yaml
python scripts/train_documents.py configs/ner_tagger.yaml --train train.conll --eval dev.conll
"""

import argparse
from typing import Any

import keras
import numpy as np

import tfinput

WIDTH = 64


def build_model(input_fn: tfinput.InputFn) -> keras.Model:
    """Returns a model with an encoder for each input and a head for each output."""
    features, labels = input_fn("train").element_spec
    inputs = {name: keras.Input(features[name].shape[1:], name=name) for name in input_fn.input_sizes}
    encoded = [keras.layers.Dense(WIDTH, activation="relu")(tensor) for tensor in inputs.values()]
    outputs, losses = {}, {}
    for name, size in input_fn.output_sizes.items():
        shape = labels[name].shape
        if shape.rank == 3:
            aligned = [each for each in encoded if tuple(each.shape[1:-1]) == (shape[1],)]
            hidden = keras.layers.Conv1D(WIDTH, 3, padding="same", activation="relu")(joined(aligned))
        else:
            hidden = joined([pooled(each) for each in encoded])
        outputs[name] = keras.layers.Dense(size, name=f"{name}_logits")(keras.layers.Dropout(0.3)(hidden))
        loss = (
            keras.losses.SparseCategoricalCrossentropy if shape.rank == 1 else keras.losses.BinaryCrossentropy
        )
        losses[name] = loss(from_logits=True)
    model = keras.Model(inputs, outputs)
    model.compile(keras.optimizers.Adam(0.01), losses)
    return model


def pooled(tensor: Any) -> Any:
    return keras.layers.GlobalMaxPooling1D()(tensor) if len(tensor.shape) == 3 else tensor


def joined(tensors: list[Any]) -> Any:
    return keras.layers.Concatenate()(tensors) if len(tensors) > 1 else tensors[0]


def score(model: keras.Model, input_fn: tfinput.InputFn) -> dict[str, tuple[float, float]]:
    """Returns, for each output, how often the top class is right, and how often the commonest one is."""
    hits = {name: np.zeros(size) for name, size in input_fn.output_sizes.items()}
    right, total = dict.fromkeys(hits, 0.0), dict.fromkeys(hits, 0.0)
    for x, y, weights in input_fn.for_keras("eval", inputs=list(input_fn.input_sizes)).as_numpy_iterator():
        for name, logits in model.predict_on_batch(x).items():
            size = logits.shape[-1]
            truth = np.eye(size)[y[name]] if y[name].ndim == 1 else y[name]
            truth = truth.reshape(-1, size) * weights[name].reshape(-1, 1)
            right[name] += truth[np.arange(len(truth)), logits.argmax(-1).ravel()].sum()
            total[name] += weights[name].sum()
            hits[name] += truth.sum(0)
    return {name: (right[name] / total[name], hits[name].max() / total[name]) for name in hits}


def main(argv: list[str] | None = None) -> dict[str, tuple[float, float]]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config")
    parser.add_argument("--train", help="training files, in place of the config's")
    parser.add_argument("--eval", help="held-out files, in place of the config's")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--save-dictionaries", metavar="FILE", help="write the dictionaries, for serving")
    args = parser.parse_args(argv)
    if bool(args.train) != bool(args.eval):
        parser.error("--train and --eval go together")

    keras.utils.set_random_seed(0)
    overrides = {"files": {"train": args.train, "eval": args.eval}} if args.train else {}
    input_fn = tfinput.load(args.config, **overrides)
    model = build_model(input_fn)
    batches = input_fn.for_keras("train", inputs=list(input_fn.input_sizes))
    model.fit(batches, steps_per_epoch=input_fn.steps("train"), epochs=args.epochs, shuffle=False, verbose=2)
    if args.save_dictionaries:
        input_fn.save_dictionaries(args.save_dictionaries)

    scores = score(model, input_fn)
    for name, (accuracy, majority) in scores.items():
        print(f"{name}: held-out accuracy {accuracy:.3f}, majority class {majority:.3f}")
    return scores


if __name__ == "__main__":
    main()

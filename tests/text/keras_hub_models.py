"""Trains tiny KerasHub models on the text tasks, until they know their rows. It runs in KerasHub's environment."""

import sys
from pathlib import Path

import keras
import keras_hub

import tfinput

T5, BART, BERT, FOLDER = sys.argv[1:]
SIZES = {"num_layers": 1, "num_heads": 2, "hidden_dim": 32, "intermediate_dim": 32, "dropout": 0.0}
ROWS = {"the ferry leaves": "early today", "a baker": "opens late again", "north": "quiet"}


def trained(model, **keys):
    path = Path(FOLDER, "rows.csv")
    path.write_text("text,label\n" + "".join(f"{text},{label}\n" for text, label in ROWS.items()))
    input_fn = tfinput.load(files=path, max_len=8, batch_size=3, **keys)
    keras.utils.set_random_seed(0)
    model = model(input_fn)
    model.compile(
        optimizer=keras.optimizers.Adam(0.004),
        jit_compile=False,
        **{"sampler": "greedy"} if keys["task"] == "seq2seq" else {},
    )
    model.fit(input_fn.for_keras("train"), steps_per_epoch=200, verbose=0, shuffle=False)
    return input_fn, model


models = keras_hub.models
for folder, build in {
    T5: lambda _: models.T5Seq2SeqLM(models.T5Backbone(200, **SIZES), preprocessor=None),
    BART: lambda _: models.BartSeq2SeqLM(models.BartBackbone(200, **SIZES), preprocessor=None),
}.items():
    input_fn, model = trained(
        build, task="seq2seq", tokenizer=folder, columns={"text": "source", "label": "target"}
    )
    for inputs in input_fn.preprocess(ROWS.keys()), input_fn.for_keras("predict"):
        print(input_fn.postprocess(model.generate(inputs, stop_token_ids=None)))

input_fn, model = trained(
    lambda own: models.BertTextClassifier(
        models.BertBackbone(200, **SIZES), own.num_classes, preprocessor=None
    ),
    task="pairs",
    tokenizer=BERT,
    layout="keras_hub",
)
for inputs in input_fn.preprocess(ROWS.keys()), input_fn.for_keras("predict"):
    print(input_fn.postprocess(model.predict(inputs, verbose=0)))

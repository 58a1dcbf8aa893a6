"""Scores texts with pretrained GPT-2 twice: through `task: language_model`, and tokenised one by one without it.

    python scripts/compare_gpt2_loss.py texts.txt

The file has a text a line. It needs keras-hub and safetensors.
"""

import argparse
from pathlib import Path

import huggingface_hub
import keras
import keras_hub
import numpy as np
import tokenizers

import tfinput


def through_tfinput(model: keras.Model, file: Path, folder: str, max_len: int, packing: str) -> float:
    keys = {"tokenizer": folder, "max_len": max_len, "packing": packing, "batch_size": 4}
    input_fn = tfinput.load(task="language_model", files=file, file_format="text", **keys)
    return model.evaluate(input_fn.for_keras("eval"), return_dict=True, verbose=0)["token_loss"]


def by_hand(model: keras.Model, file: Path, folder: str) -> float:
    """Calls the model on each text alone, with no padding."""
    tokenizer, losses = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json"), []
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    for text in filter(str.strip, file.read_text("utf-8").split("\n")):
        ids = np.array([[*tokenizer.encode(text).ids, tokenizer.token_to_id("<|endoftext|>")]], np.int32)
        logits = model({"token_ids": ids[:, :-1], "padding_mask": np.ones_like(ids[:, :-1])})
        losses += list(
            np.asarray(keras.losses.sparse_categorical_crossentropy(ids[:, 1:], logits, from_logits=True))[0]
        )
    return float(np.mean(losses, dtype=np.float64))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("texts", type=Path)
    parser.add_argument("--max-len", type=int, default=64, help="more than the tokens of the longest text")
    args = parser.parse_args()

    patterns = ["config.json", "tokenizer*.json", "model.safetensors"]
    folder = huggingface_hub.snapshot_download("openai-community/gpt2", allow_patterns=patterns)
    model = keras_hub.models.GPT2CausalLM(keras_hub.models.Backbone.from_preset(folder), preprocessor=None)
    # Keras divides its own loss by every position, padding too. A weighted metric divides by the targets.
    token_loss = keras.metrics.SparseCategoricalCrossentropy("token_loss", from_logits=True)
    model.compile(weighted_metrics=[token_loss], jit_compile=False)
    print(f"tokenised by hand: {by_hand(model, args.texts, folder):.6f}")
    for packing in ("none", "best_fit"):
        print(f"packing {packing}: {through_tfinput(model, args.texts, folder, args.max_len, packing):.6f}")


if __name__ == "__main__":
    main()

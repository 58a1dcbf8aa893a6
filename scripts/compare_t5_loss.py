"""Scores pretrained T5 twice: on the batches of `task: seq2seq`, and on rows that transformers prepares one by one.

    python scripts/compare_t5_loss.py val.json --source translation.en --target translation.ro

The file has a JSON object a line. It needs torch and transformers.
"""

import argparse
import functools
import json
from pathlib import Path

import huggingface_hub
import numpy as np
import torch
import transformers

import tfinput


def through_tfinput(model: torch.nn.Module, folder: str, args: argparse.Namespace) -> np.ndarray:
    """Returns the loss of each target."""
    input_fn = tfinput.load(
        task="seq2seq",
        files=args.file,
        columns={args.source: "source", args.target: "target"},
        tokenizer=folder,
        source_prefix=args.prefix,
        max_len=args.max_len,
        max_target_len=args.max_target_len,
        batch_size=4,
    )
    losses = []
    for features, labels in input_fn("eval").as_numpy_iterator():
        batch = {name: torch.tensor(values).long() for name, values in {**features, **labels}.items()}
        logits = model(
            input_ids=batch["encoder_token_ids"],
            attention_mask=batch["encoder_padding_mask"],
            decoder_input_ids=batch["decoder_token_ids"],
            decoder_attention_mask=batch["decoder_padding_mask"],
        ).logits
        scored = batch["target_weights"] > 0
        losses += torch.nn.functional.cross_entropy(
            logits[scored], batch["targets"][scored], reduction="none"
        ).tolist()
    return np.array(losses)


def by_hand(model: torch.nn.Module, folder: str, args: argparse.Namespace) -> np.ndarray:
    """Gives the model each row alone, with no padding. It makes the decoder's inputs and the row's mean loss itself."""
    tokenizer, losses = transformers.AutoTokenizer.from_pretrained(folder), []
    cut = functools.partial(tokenizer, truncation=True, return_tensors="pt")
    for row in map(json.loads, filter(str.strip, args.file.read_text("utf-8").split("\n"))):
        source, target = (
            functools.reduce(dict.get, name.split("."), row) for name in (args.source, args.target)
        )
        labels = cut(text_target=target, max_length=args.max_target_len).input_ids
        loss = model(**cut(args.prefix + source, max_length=args.max_len), labels=labels).loss
        losses += [loss.item()] * labels.numel()
    return np.array(losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--source", default="source", help="its column, with dots for a nested one")
    parser.add_argument("--target", default="target")
    parser.add_argument("--prefix", default="translate English to Romanian: ")
    parser.add_argument("--max-len", type=int, default=128)
    parser.add_argument("--max-target-len", type=int, default=128)
    args = parser.parse_args()

    patterns = ["config.json", "tokenizer*.json", "model.safetensors"]
    folder = huggingface_hub.snapshot_download("google-t5/t5-small", allow_patterns=patterns)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder).eval()
    with torch.no_grad():
        for title, score in ("transformers by hand", by_hand), ("tfinput", through_tfinput):
            losses = score(model, folder, args)
            print(f"{title}, {len(losses):,} targets: {losses.mean():.6f}")


if __name__ == "__main__":
    main()

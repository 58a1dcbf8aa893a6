"""Real tokenizers from the model hub, and the `tokenizers` library as the independent answer."""

import functools
import json
import os
from pathlib import Path

import huggingface_hub
import pytest
import tokenizers

MODELS = {
    "bert": "google-bert/bert-base-uncased",
    "roberta": "FacebookAI/roberta-base",
    "xlm-r": "FacebookAI/xlm-roberta-base",
    "t5": "google-t5/t5-small",
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}


@functools.cache
def model_folder(model, patterns=("tokenizer*.json", "special_tokens_map.json", "config.json")):
    try:
        return Path(
            huggingface_hub.snapshot_download(MODELS.get(model, model), allow_patterns=list(patterns))
        )
    except Exception as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"the model hub does not give {model}: {error}")


def library(folder, max_length=None):
    parts = json.loads(Path(folder, "tokenizer.json").read_bytes())
    cut = max_length and {
        "max_length": max_length,
        "strategy": "LongestFirst",
        "stride": 0,
        "direction": "Right",
    }
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps({**parts, "truncation": cut, "padding": None}))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def encoded(tokenizer, texts, marks=True):
    return [each.ids for each in tokenizer.encode_batch(list(texts), add_special_tokens=marks)]

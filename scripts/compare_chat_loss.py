"""Scores chats with pretrained SmolLM2 twice: through `task: language_model`, and prepared with transformers by hand.

    python scripts/compare_chat_loss.py chats.jsonl

Each line of the file has `messages`. It needs keras-hub, safetensors and transformers, but not PyTorch.
"""

import argparse
import json
from pathlib import Path

import huggingface_hub
import keras
import keras_hub
import numpy as np
import transformers

import tfinput

# SmolLM2's template has no generation tag, and without one transformers finds no answers.
_WRITTEN = "{{'<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n'}}"
_TAGGED = (
    "{{ '<|im_start|>' + message.role + '\n' }}{% if message.role == 'assistant' %}"
    "{% generation %}{{ message.content + '<|im_end|>' }}{% endgeneration %}"
    "{% else %}{{ message.content + '<|im_end|>' }}{% endif %}{{ '\n' }}"
)


def through_tfinput(model: keras.Model, file: Path, folder: str, max_len: int) -> float:
    input_fn = tfinput.load(
        task="language_model", files=file, tokenizer=folder, max_len=max_len, batch_size=2
    )
    return model.evaluate(input_fn.for_keras("eval"), return_dict=True, verbose=0)["token_loss"]


def by_hand(model: keras.Model, file: Path, folder: str) -> float:
    """Calls the model on each chat alone, with no padding."""
    # AutoTokenizer would drop the rule for digits that this tokenizer.json has.
    tokenizer, losses = transformers.PreTrainedTokenizerFast.from_pretrained(folder), []
    tagged = tokenizer.chat_template.replace(_WRITTEN, _TAGGED)
    for line in file.read_bytes().splitlines():
        messages = json.loads(line)["messages"]
        ids = np.array([tokenizer.apply_chat_template(messages, return_dict=False)], np.int32)
        masked = tokenizer.apply_chat_template(
            messages, chat_template=tagged, return_dict=True, return_assistant_tokens_mask=True
        )
        logits = model({"token_ids": ids[:, :-1], "padding_mask": np.ones_like(ids[:, :-1])})
        each = keras.losses.sparse_categorical_crossentropy(ids[:, 1:], logits, from_logits=True)
        losses += list(np.asarray(each)[0, np.array(masked["assistant_masks"][1:], bool)])
    return float(np.mean(losses, dtype=np.float64))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("chats", type=Path)
    parser.add_argument("--max-len", type=int, default=512, help="at least the tokens of the longest chat")
    args = parser.parse_args()

    patterns = ["config.json", "*token*.json", "model.safetensors"]
    folder = huggingface_hub.snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=patterns)
    backbone = keras_hub.models.Backbone.from_preset(folder, dtype="float32")
    model = keras_hub.models.Llama3CausalLM(backbone, preprocessor=None)
    # Keras divides its own loss by every position, padding too. A weighted metric divides by the targets.
    token_loss = keras.metrics.SparseCategoricalCrossentropy("token_loss", from_logits=True)
    model.compile(weighted_metrics=[token_loss], jit_compile=False)
    print(f"transformers, by hand: {by_hand(model, args.chats, folder):.6f}")
    print(f"tfinput: {through_tfinput(model, args.chats, folder, args.max_len):.6f}")


if __name__ == "__main__":
    main()

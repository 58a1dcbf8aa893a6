"""Small tokenizers, templates in the manner of four families of models, and chats to give them.

python -m tests.text.chats, where transformers is installed, records what that makes of the chats.
"""

import json
import string
import tempfile
from pathlib import Path

TEMPLATES = Path(__file__).with_name("chat_templates")
RECORDED = TEMPLATES / "transformers.json"
# Each family's start and end tokens, its other special tokens, and those that are added but not special.
FAMILIES = {
    "llama": (
        "<|begin_of_text|> <|eot_id|> <|start_header_id|> <|end_header_id|> <|eom_id|> <|python_tag|>",
        "",
    ),
    "gemma": ("<bos> <eos>", "<start_of_turn> <end_of_turn>"),
    "mistral": ("<s> </s> [INST] [/INST] [TOOL_CALLS] [TOOL_RESULTS] [/TOOL_RESULTS]", ""),
    "qwen": ("<|endoftext|> <|im_end|> <|im_start|>", "<think> </think> <tool_call> </tool_call>"),
}
WEATHER = {"type": "function", "function": {"name": "weather", "description": "<°C>", "parameters": {}}}
CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "İzmir", "days": 1.5}}}


def said(*contents, system=None):
    """Returns a chat in which the user and the assistant take turns."""
    turns = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(contents)]
    return [{"role": "system", "content": system}] * bool(system) + turns


CHATS = [
    {"messages": said("Sky colour?", "Blue.")},
    {"messages": said(" yes\n", "\nyes ", "yes", "  12 北京\n\n", "Bye", system="Be brief.")},
    {"messages": said("Why?", "<think>\nHm.\n</think>\n\nSo.", "And?", "<think>\nOh.\n</think>\n\nNo.")},
    {
        "messages": [
            *said("Rain?"),
            {"role": "assistant", "content": "", "tool_calls": [CALL]},
            {"role": "tool", "content": '{"rain": false}\n'},
            {"role": "assistant", "content": "No.", "reasoning_content": "It is dry."},
        ],
        "tools": [WEATHER],
    },
]


def write_model(folder, family):
    """Writes a folder with the family's template, and a tokenizer of its kind that has a few merges."""
    special, plain = (tokens.split() for tokens in FAMILIES[family])
    special.append("<|image|>")
    if family in ("llama", "qwen"):
        printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
        alphabet, space, newline = list(map(chr, [*printable, *range(256, 512 - len(printable))])), "Ġ", "Ċ"
        split = decoder = {
            "type": "ByteLevel",
            "add_prefix_space": False,
            "trim_offsets": True,
            "use_regex": True,
        }
    else:
        alphabet = [*(f"<0x{byte:02X}>" for byte in range(256)), *map(chr, range(33, 127)), "▁", "\n"]
        space, newline, scheme = "▁", "\n", "first" if family == "mistral" else "never"
        split = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": False}
        spaces = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
        decoder = {"type": "Sequence", "decoders": [spaces, {"type": "ByteFallback"}, {"type": "Fuse"}]}
    merges = [(newline, newline), *((space, letter) for letter in string.ascii_letters), ("e", "s")]
    ids = {token: id_ for id_, token in enumerate([*special, *plain, *alphabet, *map("".join, merges)])}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": ids[token], "content": token, "special": token in special, **flags}
            for token in special + plain
        ],
        "normalizer": None,
        "pre_tokenizer": split,
        "post_processor": None,
        "decoder": decoder,
        "model": {"type": "BPE", "vocab": ids, "merges": merges, "byte_fallback": space == "▁"},
    }
    folder.mkdir(parents=True, exist_ok=True)
    config = {"bos_token": special[0], "eos_token": special[1], "tokenizer_class": "PreTrainedTokenizerFast"}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "chat_template.jinja").write_bytes((TEMPLATES / f"{family}.jinja").read_bytes())
    return folder


def chats_for(family):
    return CHATS[:3] if family in ("gemma", "smollm2") else CHATS


def question_of(messages):
    return messages[:-1] if messages[-1]["role"] == "assistant" else messages


def record():
    import transformers

    lines = []
    for family in [*FAMILIES, "smollm2"]:
        with tempfile.TemporaryDirectory() as folder:
            source = (
                write_model(Path(folder), family)
                if family in FAMILIES
                else "HuggingFaceTB/SmolLM2-135M-Instruct"
            )
            # AutoTokenizer would drop the rule for digits that SmolLM2's tokenizer.json has.
            apply = transformers.PreTrainedTokenizerFast.from_pretrained(source).apply_chat_template
        for mode in "eval", "predict":
            ids = [
                apply(
                    question_of(chat["messages"]) if mode == "predict" else chat["messages"],
                    tools=chat.get("tools"),
                    add_generation_prompt=mode == "predict",
                    return_dict=False,
                )
                for chat in chats_for(family)
            ]
            lines.append(f'"{family} {mode}": {json.dumps(ids, separators=",:")}')
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record()

"""Rewords the converter's messages, which name command-line flags, for someone who writes a config."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator
from typing import get_args

from tfinput.errors import ConfigError, DataError
from tfinput.ingest.model.options import CHOICES, Options
from tfinput.settings import Mode

_FLAGS = {field.name.replace("_", "-") for field in dataclasses.fields(Options) if field.metadata}
_SWITCHES = ("masks", "contiguous", "skip-invalid")
_VALUES = "|".join(sorted({word for words in CHOICES.values() for word in get_args(words)} | {"N", r"\d+"}))
_NUMBER = r"-?\d+(?:\.\d+)?(?:e[+-]\d+)?"


def in_config_terms(message: str, mode: Mode = "train") -> str:
    def as_key(found: re.Match[str]) -> str:
        return f"convert: {{{found[1].replace('-', '_')}: {found[2] or '...'}}}"

    # In order. Only a flag that starts a word is one, since file names may have two dashes too.
    rules = {
        "pass another --output": "set TFINPUT_CACHE to another folder",
        r"Pass it as --captions, and the instances file as --annotations": "Name the instances file in files",
        r"Pass (one|its folder) as --annotations": r"Name \1 in files",
        r"Pass their folder as --images": "Set images to their folder",
        r"(?<!\S)--annotations\b": "files",
        r"(?<!\S)--label-images\b": "label_images",
        r"(?<!\S)--images\b": "the key images",
        r"(?<!\S)--split all\b": f"splits: {{{mode}: all}}",
        r"(?<!\S)--split\b": "the key splits",
        rf"(?<!\S)--value-range ({_NUMBER}) ({_NUMBER})": r"value_range: [\1, \2]",
        r"(?<!\S)--value-range\b": "value_range",
        r"(?<!\S)--no-masks\b": "convert: {masks: false}",
        **{rf"(?<!\S)--{flag}\b": f"convert: {{{flag.replace('-', '_')}: true}}" for flag in _SWITCHES},
    }
    for pattern, replacement in rules.items():
        message = re.sub(pattern, replacement, message)
    message = re.sub(rf"(?<!\S)--({'|'.join(sorted(_FLAGS))})\b(?: ({_VALUES})\b)?", as_key, message)
    message = message.replace("} convert: {", ", ")
    before_key = r" (?=(one |that )?(convert:|splits:|label_images|value_range))"
    return re.sub(rf"\b([Pp])ass{before_key}", lambda found: "Set " if found[1] == "P" else "set ", message)


@contextlib.contextmanager
def errors_in_config_terms(mode: Mode) -> Iterator[None]:
    try:
        yield
    except (ConfigError, DataError) as error:
        raise type(error)(in_config_terms(str(error), mode)) from None

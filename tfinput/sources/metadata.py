"""Reads the small files that describe a data set's or a model's folder."""

from collections.abc import Collection, Sequence
from typing import TypeVar

import msgspec
import tensorflow as tf

from tfinput.errors import DataError
from tfinput.settings import Mode

T = TypeVar("T")


def read_json(path: str, kind: type[T], remedy: str) -> T:
    try:
        with tf.io.gfile.GFile(path, "rb") as file:
            return msgspec.json.decode(file.read().decode("utf-8-sig"), type=kind)
    except (tf.errors.OpError, UnicodeError, msgspec.DecodeError) as error:
        raise DataError(f"Cannot read {path} as a JSON object in UTF-8: {error}. {remedy}") from None


def choose_split(
    folder: str, present: Collection[str], mode: Mode, validation: Sequence[str], remedy: str
) -> str:
    """Returns the split that a mode reads. `validation` has the names that such a split may go by."""
    names = {"train": ["train"], "eval": [*validation, "test"], "predict": ["test", *validation]}[mode]
    for name in names:
        if name in present:
            return name
    raise DataError(f"{folder} has no split named {' or '.join(names)}, only {', '.join(present)}. {remedy}")

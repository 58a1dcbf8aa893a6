"""Reads the small files that describe a data set's or a model's folder."""

from typing import TypeVar

import msgspec
import tensorflow as tf

from tfinput.errors import DataError

T = TypeVar("T")


def read_json(path: str, kind: type[T], remedy: str) -> T:
    try:
        with tf.io.gfile.GFile(path, "rb") as file:
            return msgspec.json.decode(file.read().decode("utf-8-sig"), type=kind)
    except (tf.errors.OpError, UnicodeError, msgspec.DecodeError) as error:
        raise DataError(f"Cannot read {path} as a JSON object in UTF-8: {error}. {remedy}") from None

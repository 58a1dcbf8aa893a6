"""The keys by which records fall on a side of a holdout."""

import os
from collections.abc import Mapping

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from tfinput.errors import ConfigError, DataError
from tfinput.sources import passes
from tfinput.sources.cache import Arrays, cached
from tfinput.sources.holdout import Side, content_fields, content_key, text_key
from tfinput.sources.source import Source
from tfinput.sources.tfrecord import schema

# The second of each is TensorFlow Datasets'.
_IMAGES, _NAMES = (schema.ENCODED, "image"), (schema.FILENAME, "file_name")


def record_keys(source: Source, side: Side) -> list[bytes]:
    """Takes one cached pass. A damaged record has the key b"", and the stream of its side names it."""
    return cached(f"holdout keys by {side.by!r}", source.paths, lambda: _read(source, side))["keys"].tolist()


def _read(source: Source, side: Side) -> Arrays:
    keys = np.full(len(source), b"", object)
    for number, record in passes.results(source, lambda record, number: record, np.arange(len(source))):
        keys[number] = _key(record, side)
    return {"keys": keys.astype("S")}


def _key(record: bytes, side: Side) -> bytes:
    try:
        features = tf.train.Example.FromString(record).features.feature
    except DecodeError:
        features = {}
    if side.by and side.by in features:
        return _group_key(features[side.by], side.by)
    name, image = (_first_bytes(features, usual) for usual in (_NAMES, _IMAGES))
    if side.by and not name:
        raise ConfigError(
            f"holdout_by: a record has no feature {side.by!r}, and no {schema.FILENAME} to search. "
            f"It has {', '.join(sorted(features)) or 'no features'}."
        )
    if key := side.name_key(os.fsdecode(name)):
        return key
    if image or not features:
        return content_key(image or record)
    # Writers put a record's features in any order.
    return content_key(
        b"\0".join(features[each].SerializeToString() for each in content_fields(list(features)))
    )


def _first_bytes(features: Mapping[str, tf.train.Feature], names: tuple[str, ...]) -> bytes:
    return next((each for name in names if name in features for each in features[name].bytes_list.value), b"")


def _group_key(feature: tf.train.Feature, name: str) -> bytes:
    numbers = [*feature.int64_list.value, *feature.float_list.value]
    if key := text_key([[*map(os.fsdecode, feature.bytes_list.value), *numbers]]):
        return key
    raise DataError(f"A record's {name!r} is empty, and holdout_by needs it. Fill it in.")

"""The digests of the images in a set of records, which tell the same image in another file."""

import os

import numpy as np
import tensorflow as tf

from tfinput.sources import manifest
from tfinput.sources.cache import Arrays, cached
from tfinput.sources.tfrecord import schema
from tfinput.sources.tfrecord.records import RecordFile, Records
from tfinput.sources.tfrecord.survey import survey
from tfinput.tensors import Tensors

_DIGEST = f"S{schema.DIGEST_DIGITS}"


def image_digests(source: Records) -> np.ndarray:
    """Returns the first hex digits of each record's `image/key/sha256`, or b"" for a record that has none.

    They come from the manifests, or else from one cached pass.
    """
    listed = [_listed(file) for file in source.files]
    if all(own is not None for own in listed):
        return np.concatenate([np.array(own, _DIGEST) for own in listed])
    return cached("image digests", source.paths, lambda: _read(source))["digests"]


def _listed(file: RecordFile) -> list[str] | None:
    digests = file.listing.content.get("images", {}).get("digests") if file.listing else None
    if file.listing is None or digests is None:
        return None
    first = file.listing.firsts[os.path.basename(file.path)]
    return digests[first : first + len(file)]


def _read(source: Records) -> Arrays:
    digests = np.zeros(len(source), _DIGEST)
    # One record of each set of shards tells whether a whole pass would find any digests.
    samples = {
        name["prefix"] if (name := manifest.SHARD_NAME.fullmatch(file.path)) else file.path: first
        for file, first in zip(source.files, source.firsts, strict=False)
        if len(file)
    }
    sampled, _ = survey(source, _digest_of, np.array(list(samples.values()), np.int64))
    if any(sampled.get("digest", ())):
        found, _ = survey(source, _digest_of)
        digests[found["number"]] = found["digest"]
    return {"digests": digests}


def _digest_of(number: tf.Tensor, serialized: tf.Tensor) -> Tensors:
    stored = tf.io.parse_single_example(serialized, {schema.SHA256: tf.io.FixedLenFeature([], tf.string, "")})
    digest = tf.strings.lower(stored[schema.SHA256])
    # Some converters fill the key with a constant.
    is_digest = tf.strings.regex_full_match(digest, "[0-9a-f]{64}")
    return {"number": number[None], "digest": tf.where(is_digest, digest, "")[None]}

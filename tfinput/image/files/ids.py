"""Image ids as the int64 `source_ids` that a batch carries."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfinput.sources.tfrecord.schema import NUMERIC_ID
from tfinput.tracing import eagerly

_INT64_MAX = 2**63 - 1


def hashed(data: tf.Tensor) -> tf.Tensor:
    """Returns 63 bits of FarmHash's fingerprint, which TensorFlow promises never to change."""
    return tf.strings.to_hash_bucket_fast(data, _INT64_MAX)


def source_ids(ids: tf.Tensor) -> tf.Tensor:
    """Maps string ids of any shape to int64: a whole number that fits to itself, the rest to a hash."""
    numeric = tf.strings.regex_full_match(ids, NUMERIC_ID)
    # Nineteen digits may overflow, so the last one is read apart from the rest.
    digits = tf.strings.join(["0", tf.strings.regex_replace(tf.where(numeric, ids, "0"), "-", "")])
    last = tf.strings.length(digits) - 1
    tens = tf.strings.to_number(tf.strings.substr(digits, tf.zeros_like(last), last), tf.int64)
    ones = tf.strings.to_number(tf.strings.substr(digits, last, tf.ones_like(last)), tf.int64)
    fits = numeric & (tens <= (_INT64_MAX - ones) // 10)
    number = tf.where(fits, tens, tf.zeros_like(tens)) * 10 + ones
    return tf.where(fits, tf.where(tf.strings.regex_full_match(ids, "-.*"), -number, number), hashed(ids))


def of_names(names: Sequence[str]) -> np.ndarray:
    """Returns distinct int64 ids, from each file name without its extension, so that 000042.jpg is image 42.

    Images that would share an id keep their extensions, and then also count which of that name they are.
    """
    found = _ids_of([_stem(name) for name in names])
    if (shared := _repeated(found)).size:
        found[shared] = _ids_of([names[place] for place in shared.tolist()])
    if (shared := _repeated(found)).size:
        found[shared] = _ids_of([f"{names[place]}#{count}" for count, place in enumerate(shared.tolist())])
    return found


def _stem(name: str) -> str:
    # A third of the time of os.path.splitext, which counts for a million names.
    stem, _, extension = name.rpartition(".")
    return stem if stem and "/" not in extension else name


def _ids_of(texts: list[str]) -> np.ndarray:
    """As `source_ids`, which is slow, and so gets only what may be a number."""

    def compute() -> np.ndarray:
        encoded = tf.constant([text.encode(errors="surrogateescape") for text in texts], tf.string)
        found = np.array(hashed(encoded))
        if numbers := [place for place, text in enumerate(texts) if text.lstrip("-").isdecimal()]:
            found[numbers] = source_ids(tf.gather(encoded, numbers))
        return found

    return eagerly(compute)


def _repeated(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return np.flatnonzero(np.isin(values, ordered[1:][ordered[1:] == ordered[:-1]]))

"""Image ids as the int64 `source_ids` that a batch carries."""

import tensorflow as tf

from tfinput.sources.tfrecord.schema import NUMERIC_ID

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

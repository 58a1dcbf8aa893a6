"""Tokenises pairs, and joins each into one row of ids."""

from collections.abc import Callable

import tensorflow as tf

from tfinput.tensors import Tensors
from tfinput.text.pairs.config import PairsConfig
from tfinput.text.tokenizers.wordpiece import BertTokenizer

# The column that follows text_a, by the suffix of the features that the two make.
SECOND_TEXTS = {"": "text_b", "_neg": "text_b_neg"}


def packer(config: PairsConfig, vocabulary: dict[str, int]) -> Callable[[Tensors], Tensors]:
    """Returns a graph function from columns to what `_pack` gives, for each pair that a row has."""
    tokenize = BertTokenizer(
        vocabulary, lower_case=config.do_lower_case, keep_special_tokens=config.keep_special_tokens
    )

    def pack(columns: Tensors) -> Tensors:
        first = tokenize(columns["text_a"])
        return {
            name + suffix: tensor
            for suffix, column in SECOND_TEXTS.items()
            if column in columns
            for name, tensor in _pack(first, tokenize(columns[column]), vocabulary, config.max_len).items()
        }

    return pack


def _pack(a: tf.RaggedTensor, b: tf.RaggedTensor, vocabulary: dict[str, int], max_len: int) -> Tensors:
    """Joins the ids of n pairs into [CLS] a [SEP] b [SEP].

    Returns:
        `ids`, int32 [n, longest], padded with [PAD]. `length`, int32 [n]. `b_start`, int32 [n], the
        position after the first [SEP].
    """
    kept_a, kept_b = _truncated(a.row_lengths(), b.row_lengths(), max_len)
    b_start = kept_a + 2
    length = b_start + kept_b + tf.sign(kept_b)
    # Each row is five pieces of one pool: [CLS], a, [SEP], b, and [SEP] again if there is a b.
    marks = [vocabulary["[CLS]"], vocabulary["[SEP]"]]
    pool = tf.concat([marks, a.values, b.values], axis=0)
    zero, one = tf.zeros_like(length), tf.ones_like(length)
    b_in_pool = 2 + a.row_splits[-1] + b.row_starts()
    starts = tf.reshape(tf.stack([zero, 2 + a.row_starts(), one, b_in_pool, one], axis=1), [-1])
    sizes = tf.reshape(tf.stack([one, kept_a, one, kept_b, tf.sign(kept_b)], axis=1), [-1])
    ids = tf.gather(pool, tf.ragged.range(starts, starts + sizes).values)
    rows = tf.RaggedTensor.from_row_lengths(ids, length, validate=False)
    return {
        "ids": rows.to_tensor(vocabulary["[PAD]"]),
        "length": tf.cast(length, tf.int32),
        "b_start": tf.cast(b_start, tf.int32),
    }


def _truncated(a: tf.Tensor, b: tf.Tensor, max_len: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the lengths left when the longer side, or b on a tie, loses a token until the row fits."""
    room = max_len - 2 - tf.sign(b)
    kept_a = tf.minimum(a, tf.maximum(room - b, (room + 1) // 2))
    return kept_a, tf.minimum(b, room - kept_a)


def row_lengths(packed: Tensors) -> tf.Tensor:
    """Returns int32 [n]. A pairwise row counts as its longer pair."""
    return tf.maximum(packed["length"], packed["length_neg"]) if "length_neg" in packed else packed["length"]

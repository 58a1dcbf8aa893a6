"""Tokenises pairs inside the graph, and joins each into one row of ids."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfinput.sources.tables.rows import Encoded
from tfinput.sources.tables.table import Texts
from tfinput.tensors import Tensors
from tfinput.text.pairs.config import PairsConfig
from tfinput.text.tokenizers.tokenizer import Tokenizer
from tfinput.text.tokenizers.wordpiece import BertTokenizer, shortened

# The column that follows text_a, by the suffix of the features that the two make.
SECOND_TEXTS = {"": "text_b", "_neg": "text_b_neg"}

_LONG_TEXT_PER_TOKEN, _LONG_TEXT = 32, 4096


class ShortenedTexts(Texts):
    """Keeps no more of a very long text than can reach a row, or every epoch would tokenise it whole."""

    def __init__(self, max_len: int) -> None:
        super().__init__()
        self._max_len, self._long = max_len, max(_LONG_TEXT, _LONG_TEXT_PER_TOKEN * max_len)

    def convert_all(self, values: Sequence[Any]) -> Sequence[str]:
        texts = super().convert_all(values)
        stored: Sequence[Any] = texts.items if isinstance(texts, Encoded) else texts
        if max(map(len, stored)) <= self._long:
            return texts
        return [shortened(text, self._max_len) if len(text) > self._long else text for text in texts]


def packer(config: PairsConfig, tokenizer: Tokenizer) -> Callable[[Tensors], Tensors]:
    """Returns a graph function from columns to what `_pack` gives, for each pair that a row has."""
    tokenize = BertTokenizer(
        tokenizer.vocabulary, lower_case=config.do_lower_case, keep_special_tokens=config.keep_special_tokens
    )

    def pack(columns: Tensors) -> Tensors:
        first = tokenize(columns["text_a"])
        return {
            name + suffix: tensor
            for suffix, column in SECOND_TEXTS.items()
            if column in columns
            for name, tensor in _pack(first, tokenize(columns[column]), tokenizer, config.max_len).items()
        }

    return pack


def _pack(a: tf.RaggedTensor, b: tf.RaggedTensor, tokenizer: Tokenizer, max_len: int) -> Tensors:
    """Joins the ids of n pairs into [CLS] a [SEP] b [SEP].

    Returns:
        `ids`, int32 [n, longest], padded with [PAD]. `length`, int32 [n]. `b_start`, int32 [n], the
        position after the first [SEP].
    """
    kept_a, kept_b = _truncated(a.row_lengths(), b.row_lengths(), max_len)
    b_start = kept_a + 2
    length = b_start + kept_b + tf.sign(kept_b)
    # Each row is five pieces of one pool: [CLS], a, [SEP], b, and [SEP] again if there is a b.
    marks = [tokenizer.vocabulary["[CLS]"], tokenizer.vocabulary["[SEP]"]]
    pool = tf.concat([marks, a.values, b.values], axis=0)
    zero, one = tf.zeros_like(length), tf.ones_like(length)
    b_in_pool = 2 + a.row_splits[-1] + b.row_starts()
    starts = tf.reshape(tf.stack([zero, 2 + a.row_starts(), one, b_in_pool, one], axis=1), [-1])
    sizes = tf.reshape(tf.stack([one, kept_a, one, kept_b, tf.sign(kept_b)], axis=1), [-1])
    ids = tf.gather(pool, tf.ragged.range(starts, starts + sizes).values)
    rows = tf.RaggedTensor.from_row_lengths(ids, length, validate=False)
    return {
        "ids": rows.to_tensor(tokenizer.pad_id),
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

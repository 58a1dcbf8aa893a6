"""Cuts fields into elements, and elements into the terms that a dictionary counts, in graph ops."""

import string
from typing import NamedTuple

import tensorflow as tf

from tfinput.text.documents.config import Feature, Sequencer

_DOTLESS_I = ("tr", "az")
# A regex pays for each match. So it blanks only the rare characters, and a plain split does the rest.
_RARE_NON_WORD = r"[^ -~\n\p{L}\p{M}\p{N}]+"
_COMMON_NON_WORD = " \n" + string.punctuation.replace("_", "")


class Pieces(NamedTuple):
    """Strings [k], and the number of what each was cut from, int64 [k] and rising."""

    text: tf.Tensor
    owner: tf.Tensor

    def cut(self, parts: tf.RaggedTensor) -> "Pieces":
        """Returns `parts`, ragged [k, None], under the owners of the strings that they were cut from."""
        return Pieces(parts.values, tf.gather(self.owner, parts.value_rowids()))

    def filled(self) -> "Pieces":
        """Strips the strings, and drops those with nothing left."""
        text = tf.strings.strip(self.text)
        kept = tf.where(tf.not_equal(text, ""))[:, 0]
        return Pieces(tf.gather(text, kept), tf.gather(self.owner, kept))


def elements(field: tf.RaggedTensor, sequencer: Sequencer) -> Pieces:
    """Returns the elements of n documents' items, ragged [n, None]. An owner is a document."""
    items = Pieces(field.values, field.value_rowids())
    if sequencer.kind == "items":
        # An empty item keeps its place, or a list of tokens would slip against its list of tags.
        return items
    if sequencer.kind == "words":
        return items.cut(tf.strings.split(items.text))
    lines = items.cut(tf.strings.split(items.text, sequencer.separator or "\n")).filled()
    return lines if sequencer.column is None else Pieces(_cell(lines.text, sequencer.column), lines.owner)


def _cell(lines: tf.Tensor, column: int) -> tf.Tensor:
    """Returns one cell of each line, as `conll.cells` splits it. The table has checked that it is there."""
    has_tab = tf.strings.regex_full_match(lines, r"(?s).*\t.*")
    tabbed = tf.where(has_tab, lines, tf.strings.regex_replace(lines, " ", "\t"))
    cells = _alone(tabbed).cut(tf.strings.split(tabbed, "\t")).filled()
    line = tf.range(tf.size(lines, tf.int64))
    edge = tf.searchsorted(cells.owner, line, side="left" if column >= 0 else "right")
    return tf.gather(cells.text, edge + column)


def terms(texts: tf.Tensor, feature: Feature, ngram_length: int) -> Pieces:
    """Returns the terms of elements [k]. An owner is an element."""
    if feature.processor == "label":
        return _alone(texts).filled()
    if feature.processor == "multilabeltags":
        return _alone(texts).cut(tf.strings.split(texts, feature.tag_separator)).filled()
    if feature.lowercase:
        texts = lower(texts, feature.locale)
    return _ngrams(texts, ngram_length) if feature.processor == "tokenngrambow" else _words(texts)


def lower(texts: tf.Tensor, language: str) -> tf.Tensor:
    if language in _DOTLESS_I:
        texts = tf.strings.regex_replace(tf.strings.regex_replace(texts, "I", "ı"), "İ", "i")
    else:
        # Spelled out, and ASCII first, because the op follows the machine's own locale.
        texts = tf.strings.lower(tf.strings.regex_replace(texts, "İ", "i\u0307"))
    # The op drops whatever follows a NUL.
    return tf.strings.lower(tf.strings.regex_replace(texts, r"\x00", " "), encoding="utf-8")


def _words(texts: tf.Tensor) -> Pieces:
    """Returns the runs of letters, marks, digits and underscores."""
    blanked = tf.strings.regex_replace(texts, _RARE_NON_WORD, " ")
    words = tf.raw_ops.StringSplit(input=blanked, delimiter=_COMMON_NON_WORD, skip_empty=True)
    return Pieces(words.values, words.indices[:, 0])


def _ngrams(tokens: tf.Tensor, length: int) -> Pieces:
    """Returns the n-grams of "<token>". A token too short for one is its own."""
    filled = _alone(tokens).filled()
    characters = tf.strings.unicode_split("<" + filled.text + ">", "UTF-8")
    return filled.cut(tf.strings.ngrams(characters, length, separator="", preserve_short_sequences=True))


def _alone(texts: tf.Tensor) -> Pieces:
    return Pieces(texts, tf.range(tf.size(texts, tf.int64)))

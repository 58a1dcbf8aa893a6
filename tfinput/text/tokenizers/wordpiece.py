"""BERT's tokenizer, id for id, in graph ops.

FastWordpieceTokenizer splits at whitespace, punctuation and CJK characters as BERT does, and cleans nothing.
So a plain text goes straight to it, and any other is first rewritten into a plain one with the same ids.
"""

import functools
import itertools
import re
from collections.abc import Callable, Mapping
from types import ModuleType

import numpy as np
import tensorflow as tf

from tfinput.sources.extras import import_text_extra

_LONGEST_WORD = 100
# Cleaning deletes control characters, which frees them to stand for the tokens that must not be split.
_STAND_INS = {"[UNK]": "\x01", "[CLS]": "\x02", "[SEP]": "\x03", "[PAD]": "\x04", "[MASK]": "\x05"}
SPECIAL_TOKENS = tuple(_STAND_INS)

# The insides of RE2 character classes.
_CJK = (
    r"\x{4E00}-\x{9FFF}\x{3400}-\x{4DBF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2CEAF}"
    r"\x{F900}-\x{FAFF}\x{2F800}-\x{2FA1F}"
)
_SPACE = r"\t\n\r\p{Z}"
_PUNCTUATION = r"!-/:-@\[-`{-~\p{P}"
# What cleaning, NFD and all but ASCII lower-casing leave alone. "[" may begin a special token.
_PLAIN = r" -Z\\-~\x{4E00}-\x{9FA5}‐-‧、。《-】！（），：；？"

_NOT_PLAIN = rf"(?s).*(?:[^{_PLAIN}]|[0-9A-Za-z]{{{_LONGEST_WORD + 1}}}).*"
# Negated, because \p{C} leaves out the unassigned code points.
_DELETED = r"[^\t\n\r\p{L}\p{M}\p{N}\p{P}\p{S}\p{Z}]|\x{FFFD}"
_MAYBE_LONG = rf"(?s).*[^ \x{{4E00}}-\x{{9FFF}}]{{{_LONGEST_WORD + 1}}}.*"

# For Python's re. Each match gives a token or more, and ends where a word does. Brackets may be a special token's.
_COMMON_CJK = r"\u4e00-\u9fa5"
_TOKEN_END = re.compile(rf"[{_COMMON_CJK}!-/:-@\\^-`{{-~]|[^\W_]\S{{0,3}}[ \t\n\r]")
_LONG_WORD = re.compile(rf"([0-9A-Za-z]{{{_LONGEST_WORD + 1}}})[0-9A-Za-z]+")
_LONG_GAP = re.compile(r"[ \t\n\r]{9,}")


def shortened(text: str, tokens: int) -> str:
    """Returns a text that is quicker to tokenise, and has the same first `tokens` ids, or all if it has fewer."""
    # The margin covers letters that Python knows and the graph's older Unicode tables delete.
    end = next(itertools.islice(_TOKEN_END.finditer(text), 2 * tokens, None), None)
    return _LONG_GAP.sub(" ", _LONG_WORD.sub(r"\1", text[: end and end.end()]))


class BertTokenizer:
    """Turns texts into WordPiece ids. It holds a tensor, so each graph needs its own."""

    def __init__(self, vocabulary: Mapping[str, int], *, lower_case: bool, keep_special_tokens: bool) -> None:
        self._lower_case, self._keep_special_tokens = lower_case, keep_special_tokens
        self._text = _tensorflow_text()
        stand_ins = {mark: vocabulary.get(token, vocabulary["[UNK]"]) for token, mark in _STAND_INS.items()}
        # No word holds whitespace, yet the op would match such an entry: the Chinese vocabulary has U+2028.
        pieces = {token: id_ for token, id_ in vocabulary.items() if token.split() == [token]} | stand_ins
        self._ids = np.array(list(pieces.values()), np.int32)
        self._wordpiece = (_eager_wordpiece if tf.executing_eagerly() else _wordpiece)(tuple(pieces))

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Returns the ids, int32 [n, None], of UTF-8 texts [n]."""
        lowered = tf.strings.lower(texts) if self._lower_case else texts
        plain = _replace_matching(texts, _NOT_PLAIN, self._made_plain, others=lowered)
        pieces = self._wordpiece.tokenize(plain)
        return pieces.with_values(tf.gather(self._ids, pieces.values))

    def _made_plain(self, texts: tf.Tensor) -> tf.Tensor:
        texts = tf.strings.regex_replace(texts, _DELETED, "")
        if self._keep_special_tokens:
            texts = _replace_matching(texts, r"(?s).*\[[A-Z]{3,4}\].*", _with_stand_ins)
        if self._lower_case:
            # ASCII first, or a Turkish system locale would lower "I" to "ı".
            texts = tf.strings.lower(tf.strings.lower(texts), encoding="utf-8")
            texts = tf.strings.regex_replace(self._text.normalize_utf8(texts, "NFD"), r"\p{Mn}", "")
        # Older releases of the op do not know the newest punctuation.
        texts = _spaced(texts, rf"^\P{{P}}{_PLAIN}")
        return _replace_matching(texts, _MAYBE_LONG, _without_long_words)


def _with_stand_ins(texts: tf.Tensor) -> tf.Tensor:
    texts = _spaced(texts, _SPACE + _CJK)
    for token, mark in _STAND_INS.items():
        texts = tf.strings.regex_replace(texts, rf"(^| )\[{token[1:-1]}\]( |$)", f" {mark} ")
    return texts


def _without_long_words(texts: tf.Tensor) -> tf.Tensor:
    texts = _spaced(texts, _SPACE + _CJK + _PUNCTUATION)
    return tf.strings.regex_replace(texts, rf"[^ ]{{{_LONGEST_WORD + 1},}}", _STAND_INS["[UNK]"])


def _spaced(texts: tf.Tensor, characters: str) -> tf.Tensor:
    return tf.strings.regex_replace(texts, f"[{characters}]", r" \0 ")


def _replace_matching(
    texts: tf.Tensor, pattern: str, change: Callable[[tf.Tensor], tf.Tensor], others: tf.Tensor | None = None
) -> tf.Tensor:
    """Applies `change` to the texts that match, and takes the rest from `others`, by default as they are."""
    rows = tf.where(tf.strings.regex_full_match(texts, pattern))
    changed = change(tf.gather_nd(texts, rows))
    return tf.tensor_scatter_nd_update(texts if others is None else others, rows, changed)


def _wordpiece(pieces: tuple[str, ...]) -> "tf.Module":
    return _tensorflow_text().FastWordpieceTokenizer(
        list(pieces),
        unknown_token=_STAND_INS["[UNK]"],
        # The limit that counts is in characters, and is applied before.
        max_bytes_per_word=4 * _LONGEST_WORD + 1,
        token_out_type=tf.int32,
    )


# Building one takes a quarter of a second.
_eager_wordpiece = functools.lru_cache(maxsize=4)(_wordpiece)


def _tensorflow_text() -> ModuleType:
    return import_text_extra("tensorflow_text", "vocab_path needs tensorflow-text")

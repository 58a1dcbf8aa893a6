"""BERT's tokenizer on a vocab.txt."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence

import tensorflow as tf

from tfinput.errors import DataError, escaped
from tfinput.sources.files import open_binary
from tfinput.text.tokenizers.library import LibraryTokenizer
from tfinput.text.tokenizers.tokenizer import Runs, Template

_NEEDED = ("[PAD]", "[UNK]", "[CLS]", "[SEP]")
_SPECIAL_TOKENS = (*_NEEDED, "[MASK]")
_LONGEST_WORD = 100
# Fewer words than this share of a vocabulary's are strays, such as names that someone added to an uncased one.
_STRAY_SHARE = 0.01
_MAYBE_SPECIAL = re.compile(r"\[[A-Z]{3,4}\]")
_CJK = re.compile(
    r"[\u4e00-\u9fff\u3400-\u4dbf\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f]"
)


class WordPiece(LibraryTokenizer):
    """Gives the ids of BERT's own code, which differs from the library's port in three ways.

    It deletes unassigned characters. It lower-cases a word's last Σ to ς. And it takes [SEP] for the special token
    only where that is a word of its own.
    """

    def __init__(self, path: str, *, lower_case: bool | None, keep_special_tokens: bool) -> None:
        """With `lower_case` None, text loses the capitals and the accents that the vocabulary lacks."""
        self.vocabulary = read_vocabulary(path)
        self._stated_case = lower_case
        self._lower_case = is_uncased(self.vocabulary) if lower_case is None else lower_case
        strip_accents = self._lower_case and (lower_case or not _has_words(self.vocabulary, _is_accented))
        self.added = self.special = {
            token: self.vocabulary[token]
            for token in _SPECIAL_TOKENS
            if keep_special_tokens and token in self.vocabulary
        }
        flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
        parts = {
            "added_tokens": [
                {"id": id_, "content": token, "special": True, **flags} for token, id_ in self.added.items()
            ],
            "normalizer": {
                "type": "Sequence",
                "normalizers": [
                    {"type": "Replace", "pattern": {"Regex": r"\p{Cn}"}, "content": ""},
                    {
                        "type": "BertNormalizer",
                        "clean_text": True,
                        "handle_chinese_chars": True,
                        "lowercase": self._lower_case,
                        "strip_accents": strip_accents,
                    },
                ],
            },
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "model": {
                "type": "WordPiece",
                "vocab": self.vocabulary,
                "unk_token": "[UNK]",
                "continuing_subword_prefix": "##",
                "max_input_chars_per_word": _LONGEST_WORD,
            },
        }
        super().__init__(parts, path)

    def encode(self, texts: Sequence[str]) -> Runs:
        return super().encode(list(map(self._respelled, texts)))

    def template(self, count: int) -> Template:
        marks = [[self.vocabulary[mark]] for mark in ("[CLS]", *["[SEP]"] * count)]
        return Template(marks, [[0], [0], [1]][: count + 1], range(count))

    def without(self, tokens: Collection[str]) -> "WordPiece":
        return WordPiece(self.path, lower_case=self._stated_case, keep_special_tokens=False)

    def id_of(self, role: str) -> int | None:
        return self.special.get(f"[{role.upper()}]")

    def _respelled(self, text: str) -> str:
        """Applies the last two rules. In the normalizer, which runs on every text, they would triple the time."""
        if "Σ" not in text and not ("[" in text and _MAYBE_SPECIAL.search(text)):
            return text
        words = _CJK.sub(r" \g<0> ", "".join(filter(_is_kept, text))).split()
        # A bracket is a word of its own anyway, so the space only keeps a special token from matching.
        return " ".join(
            word if word in self.special else (word.lower() if self._lower_case else word).replace("[", "[ ")
            for word in words
        )


def _is_kept(character: str) -> bool:
    return character in "\t\n\r" or (unicodedata.category(character)[0] != "C" and character != "\ufffd")


def read_vocabulary(path: str) -> dict[str, int]:
    """Returns each token's id: its line's number from 0, or the number after a tab, as in ERNIE's files."""
    try:
        with open_binary(path) as file:
            text = file.read().decode("utf-8-sig")
    except (OSError, tf.errors.OpError) as error:
        raise DataError(f"Cannot read the vocabulary {path}: {error}. Check vocab_path.") from None
    except UnicodeDecodeError as error:
        bad_line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path}: line {bad_line} is not UTF-8. Save the vocabulary as UTF-8.") from None
    ids = {}
    # Not splitlines: the Chinese vocabulary holds U+2028, and every id after it would shift.
    for number, line in enumerate(text.split("\n")):
        token, _, given = line.strip(" \t\r").partition("\t")
        if given and not given.isdecimal():
            raise DataError(
                f"{path}: line {number + 1} is {escaped(line[:40])!r}. "
                "A line should hold a token, or a token, a tab and its id."
            )
        if token:
            ids[token] = int(given or number)
    if missing := [token for token in _NEEDED if token not in ids]:
        raise DataError(
            f"{path} lacks {', '.join(missing)}. vocab_path should name a BERT vocab.txt, a token a line."
        )
    return ids


def is_uncased(vocabulary: Iterable[str]) -> bool:
    return not _has_words(vocabulary, str.istitle)


def _has_words(vocabulary: Iterable[str], kind: Callable[[str], bool]) -> bool:
    """Markers such as [CLS] and <S> are not words, and scripts without case do not count."""
    words = [token for token in vocabulary if token[0].islower() or token[0].isupper()]
    return sum(map(kind, words)) > _STRAY_SHARE * len(words)


def _is_accented(word: str) -> bool:
    return any(map(unicodedata.combining, unicodedata.normalize("NFD", word)))

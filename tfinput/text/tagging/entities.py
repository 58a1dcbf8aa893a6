"""From a text to its words, and from the tags of words to entities."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from tfinput.text.tagging.tag_set import OUTSIDE, PREFIXED

# Over the kinds of `_kind`. As in most tagged corpora, 3.5 and e-mail are one word, and Ann's is two.
_WORD = re.compile(r"(?:(?<=w)')?w+(?:-w+)*|[^ ]")
_WITHOUT_SPACES = ("CJK", "HIRAGANA", "KATAKANA")


class Entity(NamedTuple):
    """`text` is the characters from `start` to before `end`."""

    label: str
    text: str
    start: int
    end: int


class Sentence(NamedTuple):
    """A text, and where each of its words begins and ends."""

    text: str
    spans: list[tuple[int, int]]

    @classmethod
    def of(cls, given: str | Sequence[str]) -> "Sentence":
        """Splits a text into words. The text of a list of words has a space between them."""
        if isinstance(given, str):
            return cls(given, [found.span() for found in _WORD.finditer("".join(map(_kind, given)))])
        spans, start = [], 0
        for word in given:
            spans.append((start, start + len(word)))
            start += len(word) + 1
        return cls(" ".join(given), spans)

    @property
    def words(self) -> list[str]:
        return [self.text[start:end] for start, end in self.spans]

    def entities(self, tags: Sequence[str], *, runs: bool) -> list[Entity]:
        """An I- tag that continues nothing begins an entity. If `runs`, so do tags with no prefix."""
        found: list[Entity] = []
        continued = None
        for tag, (start, end) in zip(tags, self.spans, strict=True):
            parts = PREFIXED.fullmatch(tag)
            prefix, label = parts.groups() if parts else ("I" if runs else "S", tag)
            if label == continued and prefix in "IEL":
                start = found.pop().start
            if tag != OUTSIDE:
                found.append(Entity(label, self.text[start:end], start, end))
            continued = label if prefix in "BI" and tag != OUTSIDE else None
        return found


def _kind(character: str) -> str:
    """Returns w for a part of a word, - for what joins two, ' or a space for those, and . for a word of its own."""
    if character in "-.'’":
        return "-" if character in "-." else "'"
    category = unicodedata.category(character)
    if category[0] == "Z" or category == "Cc":
        return " "
    is_letter = category[0] in "LMN" or category == "Cf" or character == "_"
    return "w" if is_letter and not unicodedata.name(character, "").startswith(_WITHOUT_SPACES) else "."

"""A sentence's words and tags as table columns, and the numbers that the tags get."""

import re
from collections.abc import Collection, Mapping, Sequence

from tfinput.errors import escaped, nearest_hint
from tfinput.sources.tables.labels.lists import spelled_list
from tfinput.sources.tables.labels.marks import NO_LABEL
from tfinput.sources.tables.rows import BadRow, Cell
from tfinput.sources.tables.table import Column

_INTEGER = re.compile(r"-?[0-9]{1,9}")
# Words in a list are in quotes, so "[1]" is a word.
_LIST_OF_WORDS = re.compile(r"\s*[\[({]((['\"]|np\.).*)?[\])}]\s*", re.DOTALL)


class Words(Column):
    """A list, a data frame's spelling of one, or a string with spaces between its items."""

    are_labels = False

    def convert(self, value: Cell) -> list[str]:
        if isinstance(value, list):
            return value
        text = value or ""
        is_list = self.are_labels or _LIST_OF_WORDS.fullmatch(text)
        items = spelled_list(text, strict=True) if is_list else None
        return [word.decode() for word in text.encode().split()] if items is None else items


class Tags(Words):
    """Takes any tag, unless it is given the `known` ones or told that they are `numbers`.

    `names` are those of the numbers, which a file may write in their place.
    """

    are_labels = True

    def __init__(
        self, known: Collection[str] | None, *, numbers: bool, known_from: str, names: Sequence[str]
    ) -> None:
        self._known, self._numbers, self._known_from = known, numbers, known_from
        self._cells = {name: str(number) for number, name in enumerate(names) if not _INTEGER.fullmatch(name)}
        self._accepted: set[str] = set()

    def convert(self, value: Cell) -> list[str]:
        tags = [tag.strip() for tag in super().convert(value)]
        if self._cells:
            tags = [self._cells.get(tag, tag) for tag in tags]
        for tag in () if self._accepted.issuperset(tags) else tags:
            self._check(tag)
            self._accepted.add(tag)
        return tags

    def _check(self, tag: str) -> None:
        has = f"has the tag {escaped(tag[:40])!r}"
        if not tag:
            raise BadRow("has a word with an empty tag. Fill it in.")
        if self._numbers and not _INTEGER.fullmatch(tag):
            known = "do not name it" if self._cells else "have numbers"
            raise BadRow(f"{has}, but the training files {known}. Use one kind, or set label_map.")
        if self._known is not None and tag not in self._known and not is_untagged(tag):
            raise BadRow(
                f"{has}, which is not in {self._known_from}. Correct it, or list every tag in label_map. "
                f"{escaped(nearest_hint(tag, self._known))}"
            )


def check_sentence(sentence: Mapping[str, list[str]]) -> None:
    words, tags = len(sentence["words"]), len(sentence["tags"])
    if words != tags:
        raise BadRow(f"has {tags} tags for {words} words. Give each word one tag.")


def is_untagged(tag: str) -> bool:
    return tag in map(str, NO_LABEL)


def are_numbers(tags: Collection[str]) -> bool:
    return all(map(_INTEGER.fullmatch, tags))


def numbered(tags: Collection[str]) -> dict[str, int]:
    """Returns a label map with O as 0, and then the other tags by code point."""
    names = sorted((tag for tag in tags if not is_untagged(tag)), key=lambda tag: (tag != "O", tag))
    return {tag: number for number, tag in enumerate(names)}

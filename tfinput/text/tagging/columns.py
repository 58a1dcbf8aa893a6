"""A sentence's words and tags as table columns, and the numbers that the tags get."""

import re
from collections.abc import Collection, Mapping

from tfinput.errors import escaped, nearest_hint
from tfinput.sources.tables.rows import BadRow, Cell
from tfinput.sources.tables.table import Column

_INTEGER = re.compile(r"-?[0-9]{1,9}")


class Words(Column):
    """A list, or a string with spaces between its items."""

    def convert(self, value: Cell) -> list[str]:
        return (
            value if isinstance(value, list) else [word.decode() for word in (value or "").encode().split()]
        )


class Tags(Words):
    """Takes any tag, unless it is given the `known` ones or told that they are `numbers`."""

    def __init__(self, known: Collection[str] | None, *, numbers: bool, known_from: str) -> None:
        self._known, self._numbers, self._known_from = known, numbers, known_from
        self._accepted: set[str] = set()

    def convert(self, value: Cell) -> list[str]:
        tags = [tag.strip() for tag in super().convert(value)]
        for tag in () if self._accepted.issuperset(tags) else tags:
            self._check(tag)
            self._accepted.add(tag)
        return tags

    def _check(self, tag: str) -> None:
        has = f"has the tag {escaped(tag[:40])!r}"
        if not tag:
            raise BadRow("has a word with an empty tag. Fill it in.")
        if self._numbers and not _INTEGER.fullmatch(tag):
            raise BadRow(f"{has}, but the training files have numbers. Use one kind, or set label_map.")
        if self._known is not None and tag not in self._known:
            raise BadRow(
                f"{has}, which is not in {self._known_from}. Correct it, or list every tag in label_map. "
                f"{escaped(nearest_hint(tag, self._known))}"
            )


def check_sentence(sentence: Mapping[str, list[str]]) -> None:
    words, tags = len(sentence["words"]), len(sentence["tags"])
    if words != tags:
        raise BadRow(f"has {tags} tags for {words} words. Give each word one tag.")


def are_numbers(tags: Collection[str]) -> bool:
    return all(map(_INTEGER.fullmatch, tags))


def numbered(tags: Collection[str]) -> dict[str, int]:
    """Returns a label map with O as 0, and then the other tags by code point."""
    return {tag: number for number, tag in enumerate(sorted(tags, key=lambda tag: (tag != "O", tag)))}

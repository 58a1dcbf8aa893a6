"""A document's fields as table columns, and the checks that keep its labels on the right tokens."""

import unicodedata
from collections.abc import Mapping, Sequence

from tfinput.errors import escaped
from tfinput.sources.tables.conll import SPACE, cells
from tfinput.sources.tables.rows import BadRow, Cell
from tfinput.sources.tables.table import TextLists
from tfinput.text.documents.config import Feature, Reading, Sequencer


class Field(TextLists):
    """Each document's items."""

    def convert(self, value: Cell) -> list[str]:
        # A letter and its accent are one character, however they were typed.
        return [unicodedata.normalize("NFC", item) for item in super().convert(value)]


class DocumentCheck:
    """Refuses a document whose labels are missing, or would not line up with its tokens."""

    def __init__(self, features: Sequence[tuple[Feature, Reading]]) -> None:
        self.features = features
        processors = {feature.processor for feature, _ in features}
        self._aligns = {"tokenngrambow", "multilabeltags"} <= processors

    def __call__(self, document: Mapping[str, list[str]]) -> None:
        lengths: dict[str, dict[str, int]] = {"tokenngrambow": {}, "multilabeltags": {}}
        for feature, (sequencer, multi) in self.features:
            items = document[feature.field]
            if feature.processor == "label" and not multi:
                _check_single_label(feature.field, _elements(feature, sequencer, items))
            elif feature.processor == "multilabeltags" or (self._aligns and feature.processor in lengths):
                lengths[feature.processor][feature.field] = len(_elements(feature, sequencer, items))
            elif sequencer.kind == "column":
                _elements(feature, sequencer, items)
        for field, tags in lengths["multilabeltags"].items() if self._aligns else ():
            if tags not in lengths["tokenngrambow"].values():
                other, tokens = next(iter(lengths["tokenngrambow"].items()))
                raise BadRow(
                    f"has {tags} tags in {field!r} for {tokens} tokens in {other!r}. "
                    "Give each token a tag, and check the sequencers of both."
                )


def _check_single_label(field: str, elements: list[str]) -> None:
    count = sum(bool(element.strip(SPACE)) for element in elements)
    if count == 0:
        raise BadRow(f"has no label in {field!r}. Fill it in.")
    if count > 1:
        raise BadRow(f"has {count} labels in {field!r}, but the training documents have one each. Keep one.")


def _elements(feature: Feature, sequencer: Sequencer, items: list[str]) -> list[str]:
    """Returns what `terms.elements` will, or raises BadRow where it could not."""
    if sequencer.kind == "items":
        return items
    if sequencer.kind == "words":
        return [word.decode() for item in items for word in item.encode().split()]
    parts = [part for item in items for part in item.split(sequencer.separator or "\n") if part.strip(SPACE)]
    column = sequencer.column
    if column is None:
        return parts
    # Counted from the end, a tag column must not reach the token itself.
    needed = column + 1 if column >= 0 else (feature.processor == "multilabeltags") - column
    rows = list(map(cells, parts))
    for part, row in zip(parts, rows, strict=True):
        if len(row) < needed or len(row) != len(rows[0]):
            raise BadRow(
                f"has the token line {escaped(part[:40])!r} in {feature.field!r}, with {len(row)} columns and "
                f"not {max(needed, len(rows[0]))}. Give each token all its columns, or correct the sequencer."
            )
    return [row[column] for row in rows]

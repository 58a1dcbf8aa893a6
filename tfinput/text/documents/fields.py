"""A document's fields as table columns, and the checks that keep its labels on the right tokens."""

import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from tfinput.errors import escaped, nearest
from tfinput.sources.tables.conll import SPACE, cells
from tfinput.sources.tables.labels.cells import loosely
from tfinput.sources.tables.labels.lists import CLASS_LIST, spelled_list
from tfinput.sources.tables.rows import BadRow, Cell, NoExample, NotWanted
from tfinput.sources.tables.table import TextLists
from tfinput.text.documents.config import Feature, Reading, Sequencer


class Field(TextLists):
    """Each document's items. `names` has the name of each class number, where the field holds such `labels`.

    A cell that spells a list is read as one, unless the field is known to hold no `lists`.
    """

    def __init__(self, *, labels: bool = False, lists: bool = True, names: Sequence[str] = ()) -> None:
        super().__init__()
        self._labels, self._lists = labels, lists
        self._names = {str(number): name for number, name in enumerate(names)}

    def convert(self, value: Cell) -> list[str]:
        if self._lists and isinstance(value, str):
            items = spelled_list(value, strict=self._labels)
            value = value if items is None else items
        # A letter and its accent are one character, however they were typed.
        return [unicodedata.normalize("NFC", self._names.get(item, item)) for item in super().convert(value)]


class Classes(NamedTuple):
    """The labels that an output may have, or None for any.

    With `only`, the others are left out and no fault, except a known one in a spelling that is not `stated`.
    """

    known: Collection[str] | None
    means_none: Callable[[str], bool]
    only: bool = False
    stated: Collection[str] = ()

    def drops(self, label: str) -> bool:
        if not self.only or label in (known := self.known or ()):
            return False
        return label in self.stated or loosely(label) not in map(loosely, known)


class DocumentCheck:
    """Refuses a document whose labels are missing or unknown, or would not line up with its tokens.

    A document needs something in one of the fields `needed`, if there are any.
    """

    def __init__(
        self,
        features: Sequence[tuple[Feature, Reading]],
        classes: Mapping[Feature, Classes],
        needed: Collection[str],
    ) -> None:
        self.features, self._needed = features, needed
        self._classes = [classes.get(feature) for feature, _ in features]
        processors = {feature.processor for feature, _ in features}
        self._aligns = {"tokenngrambow", "multilabeltags"} <= processors

    def __call__(self, document: Mapping[str, list[str]]) -> None:
        lengths: dict[str, dict[str, int]] = {"tokenngrambow": {}, "multilabeltags": {}}
        if self._needed and not any(item.strip() for field in self._needed for item in document[field]):
            raise NoExample("has no text.")
        for (feature, (sequencer, multi)), classes in zip(self.features, self._classes, strict=True):
            items = document[feature.field]
            if feature.processor == "label" and not multi:
                _check_single_label(feature, _elements(feature, sequencer, items), classes)
            elif feature.processor == "multilabeltags" or (self._aligns and feature.processor in lengths):
                elements = _elements(feature, sequencer, items)
                lengths[feature.processor][feature.field] = len(elements)
                if classes and classes.known is not None and not classes.only:
                    own = (tag for element in set(elements) for tag in element.split(feature.tag_separator))
                    _check_known(feature.field, {tag.strip(SPACE) for tag in own} - {""}, classes.known)
            elif sequencer.kind == "column":
                _elements(feature, sequencer, items)
        for field, tags in lengths["multilabeltags"].items() if self._aligns else ():
            if tags not in lengths["tokenngrambow"].values():
                other, tokens = next(iter(lengths["tokenngrambow"].items()))
                raise BadRow(
                    f"has {tags} tags in {field!r} for {tokens} tokens in {other!r}. "
                    "Give each token a tag, and check the sequencers of both."
                )


def _check_single_label(feature: Feature, elements: list[str], classes: Classes | None) -> None:
    """An input has no `classes`, and may hold any value."""
    field, labels = feature.field, list(filter(None, (element.strip(SPACE) for element in elements)))
    if not labels:
        raise BadRow(f"has no label in {field!r}. Fill it in.")
    if len(labels) > 1:
        raise BadRow(
            f"has {len(labels)} labels in {field!r}, but the training documents have one each. Keep one."
        )
    if classes is None:
        return
    if classes.means_none(labels[0].removesuffix(".0")):
        raise NoExample(f"has the label {labels[0]} in {field!r}, which means that it has none.")
    if classes.drops(labels[0]):
        raise NotWanted
    if classes.known is not None:
        _check_known(field, labels, classes.known)
    elif not feature.sequencer and (found := CLASS_LIST.fullmatch(labels[0])):
        separator = found["separator"] or " "
        raise BadRow(
            f"has the label {labels[0][:40]!r} in {field!r}. Give the feature sequencer: "
            f'{{separator: "{separator}"}} if that is a list of classes, or sequencer: items if it is one.'
        )


def _check_known(field: str, labels: Collection[str], known: Collection[str]) -> None:
    if unknown := sorted(label for label in labels if label not in known):
        near = nearest(unknown[0], known)
        hint = f" Did you mean {escaped(near)!r}?" if near else ""
        raise BadRow(
            f"has the label {escaped(unknown[0][:40])!r} in {field!r}, which the training documents lack. "
            f"Correct it, or train on that class.{hint}"
        )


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

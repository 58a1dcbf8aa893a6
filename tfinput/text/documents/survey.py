"""A first pass over the training files, for how each feature is to be read."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tfinput.sources.tables.conll import conll_column
from tfinput.sources.tables.formats import format_in, read_chunks
from tfinput.sources.tables.labels.cells import NUMBER
from tfinput.sources.tables.labels.lists import spelled_list
from tfinput.sources.tables.labels.marks import (
    NO_LABEL,
    is_blank,
    is_blank_among_numbers,
    marks_of_no_label,
    settled_marks,
    signs_in,
)
from tfinput.sources.tables.lines import Lines
from tfinput.sources.tables.options import Wanted
from tfinput.sources.tables.rows import Cell
from tfinput.sources.tables.table_file import TableFile
from tfinput.text.documents.config import OF_TEXT, DocumentsConfig, Feature, Reading


class Survey(NamedTuple):
    """Each feature's reading, and the labels that mean "none" in each output field with one label a row."""

    readings: dict[str, Reading]
    marks: dict[str, list[str]]


def survey(paths: Sequence[str], config: DocumentsConfig, named: Collection[str]) -> Survey:
    """`named` are the fields whose classes the files name."""
    features = config.features.values()
    fields = list(dict.fromkeys(feature.field for feature in features))
    labels: dict[str, set[str]] = {each.field: set() for each in features if each.processor == "label"}
    kinds: dict[str, set[str]] = {field: set() for field in fields}
    for path in paths:
        for chunk in read_chunks(path, config, Wanted(fields, fields, config.columns), keep_empty=False):
            for field, values in zip(fields, chunk.columns, strict=False):
                kinds[field].update(map(_kind, values))
                if field in labels:
                    labels[field].update(value.strip() for value in values if isinstance(value, str))
    # One text in brackets does not make lists of the others.
    lists = {
        field
        for field, own in kinds.items()
        if "list" in own or ("spelled" in own and (field in labels or "text" not in own))
    }
    conll = next((path for path in paths if format_in(path, config) == "conll"), None)
    token_lines = {
        each.field
        for each in features
        if each.reading(lists=each.field in lists, column=None).sequencer.kind == "column"
    }

    def column(feature: Feature) -> int | None:
        is_text = feature.processor in OF_TEXT
        if conll and not (feature.sequencer or feature.processor == "label" or feature.field in lists):
            return conll_column(Lines(TableFile(conll, config.encoding)), "words" if is_text else "tags")
        return 0 if is_text and feature.field in token_lines else None

    readings = {
        name: each.reading(lists=each.field in lists, column=column(each))
        for name, each in config.features.items()
    }
    single = [
        each.field
        for name, each in config.class_outputs.items()
        if each.processor == "label" and not readings[name].multi
    ]
    marks = {
        field: list(map(str, NO_LABEL)) if field in named else _marks(labels[field], paths, config)
        for field in single
    }
    return Survey(readings, marks)


def _kind(value: Cell) -> str:
    if isinstance(value, list):
        return "list"
    return "empty" if not value else "text" if spelled_list(value, strict=False) is None else "spelled"


def _marks(labels: Collection[str], paths: Sequence[str], config: DocumentsConfig) -> list[str]:
    numbers = {float(label) for label in labels if NUMBER.fullmatch(label)}
    words = {label for label in labels if label and not NUMBER.fullmatch(label)}
    blanks = (
        set(words) if numbers and all(map(is_blank_among_numbers, words)) else set(filter(is_blank, words))
    )
    blanks -= config.stated_names | signs_in(words)
    return [*map(str, settled_marks(marks_of_no_label(numbers), config, paths, "classes")), *blanks]

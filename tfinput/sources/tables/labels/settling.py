"""Decides what a table's labels are, from its training files and the config."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfinput.classes import DROPPED, ClassOptions, unify
from tfinput.errors import ConfigError, DataError, escaped
from tfinput.sources.holdout import Side
from tfinput.sources.tables.classes import Carried, LabelFiles
from tfinput.sources.tables.labels.cells import Flag, Label, Spelling, loosely
from tfinput.sources.tables.labels.marks import (
    MAYBE_BLANK,
    NO_LABEL,
    is_blank,
    is_blank_among_numbers,
    settled_marks,
    signs_in,
)
from tfinput.sources.tables.labels.options import LABEL, LabelOptions, class_names
from tfinput.sources.tables.labels.survey import Survey, survey, with_columns
from tfinput.sources.tables.table import Column, GoodRows, Scan

# A row of a multi-label batch has a value for each class.
_MOST_CLASSES_IN_LISTS = 1 << 20


@dataclasses.dataclass(frozen=True)
class Labels:
    """What a task's labels are, in every mode. Its repr holds all that decides them.

    Attributes:
        classes: The name of each class, or its number as text unless they are `named`. It is empty for scores.
        dtype: int64 for a class, float32 for a score, and uint8 for a 0 or a 1 for each class.
        spelling, carried: How the column `label` is read.
        flags: The class of each of `label_columns`, or DROPPED.
    """

    classes: Mapping[int, str]
    named: bool
    dtype: str
    spelling: Spelling
    carried: Carried
    flags: Mapping[str, int]

    @property
    def names(self) -> dict[int, str]:
        return dict(self.classes) if self.named else {}

    @property
    def count(self) -> int | None:
        """The outputs that a classifier needs, or None if the labels are no class numbers."""
        return max(self.classes) + 1 if self.classes and min(self.classes) >= 0 else None

    @property
    def multi(self) -> bool:
        return self.dtype == "uint8"

    def added_to(self, scan: Scan) -> Scan:
        """Returns the scan with the columns of labels too. It leaves out the rows of dropped classes."""
        own: dict[str, Column] = {name: Flag() for name in self.flags} or {LABEL: Label(self.spelling)}
        return dataclasses.replace(with_columns(scan, own), classes={LABEL: self.carried})

    def of(self, rows: GoodRows) -> np.ndarray:
        """Returns the labels of some rows of that scan: [n], or [n, count] if they are `multi`."""
        if not self.multi:
            return np.array(rows.values[LABEL], self.dtype)
        hot = np.zeros([len(rows.lines), self.count or 0], np.uint8)
        for name, label in self.flags.items():
            if label != DROPPED:
                hot[:, label] |= np.array(rows.values[name], np.uint8)
        for row, labels in enumerate(() if self.flags else rows.values[LABEL]):
            hot[row, labels] = 1
        return hot

    def report_missing(self, side: Side | None, labels: np.ndarray) -> None:
        """Warns of the classes that a side of the holdout lacks, given what `of` gave for all its rows."""
        if side:
            present = set((np.flatnonzero(labels.any(axis=0)) if self.multi else np.unique(labels)).tolist())
            side.report_missing(name for label, name in self.classes.items() if label not in present)


def settle_labels(
    options: LabelOptions,
    files: LabelFiles,
    scan: Callable[[Sequence[str]], Scan],
    *,
    label_type: str | None = "int",
    decimal_comma: bool = False,
) -> Labels:
    """Returns the labels of the training files or, where nothing needs those, of the evaluation files.

    Args:
        options, files: The task's.
        scan: Returns a pass over some files in the task's other columns, as training reads them.
        label_type: "int" for classes, "float" for scores, or None for whichever the files have.
        decimal_comma: Whether 2,25 is 2.25.
    """
    if columns := options.label_columns:
        classes, changes = _changed(dict(enumerate(columns)), options, files)
        flags = {name: changes[label] for label, name in enumerate(columns)}
        return Labels(classes, True, "uint8", Spelling(), Carried([], {}), flags)
    found = (
        survey(scan(files.deciding), options, decimal_comma)
        if files.deciding
        else Survey(lists=bool(options.label_separator))
    )
    spelling = Spelling(
        label_type="int" if found.lists else label_type,
        decimal_comma=decimal_comma,
        separator=options.label_separator,
        lists=found.lists,
        width=found.width,
        drops_others=bool(options.classes and not options.label_map),
    )
    evaluated = functools.partial(_evaluation_survey, options, files, scan, decimal_comma)
    own, named, spelling, carried = _own_classes(options, files, found, evaluated, spelling)
    are_floats = label_type == "float"
    if label_type is None and not (named or found.lists or options.changes_classes):
        # One model takes both splits.
        are_floats = found.has_floats or evaluated().has_floats
    if are_floats and not options.changes_classes:
        return Labels(own if named else {}, named, "float32", spelling, carried, {})
    if options.changes_classes and not named and (are_floats or found.has_fractions):
        raise ConfigError(
            "rename_classes and classes are for classes, and these labels are scores. Remove them."
        )
    if options.changes_classes or found.lists:
        own, changes = _changed(own, options, files)
        spelling = dataclasses.replace(spelling, changes=changes)
    if found.lists and not 0 <= min(own, default=0) <= max(own, default=0) < _MOST_CLASSES_IN_LISTS:
        raise DataError(
            f"{', '.join(files.deciding)}: lists of classes hold numbers from {min(own):,} to {max(own):,}, and each "
            "number is a place in a vector. List the classes in label_map."
        )
    dtype = "uint8" if found.lists else "float32" if are_floats else "int64"
    spelling = dataclasses.replace(spelling, label_type="int")
    return Labels(own, named or options.changes_classes, dtype, spelling, carried, {})


def _own_classes(
    options: LabelOptions,
    files: LabelFiles,
    found: Survey,
    evaluated: Callable[[], Survey],
    spelling: Spelling,
) -> tuple[dict[int, str], bool, Spelling, Carried]:
    """Returns the classes before `rename_classes` and `classes`, whether they have names, and how to read them."""
    replaced, label_map = dataclasses.replace, options.label_map
    if label_map:
        if found.width and set(label_map.values()) != set(range(found.width)):
            raise ConfigError(
                f"Each row has a 0 or a 1 for {found.width} classes, so label_map must list as many."
            )
        spelling = replaced(spelling, names=label_map, names_from="label_map")
        return class_names(label_map), True, spelling, files.carried(options, LABEL, label_map)
    carried = files.carried(options, LABEL, reordered=bool(options.classes))
    if carried.cells.keys() & set(files.deciding):
        names = {name: label for label, name in enumerate(carried.names)}
        spelling = replaced(spelling, names=names, marks=NO_LABEL, width=None)
        return dict(enumerate(carried.names)), True, spelling, carried
    if found.width:
        return {label: str(label) for label in range(found.width)}, False, spelling, Carried([], {})
    if spelling.label_type != "float" and (label_map := _sorted_names(options, files, found)):
        # The config may name a class that only evaluation has. It comes last, so that the others keep their numbers.
        seen = set(map(loosely, label_map))
        if unseen := {name for name in options.stated_names if loosely(name) not in seen}:
            for name in sorted(unseen.intersection(evaluated().words)):
                label_map[name] = len(label_map)
        spelling = replaced(spelling, names=label_map, names_from="the training data")
        return class_names(label_map), True, spelling, files.carried(options, LABEL, label_map)
    key = "classes" if options.rename_classes else "label_map"
    marks = [] if spelling.label_type == "float" else settled_marks(found.marks, options, files.deciding, key)
    if (options.rename_classes or found.lists) and not options.classes:
        # Merging closes the gaps, and a vector ends at the last class. Both depend on which numbers training has.
        files.require_training(
            "has lists of classes" if found.lists else "has labels that rename_classes changes"
        )
    numbers = sorted({int(float(label)) for label in found.wholes}.difference(marks))
    return {number: str(number) for number in numbers}, False, replaced(spelling, marks=marks), carried


def _sorted_names(options: LabelOptions, files: LabelFiles, found: Survey) -> dict[str, int]:
    """Returns the label of each name, or nothing if the labels are numbers."""
    stated = options.stated_names | signs_in(found.words)
    if not (found.mostly_words or stated.intersection(found.words)):
        return {}
    if not options.classes:
        files.require_training("has names for labels")
    is_mixed = options.classes or not found.mostly_words or stated.intersection(found.wholes)
    blank = is_blank if found.mostly_words else is_blank_among_numbers
    names = sorted(
        name
        for name in [*found.words, *(found.wholes if is_mixed else ())]
        if name in stated or not (blank(name) or is_blank(name))
    )
    unstated, origin = [name for name in names if name not in stated], ", ".join(files.deciding)
    if options.classes:
        check_dropped(unstated, stated.intersection(names), options, origin)
    else:
        _check_names(unstated, names, origin, found.lists)
    return {name: label for label, name in enumerate(names)}


def check_dropped(unstated: Iterable[str], stated: Iterable[str], options: ClassOptions, origin: str) -> None:
    """Stops before `classes` drops a label that is only another spelling of one that the config names."""
    by_spelling = {loosely(name): name for name in sorted(stated)}
    for name in sorted(unstated):
        if twin := by_spelling.get(loosely(name)):
            into = escaped(options.rename_classes.get(twin, twin))
            raise DataError(
                f"{origin}: the label '{escaped(name)}' may be another spelling of '{escaped(twin)}', and `classes` "
                f"would leave it out. Set rename_classes: {{'{escaped(name)}': '{into}'}} or, to leave it out, rename "
                "it to something else."
            )


def _check_names(unstated: Sequence[str], names: Collection[str], origin: str, lists: bool) -> None:
    """Stops at a name that may be no class of its own."""
    known, by_spelling = set(names), dict[str, str]()
    for name in unstated:
        has = f"{origin}: the label '{escaped(name)}'"
        if name in MAYBE_BLANK:
            raise DataError(
                f"{has} may be a class, or may mean that a row has no label. List the classes in `classes`, with it "
                "or without it."
            )
        if (twin := by_spelling.setdefault(loosely(name), name)) != name:
            raise DataError(
                f"{has} may be another spelling of '{escaped(twin)}'. Merge them with rename_classes: "
                f"{{{escaped(name)}: {escaped(twin)}}}, or list both in `classes`."
            )
        for separator in () if lists else set(re.findall(r"[,;| ]", name)):
            parts = [part.strip() in known for part in name.split(separator) if part.strip()]
            if len(parts) > 1 and (all(parts) if separator == " " else any(parts)):
                raise DataError(
                    f'{has} may be a list of classes. If so, set label_separator: "{separator}". If not, list the '
                    "classes in `classes`."
                )


def _changed(
    own: Mapping[int, str], options: LabelOptions, files: LabelFiles
) -> tuple[dict[int, str], dict[int, int]]:
    """Returns the classes after `rename_classes` and `classes`, and what each of the `own` labels becomes."""
    # A negative label could not be told from DROPPED.
    renumbers = min(own, default=0) < 0 and options.changes_classes
    places = {label: place if renumbers else label for place, label in enumerate(own)}
    # Only the training files could show that a name is misspelt.
    elsewhere = () if files.training or options.label_map or options.label_columns else options.stated_names
    names, changes = unify(
        {"": {places[label]: own[label] for label in own}}, options, elsewhere=lambda: elsewhere
    )
    return names, {label: changes[""].get(place, place) for label, place in places.items()}


def _evaluation_survey(
    options: LabelOptions, files: LabelFiles, scan: Callable[[Sequence[str]], Scan], decimal_comma: bool
) -> Survey:
    """The faults of evaluation's files are reported when those are used."""
    with contextlib.suppress(ConfigError, DataError, OSError, tf.errors.OpError):
        if files.evaluation not in ([], files.deciding):
            return survey(scan(files.evaluation), options, decimal_comma)
    return Survey()

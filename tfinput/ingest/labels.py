"""The map from a file's category ids to the labels that records hold. Label 0 is the background."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from tfinput.detection.records.schema import Category, Content
from tfinput.errors import DataError
from tfinput.ingest import limits
from tfinput.ingest.formats.coco.annotations import CocoFile, as_id, id_key, show
from tfinput.ingest.report import Kind, Report
from tfinput.sources import manifest

_SOLE_CLASS = Category(id=1, label=0, name="object", objects=0)


class LabelMap(NamedTuple):
    """`classes` is in label order. `by_key` gives the class of an annotation by `id_key(category_id)`."""

    classes: list[Category]
    by_key: dict[str, Category]


def read_categories(path: Path, file: CocoFile, report: Report) -> dict[str, Category]:
    """Returns the file's categories by `id_key`, with their annotations counted and no label yet."""
    used = Counter(id_key(annotation.category_id) for annotation in file.annotations)
    if not file.categories:
        return _made_up(file, used, report)

    categories: dict[str, Category] = {}
    for index, entry in enumerate(file.categories):
        id_ = as_id(entry.id)
        if id_ is None:
            raise DataError(
                f"{path}: categories[{index}] has the id {show(entry.id)}. Give it an integer or a string."
            )
        key = str(id_)
        name = key if entry.name is None else str(entry.name)
        if key not in categories:
            categories[key] = Category(id_, 0, name, used[key])
        elif categories[key].name == name:
            report.add(Kind.REPEATED_CATEGORY, _describe(categories[key]))
        else:
            raise DataError(
                f"{path}: category id {show(id_)} is both {show(categories[key].name)} and {show(name)}, "
                "so its objects could be either. Give each category its own id."
            )
    for name, count in Counter(category.name for category in categories.values()).items():
        if count > 1:
            report.add(Kind.DUPLICATE_CATEGORY_NAME, f"{show(name)} names {count} categories")
    return categories


def keep_ids(path: Path, categories: dict[str, Category]) -> LabelMap:
    """Labels categories with their ids, raised just enough that no used one falls on the background."""
    numbers = {key: _number(key) for key in categories}
    whole = {key: number for key, number in numbers.items() if number is not None}
    if len(set(whole.values())) < len(categories):
        return renumber(categories)
    shift = 1 - min([1, *(number for key, number in whole.items() if categories[key].objects)])
    labels = {key: number + shift for key, number in whole.items() if number + shift > 0}
    if max(labels.values(), default=0) > limits.LABEL:
        raise DataError(
            f"{path} has the category id {max(whole.values())}, and labels stop at {limits.LABEL:,}. "
            "Convert with --contiguous, which renumbers them."
        )
    return _label_map(categories, labels)


def renumber(categories: dict[str, Category]) -> LabelMap:
    """Labels categories 1, 2, ... in id order. Unused ones count, so that splits with one list agree."""
    keys = sorted(categories, key=lambda key: (_number(key) is None, _number(key) or 0, key))
    return _label_map(categories, {key: label for label, key in enumerate(keys, 1)})


def share(path: Path, categories: dict[str, Category], manifest_path: Path) -> LabelMap:
    """Labels categories as a manifest does. They are matched by name, as exports number splits apart."""
    theirs = _read_classes(manifest_path)
    exact = {(str(other.id), other.name): other.label for other in theirs}
    names = Counter(other.name for other in theirs)
    named = {other.name: other.label for other in theirs if names[other.name] == 1}
    our_names = Counter(category.name for category in categories.values())

    labels = {}
    for key, category in categories.items():
        by_name = named.get(category.name) if our_names[category.name] == 1 else None
        if label := exact.get((key, category.name), by_name):
            labels[key] = label
        elif category.objects:
            raise DataError(
                f"{path} uses {_describe(category)}, which matches no one class of {manifest_path}. List the "
                "same categories in both annotation files, and convert the first with --contiguous."
            )
    ours = _label_map(categories, labels)
    taken = set(labels.values())
    # A class that this file lacks keeps its label, under its name if its id means something else here.
    absent = [
        Category(other.name if str(other.id) in categories else other.id, other.label, other.name, 0)
        for other in theirs
        if other.label not in taken
    ]
    return LabelMap(sorted(ours.classes + absent, key=lambda category: category.label), ours.by_key)


def report_changes(categories: dict[str, Category], labels: LabelMap, report: Report) -> None:
    for key, category in categories.items():
        if key not in labels.by_key:
            report.add(Kind.UNUSED_CATEGORY, _describe(category))
        elif (label := labels.by_key[key].label) != _number(str(category.id)):
            report.add(Kind.LABELS_SHIFTED, f"{_describe(category)} has label {label}")


def report_disagreements(labels: LabelMap, manifests: Iterable[Path], report: Report) -> None:
    """Reports the detection manifests that give a class of the same name another label."""
    for path in manifests:
        try:
            theirs = _read_classes(path)
        except DataError:
            continue
        pairs, named = (
            {(each.name, each.label) for each in theirs},
            {each.name: each.label for each in theirs},
        )
        for ours in labels.classes:
            if ours.name in named and (ours.name, ours.label) not in pairs:
                case = f"{show(ours.name)} has label {ours.label} here and {named[ours.name]} in {path.name}"
                report.add(Kind.LABELS_DISAGREE, case)
                break


def _made_up(file: CocoFile, used: Counter[str], report: Report) -> dict[str, Category]:
    if used and all(annotation.category_id is None for annotation in file.annotations):
        report.add(Kind.NO_CATEGORIES, 'no annotation has a category_id, so all are of one class, "object"')
        return {"": msgspec.structs.replace(_SOLE_CLASS, objects=len(file.annotations))}
    ids = {str(id_): id_ for a in file.annotations if (id_ := as_id(a.category_id)) is not None}
    for id_ in ids.values():
        report.add(Kind.NO_CATEGORIES, f"category_id {show(id_)} is named after its id")
    return {key: Category(id_, 0, key, used[key]) for key, id_ in ids.items()}


def _read_classes(path: Path) -> list[Category]:
    try:
        content = manifest.decode(path.read_bytes(), str(path)).content
        return msgspec.convert(content, Content).categories
    except OSError as error:
        cause = f"cannot be read: {error.strerror}"
    except msgspec.ValidationError as error:
        cause = f"does not describe detection records: {error}"
    raise DataError(f"{path} {cause}. Give the PREFIX{manifest.SUFFIX} that `tfinput convert` wrote.")


def _label_map(categories: dict[str, Category], labels: dict[str, int]) -> LabelMap:
    by_key = {key: msgspec.structs.replace(categories[key], label=label) for key, label in labels.items()}
    return LabelMap(sorted(by_key.values(), key=lambda category: category.label), by_key)


def _number(key: str) -> int | None:
    return int(key) if re.fullmatch(r"-?[0-9]{1,100}", key) else None


def _describe(category: Category) -> str:
    return f"category {show(category.id)} ({show(category.name)})"

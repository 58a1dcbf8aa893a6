"""Gives labels to VOC's classes, which have names and no numbers."""

from collections import Counter
from pathlib import Path

from tfinput.ingest.formats import text_files
from tfinput.ingest.formats.voc.document import VocObject
from tfinput.ingest.model.values import groups, natural_order, show
from tfinput.ingest.report import Kind, Report
from tfinput.sources.tfrecord.schema import Category

_BACKGROUND = ("background", "__background__", "_background_")


def read_classes(
    class_list: Path | None, all_names: set[str], objects: list[VocObject], report: Report
) -> dict[str, Category]:
    """Returns the classes by name, in the order of `class_list`, or else in that of `all_names`.

    `all_names` are those of every split. An object that spells a listed name otherwise gets the list's spelling.
    """
    if class_list is None:
        names = sorted(filter(None, all_names), key=natural_order)
        for alike in groups(names, _spelling).values():
            if len(alike) > 1:
                report.add(Kind.SIMILAR_CATEGORY_NAMES, show(alike))
    else:
        names = list(dict.fromkeys(text_files.read_class_list(class_list)))
        if names and names[0].lower() in _BACKGROUND and names[0] not in all_names:
            del names[0]
        listed = groups(names, _spelling)
        meant = {name: alike[0] for name in all_names if len(alike := listed.get(_spelling(name), [])) == 1}
        for each in objects:
            each.category = meant.get(each.category, each.category)
    used = Counter(each.category for each in objects)
    return {name: Category(name, label, name, used[name]) for label, name in enumerate(names, 1)}


def _spelling(name: str) -> str:
    return name.casefold().replace(" ", "").replace("_", "")

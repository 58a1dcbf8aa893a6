"""Reads a COCO file's "categories", and joins their keypoints into one list."""

from collections import Counter, defaultdict

from tfinput.errors import DataError
from tfinput.ingest import limits
from tfinput.ingest.formats.coco.annotation import CocoAnnotation, KeypointSlots, keypoint_values
from tfinput.ingest.formats.coco.document import CategoryEntry, Document, Unreadable
from tfinput.ingest.model.values import as_id, id_key, natural_order, show
from tfinput.ingest.report import Kind, Report
from tfinput.sources.tfrecord.schema import Category, Keypoints


def read_categories(
    document: Document, annotations: list[CocoAnnotation], report: Report
) -> tuple[dict[str, Category], Keypoints | None]:
    """Returns the categories by `id_key`, and tells each annotation that has keypoints where they go."""
    entries = []
    for entry, _ in document.entries("categories", CategoryEntry):
        if isinstance(entry, Unreadable):
            raise DataError(f"{document.path}: {entry.cause}. Correct it.")
        entries.append(entry)
    used = Counter(annotation.category for annotation in annotations)
    categories = _listed(document, entries, used, report) if entries else _made_up(annotations, used, report)
    return categories, _join_keypoints(entries, annotations, report)


def _listed(
    document: Document, entries: list[CategoryEntry], used: Counter[str], report: Report
) -> dict[str, Category]:
    categories: dict[str, Category] = {}
    for index, entry in enumerate(entries):
        id_ = as_id(entry.id)
        if id_ is None:
            raise DataError(
                f"{document.path}: categories[{index}] has the id {show(entry.id)}. Give it an integer or a "
                "string."
            )
        key = str(id_)
        name = ("" if entry.name is None else str(entry.name).strip()) or key
        if key not in categories:
            categories[key] = Category(id_, 0, name, used[key])
        elif categories[key].name == name:
            report.add(Kind.REPEATED_CATEGORY, f"category {show(categories[key].id)} ({show(name)})")
        else:
            raise DataError(
                f"{document.path}: category id {show(id_)} is both {show(categories[key].name)} and "
                f"{show(name)}, so its objects could be either. Give each category its own id."
            )
    return categories


def _made_up(annotations: list[CocoAnnotation], used: Counter[str], report: Report) -> dict[str, Category]:
    if used and all(annotation.entry.category_id is None for annotation in annotations):
        report.add(Kind.NO_CATEGORIES, 'no annotation has a category_id, so all are of one class, "object"')
        return {"": Category(id=1, label=0, name="object", objects=len(annotations))}
    ids = {str(id_): id_ for each in annotations if (id_ := as_id(each.entry.category_id)) is not None}
    for id_ in ids.values():
        report.add(Kind.NO_CATEGORIES, f"category_id {show(id_)} is named after its id")
    return {key: Category(id_, 0, key, used[key]) for key, id_ in ids.items()}


def _join_keypoints(
    entries: list[CategoryEntry], annotations: list[CocoAnnotation], report: Report
) -> Keypoints | None:
    """Every object gets the points of all categories, and points of one name are one point.

    Unused categories count, so that splits with one list agree.
    """
    posed = [each for each in annotations if len(each.entry.keypoints) > len(b"null")]
    if not posed:
        return None
    names = {
        id_key(entry.id): _distinct(list(map(str, entry.keypoints)))
        for entry in entries
        if entry.keypoints and isinstance(entry.keypoints, list)
    }
    lengths: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for each in posed:
        if each.category not in names:
            lengths[each.category][len(keypoint_values(each.entry)) // 3] += 1
    for key, counts in lengths.items():
        names[key] = [str(number) for number in range(counts.most_common(1)[0][0])]

    joined = list(dict.fromkeys(name for key in sorted(names, key=natural_order) for name in names[key]))
    if len(joined) > limits.KEYPOINTS:
        cause = f"the categories have {len(joined):,} points, and the limit is {limits.KEYPOINTS:,}"
        report.add(Kind.BAD_KEYPOINTS, cause, len(posed))
        return None
    places = {name: place for place, name in enumerate(joined)}
    slots = {key: KeypointSlots([places[name] for name in own], len(joined)) for key, own in names.items()}
    for each in posed:
        each.slots = slots[each.category]
    return Keypoints(joined) if joined else None


def _distinct(names: list[str]) -> list[str]:
    """Numbers the points of one category that have the same name, so that each keeps its own place."""
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} {number}" for number, name in enumerate(names)]

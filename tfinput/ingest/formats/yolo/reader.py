"""Reads one split of a YOLO data set."""

import contextlib
import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tfinput.errors import ConfigError, DataError
from tfinput.ingest import limits
from tfinput.ingest.formats import folders, pairing, text_files
from tfinput.ingest.formats.yolo.description import EXTENSIONS, Description, find_descriptions
from tfinput.ingest.formats.yolo.line import YoloLine, line_format
from tfinput.ingest.formats.yolo.locations import Finder, Found
from tfinput.ingest.model.annotations import AnnotationSet, Item
from tfinput.ingest.model.options import Options
from tfinput.ingest.model.values import as_whole, loose, show
from tfinput.ingest.report import Invalid, Kind, Report
from tfinput.progress import progress_bar
from tfinput.sources.tfrecord.schema import Category

_FEW_BACKGROUNDS = 4


class _Split(NamedTuple):
    """Class names may be listed in a folder `near`. Its `paths` and those of the `others` start from one of `roots`."""

    description: Description | None
    near: list[Path]
    roots: list[Path]
    paths: list[str]
    others: list[str]


def read_yolo(path: Path, options: Options, report: Report) -> AnnotationSet:
    """Reads a data.yaml, an obj.data, a list of images, or a folder that has one of them or label files."""
    split = _choose_split(path, options.split)
    pose, keypoints = (split.description and split.description.pose()) or (None, None)
    found = _find(path, split, options, report)
    images = _image_folder(path, found, options)
    items, listed_objects = _read_items(found, images, split.roots[0], options, report)

    lines = [line for item in items for line in item.annotations if isinstance(line, YoloLine)]
    format_ = line_format(lines, pose, options)
    for line in lines:
        line.format = format_
    used = Counter(line.category for line in lines)
    names = _class_names(split, found, used, report)
    categories = {str(id_): Category(id_, id_ + 1, name, used[str(id_)]) for id_, name in names.items()}
    return AnnotationSet(
        format="yolo",
        items=items,
        images=images,
        categories=categories,
        listed_images=len(found),
        listed_objects=listed_objects,
        size_source=None,
        has_masks=any(line.is_polygon for line in lines),
        keypoints=keypoints,
    )


def split_names(path: Path) -> list[str]:
    whole, _, description, is_described = _surroundings(path)
    if description and is_described:
        if names := description.split_names():
            return names
        whole = description.roots[-1]
    return [] if whole.is_file() else list(_splits_in(whole, None))


def input_files(path: Path, options: Options) -> list[str]:
    split = _choose_split(path, options.split)
    found = _find(path, split, options, Report())
    lists = [_class_list(split, found)]
    if split.description:
        lists += [split.description.path, split.description.names_file()]
    paired = (file for each in found for file in (each.labels + each.images) or [each.path])
    return [*map(str, filter(None, lists)), *paired]


def _surroundings(path: Path) -> tuple[Path, list[Path], Description | None, bool]:
    """Returns the whole path, the folders near it, their description, and whether that is of `path` as a whole."""
    if not path.exists():
        raise DataError(f"{path} does not exist. Give a YOLO data.yaml, or the folder of the label files.")
    whole = Path(os.path.abspath(path))
    near = folders.up_to_root(whole if path.is_dir() else whole.parent)
    is_description = path.is_file() and path.suffix.lower() in EXTENSIONS
    description = Description.read(path) if is_description else _description_in(near)
    own = (Path(os.path.abspath(description.path)), description.roots[-1]) if description else ()
    return whole, near, description, whole in own


def _choose_split(path: Path, split: str | None) -> _Split:
    whole, near, description, is_described = _surroundings(path)
    if description and is_described:
        if paths := description.split(split):
            return _Split(description, near, description.roots, *paths)
        whole = description.roots[-1]

    if whole.is_file():
        if split:
            raise ConfigError(f"{path} is read as a list of images, which is one split. Leave --split out.")
        chosen = whole
    else:
        chosen = folders.pick_split(path, _splits_in(whole, split), split) or whole
    return _Split(description, near, near[-1:], [chosen.relative_to(near[-1]).as_posix()], [])


def _splits_in(folder: Path, split: str | None) -> dict[str, Path]:
    return folders.split_lists(folder, split) | folders.split_folders(folder, ("images", "labels"), split)


def _find(path: Path, split: _Split, options: Options, report: Report) -> list[Found]:
    finder = Finder(path, split.roots, options.images, split.others, report)
    return _without_repeats([each for written in split.paths for each in finder.find(written)], report)


def _description_in(places: list[Path]) -> Description | None:
    for folder in places:
        paths = find_descriptions(folder)
        if len(paths) > 1:
            names = ", ".join(path.name for path in paths)
            raise ConfigError(f"{folder} has several descriptions: {names}. Pass one as --annotations.")
        if paths:
            return Description.read(paths[0])
    return None


def _without_repeats(found: list[Found], report: Report) -> list[Found]:
    """Keeps each image once, with its labels if any entry found some, and puts the images in order."""
    kept: dict[str, Found] = {}
    for each in found:
        earlier = kept.setdefault(each.path, each)
        if earlier is each:
            continue
        if each.listed or (each.labels and each.labels == earlier.labels):
            report.add(Kind.REPEATED_IMAGE, each.listed or each.path)
        kept[each.path] = earlier._replace(labels=list(dict.fromkeys(earlier.labels + each.labels)))
    return [kept[path] for path in sorted(kept)]


def _image_folder(path: Path, found: list[Found], options: Options) -> Path | None:
    """Returns the innermost folder that holds all the images, or None if there are only labels."""
    labelled = [each for each in found if each.labels]
    parents = {os.path.dirname(each.images[0]) for each in found if each.images}
    if not labelled and not parents:
        missing = f", such as {show(found[0].listed)}" if found else ""
        raise DataError(f"{path} leads to no image and no label file{missing}. Check its paths, and --split.")
    if labelled and (parents or options.images) and not any(each.images for each in labelled):
        raise DataError(
            f"No label file of {path}, such as {labelled[0].labels[0]}, has an image of its name in "
            f"{options.images or os.path.commonpath(list(parents))}. Point --images at the folder that holds them."
        )
    return Path(os.path.commonpath(list(parents))) if parents else None


def _read_items(
    found: list[Found], images: Path | None, root: Path, options: Options, report: Report
) -> tuple[list[Item], int]:
    """Returns the usable images, and how many objects the label files have."""
    label_folders = {os.path.dirname(each.labels[0]) for each in found if each.labels}
    top, root_prefix = f"{images or os.path.commonpath(list(label_folders))}/", f"{root}/"
    items, stems, backgrounds, listed_objects = [], [], [], 0
    with progress_bar("Reading labels", len(found), shown=options.progress) as advance:
        for each in found:
            advance(1)
            label = each.labels[0].removeprefix(root_prefix) if each.labels else None
            name, place = each.path.removeprefix(top), label or each.path
            try:
                lines = _read_lines(each.labels[0], label) if label else []
                listed_objects += len(lines)
                place = each.listed or each.path.removeprefix(root_prefix)
                _check_pair(each, has_images=images is not None)
                pairing.check_name(name)
            except Invalid as invalid:
                report.add(invalid.kind, f"{place} {invalid.cause}")
                continue
            if label is None and options.unlabelled == "skip":
                report.add(Kind.UNLABELLED_IMAGE, name)
                continue
            items.append(Item(name, name, candidates=[name], annotations=list(lines)))
            stems.append(_stem(each))
            if label is None:
                backgrounds.append(name)

    for item, id_ in zip(items, pairing.image_ids([item.name for item in items], stems), strict=True):
        item.id = id_
    labelled = len(items) - len(backgrounds)
    # A test split often comes without its labels.
    is_test = loose(options.split or "").startswith("test")
    is_doubtful = len(backgrounds) > max(labelled, _FEW_BACKGROUNDS) if labelled else not is_test
    kind = Kind.MOSTLY_BACKGROUNDS if is_doubtful and not options.unlabelled else Kind.BACKGROUND
    for name in backgrounds:
        report.add(kind, name)
    return items, listed_objects


def _stem(found: Found) -> str:
    """The label file's comes first, so that an image has the same id when only the labels are at hand."""
    stem = pairing.stem((found.labels or [found.path])[0])
    return pairing.stem(stem) if folders.is_image(stem) else stem


def _check_pair(found: Found, *, has_images: bool) -> None:
    if len(found.labels) > 1 or (found.labels and len(found.images) > 1):
        raise Invalid(Kind.AMBIGUOUS_IMAGE, f"shares its name: {', '.join(found.images + found.labels)}")
    if has_images and not found.images:
        if found.listed:
            raise Invalid(Kind.MISSING_IMAGE, "is listed, and is not there")
        raise Invalid(Kind.LABELS_WITHOUT_IMAGE, "has no image of its name")


def _read_lines(path: str, name: str) -> list[YoloLine]:
    lines = text_files.read_lines(path)
    numbered = [
        (number, line) for number, line in enumerate(lines, 1) if line.strip(",; \t") and line[0] != "#"
    ]
    if len(numbered) > limits.OBJECTS:
        raise Invalid(Kind.TOO_MANY_OBJECTS, f"has {len(numbered):,} objects")
    return [YoloLine.parse(name, number, line) for number, line in numbered]


def _class_list(split: _Split, found: list[Found]) -> Path | None:
    label_folder = next((Path(each.labels[0]).parent for each in found if each.labels), split.near[0])
    return text_files.find_class_list([label_folder, *split.near, label_folder.parent])


def _class_names(split: _Split, found: list[Found], used: Counter[str], report: Report) -> dict[int, str]:
    description = split.description
    path = _class_list(split, found)
    if description and (names := description.class_names(used)) is not None:
        if path:
            _compare(names, description.path, path, report)
        return names
    if path:
        return dict(enumerate(text_files.read_class_list(path, used)))

    numbers = [number for key in used if (number := as_whole(key)) is not None and number < limits.CLASSES]
    count = (description and description.class_count()) or max(numbers, default=-1) + 1
    for number in range(count):
        report.add(Kind.NO_CATEGORIES, f"class {number} is named after its number")
    return {number: str(number) for number in range(count)}


def _compare(names: dict[int, str], description: Path, class_list: Path, report: Report) -> None:
    """labelImg leaves its own list beside the labels, and data.yaml is then typed by hand."""
    numbers = {loose(name): number for number, name in names.items()}
    with contextlib.suppress(DataError):
        for number, name in enumerate(text_files.read_class_list(class_list)):
            # A name that only one list has is a renaming, and moves no label.
            other = numbers.get(loose(name))
            if other is not None and loose(names.get(number, "")) != loose(name):
                case = f"{show(name)} is class {other} in {description}, and class {number} in {class_list}"
                report.add(Kind.CLASS_LISTS_DISAGREE, case)

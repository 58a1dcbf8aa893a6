"""Joins a COCO file's images, annotations, categories and captions. Opens no image."""

import contextlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from tfinput.detection.records.schema import Category
from tfinput.errors import ConfigError, DataError
from tfinput.ingest import labels
from tfinput.ingest.formats.coco.annotations import (
    Annotation,
    CocoFile,
    ImageEntry,
    as_id,
    as_number,
    id_key,
    read_captions,
    read_instances,
    show,
)
from tfinput.ingest.formats.coco.segmentation import Size, read_segmentation
from tfinput.ingest.images import paths
from tfinput.ingest.images.pictures import Exif, StatedSize, check_size
from tfinput.ingest.objects import describe
from tfinput.ingest.report import Invalid, Kind, Report


@dataclass(frozen=True, kw_only=True)
class Options:
    """How to read a data set. The fields are the flags of `tfinput convert` and `tfinput check`."""

    images: Path | None = None
    captions: Path | None = None
    masks: bool | None = None
    contiguous: bool = False
    labels_from: Path | None = None
    exif: Exif | None = None

    def __post_init__(self) -> None:
        if self.contiguous and self.labels_from:
            raise ConfigError("--contiguous and --labels-from each decide the labels. Pass only one.")
        if self.exif not in (None, "apply", "ignore"):
            raise ConfigError(f"--exif is {self.exif!r}. It must be apply or ignore.")
        if self.images is not None and not self.images.is_dir():
            raise ConfigError(f"{self.images} is not a folder. Point --images at the folder of the images.")


class Item(msgspec.Struct):
    """One image with all that refers to it. `categories` holds the class of each annotation."""

    id: int | str
    name: str
    stated: StatedSize
    candidates: list[str] = []
    annotations: list[Annotation] = []
    categories: list[Category] = []
    captions: list[str] = []

    @property
    def size(self) -> Size | None:
        height, width = self.stated
        return (height, width) if height and width else None

    def __str__(self) -> str:
        return f"image {self.id}, {self.name}"


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """`items` are the usable images, in file order. `categories` and `listed_*` are as the file has them."""

    path: Path
    options: Options
    items: list[Item]
    categories: dict[str, Category]
    labels: labels.LabelMap
    has_masks: bool
    listed_images: int
    listed_objects: int
    report: Report


def load_dataset(path: Path, options: Options, *, need_names: bool = True) -> Dataset:
    """Raises DataError if the file as a whole is unusable, and reports the faults of its parts.

    Without `need_names`, an image is usable whatever its file is called.
    """
    file, report = read_instances(path), Report()
    categories = labels.read_categories(path, file, report)
    if options.labels_from:
        label_map = labels.share(path, categories, options.labels_from)
    else:
        label_map = labels.renumber(categories) if options.contiguous else labels.keep_ids(path, categories)
    labels.report_changes(categories, label_map, report)

    items = _list_images(file, options.images, need_names, report)
    _attach_annotations(file, items, label_map, report)
    if options.captions:
        _attach_captions(options.captions, items, report)
    for field, count in file.other_fields.items():
        report.add(Kind.FIELD_NOT_STORED, f"{show(field)}, in {count:,} annotations")

    has_masks = options.masks is not False and any(map(_has_segmentation, file.annotations))
    if options.masks and file.annotations and not has_masks:
        raise DataError(
            f"{path} has no usable segmentation, and --masks asks for masks. Drop --masks to convert the "
            "boxes, or export the data with its polygons."
        )
    usable = [item for item in items.values() if item is not None]
    _locate(usable, report)
    return Dataset(
        path=path,
        options=options,
        items=usable,
        categories=categories,
        labels=label_map,
        has_masks=has_masks,
        listed_images=len(file.images),
        listed_objects=len(file.annotations),
        report=report,
    )


def _list_images(
    file: CocoFile, folder: Path | None, need_names: bool, report: Report
) -> dict[str, Item | None]:
    """Returns the images by `id_key`, with None for those that are listed but unusable."""
    by_key: defaultdict[str, list[ImageEntry]] = defaultdict(list)
    for index, entry in enumerate(file.images):
        if key := id_key(entry.id):
            by_key[key].append(entry)
        else:
            cause = "no id" if entry.id is None else f"the id {show(entry.id)}"
            report.add(Kind.BAD_IMAGE_ENTRY, f"images[{index}], {show(entry.file_name)}, has {cause}")

    items: dict[str, Item | None] = dict.fromkeys(by_key)
    for key, (entry, *repeats) in by_key.items():
        if any(msgspec.structs.replace(repeat, id=entry.id) != entry for repeat in repeats):
            names = [each.file_name or each.coco_url for each in (entry, *repeats)]
            report.add(Kind.DUPLICATE_IMAGE_ID, f"image {key} is each of {show(names)}", len(names))
            continue
        try:
            items[key] = item = _item(entry, folder, need_names)
        except Invalid as invalid:
            name = entry.file_name or entry.coco_url
            report.add(invalid.kind, f"image {key}{f', {name},' if name else ''} {invalid.cause}")
            continue
        if repeats:
            report.add(Kind.REPEATED_IMAGE, str(item), len(repeats))
    return items


def _attach_annotations(
    file: CocoFile, items: dict[str, Item | None], label_map: labels.LabelMap, report: Report
) -> None:
    """Gives each item its annotations and their classes."""
    seen: set[str] = set()
    for annotation in file.annotations:
        image_key, own_key = id_key(annotation.image_id), id_key(annotation.id)
        if own_key and own_key in seen:
            report.add(Kind.DUPLICATE_ANNOTATION_ID, f"{describe(annotation)} (image {image_key})")
        seen.add(own_key)
        if image_key not in items:
            report.add(Kind.UNKNOWN_IMAGE, f"{describe(annotation)} has {_field('image_id', annotation)}")
        elif (item := items[image_key]) is None:
            continue
        elif category := label_map.by_key.get(id_key(annotation.category_id)):
            item.annotations.append(annotation)
            item.categories.append(category)
        else:
            cause = _field("category_id", annotation)
            report.add(Kind.UNKNOWN_CATEGORY, f"{describe(annotation)} ({item}) has {cause}")


def _side(name: str, value: Any) -> int | None:
    """Returns an image's stated height or width. Tools write 0 or nothing for one that they do not know."""
    number = as_number(value or 0)
    if number is None or number < 0 or not number.is_integer():
        raise Invalid(Kind.BAD_IMAGE_ENTRY, f"has the {name} {show(value)}")
    return int(number) or None


def _item(entry: ImageEntry, folder: Path | None, need_names: bool) -> Item:
    height, width = _side("height", entry.height), _side("width", entry.width)
    check_size(height or 1, width or 1)
    id_ = as_id(entry.id)
    assert id_ is not None
    name = paths.relative_name(entry, folder) if need_names else str(entry.file_name or entry.coco_url)
    return Item(id_, name, (height, width))


def _field(name: str, annotation: Annotation) -> str:
    value = getattr(annotation, name)
    return f"no {name}" if value is None else f"{name} {show(value)}"


def _attach_captions(path: Path, items: dict[str, Item | None], report: Report) -> None:
    for caption in read_captions(path):
        key = id_key(caption.image_id)
        if key not in items or not isinstance(caption.caption, str):
            case = f"{path.name}: caption {show(caption.id)} (image {show(caption.image_id)})"
            report.add(Kind.UNUSED_CAPTION, case)
        elif item := items[key]:
            item.captions.append(caption.caption)


def _locate(items: list[Item], report: Report) -> None:
    candidates = paths.Candidates(item.name for item in items)
    first_ids: dict[str, int | str] = {}
    for item in items:
        item.candidates = candidates.of(item.name)
        if first_ids.setdefault(item.name, item.id) != item.id:
            report.add(Kind.SHARED_FILE, f"{item}, is also image {first_ids[item.name]}")


def _has_segmentation(annotation: Annotation) -> bool:
    with contextlib.suppress(Invalid):
        return read_segmentation(annotation.segmentation, None).extent is not None
    # It is past a limit, which reading the object will report.
    return True

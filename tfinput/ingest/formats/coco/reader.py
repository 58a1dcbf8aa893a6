"""Joins a COCO file's images, annotations and categories."""

import contextlib
from collections import defaultdict
from pathlib import Path

import msgspec

from tfinput.errors import DataError
from tfinput.ingest.formats import unsupported
from tfinput.ingest.formats.coco.annotation import CocoAnnotation, quote_field
from tfinput.ingest.formats.coco.box_format import check_box_format
from tfinput.ingest.formats.coco.categories import read_categories
from tfinput.ingest.formats.coco.document import AnnotationEntry, Document, ImageEntry, Unreadable
from tfinput.ingest.formats.coco.segmentation import read_segmentation
from tfinput.ingest.images import paths
from tfinput.ingest.images.pictures import stated_size
from tfinput.ingest.model.annotations import AnnotationSet, Item
from tfinput.ingest.model.flags import Flags, judge_image, settle_turns
from tfinput.ingest.model.options import Options
from tfinput.ingest.model.values import NOT_FINITE, as_id, as_number, groups, id_key, show
from tfinput.ingest.report import Invalid, Kind, Report


def read_coco(path: Path, options: Options, report: Report, *, need_names: bool) -> AnnotationSet:
    document = Document(path)
    items, listed_images = _read_images(document, options.images, need_names, report)
    annotations, listed_objects = _read_annotations(document, options, report)
    categories, keypoints = read_categories(document, annotations, report)
    _attach(document, annotations, items, report)
    usable = [item for item in items.values() if item is not None]
    if need_names:
        usable = _locate(usable, report)
    is_turned = settle_turns(annotations)
    return AnnotationSet(
        format="coco",
        items=usable,
        images=options.images,
        categories=categories,
        listed_images=listed_images,
        listed_objects=listed_objects,
        size_source="the JSON",
        has_masks=options.masks is not False and (is_turned or any(map(_has_segmentation, annotations))),
        keypoints=keypoints,
        check_boxes=check_box_format,
    )


def _read_images(
    document: Document, folder: Path | None, need_names: bool, report: Report
) -> tuple[dict[str, Item | None], int]:
    """Returns the images by `id_key`, with None for those that are unusable, and how many are listed."""
    by_key: defaultdict[str, list[ImageEntry]] = defaultdict(list)
    unused: set[str] = set()
    listed = 0
    for listed, (entry, others) in enumerate(document.entries("images", ImageEntry), 1):
        if isinstance(entry, Unreadable):
            report.add(Kind.BAD_IMAGE_ENTRY, entry.cause)
        elif key := id_key(entry.id):
            by_key[key].append(entry)
            if kind := judge_image(others):
                report.add(kind, f"image {key}, {entry.file_name or entry.coco_url}, has {show(others)}")
                unused.add(key)
        else:
            cause = "no id" if entry.id is None else f"the id {show(entry.id)}"
            report.add(Kind.BAD_IMAGE_ENTRY, f"images[{listed - 1}], {show(entry.file_name)}, has {cause}")
    if not listed:
        raise DataError(
            unsupported.explain(document.path)
            or f'{document.path} lists no "images" (its keys are {show(list(document.sections))}). Export the data as '
            'COCO JSON, with "images", "annotations" and "categories".'
        )

    items: dict[str, Item | None] = dict.fromkeys(by_key)
    for key, (first, *repeats) in by_key.items():
        if key in unused:
            continue
        if any(msgspec.structs.replace(repeat, id=first.id) != first for repeat in repeats):
            names = [each.file_name or each.coco_url for each in (first, *repeats)]
            report.add(Kind.DUPLICATE_IMAGE_ID, f"image {key} is each of {show(names)}", len(names))
            continue
        try:
            items[key] = item = _item(first, folder, need_names)
        except Invalid as invalid:
            file = first.file_name or first.coco_url
            report.add(invalid.kind, f"image {key}{f', {file},' if file else ''} {invalid.cause}")
            continue
        if repeats:
            report.add(Kind.REPEATED_IMAGE, str(item), len(repeats))
    return items, listed


def _item(entry: ImageEntry, folder: Path | None, need_names: bool) -> Item:
    size = stated_size(entry.height, entry.width)
    id_, given = as_id(entry.id), entry.file_name or entry.coco_url
    assert id_ is not None
    if not need_names:
        return Item(id_, str(given), size)
    if not given or not isinstance(given, str) or given in NOT_FINITE:
        raise Invalid(Kind.BAD_IMAGE_ENTRY, "has neither a file_name nor a coco_url, as a string")
    return Item(id_, paths.relative_name(given, folder), size)


def _read_annotations(
    document: Document, options: Options, report: Report
) -> tuple[list[CocoAnnotation], int]:
    """Returns the annotations that can be parsed and are not marked as gone, and how many are listed."""
    annotations, flags, listed = [], Flags(options), 0
    other_fields: set[str] = set()
    for entry, others in document.entries("annotations", AnnotationEntry):
        listed += 1
        if isinstance(entry, Unreadable):
            report.add(Kind.BAD_ANNOTATION, entry.cause)
            continue
        others.pop("num_keypoints", None)
        other_fields.update(others)
        meaning = flags.read(others, entry)
        bbox = entry.bbox if meaning.box_format == "center_xywh" else None
        if isinstance(bbox, list) and len(bbox) == 5 and (angle := as_number(bbox[4])) is not None:
            entry.bbox = bbox[:4]
            if options.box_format:
                meaning = flags.read({"angle": angle}, entry, meaning)
            else:  # detectron2's bbox_mode says that it is counter-clockwise.
                meaning = meaning._replace(degrees=-angle)
        if not meaning.is_left_out:
            annotations.append(CocoAnnotation(entry, meaning))
    flags.report(report)

    if annotations and all(annotation.entry.bbox is None for annotation in annotations):
        if "caption" in other_fields:
            raise DataError(
                f"{document.path} holds captions, not objects. Pass it as --captions, and the instances file "
                "as --annotations."
            )
        if "segments_info" in other_fields:
            raise DataError(
                f"{document.path} is a panoptic file, which is not supported. Pass the instances file."
            )
    return annotations, listed


def _attach(
    document: Document, annotations: list[CocoAnnotation], items: dict[str, Item | None], report: Report
) -> None:
    seen: set[str] = set()
    for annotation in annotations:
        entry = annotation.entry
        image_key, own_key = id_key(entry.image_id), id_key(entry.id)
        if own_key and own_key in seen:
            report.add(Kind.DUPLICATE_ANNOTATION_ID, f"{entry} (image {image_key})")
        seen.add(own_key)
        if image_key not in items:
            report.add(Kind.UNKNOWN_IMAGE, f"{entry} has {quote_field(entry, 'image_id')}")
        elif (item := items[image_key]) is None:
            continue
        elif document.has_non_finite and (fault := _non_finite(entry)):
            report.add(Kind.BAD_ANNOTATION, f"{entry} ({item}) has {fault}")
        else:
            item.annotations.append(annotation)


def _non_finite(entry: AnnotationEntry) -> str | None:
    """Returns a phrase such as "NaN in its area", or None. Keypoints are judged point by point."""
    texts = {
        "bbox": repr(entry.bbox),
        "area": repr(entry.area),
        "segmentation": repr(bytes(entry.segmentation)),
    }
    faults = ((number, field) for field, text in texts.items() for number in NOT_FINITE if number in text)
    return next((f"{number.strip('<>')} in its {field}" for number, field in faults), None)


def _locate(items: list[Item], report: Report) -> list[Item]:
    """Returns the items but those that share a file and disagree on what it shows."""
    candidates = paths.Candidates(item.name for item in items)
    for item in items:
        item.candidates = candidates.of(item.name)
    by_name = groups(items, lambda item: item.name)
    for name, sharing in list(by_name.items()):
        shown = (
            frozenset((each.category, each.quote_box()) for each in item.annotations) for item in sharing
        )
        if len(sharing) > 1 and len(set(shown)) > 1:
            ids = [each.id for each in by_name.pop(name)]
            report.add(Kind.SHARED_FILE, f"{name} is each of the images {show(ids)}", len(ids))
    return [item for item in items if item.name in by_name]


def _has_segmentation(annotation: CocoAnnotation) -> bool:
    with contextlib.suppress(Invalid):
        return read_segmentation(annotation.entry.segmentation, None).extent is not None
    # It is past a limit, which reading the object will report.
    return True

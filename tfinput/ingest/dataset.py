"""Reads a data set in any format, and gives its objects their labels. Opens no image."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tfinput.errors import DataError
from tfinput.ingest import labels
from tfinput.ingest.formats.coco.captions import attach_captions
from tfinput.ingest.formats.readers import read_annotations
from tfinput.ingest.model.annotations import AnnotationSet, Item
from tfinput.ingest.model.options import Options
from tfinput.ingest.model.values import Size, show
from tfinput.ingest.report import Kind, Report
from tfinput.sources.tfrecord.schema import NUMERIC_ID

# Fewer objects than this may all be crowds, or all be empty, by chance.
TELLING_OBJECTS = 5


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """`source` is what the files say. Its items keep only the annotations that have a label."""

    path: Path
    options: Options
    source: AnnotationSet
    labels: labels.LabelMap
    report: Report

    @property
    def items(self) -> list[Item]:
        return self.source.items

    @property
    def has_masks(self) -> bool:
        return self.source.has_masks and self.options.masks is not False

    def check_boxes(self, images: list[tuple[Item, Size | None]]) -> None:
        """Reports what shows only across many boxes, once they are read. Each image comes with its true size."""
        if self.source.check_boxes:
            self.source.check_boxes(images, self.report)
        lost = self.report.count(Kind.EMPTY_BOX) + self.report.count(Kind.BOX_OUTSIDE)
        if lost >= TELLING_OBJECTS and 2 * lost > (listed := self.source.listed_objects):
            self.report.add(Kind.MOSTLY_LOST, f"{lost:,} of the {listed:,} objects are left out")


def load_dataset(path: Path, options: Options, *, need_names: bool = True) -> Dataset:
    """Raises DataError if the data set as a whole is unusable, and reports the faults of its parts.

    Without `need_names`, an image of a COCO file is usable whatever its file is called.
    """
    report = Report()
    source = read_annotations(path, options, report, need_names=need_names)
    if options.masks and source.listed_objects and not source.has_masks:
        raise DataError(
            f"{path} has no usable segmentation, and --masks asks for masks. Drop --masks to convert the "
            "boxes, or export the data with its polygons."
        )
    for name, count in Counter(category.name for category in source.categories.values()).items():
        if count > 1:
            report.add(Kind.DUPLICATE_CATEGORY_NAME, f"{show(name)} names {count} categories")

    if options.labels_from:
        label_map = labels.from_manifest(path, source.categories, options.labels_from)
    elif options.contiguous:
        label_map = labels.renumber(source.categories)
    else:
        label_map = labels.by_default(path, source.categories)
    labels.report_changes(source.categories, label_map, report)
    _drop_shared_ids(source.items, report)
    for item in source.items:
        _give_categories(item, label_map, report)
    if options.captions:
        attach_captions(options.captions, source.items, report)
    return Dataset(path=path, options=options, source=source, labels=label_map, report=report)


def _drop_shared_ids(items: list[Item], report: Report) -> None:
    """Batches carry a numeric id as its number, so "07" and 7 would be one image there."""
    keys = [
        int(text) if re.fullmatch(NUMERIC_ID, text) else text for text in (str(item.id) for item in items)
    ]
    counts = Counter(keys)
    for key, item in zip(keys, items, strict=True):
        if counts[key] > 1:
            report.add(
                Kind.DUPLICATE_IMAGE_ID, f"{item}, has the source id {show(key)}, as another image has"
            )
    items[:] = [item for key, item in zip(keys, items, strict=True) if counts[key] == 1]


def _give_categories(item: Item, label_map: labels.LabelMap, report: Report) -> None:
    annotations, item.annotations = item.annotations, []
    for annotation in annotations:
        if category := label_map.by_key.get(annotation.category):
            item.annotations.append(annotation)
            item.categories.append(category)
        else:
            report.add(Kind.UNKNOWN_CATEGORY, f"{annotation} ({item}) has {annotation.quote_category()}")

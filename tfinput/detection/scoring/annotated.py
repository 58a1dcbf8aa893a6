"""The truth of annotation files, as the converter reads them."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import tensorflow as tf

from tfinput.detection.scoring.checks import check_labels
from tfinput.detection.scoring.predictions import Detections
from tfinput.detection.scoring.truth import ScoredImage, TrueImage, TrueObject, Truth, as_xywh
from tfinput.errors import DataError
from tfinput.image.files.ids import source_ids
from tfinput.ingest.dataset import Dataset, load_dataset
from tfinput.ingest.images.pictures import PictureOptions, read_picture
from tfinput.ingest.model.annotations import Item
from tfinput.ingest.model.options import Options
from tfinput.ingest.model.values import Size, natural_order
from tfinput.ingest.objects import Instance, MaskPolicy, read_objects
from tfinput.ingest.report import Invalid


class AnnotatedTruth(Truth):
    """`is_settled` says that the user has said how the training records were labelled."""

    def __init__(self, path: Path, options: Options, *, skip_invalid: bool, is_settled: bool) -> None:
        self._dataset = dataset = load_dataset(path, options, need_names=False)
        self._skip_invalid, self._is_settled = skip_invalid, is_settled
        source, classes = dataset.source, dataset.labels.classes
        ids = source_ids(tf.constant([str(item.id) for item in dataset.items], tf.string)).numpy().tolist()
        self._items = dict(zip(ids, dataset.items, strict=True))
        category_ids, is_coco = {each.label: each.id for each in classes}, source.format == "coco"

        self.origin = str(path)
        self.images = {
            key: TrueImage(item.id, item.name, item.size, category_ids, is_coco, keeps_edges=is_coco)
            for key, item in self._items.items()
        }
        self.names = {
            each.label: each.name for each in sorted(classes, key=lambda each: natural_order(str(each.id)))
        }
        self.has_objects, self.has_masks = bool(source.listed_objects), dataset.has_masks
        self.num_keypoints = len(source.keypoints.names) if source.keypoints else 0
        self.unknown_id_remedy = (
            "Pass the annotations of the split that was predicted, pass `valid` from the features, and leave "
            "regenerate_source_id off. For merged data sets, pass the input_fn in place of the annotations."
            + (" Pass images= if it has no label file." if source.format == "yolo" else "")
        )
        # Once before the model runs, and again for the faults that need an image's size.
        self._refuse_errors()

    def check_labels(self, images: Sequence[ScoredImage]) -> str | None:
        return check_labels(self._dataset, images, is_settled=self._is_settled)

    def _scored(self, source_ids: list[int], found: Mapping[int, Detections]) -> list[ScoredImage]:
        dataset, with_masks = self._dataset, any(row.masks is not None for row in found.values())
        policy, images = MaskPolicy(kept=with_masks, required=False, drawn=True), []
        for key in source_ids:
            item, row = self._items[key], found.get(key)
            size = row.size if row else item.size or _size_on_disk(dataset, item)
            objects = read_objects(item, size, policy, dataset.report)
            images.append(
                ScoredImage(size, [_true(each, self.images[key].keeps_edges) for each in objects], row)
            )
        dataset.check_boxes(
            [(self._items[key], image.size) for key, image in zip(source_ids, images, strict=True)]
        )
        self._refuse_errors()
        return images

    def _refuse_errors(self) -> None:
        """An object that cannot be read would make a false detection of a true one."""
        report = self._dataset.report
        if report.needs_answer or (report.has_errors and not self._skip_invalid):
            errors = [
                each for each in report.findings(can_skip=not report.needs_answer) if each.level == "error"
            ]
            lines = "\n".join(line for each in errors for line in each.lines(skipped=False))
            raise DataError(
                f"{self.origin} has errors.\n{lines}\nevaluate_coco takes a flag as a keyword, as in "
                'skip_invalid=True or box_format="xyxy".'
            )


def _true(each: Instance, is_whole: bool) -> TrueObject:
    stated = each.stated
    return TrueObject(
        each.category.label,
        each.box,
        (stated.xywh or as_xywh(stated.box or each.box)) if is_whole else as_xywh(each.box),
        each.area,
        stated.is_crowd,
        stated.is_difficult,
        each.mask,
        stated.keypoints if is_whole and each.keypoints else each.keypoints,
    )


def _size_on_disk(dataset: Dataset, item: Item) -> Size | None:
    """YOLO's objects have an area only once their image has a size."""
    if dataset.source.size_source or dataset.source.images is None:
        return None
    options = PictureOptions(dataset.options.exif, max_side=None, value_range=None, size_source=None)
    with contextlib.suppress(Invalid):
        return read_picture(dataset.source.images / item.name, item.stated, options, encode=False).size
    return None

"""A model's predictions back to COCO: original pixels, image ids and category ids, and their scores."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import tensorflow as tf

from tfinput.detection.config import LayoutName
from tfinput.detection.scoring.checks import check_box_format, check_labels
from tfinput.detection.scoring.predictions import ANY_CLASS, Detections, Predictions, read_predictions
from tfinput.detection.scoring.scoring import entries, keeps_edges, read_truth, score
from tfinput.errors import ConfigError, DataError, escaped
from tfinput.image.files.ids import source_ids
from tfinput.ingest.dataset import Dataset, load_dataset
from tfinput.ingest.model.options import Format, Options


def evaluate_coco(
    predictions: Predictions,
    annotations: str | os.PathLike[str],
    *,
    layout: LayoutName = "sagemaker",
    class_agnostic: bool = False,
    split: str | None = None,
    format: Format | None = None,
    images: str | os.PathLike[str] | None = None,
    manifest: str | os.PathLike[str] | None = None,
    contiguous: bool | None = None,
    max_detections: int | None = None,
    mask_border: int = 0,
    keypoint_sigmas: Sequence[float] | None = None,
    results_file: str | os.PathLike[str] | None = None,
    skip_invalid: bool = False,
    check_boxes: bool = True,
    **flags: Any,
) -> dict[str, float]:
    """Scores predictions against every image of a COCO, YOLO or VOC data set, with pycocotools.

    Args:
        predictions: A dict of arrays or tensors, or an iterable of them, each a batch or one example:
            `source_ids` int64 [B], `image_info` [B, 5] and optionally `valid` [B], from the features;
            `detection_boxes` [B, N, 4], as (y1, x1, y2, x2) in the pixels of the model's input;
            `detection_classes` [B, N] or [B, N, 1], labels with 0 or less for padding;
            `detection_scores` [B, N]; optionally `num_detections` [B], and `detection_masks` [B, N, M, M],
            probabilities within each box; optionally `detection_keypoints` [B, N, K, 2 or 3], as (y, x) in the
            pixels of the input, and perhaps a confidence.
        annotations: A COCO JSON file, a YOLO data.yaml, or a folder of YOLO or VOC label files.
        layout: Whose keys and formats the predictions have, if not those above. docs/models.md lists them.
        class_agnostic: Whether to score all objects and detections as one class, as for region proposals. The
            classes may then be left out, and saved results have the category_id 1.
        split: As `tfinput convert --split`.
        format: As `tfinput convert --format`.
        images: As `tfinput convert --images`. Only YOLO needs it, for its images that have no label file, and
            only if they are not in their usual place.
        manifest: The manifest of the training records, which says what each label means. Without it, labels
            are read as `tfinput convert` gives them to `annotations` by default, and it is an error if
            they could as well mean something else.
        contiguous: Where there is no manifest, whether the labels are 1, 2, 3, ... as from `--contiguous`.
        max_detections: How many detections of each class count in an image. By default COCO's 100, and 20 for
            keypoints, or as many as the fullest image has objects.
        mask_border: How many pixels on each side of a mask lie outside its box; 2 for the pipeline's crops.
        keypoint_sigmas: OKS's constant for each keypoint. By default COCO's, or their mean unless there are 17.
        results_file: Where to save the detections as a COCO results list. For YOLO and VOC, each also has its
            image's `file_name`.
        skip_invalid: Whether to score without the images and objects that have errors.
        check_boxes: Whether to refuse boxes that look like fractions, or seem to have x and y swapped.
        flags: Other flags that `tfinput convert` needed for these annotations, such as `box_format="xyxy"`.

    Returns:
        AP, AP50, AP75, APs, APm, APl, ARmax1, ARmax10, ARmax100, ARs, ARm and ARl, and with masks the same
        again as mask_AP and so on. Keypoints add keypoint_AP, _AP50, _AP75, _APm and _APl, and the same for AR.
        A limit N other than 100 adds ARmaxN. A size that no object has scores -1. The dict is empty for a file with
        no annotations, such as test-dev's, which needs `results_file`.
    """
    if max_detections is not None and max_detections < 1:
        raise ConfigError(f"max_detections is {max_detections}. It must be 1 or more.")
    options = Options(
        images=Path(images) if images else None,
        format=format,
        split=split,
        labels_from=Path(manifest) if manifest else None,
        contiguous=bool(contiguous),
        **flags,
    )
    dataset = load_dataset(Path(annotations), options, need_names=False)
    if not dataset.source.listed_objects and results_file is None:
        raise ConfigError(
            f"{annotations} has no annotations to score against. Pass results_file= to save results."
        )
    # Once before the model runs, and again for the faults that need an image's size.
    _refuse_errors(dataset, skip_invalid)
    rows = read_predictions(
        predictions, layout, mask_border, class_agnostic=class_agnostic, clip=not keeps_edges(dataset)
    )
    found = _by_image(dataset, rows)
    scored = read_truth(dataset, found)
    _refuse_errors(dataset, skip_invalid)
    if check_boxes:
        check_box_format(scored)
    is_settled = bool(manifest) or contiguous is not None
    if not class_agnostic and (left_out := check_labels(dataset, scored, is_settled=is_settled)):
        warnings.warn(f"{annotations}: {left_out}", stacklevel=2)
    if unseen := [item for item in dataset.items if item.id not in found]:
        warnings.warn(
            f"{annotations}: {len(unseen):,} of its {len(dataset.items):,} images have no row in the predictions, "
            f"such as {escaped(unseen[0])}. Their objects count as missed.",
            stacklevel=2,
        )

    if results_file is not None:
        Path(results_file).parent.mkdir(parents=True, exist_ok=True)
        Path(results_file).write_bytes(msgspec.json.encode(list(_results(dataset, found, class_agnostic))))
    if not dataset.source.listed_objects:
        return {}
    return score(
        dataset,
        scored,
        class_agnostic=class_agnostic,
        max_detections=max_detections,
        keypoint_sigmas=keypoint_sigmas,
    )


def _refuse_errors(dataset: Dataset, skip_invalid: bool) -> None:
    """An object that cannot be read would make a false detection of a true one."""
    report = dataset.report
    if report.needs_answer or (report.has_errors and not skip_invalid):
        errors = [each for each in report.findings(can_skip=not report.needs_answer) if each.level == "error"]
        lines = "\n".join(line for each in errors for line in each.lines(skipped=False))
        raise DataError(
            f"{dataset.path} has errors.\n{lines}\nevaluate_coco takes a flag as a keyword, as in skip_invalid=True "
            'or box_format="xyxy".'
        )


def _by_image(dataset: Dataset, rows: Iterable[Detections]) -> dict[int | str, Detections]:
    ids = source_ids(tf.constant([str(item.id) for item in dataset.items], tf.string)).numpy().tolist()
    items = dict(zip(ids, dataset.items, strict=True))
    found: dict[int | str, Detections] = {}
    for row in rows:
        item = items.get(row.source_id)
        if item is None:
            raise DataError(
                f"{dataset.path} has no usable image with the source id {row.source_id}. Pass the "
                "annotations of the split that was predicted, pass `valid` from the features, and leave "
                "regenerate_source_id off. Predict each data set by itself, or it may get other ids."
                + (" Pass images= if it has no label file." if dataset.source.format == "yolo" else "")
            )
        if item.id in found:
            raise DataError(
                f"The predictions hold {escaped(item)}, twice. Predict one pass, and pass `valid` from the "
                "features, which marks the rows that pad the last batch."
            )
        if item.size not in (None, row.size):
            raise DataError(
                f"{dataset.path} gives {escaped(item)}, the (height, width) {item.size}, and image_info "
                f"gives it {row.size}. Pass the annotations that the records were made from."
            )
        found[item.id] = row
    for field in ("masks", "keypoints"):
        if len({getattr(row, field) is None for row in found.values()}) > 1:
            raise ConfigError(
                f"Only some of the predictions have detection_{field}. Give them in all or in none."
            )
    return found


def _results(
    dataset: Dataset, found: Mapping[int | str, Detections], class_agnostic: bool
) -> Iterator[dict[str, object]]:
    ids = {category.label: category.id for category in dataset.labels.classes}
    ids = {ANY_CLASS: ANY_CLASS} if class_agnostic else ids
    names = {item.id: item.name for item in dataset.items}
    for image_id, row in found.items():
        # COCO's ids are in its own file. The others' are made from the images' names.
        name = {} if dataset.source.format == "coco" else {"file_name": names[image_id]}
        for label, entry in entries(row):
            if label in ids:
                yield {"image_id": image_id, "category_id": ids[label]} | entry | name

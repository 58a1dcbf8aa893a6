"""A model's predictions back to COCO: original pixels, image ids and category ids, and their scores."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
import tensorflow as tf

from tfinput.detection.config import LayoutName
from tfinput.detection.scoring.box_checks import look_like_fractions
from tfinput.detection.scoring.predictions import ANY_CLASS, Detections, Predictions, read_predictions
from tfinput.detection.scoring.scoring import score
from tfinput.errors import ConfigError, DataError, escaped
from tfinput.image.files.ids import source_ids
from tfinput.ingest import labels
from tfinput.ingest.dataset import Dataset, load_dataset
from tfinput.ingest.model.annotations import Item
from tfinput.ingest.model.options import Format, Options
from tfinput.ingest.model.values import show
from tfinput.ingest.report import Kind

_PASS_MANIFEST = 'pass manifest="PREFIX.manifest.json" of the records that the model was trained on'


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
    mask_border: int = 0,
    keypoint_sigmas: Sequence[float] | None = None,
    results_file: str | os.PathLike[str] | None = None,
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
            are read as `tfinput convert` gives them to `annotations` by default.
        mask_border: How many pixels on each side of a mask lie outside its box; 2 for the pipeline's crops.
        keypoint_sigmas: OKS's constant for each keypoint. By default COCO's, or their mean unless there are 17.
        results_file: Where to save the detections as a COCO results list. For YOLO and VOC, each also has its
            image's `file_name`.

    Returns:
        AP, AP50, AP75, APs, APm, APl, ARmax1, ARmax10, ARmax100, ARs, ARm and ARl, and with masks the same
        again as mask_AP and so on. Keypoints add keypoint_AP, _AP50, _AP75, _APm and _APl, and the same for AR.
        A size that no object has scores -1. The dict is empty for a file with no
        annotations, such as test-dev's, which needs `results_file`.
    """
    options = Options(
        images=Path(images) if images else None,
        format=format,
        split=split,
        labels_from=Path(manifest) if manifest else None,
    )
    dataset = load_dataset(Path(annotations), options, need_names=False)
    if not dataset.source.listed_objects and results_file is None:
        raise ConfigError(
            f"{annotations} has no annotations to score against. Pass results_file= to save results."
        )
    found = _by_image(dataset, read_predictions(predictions, layout, mask_border, class_agnostic))
    doubts = [] if class_agnostic else _check_labels(dataset, found.values())
    if look_like_fractions(found.values()):
        doubts.append(
            "the predicted boxes look like fractions, and are read as pixels of the model's input. Multiply them "
            "by the scaled (height, width) in image_info."
        )
    if unseen := [item for item in dataset.items if item.id not in found]:
        doubts.append(
            f"{len(unseen):,} of its {len(dataset.items):,} images have no row in the predictions, such as "
            f"{escaped(unseen[0])}. Their objects count as missed."
        )

    if results_file is not None:
        Path(results_file).parent.mkdir(parents=True, exist_ok=True)
        Path(results_file).write_bytes(msgspec.json.encode(list(_results(dataset, found, class_agnostic))))
    metrics = score(dataset, found, class_agnostic, keypoint_sigmas) if dataset.source.listed_objects else {}
    if dataset.report.has_errors:
        doubts.append("it has errors, which `tfinput check` lists. The scores leave those parts out.")
    for doubt in doubts:
        warnings.warn(f"{annotations}: {doubt}", stacklevel=2)
    return metrics


def _by_image(dataset: Dataset, rows: Iterable[Detections]) -> dict[int | str, Detections]:
    items = _by_source_id(dataset)
    found: dict[int | str, Detections] = {}
    for row in rows:
        item = items.get(row.source_id)
        if item is None:
            raise DataError(
                f"{dataset.path} has no usable image with the source id {row.source_id}. Pass the "
                "annotations of the split that was predicted, pass `valid` from the features, and leave "
                "regenerate_source_id off."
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


def _by_source_id(dataset: Dataset) -> dict[int, Item]:
    ids = source_ids(tf.constant([str(item.id) for item in dataset.items], tf.string)).numpy().tolist()
    items: dict[int, Item] = {}
    for source_id, item in zip(ids, dataset.items, strict=True):
        if (other := items.setdefault(source_id, item)) is not item:
            raise DataError(
                f"{dataset.path}: the image ids {show(other.id)} and {show(item.id)} both become the source "
                f"id {source_id}, so their predictions cannot be told apart. Change one, and convert again."
            )
    return items


def _check_labels(dataset: Dataset, rows: Iterable[Detections]) -> list[str]:
    """Raises if the predicted labels cannot be of the label map, and returns what to warn of."""
    predicted = Counter(label for row in rows for label in row.labels)
    known = {category.label: category.id for category in dataset.labels.classes}
    unknown = sorted(set(predicted) - set(known))
    doubts = []
    if Kind.CLASSES_FROM_FILES in dataset.report:
        doubts.append(
            f"the labels follow from the class names in these files alone, {show(list(known.values()))}, and are "
            f"wrong if training had others. To be sure, {_PASS_MANIFEST}."
        )

    # Without a manifest, labels that --contiguous could also have given may mean other categories.
    might_be_renumbered = False
    if not dataset.options.labels_from:
        other = {each.label: each.id for each in labels.renumber(dataset.source.categories).classes}
        differing = [label for label in predicted if other.get(label) != known.get(label)]
        might_be_renumbered = bool(differing) and set(predicted) <= set(other)
        if might_be_renumbered and not unknown:
            label = differing[0]
            doubts.append(
                f"label {label} is read as category {show(known[label])}, but is category "
                f"{show(other[label])} in records made with --contiguous. To be sure, {_PASS_MANIFEST}."
            )
    if unknown and (might_be_renumbered or unknown[-1] > max(known, default=0)):
        raise DataError(
            f"The predictions have the labels {show(unknown)}, which no category of "
            f"{dataset.options.labels_from or dataset.path} has. To map them, {_PASS_MANIFEST}."
        )
    if unknown:
        # A model has an output for each gap between the ids, too.
        count = sum(predicted[label] for label in unknown)
        doubts.append(
            f"{count:,} detections are left out, since no category has their labels, {show(unknown)}."
        )
    return doubts


def _results(
    dataset: Dataset, found: Mapping[int | str, Detections], class_agnostic: bool
) -> Iterator[dict[str, object]]:
    category_ids = (
        {ANY_CLASS: ANY_CLASS}
        if class_agnostic
        else {category.label: category.id for category in dataset.labels.classes}
    )
    # COCO's ids are in its own file. The others' are made from the images' names.
    names = {item.id: item.name for item in dataset.items} if dataset.source.format != "coco" else {}
    for image_id, row in found.items():
        for index, (left, top, right, bottom) in enumerate(row.boxes.tolist()):
            if row.labels[index] not in category_ids:
                continue
            result: dict[str, object] = {
                "image_id": image_id,
                "category_id": category_ids[row.labels[index]],
                "bbox": [left, top, right - left, bottom - top],
                "score": row.scores[index],
            }
            if names:
                result["file_name"] = names[image_id]
            if row.masks:
                result["segmentation"] = {"size": row.size, "counts": row.masks[index]["counts"].decode()}
            if row.keypoints is not None:
                result["keypoints"] = row.keypoints[index].ravel().tolist()
            yield result

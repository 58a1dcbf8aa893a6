"""A model's predictions back to COCO: original pixels, image ids and category ids, and their scores."""

import functools
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from tfinput.detection.config import LayoutName
from tfinput.detection.input_fn import DetectionInputFn
from tfinput.detection.records.facts import DetectionRecords
from tfinput.detection.scoring.annotated import AnnotatedTruth
from tfinput.detection.scoring.checks import check_box_format
from tfinput.detection.scoring.predictions import ANY_CLASS, Detections, Predictions, read_predictions
from tfinput.detection.scoring.scoring import entries, score
from tfinput.detection.scoring.stored import StoredTruth, labels_of
from tfinput.detection.scoring.truth import Truth
from tfinput.errors import ConfigError, DataError, escaped
from tfinput.ingest.model.options import Format, Options
from tfinput.pipeline.input_fn import InputFn
from tfinput.settings import Mode, as_mode


def evaluate_coco(
    predictions: Predictions,
    annotations: InputFn | str | os.PathLike[str],
    *,
    mode: str | None = None,
    layout: LayoutName | None = None,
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
) -> dict[str, Any]:
    """Scores predictions against every image of an input_fn's evaluation, or of a data set, with pycocotools.

    Args:
        predictions: A dict of arrays or tensors, or an iterable of them, each a batch or one example:
            `source_ids` int64 [B], `image_info` [B, 5] and optionally `valid` [B], from the features;
            `detection_boxes` [B, N, 4], as (y1, x1, y2, x2) in the pixels of the model's input;
            `detection_classes` [B, N] or [B, N, 1], labels with 0 or less for padding;
            `detection_scores` [B, N]; optionally `num_detections` [B], and `detection_masks` [B, N, M, M],
            probabilities within each box; optionally `detection_keypoints` [B, N, K, 2 or 3], as (y, x) in the
            pixels of the input, and perhaps a confidence.
        annotations: The input_fn that the model was trained on. Or what `tfinput convert --annotations` takes,
            which `split`, `format`, `images`, `manifest`, `contiguous` and `flags` say how to read.
        mode: Whose images of the input_fn were predicted. By default evaluation's, or prediction's if only they fit.
        layout: Whose keys and formats the predictions have. By default the input_fn's, or else those above.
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
        A limit N other than 100 adds ARmaxN. `per_class` has, by name, each class's number of `objects`, its AP and
        AP50, and those of masks and keypoints. A size or a class with no objects scores -1. The dict is empty for a
        file with no annotations, such as test-dev's, which needs `results_file`.
    """
    if max_detections is not None and max_detections < 1:
        raise ConfigError(f"max_detections is {max_detections}. It must be 1 or more.")
    reading = {
        "format": format,
        "split": split,
        "images": images,
        "manifest": manifest,
        "contiguous": contiguous,
    }
    read = functools.partial(
        read_predictions, predictions, mask_border=mask_border, class_agnostic=class_agnostic
    )
    truth: Truth
    if isinstance(annotations, str | os.PathLike):
        if mode is not None:
            raise ConfigError("mode= is for an input_fn. Annotations take split=.")
        options = Options(
            images=Path(images) if images else None,
            format=format,
            split=split,
            labels_from=Path(manifest) if manifest else None,
            contiguous=bool(contiguous),
            **flags,
        )
        is_settled = bool(manifest) or contiguous is not None
        truth = AnnotatedTruth(Path(annotations), options, skip_invalid=skip_invalid, is_settled=is_settled)
        rows: Iterable[Detections] = read(layout or "sagemaker")
    else:
        input_fn = _as_detection(
            annotations, [key for key, value in (reading | flags).items() if value is not None]
        )
        modes = [as_mode(mode)] if mode else _scored_modes(input_fn)
        # What is wrong with the files shows before the model runs.
        labels_of(input_fn, modes[0])
        rows = list(read(layout or input_fn.task.recipe.layout))
        truth = _stored_truth(input_fn, modes, rows, skip_invalid)
    if not truth.has_objects and results_file is None:
        raise ConfigError(
            f"{truth.origin} has no annotations to score against. Pass results_file= to save results."
        )

    found = _by_image(truth, rows)
    scored = truth.scored(found)
    if check_boxes:
        check_box_format(scored)
    if not class_agnostic and (left_out := truth.check_labels(scored)):
        warnings.warn(f"{truth.origin}: {left_out}", stacklevel=2)
    if unseen := [image for key, image in truth.images.items() if key not in found]:
        warnings.warn(
            f"{truth.origin}: {len(unseen):,} of its {len(truth.images):,} images have no row in the predictions, "
            f"such as {escaped(unseen[0])}. Their objects count as missed.",
            stacklevel=2,
        )

    if results_file is not None:
        Path(results_file).parent.mkdir(parents=True, exist_ok=True)
        Path(results_file).write_bytes(msgspec.json.encode(list(_results(truth, found, class_agnostic))))
    if not truth.has_objects:
        return {}
    return score(
        truth,
        scored,
        class_agnostic=class_agnostic,
        max_detections=max_detections,
        keypoint_sigmas=keypoint_sigmas,
    )


def _as_detection(given: object, reading_arguments: list[str]) -> DetectionInputFn:
    if not isinstance(given, DetectionInputFn):
        raise ConfigError(
            "evaluate_coco takes the input_fn of a task: detection, or the path of annotations, and got a "
            f"{type(given).__name__}. For a mixture, pass the input_fn of its detection task."
        )
    if reading_arguments:
        raise ConfigError(
            f"{reading_arguments[0]}= is for annotations. An input_fn's config says how to read its own."
        )
    return given


def _scored_modes(input_fn: DetectionInputFn) -> list[Mode]:
    """Returns the modes that predictions may be of. Prediction counts only if it has records of its own."""
    splits = input_fn.splits
    evaluated, predicted = (
        (splits.paths_at_hand(mode), splits.wanted(mode).name) for mode in ("eval", "predict")
    )
    if (
        predicted == evaluated
        or not predicted[0]
        or not isinstance(splits.source("predict"), DetectionRecords)
    ):
        return ["eval"]
    return ["eval", "predict"] if evaluated[0] else ["predict"]


def _stored_truth(
    input_fn: DetectionInputFn, modes: list[Mode], rows: list[Detections], skip_invalid: bool
) -> Truth:
    masks, keypoints = (
        any(getattr(row, field) is not None for row in rows) for field in ("masks", "keypoints")
    )
    truths = [
        StoredTruth(input_fn, mode, masks=masks, keypoints=keypoints, skip_invalid=skip_invalid)
        for mode in modes
    ]
    fitting = [
        truth
        for truth in truths
        if all(row.source_id in truth.images and truth.images[row.source_id].size == row.size for row in rows)
    ]
    if len(fitting) > 1:
        raise ConfigError(
            "The images of evaluation and of prediction have the same ids and sizes. Say which were predicted, with "
            'mode="eval" or mode="predict".'
        )
    truth = (fitting or truths)[0]
    if modes[truths.index(truth)] == "eval":
        # Predictions may have come from the mode predict, which is not compared with training.
        input_fn.note_use("eval")
    return truth


def _by_image(truth: Truth, rows: Iterable[Detections]) -> dict[int, Detections]:
    found: dict[int, Detections] = {}
    for row in rows:
        image = truth.images.get(row.source_id)
        if image is None:
            raise DataError(
                f"{truth.origin} has no usable image with the source id {row.source_id}. {truth.unknown_id_remedy}"
            )
        if row.source_id in found:
            raise DataError(
                f"The predictions hold {escaped(image)}, twice. Predict one pass, and pass `valid` from the "
                "features, which marks the rows that pad the last batch."
            )
        if image.size not in (None, row.size):
            raise DataError(
                f"{truth.origin} gives {escaped(image)}, the (height, width) {image.size}, and image_info "
                f"gives it {row.size}. Score against the data that was predicted."
            )
        found[row.source_id] = row if image.keeps_edges else row.clipped()
    for field in ("masks", "keypoints"):
        if len({getattr(row, field) is None for row in found.values()}) > 1:
            raise ConfigError(
                f"Only some of the predictions have detection_{field}. Give them in all or in none."
            )
    return found


def _results(
    truth: Truth, found: Mapping[int, Detections], class_agnostic: bool
) -> Iterator[dict[str, object]]:
    for key, row in found.items():
        image = truth.images[key]
        ids = {ANY_CLASS: ANY_CLASS} if class_agnostic else image.category_ids
        # COCO's ids are in its own file. The others' are made from the images' names.
        name = {} if image.is_coco else {"file_name": image.name}
        for label, entry in entries(row):
            if label in ids:
                yield {"image_id": image.id, "category_id": ids[label]} | entry | name

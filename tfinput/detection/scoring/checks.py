"""Refuses predictions whose boxes or labels mean something else than they are read as.

They would score near 0, which looks like a bad model.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from pycocotools import mask as coco_mask

from tfinput.detection.scoring.truth import ScoredImage, as_xywh
from tfinput.errors import DataError
from tfinput.ingest import labels
from tfinput.ingest.dataset import Dataset
from tfinput.ingest.model.values import show
from tfinput.ingest.report import Kind

# Fractions that are not clipped pass 1 a little.
_LARGEST_FRACTION = 2
# At the looser IoU, a model that has learned nothing hits several of a few dozen objects by chance.
_HIT_IOU, _CLOSE_IOU = 0.5, 0.8
# At the closer one it hits under this share of many objects, and at most this number or half of a few.
_CHANCE, _CHANCE_HITS = 0.05, 5
# A label stands for a class if they meet on this many objects, and on two more for each that has only one of them.
_LEAD = 4
_PASS_MANIFEST = (
    'Pass the input_fn in place of the annotations, or manifest="PREFIX.manifest.json" of the records that the model '
    "was trained on"
)
_IF_MEANT = "If the boxes are meant as they are, pass check_boxes=False."

_Ids = Mapping[int, int | str]


def check_box_format(images: Sequence[ScoredImage]) -> None:
    boxes = np.concatenate([np.zeros((0, 4)), *(each.found.given_boxes for each in images if each.found)])
    boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
    if (np.abs(boxes).max(axis=1) <= _LARGEST_FRACTION).sum() > 0.9 * len(boxes):
        raise DataError(
            "The predicted boxes look like fractions, and must be in pixels of the model's input. Multiply them by "
            f"the scaled (height, width) in image_info. {_IF_MEANT}"
        )
    objects = sum(len(image.objects) for image in images if image.found)
    as_given, swapped = _hits(images, _CLOSE_IOU), _hits(images, _CLOSE_IOU, swapped=True)
    if swapped > max(2 * as_given, _CHANCE * objects, min(_CHANCE_HITS, objects / 2), 1):
        raise DataError(
            f"The predicted boxes seem to have x and y swapped. As given, the surest hit {as_given:,} of {objects:,} "
            f"objects, and swapped they hit {swapped:,}. Give (y1, x1, y2, x2), or for DETR (cx, cy, w, h). {_IF_MEANT}"
        )


def check_labels(dataset: Dataset, images: Sequence[ScoredImage], *, is_settled: bool) -> str | None:
    """Raises unless the predicted labels can be told. Returns a warning if some are of no class.

    `is_settled` says that the user has said how the training records were labelled.
    """
    predicted = Counter(label for image in images if image.found for label in image.found.labels)
    known = {category.label: category.id for category in dataset.labels.classes}
    unknown = sorted(set(predicted) - set(known))
    if not is_settled and dataset.report.count(Kind.CLASSES_FROM_FILES) and len(known) > 1:
        raise DataError(
            f"{dataset.path} gives its classes no numbers, so the labels depend on which names training had. "
            f"{_PASS_MANIFEST}, or contiguous=True if it had just these: {show(list(known.values()))}."
        )

    other = {each.label: each.id for each in labels.renumber(dataset.source.categories).classes}
    differing = [label for label in predicted if other.get(label) != known.get(label)]
    might_be_renumbered = not is_settled and bool(differing) and set(predicted) <= set(other)
    if unknown and (might_be_renumbered or unknown[-1] > max(known, default=0)):
        raise DataError(
            f"The predictions have the labels {show(unknown)}, which no category of "
            f"{dataset.options.labels_from or dataset.path} has. {_PASS_MANIFEST}."
        )
    if might_be_renumbered and not _rules_out(images, known, other, differing):
        label = differing[0]
        raise DataError(
            f"Label {label} is category {show(known[label])} of {dataset.path}, or category {show(other[label])} in "
            f"records made with --contiguous. {_PASS_MANIFEST}, or contiguous=False or True."
        )
    if not is_settled and (moved := _moved_labels(images)):
        names = {category.label: show(category.name) for category in dataset.labels.classes}
        found = ", and ".join(
            f"the label {label} on its {names[own]}, which is {own}" for label, own in moved
        )
        raise DataError(
            f"{dataset.path} seems to number its classes otherwise than training did: the predictions put {found}. "
            f"{_PASS_MANIFEST}, or contiguous=False if its own numbers are meant."
        )
    # A model has an output for each gap between the ids, too.
    count = sum(predicted[label] for label in unknown)
    return (
        f"{count:,} detections are left out, since no category has their labels, {show(unknown)}."
        if count
        else None
    )


def _rules_out(images: Sequence[ScoredImage], known: _Ids, other: _Ids, differing: list[int]) -> bool:
    """Whether the objects show that the labels `differing` do not have their `other` meaning."""
    labels_of = {id_: label for label, id_ in known.items()}
    as_known, as_other = (
        _hits(images, _HIT_IOU, ids={label: labels_of.get(ids[label], 0) for label in differing})
        for ids in (known, other)
    )
    objects = sum(len(image.objects) for image in images)
    return objects > 0 and (as_other == 0 or 2 * as_other < as_known)


def _moved_labels(images: Sequence[ScoredImage]) -> list[tuple[int, int]]:
    """Returns two (predicted, true) labels that show another numbering, or none.

    A weak model takes one class for another. It does not also keep that class's label for a third, or mistake
    most objects while it tells them apart.
    """
    pairs: Counter[tuple[int, int]] = Counter()
    for predicted, true, ious in _overlaps(images):
        is_hit = ious.max(axis=0) >= _HIT_IOU
        pairs.update(zip(predicted[ious.argmax(axis=0)[is_hit]].tolist(), true[is_hit].tolist(), strict=True))
    by_label, by_class = (Counter(pair[side] for pair in pairs.elements()) for side in (0, 1))
    moved = {
        label: own
        for (label, own), count in pairs.most_common()
        if label != own and count >= _LEAD + 2 * (max(by_label[label], by_class[own]) - count)
    }
    is_most = 2 * sum(pairs[each] for each in moved.items()) > pairs.total()
    return list(moved.items())[:2] if len(moved) > 1 and (is_most or moved.keys() & moved.values()) else []


def _hits(
    images: Sequence[ScoredImage], iou: float, *, swapped: bool = False, ids: Mapping[int, int] | None = None
) -> int:
    """Counts the objects that one of the surest boxes overlaps well. With `ids`, its label must map to theirs."""
    hits = 0
    for predicted, true, ious in _overlaps(images, swapped=swapped):
        overlaps = ious >= iou
        if ids is not None:
            overlaps &= np.array([ids.get(label, 0) for label in predicted])[:, None] == true
        hits += int(overlaps.any(axis=0).sum())
    return hits


def _overlaps(
    images: Sequence[ScoredImage], *, swapped: bool = False
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yields for each image the labels of its n surest boxes, those of its m objects, and their [n, m] IoUs."""
    for _, objects, found in images:
        if found and found.labels and objects:
            # Among a hundred unsure boxes, some hit however they are read.
            surest = np.argsort(found.scores)[::-1][: len(objects)]
            boxes = (found.swapped_boxes if swapped else found.boxes)[surest].tolist()
            ious = coco_mask.iou(
                list(map(as_xywh, boxes)), [each.xywh for each in objects], [0] * len(objects)
            )
            yield np.array(found.labels)[surest], np.array([each.label for each in objects]), ious

"""Shows people the classes of a data set, and a finished batch."""

from collections.abc import Iterator, Mapping

import numpy as np
from PIL import Image

from tfinput.classification.data.labels import Labels
from tfinput.errors import escaped
from tfinput.image.drawing import as_picture, contact_sheet
from tfinput.image.options import Frame
from tfinput.pipeline.task import Batch

_MOST_CLASSES_LISTED = 100
_MOST_NAMES_IN_A_CAPTION = 3
_NAME_LENGTH = 24
# Below this a caption has no room.
_NARROWEST_CELL = 192


def describe_labels(labels: Labels, used: np.ndarray, kept: np.ndarray | None) -> Iterator[str]:
    """`used` are the images of the stream, and `kept` those of its split, whatever their labels."""
    counts, names = labels.counts(used), labels.names
    if left_out := (len(used) if kept is None else kept.sum()) - used.sum():
        yield f"Left out, with no label or one that `classes` lacks: {left_out:,}"
    if labels.multi_label:
        yield f"Labels an image: {counts.sum() / max(used.sum(), 1):.2f} on average"
    yield f"Classes: {len(names):,}, with {counts.min():,} to {counts.max():,} images"
    listed = np.sort(np.argsort(counts, kind="stable")[:_MOST_CLASSES_LISTED]).tolist()
    if len(listed) < len(names):
        yield f"The {len(listed)} rarest:"
    for label in listed:
        yield f"  {label:>5}  {counts[label]:>9,}  {escaped(names[label])}"


def draw_batch(features: Batch, labels: Batch, frame: Frame, names: Mapping[int, str]) -> Image.Image:
    """Returns the images in a grid, each under its classes."""
    cells = []
    for row, image in enumerate(features["images"]):
        picture, _ = as_picture(image, frame)
        if (zoom := _NARROWEST_CELL // picture.width) > 1:
            picture = picture.resize((picture.width * zoom, picture.height * zoom), Image.Resampling.NEAREST)
        cells.append((picture, _caption(labels["labels"][row], names) if labels else ""))
    return contact_sheet(cells)


def _caption(label: np.ndarray, names: Mapping[int, str]) -> str:
    if not label.shape:
        return escaped(names[int(label)])[: 2 * _NAME_LENGTH]
    # Smoothing gives every other class the least value.
    floor = label.min() if label.min() < label.max() or label.max() < 0.5 else 0
    order = [each for each in np.argsort(-label, kind="stable").tolist() if label[each] > floor + 1e-6]
    shown = [
        escaped(names[each])[:_NAME_LENGTH] + (f" {label[each]:.2f}" if label[each] < 1 else "")
        for each in order[:_MOST_NAMES_IN_A_CAPTION]
    ]
    return ", ".join(shown + ["..."] * (len(order) > len(shown))) or "no class"

"""Draws a finished batch: what the model really gets."""

from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw

from tfinput.detection.config import Recipe
from tfinput.detection.objects.mask_taps import MASK_BORDER
from tfinput.detection.targets.anchors import Grid
from tfinput.errors import escaped
from tfinput.image.drawing import as_picture, colour_of, contact_sheet, font_for
from tfinput.pipeline.task import Batch

_NAME_LENGTH = 32
_MASK_OPACITY = 110
_POINT_RADIUS = 3


def draw_batch(features: Batch, labels: Batch, recipe: Recipe, names: Mapping[int, str]) -> Image.Image:
    """Returns the images of a `sagemaker` batch in a grid, with its objects and, in white, positive anchors."""
    recipe = recipe if features["images"].shape[1:3] == recipe.frame.padded_size else recipe.turned()
    anchors, cells = recipe.anchors is not None, []
    for row, image in enumerate(features["images"]):
        targets = {key: value[row] for key, value in labels.items()}
        picture, zoom = as_picture(image, recipe.frame)
        positives = _positive_anchors(targets, recipe.grid) if anchors else np.zeros([0, 4])
        objects = _draw_targets(picture, targets, positives, zoom, names)
        caption = f"image {features['source_ids'][row]}: objects {objects}"
        if anchors:
            caption += f", positive anchors {len(positives)}"
        cells.append((picture, caption))
    return contact_sheet(cells)


def _positive_anchors(targets: Batch, grid: Grid) -> np.ndarray:
    """Returns their [n, 4] boxes."""
    levels = grid.boxes()
    boxes = np.concatenate([level.reshape(-1, 4) for level in levels.values()])
    if grid.options.anchor_targets == "sparse":
        return boxes[targets["anchor_indices"][targets["score_targets"] > 0]]
    name = "class_targets" if grid.options.anchor_targets == "single_stage" else "score_targets"
    return boxes[np.concatenate([targets[f"{name}_{level}"].ravel() for level in levels]) > 0]


def _draw_targets(
    picture: Image.Image, targets: Batch, anchors: np.ndarray, zoom: float, names: Mapping[int, str]
) -> int:
    """Returns the number of objects drawn."""
    classes = targets["gt_classes"][:, 0].astype(int)
    rows = np.flatnonzero(classes >= 0)
    boxes = targets["gt_boxes"][:, [1, 0, 3, 2]] * zoom
    draw = ImageDraw.Draw(picture, "RGBA")
    for row in rows if "cropped_gt_masks" in targets else ():
        left, top, right, bottom = np.round(boxes[row]).astype(int).tolist()
        crop = Image.fromarray(
            targets["cropped_gt_masks"][row, MASK_BORDER:-MASK_BORDER, MASK_BORDER:-MASK_BORDER]
        )
        mask = np.asarray(
            crop.resize((max(right - left, 1), max(bottom - top, 1)), Image.Resampling.BILINEAR)
        )
        picture.paste(
            colour_of(classes[row]),
            (left, top),
            Image.fromarray(np.uint8(mask >= 0.5) * np.uint8(_MASK_OPACITY)),
        )
    for anchor in anchors[:, [1, 0, 3, 2]] * zoom:
        draw.rectangle(anchor.tolist(), outline=(255, 255, 255, 120))
    for row in rows:
        (left, right), (top, bottom) = sorted(boxes[row, ::2].tolist()), sorted(boxes[row, 1::2].tolist())
        colour, name = colour_of(classes[row]), escaped(names.get(classes[row], classes[row]))[:_NAME_LENGTH]
        draw.rectangle((left, top, right, bottom), outline=colour, width=2)
        font = font_for(name)
        corner = (max(min(left + 1, picture.width - draw.textlength(name, font)), 0), max(top - 15, 0))
        draw.rectangle(draw.textbbox(corner, name, font), fill=colour)
        draw.text(corner, name, "black", font)
    for row in rows if "gt_keypoints" in targets else ():
        _draw_keypoints(draw, targets["gt_keypoints"][row] * [zoom, zoom, 1])
    return len(rows)


def _draw_keypoints(draw: ImageDraw.ImageDraw, keypoints: np.ndarray) -> None:
    """A visible point is a dot, and a hidden one a ring. Each has the colour of its number, which shows a swap."""
    for number, (y, x, visibility) in enumerate(keypoints.tolist()):
        around = x - _POINT_RADIUS, y - _POINT_RADIUS, x + _POINT_RADIUS, y + _POINT_RADIUS
        if visibility > 0:
            draw.ellipse(around, colour_of(number) if visibility > 1 else None, colour_of(number))

"""Draws a finished batch: what the model really gets."""

import colorsys
import math
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tfinput.detection.config import Recipe
from tfinput.detection.layouts.sagemaker import MASK_BORDER
from tfinput.detection.targets.anchors import Grid
from tfinput.errors import escaped

Arrays = Mapping[str, np.ndarray]

_CELL_WIDTH = 640
_GAP = 8
_CAPTION_HEIGHT = 20
_NAME_LENGTH = 32
_MASK_OPACITY = 110


def contact_sheet(features: Arrays, labels: Arrays, recipe: Recipe, names: Mapping[int, str]) -> Image.Image:
    """Returns a batch's images in a grid, with named boxes, masks, and the positive anchors in thin white."""
    count, height, width, _ = features["images"].shape
    recipe = recipe if (height, width) == recipe.padded_size else recipe.turned()
    anchors = np.concatenate([level.reshape(-1, 4) for level in Grid(recipe).boxes().values()])
    zoom = min(_CELL_WIDTH / max(height, width), 2)
    cell_width, cell_height = round(width * zoom) + _GAP, round(height * zoom) + _GAP + _CAPTION_HEIGHT
    columns = math.ceil(math.sqrt(count))
    sheet = Image.new(
        "RGB", (columns * cell_width + _GAP, -(-count // columns) * cell_height + _GAP), "#202020"
    )
    for row in range(count):
        targets = {key: value[row] for key, value in labels.items()}
        pixels = features["images"][row].astype(np.float32) * recipe.stddev + recipe.mean
        picture = Image.fromarray(np.uint8(np.clip(pixels, 0, 1) * 255 + 0.5))
        picture = picture.resize((round(width * zoom), round(height * zoom)), Image.Resampling.BILINEAR)
        positives = anchors[_positive_anchors(targets, recipe)]
        objects = _draw_targets(picture, targets, positives, zoom, names)
        left, top = _GAP + row % columns * cell_width, _GAP + row // columns * cell_height
        sheet.paste(picture, (left, top + _CAPTION_HEIGHT))
        caption = f"image {features['source_ids'][row]}: objects {objects}, positive anchors {len(positives)}"
        if "valid" in features and not features["valid"][row]:
            caption += " (padding row)"
        ImageDraw.Draw(sheet).text((left, top), caption, "white", _font())
    return sheet


def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(13)


def _positive_anchors(targets: Arrays, recipe: Recipe) -> np.ndarray:
    if recipe.anchor_targets == "sparse":
        return targets["anchor_indices"][targets["score_targets"] > 0]
    name = "class_targets" if recipe.anchor_targets == "single_stage" else "score_targets"
    return np.flatnonzero(
        np.concatenate([targets[f"{name}_{level}"].ravel() for level in Grid(recipe).levels]) > 0
    )


def _draw_targets(
    picture: Image.Image, targets: Arrays, anchors: np.ndarray, zoom: float, names: Mapping[int, str]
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
            _colour(classes[row]),
            (left, top),
            Image.fromarray(np.uint8(mask >= 0.5) * np.uint8(_MASK_OPACITY)),
        )
    for anchor in anchors[:, [1, 0, 3, 2]] * zoom:
        draw.rectangle(anchor.tolist(), outline=(255, 255, 255, 120))
    for row in rows:
        (left, right), (top, bottom) = sorted(boxes[row, ::2].tolist()), sorted(boxes[row, 1::2].tolist())
        colour, name = _colour(classes[row]), escaped(names.get(classes[row], classes[row]))[:_NAME_LENGTH]
        draw.rectangle((left, top, right, bottom), outline=colour, width=2)
        corner = (max(min(left + 1, picture.width - draw.textlength(name, _font())), 0), max(top - 15, 0))
        draw.rectangle(draw.textbbox(corner, name, _font()), fill=colour)
        draw.text(corner, name, "black", _font())
    return len(rows)


def _colour(label: int) -> tuple[int, ...]:
    # Steps of the golden ratio keep neighbouring labels apart.
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(label * 0.618 % 1, 0.65, 1))

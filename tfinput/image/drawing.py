"""Shows finished images to people: a contact sheet, with colours and names for what is drawn on it."""

import colorsys
import contextlib
import functools
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tfinput.image.options import Frame

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_CELL_WIDTH = 640
_GAP = 8
_CAPTION_HEIGHT = 20
_FONT_SIZE = 13
# Pillow's own font covers little more than ASCII. It looks for these among the system's.
_WIDE_FONTS = ("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "arial.ttf", "msyh.ttc")


def as_picture(image: np.ndarray, frame: Frame) -> tuple[Image.Image, float]:
    """Returns a finished [H, W, 3] image at the size of a cell of the sheet, and how much it was enlarged."""
    if frame.dtype != "uint8":
        pixels = image.astype(np.float32) * frame.stddev + frame.mean
        image = (np.clip(pixels, 0, 1) * 255 + 0.5).astype(np.uint8)
    height, width, _ = image.shape
    zoom = min(_CELL_WIDTH / max(height, width), 2)
    size = round(width * zoom), round(height * zoom)
    return Image.fromarray(image).resize(size, Image.Resampling.BILINEAR), zoom


def contact_sheet(cells: Sequence[tuple[Image.Image, str]]) -> Image.Image:
    """Returns pictures of one size in a grid, each under its caption."""
    width, height = cells[0][0].width + _GAP, cells[0][0].height + _GAP + _CAPTION_HEIGHT
    columns = math.ceil(math.sqrt(len(cells)))
    sheet = Image.new("RGB", (columns * width + _GAP, -(-len(cells) // columns) * height + _GAP), "#202020")
    for number, (picture, caption) in enumerate(cells):
        left, top = _GAP + number % columns * width, _GAP + number // columns * height
        sheet.paste(picture, (left, top + _CAPTION_HEIGHT))
        ImageDraw.Draw(sheet).text((left, top), caption, "white", font_for(caption))
    return sheet


def colour_of(label: int) -> tuple[int, ...]:
    # Steps of the golden ratio keep neighbouring labels apart.
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(label * 0.618 % 1, 0.65, 1))


def font_for(text: str) -> Font:
    """Returns the first font that tells the most letters apart. Those that a font lacks all look the same."""
    return max(_fonts(), key=lambda font: len({bytes(font.getmask(letter)) for letter in {*text, "\uffff"}}))


@functools.cache
def _fonts() -> list[Font]:
    fonts = [ImageFont.load_default(_FONT_SIZE)]
    for name in _WIDE_FONTS:
        with contextlib.suppress(OSError):
            fonts.append(ImageFont.truetype(name, _FONT_SIZE))
    return fonts

"""Brings images of more than 8 bits to 8."""

import io
import re
import sys

import numpy as np
from PIL import Image
from PIL.ImageFile import ImageFile

from tfinput.ingest.report import Invalid, Kind, Remarks

# 14-bit data in a 16-bit file has this many levels left in its high byte.
_FEW_LEVELS = 64
# Pillow's name for 16-bit colour in a file, with the order of its bytes: big, little or native.
_DEEP_COLOUR = re.compile(r"(?:RGB[AX]?|LA);16([BLN])")
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def is_deep(image: ImageFile) -> bool:
    """Judges an image that is open and not yet loaded."""
    return image.mode[0] in "IF" or any(_DEEP_COLOUR.fullmatch(_raw_mode(tile[3])) for tile in image.tile)


def to_8_bits(
    image: Image.Image, data: bytes, value_range: tuple[float, float] | None, remarks: Remarks
) -> Image.Image:
    """Spreads `value_range` over 0..255, or else keeps the high byte, as TensorFlow does.

    `image` is the file `data`, loaded.
    """
    if value_range is None and image.mode in ("I", "F") and image.format != "PNG":
        raise Invalid(
            Kind.UNREADABLE_IMAGE,
            "has signed or 32-bit pixels of no fixed range: pass --value-range LOW HIGH",
        )
    values = np.asarray(image) if image.mode[0] in "IF" else _colour_values(image, data)
    least, most = np.nanmin(values).item(), np.nanmax(values).item()
    cause = f"has values from {least:,g} to {most:,g}"
    if value_range is None:
        levels = (most >> 8) - (least >> 8) + 1
        if most and levels <= _FEW_LEVELS:
            remarks.append((Kind.FEW_LEVELS, f"{cause}, which become {levels} of 256 levels"))
        return Image.fromarray((values >> 8).astype(np.uint8))

    low, high = value_range
    remarks.append((Kind.VALUES_SCALED, cause))
    if least < low or most > high:
        remarks.append((Kind.VALUES_CLIPPED, cause))
    scaled = (values.astype(np.float32) - np.float32(low)) * np.float32(255 / (high - low))
    return Image.fromarray(np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8))


def _colour_values(image: Image.Image, data: bytes) -> np.ndarray:
    """Returns uint16 [h, w, 3]. Pillow keeps each value's high byte, and the low one if told the other order."""
    swapped = Image.open(io.BytesIO(data))
    is_grey = _raw_mode(swapped.tile[0][3]).startswith("LA")
    tiles = []
    for tile in swapped.tile:
        raw_mode = _raw_mode(tile[3])
        # Grey with alpha has no other order. Read as RGBA, its low byte is the green.
        other = "RGBA" if is_grey else raw_mode[:-1] + _OTHER_ORDER[raw_mode[-1]]
        arguments = (other, *tile[3][1:]) if isinstance(tile[3], tuple) else other
        # Tiles are plain tuples before Pillow 11.
        tiles.append(tile._replace(args=arguments) if hasattr(tile, "_replace") else (*tile[:3], arguments))
    swapped.tile = tiles  # type: ignore[assignment]
    low = np.asarray(swapped)[..., [1, 1, 1] if is_grey else [0, 1, 2]]
    return np.asarray(image)[..., :3].astype(np.uint16) << 8 | low


def _raw_mode(arguments: object) -> str:
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)

"""Masks as pycocotools' run-length encoding, as pixels and as PNG."""

import struct
import warnings
import zlib
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

Rle = dict[str, Any]


def draw(polygons: list[list[float]], height: int, width: int) -> Rle:
    """Returns the union of polygons, each [x, y, x, y, ...] with three points or more."""
    return coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))


def draw_box(box: tuple[float, float, float, float], height: int, width: int) -> Rle:
    """Returns the pixels that an (x1, y1, x2, y2) box touches."""
    (left, top), (right, bottom) = np.floor(box[:2]), np.ceil(box[2:])
    return draw([[left, top, right, top, right, bottom, left, bottom]], height, width)


def decode(rle: Rle) -> np.ndarray:
    """Returns the [H, W] uint8 mask of 0 and 1."""
    with warnings.catch_warnings():
        # pycocotools trips a deprecation of NumPy 2 on every call.
        warnings.simplefilter("ignore", DeprecationWarning)
        return coco_mask.decode(rle)


def encode_png(mask: np.ndarray) -> bytes:
    """Returns an [H, W] mask of 0 and 1 as an 8-bit grey PNG.

    Pillow tries five filters on every row, which makes it several times slower and gains a mask nothing.
    """
    height, width = mask.shape
    # Each row starts with its filter, 0 for none. Only the used columns are copied, as that transposes them.
    rows = np.zeros((height, 1 + width), np.uint8)
    used = np.flatnonzero(mask.any(axis=0))
    if used.size:
        rows[:, 1 + used[0] : 2 + used[-1]] = mask[:, used[0] : used[-1] + 1]
    deflate = zlib.compressobj(1, strategy=zlib.Z_RLE)
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0),
        b"IDAT" + deflate.compress(rows.data) + deflate.flush(),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )

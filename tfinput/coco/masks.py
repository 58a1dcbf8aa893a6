"""Masks, through pycocotools."""

import struct
import warnings
import zlib
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

Rle = dict[str, Any]


def draw(polygons: list[list[float]], height: int, width: int) -> Rle:
    return coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))


def decode(rle: Rle) -> np.ndarray:
    """Returns the [H, W] uint8 mask of 0 and 1."""
    with warnings.catch_warnings():
        # pycocotools trips a deprecation of NumPy 2 on every call.
        warnings.simplefilter("ignore", DeprecationWarning)
        return coco_mask.decode(rle)


def encode_png(mask: np.ndarray) -> bytes:
    """Returns an [H, W] uint8 mask as an 8-bit grey PNG."""
    height, width = mask.shape
    rows = np.zeros((height, 1 + width), np.uint8)
    rows[:, 1:] = mask
    deflate = zlib.compressobj(1, strategy=zlib.Z_RLE)
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0),
        b"IDAT" + deflate.compress(rows.data) + deflate.flush(),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )

"""Masks as pycocotools' run-length encoding (RLE), and as pixels.

Most of a mask is empty, so a `Strip` holds only the part that is not.
"""

import math
from typing import NamedTuple, TypedDict

import numpy as np
from PIL import Image
from pycocotools import mask as coco_mask

from tfinput.ingest.model.values import Box, Size


class Rle(TypedDict):
    """`size` is [height, width], and `counts` is what `run_lengths` reads."""

    size: list[int]
    counts: bytes


class Strip(NamedTuple):
    """The [H, w] bool columns from `left` on, of a mask that is `width` wide and empty elsewhere."""

    pixels: np.ndarray
    left: int
    width: int


def draw(polygons: list[list[float]], height: int, width: int) -> Rle:
    """Returns the union of polygons, each [x, y, x, y, ...] with three points or more."""
    return coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))


def draw_box(box: Box, height: int, width: int) -> Rle:
    """Returns the pixels that an (x1, y1, x2, y2) box touches."""
    (left, top), (right, bottom) = np.floor(box[:2]), np.ceil(box[2:])
    return draw([[left, top, right, top, right, bottom, left, bottom]], height, width)


def run_lengths(compressed: bytes) -> np.ndarray:
    """Returns the lengths of the runs of 0 and 1 down the columns. Raises ValueError if it is not RLE.

    A number is a signed little-endian series of 5-bit digits, each stored as chr(48 + digit), plus 32 if
    another follows. From the fourth on, a number is the difference from the run two before it.
    """
    codes = np.frombuffer(compressed, np.uint8) - np.uint8(48)
    lasts = np.flatnonzero(codes < 32)
    digits = np.diff(lasts, prepend=-1)
    if codes.size == 0 or codes.max() > 63 or codes[-1] >= 32 or digits.max() > 7:
        raise ValueError("the counts are not in COCO's compressed form")
    firsts = lasts - digits + 1
    shifts = 5 * (np.arange(codes.size) - np.repeat(firsts, digits))
    counts = np.add.reduceat((codes & 31).astype(np.int64) << shifts, firsts)
    counts -= (codes[lasts] >> 4).astype(np.int64) << 5 * digits
    counts[1::2], counts[2::2] = np.cumsum(counts[1::2]), np.cumsum(counts[2::2])
    return counts


def decode_strip(rle: Rle) -> Strip:
    """Returns the used columns of a mask that is not blank, and one more on each side if there is one."""
    height, width = rle["size"]
    ends = np.cumsum(run_lengths(rle["counts"]))
    left = max(int(ends[0]) // height - 1, 0)
    right = min((int(ends[1::2][-1]) - 1) // height + 2, width)
    lengths = np.diff(np.minimum(ends, right * height), prepend=left * height)
    pixels = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
    return Strip(pixels.reshape(right - left, height).T, left, width)


def shrink(strip: Strip, size: Size) -> Strip:
    """Returns the mask at a smaller (height, width), with the pixels that it covers half of or more.

    The half is of the best covered pixel, so that a mask thinner than a pixel does not vanish.
    """
    height, width = size
    step = strip.width / width
    # Two more columns on each side hold what the filter spreads, and the ring of zeros.
    first = max(math.floor(strip.left / step) - 2, 0)
    last = min(math.ceil((strip.left + strip.pixels.shape[1]) / step) + 2, width)
    start, stop = math.floor(first * step), math.ceil(last * step)
    source = np.zeros((len(strip.pixels), stop - start), np.float32)
    source[:, strip.left - start : strip.left - start + strip.pixels.shape[1]] = strip.pixels
    box = first * step - start, 0, last * step - start, len(source)
    cover = np.asarray(
        Image.fromarray(source).resize((last - first, height), Image.Resampling.BILINEAR, box=box)
    )
    return Strip(cover >= cover.max() / 2, first, width)


def decode(rle: Rle) -> np.ndarray:
    """Returns the [H, W] bool mask. pycocotools' own `decode` warns under NumPy 2."""
    lengths = run_lengths(rle["counts"])
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(rle["size"], order="F")

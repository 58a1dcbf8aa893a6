"""Reads a label image as the codes that it stores, whatever they mean."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from tfinput.ingest.images.pictures import opened_picture, shrunk_size
from tfinput.ingest.label_maps.schema import COLOURED, LARGEST_VALUE, VALUES
from tfinput.ingest.model.values import Size
from tfinput.ingest.report import Invalid, Kind


class Tally(NamedTuple):
    """What one label image holds.

    Attributes:
        codes, pixels: Each code in it, in order, and how many pixels have that.
        between: How many of those lie between a lower and a higher neighbour, as blur does.
        palette: The colour of each code, if they are a palette's indices.
    """

    codes: np.ndarray
    pixels: np.ndarray
    between: np.ndarray
    palette: np.ndarray | None
    is_rgb: bool
    is_jpeg: bool


class LabelImage(NamedTuple):
    """`values` are uint8 [h, w]: the codes themselves, or places in `tally.codes` if `is_indexed`."""

    values: np.ndarray
    is_indexed: bool
    tally: Tally

    @property
    def size(self) -> Size:
        height, width = self.values.shape
        return height, width

    def png(self, max_side: int | None) -> bytes:
        size = shrunk_size(self.size, max_side)[::-1]
        file = io.BytesIO()
        Image.fromarray(self.values).resize(size, Image.Resampling.NEAREST).save(
            file, "PNG", compress_level=3
        )
        return file.getvalue()


def read_label_image(path: Path, *, upright: bool) -> LabelImage:
    """`upright` applies its own EXIF orientation, which tools copy from the photo."""
    with opened_picture(path) as (image, _):
        is_jpeg = image.format in ("JPEG", "MPO")
        turned = (ImageOps.exif_transpose(image) if upright else None) or image
        palette = turned.getpalette() if turned.mode in ("P", "PA") else None
        stored = _codes(turned)
    is_indexed = stored.max() >= VALUES
    if is_indexed:
        # Most pixels are like the one before, so there are few to sort.
        flat = stored.ravel()
        codes = np.unique(np.append(flat[:-1][flat[:-1] != flat[1:]], flat[-1]))
        if len(codes) > VALUES:
            how = "is a JPEG, and " * is_jpeg
            raise Invalid(
                Kind.BLURRED_LABELS, f"{how}has {len(codes):,} values or colours, of at most {VALUES}"
            )
    values = (np.searchsorted(codes, stored) if is_indexed else stored).astype(np.uint8)
    pixels = np.array(Image.fromarray(values).histogram())
    used = np.flatnonzero(pixels)
    colours = None if palette is None else np.pad(palette, (0, 3 * VALUES)).reshape(-1, 3)[used]
    is_rgb = len(image.getbands()) > 2
    tally = Tally(
        codes if is_indexed else used, pixels[used], _between(values)[used], colours, is_rgb, is_jpeg
    )
    return LabelImage(values, is_indexed, tally)


def _codes(image: Image.Image) -> np.ndarray:
    """Returns whole numbers [h, w]."""
    if image.mode == "1":
        return np.asarray(image.convert("L")) // 255
    if image.mode[0] in "IF":
        values = np.asarray(image)
        if not np.all((values >= 0) & (values <= LARGEST_VALUE) & (values % 1 == 0)):
            raise Invalid(
                Kind.BAD_LABEL_FILE, f"has values other than the whole numbers to {LARGEST_VALUE:,}"
            )
        return values.astype(np.int32)
    if image.mode in ("L", "P", "LA", "PA"):
        codes = np.asarray(image.getchannel(0))
    else:
        red, green, blue = (np.asarray(each, np.int32) for each in image.convert("RGB").split())
        codes = np.where((red == green) & (green == blue), red, COLOURED + (red << 16 | green << 8 | blue))
    if "A" in image.getbands():
        is_clear = np.asarray(image.getchannel("A")) < 128
        if is_clear.any() and np.isin(codes[~is_clear], np.unique(codes[is_clear])).any():
            raise Invalid(
                Kind.BAD_LABEL_FILE, "tells classes apart by transparency alone: give each a colour"
            )
    return codes


def _between(values: np.ndarray) -> np.ndarray:
    """Returns for each value how many of its pixels lie on a slope, along a row or a column."""
    sloped = np.zeros(values.shape, bool)
    for each, found in ((values, sloped), (values.T, sloped.T)):
        rises, falls = each[1:] > each[:-1], each[1:] < each[:-1]
        found[1:-1] |= (rises[1:] & rises[:-1]) | (falls[1:] & falls[:-1])
    return np.bincount(values[sloped], minlength=VALUES)

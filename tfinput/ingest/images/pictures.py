"""Verifies an image file, and returns bytes that TensorFlow decodes to the pixels that were labelled."""

import hashlib
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from tfinput.ingest import limits
from tfinput.ingest.images import depth, jpeg
from tfinput.ingest.model.annotations import StatedSize
from tfinput.ingest.model.options import Exif
from tfinput.ingest.model.values import Size, as_number, show
from tfinput.ingest.report import Invalid, Kind, Remarks

# The EXIF orientations that ask for a turn or a flip, and those of them that swap width and height.
_TURNED = range(2, 9)
_SWAPS_SIDES = (5, 6, 7, 8)
# MPO is a JPEG with more pictures after its end, as phones write.
_JPEG = ("JPEG", "MPO")
_PNG_END = b"IEND\xaeB`\x82"


class PictureOptions(NamedTuple):
    """An image whose stated size fits it both as stored and upright is turned, unless `exif` is "ignore".

    `size_source` is what states that size, as in "the JSON".
    """

    exif: Exif | None
    max_side: int | None
    value_range: tuple[float, float] | None
    size_source: str | None


class Picture(NamedTuple):
    """`size` is that of the image as it was labelled, and `stored_size` that of `data`.

    `digest` is the SHA-256 of `data`, and `levels` is None for an image of 8 bits.
    """

    data: bytes
    format: Literal["jpeg", "png"]
    size: Size
    stored_size: Size
    remarks: Remarks
    digest: str
    levels: depth.Levels | None


def stated_size(height: object, width: object) -> StatedSize:
    """Reads an image's size from its annotations. Tools write 0 or nothing for a side that they do not know."""
    sides = []
    for name, value in (("height", height), ("width", width)):
        number = as_number(value or 0)
        if number is None or number < 0 or not number.is_integer():
            raise Invalid(Kind.BAD_IMAGE_ENTRY, f"has the {name} {show(value)}")
        sides.append(int(number))
    _check_size(sides[0] or 1, sides[1] or 1)
    return sides[0] or None, sides[1] or None


def shrunk_size(size: Size, max_side: int | None) -> Size:
    if max_side is None or max(size) <= max_side:
        return size
    height, width = (max(round(side * max_side / max(size)), 1) for side in size)
    return height, width


def read_picture(path: Path | bytes, stated: StatedSize, options: PictureOptions, *, encode: bool) -> Picture:
    """Reads an image whose annotations say that it is `stated` (height, width). Without `encode`, `data` is empty."""
    with opened_picture(path) as (image, data):
        return _read(image, data, stated, options, encode)


@contextmanager
def opened_picture(path: Path | bytes) -> Iterator[tuple[ImageFile, bytes]]:
    """Yields an image within the limits, not yet loaded, and its file. Whatever fails in the block becomes Invalid."""
    try:
        if (length := len(path) if isinstance(path, bytes) else path.stat().st_size) > limits.IMAGE_BYTES:
            raise Invalid(Kind.IMAGE_TOO_LARGE, f"is {length:,} bytes")
        if length == 0:
            raise Invalid(Kind.UNREADABLE_IMAGE, "is an empty file")
        data = path if isinstance(path, bytes) else path.read_bytes()
        with warnings.catch_warnings():
            # Pillow warns of large images, for which there is a limit here, and of odd metadata.
            warnings.simplefilter("ignore")
            image = Image.open(io.BytesIO(data))
            _check_size(image.height, image.width)
            yield image, data
    except (Invalid, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise Invalid(Kind.IMAGE_TOO_LARGE, "has too many pixels") from None
    except UnidentifiedImageError:
        raise Invalid(Kind.UNREADABLE_IMAGE, "is not in an image format that Pillow reads") from None
    except Exception as error:  # Pillow's decoders raise many types for a damaged file.
        cause = getattr(error, "strerror", None) or error
        raise Invalid(Kind.UNREADABLE_IMAGE, f"cannot be read: {cause}") from None


def _check_size(height: int, width: int) -> None:
    if height * width > limits.PIXELS or max(height, width) > limits.SIDE:
        raise Invalid(Kind.IMAGE_TOO_LARGE, f"is {width:,}x{height:,} pixels")


def _read(
    image: ImageFile, data: bytes, stated: StatedSize, options: PictureOptions, encode: bool
) -> Picture:
    is_jpeg, is_deep = image.format in _JPEG, depth.is_deep(image)
    _verify(image, data)
    remarks: Remarks = []
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    to_apply, size = _orient(orientation, (image.height, image.width), stated, options, remarks)
    stored_size = shrunk_size(size, options.max_side)
    if stored_size != size:
        remarks.append((Kind.SHRUNK, f"goes from {size[1]}x{size[0]} to {stored_size[1]}x{stored_size[0]}"))

    # TensorFlow misreads some BMPs, makes a GIF 4-D, and inverts CMYK that lacks Adobe's marker.
    decodable = image.format == "PNG" or (is_jpeg and (image.mode != "CMYK" or "adobe" in image.info))
    if not decodable:
        remarks.append((Kind.REENCODED, f"is a {image.format} file of mode {image.mode}"))
    pixels: Image.Image = image
    levels = None
    if is_deep:
        pixels, levels = depth.to_8_bits(image, data, options.value_range, remarks)
    elif options.value_range:
        remarks.append((Kind.VALUES_NOT_SCALED, "has 8 bits"))
    if not encode:
        data = b""
    elif to_apply or not decodable or stored_size != size or (levels and levels.scaled):
        data = _reencode(pixels, to_apply, options.max_side, is_jpeg)
    digest = hashlib.sha256(data).hexdigest()
    return Picture(data, "jpeg" if is_jpeg else "png", size, stored_size, remarks, digest, levels)


def _verify(image: Image.Image, data: bytes) -> None:
    """Decodes all of the file `data`, which `image` has opened. It is then loaded, unless it is a JPEG."""
    if image.format in _JPEG:
        jpeg.verify(data)
        return
    # Pillow forgives a PNG's missing end and wrong checksums. TensorFlow does not.
    if image.format == "PNG":
        if data.rfind(_PNG_END) < 0:
            raise Invalid(Kind.UNREADABLE_IMAGE, f"is truncated after {len(data):,} bytes")
        Image.open(io.BytesIO(data)).verify()
    # Loading turns a TIFF upright, which may change its size.
    image.load()


def _orient(
    orientation: int | None, stored: Size, stated: StatedSize, options: PictureOptions, remarks: Remarks
) -> tuple[int | None, Size]:
    """Returns the orientation to apply, if any, and the size after it."""
    upright = (stored[1], stored[0]) if orientation in _SWAPS_SIDES else stored
    fits_stored, fits_upright = (
        all(side in (None, actual) for side, actual in zip(stated, size, strict=True))
        for size in (stored, upright)
    )
    if not fits_stored and not fits_upright:
        raise Invalid(
            Kind.SIZE_MISMATCH,
            f"is {stored[1]}x{stored[0]}, and {options.size_source} says {stated[1] or '?'}x{stated[0] or '?'}",
        )
    if orientation not in _TURNED:
        return None, stored
    cause = f"has EXIF orientation {orientation}"
    if fits_upright and (not fits_stored or options.exif != "ignore"):
        remarks.append((Kind.EXIF_APPLIED, cause))
        return orientation, upright
    remarks.append((Kind.EXIF_IGNORED, cause))
    return None, stored


def _reencode(image: Image.Image, orientation: int | None, max_side: int | None, as_jpeg: bool) -> bytes:
    height, width = shrunk_size((image.height, image.width), max_side)
    # A JPEG decodes faster at a half, a quarter or an eighth. Twice the size leaves the filter enough to work on.
    draft = image.draft(None, (2 * width, 2 * height))
    image = image.convert("RGB")
    if (width, height) != image.size:
        image = image.resize((width, height), Image.Resampling.LANCZOS, box=draft[1] if draft else None)
    image.info.clear()
    if orientation:
        image.getexif()[ExifTags.Base.Orientation] = orientation
        ImageOps.exif_transpose(image, in_place=True)
    file = io.BytesIO()
    if as_jpeg:
        image.save(file, "JPEG", quality=95, subsampling=0)
    else:
        image.save(file, "PNG", compress_level=3)
    return file.getvalue()

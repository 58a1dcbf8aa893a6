"""Verifies an image file, and returns bytes that TensorFlow decodes to the pixels that were labelled."""

import io
import warnings
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from tfinput.ingest import limits
from tfinput.ingest.formats.coco.segmentation import Size
from tfinput.ingest.report import Invalid, Kind

Exif = Literal["apply", "ignore"]
StatedSize = tuple[int | None, int | None]

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SWAPS_SIDES = (5, 6, 7, 8)
# MPO is a JPEG with more pictures after its end, as phones write.
_JPEG = ("JPEG", "MPO")
_JPEG_END, _PNG_END = b"\xff\xd9", b"IEND\xaeB`\x82"


class Picture(NamedTuple):
    """`remarks` are what to report, each a kind and a cause."""

    data: bytes
    format: Literal["jpeg", "png"]
    size: Size
    remarks: list[tuple[Kind, str]]


def check_size(height: int, width: int) -> None:
    if height * width > limits.PIXELS or max(height, width) > limits.SIDE:
        raise Invalid(Kind.IMAGE_TOO_LARGE, f"is {width:,}x{height:,} pixels")


def read_picture(path: Path, stated: StatedSize, exif: Exif | None, *, encode: bool) -> Picture:
    """Reads an image that the JSON says is `stated` (height, width). Without `encode`, `data` is empty.

    `exif` settles the orientation where the stated size fits the image both as stored and upright.
    """
    try:
        with warnings.catch_warnings():
            # Pillow warns of large images, for which there is a limit here, and of odd metadata.
            warnings.simplefilter("ignore")
            return _read(path, stated, exif, encode)
    except (Invalid, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise Invalid(Kind.IMAGE_TOO_LARGE, "has too many pixels") from None
    except UnidentifiedImageError:
        raise Invalid(Kind.UNREADABLE_IMAGE, "is not in an image format that Pillow reads") from None
    except Exception as error:  # Pillow's decoders raise many types for a damaged file.
        cause = getattr(error, "strerror", None) or error
        raise Invalid(Kind.UNREADABLE_IMAGE, f"cannot be read: {cause}") from None


def _read(path: Path, stated: StatedSize, exif: Exif | None, encode: bool) -> Picture:
    if (length := path.stat().st_size) > limits.IMAGE_BYTES:
        raise Invalid(Kind.IMAGE_TOO_LARGE, f"is {length:,} bytes")
    if length == 0:
        raise Invalid(Kind.UNREADABLE_IMAGE, "is an empty file")
    data = path.read_bytes()
    image, size = _verify(data)
    remarks: list[tuple[Kind, str]] = []
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    turn, size = _orient(orientation, size, stated, exif, remarks)

    is_jpeg = image.format in _JPEG
    if image.mode in ("I", "F") and image.format != "PNG":
        raise Invalid(Kind.UNREADABLE_IMAGE, "has 32-bit pixels of no fixed range: save it with 8 or 16 bits")
    # TensorFlow misreads some BMPs, makes a GIF 4-D, and inverts CMYK that lacks Adobe's marker.
    decodable = image.format == "PNG" or (is_jpeg and (image.mode != "CMYK" or "adobe" in image.info))
    if not decodable:
        remarks.append((Kind.REENCODED, f"is a {image.format} file of mode {image.mode}"))
    if not encode:
        data = b""
    elif turn is not None or not decodable:
        data = _reencode(Image.open(io.BytesIO(data)) if is_jpeg else image, turn, is_jpeg)
    return Picture(data, "jpeg" if is_jpeg else "png", size, remarks)


def _verify(data: bytes) -> tuple[Image.Image, Size]:
    """Decodes all of an image, a JPEG at an eighth of its size, and returns it with its true size."""
    file = io.BytesIO(data)
    image = Image.open(file)
    size = image.height, image.width
    check_size(*size)
    # Pillow forgives a missing end and a PNG's wrong checksums. TensorFlow does not.
    if image.format in _JPEG:
        if data.find(_JPEG_END, file.tell()) < 0:
            raise Invalid(Kind.UNREADABLE_IMAGE, f"is truncated after {len(data):,} bytes")
        image.draft(None, (1, 1))
        image.load()
        return image, size
    if image.format == "PNG":
        if data.rfind(_PNG_END) < 0:
            raise Invalid(Kind.UNREADABLE_IMAGE, f"is truncated after {len(data):,} bytes")
        Image.open(io.BytesIO(data)).verify()
    # Loading turns a TIFF upright, which may change its size.
    image.load()
    return image, (image.height, image.width)


def _orient(
    orientation: int | None,
    stored: Size,
    stated: StatedSize,
    exif: Exif | None,
    remarks: list[tuple[Kind, str]],
) -> tuple[Image.Transpose | None, Size]:
    """Returns the turn to make, if any, and the size after it."""
    upright = (stored[1], stored[0]) if orientation in _SWAPS_SIDES else stored
    fits_stored, fits_upright = (
        all(side in (None, actual) for side, actual in zip(stated, size, strict=True))
        for size in (stored, upright)
    )
    if not fits_stored and not fits_upright:
        raise Invalid(
            Kind.SIZE_MISMATCH,
            f"is {stored[1]}x{stored[0]}, and the JSON says {stated[1] or '?'}x{stated[0] or '?'}",
        )
    if orientation is None or orientation not in _UPRIGHT:
        return None, stored
    cause = f"has EXIF orientation {orientation}"
    if fits_upright and (not fits_stored or exif == "apply"):
        remarks.append((Kind.EXIF_APPLIED, cause))
        return _UPRIGHT[orientation], upright
    remarks.append((Kind.EXIF_UNDECIDED if fits_upright and exif is None else Kind.EXIF_IGNORED, cause))
    return None, stored


def _reencode(image: Image.Image, turn: Image.Transpose | None, as_jpeg: bool) -> bytes:
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit grey to 255 rather than scale it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image = image.convert("RGB")
    if turn is not None:
        image = image.transpose(turn)
    image.info.clear()
    file = io.BytesIO()
    if as_jpeg:
        image.save(file, "JPEG", quality=95, subsampling=0)
    else:
        image.save(file, "PNG", compress_level=3)
    return file.getvalue()

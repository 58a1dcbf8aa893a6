"""What a segmentation record and its manifest hold.

A record has the `image/...` keys of a detection record that describe the image, and the label map under the keys that
Model Garden and DeepLab read. It holds what the label image stored. What that means is decided as it is read.

A *code* is a stored value, or a colour that is not grey as COLOURED + 0xRRGGBB. The code of a grey is its level.
"""

import msgspec

TASK = "segmentation"
# An 8-bit grey PNG as large as the image.
LABEL_MAP = "image/segmentation/class/encoded"
LABEL_FORMAT = "image/segmentation/class/format"
# The code of each of the PNG's values, from 0. Left out if the values are the codes.
CODES = "tfinput/label_map/codes"

COLOURED = 1 << 24
# The values of a byte, and so the most codes in one image.
VALUES = 256
LARGEST_VALUE = 0xFFFF


class Stored(msgspec.Struct):
    """A code, how many pixels and images have it, and the first label image that does."""

    code: int
    pixels: int
    images: int
    example: str


class ImageFacts(msgspec.Struct):
    """One entry a record, in the order of the shards.

    `digests` are the start of each image's SHA-256. `pixels` count each of its `codes`.
    """

    heights: list[int]
    widths: list[int]
    names: list[str]
    source_ids: list[str]
    digests: list[str]
    codes: list[list[int]]
    pixels: list[list[int]]


class Content(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A segmentation manifest's `content`.

    Attributes:
        origin: The data set's folder and split, for messages.
        names, names_from: The set's own class names by code, and their file.
        blurred: Why the labels have values between those of their classes, if they do.
        folder: If set, a record that holds no image stands for the file of its name under this folder.
        exif, value_range: As in a detection manifest.
    """

    origin: str
    stored: list[Stored]
    images: ImageFacts
    report: dict[str, object]
    names: dict[int, str] | None = None
    names_from: str | None = None
    blurred: str | None = None
    folder: str | None = None
    exif: str | None = None
    value_range: tuple[float, float] | None = None


def colour_code(red: int, green: int, blue: int) -> int:
    return red if red == green == blue else COLOURED + (red << 16 | green << 8 | blue)


def spelled(code: int, *, as_colour: bool = False) -> str:
    """Returns a code as a config has it."""
    if code >= COLOURED:
        return f'"#{code - COLOURED:06x}"'
    return f'"#{code * 0x010101:06x}"' if as_colour and code < VALUES else str(code)

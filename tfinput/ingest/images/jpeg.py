"""Tells whether a JPEG has all of its data.

A decoder that meets the end marker early fills the rest with grey and carries on, in Pillow and TensorFlow alike.
"""

import io
import re
from collections.abc import Iterator

from PIL import Image

from tfinput.ingest.report import Invalid, Kind

# Within compressed data, FF is followed by 00, by a restart number or by more FF.
_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")
_SEQUENTIAL, _PROGRESSIVE = (0xC0, 0xC1), 0xC2
_SCAN, _END = 0xDA, 0xD9
_COEFFICIENTS = 64
# The decoder reads up to 8 bytes past the last one that it uses. Twice that is safe.
_READ_AHEAD = bytes(16)


def verify(data: bytes) -> None:
    """Decodes a JPEG at an eighth of its size. Raises Invalid or Pillow's errors unless it is whole."""
    segments = list(_segments(data))
    if not segments or segments[-1][0] != _END:
        raise Invalid(Kind.UNREADABLE_IMAGE, f"is truncated after {len(data):,} bytes")
    cut_short = Invalid(Kind.UNREADABLE_IMAGE, "has an end marker, but part of its data is missing")
    frames = {marker: header for marker, header, _ in segments if marker in (*_SEQUENTIAL, _PROGRESSIVE)}
    scans = [header for marker, header, _ in segments if marker == _SCAN]
    if not all(_cover(scans, header[5], marker == _PROGRESSIVE) for marker, header in frames.items()):
        raise cut_short

    if len(scans) > 1 or frames.keys().isdisjoint(_SEQUENTIAL):
        _decode_small(data)
        return
    try:
        # With the marker gone, a decoder that runs out of data asks for more, and Pillow raises.
        _decode_small(data[: segments[-1][2]] + _READ_AHEAD)
    except OSError:
        _decode_small(data)
        raise cut_short from None


def _decode_small(data: bytes) -> None:
    image = Image.open(io.BytesIO(data))
    image.draft(None, (1, 1))
    image.load()


def _segments(data: bytes) -> Iterator[tuple[int, bytes, int]]:
    """Yields each (marker, header, position), up to the end of the first picture."""
    position = 2
    while found := _MARKER.search(data, position):
        marker = found[1][0]
        position = found.end() + int.from_bytes(data[found.end() : found.end() + 2], "big")
        yield marker, data[found.end() + 2 : position], found.start()
        if marker == _END:
            return


def _cover(scans: list[bytes], components: int, progressive: bool) -> bool:
    """Whether the scans bring every coefficient of every colour component to its last bit.

    A scan's header starts with its number of components. It ends with its first and last coefficient, and a
    byte whose low half counts the bits that are still to come.
    """
    if not progressive:
        return sum(header[0] for header in scans) >= components
    finished = sum(header[0] * (header[-2] - header[-3] + 1) for header in scans if header[-1] & 0x0F == 0)
    return finished >= components * _COEFFICIENTS

"""A mask as a full-size PNG, at the cost of its used rows alone.

Pillow at its fastest takes 0.52 ms for a COCO mask, against 0.07 ms here. At 9 masks an image, that would add 4 ms to
the 6 CPU ms of converting one. `python -m benchmarks.convert png convert` measures both.
"""

import struct
import zlib

import numpy as np

from tfinput.ingest.images.masks import Strip


def _deflate(data: bytes) -> bytes:
    """Returns deflate blocks that stand alone and end on a byte, so that they can be joined to others."""
    compressor = zlib.compressobj(1, wbits=-15, strategy=zlib.Z_RLE)
    return compressor.compress(data) + compressor.flush(zlib.Z_SYNC_FLUSH)


_ZEROS = bytes(1 << 14)
_DEFLATED_ZEROS = _deflate(_ZEROS)
_ZLIB_HEADER, _LAST_BLOCK = b"\x78\x01", b"\x03\x00"


def encode_png(strip: Strip) -> bytes:
    """Returns the whole mask as an 8-bit grey PNG of 0 and 1."""
    height, columns = strip.pixels.shape
    used = np.flatnonzero(strip.pixels.any(axis=1))
    top, bottom = int(used[0]), int(used[-1]) + 1
    # Each row starts with its filter, 0 for none, so the rows above and below are nothing but zeros.
    rows = np.zeros((bottom - top, 1 + strip.width), np.uint8)
    rows[:, 1 + strip.left : 1 + strip.left + columns] = strip.pixels[top:bottom]
    blocks_above, rest_above = divmod(top * rows.shape[1], len(_ZEROS))
    blocks_below, rest_below = divmod((height - bottom) * rows.shape[1], len(_ZEROS))
    middle = b"".join((bytes(rest_above), rows.data, bytes(rest_below)))

    checksum = zlib.adler32(middle, _adler_after_zeros(zlib.adler32(b""), blocks_above))
    checksum = _adler_after_zeros(checksum, blocks_below)
    blocks = _DEFLATED_ZEROS * blocks_above + _deflate(middle) + _DEFLATED_ZEROS * blocks_below + _LAST_BLOCK
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", strip.width, height, 8, 0, 0, 0, 0),
        b"IDAT" + _ZLIB_HEADER + blocks + struct.pack(">I", checksum),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def _adler_after_zeros(checksum: int, blocks: int) -> int:
    """Continues an Adler-32 over blocks of zeros. Each zero adds its low half to its high half."""
    high, low = divmod(checksum, 1 << 16)
    return (high + low * blocks * len(_ZEROS)) % 65521 << 16 | low

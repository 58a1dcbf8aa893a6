"""Finds the records of a TFRecord file by hopping from header to header."""

import array
import contextlib
import io
import struct
import zlib
from typing import BinaryIO

import numpy as np

from tfinput.errors import DataError
from tfinput.sources.files import open_binary
from tfinput.sources.manifest import FOOTER_BYTES, HEADER_BYTES
from tfinput.sources.tfrecord.checksum import masked_crc

_HEADER = struct.Struct("<QI")
_CHUNK_BYTES = 1 << 20


def compression_of(path: str) -> str:
    """Returns "", "GZIP" or "ZLIB". A record's length can look like either magic number, but for its checksum."""
    with open_binary(path) as file:
        start = file.read(HEADER_BYTES)
    if len(start) < 2 or _record_length(start) is not None:
        return ""
    if start.startswith(b"\x1f\x8b"):
        return "GZIP"
    return "ZLIB" if start[0] == 0x78 and int.from_bytes(start[:2], "big") % 31 == 0 else ""


def holds_records(path: str) -> bool:
    """Whether the file begins with a record's header, whatever its name says."""
    with open_binary(path) as stored, contextlib.suppress(EOFError, zlib.error):
        file = io.BufferedReader(_Inflated(stored)) if compression_of(path) else stored
        return _record_length(file.read(HEADER_BYTES)) is not None
    return False


def scan(path: str, compression: str) -> np.ndarray:
    """Returns the byte offset of each record, int64. In a compressed file they count inflated bytes."""
    offsets = array.array("q")
    offset = 0
    with open_binary(path) as stored:
        file = io.BufferedReader(_Inflated(stored)) if compression else stored
        try:
            while header := file.read(HEADER_BYTES):
                length = _record_length(header)
                if length is None and len(header) == HEADER_BYTES:
                    raise DataError(
                        f"{path}: record {len(offsets)} (at byte {offset}) has a damaged header"
                        f"{'' if offsets else ', or this is not a TFRecord file'}."
                    )
                if length is None or not _pass_over(file, length + FOOTER_BYTES):
                    raise EOFError
                offsets.append(offset)
                offset += HEADER_BYTES + length + FOOTER_BYTES
        except EOFError:
            raise DataError(f"{path} is cut off in record {len(offsets)} (at byte {offset}).") from None
        except zlib.error as error:
            raise DataError(f"{path} is damaged near record {len(offsets)}: {error}.") from None
    return np.array(offsets, np.int64)


def _record_length(header: bytes) -> int | None:
    if len(header) < HEADER_BYTES:
        return None
    length, stored = _HEADER.unpack(header)
    return length if masked_crc(header[:8]) == stored else None


def _pass_over(file: BinaryIO, count: int) -> bool:
    """Moves on by `count` bytes, and returns whether the file has them."""
    if count > io.DEFAULT_BUFFER_SIZE and file.seekable():
        file.seek(count - 1, io.SEEK_CUR)
        count = 1
    return len(file.read(count)) == count


class _Inflated(io.RawIOBase):
    """A gzip or zlib stream as a file. The standard library has one for gzip alone."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while True:
            if self._inflater.eof:
                pending = self._inflater.unused_data or self._file.read(_CHUNK_BYTES)
                if not pending:
                    return 0
                self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
            else:
                pending = self._inflater.unconsumed_tail or self._file.read(_CHUNK_BYTES)
            data = self._inflater.decompress(pending, len(buffer))
            if data:
                buffer[: len(data)] = data
                return len(data)
            if not pending and not self._inflater.eof:
                raise EOFError

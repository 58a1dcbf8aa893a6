"""The bytes of a `tf.train.Example` and of a TFRecord.

TensorFlow would cost each worker process seconds to import and hundreds of megabytes, and its maps have no
fixed order. Both formats are frozen and take a few lines.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence

from tfinput.sources.tfrecord.checksum import masked_crc


def bytes_feature(values: Iterable[bytes]) -> bytes:
    return _field(1, b"".join(_field(1, value) for value in values))


def float_feature(values: Sequence[float]) -> bytes:
    return _field(2, _field(1, struct.pack(f"<{len(values)}f", *values)) if values else b"")


def int_feature(values: Sequence[int]) -> bytes:
    """Encodes integers that are 0 or more."""
    return _field(3, _field(1, b"".join(map(_varint, values))) if values else b"")


def example(features: Mapping[str, bytes]) -> bytes:
    """Serializes an Example from the results of the `*_feature` functions."""
    entries = (_field(1, _field(1, key.encode()) + _field(2, features[key])) for key in sorted(features))
    return _field(1, b"".join(entries))


def frame(data: bytes) -> bytes:
    """Returns `data` as a TFRecord file stores it, with its length and checksums."""
    length = struct.pack("<Q", len(data))
    return b"".join((length, _checksum(length), data, _checksum(data)))


def _checksum(data: bytes) -> bytes:
    return struct.pack("<I", masked_crc(data))


def _field(number: int, payload: bytes) -> bytes:
    """Encodes a length-delimited protobuf field."""
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _varint(value: int) -> bytes:
    groups = bytearray()
    while value > 0x7F:
        groups.append(value & 0x7F | 0x80)
        value >>= 7
    groups.append(value)
    return bytes(groups)

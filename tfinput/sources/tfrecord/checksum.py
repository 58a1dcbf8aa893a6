"""The checksum of a TFRecord's length and data. Needs no TensorFlow."""

import google_crc32c


def masked_crc(data: bytes) -> int:
    """Returns the CRC-32C, rotated and offset as TFRecord files store it."""
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF

"""Turns a photo upright by its EXIF orientation, in TensorFlow ops alone, so that a SavedModel can do it too."""

from collections.abc import Callable

import tensorflow as tf

_ORIENTATION_TAG = 0x0112
_ENTRY_BYTES = 12
_EXIF_PREFIX = b"Exif\0\0"
_JPEG_EXIF, _JPEG_SCAN, _JPEG_FILL = 0xE1, 0xDA, 0xFF
# An entry for an orientation from 2 to 8, in either order of bytes. Apart, each has a start that RE2 finds fast.
_TURNING_ENTRIES = (r"\x01\x12\C{6}\x00(?:\x00\x00)?[\x02-\x08]", r"\x12\x01\C{6}[\x02-\x08]\x00")
# By orientation, from 0.
_TURNS = [[0, 0, 0], [0, 0, 0], [0, 0, 1], [0, 1, 1], [0, 1, 0], [1, 0, 0], [1, 0, 1], [1, 1, 1], [1, 1, 0]]


def may_turn(encoded: tf.Tensor) -> tf.Tensor:
    """False for most photos that need no turn. Walking a file's parts takes a fifth as long as decoding a crop does."""
    rest = encoded
    for entry in _TURNING_ENTRIES:
        rest = tf.strings.regex_replace(rest, entry, "", replace_global=False)
    return tf.strings.length(rest) < tf.strings.length(encoded)


def turn_of(encoded: tf.Tensor) -> tf.Tensor:
    """Returns bool [3], by its EXIF: whether to swap the axes, and then whether to reverse the rows and the columns."""
    orientation = tf.cond(
        may_turn(encoded), lambda: _orientation(_exif(encoded)), lambda: tf.constant(0, tf.int64)
    )
    return tf.cast(tf.gather(_TURNS, tf.where(orientation < len(_TURNS), orientation, 0)), tf.bool)


def turned(pixels: tf.Tensor, turn: tf.Tensor) -> tf.Tensor:
    """Returns [h, w, 3] as a photo viewer shows it."""
    swapped = tf.cond(turn[0], lambda: tf.transpose(pixels, [1, 0, 2]), lambda: pixels)
    axes = tf.boolean_mask([0, 1], turn[1:])
    upright = tf.cond(tf.size(axes) > 0, lambda: tf.reverse(swapped, axes), lambda: swapped)
    return tf.ensure_shape(upright, [None, None, 3])


def turned_size(size: tf.Tensor, turn: tf.Tensor) -> tf.Tensor:
    return tf.where(turn[0], tf.reverse(size, [0]), size)


def _exif(encoded: tf.Tensor) -> tf.Tensor:
    """Returns the EXIF of a JPEG, PNG or WebP file, or an empty string."""

    def jpeg_segment(at: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        marker, length = _number(encoded, at + 1, 1), _number(encoded, at + 2, 2)
        is_exif = tf.equal(marker, _JPEG_EXIF) & _holds(encoded, at + 4, _EXIF_PREFIX)
        after = tf.where(tf.equal(marker, _JPEG_FILL), at + 1, at + 2 + length)
        exif = _bytes(encoded, at + 4, tf.maximum(length - 2, 0) * tf.cast(is_exif, tf.int64))
        return tf.where(tf.equal(marker, _JPEG_SCAN), _length(encoded), after), exif

    def png_chunk(at: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        length, is_exif = _number(encoded, at, 4), _holds(encoded, at + 4, b"eXIf")
        return at + 12 + length, _bytes(encoded, at + 8, length * tf.cast(is_exif, tf.int64))

    def webp_chunk(at: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        length, is_exif = _number(encoded, at + 4, 4, little_endian=True), _holds(encoded, at, b"EXIF")
        return at + 8 + length + length % 2, _bytes(encoded, at + 8, length * tf.cast(is_exif, tf.int64))

    def search(first: int, part: Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]) -> tf.Tensor:
        """`part` gives where the next part of the file starts, and the EXIF if this one holds it."""
        return tf.while_loop(
            lambda at, exif: (at < _length(encoded)) & tf.equal(exif, ""),
            lambda at, exif: part(at),
            (tf.constant(first, tf.int64), tf.constant("")),
        )[1]

    kinds = [
        (_holds(encoded, 0, b"\xff\xd8"), lambda: search(2, jpeg_segment)),
        (_holds(encoded, 0, b"\x89PNG"), lambda: search(8, png_chunk)),
        (_holds(encoded, 8, b"WEBP"), lambda: search(12, webp_chunk)),
    ]
    exif = tf.case(kinds, lambda: tf.constant(""))
    return tf.where(_holds(exif, 0, _EXIF_PREFIX), _bytes(exif, len(_EXIF_PREFIX), _length(exif)), exif)


def _orientation(exif: tf.Tensor) -> tf.Tensor:
    """Returns the orientation in the first directory of EXIF's TIFF structure, or 0."""
    little_endian = _holds(exif, 0, b"II")
    directory = _number(exif, 4, 4, little_endian)
    entries = directory + 2 + _ENTRY_BYTES * tf.range(_number(exif, directory, 2, little_endian))
    # The standard's type is a short. Some cameras write a long.
    is_long = tf.equal(_number(exif, entries + 2, 2, little_endian), 4)
    values = tf.where(is_long, *(_number(exif, entries + 8, size, little_endian) for size in (4, 2)))
    found = tf.boolean_mask(values, tf.equal(_number(exif, entries, 2, little_endian), _ORIENTATION_TAG))
    return tf.concat([found, [0]], axis=0)[0]


def _length(data: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(data), tf.int64)


def _bytes(data: tf.Tensor, at: tf.Tensor | int, count: tf.Tensor | int) -> tf.Tensor:
    """Returns up to `count` bytes from each place `at`, and none from past the end."""
    at = tf.minimum(tf.cast(at, tf.int64), _length(data))
    return tf.strings.substr(data, at, tf.zeros_like(at) + tf.cast(count, tf.int64))


def _holds(data: tf.Tensor, at: tf.Tensor | int, expected: bytes) -> tf.Tensor:
    return tf.equal(_bytes(data, at, len(expected)), expected)


def _number(
    data: tf.Tensor, at: tf.Tensor | int, size: int, little_endian: tf.Tensor | bool = False
) -> tf.Tensor:
    """Returns the unsigned number of `size` bytes at each place, as int64. Bytes past the end are 0."""
    digits = tf.cast(tf.io.decode_raw(_bytes(data, at, size), tf.uint8, fixed_length=size), tf.int64)
    weights = tf.constant([256**place for place in range(size)], tf.int64)
    return tf.reduce_sum(digits * tf.where(little_endian, weights, tf.reverse(weights, [0])), axis=-1)

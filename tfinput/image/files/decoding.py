"""The pixels and the size of an image file's bytes."""

import tensorflow as tf


def decode_image(encoded: tf.Tensor) -> tf.Tensor:
    """Returns uint8 [h, w, 3]."""
    return tf.ensure_shape(tf.io.decode_image(encoded, channels=3, expand_animations=False), [None, None, 3])


def is_png(data: tf.Tensor) -> tf.Tensor:
    return tf.equal(tf.strings.substr(data, 0, 4), b"\x89PNG")


def png_size(png: tf.Tensor) -> tf.Tensor:
    """Returns int32 [..., 2], (height, width), from the headers of PNGs."""
    header = tf.io.decode_raw(tf.strings.substr(png, 16, 8), tf.int32, little_endian=False)
    return tf.reverse(tf.reshape(header, [-1] * png.shape.rank + [2]), [-1])


def image_size(encoded: tf.Tensor) -> tf.Tensor:
    """Returns int32 (height, width), from the header of a JPEG or a PNG. Any other image is decoded for it."""
    from_header = [
        (tf.io.is_jpeg(encoded), lambda: tf.io.extract_jpeg_shape(encoded)[:2]),
        (is_png(encoded), lambda: png_size(encoded)),
    ]
    return tf.case(from_header, lambda: tf.shape(decode_image(encoded))[:2])

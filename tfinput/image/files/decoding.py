"""The pixels and the size of an image file's bytes."""

import tensorflow as tf

ValueRange = tuple[float, float]

FEW_LEVELS = (
    "it is a 16-bit image of whose 256 levels at most 64 would be used. Set value_range to the values that mean "
    "black and white, such as [0, 4095] for 12 bits."
)


def decode_image(encoded: tf.Tensor, value_range: ValueRange | None = None) -> tf.Tensor:
    """Returns uint8 [h, w, 3]. A 16-bit PNG's `value_range` is spread over 0..255, or else it keeps its high bytes."""

    def deep() -> tf.Tensor:
        values = tf.cast(tf.io.decode_png(encoded, 3, tf.uint16), tf.float32)
        if value_range:
            low, high = value_range
            return tf.cast(
                tf.round(tf.clip_by_value((values - low) * (255 / (high - low)), 0, 255)), tf.uint8
            )
        with tf.control_dependencies([tf.debugging.Assert(~_has_few_levels(values), [FEW_LEVELS])]):
            return tf.cast(values / 256, tf.uint8)

    pixels = tf.cond(_is_deep(encoded), deep, lambda: tf.io.decode_image(encoded, 3, expand_animations=False))
    return tf.ensure_shape(pixels, [None, None, 3])


def needs_value_range(encoded: tf.Tensor) -> tf.Tensor:
    return tf.cond(
        _is_deep(encoded),
        lambda: _has_few_levels(tf.cast(tf.io.decode_png(encoded, 3, tf.uint16), tf.float32)),
        lambda: False,
    )


def _is_deep(encoded: tf.Tensor) -> tf.Tensor:
    # A PNG's bit depth is its 25th byte.
    depth = tf.strings.substr(tf.strings.join([tf.strings.substr(encoded, 0, 25), 25 * " "]), 24, 1)
    return is_png(encoded) & tf.equal(depth, b"\x10")


def _has_few_levels(values: tf.Tensor) -> tf.Tensor:
    """14 bits in a file of 16 leave this few. A bright image of little contrast is no such case."""
    most = tf.reduce_max(values)
    return (most > 0) & (most < 2**14)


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
    return tf.case(from_header, lambda: tf.shape(tf.io.decode_image(encoded, expand_animations=False))[:2])

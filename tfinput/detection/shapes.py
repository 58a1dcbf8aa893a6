"""Sizes that may be unknown while tracing. XLA knows them all by the time it compiles."""

import tensorflow as tf


def dimensions(tensor: tf.Tensor) -> list[int | tf.Tensor]:
    """Returns each dimension as an int where it is known, so that static shapes survive."""
    return [tf.shape(tensor)[axis] if size is None else size for axis, size in enumerate(tensor.shape)]

"""Small aids for code that XLA compiles."""

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla


def dimensions(tensor: tf.Tensor) -> list[int | tf.Tensor]:
    """Returns each dimension as an int where it is known, so that static shapes survive. XLA knows the rest."""
    return [tf.shape(tensor)[axis] if size is None else size for axis, size in enumerate(tensor.shape)]


def opaque(values: tf.Tensor) -> tf.Tensor:
    """Makes XLA compute `values` once, and not again for each element that uses them."""
    return tf.ensure_shape(xla.optimization_barrier(values)[0], values.shape)

"""The way from a source image to the output, which is the same for its pixels and for all that hangs on it.

Pairs are (y, x). Sizes are whole numbers that the host decides: accelerators round differently, and one row more
would shift the whole picture.
"""

from typing import NamedTuple

import tensorflow as tf


class Geometry(NamedTuple):
    """Flip the source, resize it to `scaled_size`, and keep `view_size` pixels from `offset` on.

    Any crop is such a view, of a source that is scaled so that the crop has the output's size. Sizes are int32 [2],
    and `flip` is bool [2]. `scale` is float32, and is the factor from which `scaled_size` was rounded.
    """

    source_size: tf.Tensor
    flip: tf.Tensor
    scale: tf.Tensor
    scaled_size: tf.Tensor
    offset: tf.Tensor
    view_size: tf.Tensor

    @property
    def unflipped_offset(self) -> tf.Tensor:
        """Where the view starts in the scaled source, before that is flipped."""
        return tf.where(self.flip, self.scaled_size - self.offset - self.view_size, self.offset)

    def whole(self, size: tf.Tensor) -> "Geometry":
        """Returns the geometry that shows all of the source at `size`."""
        return self._replace(scaled_size=size, offset=tf.zeros([2], tf.int32), view_size=size)


class Placement(NamedTuple):
    """Where images lie in the output. Each is flipped, scaled and put at its corner, and then all are warped.

    Attributes:
        source_size, scaled_size, corner: float32 [2] for one image, or [n, 1, 2] for one image a row.
        flip: bool, in the same shape.
        view: float32 [2]. The output shows nothing past it.
        warp: float32 [2, 2], which turns and shears (y, x) rows about the centre of the view, or None.
        untruncated_scale: The scale, if `scaled_size` is its plain truncation, as SageMaker-CV's is.
        cuts: False if all of the image is always in view.
    """

    source_size: tf.Tensor
    scaled_size: tf.Tensor
    corner: tf.Tensor
    flip: tf.Tensor
    view: tf.Tensor
    warp: tf.Tensor | None = None
    untruncated_scale: tf.Tensor | None = None
    cuts: bool = True

    def take(self, rows: tf.Tensor) -> "Placement":
        if self.corner.shape.rank == 1:
            return self
        return self._replace(
            **{
                name: tf.gather(getattr(self, name), rows)
                for name in ("source_size", "scaled_size", "corner", "flip")
            }
        )

    @property
    def mirrors(self) -> tf.Tensor:
        """bool [1] or [n, 1, 1]: whether left and right change sides. Two flips are half a turn, which keeps them."""
        return tf.not_equal(*tf.split(self.flip, 2, axis=-1))

    def to_output(self, fractions: tf.Tensor) -> tf.Tensor:
        """Maps [n, k, 2] points from fractions of their images to pixels of the output."""
        upright = tf.where(self.flip, 1.0 - fractions, fractions) * self.scaled_size + self.corner
        return upright if self.warp is None else self._about_centre(upright, self.warp)

    def to_source(self, pixels: tf.Tensor) -> tf.Tensor:
        """The inverse of `to_output`."""
        upright = pixels if self.warp is None else self._about_centre(pixels, tf.linalg.inv(self.warp))
        fractions = (upright - self.corner) / self.scaled_size
        return tf.where(self.flip, 1.0 - fractions, fractions)

    def _about_centre(self, points: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
        centre = self.view / 2
        # oneDNN would prepare a matmul anew for each number of points.
        y, x = tf.split(points - centre, 2, axis=-1)
        return y * matrix[0] + x * matrix[1] + centre

"""Files that are a record each, such as photos."""

from collections.abc import Sequence

import tensorflow as tf

from tfinput.sources.source import Reader, Source
from tfinput.tracing import without_autograph

RECORD_SPEC = {"path": tf.TensorSpec([], tf.string), "contents": tf.TensorSpec([], tf.string)}


class RawFiles(Source):
    """A record is {"path", "contents"}, two scalar strings."""

    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__(paths, [1] * len(paths))

    def reader(self) -> Reader:
        paths = tf.constant(self.paths, tf.string)

        def path_of(numbers: tf.Tensor) -> tf.Tensor:
            return tf.gather(paths, numbers)

        return Reader(fetch=path_of, open=_read, name=path_of)


def _read(path: tf.Tensor) -> tf.data.Dataset:
    whole = without_autograph(lambda path: {"path": path, "contents": tf.io.read_file(path)})
    return tf.data.Dataset.from_tensors(path).map(whole).ignore_errors(log_warning=True)

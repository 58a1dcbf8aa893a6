"""Files that are a record each, such as photos."""

from collections.abc import Sequence

import tensorflow as tf

from tfinput.sources.source import Reader, Source
from tfinput.tensors import Tensors
from tfinput.tracing import without_autograph

RECORD_SPEC = {"path": tf.TensorSpec([], tf.string), "contents": tf.TensorSpec([], tf.string)}


class RawFiles(Source):
    """A record is {"path", "contents"}, two scalar strings."""

    def __init__(self, paths: Sequence[str], names: Sequence[str] | None = None) -> None:
        """`names` are what the records give as their paths, where that is not `paths`."""
        super().__init__(paths, [1] * len(paths))
        self._names = names or paths

    def reader(self) -> Reader:
        paths, names = tf.constant(self.paths, tf.string), tf.constant(self._names, tf.string)
        return Reader(
            fetch=lambda numbers: {"path": tf.gather(paths, numbers), "name": tf.gather(names, numbers)},
            open=_read,
            name=lambda number: tf.gather(paths, number),
        )


def _read(file: Tensors) -> tf.data.Dataset:
    whole = without_autograph(lambda file: {"path": file["name"], "contents": tf.io.read_file(file["path"])})
    return tf.data.Dataset.from_tensors(file).map(whole).ignore_errors(log_warning=True)

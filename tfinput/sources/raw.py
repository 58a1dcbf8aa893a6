"""Files that are a record each, such as photos."""

from collections.abc import Sequence

import tensorflow as tf

from tfinput.datasets import single
from tfinput.sources.source import UNOPENED, Reader, Source
from tfinput.tensors import Tensors

RECORD_SPEC = {"path": tf.TensorSpec([], tf.string), "contents": tf.TensorSpec([], tf.string)}


class RawFiles(Source):
    """A record is {"path", "contents"}, two scalar strings."""

    def __init__(self, paths: Sequence[str], names: Sequence[str] | None = None) -> None:
        """`names` are what the records give as their paths, where that is not `paths`."""
        super().__init__(paths, [1] * len(paths))
        self._names = names or paths

    def reader(self) -> Reader:
        paths, names = tf.constant(self.paths, tf.string), tf.constant(self._names, tf.string)

        def read(file: Tensors) -> Tensors:
            return {"path": file["name"], "contents": tf.io.read_file(file["path"])}

        def file_fault(file: Tensors) -> tf.data.Dataset:
            return (
                single(file).map(read).ignore_errors().map(lambda _: "").concatenate(single(UNOPENED)).take(1)
            )

        return Reader(
            fetch=lambda numbers: {"path": tf.gather(paths, numbers), "name": tf.gather(names, numbers)},
            open=single,
            file_fault=file_fault,
            name=lambda number: tf.gather(paths, number),
            complete=read,
        )

"""Files that are a record each, such as photos."""

import contextlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

from tfinput.datasets import single
from tfinput.sources.cache import Arrays, cached
from tfinput.sources.files import open_binary
from tfinput.sources.holdout import KEY_DTYPE, Side, content_key
from tfinput.sources.source import UNOPENED, Reader, Source
from tfinput.tensors import Tensors

RECORD_SPEC = {"path": tf.TensorSpec([], tf.string), "contents": tf.TensorSpec([], tf.string)}


class RawFiles(Source):
    """A record is {"path", "contents"}, two scalar strings."""

    def __init__(self, paths: Sequence[str], names: Sequence[str] | None = None) -> None:
        """`names` are what the records give as their paths, where that is not `paths`."""
        super().__init__(paths, [1] * len(paths))
        self._names = names

    def holdout_keys(self, side: Side) -> list[bytes]:
        named = list(map(side.name_key, self.paths))
        unnamed = [path for path, key in zip(self.paths, named, strict=True) if key is None]
        by_content = iter(content_keys(unnamed).tolist())
        return [key or next(by_content) for key in named]

    def reader(self) -> Reader:
        # A name may hold bytes that are not text.
        paths = tf.constant([path.encode(errors="surrogateescape") for path in self.paths], tf.string)
        names = tf.constant(self._names, tf.string) if self._names else paths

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


def content_keys(paths: Sequence[str]) -> np.ndarray:
    """Returns the `content_key` of each file, from one cached pass."""

    def read() -> Arrays:
        with ThreadPoolExecutor() as pool:
            return {"keys": np.array(list(pool.map(_content_key, paths)), KEY_DTYPE)}

    return cached("content keys", paths, read)["keys"]


def _content_key(path: str) -> bytes:
    # The stream names a file that cannot be read.
    with contextlib.suppress(OSError, tf.errors.OpError), open_binary(path) as file:
        return content_key(file.read())
    return b""

"""Opens a table's file, wherever it lies."""

import dataclasses
import io
from collections.abc import Callable
from typing import BinaryIO

import tensorflow as tf

from tfinput.errors import DataError
from tfinput.sources.files import open_binary
from tfinput.sources.tables.lines import LocalFile

# Is told how many bytes of the file each read took.
OnRead = Callable[[int], None]


@dataclasses.dataclass(frozen=True)
class TableFile(LocalFile):
    on_read: OnRead | None = None

    def _open(self) -> io.BufferedReader:
        return io.BufferedReader(_RawFile(open_binary(self.path), self), 1 << 16)


class _RawFile(io.RawIOBase):
    """Makes an `io` stream of TensorFlow's remote files too, and reports what is read."""

    def __init__(self, file: BinaryIO, owner: TableFile) -> None:
        self._file, self._owner = file, owner

    def close(self) -> None:
        self._file.close()
        super().close()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._file.seek(offset, whence)
        return self._file.tell()

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        try:
            data = self._file.read(len(buffer))
        except tf.errors.OpError as error:
            raise DataError(f"Cannot read {self._owner.path}: {error.message}.") from None
        buffer[: len(data)] = data
        if self._owner.on_read:
            self._owner.on_read(len(data))
        return len(data)

"""Opens a table's file, wherever it lies and also if it is gzipped, and reads its lines."""

import contextlib
import gzip
import io
import itertools
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

import tensorflow as tf

from tfinput.errors import DataError
from tfinput.sources.files import open_binary
from tfinput.sources.tables.options import GZIP_SUFFIX
from tfinput.sources.tables.rows import BadRow

# How far down a header may stand, and how many lines decide the width of a file without one.
HEAD_LINES = 50
_REMEDY = "Save the file as UTF-8, or set `encoding` to its own."

# Is told how many bytes of the file each read took.
OnRead = Callable[[int], None]


class TableFile(NamedTuple):
    path: str
    encoding: str
    on_read: OnRead | None = None

    @contextlib.contextmanager
    def binary(self) -> Iterator[io.BufferedReader]:
        try:
            with open_binary(self.path) as file:
                yield io.BufferedReader(_RawFile(file, self), 1 << 16)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise DataError(f"{self.path} is not a whole gzip file ({error}). Copy it again.") from None
        except OSError as error:
            raise DataError(f"Cannot read {self.path}: {error.strerror}.") from None

    @contextlib.contextmanager
    def text(self) -> Iterator[io.TextIOWrapper]:
        """Bytes that do not decode stay in the text, as lone surrogates. Line ends stay as they are."""
        with self.binary() as file:
            stream = gzip.GzipFile(fileobj=file) if self.path.lower().endswith(GZIP_SUFFIX) else file
            try:
                with io.TextIOWrapper(stream, self.encoding, "surrogateescape", newline="") as text:
                    yield text
            except UnicodeError as error:
                raise DataError(f"{self.path} {self.not_decoded()} ({error})") from None

    def fault(self, text: str) -> BadRow | None:
        if undecoded(text):
            return self.not_decoded()
        if "\0" in text:
            return BadRow(f"has a NUL character. Remove it or, if the file is not {self.encoding}: {_REMEDY}")
        return None

    def not_decoded(self) -> BadRow:
        return BadRow(f"has bytes that are not {self.encoding}. {_REMEDY}")


class _RawFile(io.RawIOBase):
    """Makes an `io` stream of TensorFlow's remote files too, and reports what is read."""

    def __init__(self, file: BinaryIO, owner: TableFile) -> None:
        self._file, self._owner = file, owner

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


class Lines:
    """A file's lines, with their ends. The first ones can be looked at before they are read."""

    def __init__(self, file: TableFile) -> None:
        self.file, self.path = file, file.path
        self._below_head = self._read()
        self.head = list(itertools.islice(self._below_head, HEAD_LINES))
        if self.head:
            self.head[0] = self.head[0].removeprefix("\ufeff")

    def _read(self) -> Iterator[str]:
        with self.file.text() as text:
            yield from text

    def after(self, count: int) -> Iterator[str]:
        """Yields the lines below the first `count`. It can be called once."""
        return itertools.chain(self.head[count:], self._below_head)

    def refuse(self, cause: str) -> DataError:
        """Returns the error for a file whose first lines make no sense. A wrong encoding comes first."""
        for number, line in enumerate(self.head, 1):
            if fault := self.file.fault(line):
                return DataError(f"{self.path}: line {number} {fault}")
        return DataError(f"{self.path}: {cause}")


def undecoded(text: str) -> bool:
    try:
        return not (text.isascii() or text.encode())
    except UnicodeEncodeError:
        return True

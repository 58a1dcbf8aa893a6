"""Reads the lines of a table's file, also if it is gzipped. Needs no TensorFlow."""

import contextlib
import dataclasses
import gzip
import io
import itertools
import zlib
from collections.abc import Iterator

from tfinput.errors import DataError
from tfinput.sources.tables.options import GZIP_SUFFIX
from tfinput.sources.tables.rows import BadRow

# How far down a header may stand, and how many lines decide the width of a file without one.
HEAD_LINES = 50
_REMEDY = "Save the file as UTF-8, or set `encoding` to its own."


@dataclasses.dataclass(frozen=True)
class LocalFile:
    path: str
    encoding: str

    def _open(self) -> io.BufferedReader:
        return open(self.path, "rb")

    @contextlib.contextmanager
    def binary(self) -> Iterator[io.BufferedReader]:
        try:
            with self._open() as file:
                yield file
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


class Lines:
    """A file's lines, with their ends. The first ones can be looked at before they are read."""

    def __init__(self, file: LocalFile) -> None:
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

"""Reads a text file in its stated encoding, and lets its first lines be looked at twice."""

import io
import itertools
from collections.abc import Iterator

from tfinput.errors import DataError
from tfinput.sources.files import open_binary
from tfinput.sources.tables.rows import BadRow

# How far down a header may stand, and how many lines decide the width of a file without one.
HEAD_LINES = 50
_BLOCK_CHARACTERS = 1 << 17


class Lines:
    """A file's lines, with their ends. Bytes that do not decode stay in their line, as lone surrogates."""

    def __init__(self, path: str, encoding: str) -> None:
        self.path, self._encoding = path, encoding
        self._blocks = self._read()
        first: list[str] = []
        while len(first) < HEAD_LINES and (block := next(self._blocks, "")):
            first += split_lines(block)
        self.head, self._below_head = first[:HEAD_LINES], first[HEAD_LINES:]
        if self.head:
            self.head[0] = self.head[0].removeprefix("\ufeff")

    def _read(self) -> Iterator[str]:
        try:
            with open_binary(self.path) as file:
                # TensorFlow's remote files are not `io` streams.
                stream = file if isinstance(file, io.BufferedIOBase) else io.BytesIO(file.read())
                with io.TextIOWrapper(stream, self._encoding, "surrogateescape", newline="") as text:
                    while block := text.read(_BLOCK_CHARACTERS) + text.readline():
                        yield block
        except OSError as error:
            raise DataError(f"Cannot read {self.path}: {error.strerror}.") from None
        except UnicodeError as error:
            raise DataError(f"{self.path} {self.not_decoded()} ({error})") from None

    def after(self, count: int) -> Iterator[str]:
        return itertools.chain.from_iterable(map(split_lines, self.blocks_after(count)))

    def blocks_after(self, count: int) -> Iterator[str]:
        """Yields the text below the first `count` lines, many whole lines at a time."""
        return itertools.chain(["".join(self.head[count:] + self._below_head)], self._blocks)

    def not_decoded(self) -> BadRow:
        return BadRow(
            f"has bytes that are not {self._encoding}. Save the file as UTF-8, or set `encoding` to its own."
        )

    def refuse(self, cause: str) -> DataError:
        """Returns the error for a file whose first lines make no sense. A wrong encoding comes first."""
        for number, line in enumerate(self.head, 1):
            if undecoded(line) or "\0" in line:
                return DataError(f"{self.path}: line {number} {self.not_decoded()}")
        return DataError(f"{self.path}: {cause}")


def split_lines(block: str) -> Iterator[str]:
    # Not splitlines, which also ends a line at characters that are text here.
    return io.StringIO(block, newline="")


def undecoded(text: str) -> bool:
    try:
        text.encode()
    except UnicodeEncodeError:
        return True
    return False

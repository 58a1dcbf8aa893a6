"""Lays rows of tokens out in flat files.

A row has one or more sequences, and a sequence has some fields with a value for each token. A field's file is an
array [blocks, BLOCK], in which each sequence begins a block and is padded to the end of one. Block 0 is all
padding. So a padded batch is one gather of whole blocks, which copies as fast as memory does.
"""

import contextlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

BLOCK = 16


class Sequences(NamedTuple):
    """One sequence of each of n rows.

    Attributes:
        lengths: int64 [n].
        fields: The values of all the tokens, end to end, each in the dtype that it is stored in.
        padding: The value that pads each field, if it is not 0.
    """

    lengths: np.ndarray
    fields: Mapping[str, np.ndarray]
    padding: Mapping[str, int]


class Array(msgspec.Struct):
    dtype: str
    shape: list[int]

    @property
    def size_in_bytes(self) -> int:
        return int(np.prod(self.shape)) * np.dtype(self.dtype).itemsize


class Contents(msgspec.Struct):
    """What a folder holds.

    Attributes:
        counts: The rows of each input file.
        arrays: Each array, by the name of its file.
        sequences: The fields of each sequence. Its own array, int64 [rows, 2], has its first block and its length.
        facts: What the task found out while it made the rows.
        warnings: Those of the build, for every later run to repeat.
    """

    counts: list[int]
    arrays: dict[str, Array] = {}
    sequences: dict[str, list[str]] = {}
    facts: dict[str, Any] = {}
    warnings: list[str] = []


def array_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.bin"


def ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Returns range(start, start + size) of each pair, end to end."""
    return np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())


class RowWriter(contextlib.ExitStack):
    """Appends to the files of a folder, or with None to memory. Leaving its context closes them."""

    def __init__(self, folder: Path | None, paths: list[str]) -> None:
        super().__init__()
        self.contents = Contents(counts=[0] * len(paths))
        self._folder, self._numbers = folder, {path: number for number, path in enumerate(paths)}
        self._files: dict[str, io.BufferedIOBase] = {}

    def add_rows(self, path: str, sequences: Mapping[str, Sequences]) -> None:
        """Adds rows that come from the input file `path`."""
        for name, (lengths, fields, padding) in sequences.items():
            if name not in self.contents.sequences:
                self.contents.sequences[name] = list(fields)
                for field, values in fields.items():
                    self.append(field, np.full([1, BLOCK], padding.get(field, 0), values.dtype))
            blocks = -(-lengths // BLOCK)
            firsts = np.cumsum(blocks) - blocks
            written = self.contents.arrays[next(iter(fields))].shape[0]
            self.append(name, np.stack([written + firsts, lengths], axis=1).astype(np.int64))
            # A mask copies whole runs, where indices would copy a token at a time.
            spans = np.stack([lengths, blocks * BLOCK - lengths], axis=1).ravel()
            is_token = np.repeat(np.tile([True, False], len(lengths)), spans)
            for field, values in fields.items():
                padded = np.full(len(is_token), padding.get(field, 0), values.dtype)
                padded[is_token] = values
                self.append(field, padded.reshape(-1, BLOCK))
        self.contents.counts[self._numbers[path]] += len(lengths)

    def append(self, name: str, values: np.ndarray) -> None:
        """Extends an array along its first axis. One that is no field must end up with an entry for each row."""
        if name not in self._files:
            self._files[name] = self.enter_context(
                array_path(self._folder, name).open("w+b") if self._folder else io.BytesIO()
            )
            self.contents.arrays[name] = Array(values.dtype.name, [0, *values.shape[1:]])
        self._files[name].write(np.ascontiguousarray(values).data)
        self.contents.arrays[name].shape[0] += len(values)

    def written(self, name: str) -> np.ndarray:
        """Reads an array back."""
        array, file = self.contents.arrays[name], self._files[name]
        file.seek(0)
        return np.frombuffer(file.read(), array.dtype).reshape(array.shape)

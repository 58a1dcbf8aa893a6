"""Reads stored rows of tokens by number, inside the graph."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfinput.sources.files import mapped
from tfinput.sources.source import Reader, Source
from tfinput.sources.tokens.writer import BLOCK, Contents, array_path
from tfinput.tensors import Tensors


class TokenRows(Source):
    """A record is a row, as {name: value}.

    A sequence's name gives its length, int32. Its fields are padded to at least the longest of the rows that are
    fetched together, and keep the dtypes that they are stored in.
    """

    def __init__(self, paths: list[str], folder: Path, contents: Contents) -> None:
        super().__init__(paths, contents.counts)
        self.folder, self.contents = folder, contents
        self.skipped = contents.facts.get("skipped", 0)

    def summary(self) -> str:
        size = sum(array.size_in_bytes for array in self.contents.arrays.values())
        return f"{super().summary()}, {size / 1e6:,.1f} MB in {self.folder}"

    def lengths(self, sequence: str) -> np.ndarray:
        return self.array(sequence)[:, 1]

    def longest_lengths(self) -> np.ndarray:
        """Returns the length of each row's longest sequence, or 1 if all are empty."""
        return np.max([self.lengths(name) for name in self.contents.sequences], axis=0, initial=1)

    def array(self, name: str) -> np.ndarray:
        """Loads a whole array."""
        array = self.contents.arrays[name]
        return np.fromfile(array_path(self.folder, name), array.dtype).reshape(array.shape)

    def field(self, sequence: str, name: str) -> Iterator[np.ndarray]:
        """Yields one field of each row's sequence, without its padding."""
        values = self.array(name).ravel()
        return (values[first * BLOCK :][:length] for first, length in self.array(sequence).tolist())

    def fetch_all(self) -> Tensors:
        return self._fetch(tf.range(len(self), dtype=tf.int64))

    def reader(self) -> Reader:
        def name(number: tf.Tensor) -> tf.Tensor:
            return tf.strings.join([f"{self.folder}: row ", tf.strings.as_string(number)])

        def alone(row: Tensors) -> tf.data.Dataset:
            return tf.data.Dataset.from_tensor_slices({name: value[None] for name, value in row.items()})

        return Reader(fetch=self._fetch, open=alone, name=name)

    def _fetch(self, rows: tf.Tensor) -> Tensors:
        fetched = {}
        for sequence, fields in self.contents.sequences.items():
            first, length = tf.unstack(tf.gather(self._mapped(sequence), rows), 2, axis=1)
            offsets = tf.range(0, tf.maximum(tf.reduce_max(length), 1), BLOCK)
            blocks = (first[:, None] + offsets // BLOCK) * tf.cast(offsets < length[:, None], tf.int64)
            for field in fields:
                fetched[field] = tf.reshape(tf.gather(self._mapped(field), blocks), [tf.size(rows), -1])
            fetched[sequence] = tf.cast(length, tf.int32)
        others = [name for name in self.contents.arrays if name not in fetched]
        return fetched | {name: tf.gather(self._mapped(name), rows) for name in others}

    def _mapped(self, name: str) -> tf.Tensor:
        array = self.contents.arrays[name]
        return mapped(array_path(self.folder, name), tf.as_dtype(array.dtype), array.shape)


class HeldRows(TokenRows):
    """A few rows in memory, which come from no file."""

    def __init__(self, paths: list[str], contents: Contents, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(paths, Path(), contents)
        self._arrays = arrays

    def array(self, name: str) -> np.ndarray:
        return self._arrays[name]

    def _mapped(self, name: str) -> tf.Tensor:
        return tf.constant(self._arrays[name])

"""Turns a field into a feature: sparse for many documents at a time, and then dense for each batch."""

import dataclasses
from collections.abc import Callable

import tensorflow as tf

from tfinput.tensors import Specs, Tensors
from tfinput.text.documents import terms
from tfinput.text.documents.config import MASK_SUFFIX, Feature, Sequencer
from tfinput.text.documents.dictionaries import Dictionary
from tfinput.text.tagging.tag_set import OUTSIDE


@dataclasses.dataclass(frozen=True)
class Vectorizer:
    name: str
    feature: Feature
    dictionary: Dictionary
    ngram_length: int

    @property
    def sequencer(self) -> Sequencer:
        return self.dictionary.reading.sequencer

    @property
    def size(self) -> int:
        return len(self.dictionary.entries)

    def specs(self, rows: int | None) -> Specs:
        """Returns the feature in a batch, and its mask if it is a sequence."""
        if self.feature.is_sequence:
            shape = [rows, self.feature.window_length]
            return {
                self.name: tf.TensorSpec([*shape, self.size]),
                self.name + MASK_SUFFIX: tf.TensorSpec(shape),
            }
        is_class = self.feature.processor == "label" and not self.dictionary.multi
        return {self.name: tf.TensorSpec([rows], tf.int64) if is_class else tf.TensorSpec([rows, self.size])}

    def parser(self) -> Callable[[tf.RaggedTensor], Tensors]:
        """Returns a graph function of the field's items, ragged [n, None].

        Under the feature's name it gives ragged int64 [n, None]: for each term, its cell in the document's
        flattened vector. A sequence also has its mask, float32 [n, T], and a single label is int64 [n].
        """
        index_of = self.dictionary.lookup()

        def parse(field: tf.RaggedTensor) -> Tensors:
            elements, documents = terms.elements(field, self.sequencer), field.nrows()
            parsed = {}
            if self.feature.is_sequence:
                elements, position, parsed[self.name + MASK_SUFFIX] = self._windowed(elements, documents)
            found = terms.terms(elements.text, self.feature, self.ngram_length)
            cell, owner = index_of(found.text), found.owner
            if self.dictionary.only:
                cell, owner = self._without_others(cell, owner, tf.size(elements.text, tf.int64))
            document = tf.gather(elements.owner, owner)
            if self.feature.is_sequence:
                cell += tf.gather(position, owner) * self.size
            if self.feature.processor == "label" and not self.dictionary.multi:
                return {self.name: tf.math.unsorted_segment_sum(cell, document, documents)}
            splits = _starts(document, documents)
            return {**parsed, self.name: tf.RaggedTensor.from_row_splits(cell, splits, validate=False)}

        return parse

    def _without_others(
        self, index: tf.Tensor, owner: tf.Tensor, elements: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Drops the terms that `classes` leaves out. A token that loses all its tags gets O, if that is one."""
        kept, outside = index > 0, self.dictionary.indices.get(OUTSIDE)
        if self.feature.is_sequence and outside:
            is_bare = tf.gather(tf.math.unsorted_segment_sum(index, owner, elements), owner) <= 0
            index, kept = tf.where(is_bare, tf.constant(outside, tf.int64), index), kept | is_bare
        places = tf.where(kept)[:, 0]
        return tf.gather(index, places), tf.gather(owner, places)

    def _windowed(
        self, elements: terms.Pieces, documents: tf.Tensor
    ) -> tuple[terms.Pieces, tf.Tensor, tf.Tensor]:
        """Returns the first T elements of each document, their positions in it, and the mask [n, T]."""
        window, starts = self.feature.window_length, _starts(elements.owner, documents)
        position = tf.range(tf.size(elements.owner, tf.int64)) - tf.gather(starts, elements.owner)
        kept = tf.where(position < window)[:, 0]
        inside = terms.Pieces(tf.gather(elements.text, kept), tf.gather(elements.owner, kept))
        return (
            inside,
            tf.gather(position, kept),
            tf.sequence_mask(starts[1:] - starts[:-1], window, tf.float32),
        )

    def dense(self, cells: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
        """Returns float32 [B, V] or [B, T, V] from a batch of what `parser` gave."""
        if not isinstance(cells, tf.RaggedTensor):
            return cells
        feature = self.feature
        shape = [feature.window_length, self.size] if feature.is_sequence else [self.size]
        width = self.size * (feature.window_length if feature.is_sequence else 1)
        flat, rows = cells.value_rowids() * width + cells.values, cells.nrows()
        if feature.weighting == "binary" or feature.processor in ("multilabeltags", "label"):
            flat = tf.unique(flat).y
        idf = self.dictionary.idf
        flat, weights = _tfidf(flat, idf, rows) if idf else (flat, tf.ones_like(flat, tf.float32))
        return tf.reshape(tf.scatter_nd(flat[:, None], weights, [rows * width]), [-1, *shape])


def _tfidf(flat: tf.Tensor, idf: list[float], rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the distinct cells of a flattened [rows, V] batch, and their weights. A row's norm is 1."""
    flat, _, counts = tf.unique_with_counts(flat)
    row = flat // len(idf)
    # In float32 the last bit of a norm would depend on the row's place in its batch.
    weights = tf.cast(counts, tf.float64) * tf.gather(tf.constant(idf, tf.float64), flat % len(idf))
    norms = tf.sqrt(tf.math.unsorted_segment_sum(weights * weights, row, rows))
    return flat, tf.cast(tf.math.divide_no_nan(weights, tf.gather(norms, row)), tf.float32)


def _starts(owner: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Returns int64 [count + 1]: where each owner's run begins in the rising `owner`, and then its length."""
    return tf.searchsorted(owner, tf.range(count + 1), out_type=tf.int64)

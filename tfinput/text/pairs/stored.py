"""Tokenises pairs ahead of time, and joins each into one stored row of ids."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tfinput.sources.tables.table import Column, GoodRows
from tfinput.sources.tokens.writer import RowWriter, Sequences
from tfinput.text.pairs.labels import Labels, QueryIds
from tfinput.text.pairs.packing import SECOND_TEXTS
from tfinput.text.statistics import Statistics
from tfinput.text.tokenizers.tokenizer import Runs, Tokenizer, joined


def write_pairs(
    writer: RowWriter,
    table: Iterator[GoodRows],
    columns: Mapping[str, Column],
    tokenizer: Tokenizer,
    max_len: int,
) -> None:
    """Writes `length`, `ids` and `segments` for each pair that a row has, and its `label` and `qid`."""
    statistics = Statistics()
    numeric = {name: column for name, column in columns.items() if isinstance(column, Labels | QueryIds)}
    for path, _, values in table:
        pairs = encode_pairs(values, tokenizer, statistics)
        writer.add_rows(
            path,
            {
                "length" + suffix: _joined(a, b, suffix, tokenizer, max_len)
                for suffix, (a, b) in pairs.items()
            },
        )
        for name, column in numeric.items():
            column.extend(values[name])
    for name, column in numeric.items():
        if (numbers := column.numbers()) is not None:
            writer.append(name, numbers)
    writer.contents.facts["statistics"] = statistics


def encode_pairs(
    values: Mapping[str, Sequence[str]], tokenizer: Tokenizer, statistics: Statistics
) -> dict[str, tuple[Runs, Runs]]:
    """Returns the whole ids of both texts, by the suffix of the pair's features, and counts them."""
    a = tokenizer.encode(values["text_a"])
    pairs = {
        suffix: (a, tokenizer.encode(values[name])) for suffix, name in SECOND_TEXTS.items() if name in values
    }
    for _, b in pairs.values():
        statistics.count_lengths(a.lengths + b.lengths + _marks(b.lengths, tokenizer))
        statistics.count_unknown(np.concatenate([a.values, b.values]), tokenizer.unknown_id)
    return pairs


def _marks(b_lengths: np.ndarray, tokenizer: Tokenizer) -> np.ndarray:
    return np.where(b_lengths > 0, tokenizer.pair.size, tokenizer.single.size)


def _joined(a: Runs, b: Runs, suffix: str, tokenizer: Tokenizer, max_len: int) -> Sequences:
    kept_a, kept_b = _truncated(a.lengths, b.lengths, max_len - _marks(b.lengths, tokenizer))
    a, b, single, pair = a.cut_to(kept_a), b.cut_to(kept_b), tokenizer.single, tokenizer.pair

    def by_row(as_single: Runs, as_pair: Runs) -> Runs:
        has_b = kept_b > 0
        return joined(as_single.cut_to(as_single.lengths * ~has_b), as_pair.cut_to(as_pair.lengths * has_b))

    if kept_b.all():
        ids, segments = pair.ids(a, b), pair.segment_ids(a, b)
    else:
        ids, segments = (
            by_row(single.ids(a), pair.ids(a, b)),
            by_row(single.segment_ids(a), pair.segment_ids(a, b)),
        )
    fields = {
        "ids" + suffix: ids.values.astype(tokenizer.stored_dtype),
        "segments" + suffix: segments.values.astype(np.uint8),
    }
    return Sequences(ids.lengths, fields, {"ids" + suffix: tokenizer.pad_id})


def _truncated(a: np.ndarray, b: np.ndarray, room: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cuts as the library's longest_first does: where both are cut, the longer one, or b, gets an odd token."""
    kept_shorter = np.minimum(np.minimum(a, b), room // 2)
    kept_longer = np.minimum(np.maximum(a, b), room - kept_shorter)
    return np.where(a > b, kept_longer, kept_shorter), np.where(a > b, kept_shorter, kept_longer)

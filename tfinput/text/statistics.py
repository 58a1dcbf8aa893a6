"""What tokenising a table finds out about it, for `tfinput inspect`."""

from collections.abc import Iterator

import msgspec
import numpy as np

from tfinput.text import report


class Statistics(msgspec.Struct):
    """An example is a pair, a sentence or a document.

    Attributes:
        lengths: How many examples have each number of tokens, with their marks and before any are cut or split.
        unknown: How many tokens are the unknown one.
        special: How many rows of the table hold a special token that stayed text.
        labels: How often each tag occurs, in order of first appearance. Only tagging counts them.
    """

    lengths: dict[int, int] = {}
    unknown: int = 0
    special: int = 0
    labels: dict[str, int] = {}

    def count_lengths(self, lengths: np.ndarray) -> None:
        for length, count in zip(
            *(each.tolist() for each in np.unique(lengths, return_counts=True)), strict=True
        ):
            self.lengths[length] = self.lengths.get(length, 0) + count

    def count_unknown(self, ids: np.ndarray, unknown_id: int | None) -> None:
        self.unknown += 0 if unknown_id is None else int(np.count_nonzero(ids == unknown_id))

    def describe(self, example: str, max_len: int, fate: str, key: str = "max_len") -> Iterator[str]:
        """`example` is what the task calls one, and `fate` what becomes of one that is longer than `key` allows."""
        tokens = sum(length * count for length, count in self.lengths.items())
        yield f"Tokens: {tokens:,} in {sum(self.lengths.values()):,} {example}s"
        yield f"Length of a {example}: {report.spread(self.lengths)}"
        yield f"Longer than {key}, {max_len}, and so {fate}: {report.longer(self.lengths, max_len)}"
        yield f"Unknown tokens: {report.share(self.unknown, tokens)}"
        if self.special:
            yield f"Rows whose special tokens stay text: {self.special:,}"

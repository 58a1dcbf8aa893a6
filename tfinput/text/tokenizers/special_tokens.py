"""Tokenises users' text, in which `keep_special_tokens` says what `[SEP]` and its like are."""

import dataclasses
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfinput.errors import DataError, escaped
from tfinput.sources.tables.table import GIVEN, GoodRows
from tfinput.text import report
from tfinput.text.tokenizers.tokenizer import Runs, Tokenizer, joined

NO_MARK = -1
_CHOICE = "Set keep_special_tokens: true if such tokens are meant, or false if they are text."


class Encoded(NamedTuple):
    """The ids of n texts. `in_doubt`, bool [n], says which kept a special token as text, though no key said to."""

    ids: Runs
    in_doubt: np.ndarray


def encode(tokenizer: Tokenizer, texts: Sequence[str]) -> Encoded:
    """Tokenises parts of texts, at whose ends no mark is expected."""
    ids, in_doubt = tokenizer.encode(texts), np.zeros(len(texts), bool)
    if tokenizer.keep_special_tokens:
        return Encoded(ids, in_doubt)
    places = np.flatnonzero(tokenizer.is_reserved.take(ids.values))
    rows = np.searchsorted(np.cumsum(ids.lengths), places, side="right")
    # The unknown token mostly stands for some other text.
    found = set(zip(rows.tolist(), ids.values[places].tolist(), strict=True))
    again = sorted(
        {row for row, id_ in found if id_ != tokenizer.unknown_id or tokenizer.tokens[id_] in texts[row]}
    )
    if not again:
        return Encoded(ids, in_doubt)
    as_text = tokenizer.encode_as_text([texts[row] for row in again])
    if tokenizer.keep_special_tokens is None:
        in_doubt[again] = as_text.lengths != ids.lengths[again]
    return Encoded(ids.replaced(np.array(again), as_text), in_doubt)


def encode_between(
    tokenizer: Tokenizer, texts: Sequence[str], before: Collection[int], after: Collection[int]
) -> Encoded:
    """Tokenises whole texts, around which the caller puts the marks `before` and `after`.

    A text's own start or end mark is that token, and is left out if the caller adds it.
    """
    starts, ends, keep = tokenizer.start_marks, tokenizer.end_marks, tokenizer.keep_special_tokens
    if keep is False:
        return encode(tokenizer, texts)
    if keep:
        starts = {mark: id_ for mark, id_ in starts.items() if id_ in before}
        ends = {mark: id_ for mark, id_ in ends.items() if id_ in after}
    texts, (firsts, lasts) = list(texts), np.full([2, len(texts)], NO_MARK, np.int32)
    for row in _marked(texts, tuple(starts), tuple(ends)):
        start, inside, end = _split(texts[row], starts, ends)
        texts[row] = tokenizer.mark_gap.join([start, inside, end]) if keep else inside
        firsts[row], lasts[row] = starts.get(start, NO_MARK), ends.get(end, NO_MARK)
    ids, in_doubt = encode(tokenizer, texts)
    if keep:
        return Encoded(_stripped(ids, firsts, lasts), in_doubt)
    own_start, own_end = mark_runs(firsts, before), mark_runs(lasts, after)
    has_marks = len(own_start.values) or len(own_end.values)
    return Encoded(joined(own_start, ids, own_end) if has_marks else ids, in_doubt)


def mark_runs(marks: np.ndarray, added: Collection[int]) -> Runs:
    """Returns a run for each mark, which is empty for NO_MARK and for those that are `added` anyway."""
    kept = ~np.isin(marks, [NO_MARK, *added])
    return Runs(marks[kept], kept.astype(np.int64))


def _marked(texts: Sequence[str], starts: tuple[str, ...], ends: tuple[str, ...]) -> list[int]:
    return [
        row
        for row, text in enumerate(map(str.strip, texts))
        if text.startswith(starts) or text.endswith(ends)
    ]


def _split(text: str, starts: Mapping[str, int], ends: Mapping[str, int]) -> tuple[str, str, str]:
    """Returns a text's start mark or "", its inside, and its end mark or "". Space outside a mark is dropped."""
    if end := max(filter(text.rstrip().endswith, ends), key=len, default=""):
        text = text.rstrip().removesuffix(end)
    if start := max(filter(text.lstrip().startswith, starts), key=len, default=""):
        text = text.lstrip().removeprefix(start)
    return start, text, end


def _stripped(ids: Runs, firsts: np.ndarray, lasts: np.ndarray) -> Runs:
    """Takes from each run its first id if that is its entry of `firsts`, and likewise its last."""
    padded = np.append(ids.values, 0)
    closed = (ids.lengths > 0) & (padded[ids.starts + ids.lengths - 1] == lasts)
    opened = (ids.lengths > closed) & (padded[ids.starts] == firsts)
    return ids.slices(ids.starts + opened, ids.lengths - opened - closed) if (opened | closed).any() else ids


@dataclasses.dataclass
class DoubtfulRows:
    """Counts the rows of a table whose special tokens stayed text, and stops where those look meant."""

    tokenizer: Tokenizer
    _count: int = 0
    _rows: int = 0
    _first: str = ""

    def add(self, rows: GoodRows, in_doubt: np.ndarray) -> None:
        """`in_doubt` has an entry for each row. One is enough to stop at in a prompt or a completion."""
        if rows.path == GIVEN:
            return  # They stay text, as in training. A server must not stop at what its users type.
        self._count, self._rows = self._count + int(in_doubt.sum()), self._rows + len(in_doubt)
        if self._count and not self._first:
            row = int(in_doubt.argmax())
            self._first = f"{report.place(rows, row)} holds {self._token_in(rows, row)}"
            if "prompt" in rows.values:
                raise DataError(f"{self._first}, which looks meant in a prompt or a completion. {_CHOICE}")

    def total(self) -> int:
        """Returns the count, once all rows are added."""
        found = f"{self._first}, and {self._count:,} of {self._rows:,} rows hold such a token"
        if 2 * self._count > self._rows:
            raise DataError(f"{found}. {_CHOICE}")
        if self._count:
            warnings.warn(f"{found}. They stay text, since keep_special_tokens is unset.", stacklevel=1)
        return self._count

    def _token_in(self, rows: GoodRows, row: int) -> str:
        tokenizer = self.tokenizer
        text = " ".join(
            _split(str(column[row]), tokenizer.start_marks, tokenizer.end_marks)[1]
            for column in rows.values.values()
        )
        token = next((token for token in tokenizer.reserved if token in text), None)
        return f"the special token {escaped(token)}" if token else "a special token"

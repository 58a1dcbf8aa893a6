"""Tokenises documents, and notes at each token what the objective may do there."""

import abc
import collections
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from tfinput.settings import Mode
from tfinput.sources.tables.table import GoodRows
from tfinput.text.language_model.config import LanguageModelConfig
from tfinput.text.language_model.examples import LongExamples, cut
from tfinput.text.language_model.forms import PROMPT, Form
from tfinput.text.language_model.packing import piece_counts, split
from tfinput.text.statistics import Statistics
from tfinput.text.tokenizers.special_tokens import DoubtfulRows, Encoded, encode_between
from tfinput.text.tokenizers.tokenizer import Runs, Tokenizer, joined, prompt_lengths, repeated

# A token's role. Causal: it has no next token, or that one weighs 0, or 1. Masked: only a SCORED one may be hidden.
NO_TARGET, UNSCORED, SCORED = range(3)
# One chunk's Python work then fills the cores that another's tokenising leaves idle.
_CHUNKS_AT_ONCE = 2

TokensT = TypeVar("TokensT")


class Documents(NamedTuple):
    """The ids and roles of n documents' tokens, end to end.

    Attributes:
        lengths: int64 [n].
        numbers: Which of the table's good rows each comes from, int64 [n].
    """

    ids: np.ndarray
    roles: np.ndarray
    lengths: np.ndarray
    numbers: np.ndarray


def for_next_tokens(ids: Runs, roles: np.ndarray, numbers: np.ndarray) -> Documents:
    """`roles` say whether each token is scored. A position gets the role of the token after it."""
    following = np.roll(roles, -1)
    following[np.cumsum(ids.lengths)[ids.lengths > 0] - 1] = NO_TARGET
    return Documents(ids.values, following, ids.lengths, numbers)


class Maker(abc.ABC, Generic[TokensT]):
    """Turns the rows of one table into documents, which `packing` is to lay out.

    Attributes:
        unit: What `tfinput inspect` calls a document.
        notes: Its other lines, once the table is finished.
    """

    unit = "document"

    def __init__(self, tokenizer: Tokenizer, config: LanguageModelConfig, mode: Mode, form: Form) -> None:
        self._tokenizer, self._config, self._mode = tokenizer, config, mode
        self._statistics, self._examples = Statistics(), 0
        self.packing = config.packing_of(mode, prompts=form.is_example)
        self.long_examples = LongExamples(config, mode) if form.is_example else None
        self.notes: list[str] = []

    @abc.abstractmethod
    def _tokenised(self, rows: GoodRows) -> TokensT:
        """Runs in several threads, so it changes nothing."""

    @abc.abstractmethod
    def _made(self, rows: GoodRows, tokens: TokensT) -> Documents: ...

    def each(self, table: Iterable[GoodRows]) -> Iterator[tuple[str, Documents]]:
        """Yields paths and documents. The tokenizer frees the GIL, so the next rows are read while it works."""
        waiting: collections.deque[tuple[GoodRows, Future[TokensT]]] = collections.deque()

        def all_but(count: int) -> Iterator[tuple[str, Documents]]:
            while len(waiting) > count:
                rows, tokens = waiting.popleft()
                yield rows.path, self._made(rows, tokens.result())

        with ThreadPoolExecutor(_CHUNKS_AT_ONCE) as pool:
            for rows in table:
                waiting.append((rows, pool.submit(self._tokenised, rows)))
                yield from all_but(_CHUNKS_AT_ONCE)
            yield from all_but(0)

    @property
    def fate(self) -> str:
        """What becomes of a document over max_len."""
        return self.long_examples.fate if self.long_examples else "split"

    def finish(self) -> Statistics:
        """Judges the whole table, once all its rows are made."""
        if self.long_examples:
            self.long_examples.check()
        return self._statistics

    def _numbers(self, kept: np.ndarray) -> np.ndarray:
        """Counts the next rows, and returns the numbers of those that are `kept`."""
        self._examples += len(kept)
        return np.flatnonzero(kept) + self._examples - len(kept)


class TextMaker(Maker[tuple[Encoded, np.ndarray]]):
    """Takes texts, or prompts and their completions."""

    def __init__(self, tokenizer: Tokenizer, config: LanguageModelConfig, mode: Mode, form: Form) -> None:
        super().__init__(tokenizer, config, mode, form)
        self._doubtful = DoubtfulRows(tokenizer)
        self._before, self._after = tokenizer.single.marks
        if config.objective == "causal" and form == PROMPT:
            self._after = []
        elif config.objective == "causal" and tokenizer.end_id not in self._after[-1:]:
            assert tokenizer.end_id is not None
            self._after = [*self._after, tokenizer.end_id]

    def _made(self, rows: GoodRows, tokens: tuple[Encoded, np.ndarray]) -> Documents:
        (ids, in_doubt), prompts = tokens
        self._doubtful.add(rows, in_doubt)
        kept, marks = (ids.lengths > 0) | (self._mode == "predict"), len(self._before) + len(self._after)
        self._statistics.count_unknown(ids.values, self._tokenizer.unknown_id)
        self._statistics.count_lengths(ids.lengths[kept] + marks)
        ended = np.ones_like(kept)
        if self.long_examples:
            kept &= self.long_examples.kept(rows, (ids.lengths + marks) * kept)
            ids, prompts, ended = cut(ids, prompts, self._config.max_len - marks)
            ids = ids.cut_to(ids.lengths * kept)
        ids, prompts = Runs(ids.values, ids.lengths[kept]), prompts[kept]
        parts = np.stack([prompts, ids.lengths - prompts], axis=1).ravel()
        roles = np.repeat(np.tile(np.array([UNSCORED, SCORED], np.uint8), len(prompts)), parts)
        if self._config.objective == "masked":
            return self._for_masking(ids, roles, self._numbers(kept))
        after = repeated(self._after, ended[kept])
        roles = joined([UNSCORED] * len(self._before), ids.holding(roles), after.filled(SCORED)).values
        return for_next_tokens(joined(self._before, ids, after), roles, self._numbers(kept))

    def finish(self) -> Statistics:
        self._statistics.special = self._doubtful.total()
        return super().finish()

    def _tokenised(self, rows: GoodRows) -> tuple[Encoded, np.ndarray]:
        """Returns the ids of each whole text, and how many of them are its prompt's."""
        texts = list(map("".join, zip(*rows.values.values(), strict=True)))
        whole = encode_between(self._tokenizer, texts, self._before, self._after)
        if "completion" not in rows.values:
            return whole, whole.ids.lengths * ("prompt" in rows.values)
        prompts = encode_between(self._tokenizer, rows.values["prompt"], self._before, ()).ids
        return whole, prompt_lengths(whole.ids, prompts, self._tokenizer.tokens)

    def _for_masking(self, ids: Runs, roles: np.ndarray, numbers: np.ndarray) -> Documents:
        template = self._tokenizer.single
        roles = np.where(np.isin(ids.values, list(self._tokenizer.special_ids)), np.uint8(NO_TARGET), roles)
        if self.packing != "concatenate":
            # Each piece of a long document gets marks of its own.
            room = self._config.max_len - template.size
            numbers = np.repeat(numbers, piece_counts(ids.lengths, room))
            ids = Runs(ids.values, split(ids.lengths, room).size)
        marked = template.ids(ids)
        return Documents(
            marked.values, template.around(ids.holding(roles), NO_TARGET).values, marked.lengths, numbers
        )

"""Tokenises documents, and notes at each token what the objective may do there."""

import contextlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tfinput.errors import DataError
from tfinput.settings import Mode
from tfinput.sources.tables.formats import format_in, read_chunks
from tfinput.sources.tables.options import Wanted
from tfinput.sources.tables.table import GoodRows
from tfinput.text.language_model.config import LanguageModelConfig
from tfinput.text.language_model.examples import LongExamples, cut, prompt_lengths
from tfinput.text.language_model.packing import split
from tfinput.text.statistics import Statistics
from tfinput.text.tokenizers.special_tokens import DoubtfulRows, encode_between
from tfinput.text.tokenizers.tokenizer import Runs, Tokenizer, joined, repeated

# A token's role. Causal: it has no next token, or that one weighs 0, or 1. Masked: only a SCORED one may be hidden.
NO_TARGET, UNSCORED, SCORED = range(3)

_TEXT, _PROMPT, _BOTH = ["text"], ["prompt"], ["prompt", "completion"]


class Documents(NamedTuple):
    """The ids and roles of n documents' tokens, end to end, and their lengths, int64 [n]."""

    ids: np.ndarray
    roles: np.ndarray
    lengths: np.ndarray


def columns_of(paths: Sequence[str], config: LanguageModelConfig, mode: Mode) -> list[str]:
    """Returns the columns to read: those that the config maps, or else those that the first rows have."""
    mapped = set(filter(None, config.columns.values()))
    forms = [_TEXT] if "text" in mapped else [_BOTH, _PROMPT] if mapped else [_BOTH, _TEXT, _PROMPT]
    found = next(
        (form for form in forms if _has(paths, config, form)), _BOTH if _TEXT not in forms else _TEXT
    )
    return _BOTH if found == _PROMPT and mode != "predict" else found


def _has(paths: Sequence[str], config: LanguageModelConfig, names: list[str]) -> bool:
    wanted = Wanted(names, names, config.columns, token_lines=False)
    # The pass over the whole table reports whatever is wrong.
    with contextlib.suppress(DataError):
        for path in paths:
            stated = config.model_copy(update={"file_format": format_in(path, config)})
            for chunk in read_chunks(path, stated, wanted, keep_empty=False):
                return bool(chunk.lines)
    return False


class DocumentMaker:
    """Turns the rows of a table into documents, which `packing` is to lay out."""

    def __init__(
        self, tokenizer: Tokenizer, config: LanguageModelConfig, mode: Mode, columns: Collection[str]
    ) -> None:
        self._tokenizer, self._config, self._mode = tokenizer, config, mode
        self._statistics, self._doubtful = Statistics(), DoubtfulRows(tokenizer)
        self.packing = config.packing_of(mode, prompts="prompt" in columns)
        self.long_examples = LongExamples(config, mode) if "prompt" in columns else None
        self._before, self._after = tokenizer.single.marks
        if config.objective == "causal" and list(columns) == _PROMPT:
            self._after = []
        elif config.objective == "causal" and tokenizer.end_id not in self._after[-1:]:
            assert tokenizer.end_id is not None
            self._after = [*self._after, tokenizer.end_id]

    def __call__(self, rows: GoodRows) -> Documents:
        ids, prompts = self._tokenised(rows)
        kept, marks = (ids.lengths > 0) | (self._mode == "predict"), len(self._before) + len(self._after)
        self._statistics.count_unknown(ids.values, self._tokenizer.unknown_id)
        self._statistics.count_lengths(ids.lengths[kept] + marks)
        ended = np.ones_like(kept)
        if self.long_examples:
            kept &= self.long_examples.kept(rows, ids.lengths + marks)
            ids, prompts, ended = cut(ids, prompts, self._config.max_len - marks)
            ids = ids.cut_to(ids.lengths * kept)
        ids, prompts = Runs(ids.values, ids.lengths[kept]), prompts[kept]
        parts = np.stack([prompts, ids.lengths - prompts], axis=1).ravel()
        roles = np.repeat(np.tile(np.array([UNSCORED, SCORED], np.uint8), len(prompts)), parts)
        if self._config.objective == "masked":
            return self._for_masking(ids, roles)
        return self._for_next_tokens(ids, roles, ended[kept])

    def finish(self) -> Statistics:
        """Judges the whole table, once all its rows are made."""
        self._statistics.special = self._doubtful.total()
        if self.long_examples:
            self.long_examples.check(self._statistics.lengths)
        return self._statistics

    def _tokenised(self, rows: GoodRows) -> tuple[Runs, np.ndarray]:
        """Returns the ids of each whole text, and how many of them are its prompt's."""
        texts = list(map("".join, zip(*rows.values.values(), strict=True)))
        ids, in_doubt = encode_between(self._tokenizer, texts, self._before, self._after)
        self._doubtful.add(rows, in_doubt)
        if "completion" not in rows.values:
            return ids, ids.lengths * ("prompt" in rows.values)
        prompts = encode_between(self._tokenizer, rows.values["prompt"], self._before, ()).ids
        return ids, prompt_lengths(ids, prompts, self._tokenizer.tokens)

    def _for_next_tokens(self, ids: Runs, roles: np.ndarray, ended: np.ndarray) -> Documents:
        after = repeated(self._after, ended)
        marked = joined(self._before, ids, after)
        # A position is scored for the token after it.
        following = np.roll(
            joined([UNSCORED] * len(self._before), ids.holding(roles), after.filled(SCORED)).values, -1
        )
        following[np.cumsum(marked.lengths)[marked.lengths > 0] - 1] = NO_TARGET
        return Documents(marked.values, following, marked.lengths)

    def _for_masking(self, ids: Runs, roles: np.ndarray) -> Documents:
        template = self._tokenizer.single
        roles = np.where(np.isin(ids.values, list(self._tokenizer.special_ids)), np.uint8(NO_TARGET), roles)
        if self.packing != "concatenate":
            # Each piece of a long document gets marks of its own.
            ids = Runs(ids.values, split(ids.lengths, self._config.max_len - template.size).size)
        marked = template.ids(ids)
        return Documents(marked.values, template.around(ids.holding(roles), NO_TARGET).values, marked.lengths)

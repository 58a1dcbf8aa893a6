"""Tokenises documents, and notes at each token what the objective may do there."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfinput.errors import DataError
from tfinput.settings import Mode
from tfinput.sources.tables.formats import format_in, read_chunks
from tfinput.sources.tables.options import Wanted
from tfinput.text.language_model.config import LanguageModelConfig
from tfinput.text.language_model.packing import split
from tfinput.text.statistics import Statistics
from tfinput.text.tokenizers.tokenizer import Runs, Tokenizer, joined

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


@dataclasses.dataclass(frozen=True)
class DocumentMaker:
    """Turns rows of a table into documents, and counts them in `statistics`.

    Attributes:
        piece_length: For the masked objective, the length above which a document becomes several, each with marks.
        keep_empty: Whether a text without tokens is a document.
    """

    tokenizer: Tokenizer
    masked: bool
    piece_length: int | None
    keep_empty: bool
    statistics: Statistics

    def __call__(self, values: Mapping[str, Sequence[str]]) -> Documents:
        parts = {name: self.tokenizer.encode(texts) for name, texts in values.items()}
        ids = joined(*parts.values())
        roles = joined(
            *(part.filled(UNSCORED if name == "prompt" else SCORED) for name, part in parts.items())
        )
        if not self.keep_empty:
            ids = Runs(ids.values, ids.lengths[ids.lengths > 0])
        roles = ids.holding(roles.values.astype(np.uint8))
        self.statistics.count_unknown(ids.values, self.tokenizer.unknown_id)
        if self.masked:
            return self._for_masking(ids, roles)
        return self._for_next_tokens(ids, roles, ended=list(parts) != _PROMPT)

    def _for_next_tokens(self, ids: Runs, roles: Runs, *, ended: bool) -> Documents:
        (before, after), end_id = self.tokenizer.single.marks, self.tokenizer.end_id
        assert end_id is not None
        after = [] if not ended else after if end_id in after[-1:] else [*after, end_id]
        ids = joined(before, ids, after)
        self.statistics.count_lengths(ids.lengths)
        # A position is scored for the token after it.
        following = np.roll(joined([UNSCORED] * len(before), roles, [SCORED] * len(after)).values, -1)
        following[np.cumsum(ids.lengths)[ids.lengths > 0] - 1] = NO_TARGET
        return Documents(ids.values, following, ids.lengths)

    def _for_masking(self, ids: Runs, roles: Runs) -> Documents:
        template = self.tokenizer.single
        self.statistics.count_lengths(ids.lengths + template.size)
        is_special = np.isin(ids.values, list(self.tokenizer.special_ids))
        if self.piece_length:
            ids = Runs(ids.values, split(ids.lengths, self.piece_length - template.size).size)
        roles = ids.holding(np.where(is_special, np.uint8(NO_TARGET), roles.values))
        marked = template.ids(ids)
        return Documents(marked.values, template.around(roles, NO_TARGET).values, marked.lengths)

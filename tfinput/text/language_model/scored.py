"""Makes documents of chats and of rows of ids. Both come with their marks, and say which tokens carry loss."""

import collections
import warnings
from collections.abc import Mapping
from typing import Annotated

import msgspec
import numpy as np

from tfinput.errors import DataError, escaped
from tfinput.settings import Mode
from tfinput.sources.tables.rows import BadRow
from tfinput.sources.tables.table import COMBINED, GIVEN, GoodRows
from tfinput.text import report
from tfinput.text.chat.encoding import ChatEncoder, Fitted
from tfinput.text.language_model.config import LOSS_MASKS, LanguageModelConfig
from tfinput.text.language_model.documents import (
    NO_TARGET,
    UNSCORED,
    Documents,
    Maker,
    TokensT,
    for_next_tokens,
)
from tfinput.text.language_model.examples import cut
from tfinput.text.language_model.forms import Form
from tfinput.text.statistics import Statistics
from tfinput.text.tokenizers.tokenizer import Runs, Tokenizer, joined

_IGNORED = -100
_NUMBERS = msgspec.json.Decoder(list[Annotated[int, msgspec.Meta(ge=_IGNORED, lt=1 << 31)] | bool])
# Fewer chats than this that hold special tokens say nothing of what a file's maker meant.
_FEW_CHATS = 10


class _ScoredMaker(Maker[TokensT]):
    def _documents(self, rows: GoodRows, ids: Runs, scored: Runs) -> Documents:
        """`scored` is uint8, with a 0 or a 1 for each of `ids`."""
        self._statistics.count_unknown(ids.values, self._tokenizer.unknown_id)
        kept = (ids.lengths > 0) | (self._mode == "predict")
        if self.long_examples:
            kept &= self.long_examples.kept(rows, ids.lengths)
            if (ids.lengths > self._config.max_len).any():
                ids, scored = (_cut(each, scored, kept, self._config.max_len) for each in (ids, scored))
        lengths, roles = ids.lengths[kept], scored.values + np.uint8(UNSCORED)
        if self._config.objective == "causal":
            return for_next_tokens(Runs(ids.values, lengths), roles, self._numbers(kept))
        roles[np.isin(ids.values, list(self._tokenizer.special_ids))] = NO_TARGET
        return Documents(ids.values, roles, lengths, self._numbers(kept))


def _cut(values: Runs, scored: Runs, kept: np.ndarray, max_len: int) -> Runs:
    """Cuts as for a prompt, which here is all that lies between the first token and the first that carries loss."""
    marks, starts = np.minimum(values.lengths, 1), values.starts
    places = np.append(np.flatnonzero(scored.values), len(scored.values))
    prompts = np.minimum(places[np.searchsorted(places, starts + marks)] - starts, values.lengths) - marks
    rest = cut(values.slices(starts + marks, values.lengths - marks), prompts, max_len - 1)[0]
    return joined(values.cut_to(marks * kept), rest.cut_to(rest.lengths * kept))


class IdsMaker(_ScoredMaker[tuple[Runs, Runs]]):
    """Takes the rows that `read_ids` made."""

    def _tokenised(self, rows: GoodRows) -> tuple[Runs, Runs]:
        ids, scored = zip(*rows.values[COMBINED], strict=True)
        lengths = np.fromiter(map(len, ids), np.int64)
        return Runs(np.concatenate(ids), lengths), Runs(np.concatenate(scored), lengths)

    def _made(self, rows: GoodRows, tokens: tuple[Runs, Runs]) -> Documents:
        lengths = tokens[0].lengths
        self._statistics.count_lengths(lengths[(lengths > 0) | (self._mode == "predict")])
        return self._documents(rows, *tokens)


def read_ids(row: Mapping[str, str], form: Form, vocabulary_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns a row's ids without their padding, and whether each carries loss, uint8. Raises BadRow."""
    columns = {
        name: _numbers(name, cell)
        for name, cell in row.items()
        if name in form.required or cell.startswith("[")
    }
    ids = columns.pop("input_ids")
    if len(ids) and not 0 <= ids.min() <= ids.max() < vocabulary_size:
        raise BadRow(
            f"has input_ids from {ids.min()} to {ids.max()}, but the tokenizer has {vocabulary_size:,} tokens. "
            "Set tokenizer to the one that made them."
        )
    for name, values in columns.items():
        if len(values) != len(ids):
            raise BadRow(f"has {len(ids)} input_ids but {len(values)} {name}. {_if_other(name)}")
        if name == "labels":
            if ((values != ids) & (values != _IGNORED)).any():
                raise BadRow(
                    f"has labels that are neither its input_ids, unshifted, nor -100. {_if_other(name)}"
                )
            columns[name] = values != _IGNORED
        elif (values >> 1).any():
            raise BadRow(f"has other values than 0 and 1 in {name}. {_if_other(name)}")
    scored = np.ones(len(ids), np.uint8)
    for name in columns.keys() & LOSS_MASKS:
        scored[columns[name] == 0] = 0
    real = columns["attention_mask"] > 0 if "attention_mask" in columns else slice(None)
    return ids[real], scored[real]


def _numbers(name: str, cell: str) -> np.ndarray:
    try:
        return np.array(_NUMBERS.decode(cell), np.int32)
    except msgspec.DecodeError:
        raise BadRow(
            f"has {escaped(cell[:40])!r} as its {name}, which should be a list such as [5, 7]."
        ) from None


def _if_other(name: str) -> str:
    return f"Correct it or, to leave the column unread, set columns: {{{name}: null}}."


class ChatMaker(_ScoredMaker[Fitted]):
    """Takes the rows that the encoder's renderer made."""

    unit = "chat"

    def __init__(
        self, tokenizer: Tokenizer, config: LanguageModelConfig, mode: Mode, form: Form, encoder: ChatEncoder
    ) -> None:
        super().__init__(tokenizer, config, mode, form)
        self._encoder = encoder
        self._counts, self._firsts = collections.Counter[str](), dict[str, str]()

    @property
    def fate(self) -> str:
        return "shortened or " + super().fate

    def _tokenised(self, rows: GoodRows) -> Fitted:
        try:
            return self._encoder.fitted(
                rows.values[COMBINED], self._config.max_len, prompt=self._mode == "predict"
            )
        except BadRow as problem:
            raise DataError(f"{rows.path}: a chat that was shortened to fit max_len {problem}") from None

    def _made(self, rows: GoodRows, tokens: Fitted) -> Documents:
        ids, scored, whole, lost = tokens
        self._statistics.count_lengths(whole)
        for row in np.flatnonzero(lost).tolist():
            self._counts["turns"] += int(lost[row])
            self._note("shortened", rows, row, f"has {whole[row]:,} tokens")
        for row, chat in enumerate(rows.values[COMBINED]):
            # A server must not stop at what its users type.
            if chat.special and self._tokenizer.keep_special_tokens is None and rows.path != GIVEN:
                self._note("special", rows, row, f"holds the special token {escaped(chat.special)}")
            if chat.left_out:
                self._note("left out", rows, row, f"loses its {chat.left_out}")
        return self._documents(rows, ids, scored)

    def finish(self) -> Statistics:
        counts, total = self._counts, self._examples
        found = {
            kind: f"{first}, and {counts[kind]:,} of {total:,} chats" for kind, first in self._firsts.items()
        }
        if counts["special"] >= _FEW_CHATS and 2 * counts["special"] > total:
            raise DataError(
                f"{found['special']} hold such a token. The template writes the marks of each turn, so remove those. "
                "Set keep_special_tokens: true if other such tokens are meant, or false if all are text."
            )
        lost = "earliest" if self._mode == "predict" else "last"
        endings = {
            "special": "hold such a token. They stay text, since keep_special_tokens is unset.",
            "left out": "have a part that the chat template does not write.",
            "shortened": f"lose their {lost} turns to fit max_len, {counts['turns']:,} in all.",
        }
        statistics = super().finish()
        for kind in found:
            warnings.warn(f"{found[kind]} {endings[kind]}", stacklevel=1)
        statistics.special = counts["special"]
        self.notes.append(f"Turns lost: {counts['turns']:,}, the {lost} of {counts['shortened']:,} chats")
        return statistics

    def _note(self, kind: str, rows: GoodRows, row: int, what: str) -> None:
        self._counts[kind] += 1
        self._firsts.setdefault(kind, f"{report.place(rows, row)} {what}")

"""A prompt with its completion, or a chat, is never split, so one over max_len is cut, left out or refused."""

import dataclasses
import warnings

import numpy as np

from tfinput.errors import DataError
from tfinput.settings import Mode
from tfinput.sources.tables.table import GoodRows
from tfinput.text import report
from tfinput.text.language_model.config import LanguageModelConfig
from tfinput.text.tokenizers.tokenizer import Runs

# Training leaves out at most one example in this many unless it is told to.
_EXAMPLES_PER_STRAY = 100


def cut(ids: Runs, prompts: np.ndarray, room: int) -> tuple[Runs, np.ndarray, np.ndarray]:
    """Fits examples into `room` tokens, given the lengths of their prompts.

    A prompt loses its first tokens, down to half the room, and then the completion its last. Returns the ids, the
    prompts' new lengths, and whether each completion is still whole.
    """
    completions = ids.lengths - prompts
    kept = np.minimum(prompts, np.maximum(room - completions, (room + 1) // 2))
    sizes = kept + completions
    return ids.slices(ids.starts + prompts - kept, np.minimum(sizes, room)), kept, sizes <= room


@dataclasses.dataclass
class LongExamples:
    """Applies `too_long` to one table."""

    config: LanguageModelConfig
    mode: Mode
    _first: str = ""
    _total: int = 0
    _over: int = 0
    _longest: int = 0

    @property
    def fate(self) -> str:
        return "cut" if self.config.too_long == "cut" else "left out"

    def kept(self, rows: GoodRows, lengths: np.ndarray) -> np.ndarray:
        fits = lengths <= self.config.max_len
        self._total, self._over = self._total + int((lengths > 0).sum()), self._over + int((~fits).sum())
        self._longest = max(self._longest, int(lengths.max()))
        if not (self._first or fits.all()):
            self._first = f"{report.place(rows, int(fits.argmin()))} has {lengths[fits.argmin()]:,} tokens"
        return fits | (self.config.too_long == "cut")

    def check(self) -> None:
        """Stops or warns, once all the examples have been seen."""
        max_len, too_long, total, over = self.config.max_len, self.config.too_long, self._total, self._over
        if not over:
            return
        found = f"{self._first}, and {over:,} of {total:,} examples are longer than max_len, {max_len:,}."
        remedy = f"Raise max_len to {self._longest:,}, or set too_long: cut to shorten them"
        if self.mode == "predict" and too_long != "cut":
            raise DataError(f"{found} Prediction skips no row. {remedy}.")
        if too_long == "skip" and over == total:
            raise DataError(f"{found} {remedy}.")
        if too_long is None and (self.mode == "eval" or over * _EXAMPLES_PER_STRAY > total):
            raise DataError(f"{found} {remedy}, or too_long: skip to leave them out.")
        warnings.warn(f"{found} They are {self.fate}.", stacklevel=1)

"""An example is a prompt and its completion. It is never split, so one over max_len is cut, left out or refused."""

import dataclasses
import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tfinput.errors import DataError
from tfinput.settings import Mode
from tfinput.sources.tables.table import GoodRows
from tfinput.sources.tokens.writer import ranges
from tfinput.text import report
from tfinput.text.language_model.config import LanguageModelConfig
from tfinput.text.tokenizers.tokenizer import Runs

# Training leaves out at most one example in this many unless it is told to.
_EXAMPLES_PER_STRAY = 100


def prompt_lengths(wholes: Runs, prompts: Runs, tokens: Sequence[str]) -> np.ndarray:
    """Returns how many tokens of each whole text lie within its prompt, given the prompt's ids when it is alone."""
    sizes = np.minimum(wholes.lengths, prompts.lengths)
    differ = wholes.cut_to(sizes).values != prompts.cut_to(sizes).values
    rows, places = np.repeat(np.arange(len(sizes)), sizes), ranges(np.zeros_like(sizes), sizes)
    np.minimum.at(sizes, rows[differ], places[differ])
    # A prompt's end may be cut otherwise once text follows: GPT-2's token for two newlines becomes two tokens.
    recut = np.flatnonzero(sizes < prompts.lengths)

    def rests(runs: Runs) -> Iterator[Iterator[str]]:
        spans = zip((runs.starts + sizes)[recut], (runs.starts + runs.lengths)[recut], strict=True)
        return (map(tokens.__getitem__, runs.values[start:end]) for start, end in spans)

    for row, whole, prompt in zip(recut, rests(wholes), rests(prompts), strict=True):
        sizes[row] += len(list(itertools.takewhile("".join(prompt).startswith, itertools.accumulate(whole))))
    return sizes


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

    @property
    def fate(self) -> str:
        return "cut" if self.config.too_long == "cut" else "left out"

    def kept(self, rows: GoodRows, lengths: np.ndarray) -> np.ndarray:
        fits = lengths <= self.config.max_len
        if not (self._first or fits.all()):
            self._first = f"{report.place(rows, int(fits.argmin()))} has {lengths[fits.argmin()]:,} tokens"
        return fits | (self.config.too_long == "cut")

    def check(self, counts: Mapping[int, int]) -> None:
        """Stops or warns, given how many of all the examples have each length."""
        max_len, too_long, total = self.config.max_len, self.config.too_long, sum(counts.values())
        over = sum(count for length, count in counts.items() if length > max_len)
        if not over:
            return
        found = f"{self._first}, and {over:,} of {total:,} examples are longer than max_len, {max_len:,}."
        remedy = f"Raise max_len to {max(counts):,}, or set too_long: cut to shorten them"
        if self.mode == "predict" and too_long != "cut":
            raise DataError(f"{found} Prediction skips no row. {remedy}.")
        if too_long == "skip" and over == total:
            raise DataError(f"{found} {remedy}.")
        if too_long is None and (self.mode == "eval" or over * _EXAMPLES_PER_STRAY > total):
            raise DataError(f"{found} {remedy}, or too_long: skip to leave them out.")
        warnings.warn(f"{found} They are {self.fate}.", stacklevel=1)

"""A tokenizer of any kind, and the marks that it puts around texts."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from tfinput.sources.tokens.writer import ranges

if TYPE_CHECKING:
    from tfinput.text.tokenizers.hugging_face import HuggingFaceFile


class Runs(NamedTuple):
    """The values of n runs, end to end, and their lengths, int64 [n]."""

    values: np.ndarray
    lengths: np.ndarray

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def slices(self, starts: np.ndarray, sizes: np.ndarray) -> "Runs":
        return Runs(self.values[ranges(starts, sizes)], sizes)

    def cut_to(self, sizes: np.ndarray) -> "Runs":
        return self.slices(self.starts, sizes)

    def sums(self) -> np.ndarray:
        return np.diff(np.append(0, np.cumsum(self.values))[np.cumsum(self.lengths)], prepend=0)

    def replaced(self, rows: np.ndarray, others: "Runs") -> "Runs":
        """Returns the runs with `others` in the places that `rows` numbers."""
        starts, lengths = self.starts, self.lengths.copy()
        starts[rows], lengths[rows] = len(self.values) + others.starts, others.lengths
        return Runs(np.concatenate([self.values, others.values])[ranges(starts, lengths)], lengths)

    def holding(self, values: np.ndarray) -> "Runs":
        return Runs(values, self.lengths)

    def filled(self, value: int) -> "Runs":
        return self.holding(np.full(len(self.values), value, np.int32))


def repeated(ids: Sequence[int], where: np.ndarray) -> Runs:
    """Returns `ids` for each row at which `where`, bool [n], is true, and an empty run for the others."""
    return Runs(np.tile(np.array(ids, np.int32), np.count_nonzero(where)), where * len(ids))


def joined(*parts: Runs | Sequence[int]) -> Runs:
    """Returns, for each of n rows, its run of each part, one after the other. A plain list is in every row."""
    given = [part for part in parts if isinstance(part, Runs)]
    rows, dtype = len(given[0].lengths), given[0].values.dtype
    runs = [
        part
        if isinstance(part, Runs)
        else Runs(np.tile(np.array(part, dtype), rows), np.full(rows, len(part)))
        for part in parts
        if len(part)
    ]
    if len(runs) == 1:
        return runs[0]
    lengths = np.sum([run.lengths for run in runs], axis=0)
    values, starts = np.empty(lengths.sum(), dtype), np.cumsum(lengths) - lengths
    for run in runs:
        values[ranges(starts, run.lengths)] = run.values
        starts = starts + run.lengths
    return Runs(values, lengths)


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


class Template(NamedTuple):
    """What a tokenizer adds to one text or to a pair.

    Attributes:
        marks: The ids before each text, and then those after the last.
        mark_segments: Their segment ids.
        segments: The segment id of each text.
    """

    marks: Sequence[Sequence[int]]
    mark_segments: Sequence[Sequence[int]]
    segments: Sequence[int]

    @property
    def size(self) -> int:
        return sum(map(len, self.marks))

    def ids(self, *texts: Runs) -> Runs:
        return _interleaved(self.marks, texts)

    def segment_ids(self, *texts: Runs) -> Runs:
        filled = [text.filled(segment) for text, segment in zip(texts, self.segments, strict=True)]
        return _interleaved(self.mark_segments, filled)

    def around(self, text: Runs, value: int) -> Runs:
        """Returns values that go with one text's tokens, with `value` in the place of each mark."""
        return _interleaved([[value] * len(marks) for marks in self.marks], [text])


def _interleaved(marks: Sequence[Sequence[int]], texts: Sequence[Runs]) -> Runs:
    return joined(*(part for pair in zip(marks, texts, strict=False) for part in pair), marks[-1])


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Tokenizer:
    """Attributes that are ids are None where nothing names such a token.

    Attributes:
        digest: Changes with anything that changes what the two functions or the templates give.
        encode: From texts to their ids, int32, without marks. A special token in a text is that token.
        encode_as_text: The same, but a special token in a text is the characters that spell it.
        decode: From rows of ids to their texts, without special tokens.
        file: The tokenizer.json, unless it is a vocab.txt.
        keep_special_tokens: The config's choice between the two ways to encode, which `special_tokens` applies.
        reserved: The tokens on which they differ, with their ids.
        start_marks, end_marks: Those of them that may open and close a text.
        mark_gap: What must part a mark from the text for `encode` to see it.
        special_ids: The ids that stand for no text, such as those of the marks.
    """

    digest: str
    vocabulary: Mapping[str, int]
    encode: Callable[[Sequence[str]], Runs]
    encode_as_text: Callable[[Sequence[str]], Runs]
    decode: Callable[[Iterable[Sequence[int]]], list[str]]
    file: "HuggingFaceFile | None"
    keep_special_tokens: bool | None
    reserved: Mapping[str, int]
    start_marks: Mapping[str, int]
    end_marks: Mapping[str, int]
    mark_gap: str
    single: Template
    pair: Template
    special_ids: frozenset[int]
    unknown_id: int | None
    end_id: int | None
    mask_id: int | None
    pad_id: int

    @functools.cached_property
    def tokens(self) -> list[str]:
        """The token of each id, or "" if it has none."""
        tokens = [""] * (max(self.vocabulary.values()) + 1)
        for token, id_ in self.vocabulary.items():
            tokens[id_] = token
        return tokens

    @functools.cached_property
    def is_reserved(self) -> np.ndarray:
        """A bool for each id."""
        return np.isin(np.arange(len(self.tokens)), list(self.reserved.values()))

    @functools.cached_property
    def fingerprint(self) -> str:
        """The same for any two files that number the same tokens alike."""
        return hashlib.sha256(msgspec.json.encode(self.tokens)).hexdigest()

    @property
    def stored_dtype(self) -> type[np.integer]:
        return narrow_dtype(len(self.tokens))


def narrow_dtype(count: int) -> type[np.integer]:
    """Returns a small dtype for numbers from 0 to below `count`."""
    return np.uint16 if count <= 1 << 16 else np.int32

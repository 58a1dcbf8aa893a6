"""Cuts sentences into word pieces, and those into rows that end between words."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tfinput.sources.tables.table import GoodRows
from tfinput.sources.tokens.writer import RowWriter, Sequences, ranges
from tfinput.text.statistics import Statistics
from tfinput.text.tokenizers.tokenizer import Runs, Tokenizer

NO_WORD = -1


def write_windows(
    writer: RowWriter, table: Iterator[GoodRows], tokenizer: Tokenizer, max_len: int, *, keep_empty: bool
) -> None:
    """Writes the fields `ids`, `words` and `tags`, and each row's `sentence`.

    `tags` is 0 except on a word's first piece. There it counts the tags from 1, in order of first appearance.
    """
    template, statistics, prefix, done = tokenizer.single, Statistics(), _word_prefix(tokenizer), 0
    for path, _, values in table:
        counts = np.fromiter(map(len, values["words"]), np.int64)
        pieces = _pieces(list(itertools.chain.from_iterable(values["words"])), prefix, tokenizer)
        lengths = np.diff(np.append(0, np.cumsum(pieces.lengths))[np.cumsum(counts)], prepend=0)
        statistics.count_lengths(lengths + template.size)
        statistics.count_unknown(pieces.values, tokenizer.unknown_id)
        sizes, sentences = _windows(Runs(pieces.lengths, counts), lengths, max_len - template.size)
        kept = (sizes > 0) | keep_empty
        window = Runs(pieces.values, sizes[kept])
        words = np.repeat(ranges(np.zeros_like(counts), counts), pieces.lengths).astype(np.int32)
        ids = template.ids(window)
        fields = {
            "ids": ids.values.astype(tokenizer.stored_dtype),
            "words": template.around(window.holding(words), NO_WORD).values,
        }
        if "tags" in values:
            tags = np.zeros(len(words), np.int32)
            tags[pieces.starts] = _counted(
                list(itertools.chain.from_iterable(values["tags"])), statistics.labels
            )
            fields["tags"] = template.around(window.holding(tags), 0).values
        writer.add_rows(
            path, {"length": Sequences(ids.lengths, fields, {"ids": tokenizer.pad_id, "words": NO_WORD})}
        )
        writer.append("sentence", done + sentences[kept])
        done += len(counts)
    writer.contents.facts["statistics"] = statistics


def _word_prefix(tokenizer: Tokenizer) -> str:
    """Returns what makes a word alone give the pieces that it has in a sentence. Byte-level BPE needs a space."""
    together, apart = tokenizer.encode(["the cat"]), tokenizer.encode(["the", "cat"])
    return "" if np.array_equal(together.values, apart.values) else " "


def _pieces(words: Sequence[str], prefix: str, tokenizer: Tokenizer) -> Runs:
    numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}
    distinct = tokenizer.encode([prefix + word for word in numbers])
    # A word of which the tokenizer leaves nothing must still carry its tag.
    stand_in = tokenizer.pad_id if tokenizer.unknown_id is None else tokenizer.unknown_id
    values = np.insert(distinct.values, distinct.starts[distinct.lengths == 0], stand_in)
    distinct = Runs(values, np.maximum(distinct.lengths, 1))
    number = np.fromiter(map(numbers.__getitem__, words), np.int64)
    return distinct.slices(distinct.starts[number], distinct.lengths[number])


def _windows(word_sizes: Runs, lengths: np.ndarray, room: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the pieces in each window and its sentence, given the pieces of each sentence's words and of all."""
    windows, starts = [[length] for length in lengths.tolist()], word_sizes.starts
    for sentence in np.flatnonzero(lengths > room):
        own = word_sizes.values[starts[sentence] : starts[sentence] + word_sizes.lengths[sentence]]
        windows[sentence] = _window_sizes(own.tolist(), room)
    sentences = np.repeat(np.arange(len(windows)), list(map(len, windows)))
    return np.fromiter(itertools.chain.from_iterable(windows), np.int64), sentences


def _window_sizes(word_sizes: list[int], room: int) -> list[int]:
    windows = [0]
    for size in word_sizes:
        if windows[-1] and windows[-1] + size > room:
            windows.append(0)
        # Only a word that is longer than a row runs on into the next.
        full, rest = divmod(windows.pop() + size - 1, room)
        windows += [room] * full + [rest + 1]
    return windows


def _counted(tags: list[str], counts: dict[str, int]) -> np.ndarray:
    """Adds the tags to `counts`, and returns the place of each in it, from 1."""
    for tag in tags:
        counts[tag] = counts.get(tag, 0) + 1
    places = {tag: place for place, tag in enumerate(counts, 1)}
    return np.fromiter(map(places.__getitem__, tags), np.int32)

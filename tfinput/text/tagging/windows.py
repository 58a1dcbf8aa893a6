"""Cuts sentences into word pieces, and those into rows that end between words."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tfinput.sources.tables.table import GoodRows
from tfinput.sources.tokens.writer import RowWriter, Sequences, ranges
from tfinput.text.statistics import Statistics
from tfinput.text.tokenizers.special_tokens import DoubtfulRows, Encoded, encode, mark_runs
from tfinput.text.tokenizers.tokenizer import Runs, Tokenizer

NO_WORD = -1


def write_windows(
    writer: RowWriter, table: Iterator[GoodRows], tokenizer: Tokenizer, max_len: int, *, keep_empty: bool
) -> None:
    """Writes the fields `ids`, `words` and `tags`, and each row's `sentence`.

    `tags` is 0 except on a word's first piece. There it counts the tags from 1, in order of first appearance.
    """
    template, statistics, prefix, done = tokenizer.single, Statistics(), _word_prefix(tokenizer), 0
    doubtful = DoubtfulRows(tokenizer)
    for rows in table:
        path, values = rows.path, rows.values
        counts = np.fromiter(map(len, values["words"]), np.int64)
        pieces, in_doubt = _pieces(values["words"], counts, prefix, tokenizer)
        doubtful.add(rows, Runs(in_doubt, counts).sums() > 0)
        lengths = Runs(pieces.lengths, counts).sums()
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
            has_pieces, all_tags = pieces.lengths > 0, itertools.chain.from_iterable(values["tags"])
            tagged = list(itertools.compress(all_tags, has_pieces.tolist()))
            tags[pieces.starts[has_pieces]] = _counted(tagged, statistics.labels)
            fields["tags"] = template.around(window.holding(tags), 0).values
        writer.add_rows(
            path, {"length": Sequences(ids.lengths, fields, {"ids": tokenizer.pad_id, "words": NO_WORD})}
        )
        writer.append("sentence", done + sentences[kept])
        done += len(counts)
    statistics.special = doubtful.total()
    writer.contents.facts["statistics"] = statistics


def _word_prefix(tokenizer: Tokenizer) -> str:
    """Returns what makes a word alone give the pieces that it has in a sentence. Byte-level BPE needs a space."""
    together, apart = tokenizer.encode(["the cat"]), tokenizer.encode(["the", "cat"])
    return "" if np.array_equal(together.values, apart.values) else " "


def _pieces(
    sentences: Sequence[Sequence[str]], counts: np.ndarray, prefix: str, tokenizer: Tokenizer
) -> Encoded:
    """Returns a run for each word. It is empty only for a sentence's own mark, where the template adds that."""
    words = list(itertools.chain.from_iterable(sentences))
    numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}
    distinct, in_doubt = encode(tokenizer, [prefix + word for word in numbers])
    # A word of which the tokenizer leaves nothing must still carry its tag.
    stand_in = tokenizer.pad_id if tokenizer.unknown_id is None else tokenizer.unknown_id
    values = np.insert(distinct.values, distinct.starts[distinct.lengths == 0], stand_in)
    distinct = Runs(values, np.maximum(distinct.lengths, 1))
    number = np.fromiter(map(numbers.__getitem__, words), np.int64)
    pieces, in_doubt = distinct.slices(distinct.starts[number], distinct.lengths[number]), in_doubt[number]
    if tokenizer.keep_special_tokens is False:
        return Encoded(pieces, in_doubt)
    ends = np.cumsum(counts)[counts > 0]
    edges = (ends - counts[counts > 0], tokenizer.start_marks), (ends - 1, tokenizer.end_marks)
    for (places, marks), added in zip(edges, tokenizer.single.marks, strict=True):
        if marked := [place for place in places.tolist() if words[place] in marks]:
            ids = np.array([marks[words[place]] for place in marked], np.int32)
            pieces, in_doubt[marked] = pieces.replaced(np.array(marked), mark_runs(ids, added)), False
    return Encoded(pieces, in_doubt)


def _windows(word_sizes: Runs, lengths: np.ndarray, room: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the pieces in each window and its sentence, given the pieces of each sentence's words and of all."""
    windows, starts = [[length] for length in lengths.tolist()], word_sizes.starts
    for sentence in np.flatnonzero(lengths > room):
        own = word_sizes.values[starts[sentence] : starts[sentence] + word_sizes.lengths[sentence]]
        windows[sentence] = _window_sizes(own[own > 0].tolist(), room)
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

"""Decides which pieces of which documents share a row. It sees their lengths, and no tokens."""

import bisect
from typing import NamedTuple

import numpy as np

from tfinput.sources.tokens.writer import ranges


class Pieces(NamedTuple):
    """Spans of the documents' tokens, which lie end to end. Each is int64 [pieces], in the order of the rows.

    Attributes:
        row: The row that holds the piece, from 0 and rising.
    """

    start: np.ndarray
    size: np.ndarray
    row: np.ndarray


def piece_counts(lengths: np.ndarray, width: int) -> np.ndarray:
    return np.maximum(-(-lengths // width), 1)


def split(lengths: np.ndarray, width: int) -> Pieces:
    """Gives a row to each document, and as many as it needs to a longer one."""
    counts = piece_counts(lengths, width)
    offsets = ranges(np.zeros_like(counts), counts) * width
    starts = np.repeat(np.cumsum(lengths) - lengths, counts) + offsets
    return Pieces(starts, np.minimum(np.repeat(lengths, counts) - offsets, width), np.arange(len(starts)))


def concatenate(lengths: np.ndarray, width: int) -> Pieces:
    """Fills every row but the last, by cutting documents wherever a row ends."""
    edges = np.union1d(np.cumsum(lengths), np.arange(0, lengths.sum(), width))
    return Pieces(edges[:-1], np.diff(edges), edges[:-1] // width)


def best_fit(lengths: np.ndarray, width: int) -> Pieces:
    """Splits only what is longer than a row. From the longest down, each piece joins the fullest row it fits."""
    starts, sizes, _ = split(lengths, width)
    longest_first = np.argsort(-sizes, kind="stable")
    rows = np.empty_like(sizes)
    rows[longest_first] = _fullest_rows(sizes[longest_first].tolist(), width)
    # Rows go by their first pieces, so that the order stays near the file's.
    _, first_pieces = np.unique(rows, return_index=True)
    rows = np.argsort(np.argsort(first_pieces))[rows]
    order = np.argsort(rows, kind="stable")
    return Pieces(starts[order], sizes[order], rows[order])


def _fullest_rows(sizes: list[int], width: int) -> list[int]:
    rooms: list[int] = []
    rows_with: dict[int, list[int]] = {}
    chosen, opened = [], 0
    for size in sizes:
        place = bisect.bisect_left(rooms, size)
        if place == len(rooms):
            room, row, opened = width, opened, opened + 1
        else:
            room = rooms[place]
            row = rows_with[room].pop()
            if not rows_with[room]:
                del rooms[place], rows_with[room]
        if left := room - size:
            if left not in rows_with:
                bisect.insort(rooms, left)
            rows_with.setdefault(left, []).append(row)
        chosen.append(row)
    return chosen


PACKERS = {"best_fit": best_fit, "concatenate": concatenate, "none": split}

"""Chooses the lengths that batches are padded to, and the batch sizes that fit a token budget."""

from collections.abc import Sequence

import numpy as np

from tfinput.errors import ConfigError


def choose_buckets(lengths: np.ndarray, count: int) -> list[int]:
    """Returns at most `count` rising lengths that hold the rows with the least padding in all."""
    sizes, rows = np.unique(lengths, return_counts=True)
    rows_before = np.concatenate([[0], np.cumsum(rows)])
    # tokens[i] is the least that the rows of the i shortest sizes take up, in the buckets used so far.
    tokens = np.concatenate([[0], np.full(len(sizes), np.inf)])
    starts = []
    for _ in range(min(count, len(sizes))):
        options = [
            tokens[:end] + (rows_before[end] - rows_before[:end]) * size for end, size in enumerate(sizes, 1)
        ]
        starts.append([int(option.argmin()) for option in options])
        tokens = np.array([0, *(option.min() for option in options)])
    chosen, end = [], len(sizes)
    while end:
        chosen.append(int(sizes[end - 1]))
        end = starts.pop()[end - 1]
    return chosen[::-1]


def batch_sizes(buckets: Sequence[int], token_budget: int, multiple: int) -> tuple[int, ...]:
    """Returns, for each bucket, the most rows that fit the budget and are a multiple of `multiple`."""
    if token_budget < max(buckets) * multiple:
        raise ConfigError(
            f"A token_budget of {token_budget} does not hold {multiple} rows of {max(buckets)} tokens. "
            f"Raise it to {max(buckets) * multiple}, or lower batch_multiple or max_len."
        )
    return tuple(token_budget // length // multiple * multiple for length in buckets)

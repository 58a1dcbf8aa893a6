"""Chooses the lengths that batches are padded to."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfinput.text.config import PaddingOptions

FEW_WIDTHS = 4
# Round widths suit accelerators, and the tasks of a mixture then share more of them.
_ROUND_WIDTH = 16


def padded_width(
    options: PaddingOptions,
    lengths: tf.Tensor,
    widths: Sequence[int] | None = None,
    max_len: int | None = None,
) -> tf.Tensor | int:
    """Returns L for a batch of rows of these lengths, int32 [B]. `widths` are the values that it may take.

    `max_len` is for a sequence with another limit than the config's.
    """
    max_len = max_len or options.max_len
    if options.pad_to == "max_len":
        return max_len
    longest, limit = tf.reduce_max(lengths), min(max_len, tf.int32.max)
    if widths:
        bounds = tf.constant(widths)
        return tf.reduce_min(tf.where(bounds >= longest, tf.minimum(bounds, limit), limit))
    if options.pad_multiple == 1:
        return longest
    return tf.minimum(longest + -longest % options.pad_multiple, limit)


def few_widths(lengths: np.ndarray, batch_size: int, max_len: int, count: int = FEW_WIDTHS) -> list[int]:
    """Returns at most `count` rising widths that hold random batches of such rows with the least padding."""
    rounded = np.minimum(-(-np.maximum(lengths, 1) // _ROUND_WIDTH) * _ROUND_WIDTH, max_len)
    sizes, rows = np.unique(rounded, return_counts=True)
    chance_that_a_batch_fits = (np.cumsum(rows) / rows.sum()) ** batch_size
    return _least_padding(sizes, np.diff(chance_that_a_batch_fits, prepend=0), count)


def choose_buckets(lengths: np.ndarray, count: int) -> list[int]:
    """Returns at most `count` rising lengths that hold the rows with the least padding in all."""
    return _least_padding(*np.unique(lengths, return_counts=True), count)


def _least_padding(sizes: np.ndarray, rows: np.ndarray, count: int) -> list[int]:
    """Chooses among the rising `sizes`, given how many rows have each."""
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

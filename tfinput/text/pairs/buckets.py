"""Chooses the batch sizes that fit a token budget."""

from collections.abc import Sequence

from tfinput.errors import ConfigError


def batch_sizes(buckets: Sequence[int], token_budget: int, multiple: int) -> tuple[int, ...]:
    """Returns, for each bucket, the most rows that fit the budget and are a multiple of `multiple`."""
    if token_budget < max(buckets) * multiple:
        raise ConfigError(
            f"A token_budget of {token_budget} does not hold {multiple} rows of {max(buckets)} tokens. "
            f"Raise it to {max(buckets) * multiple}, or lower batch_multiple or max_len."
        )
    return tuple(token_budget // length // multiple * multiple for length in buckets)

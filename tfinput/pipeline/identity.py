"""What decides which records a task's training steps have. It holds no path or time, so data may move."""

import hashlib
import os
from collections.abc import Iterable, Mapping

import numpy as np
import tensorflow as tf

from tfinput.consumers.continuity import StreamIdentity
from tfinput.pipeline.config import StreamConfig
from tfinput.plan.plan import Sampling
from tfinput.sources import files
from tfinput.sources.source import Source

# Stored runs hold digests that these numbers decide. Changing one needs a new key in the identity.
_SAMPLED_FILES = 16
_BLOCKS_PER_FILE = 16
_BLOCK_BYTES = 1 << 16
_DIGEST_CHARACTERS = 8


def stream_identity(
    source: Source, sampling: Sampling, config: StreamConfig, ramp: Mapping[int, int] | None
) -> StreamIdentity:
    """`ramp` is the batch sizes by first step, unless `sampling` has its own."""
    streamed = config.shuffle and source.streams(config.streaming)
    # Grouped batches cannot ramp, and the default number of lanes follows all of the batch sizes.
    may_ramp = sampling.groups is None and not (streamed and config.lanes is None)
    sizes = dict(ramp or {})
    sampled = source.content_files[:: -(-len(source.content_files) // _SAMPLED_FILES)]
    lengths = np.concatenate([source.firsts, [tf.io.gfile.stat(path).length for path in sampled]])
    identity = {
        "files": f"{len(source):,} records (digest {_digest(lengths)})",
        "seed": config.seed,
        "shuffle": config.shuffle,
        "batch_size": sizes if may_ramp and not sampling.batch_sizes else _fixed_sizes(sampling, sizes),
        "sampling": _sampling_summary(sampling),
        "streaming": streamed,
    }
    # A store such as gs:// reads far ahead at every seek, so there the sizes have to do.
    if not any(map(files.is_remote, sampled)):
        identity["file_content"] = f"digest {_digest(lengths, map(_sampled_bytes, sampled))}"
    if streamed:
        identity |= config.model_dump(include={"lanes", "shuffle_buffer", "block_bytes"})
    return identity


def _fixed_sizes(sampling: Sampling, ramp: dict[int, int]) -> str:
    if sampling.batch_sizes:
        return f"{list(map(int, sampling.batch_sizes))} by group"
    return str(ramp if len(ramp) > 1 else ramp[0])


def _sampling_summary(sampling: Sampling) -> str:
    parts = []
    if sampling.repeats is not None:
        # Rounded, since machines may differ in a power's last bits.
        parts.append(f"weighted or filtered (digest {_digest(np.round(sampling.repeats * 1e4))})")
    if sampling.groups is not None:
        parts.append(f"grouped (digest {_digest(sampling.groups)})")
    if sampling.copies > 1:
        parts.append(f"each record {sampling.copies} times in a row")
    return " and ".join(parts) or "each record once an epoch"


def _sampled_bytes(path: str) -> bytes:
    """Returns evenly spaced blocks from the first byte to the last, which cover a file of up to 1 MiB."""
    last, blocks = max(os.path.getsize(path) - _BLOCK_BYTES, 0), []
    with open(path, "rb") as file:
        for offset in sorted({last * n // (_BLOCKS_PER_FILE - 1) for n in range(_BLOCKS_PER_FILE)}):
            file.seek(offset)
            blocks.append(file.read(_BLOCK_BYTES))
    return b"".join(blocks)


def _digest(numbers: np.ndarray, blocks: Iterable[bytes] = ()) -> str:
    content = b"".join([numbers.astype("<i8").tobytes(), *blocks])
    return hashlib.sha256(content).hexdigest()[:_DIGEST_CHARACTERS]

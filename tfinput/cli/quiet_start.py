"""Starts TensorFlow without the notes that it prints on every machine that has no GPU."""

import functools
import os
import re
import sys
import tempfile
from collections.abc import Callable

# 303 is a missing driver. Any other failure of cuInit is on a machine that has one, and is worth seeing.
_NOTES = re.compile(
    rb"^.*failed call to cuInit.*(\(303\)|NO_DEVICE).*\n(=== Source Location Trace.*\n(\S+:\d+\n)*\n*)?"
    rb"|^.*(All log messages before absl::InitializeLog|oneDNN custom operations are on).*\n",
    re.MULTILINE,
)


def with_quiet_start(command: Callable[..., None]) -> Callable[..., None]:
    """Wraps a command that needs TensorFlow. Its --help still imports nothing."""

    @functools.wraps(command)
    def started(*arguments: object, **options: object) -> None:
        _start_tensorflow()
        command(*arguments, **options)

    return started


def without_notes(log: bytes) -> bytes:
    return _NOTES.sub(b"", log)


def _start_tensorflow() -> None:
    """No log level hides the cuInit error alone, so this filters what the C++ code writes while it starts."""
    if "tensorflow" in sys.modules:
        return
    sys.stderr.flush()
    with tempfile.TemporaryFile() as log, open(os.dup(2), "wb") as stderr:
        os.dup2(log.fileno(), 2)
        try:
            import tensorflow as tf

            # This looks for GPUs, and leaves the allocator and the threads to be configured.
            tf.config.list_physical_devices()
        finally:
            sys.stderr.flush()
            os.dup2(stderr.fileno(), 2)
            log.seek(0)
            stderr.write(without_notes(log.read()))

import pytest

from tests.commands import run
from tfinput.cli.quiet_start import without_notes

NO_DRIVER = b"""WARNING: All log messages before absl::InitializeLog() is called are written to STDERR
E0000 00:00:1.0 1 cuda_platform.cc:57] failed call to cuInit: INTERNAL: Failed call to cuInit: UNKNOWN ERROR (303)
=== Source Location Trace: ===
external/xla/xla/stream_executor/cuda/cuda_status.cc:50

"""
COMMAND = """
from tfinput.cli.quiet_start import with_quiet_start

@with_quiet_start
def command():
    import os, tensorflow as tf
    tf.config.threading.set_inter_op_parallelism_threads(1)  # This raises once TensorFlow has made its devices.
    os.write(2, b"sum %d" % tf.add(1, 2))

command()
"""


def test_other_failures_stay():
    broken = b"E0000 failed call to cuInit: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH\n"
    assert without_notes(b"before\n" + NO_DRIVER + broken) == b"before\n" + broken


@pytest.mark.integration
def test_a_command_prints_only_its_own_messages():
    printed = run("-c", COMMAND).stderr
    assert "cuInit" not in printed and printed.endswith("sum 3")

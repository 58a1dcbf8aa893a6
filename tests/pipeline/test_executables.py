"""The machine code of `finish`, which one run keeps for the next."""

import json
import os

import numpy as np
import pytest

from tests.commands import ROOT, run
from tests.pipeline import numbered
from tfinput.sources import cache
from tfinput.xla import RELOADS_EXECUTABLES

# Prints a finished batch. Its second argument is part of the program, and its third how much it traces first.
PROGRAM = """
import os, sys
import tensorflow as tf
import tfinput

class Powers(tfinput.Task):
    def parse(self, record, mode, seed):
        return {"number": tf.strings.to_number(record, tf.int32)}, {}

    def finish(self, features, labels):
        number, power = features["number"], tf.ones_like(features["number"])
        for _ in tf.range(int(sys.argv[2])):
            power *= number
        return {"power": power}, labels

input_fn = tfinput.load(task=Powers, files=sys.argv[1], batch_size=4, shuffle=False)
assert "TF_XLA_FLAGS" not in os.environ
for _ in range(int(sys.argv[3])):
    tf.function(lambda: tf.ones(1))()
print(next(iter(input_fn()))[0]["power"].numpy().tolist())
"""


@pytest.mark.integration
@pytest.mark.skipif(not RELOADS_EXECUTABLES, reason="this TensorFlow compiles in every run")
def test_a_second_run_loads_its_finish_and_a_changed_one_compiles(tmp_path, monkeypatch):
    files = numbered.write(tmp_path, [4])
    (tmp_path / "program.py").write_text(PROGRAM)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("TFINPUT_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("TF_XLA_FLAGS", raising=False)
    monkeypatch.setenv("XLA_FLAGS", f"--xla_dump_to={tmp_path / 'dump'}")

    def batch_and_whether_it_compiled(exponent, traced_before):
        before = set(tmp_path.glob("dump/*before_optimizations*"))
        printed = run(tmp_path / "program.py", files, exponent, traced_before).stdout
        compiled = set(tmp_path.glob("dump/*before_optimizations*")) - before
        for path in compiled:
            path.unlink()
        return json.loads(printed), bool(compiled)

    assert batch_and_whether_it_compiled(2, 0) == ([0, 1, 4, 9], True)
    assert batch_and_whether_it_compiled(2, 3) == ([0, 1, 4, 9], False)
    assert batch_and_whether_it_compiled(3, 0) == ([0, 1, 8, 27], True)


def test_kept_code_that_is_damaged_or_that_others_may_write_to_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("TFINPUT_CACHE", str(tmp_path))
    cache.remember("code", {"part": np.arange(3)})
    assert cache.recall("code")["part"].tolist() == [0, 1, 2] and cache.recall("other") == {}
    [path] = tmp_path.iterdir()
    path.chmod(0o620)
    assert cache.recall("code") == {}
    path.chmod(0o600)
    os.truncate(path, path.stat().st_size - 1)
    assert cache.recall("code") == {}


def test_a_cache_that_cannot_be_written_to_keeps_no_code(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TFINPUT_CACHE", str(tmp_path / "file"))
    cache.remember("code", {"part": np.arange(3)})
    assert cache.recall("code") == {}

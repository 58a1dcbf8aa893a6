"""Runs code beside libraries that need other versions of TensorFlow or Keras than the tests' own."""

import os
import subprocess

import pytest

from tests.commands import ROOT


def run_in(variable, *arguments, cwd=ROOT, **settings):
    """Returns what the Python that the environment variable names prints."""
    python = os.environ.get(variable)
    if not python:
        pytest.skip(f"{variable} is not set")
    done = subprocess.run(
        [python, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        timeout=900,
        env=os.environ | {"PYTHONPATH": str(ROOT), **settings},
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout

import pytest

from tests.consumers.environments import run_in


@pytest.mark.integration
def test_keras_on_jax_and_jit(tmp_path):
    options = ["-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}", "tests/consumers/on_jax.py"]
    printed = run_in("TFINPUT_HUB_PYTHON", "-m", "pytest", *options, KERAS_BACKEND="jax", PYTEST_ADDOPTS="")
    assert "4 passed" in printed

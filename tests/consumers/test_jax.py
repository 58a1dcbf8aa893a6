import pytest

from tests.consumers.environments import run_in


@pytest.mark.integration
def test_keras_on_jax_and_jit(tmp_path):
    options = ["-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}", "tests/consumers/on_jax.py"]
    settings = {"KERAS_BACKEND": "jax", "XLA_FLAGS": "--xla_force_host_platform_device_count=3"}
    printed = run_in("TFINPUT_HUB_PYTHON", "-m", "pytest", *options, **settings, PYTEST_ADDOPTS="")
    assert "6 passed" in printed

"""Someone who upgrades in the middle of a run gets the same stream."""

import json

import pytest

from tests.released import streams
from tests.released.data import write_all

# Of a tensor's norm. Versions of XLA differ in how they fuse and round.
ROUNDING = 2e-5


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    write_all(folder)
    return folder


@pytest.mark.filterwarnings("ignore:.*max_num_instances")
@pytest.mark.parametrize("case", streams.CASES)
def test_a_released_stream_is_unchanged(folder, monkeypatch, case):
    monkeypatch.chdir(folder)
    found, released = streams.digests(streams.CASES[case]()), json.loads(streams.DIGESTS.read_text())[case]
    assert {key: digest[0] for key, digest in found.items()} == {
        key: digest[0] for key, digest in released.items()
    }
    for key, (_, *floats) in released.items():
        if floats:
            assert found[key][1:] == pytest.approx(floats, rel=0, abs=ROUNDING * floats[0]), key

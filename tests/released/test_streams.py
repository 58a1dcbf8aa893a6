"""Between releases a config keeps its keys, its shapes and the order of its records."""

import json

import pytest

from tests.released.cases import CASES
from tests.released.data import write_all
from tests.released.record import EXPECTED
from tests.released.summaries import are_pixels

RELEASED = json.loads(EXPECTED.read_text())
# Both are shares of a tensor's norm. Versions of XLA differ in how they fuse, and pixels may pass through bytes.
FLOAT_ROUNDING = 2e-5
PIXEL_ROUNDING = 2e-2


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    write_all(folder)
    return folder


@pytest.mark.integration
@pytest.mark.filterwarnings("ignore:.*max_num_instances")
@pytest.mark.parametrize("case", CASES)
def test_a_config_gives_what_the_release_gave(folder, monkeypatch, case):
    monkeypatch.chdir(folder)
    found, released = CASES[case](), RELEASED[case]
    assert {key: entry[:2] for key, entry in found.items()} == {
        key: entry[:2] for key, entry in released.items()
    }
    for key, entry in released.items():
        if numbers := entry[2:]:
            rounding = PIXEL_ROUNDING if are_pixels(key) else FLOAT_ROUNDING
            assert found[key][2:] == pytest.approx(numbers, rel=0, abs=rounding * numbers[0]), key

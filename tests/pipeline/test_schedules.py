"""The keys that take one number, or a number for each span of steps."""

import pickle
from typing import Annotated

import pytest

from tfinput.errors import ConfigError
from tfinput.settings import Fraction, Schedule, Settings, scheduled, validate


class Options(Settings):
    chance: Annotated[Schedule[float], scheduled(Fraction, "{0: 1, 9: 0}")] = Schedule({0: 0.0})


def test_a_schedule_is_sorted_hashable_and_survives_a_round_trip():
    options = validate(Options, {"chance": {"9": 0, 0: 0.5}})
    assert list(options.chance.items()) == [(0, 0.5), (9, 0.0)]
    assert [options.chance.at(step) for step in (0, 8, 9, 99)] == [0.5, 0.5, 0, 0]
    copies = {options, validate(Options, options.model_dump()), pickle.loads(pickle.dumps(options))}
    assert copies == {options}
    assert validate(Options, {"chance": 0}) == Options() != options


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (2, r"chance: .*less than or equal to 1 \(got 2\)"),
        (True, "chance: should be a number"),
        ({0: 1, 5: True}, "chance.5: should be a number"),
        ({0: 1, -5: 1}, "chance.-5: .*greater than or equal to 0"),
        ({5: 1}, "starts at step 0, as in {0: 1, 9: 0}"),
        ({}, "starts at step 0"),
    ],
)
def test_a_wrong_schedule_is_refused(given, message):
    with pytest.raises(ConfigError, match=message):
        validate(Options, {"chance": given})

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfinput.mixing.draws import Draws


def drawn(draws, start, count):
    return next(iter(draws.tasks(start, 1).batch(count))).numpy()


weights = st.lists(st.sampled_from([0, 1e-4, 0.3, 1, 7]), min_size=3, max_size=3).filter(any).map(np.array)


@settings(max_examples=8)
@given(
    first=weights, later=st.dictionaries(st.integers(1, 9000), weights, max_size=2), seed=st.integers(0, 99)
)
def test_counting_by_arithmetic_equals_counting_the_draws(first, later, seed):
    schedule = {0: first, **dict(sorted(later.items()))}
    draws = Draws(schedule, seed)
    tasks = drawn(draws, 0, 13000)
    for step in (0, 1, 4095, 4096, 4097, 8192, 13000, *later):
        assert draws.counts(step).tolist() == np.bincount(tasks[:step], minlength=3).tolist()
    for (start, own), stop in zip(schedule.items(), [*sorted(later), 13000], strict=True):
        assert own[tasks[start:stop]].all()


@pytest.mark.parametrize("start", [10**6, 2**32 - 5000, 10**13])
def test_far_counts_agree_with_far_draws_and_with_the_shares(start):
    draws = Draws({0: np.array([1, 2, 4])}, seed=3)
    counted = draws.counts(start + 10000) - draws.counts(start)
    assert counted.tolist() == np.bincount(drawn(draws, start, 10000)).tolist()
    np.testing.assert_allclose(draws.counts(start) / start, [1 / 7, 2 / 7, 4 / 7], rtol=1e-4)


def test_draws_have_no_pattern_and_follow_the_seed():
    tasks, others = (drawn(Draws({0: np.array([1, 1])}, seed), 0, 8192) for seed in (0, 1))
    for unrelated in (others, np.roll(tasks, 1), np.roll(tasks, 2)):
        assert np.mean(tasks == unrelated) == pytest.approx(0.5, abs=0.03)
    assert np.mean(tasks[:4096] == tasks[4096:]) < 0.9


def test_steps_until_finds_the_step_after_the_task_s_nth():
    draws = Draws({0: np.array([0, 1]), 50: np.array([1, 9])}, seed=0)
    own_steps = np.flatnonzero(drawn(draws, 0, 6000) == 0)
    for count in (1, 2, 500):
        assert draws.steps_until(0, count) == own_steps[count - 1] + 1

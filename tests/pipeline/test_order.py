import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tfinput.plan.order import Order, permute
from tfinput.plan.schedule import GroupSchedule


def permutation(size, epoch):
    index = tf.range(size, dtype=tf.int64)
    return permute(index, tf.ones_like(index) * size, 12345, tf.ones_like(index) * epoch).numpy()


@pytest.mark.parametrize("size", [1, 2, 3, 17, 65_536, 65_537, 65_538, 262_145, 1_048_577])
def test_permute_is_a_permutation(size):
    assert np.array_equal(np.sort(permutation(size, 3)), np.arange(size))
    if size > 2**16:
        assert permutation(size, 4)[-1] != size - 1


def test_every_record_is_about_equally_likely_at_every_place():
    epochs = tf.repeat(tf.range(300, dtype=tf.int64), 6)
    stream = permute(tf.range(1800, dtype=tf.int64) % 6, tf.ones_like(epochs) * 6, 7, epochs).numpy()
    counts = np.bincount(stream + 6 * (np.arange(1800) % 6), minlength=36)
    assert ((counts - 50) ** 2 / 50).sum() < 60


def test_repeats_are_met_in_each_epoch_and_on_average():
    repeats = np.array([1, 0, 2.5, 1.25, 1, 3.25, 0] * 40)
    order = Order(len(repeats), seed=0, shuffle=True, repeats=repeats, groups=None)
    assert order.sizes.tolist() == [360]
    positions = tf.range(360 * 40, dtype=tf.int64)
    epochs = order.lookup()(tf.zeros_like(positions), positions).numpy().reshape(40, 360)
    counts = np.array([np.bincount(epoch, minlength=len(repeats)) for epoch in epochs])
    assert np.all((counts >= np.floor(repeats)) & (counts <= np.ceil(repeats)))
    np.testing.assert_allclose(counts.mean(axis=0), repeats, atol=0.06)


@given(st.lists(st.tuples(st.integers(1, 60), st.integers(1, 16)), min_size=2, max_size=4), st.booleans())
def test_group_schedule_gives_each_batch_once_in_the_epoch_it_starts(groups, shuffle):
    epoch_sizes, batch_sizes = np.array(groups).T
    schedule = GroupSchedule(epoch_sizes, batch_sizes, seed=1, shuffle=shuffle)
    found = schedule.locate(tf.range(schedule.steps(5), dtype=tf.int64))
    batches = list(zip(found.group.numpy(), found.first.numpy(), found.size.numpy(), strict=True))
    expected = [
        (g, first, size) for g, (count, size) in enumerate(groups) for first in range(0, 5 * count, size)
    ]
    assert sorted(batches) == expected
    epochs = [first // epoch_sizes[group] for group, first, _ in batches]
    assert epochs == sorted(epochs)

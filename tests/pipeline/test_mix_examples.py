import collections

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.pipeline import numbered
from tests.pipeline.numbered import column


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    """The big set holds the numbers 0 to 29, and the small one 30 to 34."""
    folder = tmp_path_factory.mktemp("records")
    numbered.write(folder, [30, 5])
    big, small = sorted(folder.iterdir())
    return {"big": {"task": numbered.parse, "files": big}, "small": {"task": numbered.parse, "files": small}}


def config(tasks, weights=(1, 1), small=None, **keys):
    entries = {
        name: {**task, "weight": weight} for (name, task), weight in zip(tasks.items(), weights, strict=True)
    }
    entries["small"].update(small or {})
    return {"task": "mixture", "mix_by": "example", "tasks": entries, "batch_size": 10, **keys}


@pytest.mark.parametrize(
    ("weights", "keys", "big", "small"),
    [
        ((1, 1), {}, 1, 6),
        ((3, 1), {}, 1, 2),
        ((12, 1), {}, 2, 1),
        ((1, 0), {}, 1, 0),
        ((1, 1), {"size_cap": 15}, 1, 2),
    ],
)
def test_an_epoch_holds_each_record_as_often_as_the_shares_need(tasks, weights, keys, big, small):
    input_fn = tfinput.load(config(tasks, weights, num_epochs=1, **keys))
    seen = collections.Counter(numbered.valid_numbers(input_fn()))
    assert [seen[number] for number in range(35)] == 30 * [big] + 5 * [small]
    total = 30 * big + 5 * small
    assert [share[2:] for share in input_fn.shares()] == [
        pytest.approx((30 * big / total, 10000 * big / total)),
        pytest.approx((5 * small / total, 10000 * small / total)),
    ]


def test_batches_hold_both_sets_and_resume_and_evaluation_runs_one(tasks):
    members = {name: tfinput.load(task, batch_size=10) for name, task in tasks.items()}
    input_fn = tfinput.mix(members, [0.7, 0.3], mix_by="example", eval_task="small", allow_overlap=True)
    batches = column(input_fn(), steps=100)
    from_small = np.array(batches) >= 30
    assert from_small.mean() == pytest.approx(0.3, abs=0.01)
    assert (from_small.any(axis=1) & ~from_small.all(axis=1)).mean() > 0.9
    assert column(input_fn(start_step=93), steps=7) == batches[93:]
    assert numbered.valid_numbers(input_fn("eval")) == [30, 31, 32, 33, 34]


def test_it_can_be_one_task_of_a_mixture_of_batches(tasks):
    inner = config(tasks)
    outer = tfinput.load(
        task="mixture", tasks={"joined": inner, "alone": tasks["big"]}, batch_size=10, seed=2
    )
    own = [f["number"].numpy().tolist() for f, _ in outer().take(20) if f["task_id"][0, 0] == 0]
    assert own == column(tfinput.load(inner, seed=2)(), steps=len(own))
    assert own


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"small": {"task": lambda *args: numbered.parse(*args)}}, "'big' and 'small' are different tasks"),
        ({"small": {"batch_size": 4}}, "'big' and 'small' differ in batch_size"),
        ({"small": {"head": "other"}}, "feeds one head"),
        ({"weights": (1, {0: 1, 5: 2})}, "needs fixed weights"),
        ({"shuffle": False}, "mixes by shuffling"),
    ],
)
def test_data_sets_that_cannot_share_a_batch_are_refused(tasks, keys, message):
    with pytest.raises(tfinput.ConfigError, match=message):
        tfinput.load(config(tasks, **keys))


def test_a_file_in_both_sets_and_a_plain_dataset_are_refused(tasks):
    with pytest.raises(tfinput.ConfigError, match="'big' and 'small' both read"):
        tfinput.load(config(tasks, small=tasks["big"]))()
    with pytest.raises(tfinput.ConfigError, match="'plain' is a dataset"):
        tfinput.mix({"plain": tf.data.Dataset.range(3)}, mix_by="example")

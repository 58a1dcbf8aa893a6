import itertools
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.detection import records
from tests.pipeline import numbered

pytestmark = pytest.mark.integration


def test_servers_listen_on_loopback_alone(cluster):
    rows = [
        line.split() for path in Path("/proc/net").glob("tcp*") for line in path.read_text().splitlines()[1:]
    ]
    for _, address in cluster:
        port = f":{int(address.split(':')[1]):04X}"
        listening = [row[1] for row in rows if row[1].endswith(port) and row[3] == "0A"]
        assert listening and all(local.endswith(f"0100007F{port}") for local in listening)


def test_a_pass_loses_and_repeats_no_record(cluster, tmp_path):
    input_fn = numbered.load(numbered.write(tmp_path, [300, 201]), service=cluster[0][1], num_epochs=1)
    for mode in ("train", "eval"):
        assert sorted(numbered.valid_numbers(input_fn(mode))) == list(range(501))


def test_workers_run_the_compiled_stage_and_give_the_local_batches(cluster, drawn):
    local, served = (
        list(records.load(drawn / "train", use_instance_mask=True, num_epochs=1, **keys)())
        for keys in ({}, {"service": cluster[0][1]})
    )
    served.sort(key=lambda batch: int(batch[0]["source_ids"][0]))
    tf.nest.map_structure(np.testing.assert_array_equal, served, local)


def test_a_mixture_draws_its_tasks_from_the_service(cluster, tmp_path):
    tasks = {
        name: numbered.load(numbered.write(tmp_path, [count], name=name), service=cluster[0][1])
        for name, count in (("many", 5000), ("few", 3))
    }
    numbers = [[], []]
    for features, _ in tfinput.mix(tasks)().take(40).as_numpy_iterator():
        numbers[features["task_id"][0, 0]] += features["number"].tolist()
    assert len(set(numbers[0])) == len(numbers[0]) > 20 and set(numbers[1]) == {0, 1, 2}


def test_streamed_records_are_refused(tmp_path):
    with pytest.raises(tfinput.ConfigError, match="by offset"):
        numbered.load(numbered.write(tmp_path, [3], "GZIP"), service="127.0.0.1:1")()


def test_training_goes_on_when_a_worker_is_killed(cluster, tmp_path):
    batches = iter(numbered.load(numbered.write(tmp_path, [5000]), service=cluster[0][1])())
    before = list(itertools.islice(batches, 20))
    cluster[2][0].kill()
    cluster[2][0].wait()
    numbers = np.concatenate(
        [features["number"] for features, _ in before + list(itertools.islice(batches, 200))]
    )
    assert len(set(numbers)) == 880

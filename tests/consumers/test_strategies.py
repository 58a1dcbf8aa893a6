import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tests.commands import ROOT, free_port, run
from tests.consumers.test_keras import KEYS, Scaled, new_model
from tests.pipeline import numbered

pytestmark = pytest.mark.integration

WORKER = ["-m", "tests.consumers.strategy_worker"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return numbered.write(tmp_path_factory.mktemp("records"), [10])


@pytest.fixture(scope="module")
def one_worker(files):
    return {"train": numbered.column(numbered.load(files)(), steps=6)[2:], "eval": list(range(10))}


def test_mirrored_replicas_see_the_one_worker_stream(files, one_worker):
    seen = json.loads(run(*WORKER, files, cwd=ROOT).stdout.splitlines()[-1])
    model = new_model()
    model.fit(numbered.load(files, task=Scaled).for_keras(**KEYS), steps_per_epoch=6, verbose=0)
    np.testing.assert_allclose(seen.pop("kernel"), model.get_weights()[0], atol=1e-5)
    assert seen == one_worker


def test_two_processes_see_the_one_worker_stream(files, one_worker):
    cluster = {"worker": [f"127.0.0.1:{free_port()}" for _ in range(2)]}
    workers = [
        subprocess.Popen(
            [sys.executable, *WORKER, files],
            env={
                **os.environ,
                "TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}),
            },
            cwd=ROOT,
            stdout=subprocess.PIPE,
            text=True,
        )
        for index in range(2)
    ]
    try:
        assert [json.loads(worker.communicate(timeout=300)[0].splitlines()[-1]) for worker in workers] == [
            one_worker
        ] * 2
    finally:
        for worker in workers:
            worker.kill()

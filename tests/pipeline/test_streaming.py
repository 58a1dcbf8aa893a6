"""Records that are read in sequence. test_stream.py and test_faults.py run on those too."""

import gc
import itertools
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.pipeline import numbered
from tests.pipeline.numbered import column, valid_numbers
from tests.pipeline.test_sources import add_manifest
from tfinput.pipeline.streaming.lanes import Lanes
from tfinput.plan.schedule import RampSchedule

COUNTS = [40, 0, 57, 6]
TOTAL = sum(COUNTS)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return "file://" + numbered.write(tmp_path_factory.mktemp("records"), COUNTS)


def load(files, **keys):
    return numbered.load(files, **{"batch_size": 8, "block_bytes": 150, **keys})


def rows(dataset, steps):
    return [list(zip(f["number"].numpy(), f["draw"].numpy(), strict=True)) for f, _ in dataset.take(steps)]


def test_a_lane_s_rows_are_counted_as_they_are_dealt():
    random = np.random.default_rng(0)
    for count in (1, 2, 5, 8, 24):
        ramp = dict(zip([0, *np.cumsum(random.integers(1, 30, 2))], random.integers(1, 30, 3), strict=True))
        lanes = Lanes(count, RampSchedule(100, ramp))
        sizes = [ramp[max(first for first in ramp if first <= step)] for step in range(90)]
        dealt = np.concatenate([lanes.of(np.arange(size), step, size) for step, size in enumerate(sizes)])
        expected = np.cumsum(dealt[:, None] < np.arange(count + 1), axis=0)
        np.testing.assert_array_equal(lanes.rows_below(tf.range(1, len(dealt) + 1, dtype=tf.int64)), expected)


# Each is (shards, compression, keys, workers, replicas). None of them has a manifest.
STREAMS = {
    "lanes that the workers divide": (COUNTS, "", {"lanes": 4}, 2, 8),
    "more workers than lanes, through a ramp": (
        COUNTS,
        "",
        {"batch_size": {0: 3, 3: 24, 9: 12}, "lanes": 2},
        3,
        3,
    ),
    "lanes that divide neither batch nor workers": (COUNTS, "", {"batch_size": 6, "lanes": 5}, 2, 6),
    "a prime batch under the lanes, one file": ([TOTAL], "", {"batch_size": 3}, 3, 3),
    "one compressed file": ([TOTAL], "GZIP", {"shuffle_buffer": 16}, 2, 2),
    "a few compressed files": (COUNTS, "ZLIB", {}, 2, 4),
    "more lanes than records": ([20], "", {"batch_size": 64, "lanes": 32}, 2, 2),
    "no shuffle": (COUNTS, "GZIP", {"shuffle": False}, 2, 2),
}


@pytest.mark.integration
@pytest.mark.oldest_too
@pytest.mark.parametrize("name", STREAMS)
def test_epochs_are_whole_and_any_workers_resume_to_the_same_batches(tmp_path, name):
    counts, compression, keys, workers, replicas = STREAMS[name]
    input_fn = load("file://" + numbered.write(tmp_path, counts, compression), num_epochs=7, **keys)
    whole, total, own = rows(input_fn(), -1), sum(counts), replicas // workers
    epochs = np.concatenate(whole)[: 7 * total, 0].reshape(7, total)
    assert (np.sort(epochs) == np.arange(total)).all()
    assert (
        len(set(map(tuple, epochs))) > 4 if keys.get("shuffle", True) else (epochs == np.arange(total)).all()
    )
    start = min(5, len(whole) - 2)
    contexts = [tf.distribute.InputContext(workers, worker, replicas) for worker in range(workers)]
    parts = [rows(input_fn(input_context=context, start_step=start), -1) for context in contexts]
    joined = [
        list(itertools.chain(*(share for part in parts for share in part[first : first + own])))
        for first in range(0, len(parts[0]), own)
    ]
    assert joined == whole[start:]


@pytest.mark.integration
@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_the_sides_of_a_holdout_stream_as_they_are_read_by_offset(tmp_path, compression):
    by_offset = load(numbered.write(tmp_path, COUNTS, name="plain"), holdout=0.3, num_epochs=1)
    streamed = load("file://" + numbered.write(tmp_path, COUNTS, compression), holdout=0.3, num_epochs=2)
    assert valid_numbers(streamed("eval")) == valid_numbers(by_offset("eval"))
    epochs = np.reshape(valid_numbers(streamed()), (2, -1))
    assert (np.sort(epochs) == sorted(valid_numbers(by_offset()))).all() and (epochs[0] != epochs[1]).any()
    halves = [column(streamed(rank=rank, size=2, start_step=4), steps=9) for rank in range(2)]
    assert np.hstack(halves).tolist() == column(streamed(), steps=13)[4:]


@pytest.mark.integration
def test_both_spellings_give_the_default_stream_of_a_store(files):
    found = [column(load(files, **keys)(), steps=5) for keys in ({}, {"streaming": "blocks"})]
    assert found[0] == found[1] == column(load(files.removeprefix("file://"), streaming=True)(), steps=5)


def test_the_order_is_pinned_across_releases_and_tensorflow_versions(files):
    assert column(load(files, lanes=4)(start_step=2), steps=1) == [[26, 29, 94, 95, 3, 4, 35, 36]]


def test_the_service_is_refused(files):
    with pytest.raises(tfinput.ConfigError, match="by offset"):
        load(files, service="127.0.0.1:1")()


def test_workers_beyond_the_default_lanes_are_told_to_set_them(tmp_path):
    with pytest.warns(UserWarning, match="32 workers share 16 lanes"):
        load(numbered.write(tmp_path, [256]), streaming=True, batch_size=32)(rank=0, size=32)


def test_a_scheme_that_tensorflow_lacks_says_what_to_install():
    with pytest.raises(tfinput.ConfigError, match=r"cannot read nowhere:// paths.* install tensorflow-io"):
        numbered.load("nowhere://bucket/train-*")()


def io_counts():
    """Returns how many bytes this process has read, and in how many calls."""
    counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return np.array([int(counts["rchar"]), int(counts["syscr"])])


class Opens:
    """Counts how often the files of a folder are opened, by any thread of any process."""

    def __init__(self, folder):
        import ctypes

        libc = ctypes.CDLL(None)
        self.events = open(libc.inotify_init1(0o4000), "rb", buffering=0)  # noqa: SIM115
        # Closes too, or the system would merge two opens in a row into one event.
        assert libc.inotify_add_watch(self.events.fileno(), bytes(folder), 0x20 | 0x10) > 0

    def count(self):
        data, opens = self.events.readall() or b"", 0
        while data:
            _, mask, _, length = np.frombuffer(data[:16], np.uint32).tolist()
            opens, data = (
                opens + (mask == 0x20 and b".tfrecord" in data[16 : 16 + length]),
                data[16 + length :],
            )
        return opens


@pytest.mark.integration
@pytest.mark.skipif(sys.platform != "linux", reason="counting reads needs Linux")
def test_a_worker_reads_only_its_part_in_long_reads_and_resumes_within_a_window(tmp_path):
    for shard in range(4):
        with tf.io.TFRecordWriter(str(tmp_path / f"data-{shard:05d}-of-00004.tfrecord")) as writer:
            for number in range(500 * shard, 500 * (shard + 1)):
                writer.write(str(number).ljust(20_000))
    add_manifest(tmp_path)
    total, opens = 2000 * 20_016, Opens(tmp_path)
    input_fn = load(f"file://{tmp_path}/data", batch_size=16, lanes=8, block_bytes=10**6, num_epochs=1)
    datasets = [input_fn(rank=rank, size=4) for rank in range(4)]
    assert opens.count() == 0
    seen = []
    for dataset in datasets:
        before = io_counts()
        seen += valid_numbers(dataset)
        read, calls = io_counts() - before
        # Its 2 lanes hold 11 of the 44 blocks, and may cut one at each end.
        assert total / 4 <= read <= 1.3 * total / 4 and read / calls > 20_000 and 10 <= opens.count() <= 15
    assert sorted(seen) == list(range(2000))

    resumed = input_fn(rank=0, size=4, start_step=120)
    gc.collect()
    before = io_counts()
    assert len(column(resumed)) == 5
    assert (io_counts() - before)[0] < 2 * 1.3 * 10**6

    # With no key set, and workers that do not divide the 20 lanes.
    uneven = numbered.load(f"file://{tmp_path}/data", batch_size=60, num_epochs=1)(rank=3, size=15)
    before = io_counts()
    assert len(column(uneven)) == 34
    assert (io_counts() - before)[0] < 2.5 * total / 15
    opens.events.close()

"""`streaming: blocks`."""

import gc
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.pipeline import numbered
from tests.pipeline.numbered import column, valid_numbers
from tests.pipeline.test_sources import add_manifest

COUNTS = [40, 0, 57, 6]
TOTAL = sum(COUNTS)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return "file://" + numbered.write(tmp_path_factory.mktemp("records"), COUNTS)


def load(files, **keys):
    return numbered.load(
        files, **{"streaming": "blocks", "batch_size": 8, "lanes": 4, "block_bytes": 150, **keys}
    )


def rows(dataset, steps):
    return [list(zip(f["number"].numpy(), f["draw"].numpy(), strict=True)) for f, _ in dataset.take(steps)]


@pytest.mark.integration
@pytest.mark.oldest_too
@pytest.mark.parametrize("batch_size", [8, {0: 4, 3: 24, 9: 12}], ids=["constant", "ramp"])
def test_epochs_are_whole_and_any_workers_resume_to_the_same_batches(files, batch_size):
    input_fn = load(files, batch_size=batch_size)
    whole = rows(input_fn(), 45)
    epochs = np.concatenate(whole)[: 3 * TOTAL, 0].reshape(3, TOTAL)
    assert (np.sort(epochs) == np.arange(TOTAL)).all() and len(set(map(tuple, epochs))) == 3
    for step, size in ((5, 2), (13, 1)):
        parts = [rows(input_fn(start_step=step, rank=rank, size=size), 45 - step) for rank in range(size)]
        assert [[row for part in each for row in part] for each in zip(*parts, strict=True)] == whole[step:]


def test_a_worker_may_feed_more_replicas_than_it_has_lanes(files):
    input_fn = load(files, lanes=2)
    own = rows(input_fn(input_context=tf.distribute.InputContext(2, 1, 8), start_step=10**8), 20)
    assert (
        np.reshape(own, (5, 4, 2)).tolist()
        == np.array(rows(input_fn(start_step=10**8 - 1), 6))[1:, 4:].tolist()
    )


@pytest.mark.parametrize(("counts", "compression"), [(COUNTS, "GZIP"), ([3], "")])
def test_training_that_ends_holds_each_record_once_an_epoch(tmp_path, counts, compression):
    input_fn = load(numbered.write(tmp_path, counts, compression), num_epochs=2, lanes=None)
    assert sorted(valid_numbers(input_fn())) == sorted(2 * list(range(sum(counts))))


def test_there_may_be_more_lanes_than_records(tmp_path):
    [batch] = column(load(numbered.write(tmp_path, [20]), batch_size=64, lanes=None)(), steps=1)
    assert (np.sort(np.reshape(batch[:60], (3, 20))) == np.arange(20)).all()


def test_evaluation_keeps_file_order(files):
    assert valid_numbers(load(files)("eval")) == list(range(TOTAL))


@pytest.mark.parametrize(
    ("keys", "call", "message"),
    [
        ({"lanes": 3}, {}, r"lanes \(3\) must divide every batch size. Set it to one of \[1, 2, 4, 8\]"),
        ({}, {"rank": 0, "size": 8}, "8 workers cannot split 4 lanes"),
        ({"service": "127.0.0.1:1"}, {}, "by offset"),
    ],
)
def test_what_cannot_be_split_is_refused(files, keys, call, message):
    with pytest.raises(tfinput.ConfigError, match=message):
        load(files, **keys)(**call)


def test_several_workers_that_stream_whole_files_are_pointed_to_blocks(files):
    with pytest.warns(UserWarning, match="With streaming: blocks, each reads only its own"):
        numbered.load(files)(rank=0, size=2)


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
    opens.events.close()

"""A run under faults: bad records, lost files and replaced data."""

import dataclasses
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfinput
from tests.commands import run
from tests.detection import records
from tests.pipeline import numbered
from tests.pipeline.numbered import column, valid_numbers
from tfinput.pipeline.failures import LONGEST_BAD_RUN
from tfinput.pipeline.streaming.records import consecutive
from tfinput.sources import cache
from tfinput.sources.tfrecord.records import Records
from tfinput.sources.tfrecord.scan import scan
from tfinput.tracing import without_autograph

READS = pytest.mark.parametrize("streaming", [False, True])
DAMAGED, UNPARSED = 13, 26


def damage(path, record):
    data = bytearray(path.read_bytes())
    data[scan(str(path), "")[record] + 12] ^= 1
    path.write_bytes(data)


def write_words(path, words):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for word in words:
            writer.write(str(word))
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The numbers 0 to 39 as they should be, and a copy in which one record is damaged and one is no number."""
    folder = tmp_path_factory.mktemp("faults")
    for name in ("good", "bad"):
        write_words(folder / f"{name}-a", range(20))
        write_words(
            folder / f"{name}-b", ["xx" if (name, n) == ("bad", UNPARSED) else n for n in range(20, 40)]
        )
    damage(folder / "bad-a", DAMAGED)
    return str(folder / "good-*"), str(folder / "bad-*")


def steps_or_errors(dataset, count=10**6):
    """Returns each step's (number, draw) rows, or the message of its error, as a caller who carries on gets them."""
    batches, found = iter(dataset), []
    while len(found) < count:
        try:
            features, _ = next(batches)
            found.append(
                list(zip(features["number"].numpy().tolist(), features["draw"].numpy(), strict=True))
            )
        except StopIteration:
            break
        except tf.errors.InvalidArgumentError as error:
            found.append(error.message)
    return found


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"streaming": True},
        {"batch_size": {0: 2, 3: 20}},
        {"batch_size": 3, "parallelism": 1},
        {"batch_size": 20, "parallelism": 24},
    ],
    ids=str,
)
def test_a_caller_who_carries_on_loses_only_the_step_that_failed(files, keys):
    good, bad = (numbered.load(each, num_epochs=2, **keys)() for each in files)
    expected, found = steps_or_errors(good), steps_or_errors(bad)
    assert len(found) == len(expected) == bad.cardinality()
    messages = {
        DAMAGED: "bad-a: record 13: it is damaged",
        UNPARSED: "bad-b: record 6: it could not be parsed",
    }
    for step, wanted in zip(found, expected, strict=True):
        faults = [messages[number] for number, _ in wanted if number in messages]
        assert faults[0] in step if faults else step == wanted
    assert len(column(bad.ignore_errors())) == sum(isinstance(step, list) for step in found)


def test_a_mixture_that_carries_on_keeps_its_draws_and_its_end(files):
    expected, found = (
        steps_or_errors(tfinput.mix({"a": numbered.load(each), "b": numbered.load(files[0])}, num_epochs=1)())
        for each in files
    )
    lost = [step for step, wanted in zip(found, expected, strict=True) if step != wanted]
    assert 1 <= len(lost) <= 2 and all(isinstance(step, str) for step in lost)


@pytest.mark.integration
@pytest.mark.oldest_too
@READS
def test_a_skipped_record_s_row_is_filled_alike_on_any_workers_and_after_a_resume(files, streaming, capfd):
    good, bad = (numbered.load(each, skip_bad_records=True, streaming=streaming) for each in files)
    expected, found = (np.array(steps_or_errors(fn(), 30)) for fn in (good, bad))
    is_bad = np.isin(expected[..., 0], [DAMAGED, UNPARSED])
    np.testing.assert_array_equal(found[~is_bad], expected[~is_bad])
    assert is_bad.sum() == 6 and not np.isin(found[..., 0], [DAMAGED, UNPARSED]).any()
    # Three epochs, and each is logged once.
    assert sorted(
        re.findall(r"tfinput: skipped .*/(bad-.: record \d+: it \w+ \w+)", capfd.readouterr().err)
    ) == [
        "bad-a: record 13: it is damaged",
        "bad-b: record 6: it could not",
    ]
    halves = [steps_or_errors(bad(start_step=9, rank=rank, size=2), 21) for rank in (0, 1)]
    np.testing.assert_array_equal(np.concatenate(halves, axis=1), found[9:])


def test_a_mixture_on_the_service_cannot_promise_epochs(files):
    with pytest.raises(tfinput.ConfigError, match=r"'a' runs on the tf\.data service.* Remove num_epochs"):
        tfinput.mix({"a": numbered.load(files[0], service="127.0.0.1:1")}, num_epochs=1)()


def test_a_skipped_record_s_row_is_not_valid(files):
    input_fn = numbered.load(files[1], skip_bad_records=True)
    assert valid_numbers(input_fn("eval")) == [n for n in range(40) if n not in (DAMAGED, UNPARSED)]


def test_a_long_run_of_bad_records_is_an_error(tmp_path):
    path = write_words(tmp_path / "words", [0, *"x" * LONGEST_BAD_RUN, 1])
    batches = iter(numbered.load(path, skip_bad_records=True, batch_size=1)("predict"))
    next(batches)
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"record 1: .* The 63 records after it are bad too"
    ):
        next(batches)
    assert next(batches)["number"].numpy().tolist() == [1]


@pytest.mark.integration
@pytest.mark.oldest_too
def test_batches_keep_their_orientation_when_a_record_is_lost_or_skipped(drawn, tmp_path):
    for path in drawn.glob("train*"):
        shutil.copy(path, tmp_path)
    damage(tmp_path / "train-00000-of-00002.tfrecord", 3)
    keys = {"group_by_orientation": True, "shuffle": True, "num_epochs": 3, "finish_on": "device"}
    for skips in (False, True):
        dataset = records.load(tmp_path / "train", **keys, skip_bad_records=skips)()
        batches = [features for features, _ in dataset.ignore_errors().as_numpy_iterator()]
        assert len(batches) == dataset.cardinality() - (0 if skips else 3)
        for features in batches:
            *_, height, width, _ = features["canvas"].shape
            assert ((features["image_info"][:, 3] > features["image_info"][:, 4]) == (height > width)).all()


@READS
def test_a_shard_that_is_gone_is_an_error_that_names_it_also_when_skipping(tmp_path, streaming, capfd):
    dataset = numbered.load(numbered.write(tmp_path, [4, 4000]), streaming=streaming, skip_bad_records=True)()
    os.remove(tmp_path / "data-00001-of-00002.tfrecord")
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"00001-of-00002.tfrecord: record \d+: the file cannot be"
    ):
        list(dataset)
    assert len(capfd.readouterr().err) < 10_000


def test_a_change_of_directory_does_not_matter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    numbered.write(tmp_path, [6])
    input_fn = numbered.load("data-*")
    train = input_fn()
    os.mkdir("other")
    numbered.write(tmp_path / "other", [1])
    os.chdir("other")
    assert set(np.ravel(column(train, steps=3))) == set(valid_numbers(input_fn("eval"))) == set(range(6))


def test_joined_data_sets_keep_the_directories_that_they_were_loaded_in(tmp_path, monkeypatch):
    members = {}
    for name, counts in (("a", [4]), ("b", [8]), ("c", [1])):
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        numbered.write(tmp_path / name, counts)
        members[name] = numbered.load("data-*")
    del members["c"]
    joined = tfinput.mix(members, mix_by="example")
    assert (joined.steps("train"), joined.steps("eval")) == (4, 1)


def test_absolute_paths_need_no_working_directory(tmp_path, monkeypatch):
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    assert numbered.load(numbered.write(tmp_path, [6])).steps() == 2


def streamed(source, reader, count):
    whole_file = without_autograph(lambda zero: consecutive(source, reader, zero, zero, zero + count, 64))
    read = tf.data.Dataset.range(1).flat_map(whole_file)
    return [(each.number, each.record) for each in read.as_numpy_iterator()]


def test_a_stream_goes_on_in_sequence_after_a_damaged_record(tmp_path):
    path = write_words(tmp_path / "words", range(10))
    for record in (0, 6):
        damage(path, record)
    source = Records([str(path)])
    assert streamed(source, source.reader(), 10) == [(n, b"%d" % n if 0 < n < 6 else b"") for n in range(10)]


@pytest.mark.parametrize("failing", [0, 3, 9])
def test_records_keep_their_numbers_after_a_read_error_that_does_not_recur(tmp_path, failing):
    source = Records([str(write_words(tmp_path / "words", range(10)))])
    reader, limits = source.reader(), iter([failing])

    def failing_once(*arguments):
        limit = tf.numpy_function(lambda: np.int64(next(limits, -1)), [], tf.int64)
        return reader.sequence(*arguments).take(tf.reshape(limit, []))

    found = streamed(source, dataclasses.replace(reader, sequence=failing_once), 10)
    assert found == [(n, b"" if n == failing else b"%d" % n) for n in range(10)]


def test_a_config_may_be_loaded_before_going_to_its_data(tmp_path, monkeypatch):
    input_fn = numbered.load("data-*")
    monkeypatch.chdir(tmp_path)
    numbered.write(tmp_path, [6])
    assert input_fn.steps() == 2


@pytest.mark.integration
@pytest.mark.parametrize("streaming", [False, True])
def test_data_that_is_converted_again_under_a_run_is_noticed(drawn, tmp_path, streaming):
    def convert(document):
        (tmp_path / "a.json").write_text(json.dumps(document))
        flags = [
            "--annotations",
            tmp_path / "a.json",
            "--images",
            drawn / "images",
            "--output",
            tmp_path / "train",
        ]
        run("-m", "tfinput", "convert", *flags, "--overwrite")

    document = json.loads((drawn / "annotations.json").read_text())
    convert(document)
    input_fn = tfinput.load(
        task=lambda record, mode, seed: ({"record": record}, {}),
        files=tmp_path / "train",
        batch_size=2,
        streaming=streaming,
        skip_bad_records=True,
    )
    dataset, size = input_fn(), os.path.getsize(tmp_path / "train-00000-of-00001.tfrecord")
    convert(document)
    assert len(column(dataset, "record", 11)) == 11
    # One number in one record, so that every offset stays.
    document["annotations"][5]["area"] += 1
    convert(document)
    assert os.path.getsize(tmp_path / "train-00000-of-00001.tfrecord") == size
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"train\.manifest\.json was replaced or removed"
    ):
        next(iter(dataset))


def test_a_shard_is_read_once_however_it_is_spelled(tmp_path):
    numbered.write(tmp_path, [4, 4])
    (tmp_path / "link").symlink_to(tmp_path)
    spellings = [f"{tmp_path}/{folder}data-*" for folder in ("", "./", "link/", f"../{tmp_path.name}/")]
    assert numbered.load([*spellings, f"file://{tmp_path}/data-*"]).steps() == 2


@pytest.mark.parametrize("pattern", ["**/data-*", "**", "**.tfrecord", "file://{}/**/data-*"])
def test_two_stars_reach_every_depth(tmp_path, monkeypatch, pattern):
    monkeypatch.chdir(tmp_path)
    for count, folder in enumerate([".", "a", "a/[b]/c", "a/.hidden"]):
        os.makedirs(folder, exist_ok=True)
        numbered.write(Path(folder), [2**count])
    os.symlink(tmp_path, "a/up")
    assert numbered.load(pattern.format(tmp_path), batch_size=1).steps() == 7


def test_a_cache_entry_with_any_bit_flipped_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "WORTH_KEEPING_SECONDS", 0)
    monkeypatch.setenv("TFINPUT_CACHE", str(tmp_path))
    builds = []

    def offsets():
        return cache.cached("test", [__file__], lambda: builds.append(1) or {"offsets": np.arange(9)})[
            "offsets"
        ]

    assert offsets().tolist() == offsets().tolist() and len(builds) == 1
    [entry] = tmp_path.iterdir()
    whole = entry.read_bytes()
    for place in range(len(whole)):
        entry.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << place % 8]) + whole[place + 1 :])
        assert offsets().tolist() == list(range(9))
    assert len(builds) == 1 + len(whole)

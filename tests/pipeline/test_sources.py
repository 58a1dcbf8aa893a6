import os
from pathlib import Path

import msgspec
import pytest
import tensorflow as tf

import tfinput
from tests.pipeline import numbered
from tests.pipeline.numbered import valid_numbers
from tfinput.sources import cache, manifest
from tfinput.sources.tfrecord import records
from tfinput.sources.tfrecord.scan import compression_of, scan

# One-digit records take 17 bytes each.
RECORD_BYTES = 17


def shard(folder, number=0):
    return sorted(folder.glob("*.tfrecord"))[number]


def flip_byte(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0x01
    path.write_bytes(data)


def add_manifest(folder, version=manifest.FORMAT_VERSION):
    shards = []
    for path in sorted(folder.glob("*.tfrecord")):
        offsets, size = scan(str(path), "").tolist(), path.stat().st_size
        with path.open("rb") as file:
            shards.append(manifest.Shard(path.name, size, manifest.fingerprint(file, offsets, size), offsets))
    count = sum(len(each.offsets) for each in shards)
    stored = manifest.Manifest(
        format_version=version, task="test", num_records=count, content={}, shards=shards
    )
    (folder / "data.manifest.json").write_bytes(msgspec.json.encode(stored))


@pytest.mark.parametrize("name", ["data", "data*", "data.manifest.json", "*.tfrecord"])
def test_a_manifest_spares_the_scan(tmp_path, monkeypatch, name):
    numbered.write(tmp_path, [3, 4])
    add_manifest(tmp_path)
    monkeypatch.setattr(records, "scan", None)
    assert valid_numbers(numbered.load(tmp_path / name)("eval")) == list(range(7))


def test_a_pattern_that_matches_nothing_is_named(tmp_path):
    with pytest.raises(tfinput.DataError, match=r"No file matches .*absent/x-\*"):
        numbered.load(f"{tmp_path}/absent/x-*")()


@pytest.mark.parametrize("name", ["data", "data-*"])
def test_a_missing_shard_is_named(tmp_path, name):
    numbered.write(tmp_path, [2, 2, 2])
    add_manifest(tmp_path)
    shard(tmp_path, 2).unlink()
    with pytest.raises(tfinput.DataError, match=r"data-00002-of-00003\.tfrecord is missing"):
        numbered.load(tmp_path / name)()


def test_some_shards_may_be_chosen_on_purpose(tmp_path):
    numbered.write(tmp_path, [2, 2, 2])
    assert valid_numbers(numbered.load(f"{tmp_path}/data-0000[02]-*")("eval")) == [0, 1, 4, 5]


@pytest.mark.parametrize(("listed", "cut"), [(False, 3), (False, 14), (True, 3), (True, RECORD_BYTES)])
def test_a_cut_off_file_is_named_with_its_record(tmp_path, listed, cut):
    files = numbered.write(tmp_path, [5])
    if listed:
        add_manifest(tmp_path)
    os.truncate(shard(tmp_path), 5 * RECORD_BYTES - cut)
    with pytest.raises(tfinput.DataError, match=r"data-00000-of-00001\.tfrecord is cut off (in|at) record 4"):
        numbered.load(files)()


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_a_compressed_file_is_read_whole_or_refused(tmp_path, compression):
    files = numbered.write(tmp_path, [500], compression)
    assert valid_numbers(numbered.load(files, batch_size=100)("eval")) == list(range(500))
    os.truncate(shard(tmp_path), shard(tmp_path).stat().st_size // 2)
    with pytest.raises(tfinput.DataError, match=r"tfrecord is cut off in record \d+"):
        numbered.load(files)()


def test_a_length_that_looks_like_gzip_is_not(tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "a")) as writer:
        writer.write(b"x" * 0x8B1F)
    assert (tmp_path / "a").read_bytes().startswith(b"\x1f\x8b")
    assert compression_of(str(tmp_path / "a")) == ""


def test_a_damaged_header_is_found_by_the_scan(tmp_path):
    files = numbered.write(tmp_path, [5])
    flip_byte(shard(tmp_path), 2 * RECORD_BYTES)
    with pytest.raises(tfinput.DataError, match=r"tfrecord: record 2 \(at byte 34\) has a damaged header"):
        numbered.load(files)()


@pytest.mark.parametrize("streaming", [False, True])
def test_a_damaged_record_is_named_when_it_is_read(tmp_path, streaming):
    files = numbered.write(tmp_path, [3, 5])
    flip_byte(shard(tmp_path, 1), 2 * RECORD_BYTES + 12)
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"00001-of-00002\.tfrecord: record 2: it is damaged"
    ):
        list(numbered.load(files, streaming=streaming)("eval"))


@pytest.mark.parametrize("streaming", [False, True])
def test_a_record_that_does_not_parse_is_named(tmp_path, streaming):
    with tf.io.TFRecordWriter(str(tmp_path / "words")) as writer:
        for record in ("1", "two", "3"):
            writer.write(record)
    with pytest.raises(tf.errors.InvalidArgumentError, match="words: record 1: it could not be parsed"):
        list(numbered.load(tmp_path / "words", streaming=streaming)("eval"))


@pytest.mark.parametrize("bad", [range(1), range(63, 64), range(64, 130), range(129, 130)], ids=str)
def test_a_record_that_does_not_parse_is_never_skipped_and_costs_no_other(tmp_path, bad):
    # Records are read in runs of 64. These are the ends of a run, whole runs, and the end of the stream.
    with tf.io.TFRecordWriter(str(tmp_path / "words")) as writer:
        for number in range(130):
            writer.write("x" if number in bad else str(number))
    seen, dataset = [], numbered.load(tmp_path / "words", batch_size=1)("predict")
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=f"words: record {bad[0]}: it could not be parsed"
    ):
        for features in dataset:
            seen += features["number"].numpy().tolist()
    assert seen == list(range(bad[0]))
    assert valid_numbers(dataset.ignore_errors()) == [n for n in range(130) if n not in bad]


def test_a_manifest_that_no_longer_fits_is_refused(tmp_path):
    files = numbered.write(tmp_path, [4])
    add_manifest(tmp_path)
    data = shard(tmp_path).read_bytes()
    shard(tmp_path).write_bytes(data[RECORD_BYTES:] + data[:RECORD_BYTES])
    with pytest.raises(tfinput.DataError, match="has changed since"):
        numbered.load(files)()


def test_a_manifest_from_a_later_release_is_refused(tmp_path):
    files = numbered.write(tmp_path, [4])
    add_manifest(tmp_path, version=99)
    with pytest.raises(tfinput.DataError, match="format version 99"):
        numbered.load(files)()


def test_an_index_is_kept_apart_from_the_data_until_its_file_changes(tmp_path, monkeypatch):
    scans = []
    monkeypatch.setattr(cache, "WORTH_KEEPING_SECONDS", 0)
    monkeypatch.setattr(records, "scan", lambda *args: scans.append(args) or scan(*args))
    files = numbered.write(tmp_path, [4])
    assert [numbered.load(files, batch_size=1).steps() for _ in range(2)] == [4, 4]
    assert len(scans) == 1
    assert len(list(tmp_path.iterdir())) == 1
    numbered.write(tmp_path, [12])
    assert numbered.load(files, batch_size=1).steps() == 12
    for stored in Path(os.environ["TFINPUT_CACHE"]).glob("*.arrays"):
        stored.write_bytes(b"broken")
    assert numbered.load(files, batch_size=1).steps() == 12


def test_a_cache_that_cannot_be_written_does_no_harm(tmp_path, monkeypatch):
    files = numbered.write(tmp_path, [4])
    monkeypatch.setattr(cache, "WORTH_KEEPING_SECONDS", 0)
    monkeypatch.setenv("TFINPUT_CACHE", str(shard(tmp_path) / "below-a-file"))
    assert numbered.load(files).steps() == 1


def test_files_with_no_records_are_refused(tmp_path):
    with pytest.raises(tfinput.DataError, match="no records"):
        numbered.load(numbered.write(tmp_path, [0]))()


def test_a_store_behind_a_url_scheme_is_streamed(tmp_path):
    files = numbered.write(tmp_path, [3, 4])
    assert valid_numbers(numbered.load(f"file://{files}")("eval")) == list(range(7))

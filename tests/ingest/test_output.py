import errno
import itertools
import os
import shutil
from pathlib import Path

import pytest

from tests.ingest.support import Sample, image
from tfinput.errors import ConfigError, DataError
from tfinput.ingest.convert import convert
from tfinput.ingest.writing.output import open_output


def contents(folder, pattern="*"):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.glob(pattern)}


@pytest.fixture
def sample(tmp_path):
    return Sample(tmp_path, images=[image(id) for id in (1, 2, 3)])


def rewrite(sample, shards):
    convert(sample.annotations, sample.images, sample.prefix, shards=shards, masks=False, overwrite=True)


def test_replacing_takes_overwrite_and_touches_no_other_prefix(sample):
    folder = sample.prefix.parent
    convert(sample.annotations, sample.images, folder / "train-extra")
    others = contents(folder)
    sample.convert(shards=3)
    before = contents(folder)
    with pytest.raises(ConfigError, match=r"train\.manifest\.json exists\. Pass --overwrite"):
        sample.convert(shards=2)
    assert contents(folder) == before

    rewrite(sample, shards=1)
    after = contents(folder)
    assert set(after) == {*others, "train-00000-of-00001.tfrecord", "train.manifest.json"}
    assert others.items() <= after.items()


def test_shards_of_another_converter_are_not_replaced_unasked(sample):
    sample.prefix.parent.mkdir()
    Path(f"{sample.prefix}-00003-of-00032.tfrecord").touch()
    with pytest.raises(ConfigError, match="--overwrite"):
        sample.convert()


def test_bad_data_leaves_the_earlier_data_set(sample):
    sample.convert()
    before = contents(sample.prefix.parent)
    (sample.images / "3.jpg").unlink()
    with pytest.raises(DataError, match="Nothing was written"):
        rewrite(sample, shards=2)
    assert contents(sample.prefix.parent) == before


@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_a_full_disk_at_any_step_leaves_the_earlier_data_set(sample, monkeypatch, call):
    sample.convert(shards=2)
    before, real = contents(sample.prefix.parent), getattr(os, call)
    for failing in itertools.count():
        calls = itertools.count()

        def full(*arguments, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(errno.ENOSPC, "No space left on device")
            real(*arguments)

        monkeypatch.setattr(os, call, full)
        try:
            rewrite(sample, shards=3)
        except DataError as error:
            assert "No space left on device" in str(error)
            assert contents(sample.prefix.parent) == before
        else:
            break
    assert failing >= 4


@pytest.mark.parametrize(("old_shards", "new_shards"), [(1, 1), (2, 2), (3, 2), (1, 3)])
def test_a_kill_amid_the_renames_mixes_nothing_and_is_undone(
    sample, tmp_path, monkeypatch, old_shards, new_shards
):
    folder, replace = sample.prefix.parent, os.replace
    sample.convert(shards=old_shards)
    old, snapshots = contents(folder), []

    def snapshot_then_replace(source, target):
        # What a kill at this moment would leave on disk.
        snapshots.append(shutil.copytree(folder, tmp_path / f"killed{len(snapshots)}"))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", snapshot_then_replace)
        rewrite(sample, new_shards)
    new = contents(folder)
    assert len(snapshots) == len(old) + len(new)

    for killed in snapshots:
        visible = contents(killed, "train*")
        assert visible.items() <= old.items() or visible.items() < new.items()
        assert not visible or "train.manifest.json" in visible
        with pytest.raises(ConfigError, match="--overwrite"):
            convert(sample.annotations, sample.images, killed / "train")
        assert contents(killed) == old


def test_what_a_killed_run_wrote_is_hidden_and_cleared(sample, tmp_path):
    with open_output(str(sample.prefix), overwrite=False) as output:
        output.write(b"half a record", 0, 1)
        killed = shutil.copytree(sample.prefix.parent, tmp_path / "killed")
    assert [name[0] for name in os.listdir(killed)] == ["."]
    convert(sample.annotations, sample.images, killed / "train")
    sample.convert()
    assert contents(killed) == contents(sample.prefix.parent)


def test_a_second_run_does_not_disturb_the_first(sample):
    with open_output(str(sample.prefix), overwrite=False) as output:
        output.write(b"first record", 0, 1)
        with pytest.raises(ConfigError, match="Another run"):
            sample.convert()
        shard, _ = output.publish(1, "any", {})
    assert shard.read_bytes() == b"first record"


@pytest.mark.parametrize(
    ("prefix", "cause"), [("out/", "is the folder"), ("gs://bucket/train", "local path")]
)
def test_unusable_prefixes(sample, prefix, cause):
    with pytest.raises(ConfigError, match=cause):
        convert(sample.annotations, sample.images, prefix)

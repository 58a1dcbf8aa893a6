"""Whatever is kept in the cache is checked, and never outlives its files."""

import os
import random
import subprocess
import sys
import types

import numpy as np
import pytest
from typer.testing import CliRunner

from tfinput import DataError
from tfinput.cli.main import app
from tfinput.sources import cache, cache_upkeep

BYTES = random.Random(0).randbytes(3 << 19)


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("TFINPUT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "WORTH_KEEPING_SECONDS", 0)


def damages(content):
    """Yields the content with one bit flipped here and there, with a page zeroed, cut short and extended."""
    for at in {0, len(content) - 1, *random.Random(0).choices(range(len(content)), k=4)}:
        yield content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
    yield from (content[:-4096].ljust(len(content), b"\0"), content[:-1], content + b"\0")


def test_any_damage_to_an_entry_builds_it_again():
    builds = []

    def build(folder):
        builds.append((folder / "a.bin").write_bytes(BYTES))
        (folder / "inner").mkdir()
        (folder / "inner/b.json").write_text("[1, 2]")

    def opened():
        folder = cache.entry("kind", 1, "settings", [], build)
        return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}

    whole = opened()
    assert opened() == whole and len(whole) == 3 and len(builds) == 1
    for file, content in whole.items():
        for damaged in damages(content):
            file.write_bytes(damaged)
            assert opened() == whole
        file.unlink()
        assert opened() == whole


def test_any_damage_to_cached_arrays_computes_them_again(tmp_path):
    def opened():
        return cache.cached("purpose", [], lambda: {"a": np.frombuffer(BYTES, np.uint8)})["a"].tobytes()

    opened()
    [file] = (tmp_path / "cache").iterdir()
    for damaged in damages(file.read_bytes()):
        file.write_bytes(damaged)
        assert opened() == BYTES and file.read_bytes() != damaged


def through_arrays(path, file):
    return cache.cached("copy", [path], lambda: {"text": np.array(file.read_text())})["text"].item()


def through_entry(path, file):
    folder = cache.entry("copy", 1, None, [path], lambda draft: (draft / "text").write_text(file.read_text()))
    return (folder / "text").read_text()


@pytest.mark.parametrize("read", [through_arrays, through_entry])
@pytest.mark.parametrize("scheme", ["", "file://"])
@pytest.mark.parametrize("tick_ns", [10**7, 10**9, 2 * 10**9])
def test_a_rewrite_within_a_tick_of_the_clock_is_seen(monkeypatch, tmp_path, read, scheme, tick_ns):
    clock, file = types.SimpleNamespace(now=10**18 + 4 * 10**8 + 1, written=0), tmp_path / "a.txt"

    def stat(path):
        stamp = clock.written // tick_ns * tick_ns
        return types.SimpleNamespace(st_size=1, st_mtime_ns=stamp, st_ctime_ns=stamp)

    def sleep(seconds):
        clock.now += round(seconds * 10**9)

    monkeypatch.setattr(cache, "os", types.SimpleNamespace(stat=stat, path=os.path, environ=os.environ))
    monkeypatch.setattr(
        cache, "time", types.SimpleNamespace(time_ns=lambda: clock.now, sleep=sleep, monotonic=float)
    )
    for text in "abc":
        file.write_text(text)
        clock.written = clock.now
        assert read(f"{scheme}{file}", file) == text


def copied(*files, settings=None, kind="copy"):
    """Returns an entry that holds the files' text."""

    def build(draft):
        (draft / "text").write_text("".join(file.read_text() for file in files))

    return cache.entry(kind, 1, settings, list(map(str, files)), build)


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def end_job():
    cache_upkeep._leave(cache_upkeep.folder(), os.getpid())


@pytest.fixture
def files(tmp_path):
    for name in "abc":
        (tmp_path / name).write_text(name)
    return [tmp_path / name for name in "abc"]


def test_only_new_content_builds_a_new_entry(files):
    file = files[0]
    first, written = copied(file), file.stat()
    file.chmod(0o600)
    assert copied(file) == first
    file.write_text("z")
    os.utime(file, ns=(written.st_atime_ns, written.st_mtime_ns))
    assert (copied(file) / "text").read_text() == "z"


def test_a_file_that_changes_during_the_build_leaves_no_entry(files):
    with pytest.raises(DataError, match="a changed while it was being read"):
        cache.entry("copy", 1, None, [str(files[0])], lambda draft: files[0].write_text("z"))
    assert not cache_upkeep.entries(cache_upkeep.folder())


@pytest.mark.parametrize("change", ["edited", "edited, with other settings", "added", "deleted"])
def test_a_replaced_entry_goes_when_its_last_job_ends(files, change):
    a, b, c = files
    old, unrelated = copied(a, b), [copied(c), copied(a, settings="other")]
    derived = copied(old / "text", kind="derived")
    if change.startswith("edited"):
        b.write_text("z")
    if change == "deleted":
        b.unlink()
    new = copied(*{"added": files, "deleted": [a]}.get(change, [a, b]), settings=change.count(",") or None)
    assert old.exists() and derived.exists()
    end_job()
    assert set(cache_upkeep.entries(cache_upkeep.folder())) - {unrelated[0]} == {new, unrelated[1]}
    assert unrelated[0].exists() == (change != "added")


def test_only_the_newest_entries_of_the_same_files_stay(files):
    def built(size, file=files[0]):
        entry = cache.entry("copy", 1, size, [str(file)], lambda draft: None, most=2)
        os.utime(entry, (size, size))
        return entry

    kept = {built(0, files[1]), *[built(size) for size in range(1, 5)][-2:]}
    end_job()
    assert set(cache_upkeep.entries(cache_upkeep.folder())) == kept


def test_the_command_clears_all_but_what_a_running_job_uses(files):
    kept, cleared = copied(files[0]), copied(files[1])
    end_job()
    (mine := cache_upkeep.folder() / "copy" / "notes.txt").write_text("not the cache's")
    program = (
        "import pathlib, sys; from tfinput.sources import cache_upkeep; "
        "cache_upkeep.take(pathlib.Path(sys.argv[1])); print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", program, kept], stdin=-1, stdout=-1) as job:
        job.stdout.readline()
        listing = run("cache").output
        assert f"{files[0]}  (in use)\n" in listing and f"{files[1]}\n" in listing and cleared.exists()
        run("cache", "--clear")
        assert kept.exists() and not cleared.exists()
        job.kill()
    run("cache", "--clear", kept.name[:8])
    assert not kept.exists() and mine.exists()

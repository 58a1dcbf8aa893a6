"""Whatever is kept in the cache is checked, and never outlives its files."""

import os
import random
import types

import numpy as np
import pytest

from tfinput.sources import cache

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

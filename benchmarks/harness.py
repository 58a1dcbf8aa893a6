"""Times several sides in alternating turns, so that a slow spell of the machine hits them all.

A side is a generator that takes a turn at each `next`, and yields what it cost. `spawn` runs one in a process of its
own. That may be in a peer's environment, so this module needs only the standard library.
"""

import argparse
import contextlib
import importlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

Cost = dict[str, float]
Side = Generator[Cost, None, None]

_IDLE_POLL_SECONDS = 0.03
_COST_MARK = "cost: "
_OFFLINE_ON_THE_CPU = {
    "CUDA_VISIBLE_DEVICES": "",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_OFFLINE": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "NO_GCE_CHECK": "true",
    "YOLO_OFFLINE": "true",
}


def race(sides: Mapping[str, Side], rounds: int, *, warm_up: bool = True) -> dict[str, list[Cost]]:
    """Returns the cost of each side's turns. The turn of `warm_up`, in which a side compiles, is left out."""
    costs: dict[str, list[Cost]] = {name: [] for name in sides}
    with contextlib.ExitStack() as running:
        for side in sides.values():
            running.callback(side.close)
        for number in range(warm_up + rounds):
            # Back and forth, so that a steady drift favours no side.
            for name in reversed(costs) if number % 2 else costs:
                costs[name].append(next(sides[name]))
    return {name: turns[warm_up:] for name, turns in costs.items()}


def spawn(
    job: Callable[..., Iterable[Cost]],
    *arguments: object,
    python: str = sys.executable,
    checkout: Path = ROOT,
) -> Side:
    """Runs `job` in a new process, with empty caches and the tfinput of `checkout`. Paths arrive as strings.

    Its first turn starts at once, so that the sides of a race warm up together.
    """
    scratch = tempfile.TemporaryDirectory()
    log = Path(scratch.name, "log")
    caches = dict.fromkeys(("TMPDIR", "TFINPUT_CACHE", "HF_DATASETS_CACHE", "YOLO_CONFIG_DIR"), scratch.name)
    call = [checkout, sys.modules[job.__module__].__spec__.name, job.__name__, *arguments]
    with log.open("w") as errors:
        worker = subprocess.Popen(
            [python, "-m", "benchmarks.harness", json.dumps(call, default=os.fspath)],
            cwd=ROOT,
            env=os.environ | _OFFLINE_ON_THE_CPU | caches,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        )

    def turns() -> Side:
        with scratch, worker:
            try:
                for line in worker.stdout:
                    if line.startswith(_COST_MARK):
                        yield json.loads(line.removeprefix(_COST_MARK))
                        print(file=worker.stdin, flush=True)
                sys.exit(f"{call} failed:\n{log.read_text()}")
            finally:
                worker.kill()

    return turns()


def once(job: Callable[..., Iterable[Cost]], *arguments: object, **where: str | Path) -> Cost:
    """Returns the cost of a new process's first turn."""
    with contextlib.closing(spawn(job, *arguments, **where)) as side:
        return next(side)


def afresh(job: Callable[..., Iterable[Cost]], *arguments: object, **where: str | Path) -> Side:
    """Starts a new process for every turn. Such a side needs no `warm_up`."""
    while True:
        yield once(job, *arguments, **where)


def _serve(checkout: str, module: str, job: str, *arguments: object) -> None:
    sys.path.insert(0, checkout)
    for cost in getattr(importlib.import_module(module), job)(*arguments):
        print(f"\n{_COST_MARK}{json.dumps(cost)}", flush=True)
        if not sys.stdin.readline():
            return


def stopwatch() -> Callable[[], Cost]:
    """Returns a function that gives the seconds since this call, on the clock and of this process's CPU time."""
    wall, cpu = time.perf_counter(), time.process_time()
    return lambda: {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}


def steady(take: Callable[[], object], calls: int, examples_per_call: int) -> Side:
    """Yields the ms an example of `calls` calls.

    A turn ends once the buffers that it emptied are full again, so it pays for just what it took.
    """
    while True:
        elapsed = stopwatch()
        for _ in range(calls):
            take()
        wait_until_idle()
        cost = elapsed()
        cost["wall"] -= _IDLE_POLL_SECONDS
        per_example = {clock: seconds * 1e3 / (calls * examples_per_call) for clock, seconds in cost.items()}
        yield per_example | {"peak_mib": memory_mib("VmHWM")}


def wait_until_idle() -> None:
    while True:
        before = time.process_time()
        time.sleep(_IDLE_POLL_SECONDS)
        if time.process_time() - before < _IDLE_POLL_SECONDS / 10:
            return


def memory_mib(kind: str = "VmRSS") -> float:
    """Returns this process's resident memory, or with "VmHWM" its peak."""
    return int(re.findall(rf"{kind}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) / 1024


def medians(turns: Sequence[Cost]) -> Cost:
    return {key: statistics.median(each[key] for each in turns) for key in turns[0]}


def ratio(key: str, numerators: Sequence[Cost], denominators: Sequence[Cost]) -> str:
    """Returns the median and the range of the rounds' ratios."""
    values = [above[key] / below[key] for above, below in zip(numerators, denominators, strict=True)]
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def report(title: str, costs: Mapping[str, Sequence[Cost]], *, as_speed: bool = False) -> None:
    """Prints each side's times, and those over the first side's. `as_speed` inverts the ratios."""
    kind = "speed" if as_speed else "time"
    print(f"\n{title}\n{'':42}{'wall':>10}{'CPU':>10}{f'{kind}, by wall':>26}{'by CPU':>26}")
    first = next(iter(costs.values()))
    for name, turns in costs.items():
        pair = (first, turns) if as_speed else (turns, first)
        ratios = "".join(f"{ratio(clock, *pair):>26}" for clock in ("wall", "cpu") if turns is not first)
        print("  {:40}{wall:10.3f}{cpu:10.3f}{}".format(name, ratios, **medians(turns)), flush=True)


def command_line(doc: str, cases: Collection[str], *, rounds: int = 5) -> argparse.ArgumentParser:
    """Returns a parser of the options that all benchmarks share. Their paths come out absolute."""

    def case(name: str) -> str:
        if name not in cases:
            raise argparse.ArgumentTypeError(f"{name} is none of {', '.join(cases)}")
        return name

    parser = argparse.ArgumentParser(description=doc, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("cases", nargs="*", type=case, default=list(cases), metavar="CASE", help=f"any of {', '.join(cases)}")
    data = os.environ.get("TFINPUT_REFERENCE_DATA", "data")
    add("--data", type=absolute, default=data, help="see benchmarks/__init__.py; or $TFINPUT_REFERENCE_DATA")
    add("--work", type=absolute, default=ROOT / "data/benchmarks", help="keeps prepared data between runs")
    add("--rounds", type=int, default=rounds, help="the turns of each side")
    add("--scale", type=float, default=1, help="multiplies the length of a turn, or the size of the data")
    return parser


def absolute(path: str) -> Path:
    return Path(path).absolute()


def scaled(count: int, scale: float) -> int:
    return max(1, round(count * scale))


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))

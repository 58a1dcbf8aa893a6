"""Measures what mixing and `tfinput.batch` cost beside what they build on, in one run.

    python scripts/benchmark_mixing.py DATA

DATA holds text/mrpc_train.tsv, text/lcqmc_dev.tsv, text/ttc4900_eval.csv, text/vocab/ and
coco/records/train.tfrecord. Datasets are drained inside TensorFlow, with no Python between steps, which is
the harshest test of an overhead. Contenders take `--repeats` turns each. The figures for mixing are
means over the turns, and those for batching are medians.
"""

import argparse
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import numpy as np
import tensorflow as tf

import tfinput

Dataset = tf.data.Dataset


def timed(run: Callable[[], Any]) -> np.ndarray:
    """Returns [wall, CPU] seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    run()
    return np.array([time.perf_counter() - wall, time.process_time() - cpu])


def drainer(dataset: Dataset, steps: int) -> Callable[[], Any]:
    """Returns a function that takes the next `steps` elements of an endless dataset."""
    # A filter that passes on an argument runs no function, so the drain costs next to nothing a step.
    marks = Dataset.from_tensor_slices(np.arange(steps) == steps - 1).repeat()
    iterator = iter(
        Dataset.zip((marks, dataset)).filter(lambda last, element: last).with_options(no_lookahead())
    )
    return lambda: next(iterator)


def no_lookahead() -> tf.data.Options:
    options = tf.data.Options()
    options.experimental_optimization.inject_prefetch = False
    return options


def race(runs: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, np.ndarray]:
    """Returns each run's [repeats, 2] wall and CPU seconds, after a turn that warms up."""

    def settled(run: Callable[[], Any]) -> np.ndarray:
        # The buffers that fill after a turn are that turn's work: the next one starts by emptying them.
        wall, cpu = timed(run)
        while (refill := timed(lambda: time.sleep(0.02)))[1] > 0.2 * refill[0]:
            wall, cpu = wall + refill[0], cpu + refill[1]
        return np.array([wall, cpu])

    turns = [{name: settled(run) for name, run in runs.items()} for _ in range(repeats + 1)]
    return {name: np.array([turn[name] for turn in turns[1:]]) for name in runs}


def report(title: str, times: Mapping[str, np.ndarray], unit: str, baseline: str) -> None:
    print(f"\n{title}\n  {'':46}{'wall':>10}{'CPU':>10}{'wall ratio':>12}{'CPU ratio':>11}   ({unit})")
    for name, own in times.items():
        wall, cpu = np.median(own, axis=0)
        wall_ratio, cpu_ratio = np.median(own / times[baseline], axis=0)
        print(f"  {name:46}{wall:10.3f}{cpu:10.3f}{wall_ratio:12.2f}{cpu_ratio:11.2f}")


def task_configs(data: Path) -> dict[str, dict[str, Any]]:
    pairs = {"task": "pairs", "do_lower_case": True, "max_len": 128, "batch_size": 32}
    return {
        "mrpc": {
            **pairs,
            "files": data / "text/mrpc_train.tsv",
            "columns": {"Quality": "label", "#1 String": "text_a", "#2 String": "text_b"},
            "vocab_path": data / "text/vocab/bert-base-uncased.txt",
        },
        "lcqmc": {
            **pairs,
            "files": data / "text/lcqmc_dev.tsv",
            "columns": ["text_a", "text_b", "label"],
            "vocab_path": data / "text/vocab/bert-base-chinese.txt",
        },
        "news": {
            "task": "documents",
            "files": data / "text/ttc4900_eval.csv",
            "inputs": [{"field": "text", "processor": "bow", "locale": "tr", "max_size": 5000}],
            "outputs": [{"field": "labels", "processor": "label"}],
            "batch_size": 32,
        },
        "coco": {"task": "detection", "files": data / "coco/records/train.tfrecord", "batch_size": 2},
    }


def mixture_of(tasks: Mapping[str, Mapping[str, Any]], weights: Mapping[str, float]) -> Any:
    return tfinput.load(
        task="mixture", tasks={name: {**tasks[name], "weight": weights[name]} for name in weights}
    )


def mixing_overhead(mixture: Any, steps: int, repeats: int) -> None:
    """Runs the mixture, and each task alone for exactly the steps that the mixture gives it."""
    heads = tfinput.mix(
        {name: Dataset.from_tensors({"x": [0]}) for name in mixture.tasks},
        [share.share for share in mixture.shares()],
    )
    draws = next(
        iter(heads().map(lambda features, _: features["task_id"][0, 0]).batch(steps * (repeats + 1)))
    )
    counts = np.array(
        [np.bincount(turn, minlength=len(mixture.tasks)) for turn in np.split(draws, repeats + 1)]
    )
    mean_counts = np.maximum(counts.mean(axis=0).round().astype(int), 1)
    alone = {
        name: drainer(task(), count)
        for (name, task), count in zip(mixture.tasks.items(), mean_counts, strict=True)
    }
    times = race({**alone, "mixture": drainer(mixture(), steps)}, repeats)
    weighted = sum(times[name] * (counts[1:, [n]] / mean_counts[n]) for n, name in enumerate(mixture.tasks))
    shares = ", ".join(f"{share.task} {share.share:.0%}" for share in mixture.shares())
    # Tables are parsed a thousand rows at a time, so turns differ by whole chunks, and only a mean is fair.
    totals = {"its tasks alone, weighted": weighted, "mixture": times["mixture"]}
    figures = {name: own.mean(axis=0, keepdims=True) * 1e3 / steps for name, own in totals.items()}
    report(f"Mixing {shares}", figures, "ms a step", "its tasks alone, weighted")


def resuming(mixture: Any) -> None:
    times = {
        f"start_step={step:,}": timed(lambda step=step: next(iter(mixture(start_step=step))))[None]
        for step in (0, 10**6, 10**8)
    }
    report("From the call to the first batch", times, "seconds", "start_step=0")


def batching(repeats: int) -> None:
    def compare(title: str, rows: int, contenders: Mapping[str, Dataset]) -> None:
        times = race({name: drainer(own.repeat(), rows // 32) for name, own in contenders.items()}, repeats)
        report(title, {name: own * 1e6 / rows for name, own in times.items()}, "µs a row", next(iter(times)))

    fixed = Dataset.from_tensor_slices({"x": np.ones([3200, 128], np.float32), "y": np.arange(3200)})
    compare(
        "Batches of 32 rows of 128 floats, constant size",
        128_000,
        {"Dataset.batch": fixed.batch(32), "tfinput.batch": tfinput.batch(fixed, 32)},
    )
    uncounted = fixed.ignore_errors()
    doubled = {"input_columns": "x", "batch_size": 32}
    compare(
        "The same, with functions",
        6_400,
        {
            "Dataset.batch, then map": fixed.batch(32).map(lambda row: {**row, "x": row["x"] * 2}),
            "per_batch_map, traced": tfinput.batch(fixed, per_batch_map=lambda x, _: x * 2, **doubled),
            "per_batch_map, python=True": tfinput.batch(
                fixed, per_batch_map=lambda rows, _: [x * 2 for x in rows], python=True, **doubled
            ),
            "size function, traced": tfinput.batch(fixed, lambda info: 32),
            "size function, epochs of unknown length": tfinput.batch(
                uncounted, lambda info: 32, num_epochs=9
            ),
            "size function, python=True": tfinput.batch(fixed, lambda info: 32, python=True),
        },
    )
    uneven = Dataset.range(3200).map(lambda n: {"x": tf.ones([64 + n // 32 % 64]), "y": n})
    compare(
        "Rows made by a map, whose shape is not known before they run",
        12_800,
        {
            "Dataset.batch": uneven.batch(32),
            "tfinput.batch": tfinput.batch(uneven, 32),
            "Dataset.padded_batch": uneven.padded_batch(32),
            "tfinput.batch, pad=True": tfinput.batch(uneven, 32, pad=True),
        },
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("--only", choices=["text", "images", "batch"])
    args = parser.parse_args()
    print(f"TensorFlow {tf.__version__}, {os.cpu_count()} cores")
    tasks = task_configs(args.data)
    if args.only in (None, "text"):
        mixing_overhead(mixture_of(tasks, {"mrpc": 1, "lcqmc": 1}), 2048, args.repeats)
    if args.only in (None, "images"):
        mixture = mixture_of(tasks, {"coco": 1, "mrpc": 2, "news": 1})
        mixing_overhead(mixture, 128, args.repeats)
        resuming(mixture)
    if args.only in (None, "batch"):
        batching(args.repeats)


if __name__ == "__main__":
    main()

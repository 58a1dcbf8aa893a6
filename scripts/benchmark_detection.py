"""Times tfinput's detection pipeline against Model Garden's parsers, in one run on the same records.

    python scripts/benchmark_detection.py --data DATA --garden-python PYTHON [CASE ...]

DATA holds coco/annotations/instances_train2017.json, coco/train2017/ and coco/records/train.tfrecord. PYTHON is
the interpreter of an environment with tf-models-official 2.20. Each side has a process of its own. They take
short turns, so that a slow spell of the machine hits both, and each figure is the median of the rounds. It exits
with 1 if a target is missed.
"""

import argparse
import contextlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

BATCH_SIZE = 4
PEAK_LIMIT_MIB = 2048
# Whole passes over the 50 images.
BATCHES_A_TURN = {"garden": 25, "ours": 100}
RECIPES = {
    "mask_rcnn": {"use_instance_mask": True},
    "jitter": {"use_instance_mask": True, "image_size": (1024, 1024), "scale_range": (0.1, 2.0)},
    "retinanet": {
        "image_size": (640, 640),
        "anchor_targets": "single_stage",
        "min_level": 3,
        "max_level": 7,
        "num_scales": 3,
        "anchor_scale": 4,
        "rpn_positive_overlap": 0.5,
        "rpn_negative_overlap": 0.4,
    },
}
QUIET = {"noise_probability": 0}


class Case(NamedTuple):
    recipe: str
    keys: dict[str, Any]
    speedup: float
    png_only: bool = False
    megabytes: float | None = None


CASES = {
    "noise-off": Case("mask_rcnn", QUIET, 6),
    "default-noise": Case("mask_rcnn", {}, 5),
    "png-masks": Case("mask_rcnn", {}, 5, png_only=True),
    "device": Case("mask_rcnn", {"finish_on": "device"}, 25, megabytes=3),
    "jitter": Case("jitter", QUIET, 5),
    "retinanet": Case("retinanet", QUIET, 3),
}


def our_dataset(files: str, name: str) -> Any:
    import tfinput

    case = CASES[name]
    return tfinput.load(
        task="detection", files=files, batch_size=BATCH_SIZE, **RECIPES[case.recipe], **case.keys
    )()


def garden_dataset(files: str, recipe: str) -> Any:
    import tensorflow as tf
    from official.vision.dataloaders import maskrcnn_input, retinanet_input, tf_example_decoder

    shared = {"aspect_ratios": [0.5, 1.0, 2.0], "aug_rand_hflip": True, "dtype": "float32"}
    if recipe == "retinanet":
        parser = retinanet_input.Parser(
            [640, 640], 3, 7, 3, anchor_size=4.0, match_threshold=0.5, unmatched_threshold=0.4, **shared
        )
    else:
        size, (low, high) = (
            RECIPES[recipe].get("image_size", (832, 1344)),
            RECIPES[recipe].get("scale_range", (1.0, 1.0)),
        )
        parser = maskrcnn_input.Parser(
            list(size),
            2,
            6,
            1,
            anchor_size=8.0,
            include_mask=True,
            aug_scale_min=low,
            aug_scale_max=high,
            **shared,
        )
    decoder, parse = (
        tf_example_decoder.TfExampleDecoder(include_mask=recipe != "retinanet"),
        parser.parse_fn(True),
    )
    records = tf.data.TFRecordDataset(tf.io.gfile.glob(files)).repeat()
    parsed = records.map(lambda record: parse(decoder.decode(record)), num_parallel_calls=tf.data.AUTOTUNE)
    return parsed.batch(BATCH_SIZE, drop_remainder=True).prefetch(2)


def time_turn(iterator: Iterator[Any], batches: int) -> dict[str, float]:
    import tensorflow as tf

    # Enough to drain what was buffered since the last turn.
    for _ in range(10):
        size = sum(
            tf.size(t).numpy() * t.dtype.size for t in tf.nest.flatten(next(iterator)) if t.dtype != tf.string
        )
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in range(batches):
        next(iterator)
    examples = batches * BATCH_SIZE
    return {
        "rate": examples / (time.perf_counter() - wall),
        "cpu_ms": (time.process_time() - cpu) * 1e3 / examples,
        "megabytes": float(size) / BATCH_SIZE / 1e6,
        "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def work(side: str, files: str, name: str) -> None:
    take_turns(iter((our_dataset if side == "ours" else garden_dataset)(files, name)), BATCHES_A_TURN[side])


def take_turns(iterator: Iterator[Any], batches: int, **facts: float) -> None:
    """Takes a turn for each line of input, and reports it once the buffers are full and the cores are free."""
    for _ in sys.stdin:
        cost, before = time_turn(iterator, batches) | facts, 0.0
        while time.process_time() - before > 0.01:
            before = time.process_time()
            time.sleep(0.1)
        print(json.dumps(cost), flush=True)


@contextlib.contextmanager
def contender(command: list[str], **variables: str) -> Iterator[Callable[[], dict[str, float]]]:
    """Starts a worker, and gives the function that has it take a turn."""
    environment = {**os.environ, "NO_GCE_CHECK": "true", "CUDA_VISIBLE_DEVICES": "", **variables}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True, env=environment
        ) as worker,
    ):

        def turn() -> dict[str, float]:
            print(file=worker.stdin, flush=True)
            for answer in worker.stdout:
                if answer.startswith("{"):
                    return json.loads(answer)
            log.seek(0)
            sys.exit(log.read())

        turn()  # Imports, compiles and lets autotuning settle.
        yield turn


def medians(rounds: list[dict[str, float]]) -> dict[str, float]:
    return {key: statistics.median(each[key] for each in rounds) for key in rounds[0]}


def line(name: str, cost: dict[str, float]) -> str:
    return "{:26} {rate:7.1f} /s {cpu_ms:7.1f} CPU ms {megabytes:6.2f} MB {peak_mib:6.0f} MiB peak".format(
        name, **cost
    )


def report(name: str, rounds: list[dict[str, float]], garden: list[dict[str, float]]) -> bool:
    case, ours, pairs = CASES[name], medians(rounds), list(zip(rounds, garden, strict=True))
    cpu_ratios = [theirs["cpu_ms"] / own["cpu_ms"] for own, theirs in pairs]
    by_rate = statistics.median(own["rate"] / theirs["rate"] for own, theirs in pairs)
    by_cpu = statistics.median(cpu_ratios)
    met = (
        (by_cpu if case.megabytes else min(by_rate, by_cpu)) >= case.speedup
        and ours["megabytes"] <= (case.megabytes or ours["megabytes"])
        and rounds[-1]["peak_mib"] < PEAK_LIMIT_MIB
    )
    ratios = f"{by_rate:5.1f}x rate {by_cpu:5.1f}x CPU ({min(cpu_ratios):.1f} to {max(cpu_ratios):.1f})"
    print(f"{line('  ' + name, ours)} {ratios}{'' if met else '  MISSED'}", flush=True)
    return met


def race(recipe: str, records: dict[str, str], garden_python: str, garden_records: str, count: int) -> bool:
    """Times the cases of one recipe, each on its `records`, and returns whether all met their targets."""
    with contextlib.ExitStack() as workers:
        turns = [
            workers.enter_context(
                contender([garden_python, __file__, "--worker", "garden", garden_records, recipe])
            )
        ]
        for name, files in records.items():
            turns.append(
                workers.enter_context(contender([sys.executable, __file__, "--worker", "ours", files, name]))
            )
        garden, *ours = map(list, zip(*([turn() for turn in turns] for _ in range(count)), strict=True))
    print(line(f"Model Garden {recipe}", medians(garden)))
    met = [report(name, rounds, garden) for name, rounds in zip(records, ours, strict=True)]
    return all(met)


def report_padding(files: str) -> None:
    import tfinput

    for grouped in (False, True):
        input_fn = tfinput.load(
            task="detection", files=files, batch_size=1, group_by_orientation=grouped, finish_on="device"
        )
        filled = [
            float(features["image_info"][0, 0] * features["image_info"][0, 1])
            for features in input_fn("predict")
        ]
        print(f"padding, grouped {grouped}: {1 - statistics.mean(filled) / (832 * 1344):.1%} of the pixels")


def main() -> None:
    # argparse, since this file also runs in Model Garden's environment.
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--garden-python", required=True)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if unknown := set(args.cases) - CASES.keys():
        parser.error(f"unknown case: {', '.join(unknown)}")
    from tfinput.ingest.convert import convert

    coco, met = args.data / "coco", []
    with tempfile.TemporaryDirectory() as folder:
        convert(coco / "annotations/instances_train2017.json", coco / "train2017", Path(folder, "train"))
        converted, png_only = f"{folder}/train-*", str(coco / "records/train.tfrecord")
        for recipe in RECIPES:
            records = {
                name: png_only if CASES[name].png_only else converted
                for name in args.cases or CASES
                if CASES[name].recipe == recipe
            }
            if records:
                met.append(race(recipe, records, args.garden_python, png_only, args.rounds))
        report_padding(converted)
    sys.exit(not all(met))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--worker"]:
        work(*sys.argv[2:])
    else:
        main()

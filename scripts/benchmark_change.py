"""Times this tree against another checkout of tfinput, or against itself under `enable_op_determinism`.

    python scripts/benchmark_change.py --data DATA --checkout FOLDER [CASE ...]
    python scripts/benchmark_change.py --data DATA --determinism [CASE ...]

DATA is as for benchmark_detection.py, whose cases and turns these are, and also holds text/. Each side converts
the COCO images itself. It exits with 1 if the two sides' first finished batches differ.
"""

import argparse
import contextlib
import hashlib
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmark_detection import BATCH_SIZE, CASES, RECIPES, contender, medians, take_turns

HERE = Path(__file__).parents[1]
# The batches of a turn, which is about two seconds.
BATCHES = {**dict.fromkeys(CASES, 50), "pairs": 2000, "bare-records": 2000}


def config(name: str, data: Path, converted: str) -> dict[str, Any]:
    if name == "pairs":
        columns = {"Quality": "label", "#1 String": "text_a", "#2 String": "text_b"}
        vocabulary = {"vocab_path": data / "text/vocab/bert-base-uncased.txt", "do_lower_case": True}
        return {
            "task": "pairs",
            "files": data / "text/mrpc_train.tsv",
            "columns": columns,
            "max_len": 128,
            **vocabulary,
        }
    if name == "bare-records":
        return {"task": lambda record, mode, seed: ({"seed": seed}, {}), "files": converted}
    case = CASES[name]
    files = data / "coco/records/train.tfrecord" if case.png_only else converted
    return {"task": "detection", "files": files, **RECIPES[case.recipe], **case.keys}


def work(name: str, data: str, converted: str, deterministic: str) -> None:
    import tensorflow as tf

    import tfinput

    if deterministic:
        tf.config.experimental.enable_op_determinism()
    input_fn = tfinput.load(config(name, Path(data), converted), batch_size=BATCH_SIZE)
    iterator, digest = iter(input_fn()), hashlib.sha256()
    # One pass over the 50 images. A compact batch's keys are free to change, so it is finished first.
    for _ in range(13):
        for tensor in tf.nest.flatten(input_fn.finish(*next(iterator))):
            digest.update(tensor.numpy().tobytes())
    take_turns(iterator, BATCHES[name], digest=int(digest.hexdigest()[:12], 16))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=f"any of {', '.join(BATCHES)}; all by default"
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    peer = parser.add_mutually_exclusive_group(required=True)
    peer.add_argument("--checkout", type=Path)
    peer.add_argument("--determinism", action="store_true")
    args = parser.parse_args()
    if unknown := set(args.cases) - BATCHES.keys():
        parser.error(f"unknown case: {', '.join(unknown)}")

    coco, same = args.data.resolve() / "coco", True
    sides = [(args.checkout or HERE, ""), (HERE, "on" if args.determinism else "")]
    with tempfile.TemporaryDirectory() as folder:
        flags = [
            "--annotations",
            coco / "annotations/instances_train2017.json",
            "--images",
            coco / "train2017",
        ]
        for number, (tree, _) in enumerate(sides):
            command = [sys.executable, "-m", "tfinput", "convert", *flags, "--output", f"{folder}/{number}"]
            subprocess.run(command, cwd=tree, check=True, capture_output=True)
        for name in args.cases or BATCHES:
            with contextlib.ExitStack() as workers:
                turns = [
                    workers.enter_context(
                        contender(
                            [
                                sys.executable,
                                __file__,
                                "--worker",
                                name,
                                str(args.data),
                                f"{folder}/{number}",
                                flag,
                            ],
                            PYTHONPATH=os.fspath(tree),
                        )
                    )
                    for number, (tree, flag) in enumerate(sides)
                ]
                rounds = [[turn() for turn in turns] for _ in range(args.rounds)]
            before, after = (medians(list(side)) for side in zip(*rounds, strict=True))
            by_cpu = sorted(theirs["cpu_ms"] / ours["cpu_ms"] for theirs, ours in rounds)
            by_rate = statistics.median(ours["rate"] / theirs["rate"] for theirs, ours in rounds)
            same &= before["digest"] == after["digest"]
            print(
                f"{name:14} {before['cpu_ms']:6.2f} -> {after['cpu_ms']:6.2f} CPU ms; speed {by_rate:.2f}x, by CPU "
                f"{statistics.median(by_cpu):.2f}x ({by_cpu[0]:.2f} to {by_cpu[-1]:.2f}); "
                f"{'the same' if before['digest'] == after['digest'] else 'OTHER'} batches",
                flush=True,
            )
    sys.exit(not same)


if __name__ == "__main__":
    work(*sys.argv[2:]) if sys.argv[1:2] == ["--worker"] else main()

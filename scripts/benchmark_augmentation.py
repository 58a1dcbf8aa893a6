"""Times tfinput's recipes against Ultralytics' loader, and against each other, in one run on the same images.

    python scripts/benchmark_augmentation.py --data DATA --ultralytics-python PYTHON [RACE ...]

DATA holds coco/annotations/instances_train2017.json and coco/train2017/. PYTHON is the interpreter of an
environment with ultralytics, which only the race `yolo` needs. The race `hook` needs albumentations here. Each side
has a process of its own. They take short turns, so that a slow spell of the machine hits all, and each figure is the
median of the rounds. It exits with 1 if a target is missed.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

CONFIGS = Path(__file__).resolve().parent.parent / "configs"
EXAMPLES_A_TURN = 192
ULTRALYTICS_BATCH = 16
PLAIN = {"mosaic_probability": 0, "translation": 0, "hue": 0, "saturation": 0, "brightness": 0}


class Case(NamedTuple):
    """`most` is the target: the most CPU time, as a multiple of that of its race's first case."""

    config: str | None
    keys: dict[str, Any] | None = None
    most: float | None = None


RACES = {
    "yolo": {
        "ultralytics": Case(None),
        "yolo": Case("yolo", most=1),
        "yolo, host part": Case("yolo", {"finish_on": "device"}, most=1 / 2.2),
    },
    "copy-paste": {
        "large-scale jitter": Case("mask_rcnn_jitter"),
        "copy-paste": Case("mask_rcnn_copy_paste", most=2),
    },
    "yolox": {"yolox": Case("yolox"), "yolox, host part": Case("yolox", {"finish_on": "device"})},
    "hook": {
        "no transform": Case("yolo", PLAIN),
        "identity": Case("yolo", PLAIN),
        "albumentations": Case("yolo", PLAIN),
    },
}
CASES = {name: case for cases in RACES.values() for name, case in cases.items()}


def documented_transform() -> Callable[..., Any]:
    """Returns the Albumentations pipeline of docs/augmentation.md."""
    page = (CONFIGS.parent / "docs/augmentation.md").read_text(encoding="utf-8")
    [block] = [
        part.split("```")[0] for part in page.split("```python\n")[1:] if "import albumentations" in part
    ]
    names: dict[str, Any] = {}
    exec("import tensorflow as tf\n" + block[: block.index("input_fn =")], names)
    return names["with_albumentations"]


def our_batches(folder: Path, name: str) -> Iterator[int]:
    """Yields the size of each batch that has been made."""
    import tfinput

    case = CASES[name]
    keys = {"files": str(folder / "train"), **(case.keys or {})}
    if name == "identity":
        keys["transform"] = lambda sample, seed: sample
    if name == "albumentations":
        keys["transform"] = documented_transform()
    for features, _ in tfinput.load(CONFIGS / f"{case.config}.yaml", **keys)():
        yield features["source_ids"].shape[0]


def ultralytics_batches(folder: Path) -> Iterator[int]:
    """Does the work of one of its loader's workers: the default recipe at 640, with no cache of images."""
    import random

    from ultralytics.cfg import get_cfg
    from ultralytics.data import YOLODataset

    data = {"names": {label: str(label) for label in range(91)}, "channels": 3}
    dataset = YOLODataset(
        img_path=str(folder / "images"), data=data, imgsz=640, batch_size=ULTRALYTICS_BATCH, hyp=get_cfg()
    )
    # It keeps the last max_buffer_length images decoded. With so few in all, that would be nearly every one, where
    # a real data set has each decoded again when its turn comes. The copies in `images` make it a larger set.
    assert len(dataset) > 10 * dataset.max_buffer_length
    while True:
        order = random.sample(range(len(dataset)), len(dataset))
        for first in range(0, len(order) - ULTRALYTICS_BATCH + 1, ULTRALYTICS_BATCH):
            batch = dataset.collate_fn([dataset[index] for index in order[first : first + ULTRALYTICS_BATCH]])
            yield len(batch["img"])


def write_yolo_folder(coco: Path, folder: Path, copies: int = 40) -> None:
    document = json.loads((coco / "annotations/instances_train2017.json").read_text(encoding="utf-8"))
    for part in ("images", "labels"):
        (folder / part).mkdir()
    for image in document["images"]:
        width, height, lines = image["width"], image["height"], []
        for each in document["annotations"]:
            if each["image_id"] == image["id"] and not each["iscrowd"]:
                x, y, w, h = each["bbox"]
                box = (x + w / 2) / width, (y + h / 2) / height, w / width, h / height
                lines.append(" ".join(map(str, [each["category_id"], *box])))
        first = shutil.copy(coco / "train2017" / image["file_name"], folder)
        for copy in range(copies):
            os.link(first, folder / f"images/{image['id']}_{copy}.jpg")
            (folder / f"labels/{image['id']}_{copy}.txt").write_text("\n".join(lines), encoding="utf-8")


def settled_cpu_time() -> float:
    """Returns the process's CPU time, once its buffers are full."""
    before = -1.0
    while time.process_time() - before > 0.005:
        before = time.process_time()
        time.sleep(0.1)
    return time.process_time()


def work(folder: Path, name: str) -> None:
    """Takes a turn for each line of input. Buffers are full before and after, so it pays for just what it takes."""
    batches = our_batches(folder, name) if CASES[name].config else ultralytics_batches(folder)
    for _ in sys.stdin:
        start, examples = settled_cpu_time(), 0
        while examples < EXAMPLES_A_TURN:
            examples += next(batches)
        print(json.dumps({"cpu_ms": (settled_cpu_time() - start) * 1e3 / examples}), flush=True)


@contextlib.contextmanager
def contender(python: str, folder: str, name: str) -> Iterator[Callable[[], float]]:
    """Starts a worker, and gives the function that has it take a turn and returns its CPU ms an example."""
    offline = {"NO_GCE_CHECK": "true", "YOLO_OFFLINE": "true", "NO_ALBUMENTATIONS_UPDATE": "1"}
    environment = {**os.environ, **offline, "YOLO_CONFIG_DIR": folder, "CUDA_VISIBLE_DEVICES": ""}
    command = [python, __file__, "--worker", folder, name]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True, env=environment
        ) as worker,
    ):

        def turn() -> float:
            print(file=worker.stdin, flush=True)
            for answer in worker.stdout:
                if answer.startswith("{"):
                    return json.loads(answer)["cpu_ms"]
            log.seek(0)
            sys.exit(log.read())

        turn()  # Imports, compiles and fills the buffers.
        yield turn


def race(cases: dict[str, Case], folder: str, ultralytics_python: str, count: int) -> bool:
    """Prints each case's figures, and returns whether all met their targets."""
    with contextlib.ExitStack() as workers:
        turns = {
            name: workers.enter_context(
                contender(sys.executable if case.config else ultralytics_python, folder, name)
            )
            for name, case in cases.items()
        }
        rounds = [{name: turn() for name, turn in turns.items()} for _ in range(count)]
    first, missed = next(iter(cases)), []
    for name, case in cases.items():
        ratios = [each[name] / each[first] for each in rounds]
        cost, ratio = statistics.median(each[name] for each in rounds), statistics.median(ratios)
        missed.append(case.most is not None and ratio > case.most)
        against = (
            "" if name == first else f" {ratio:5.2f} of {first} ({min(ratios):.2f} to {max(ratios):.2f})"
        )
        print(f"{name:20} {cost:6.1f} CPU ms{against}{'  MISSED' if missed[-1] else ''}", flush=True)
    return not any(missed)


def main() -> None:
    # argparse, since this file also runs in Ultralytics' environment.
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("races", nargs="*", metavar="RACE", help=f"any of {', '.join(RACES)}; all by default")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--ultralytics-python")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    names = args.races or list(RACES)
    if unknown := set(names) - RACES.keys():
        parser.error(f"unknown race: {', '.join(unknown)}")
    if "yolo" in names and not args.ultralytics_python:
        parser.error("the race yolo needs --ultralytics-python")
    from tfinput.ingest.convert import convert

    coco = args.data / "coco"
    with tempfile.TemporaryDirectory() as folder:
        convert(coco / "annotations/instances_train2017.json", coco / "train2017", Path(folder, "train"))
        write_yolo_folder(coco, Path(folder))
        met = [race(RACES[name], folder, args.ultralytics_python, args.rounds) for name in names]
    sys.exit(not all(met))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--worker"]:
        work(Path(sys.argv[2]), sys.argv[3])
    else:
        main()

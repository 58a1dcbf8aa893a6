"""Times the converter against Model Garden's, and `tfinput check` against pycocotools' loading.

    python scripts/benchmark_convert.py convert --data DATA --garden-python PYTHON
    python scripts/benchmark_convert.py scale --data DATA
    python scripts/benchmark_convert.py label-files --data DATA

DATA holds coco/annotations/instances_train2017.json and coco/train2017/, a sample of COCO that is repeated up
to the size asked for. Each program runs in a fresh process on the same cores, and its start-up counts. Each
command exits with 1 if a target is missed. Linux only.
"""

import ctypes
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TextIO

import typer

TRAIN2017_IMAGES, TRAIN2017_OBJECTS = 118_000, 860_000
CHECK_SECONDS = 60
# Ten times the input may cost this many times more and still count as linear.
LINEAR_GROWTH = 12
PR_SET_CHILD_SUBREAPER = 36

Data = Annotated[Path, typer.Option(envvar="TFINPUT_REFERENCE_DATA", help="The folder that holds coco/.")]
app = typer.Typer(help=__doc__, add_completion=False, rich_markup_mode=None)


class Cost(NamedTuple):
    """Seconds, and the MiB of the largest process. `cpu` covers all processes."""

    wall: float
    cpu: float
    peak: float

    def __str__(self) -> str:
        return f"{self.wall:7.1f} s wall {self.cpu:7.1f} s CPU {self.peak:7,.0f} MiB"


def measure(*command: object) -> Cost:
    # Adopt orphans, so that the time of workers that nobody waits for is counted too.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        wall, usages = time.perf_counter() - start, [usage]
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{process.args} failed:\n{log.read()}")
    while True:
        try:
            usages.append(os.wait4(-1, 0)[2])
        except ChildProcessError:
            cpu = sum(usage.ru_utime + usage.ru_stime for usage in usages)
            return Cost(wall, cpu, max(usage.ru_maxrss for usage in usages) / 1024)


def enlarge(data: Path, path: Path, images: int, objects: int | None = None) -> list[str]:
    """Writes the sample's images and objects over and over under new ids, and returns each image's source."""
    sample = json.loads((data / "coco/annotations/instances_train2017.json").read_bytes())
    size = len(sample["images"])
    places = {entry["id"]: index for index, entry in enumerate(sample["images"])}
    sources = [sample["images"][id_ % size] for id_ in range(images)]
    annotations = (
        annotation | {"image_id": first + places[annotation["image_id"]]}
        for first in range(0, images, size)
        for annotation in sample["annotations"]
        if first + places[annotation["image_id"]] < images
    )
    # Streamed, since a child's peak memory starts from its parent's.
    with path.open("w") as file:
        file.write(f'{{"categories": {json.dumps(sample["categories"])}')
        write_list(file, "images", (entry | {"file_name": f"{id_}.jpg"} for id_, entry in enumerate(sources)))
        write_list(file, "annotations", itertools.islice(annotations, objects))
        file.write("}")
    return [entry["file_name"] for entry in sources]


def write_list(file: TextIO, name: str, entries: Iterable[dict[str, Any]]) -> None:
    file.write(f', "{name}": [')
    for id_, entry in enumerate(entries):
        file.write("," * (id_ > 0) + json.dumps(entry | {"id": id_}))
    file.write("]")


def linear_targets(tenth: Cost, whole: Cost) -> dict[str, bool]:
    return {
        f"linear time ({whole.cpu / tenth.cpu:.1f}x)": whole.cpu < LINEAR_GROWTH * tenth.cpu,
        f"linear memory ({whole.peak / tenth.peak:.1f}x)": whole.peak < LINEAR_GROWTH * tenth.peak,
    }


def conclude(targets: dict[str, bool]) -> None:
    for target, is_met in targets.items():
        print(f"{'met' if is_met else 'MISSED'}: {target}")
    raise typer.Exit(0 if all(targets.values()) else 1)


@app.command()
def convert(
    data: Data,
    garden_python: Annotated[
        Path, typer.Option(envvar="TFINPUT_GARDEN_PYTHON", help="A Python that has tf-models-official.")
    ],
    images: int = 2000,
) -> None:
    """Convert images with masks, by both converters."""
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as scratch:
        folder, annotations = Path(scratch), Path(scratch, "instances.json")
        for id_, source in enumerate(enlarge(data, annotations, images)):
            (folder / f"{id_}.jpg").symlink_to((data / "coco/train2017" / source).resolve())
        ours = measure(
            *(sys.executable, "-m", "tfinput", "convert", "--shards=4", f"--output={folder}/ours"),
            *(f"--annotations={annotations}", f"--images={folder}"),
        )
        garden = measure(
            *(garden_python, "-m", "official.vision.data.create_coco_tf_record", "--include_masks"),
            *("--num_shards=4", f"--num_processes={cores}", f"--output_file_prefix={folder}/garden"),
            *(f"--object_annotations_file={annotations}", f"--image_dir={folder}"),
        )
        start_up = measure(garden_python, "-c", "import official.vision.data.create_coco_tf_record")

    working = Cost(garden.wall - start_up.wall, garden.cpu - start_up.cpu, garden.peak)
    print(f"{images:,} images with masks, {cores} cores")
    for name, cost in {"tfinput": ours, "Model Garden": garden, "  less its imports": working}.items():
        print(f"{name:20}{cost} {images / cost.wall:7.0f} images/s")
    conclude(
        {
            "no slower, even without Model Garden's imports": ours.wall <= working.wall
            and ours.cpu <= working.cpu
        }
    )


@app.command()
def scale(data: Data) -> None:
    """Check an annotation file the size of COCO train2017, and a tenth of it."""
    costs = []
    for share in (10, 1):
        images, objects = TRAIN2017_IMAGES // share, TRAIN2017_OBJECTS // share
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "instances.json")
            enlarge(data, path, images, objects)
            print(f"{images:,} images, {objects:,} objects, {path.stat().st_size / 1e6:.0f} MB")
            ours = measure(sys.executable, "-m", "tfinput", "check", f"--annotations={path}")
            theirs = measure(sys.executable, "-c", f"from pycocotools.coco import COCO; COCO({str(path)!r})")
        print(f"  {'tfinput check':18}{ours}\n  {'pycocotools':18}{theirs}")
        costs.append(ours)
    tenth, whole = costs
    conclude(
        {
            f"under {CHECK_SECONDS} s": whole.wall < CHECK_SECONDS,
            "less memory than pycocotools": whole.peak < theirs.peak,
            **linear_targets(tenth, whole),
        }
    )


def write_label_files(data: Path, folder: Path, format_: str, count: int) -> int:
    """Writes the sample's boxes over and over, a file for each image, and returns how many there are."""
    sample = json.loads((data / "coco/annotations/instances_train2017.json").read_bytes())
    numbers = {category["id"]: number for number, category in enumerate(sample["categories"])}
    names = [category["name"] for category in sample["categories"]]
    texts, objects = [], []
    for entry in sample["images"]:
        width, height = entry["width"], entry["height"]
        own = [
            (numbers[each["category_id"]], *each["bbox"])
            for each in sample["annotations"]
            if each["image_id"] == entry["id"]
        ]
        if format_ == "yolo":
            text = "".join(
                f"{number} {(x + w / 2) / width:.6f} {(y + h / 2) / height:.6f} {w / width:.6f} {h / height:.6f}\n"
                for number, x, y, w, h in own
            )
        else:
            elements = "".join(
                f"<object><name>{names[number]}</name><pose>Unspecified</pose><truncated>0</truncated>"
                f"<difficult>0</difficult><bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w:.2f}</xmax>"
                f"<ymax>{y + h:.2f}</ymax></bndbox></object>\n"
                for number, x, y, w, h in own
            )
            text = f"<annotation><size><width>{width}</width><height>{height}</height></size>\n{elements}</annotation>"
        texts.append(text)
        objects.append(len(own))
    (folder / "classes.txt").write_text("\n".join(names))
    for number in range(count):
        (folder / f"{number}.{'txt' if format_ == 'yolo' else 'xml'}").write_text(texts[number % len(texts)])
    return sum(objects[number % len(texts)] for number in range(count))


@app.command()
def label_files(
    data: Data, formats: Annotated[list[str] | None, typer.Argument()] = None, files: int = 100_000
) -> None:
    """Check many YOLO and VOC label files without their images, and a tenth of them."""
    targets = {}
    for format_ in formats or ("yolo", "voc"):
        costs = []
        for count in (files // 10, files):
            with tempfile.TemporaryDirectory() as scratch:
                objects = write_label_files(data, Path(scratch), format_, count)
                costs.append(measure(sys.executable, "-m", "tfinput", "check", f"--annotations={scratch}"))
            print(f"{format_:5}{count:8,} files {objects:8,} objects {costs[-1]}")
        targets |= {f"{format_}: {target}": is_met for target, is_met in linear_targets(*costs).items()}
    conclude(targets)


if __name__ == "__main__":
    app()

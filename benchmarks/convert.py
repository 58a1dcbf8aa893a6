"""Times the converter against Model Garden's, and `tfinput check` against pycocotools' loading.

`convert` takes 1,000 images with masks. `coco` checks a file the size of train2017's, and `yolo` and `voc` check
100,000 label files; each also checks a tenth of that. The data is the COCO sample, over and over. A program's start-up
counts, and so does the CPU time of all its processes. Memory is the largest process's.

`start` times a program up to its training dataset, from 100,000 YOLO label files with tiny images and from a tenth of
that: the first start, a later one, and one from converted records.

`png` shows what the converter's own encoder of masks saves over Pillow's.
"""

import contextlib
import ctypes
import functools
import io
import itertools
import json
import os
import resource
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

from benchmarks.harness import Side, afresh, command_line, medians, race, report, scaled, steady, stopwatch
from benchmarks.inputs import Inputs, objects_of, yolo_line

TRAIN2017_IMAGES, TRAIN2017_OBJECTS = 118_000, 860_000
PR_SET_CHILD_SUBREAPER = 36
TFINPUT = sys.executable, "-m", "tfinput"


def run(*command: str) -> Side:
    """Runs a command, in which OUTPUT stands for a new path."""
    # Adopts orphans, so that the time of workers that nobody waits for is counted too.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    output, elapsed = f"{tempfile.mkdtemp()}/records", stopwatch()
    subprocess.run([word.replace("=OUTPUT", f"={output}") for word in command], check=True, stdout=sys.stderr)
    wall = elapsed()["wall"]
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    yield {"wall": wall, "cpu": usage.ru_utime + usage.ru_stime, "peak_mib": usage.ru_maxrss / 1024}


def compare(title: str, commands: dict[str, list], rounds: int) -> None:
    print(title)
    sides = {name: afresh(run, *command) for name, command in commands.items()}
    for name, turns in race(sides, rounds, warm_up=False).items():
        line = "  {:24}{wall:7.1f} s wall {cpu:7.1f} s CPU {peak_mib:7,.0f} MiB"
        print(line.format(name, **medians(turns)), flush=True)


def write_coco(inputs: Inputs, images: int, objects: int | None, folder: Path) -> None:
    """Writes instances.json. With no limit on its `objects`, it also links its images."""
    sample = inputs.sample()
    sources = list(itertools.islice(itertools.cycle(sample["images"]), images))
    own = {image["id"]: objects_of(sample, image) for image in sample["images"]}
    repeated = (each | {"image_id": id_} for id_, image in enumerate(sources) for each in own[image["id"]])
    document = {
        "categories": sample["categories"],
        "images": [image | {"id": id_, "file_name": f"{id_}.jpg"} for id_, image in enumerate(sources)],
        "annotations": [each | {"id": id_} for id_, each in enumerate(itertools.islice(repeated, objects))],
    }
    (folder / "instances.json").write_text(json.dumps(document))
    for id_, image in enumerate(sources if objects is None else ()):
        (folder / f"{id_}.jpg").symlink_to(inputs.data / "coco/train2017" / image["file_name"])


def write_label_files(inputs: Inputs, format_: str, count: int, folder: Path) -> None:
    sample = inputs.sample()
    numbers = {category["id"]: number for number, category in enumerate(sample["categories"])}
    names = [category["name"] for category in sample["categories"]]

    def text(image: dict) -> str:
        objects = [(numbers[each["category_id"]], each["bbox"]) for each in objects_of(sample, image)]
        if format_ == "yolo":
            return "".join(yolo_line(number, box, image) for number, box in objects)
        elements = "".join(
            f"<object><name>{names[number]}</name><pose>Unspecified</pose><truncated>0</truncated>"
            f"<difficult>0</difficult><bndbox><xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w:.2f}</xmax>"
            f"<ymax>{y + h:.2f}</ymax></bndbox></object>\n"
            for number, (x, y, w, h) in objects
        )
        size = "<size><width>{width}</width><height>{height}</height></size>".format(**image)
        return f"<annotation>{size}\n{elements}</annotation>"

    (folder / "classes.txt").write_text("\n".join(names))
    for number, labels in zip(range(count), itertools.cycle(map(text, sample["images"]))):
        (folder / f"{number}.{'txt' if format_ == 'yolo' else 'xml'}").write_text(labels)


def convert(inputs: Inputs, images: int, garden_python: str | None, rounds: int) -> None:
    folder = inputs.kept(f"images-{images}", functools.partial(write_coco, inputs, images, None))
    file, module = folder / "instances.json", "official.vision.data.create_coco_tf_record"
    flags = "--shards=4", "--output=OUTPUT", f"--annotations={file}", f"--images={folder}"
    commands = {"tfinput": [*TFINPUT, "convert", *flags]}
    if garden_python:
        commands["Model Garden"] = [
            *(
                garden_python,
                "-m",
                module,
                "--include_masks",
                "--num_shards=4",
                "--output_file_prefix=OUTPUT",
            ),
            f"--num_processes={len(os.sched_getaffinity(0))}",
            *(f"--object_annotations_file={file}", f"--image_dir={folder}"),
        ]
        commands["of which its imports"] = [garden_python, "-c", f"import {module}"]
    compare(f"{images:,} images with masks", commands, rounds)


def check_coco(inputs: Inputs, scale: float, rounds: int) -> None:
    images, objects = scaled(TRAIN2017_IMAGES, scale), scaled(TRAIN2017_OBJECTS, scale)
    folder = inputs.kept(f"instances-{images}", functools.partial(write_coco, inputs, images, objects))
    file = folder / "instances.json"
    commands = {
        "tfinput check": [*TFINPUT, "check", f"--annotations={file}"],
        "pycocotools": [sys.executable, "-c", f"from pycocotools.coco import COCO; COCO({str(file)!r})"],
    }
    compare(f"{images:,} images, {objects:,} objects, {file.stat().st_size / 1e6:.0f} MB", commands, rounds)


def check_label_files(inputs: Inputs, format_: str, count: int, rounds: int) -> None:
    folder = inputs.kept(f"{format_}-{count}", functools.partial(write_label_files, inputs, format_, count))
    compare(
        f"{count:,} {format_} files",
        {"tfinput check": [*TFINPUT, "check", f"--annotations={folder}"]},
        rounds,
    )


def write_tiny_yolo(inputs: Inputs, count: int, folder: Path) -> None:
    from PIL import Image

    for role in ("labels", "images"):
        (folder / role / "train").mkdir(parents=True)
    write_label_files(inputs, "yolo", count, folder / "labels/train")
    (folder / "labels/train/classes.txt").rename(folder / "classes.txt")
    (folder / "data.yaml").write_text("train: images/train\nnames: classes.txt\n")
    jpeg = io.BytesIO()
    Image.new("RGB", (32, 24), "grey").save(jpeg, "JPEG")
    for number in range(count):
        (folder / f"images/train/{number}.jpg").write_bytes(jpeg.getvalue())


def start(inputs: Inputs, count: int, rounds: int) -> None:
    description = (
        inputs.kept(f"tiny-yolo-{count}", functools.partial(write_tiny_yolo, inputs, count)) / "data.yaml"
    )
    with tempfile.TemporaryDirectory(dir=inputs.work) as cache:

        def program(files: Path) -> list[str]:
            code = (
                f"import tfinput; tfinput.load(task='detection', files={str(files)!r}, batch_size=8)('train')"
            )
            return ["env", f"TFINPUT_CACHE={cache}", sys.executable, "-c", code]

        compare(f"{count:,} YOLO files with images", {"first start": program(description)}, rounds=1)
        [records] = Path(cache).glob("records/*/*.manifest.json")
        compare(
            "and then", {"from data.yaml": program(description), "from records": program(records)}, rounds
        )


def png(inputs: Inputs, rounds: int) -> None:
    import numpy as np
    from PIL import Image

    from tfinput.ingest.images import masks
    from tfinput.ingest.writing.mask_png import encode_png

    def by_pillow(strip: masks.Strip) -> None:
        pixels = np.zeros((len(strip.pixels), strip.width), np.uint8)
        pixels[:, strip.left : strip.left + strip.pixels.shape[1]] = strip.pixels
        Image.fromarray(pixels).save(io.BytesIO(), "PNG", compress_level=1, compress_type=zlib.Z_RLE)

    sample = inputs.sample()
    strips = [
        masks.decode_strip(masks.draw(each["segmentation"], image["height"], image["width"]))
        for image in sample["images"]
        for each in objects_of(sample, image)
        if not each["iscrowd"]
    ]
    sides = {
        name: steady(map(encode, itertools.cycle(strips)).__next__, len(strips), 1)
        for name, encode in {"tfinput": encode_png, "Pillow": by_pillow}.items()
    }
    report(f"Full-size PNGs of {len(strips)} masks, ms each", race(sides, rounds))


def main() -> None:
    parser = command_line(__doc__, ["convert", "coco", "yolo", "voc", "start", "png"], rounds=1)
    parser.add_argument("--garden-python", metavar="PYTHON", help="one that has tf-models-official")
    args = parser.parse_args()
    inputs = Inputs(args.data, args.work)
    for name in args.cases:
        if name == "convert":
            convert(inputs, scaled(1000, args.scale), args.garden_python, args.rounds)
        elif name == "png":
            png(inputs, args.rounds)
        elif name == "start":
            for count in (10_000, 100_000):
                start(inputs, scaled(count, args.scale), args.rounds)
        elif name == "coco":
            for scale in (args.scale / 10, args.scale):
                check_coco(inputs, scale, args.rounds)
        else:
            for count in (10_000, 100_000):
                check_label_files(inputs, name, scaled(count, args.scale), args.rounds)


if __name__ == "__main__":
    main()

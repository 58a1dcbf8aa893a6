"""Times the start on a large folder of classes: from `tfinput.load` to the first batch of training and of evaluation.

    python -m benchmarks.class_folder 13000 130000 1300000

The files are hard links, in 1,000 classes, with one in 26 for evaluation as in ImageNet. The system has just made them,
so their names are in its memory. Each start is a process of its own, and the second finds the cache of the first.
"""

import argparse
import io
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = 1000


def write_folder(root: Path, files: int) -> None:
    rng, photo = np.random.default_rng(0), io.BytesIO()
    Image.new("RGB", (500, 375)).save(photo, "JPEG")
    for split, count in (("train", files // CLASSES), ("val", max(files // CLASSES // 26, 1))):
        for label in range(CLASSES):
            folder = root / split / f"n{label:08d}"
            folder.mkdir(parents=True)
            # Bytes after the picture give it a size and a content of its own.
            (first := folder / "0.JPEG").write_bytes(photo.getvalue() + rng.bytes(rng.integers(200_000)))
            for number in range(1, count):
                os.link(first, f"{folder}/n{label:08d}_{number}.JPEG")


def start(root: Path) -> tuple[float, float]:
    """Returns the seconds to a batch of training, and to one of evaluation too."""
    os.environ["TFINPUT_CACHE"] = str(root / ".cache")
    from tfinput import load

    began, times = time.perf_counter(), []
    input_fn = load(task="classification", files=root, batch_size=32)
    for mode in ("train", "eval"):
        next(iter(input_fn(mode)))
        times.append(time.perf_counter() - began)
    return times[0], times[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", type=int, nargs="*", default=[13_000, 130_000], help="of training")
    for files in parser.parse_args().files:
        with tempfile.TemporaryDirectory() as folder:
            write_folder(Path(folder), files)
            for name in ("first", "second"):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    training, both = pool.submit(start, Path(folder)).result()
                print(
                    f"{files:,} files, {name} start: training {training:.1f} s, with evaluation {both:.1f} s",
                    flush=True,
                )


if __name__ == "__main__":
    main()

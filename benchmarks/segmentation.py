"""Times `task: segmentation` against Model Garden's parser, and a NumPy loader with one OpenCV `warpAffine` for each.

Every side reads the 50 COCO images with PNG label maps painted from their masks, decodes both every time, scales by
0.5 to 2, crops to 512, flips and normalises, in batches of 8. --garden-python is the interpreter of an environment with
tf-models-official 2.20, and Model Garden is left out without it. Only the cached cases decode once.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.cases import stream
from benchmarks.harness import ROOT, Side, command_line, race, report, scaled, spawn, steady
from benchmarks.inputs import Inputs, objects_of
from benchmarks.peers import MEAN, STDDEV

SIZE, BATCH_SIZE, SCALES, EXAMPLES = 512, 8, (0.5, 2.0), 200
CASES = {
    "default": {},
    "host-part": {"finish_on": "device"},
    "mmsegmentation": {
        "max_class_share": 0.75,
        "brightness": 0.125,
        "contrast": 0.5,
        "saturation": 0.5,
        "hue": 0.1,
    },
    "coco-masks": {},
    "cached": {"cache_pixels": True},
    "cached-host-part": {"cache_pixels": True, "finish_on": "device"},
}


def labelled_folder(inputs: Inputs) -> Path:
    """Returns a folder with set/images and set/masks, and their records under the prefix `train`."""

    def fill(folder: Path) -> None:
        import numpy as np
        from PIL import Image

        from tfinput.ingest.images import masks

        sample = inputs.sample()
        shutil.copytree(inputs.data / "coco/train2017", folder / "set/images")
        (folder / "set/masks").mkdir()
        for image in sample["images"]:
            labels = np.zeros((image["height"], image["width"]), np.uint8)
            for each in objects_of(sample, image):
                if not each["iscrowd"]:
                    labels[masks.decode(masks.draw(each["segmentation"], *labels.shape))] = each[
                        "category_id"
                    ]
            Image.fromarray(labels).save(folder / "set/masks" / Path(image["file_name"]).with_suffix(".png"))
        flags = f"--annotations={folder}/set", f"--output={folder}/train"
        subprocess.run(
            [sys.executable, "-m", "tfinput", "convert", *flags], cwd=ROOT, check=True, capture_output=True
        )

    return inputs.kept("segmentation", fill)


def garden(records: str, examples: int) -> Side:
    """It reads our records, whose keys are its own."""
    # The allocator that tfinput asks for.
    os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"
    import tensorflow as tf
    from official.vision.dataloaders import segmentation_input

    parser = segmentation_input.Parser(
        [SIZE, SIZE], aug_rand_hflip=True, aug_scale_min=SCALES[0], aug_scale_max=SCALES[1]
    )
    parse, decode = parser.parse_fn(True), segmentation_input.Decoder().decode
    stored = tf.data.TFRecordDataset(tf.io.gfile.glob(f"{records}*.tfrecord")).repeat()
    parsed = stored.map(lambda record: parse(decode(record)), num_parallel_calls=tf.data.AUTOTUNE)
    batches = iter(parsed.batch(BATCH_SIZE, drop_remainder=True).prefetch(2))
    return steady(batches.__next__, scaled(examples, 1 / BATCH_SIZE), BATCH_SIZE)


def opencv(folder: str, examples: int, tuned: bool) -> Side:
    """Does the work of one of a loader's workers, on one thread.

    The usual loader normalises each image in float32 and stacks them. The `tuned` one writes straight into the batch.
    """
    import itertools

    import cv2
    import numpy as np

    cv2.setNumThreads(0)
    files, rng = itertools.cycle(sorted(Path(folder, "images").iterdir())), np.random.default_rng(0)
    mean, stddev = np.float32(MEAN), np.float32(STDDEV)
    # As long as a row, which NumPy vectorises where three channels are not.
    gain, offset = np.tile(1 / 255 / stddev, SIZE), np.tile(mean / stddev, SIZE)

    def example() -> tuple[np.ndarray, np.ndarray]:
        path = next(files)
        image = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        label = cv2.imread(f"{folder}/masks/{path.stem}.png", cv2.IMREAD_GRAYSCALE)
        scale = SIZE / max(label.shape) * rng.uniform(*SCALES)
        top, left = rng.uniform(0, np.maximum(np.multiply(label.shape, scale) - SIZE, 0))
        across = [scale, 0, -left] if rng.random() < 0.5 else [-scale, 0, scale * label.shape[1] - left]
        matrix = np.array([across, [0, scale, -top]])
        label = cv2.warpAffine(label, matrix, (SIZE, SIZE), flags=cv2.INTER_NEAREST, borderValue=255)
        return cv2.warpAffine(image, matrix, (SIZE, SIZE)), label

    def usual_batch() -> tuple[np.ndarray, np.ndarray]:
        images, labels = zip(*(example() for _ in range(BATCH_SIZE)), strict=True)
        normalised = [(image.astype(np.float32) / 255 - mean) / stddev for image in images]
        return np.stack(normalised), np.stack(labels).astype(np.int32)

    def tuned_batch() -> tuple[np.ndarray, np.ndarray]:
        images = np.empty((BATCH_SIZE, SIZE, 3 * SIZE), np.float32)
        labels = np.empty((BATCH_SIZE, SIZE, SIZE), np.int32)
        for row in range(BATCH_SIZE):
            image, labels[row] = example()
            np.multiply(image.reshape(SIZE, -1), gain, out=images[row])
            images[row] -= offset
        return images.reshape(BATCH_SIZE, SIZE, SIZE, 3), labels

    return steady(tuned_batch if tuned else usual_batch, scaled(examples, 1 / BATCH_SIZE), BATCH_SIZE)


def main() -> None:
    parser = command_line(__doc__, CASES)
    parser.add_argument("--garden-python", metavar="PYTHON")
    args = parser.parse_args()
    inputs, examples = Inputs(args.data, args.work), scaled(EXAMPLES, args.scale)
    folder = labelled_folder(inputs)
    peers = {
        name: spawn(opencv, folder / "set", examples, "tuned" in name) for name in ("OpenCV", "OpenCV, tuned")
    }
    if args.garden_python:
        peers["Model Garden"] = spawn(garden, folder / "train", examples, python=args.garden_python)
    ours = {}
    for name in args.cases:
        files = inputs.records("coco") if name == "coco-masks" else folder / "set"
        keys = {"task": "segmentation", "files": files, "batch_size": BATCH_SIZE, **CASES[name]}
        ours[name] = spawn(stream, keys, examples)
    costs = race(peers | ours, args.rounds)
    for peer in peers:
        report(f"ms an example, against {peer}", {name: costs[name] for name in (peer, *ours)}, as_speed=True)


if __name__ == "__main__":
    main()

"""Times `task: classification` beside DALI on the CPU, Model Garden, torchvision and plain tf.data, in one race a case.

`crop` is a random resized crop of the COCO photos to 224, a flip and normalising, at batch 32. `rand` adds RandAugment
with two operations. timm's skips each half of the time and the peers' do not, so ours also runs with four. `deit` is
ours alone, with erasing, mixup and CutMix too. `cifar` pads, crops, flips and normalises 32x32 PNGs, at batch 256.

Each PYTHON is the interpreter of an environment with that peer: tf-models-official 2.20, nvidia-dali-cuda120 or
torchvision. A peer whose PYTHON is not given is left out.
"""

import io
import os
import random
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks.cases import stream
from benchmarks.harness import Side, command_line, race, report, scaled, spawn, steady
from benchmarks.inputs import Inputs
from benchmarks.peers import MEAN, STDDEV

SIZE, BATCH_SIZE, EXAMPLES = 224, 32, 640
SMALL_SIZE, SMALL_BATCH_SIZE, SMALL_PADDING, SMALL_EXAMPLES = 32, 256, 4, 10240
# An epoch of 50 would time the peers' restarts.
COPIES = 20
CACHED = "tfinput, cached"

CASES = {
    "crop": {},
    "rand": {"auto_augment": "rand"},
    "deit": {"auto_augment": "rand", "erase_probability": 0.25, "mixup_alpha": 0.8, "cutmix_alpha": 1},
    "cifar": {
        "image_size": SMALL_SIZE,
        "batch_size": SMALL_BATCH_SIZE,
        "crop_area": [1, 1],
        "crop_ratio": [1, 1],
        "crop_padding": SMALL_PADDING,
    },
}


def dali(folder: str, with_policy: bool, examples: int) -> Side:
    """It decodes the crop alone, and its batches stay in its own buffers, with no copy into a framework's."""
    from nvidia.dali import fn, pipeline_def
    from nvidia.dali.auto_aug import rand_augment

    threads = len(os.sched_getaffinity(0))

    @pipeline_def(
        batch_size=BATCH_SIZE, num_threads=threads, device_id=None, seed=0, enable_conditionals=with_policy
    )
    def pipeline() -> tuple[object, object]:
        files, labels = fn.readers.file(file_root=folder, shuffle_after_epoch=True)
        images = fn.decoders.image_random_crop(
            files, random_area=[0.08, 1], random_aspect_ratio=[3 / 4, 4 / 3]
        )
        images = fn.resize(images, size=[SIZE, SIZE])
        if with_policy:
            images = rand_augment.rand_augment(images, n=2, m=9, shape=[SIZE, SIZE])
        mean, stddev = ([255 * each for each in values] for values in (MEAN, STDDEV))
        flip = fn.random.coin_flip()
        return fn.crop_mirror_normalize(
            images, mirror=flip, mean=mean, std=stddev, output_layout="HWC"
        ), labels

    built = pipeline()
    built.build()
    return steady(built.run, scaled(examples, 1 / BATCH_SIZE), BATCH_SIZE)


def garden(folder: str, with_policy: bool, examples: int) -> Side:
    """Its resize does not antialias."""
    # The allocator that tfinput asks for.
    os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"
    import tensorflow as tf
    from official.vision.configs import common
    from official.vision.dataloaders import classification_input

    policy = common.Augmentation(type="randaug", randaug=common.RandAugment(num_layers=2, magnitude=9))
    parser = classification_input.Parser([SIZE, SIZE], 2, aug_type=policy if with_policy else None)
    parse, decoder = parser.parse_fn(True), classification_input.Decoder()
    records = tf.data.TFRecordDataset(f"{folder}.tfrecord").repeat()
    parsed = records.map(lambda record: parse(decoder.decode(record)), num_parallel_calls=tf.data.AUTOTUNE)
    batches = iter(parsed.batch(BATCH_SIZE, drop_remainder=True).prefetch(2))
    return steady(batches.__next__, scaled(examples, 1 / BATCH_SIZE), BATCH_SIZE)


def torchvision(folder: str, with_policy: bool, examples: int) -> Side:
    """Does the work of one of its loader's workers, on Pillow's images, with no copy between processes."""
    # The transforms need none of its compiled operators, which load only beside the very same build of torch.
    sys.modules["torchvision._meta_registrations"] = types.ModuleType("unused")
    import torch
    from torchvision import datasets, transforms

    torch.set_num_threads(1)
    steps = [transforms.RandomResizedCrop(SIZE), transforms.RandomHorizontalFlip()]
    steps += [transforms.RandAugment()] if with_policy else []
    steps += [transforms.ToTensor(), transforms.Normalize(MEAN, STDDEV, inplace=True)]
    photos = datasets.ImageFolder(folder, transforms.Compose(steps))
    order = torch.utils.data.RandomSampler(photos, num_samples=10**9)
    batches = iter(torch.utils.data.DataLoader(photos, BATCH_SIZE, sampler=order))
    return steady(batches.__next__, scaled(examples, 1 / BATCH_SIZE), BATCH_SIZE)


def plain(records: str, examples: int) -> Side:
    """CIFAR's recipe as tutorials write it, which cannot be resumed."""
    import tensorflow as tf

    def parse(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        kinds = {"image/encoded": tf.string, "image/class/label": tf.int64}
        fields = tf.io.parse_single_example(
            record, {key: tf.io.FixedLenFeature([], kinds[key]) for key in kinds}
        )
        image = tf.pad(tf.io.decode_png(fields["image/encoded"], 3), [[SMALL_PADDING] * 2] * 2 + [[0, 0]])
        image = tf.image.random_flip_left_right(tf.image.random_crop(image, [SMALL_SIZE, SMALL_SIZE, 3]))
        return (tf.cast(image, tf.float32) / 255 - MEAN) / STDDEV, fields["image/class/label"]

    shuffled = tf.data.TFRecordDataset(records).repeat().shuffle(10_000)
    parsed = shuffled.map(parse, num_parallel_calls=tf.data.AUTOTUNE)
    batches = iter(parsed.batch(SMALL_BATCH_SIZE, drop_remainder=True).prefetch(2))
    return steady(batches.__next__, scaled(examples, 1 / SMALL_BATCH_SIZE), SMALL_BATCH_SIZE)


PEERS = {each.__name__: each for each in (dali, garden, torchvision)}


def prepare(inputs: Inputs) -> Path:
    """Returns a folder with photos/, which has two classes, the same in photos.tfrecord, and small.tfrecord."""

    def fill(folder: Path) -> None:
        photos = sorted((inputs.data / "coco/train2017").iterdir())
        for copy in range(COPIES):
            (folder / f"photos/{copy % 2}").mkdir(parents=True, exist_ok=True)
            for photo in photos:
                (folder / f"photos/{copy % 2}/{copy}_{photo.name}").symlink_to(photo)
        _write_records(folder / "photos.tfrecord", (photo.read_bytes() for photo in photos * COPIES))
        _write_records(folder / "small.tfrecord", _small_images(photos))

    return inputs.kept("classification", fill)


def _small_images(photos: list[Path]) -> Iterator[bytes]:
    from PIL import Image

    choose = random.Random(0).randrange
    for photo in photos:
        image = Image.open(photo).convert("RGB").resize((4 * SMALL_SIZE, 4 * SMALL_SIZE))
        for _ in range(SMALL_EXAMPLES // len(photos)):
            left, top, file = choose(3 * SMALL_SIZE), choose(3 * SMALL_SIZE), io.BytesIO()
            image.crop((left, top, left + SMALL_SIZE, top + SMALL_SIZE)).save(file, "PNG")
            yield file.getvalue()


def _write_records(path: Path, images: Iterable[bytes]) -> None:
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path)) as writer:
        for number, image in enumerate(images):
            example = tf.train.Example()
            example.features.feature["image/encoded"].bytes_list.value.append(image)
            example.features.feature["image/class/label"].int64_list.value.append(number % 2)
            writer.write(example.SerializeToString())


def sides(case: str, folder: Path, pythons: dict[str, str], scale: float) -> dict[str, Side]:
    """Starts ours, and then what it is compared with."""
    files = folder / ("small.tfrecord" if case == "cifar" else "photos")
    examples = scaled(SMALL_EXAMPLES if case == "cifar" else EXAMPLES, scale)
    keys = {"task": "classification", "files": files, "batch_size": BATCH_SIZE} | CASES[case]
    started = {"tfinput": spawn(stream, keys, examples)}
    if case == "rand":
        started["tfinput, four operations"] = spawn(stream, keys | {"auto_augment_ops": 4}, examples)
    started[CACHED] = spawn(stream, keys | {"cache_pixels": True}, examples)
    if case == "cifar":
        started["plain tf.data"] = spawn(plain, files, examples)
    elif case != "deit":
        for name, python in pythons.items():
            started[name] = spawn(PEERS[name], files, case == "rand", examples, python=python)
    return started


def main() -> None:
    parser = command_line(__doc__, CASES)
    for peer in PEERS:
        parser.add_argument(f"--{peer}-python", metavar="PYTHON")
    args = parser.parse_args()
    pythons = {peer: python for peer in PEERS if (python := getattr(args, f"{peer}_python"))}
    folder = prepare(Inputs(args.data, args.work))
    for case in args.cases:
        costs = race(sides(case, folder, pythons, args.scale), args.rounds)
        cached = {CACHED: costs.pop(CACHED)}
        report(f"{case}, ms an example", costs)
        report(f"{case}, ms an example, against ours with cache_pixels", cached | costs)


if __name__ == "__main__":
    main()

"""Small data sets whose pixels tell their class."""

import io

import numpy as np
from PIL import Image

import tfinput
from tests.test_specs import assert_declared

COLOURS = {"blue": (0, 0, 250), "green": (0, 250, 0), "red": (250, 0, 0), "white": (250, 250, 250)}


def photo(colour, number=0, kind="PNG"):
    """Returns the bytes of a plain image, whose size makes it unlike any other."""
    file = io.BytesIO()
    Image.new("RGB", (20 + number, 24), COLOURS[colour]).save(file, kind)
    return file.getvalue()


def write_folder(folder, counts, first=0):
    """`counts` maps a colour, or (folder name, colour), to its number of photos."""
    for key, count in counts.items():
        name, colour = (key, key) if isinstance(key, str) else key
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number in range(first, first + count):
            (folder / name / f"{colour}{number}.png").write_bytes(photo(colour, number))
    return folder


def load(files, **keys):
    usual = {
        "task": "classification",
        "batch_size": 4,
        "image_size": 8,
        "dtype": "uint8",
        "cache_pixels": False,
    }
    return tfinput.load(usual, files=files, **keys)


def colours_of(images):
    middles = np.asarray(images)[:, 4, 4, None].astype(int)
    return [list(COLOURS)[each] for each in np.abs(middles - list(COLOURS.values())).sum(-1).argmin(-1)]


def declared(input_fn, mode):
    """Returns the mode's dataset, which must have the declared spec."""
    assert_declared(input_fn, mode, dataset := input_fn(mode))
    return dataset


def seen(input_fn, mode="eval", build=lambda input_fn, mode: input_fn(mode)):
    """Returns (colour, class name) for each example of one pass."""
    found, names = [], input_fn.class_names
    for features, labels in build(input_fn, mode).take(input_fn.steps(mode)).as_numpy_iterator():
        real = features.get("valid", np.ones(len(labels["labels"]))) > 0
        found += zip(
            colours_of(features["images"][real]), map(names.get, labels["labels"][real]), strict=True
        )
    return found


def labelled(input_fn, mode="eval"):
    """Returns {file name: its class names}, without running the stream."""
    bound, names = input_fn.splits.bound(mode), input_fn.splits.source(mode).names
    found = {name: [] for name in input_fn.file_names(mode).values()}
    for image, label in bound.parser.labels.pairs.tolist():
        found.get(names[image], []).append(bound.class_names[label])
    return found

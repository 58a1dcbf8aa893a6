"""Small data sets whose pixels tell their labels."""

import numpy as np
from PIL import Image

import tfinput

SIZE = (24, 32)
# With these keys an image of SIZE comes out as it is stored.
AS_STORED = {
    "task": "segmentation",
    "image_size": SIZE,
    "batch_size": 4,
    "dtype": "uint8",
    "augment_input_data": False,
    "cache_pixels": False,
}


def stripes(values, size=SIZE):
    """Returns a map of upright stripes, one for each value or colour."""
    columns = np.asarray(values)[np.arange(size[1]) * len(values) // size[1]]
    return np.broadcast_to(columns, (size[0], *columns.shape)).astype(
        np.uint16 if np.max(values) > 255 else np.uint8
    )


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(np.ascontiguousarray(pixels))).save(
        path, **options
    )


def photo(seed, size=SIZE):
    return np.random.default_rng(list(str(seed).encode())).integers(0, 256, (*size, 3), np.uint8)


def write_set(folder, *maps, names=None):
    """Writes images/N.png and masks/N.png."""
    for number, labels in enumerate(maps):
        size = labels.size[::-1] if isinstance(labels, Image.Image) else labels.shape[:2]
        save(folder / f"images/{number}.png", photo((folder.name, number), size))
        save(folder / f"masks/{number}.png", labels)
    if names:
        (folder / "classes.txt").write_text("\n".join(names))
    return folder


def load(files, **keys):
    return tfinput.load({**AS_STORED, "files": files, **keys})


def labels_by_name(input_fn, mode="eval"):
    names, found = input_fn.file_names(mode), {}
    for features, labels in input_fn(mode).take(input_fn.steps(mode)).as_numpy_iterator():
        for row in np.flatnonzero(features.get("valid", np.ones(len(labels["labels"])))):
            found[names[features["source_ids"][row]]] = labels["labels"][row]
    return found


def stripe_labels(input_fn, mode="eval"):
    """Returns the label of each code in each record of a mode, with no batch made."""
    source, meanings = input_fn.splits.source(mode), input_fn.task.meanings(input_fn.splits, mode)
    records, codes = source.present
    labels = meanings.labels_of(source, records, codes).numpy()
    return [labels[records == number].tolist() for number in range(len(source))]

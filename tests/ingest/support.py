"""Small COCO data sets of a test's own, and a reader of their records that shares no code with the writer."""

import io
import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

from tfinput.ingest.checks import check
from tfinput.ingest.convert import convert
from tfinput.ingest.model.options import Options

HEIGHT, WIDTH = 40, 60
SQUARE = [10, 5, 30, 5, 30, 25, 10, 25]
ABSENT = object()


def _without_absent(fields):
    return {key: value for key, value in fields.items() if value is not ABSENT}


def image(id=1, **fields):
    return _without_absent({"id": id, "file_name": f"{id}.jpg", "height": HEIGHT, "width": WIDTH} | fields)


def annotation(id=1, **fields):
    defaults = {"image_id": 1, "category_id": 1, "bbox": [10, 5, 20, 20], "area": 400, "iscrowd": 0}
    return _without_absent({"id": id, **defaults, "segmentation": [SQUARE]} | fields)


def categories(*ids):
    return [{"id": id, "name": f"class {id}"} for id in ids]


def picture(height=HEIGHT, width=WIDTH):
    """A smooth RGB picture that no flip, turn or swap of channels leaves alike."""
    y, x = np.mgrid[:height, :width]
    return Image.fromarray(np.uint8(np.dstack([250 * y / height, 250 * x / width, np.full_like(x, 90)])))


def encoded(pixels, format, **options):
    file = io.BytesIO()
    pixels.save(file, format, **options)
    return file.getvalue()


_JPEG = encoded(picture(), "JPEG")


def square_mask():
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[5:25, 10:30] = 1
    return mask


class Sample:
    """Writes an annotation file and its images. `files` gives some images' bytes, or None for no file."""

    def __init__(self, folder, *, files=None, **sections):
        document = {"images": [image()], "annotations": [annotation()], "categories": categories(1)}
        self.document = _without_absent(document | sections)
        self.annotations, self.images = Path(folder, "instances.json"), Path(folder, "images")
        self.prefix = Path(folder, "out", "train")
        self.images.mkdir(parents=True, exist_ok=True)
        self.annotations.write_text(json.dumps(self.document))
        names = [entry.get("file_name", "") for entry in self.document["images"]]
        plain = {name: encoded(picture(), "JPEG") for name in names if name and Path(name).name == name}
        for name, data in (plain | (files or {})).items():
            if data is not None:
                (self.images / name).parent.mkdir(parents=True, exist_ok=True)
                (self.images / name).write_bytes(data)

    def check(self, **options):
        return check(self.annotations, Options(**({"images": self.images} | options)))

    def convert(self, **options):
        """Returns the summary and the records."""
        summary = convert(self.annotations, self.images, self.prefix, **options)
        return summary, read_records(summary.files[:-1])

    @property
    def manifest(self):
        return Path(f"{self.prefix}.manifest.json")

    @property
    def content(self):
        return json.loads(self.manifest.read_text())["content"]


def write_files(folder, files):
    """Writes text, bytes, or for None the usual picture, under each name."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        content = _JPEG if content is None else content
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def convert_files(folder, annotations=".", images=None, **options):
    """Converts what `write_files` wrote, and returns the summary and the records."""
    output = Path(f"{folder}-out", str(options.get("split")).replace("/", "_"))
    summary = convert(folder / annotations, images and folder / images, output, overwrite=True, **options)
    return summary, read_records(summary.files[:-1])


def labels_by_name(records):
    return {record["image/filename"][0].decode(): record["image/object/class/label"] for record in records}


def read_records(paths):
    """Returns each record as {key: list of values}."""
    records = tf.data.TFRecordDataset([str(path) for path in paths]).as_numpy_iterator()
    features = (tf.train.Example.FromString(data).features.feature for data in records)
    return [
        {key: list(getattr(value, value.WhichOneof("kind")).value) for key, value in each.items()}
        for each in features
    ]


def counts(summary):
    return {finding.kind: finding.count for finding in summary.findings}


def corners(record):
    """Returns the [N, 4] (x1, y1, x2, y2) boxes in pixels."""
    sides = [record[f"image/object/bbox/{side}"] for side in ("xmin", "ymin", "xmax", "ymax")]
    return np.transpose(sides) * ((record["image/width"] + record["image/height"]) * 2)


def keypoints(record):
    """Returns the [N, K, 3] (x, y, visibility) keypoints, in pixels."""
    fields = [record[f"image/object/keypoint/{field}"] for field in ("x", "y", "visibility")]
    scaled = np.transpose(fields) * [*record["image/width"], *record["image/height"], 1]
    return scaled.reshape(len(record["image/object/keypoint/num"]), -1, 3)


def masks(record):
    return [tf.io.decode_png(png).numpy()[..., 0] if png else None for png in record["image/object/mask"]]


def pixels(record):
    return tf.io.decode_image(record["image/encoded"][0], channels=3, expand_animations=False).numpy()

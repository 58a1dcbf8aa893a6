"""The shards and class names of a prepared TensorFlow Datasets folder.

They come from its own small files. That library takes seconds to import, and does not import at all beside some
releases of TensorFlow.
"""

import os
from typing import NamedTuple

import msgspec
import tensorflow as tf

from tfinput.errors import DataError
from tfinput.sources.metadata import read_json
from tfinput.sources.splits import WantedSplit

INFO = "dataset_info.json"
_BBOX_FORMATS = ("REL_YXYX", "REL_XYXY", "YXYX", "XYXY", "XYWH")
_REMEDY = "Prepare the data set again."


class _Split(msgspec.Struct, rename="camel"):
    name: str
    shard_lengths: list[str | int] = []
    num_shards: str | int = 0
    filepath_template: str = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


class _Info(msgspec.Struct, rename="camel"):
    name: str
    splits: list[_Split] = []
    file_format: str = "tfrecord"


def is_prepared(folder: str) -> bool:
    return tf.io.gfile.exists(os.path.join(folder, INFO))


def shards(folder: str, wanted: WantedSplit) -> list[str]:
    """Returns the files of the split that a mode reads."""
    info = read_json(os.path.join(folder, INFO), _Info, _REMEDY)
    splits = {split.name: split for split in info.splits}
    split = splits[wanted.choose(folder, splits)]
    if info.file_format != "tfrecord":
        raise DataError(f"{folder} is stored as {info.file_format}. Prepare it with file_format='tfrecord'.")
    count = len(split.shard_lengths) or int(split.num_shards)
    total = f"{count:05d}"
    names = {"DATASET": info.name, "SPLIT": split.name, "FILEFORMAT": info.file_format, "NUM_SHARDS": total}
    indices = (str(index).zfill(len(total)) for index in range(count))
    return [
        os.path.join(
            folder,
            split.filepath_template.format(**names, SHARD_INDEX=index, SHARD_X_OF_Y=f"{index}-of-{total}"),
        )
        for index in indices
    ]


class Objects(NamedTuple):
    """The class `names` of `objects/label`, and the `bbox_format` of `objects/bbox`."""

    names: tuple[str, ...]
    bbox_format: str


def objects_of(folder: str) -> Objects | None:
    """Describes a folder in the layout of coco/2017, or returns None for one that is not prepared."""
    if not is_prepared(folder):
        return None
    features = read_json(os.path.join(folder, "features.json"), dict, _REMEDY)
    try:
        fields = features["featuresDict"]["features"]["objects"]["sequence"]["feature"]["featuresDict"][
            "features"
        ]
        names = tuple(map(str, range(int(fields["label"]["classLabel"].get("numClasses", 0)))))
        bbox_format = fields["bbox"].get("boundingBox", {}).get("bboxFormat") or "REL_YXYX"
    except KeyError:
        raise DataError(
            f"{folder} is not in the layout of coco/2017: it lacks objects/label or objects/bbox."
        ) from None
    if bbox_format not in _BBOX_FORMATS:
        raise DataError(
            f"{folder} has the bbox_format {bbox_format}, which is none of {', '.join(_BBOX_FORMATS)}."
        )
    if tf.io.gfile.exists(listed := os.path.join(folder, "objects-label.labels.txt")):
        with tf.io.gfile.GFile(listed) as file:
            names = tuple(filter(None, map(str.strip, file.read().split("\n"))))
    return Objects(names, bbox_format)

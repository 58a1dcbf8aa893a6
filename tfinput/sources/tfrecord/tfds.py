"""The shards and class names of a prepared TensorFlow Datasets folder.

They come from its own small files. That library takes seconds to import, and does not import at all beside some
releases of TensorFlow.
"""

import os

import msgspec
import tensorflow as tf

from tfinput.errors import DataError
from tfinput.settings import Mode
from tfinput.sources.metadata import choose_split, read_json

INFO = "dataset_info.json"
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


def shards(folder: str, mode: Mode) -> list[str]:
    """Returns the files of the split that a mode reads."""
    info = read_json(os.path.join(folder, INFO), _Info, _REMEDY)
    splits = {split.name: split for split in info.splits}
    remedy = f"Name a split's files with a pattern, such as {os.path.join(folder, '*-SPLIT.tfrecord*')}."
    split = splits[choose_split(folder, splits, mode, ["validation"], remedy)]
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


def object_classes(folder: str) -> tuple[str, ...] | None:
    """Returns the names of `objects/label`, as coco/2017 has it, or None for a folder that is not prepared."""
    if not is_prepared(folder):
        return None
    if tf.io.gfile.exists(names := os.path.join(folder, "objects-label.labels.txt")):
        with tf.io.gfile.GFile(names) as file:
            return tuple(filter(None, map(str.strip, file.read().split("\n"))))
    features = read_json(os.path.join(folder, "features.json"), dict, _REMEDY)
    try:
        objects = features["featuresDict"]["features"]["objects"]
        label = objects["sequence"]["feature"]["featuresDict"]["features"]["label"]["classLabel"]
        return tuple(map(str, range(int(label["numClasses"]))))
    except KeyError:
        raise DataError(f"{folder} is not in the layout of coco/2017: it has no objects/label.") from None

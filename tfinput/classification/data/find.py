"""From a config's patterns to a source of labelled images."""

import os
from typing import TypeAlias

import tensorflow as tf

from tfinput.classification.config import DataOptions
from tfinput.classification.data.folders import read_folder, split_folder
from tfinput.classification.data.image_files import ImageFiles
from tfinput.classification.data.records import ImageRecords
from tfinput.errors import ConfigError, escaped
from tfinput.image.files.photos import Photos, is_photo
from tfinput.sources import files, manifest
from tfinput.sources.splits import WantedSplit
from tfinput.sources.tfrecord import tfds

LabelledImages: TypeAlias = ImageFiles | ImageRecords


def find_images(patterns: list[str], split: WantedSplit, options: DataOptions) -> list[str]:
    """Returns folders of classes, or shards of records, or in prediction also photos."""
    found = []
    for pattern in map(os.path.expanduser, patterns):
        if _is_folder_of_photos(pattern):
            found.append(split_folder(pattern.rstrip("/") or "/", split))
        else:
            paths = files.resolve([pattern], split)
            found += list(filter(is_photo, paths)) or paths
    return files.distinct(found)


def open_images(paths: list[str], options: DataOptions, *, labelled: bool) -> LabelledImages | Photos:
    """Takes what `find_images` gave."""
    if photo := next(filter(is_photo, paths), None):
        if labelled:
            raise ConfigError(
                f"`files` names photos, such as {escaped(photo)}, which have no labels. Name the folder that holds "
                "a folder for each class."
            )
        return Photos.checked(paths, "predict")
    if all(map(tf.io.gfile.isdir, paths)):
        return ImageFiles(paths, [read_folder(path, labelled=labelled) for path in paths])
    return ImageRecords(paths, options.label_offset)


def _is_folder_of_photos(path: str) -> bool:
    is_prefix = tf.io.gfile.exists(path + manifest.SUFFIX)
    return tf.io.gfile.isdir(path) and not (is_prefix or tfds.is_data_set(path))

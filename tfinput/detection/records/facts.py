"""What is known of a set of detection records without decoding them."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import tensorflow as tf

from tfinput.detection.records import decoding, schema
from tfinput.errors import DataError, escaped
from tfinput.sources.cache import Arrays, cached
from tfinput.sources.files import tfds_info
from tfinput.sources.tfrecord.records import Listing, Records
from tfinput.sources.tfrecord.survey import survey
from tfinput.tensors import Tensors

# Records with no manifest are read through at the first start only if there are this few bytes of them.
_QUICK_BYTES = 1 << 30
_COCO_CLASSES = 91


@dataclasses.dataclass(frozen=True, eq=False)
class Census:
    """What each of n records holds. One that cannot be read counts as a tiny image, with one object of no class.

    Attributes:
        sizes: [n, 2], each image's (height, width).
        objects, crowds: [n], how many it has. Crowds are objects too.
        labels: [m, 2], the distinct (record, label) pairs outside crowds.
        failed: The numbers of the records whose image or objects cannot be read.
    """

    sizes: np.ndarray
    objects: np.ndarray
    crowds: np.ndarray
    labels: np.ndarray
    failed: np.ndarray


class DetectionRecords(Records):
    """Facts come from the manifests, or else from one cached pass over the records when first asked for.

    Attributes:
        contents: The content of each manifest, by its path.
        listed: Whether every file has a manifest.
        tfds_names: The class names of a TensorFlow Datasets folder, or None for any other records.
    """

    def __init__(self, paths: Sequence[str]) -> None:
        super().__init__(paths)
        listings = dict.fromkeys(file.listing for file in self.files)
        self.contents = {listing.path: _content(listing) for listing in listings if listing}
        self.listed = None not in listings
        kinds = {_tfds_names(folder) for folder in set(map(os.path.dirname, paths))}
        if len(kinds) > 1:
            raise DataError(
                f"{paths[0]} and the files with it mix a TensorFlow Datasets folder with records whose "
                "keys or classes differ. Make them separate tasks of a mixture."
            )
        self.tfds_names = kinds.pop()

    def label_maps(self) -> dict[str, dict[int, str]]:
        """Returns the name of each label, by the manifest or folder that says so."""
        if self.tfds_names is not None:
            return {os.path.dirname(self.paths[0]): dict(enumerate(self.tfds_names, start=1))}
        return {
            path: {category.label: category.name for category in content.categories}
            for path, content in self.contents.items()
        }

    @property
    def class_names(self) -> dict[int, str]:
        return {label: name for names in self.label_maps().values() for label, name in names.items()}

    @property
    def stated_classes(self) -> int:
        """How many classes the files say that there are, with the background. Where they do not say, COCO's."""
        stated = [content.num_classes for content in self.contents.values()]
        if not self.listed:
            stated.append(_COCO_CLASSES if self.tfds_names is None else len(self.tfds_names) + 1)
        return max(stated)

    @property
    def quick_to_count(self) -> bool:
        return self.listed or sum(int(file.offsets.max(initial=0)) for file in self.files) < _QUICK_BYTES

    @functools.cached_property
    def census(self) -> Census:
        if not self.listed:
            return Census(**cached("detection census", self.paths, self._take_census))
        pairs = [(record, label) for record, labels in enumerate(self._listed("labels")) for label in labels]
        heights, widths, objects, crowds = (
            np.array(self._listed(name), np.int64) for name in ("heights", "widths", "objects", "crowds")
        )
        labels = np.array(pairs, np.int64).reshape(-1, 2)
        return Census(np.stack([heights, widths], axis=1), objects, crowds, labels, np.zeros(0, np.int64))

    def read(self, serialized: tf.Tensor) -> decoding.Record:
        return decoding.read_record(serialized, masks=False, tfds=self.tfds_names is not None)

    def _listed(self, name: str) -> list[Any]:
        column = []
        for file in self.files:
            assert file.listing
            first = file.listing.firsts[os.path.basename(file.path)]
            column += getattr(self.contents[file.listing.path].images, name)[first : first + len(file)]
        return column

    def _take_census(self) -> Arrays:
        def facts_of(number: tf.Tensor, serialized: tf.Tensor, measures: bool = True) -> Tensors:
            record = self.read(serialized)
            labels = tf.unique(record.objects.where(~record.objects.crowds).labels).y
            return {
                "number": number[None],
                "sizes": image_size(record.encoded)[None] if measures else tf.ones([1, 2], tf.int32),
                "objects": tf.shape(record.objects.labels),
                "crowds": tf.math.count_nonzero(record.objects.crowds)[None],
                "labels": tf.stack([tf.zeros_like(labels) + number, labels], axis=1),
            }

        found, failed = survey(self, facts_of)
        # The objects of a record whose image is broken still count.
        parts = [
            found,
            survey(self, functools.partial(facts_of, measures=False), failed)[0] if failed.size else {},
        ]
        ones = np.ones(len(self), np.int64)
        census = {"sizes": np.stack([ones, ones], axis=1), "objects": ones, "crowds": 0 * ones}
        for part in filter(None, parts):
            for key, column in census.items():
                column[part["number"]] = part[key]
        labels = np.concatenate([np.zeros([0, 2], np.int64), *(part["labels"] for part in parts if part)])
        return {**census, "labels": labels, "failed": failed}


def image_size(encoded: tf.Tensor) -> tf.Tensor:
    """Returns int32 (height, width). The stored keys may be absent or wrong, so it asks the image."""
    is_png = tf.equal(tf.strings.substr(encoded, 0, 4), b"\x89PNG")
    from_header = [
        (tf.io.is_jpeg(encoded), lambda: tf.io.extract_jpeg_shape(encoded)[:2]),
        (is_png, lambda: decoding.png_size(encoded)),
    ]
    return tf.case(from_header, lambda: tf.shape(decoding.decode_image(encoded))[:2])


def _content(listing: Listing) -> schema.Content:
    try:
        return msgspec.convert(listing.content, schema.Content)
    except msgspec.ValidationError as error:
        raise DataError(
            f"{listing.path} (task {escaped(listing.task)}) is not a detection manifest: {error}."
        ) from None


def _tfds_names(folder: str) -> tuple[str, ...] | None:
    info = tfds_info(folder)
    if info is None:
        return None
    try:
        return tuple(info.features["objects"]["label"].names)
    except KeyError:
        raise DataError(f"{folder} is not in the layout of coco/2017: it has no objects/label.") from None

"""What is known of a set of detection records without decoding them."""

import dataclasses
import functools
import os
from typing import Any

import msgspec
import numpy as np
import tensorflow as tf

from tfinput.detection.records import decoding, schema
from tfinput.errors import DataError, escaped
from tfinput.sources.cache import cached
from tfinput.sources.files import tfds_info
from tfinput.sources.tfrecord.records import Listing, Records
from tfinput.sources.tfrecord.survey import survey
from tfinput.tracing import without_autograph

# Records with no manifest are read through at the first start only if there are this few bytes of them.
_QUICK_BYTES = 1 << 30


@dataclasses.dataclass(frozen=True, eq=False)
class Counts:
    """Each record's objects and crowds, [n], and the distinct (record, label) pairs outside crowds, [m, 2]."""

    objects: np.ndarray
    crowds: np.ndarray
    labels: np.ndarray


class Facts:
    """Facts come from the manifests, or else from a cached pass over the records when first asked for.

    Attributes:
        contents: The content of each manifest, by its path.
        listed: Whether every file has a manifest.
        tfds_names: The class names of a TensorFlow Datasets folder, or None for any other records.
    """

    def __init__(self, source: Records) -> None:
        self._source = source
        self.contents = {
            listing.path: _content(listing)
            for listing in dict.fromkeys(file.listing for file in source.files)
            if listing
        }
        self.listed = all(file.listing for file in source.files)
        layouts = {_tfds_names(folder) for folder in {os.path.dirname(file.path) for file in source.files}}
        if len(layouts) > 1:
            raise DataError(
                f"{source.paths[0]} and the files with it mix a TensorFlow Datasets folder with records whose "
                "keys or classes differ. Make them separate tasks of a mixture."
            )
        self.tfds_names = layouts.pop()

    def label_maps(self) -> dict[str, dict[int, str]]:
        """Returns the name of each label, by the manifest or folder that says so."""
        if self.tfds_names is not None:
            return {os.path.dirname(self._source.paths[0]): dict(enumerate(self.tfds_names, start=1))}
        return {
            path: {category.label: category.name for category in content.categories}
            for path, content in self.contents.items()
        }

    @property
    def quick_to_count(self) -> bool:
        return (
            self.listed or sum(int(file.offsets.max(initial=0)) for file in self._source.files) < _QUICK_BYTES
        )

    @functools.cached_property
    def counts(self) -> Counts:
        if not self.listed:
            return Counts(
                **cached("detection counts", self._source.paths, lambda: survey(self._source, self._count))
            )
        pairs = [(record, label) for record, labels in enumerate(self._listed("labels")) for label in labels]
        objects, crowds = (np.array(self._listed(name), np.int64) for name in ("objects", "crowds"))
        return Counts(objects, crowds, np.array(pairs, np.int64).reshape(-1, 2))

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """Each image's (height, width), [n, 2]."""
        if not self.listed:
            return cached("image sizes", self._source.paths, lambda: survey(self._source, self._measure))[
                "sizes"
            ]
        return np.array([self._listed("heights"), self._listed("widths")], np.int64).T

    @without_autograph
    def read(self, serialized: tf.Tensor) -> decoding.Record:
        return decoding.read_record(serialized, masks=False, tfds=self.tfds_names is not None)

    def _listed(self, name: str) -> list[Any]:
        column = []
        for file in self._source.files:
            assert file.listing
            first = file.listing.firsts[os.path.basename(file.path)]
            column += getattr(self.contents[file.listing.path].images, name)[first : first + len(file)]
        return column

    def _count(self, number: tf.Tensor, serialized: tf.Tensor) -> dict[str, tf.Tensor]:
        objects = self.read(serialized).objects
        labels = tf.unique(objects.where(~objects.crowds).labels).y
        return {
            "objects": tf.shape(objects.labels),
            "crowds": tf.math.count_nonzero(objects.crowds)[None],
            "labels": tf.stack([tf.zeros_like(labels) + number, labels], axis=1),
        }

    def _measure(self, number: tf.Tensor, serialized: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"sizes": image_size(self.read(serialized).encoded)[None]}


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

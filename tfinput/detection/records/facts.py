"""What is known of a set of detection records without decoding them."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import tensorflow as tf

from tfinput.detection.records import decoding, faults
from tfinput.detection.records.faults import Fault
from tfinput.errors import DataError, escaped
from tfinput.image.files.decoding import image_size, is_png
from tfinput.sources.cache import Arrays, cached
from tfinput.sources.tfrecord import schema, tfds
from tfinput.sources.tfrecord.records import Listing, Records
from tfinput.sources.tfrecord.survey import survey
from tfinput.tensors import Tensors
from tfinput.tracing import eagerly, without_autograph

# Records with no manifest are read through at the first start only if there are this few bytes of them.
_QUICK_BYTES = 1 << 30
# More bytes than that are judged by the first records of a few files.
_SAMPLED_FILES, _SAMPLED_RECORDS = 4, 512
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


@dataclasses.dataclass(frozen=True, eq=False)
class Findings:
    """What is wrong with the records that were looked at.

    Attributes:
        examined: How many those are.
        faults: For each fault that was met, how many cases it has, and the first record with one.
        names: The names that the records give each label, before any label_offset.
    """

    examined: int
    faults: dict[Fault, tuple[int, int]]
    names: dict[int, list[str]]

    @classmethod
    def of(cls, arrays: Arrays) -> "Findings":
        counts, numbers = arrays["fault_counts"], arrays["examined"]
        met = {
            fault: (int(column.sum()), int(numbers[column > 0].min()))
            for fault, column in zip(Fault, counts.T, strict=True)
            if column.any()
        }
        names: dict[int, list[str]] = {}
        for label, _, name in (pair.partition(" ") for pair in arrays["named_labels"].tolist()):
            names.setdefault(int(label), []).append(name)
        return cls(len(numbers), met, names)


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
        kinds = {tfds.object_classes(folder) for folder in set(map(os.path.dirname, paths))}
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

    @property
    def may_be_shrunk(self) -> bool:
        return not self.listed or any(content.max_side for content in self.contents.values())

    def findings(self, *, thorough: bool) -> Findings:
        """Returns the faults of all the records, or unless `thorough` of a sample. Converted ones have none."""
        if self.listed:
            return Findings(len(self), {}, {})
        return Findings.of(self._surveyed if thorough else self._sampled)

    @functools.cached_property
    def census(self) -> Census:
        if not self.listed:
            return Census(**{field.name: self._surveyed[field.name] for field in dataclasses.fields(Census)})
        pairs = [(record, label) for record, labels in enumerate(self._listed("labels")) for label in labels]
        heights, widths, objects, crowds = (
            np.array(self._listed(name), np.int64) for name in ("heights", "widths", "objects", "crowds")
        )
        labels = np.array(pairs, np.int64).reshape(-1, 2)
        return Census(np.stack([heights, widths], axis=1), objects, crowds, labels, np.zeros(0, np.int64))

    def place(self, number: int) -> str:
        """Returns where a record is, in the words of the errors that loading raises."""
        return eagerly(
            lambda: self.reader().name(tf.constant(number, tf.int64)).numpy().decode(errors="replace")
        )

    def read(self, serialized: tf.Tensor) -> decoding.Record:
        return decoding.read_record(serialized, masks=False, tfds=self.tfds_names is not None)

    def _listed(self, name: str) -> list[Any]:
        column = []
        for file in self.files:
            assert file.listing
            first = file.listing.firsts[os.path.basename(file.path)]
            column += getattr(self.contents[file.listing.path].images, name)[first : first + len(file)]
        return column

    @functools.cached_property
    def _surveyed(self) -> Arrays:
        return cached(f"detection census and {len(Fault)} faults", self.paths, self._take_census)

    @functools.cached_property
    def _sampled(self) -> Arrays:
        return cached(f"a sample's {len(Fault)} faults", self.paths, self._take_sample)

    @without_autograph
    def _facts(
        self, number: tf.Tensor, serialized: tf.Tensor, extras: bool = True, measures: bool = True
    ) -> Tensors:
        record = self.read(serialized)
        size = image_size(record.encoded) if measures else tf.ones([2], tf.int32)
        objects = faults.mend(record.objects)
        labels = tf.unique(objects.where(~objects.crowds).labels).y
        # An empty string is a record with no keys.
        lists = faults.read_extras(serialized if extras else tf.constant(""))
        return {
            "number": number[None],
            "has_image": (tf.io.is_jpeg(record.encoded) | is_png(record.encoded))[None],
            "sizes": size[None],
            "objects": tf.shape(objects.labels),
            "crowds": tf.math.count_nonzero(objects.crowds)[None],
            "labels": tf.stack([tf.zeros_like(labels) + number, labels], axis=1),
            "fault_counts": faults.count_faults(record, size, lists)[None],
            "named_labels": faults.named_labels(record, lists),
        }

    def _take_sample(self) -> Arrays:
        sequence = self.reader().sequence
        assert sequence
        lengths = np.diff(self.firsts)
        files = np.flatnonzero(lengths)
        files = files[:: len(files) // _SAMPLED_FILES + 1]
        counts = np.minimum(lengths[files], _SAMPLED_RECORDS // len(files))
        starts = tf.data.Dataset.from_tensor_slices((files, self.firsts[files], counts)).flat_map(
            without_autograph(lambda file, first, count: sequence(file, 0 * first, count).enumerate(first))
        )
        return _fault_arrays(list(starts.map(self._facts).ignore_errors().as_numpy_iterator()))

    def _take_census(self) -> Arrays:
        found, failed = survey(self, self._facts)
        parts = [found]
        if failed.size:
            # The objects of a record whose image is broken still count.
            unmeasured, _ = survey(self, functools.partial(self._facts, extras=False, measures=False), failed)
            parts.append(unmeasured)
            # Or only a key that loading does not read was at fault, as it may have any type.
            if unmeasured and (again := unmeasured["number"][unmeasured["has_image"]]).size:
                measured, _ = survey(self, functools.partial(self._facts, extras=False), again)
                failed = np.setdiff1d(failed, measured.get("number", failed[:0]))
                if measured:
                    parts.append({key: measured[key] for key in ("number", "sizes")})
        ones = np.ones(len(self), np.int64)
        census = {"sizes": np.stack([ones, ones], axis=1), "objects": ones, "crowds": 0 * ones}
        for part in filter(None, parts):
            for key in census.keys() & part.keys():
                census[key][part["number"]] = part[key]
        parts = [part for part in parts if "labels" in part]
        labels = np.concatenate([np.zeros([0, 2], np.int64), *(part["labels"] for part in parts)])
        return {
            **census,
            "labels": labels,
            "failed": failed,
            **_fault_arrays(parts),
        }


def _fault_arrays(parts: list[Arrays]) -> Arrays:
    pairs = {pair.decode(errors="replace") for part in parts for pair in set(part["named_labels"])}
    return {
        "examined": np.concatenate([np.zeros(0, np.int64), *(part["number"] for part in parts)]),
        "fault_counts": np.concatenate(
            [np.zeros([0, len(Fault)], np.int64), *(part["fault_counts"] for part in parts)]
        ),
        "named_labels": np.array(sorted(pairs), str),
    }


def _content(listing: Listing) -> schema.Content:
    try:
        return msgspec.convert(listing.content, schema.Content)
    except msgspec.ValidationError as error:
        raise DataError(
            f"{listing.path} (task {escaped(listing.task)}) is not a detection manifest: {error}."
        ) from None

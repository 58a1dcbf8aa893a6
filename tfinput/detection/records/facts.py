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
from tfinput.image.files import ids
from tfinput.image.files.decoding import image_size, is_png
from tfinput.image.files.exif import turned_size
from tfinput.sources.cache import Arrays, cached
from tfinput.sources.tfrecord import schema, tfds
from tfinput.sources.tfrecord.records import Listing, Records
from tfinput.sources.tfrecord.survey import survey
from tfinput.tensors import Tensors
from tfinput.tracing import eagerly, without_autograph


@dataclasses.dataclass(frozen=True, eq=False)
class Census:
    """What each of n records holds. One that cannot be read counts as a tiny image, with one object of no class.

    Attributes:
        sizes: [n, 2], each image's (height, width).
        objects, crowds: [n], how many it has. Crowds are objects too.
        labels: [m, 2], the distinct (record, label) pairs outside crowds.
        crowd_labels: [k, 2], such a pair for each crowd. A manifest tells only those of classes that have nothing
            else, and not their records, so they count for one of its own.
        failed: The numbers of the records whose image or objects cannot be read.
    """

    sizes: np.ndarray
    objects: np.ndarray
    crowds: np.ndarray
    labels: np.ndarray
    crowd_labels: np.ndarray
    failed: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Findings:
    """What a pass found in records that no manifest vouches for.

    Attributes:
        faults: For each fault that was met, how many cases it has, and the first record with one.
        names: By a file's number, the distinct names that its records give each label, before any label_offset.
        converted: The numbers of the files that `tfinput convert` wrote.
        turned, flagged: Whether any image is turned by its EXIF, and any object is marked difficult or group_of.
    """

    faults: dict[Fault, tuple[int, int]] = dataclasses.field(default_factory=dict)
    names: dict[int, dict[int, list[str]]] = dataclasses.field(default_factory=dict)
    converted: Sequence[int] = ()
    turned: bool = False
    flagged: bool = False

    @classmethod
    def of(cls, arrays: Arrays) -> "Findings":
        met = {
            fault: (int(column.sum()), int(arrays["number"][column > 0].min()))
            for fault, column in zip(Fault, arrays["fault_counts"].reshape(-1, len(Fault)).T, strict=True)
            if column.any()
        }
        names: dict[int, dict[int, list[str]]] = {}
        for file, label, name in (each.split(" ", 2) for each in arrays["named_labels"].tolist()):
            known = names.setdefault(int(file), {}).setdefault(int(label), [])
            if name and name.casefold() not in map(str.casefold, known):
                known.append(name)
        named = {file: {label: each for label, each in own.items() if each} for file, own in names.items()}
        flags = (bool(arrays[key].any()) for key in ("turned", "flagged"))
        return cls(met, named, np.unique(arrays["converted"]).tolist(), *flags)


class DetectionRecords(Records):
    """Facts come from the manifests, or else from one cached pass over the records when first asked for.

    Attributes:
        contents: The content of each manifest, by its path.
        listed: Whether every file has a manifest.
        tfds: What a TensorFlow Datasets folder says of its objects, or None for any other records.
        ignores_exif: Whether an image stays as it is stored where its record's size cannot tell.
    """

    def __init__(self, paths: Sequence[str], ignores_exif: bool = False) -> None:
        super().__init__(paths)
        listings = dict.fromkeys(file.listing for file in self.files)
        self.contents = {listing.path: _content(listing) for listing in listings if listing}
        self.listed, self.ignores_exif = None not in listings, ignores_exif
        kinds = {tfds.objects_of(folder) for folder in set(map(os.path.dirname, paths))}
        if len(kinds) > 1:
            raise DataError(
                f"{paths[0]} and the files with it mix a TensorFlow Datasets folder with records whose "
                "keys or classes differ. Make them separate tasks of a mixture."
            )
        self.tfds = kinds.pop()

    @property
    def may_be_shrunk(self) -> bool:
        return not self.listed or any(content.max_side for content in self.contents.values())

    @property
    def has_flags(self) -> bool:
        return self.findings.flagged or any(content.difficult_objects for content in self.contents.values())

    @functools.cached_property
    def findings(self) -> Findings:
        return Findings() if self.listed else Findings.of(self._surveyed)

    @functools.cached_property
    def census(self) -> Census:
        if not self.listed:
            return Census(**{field.name: self._surveyed[field.name] for field in dataclasses.fields(Census)})
        pairs = [(record, label) for record, labels in enumerate(self._listed("labels")) for label in labels]
        heights, widths, objects, crowds = (
            np.array(self._listed(name), np.int64) for name in ("heights", "widths", "objects", "crowds")
        )
        firsts = {
            file.listing: first for file, first in zip(self.files, self.firsts, strict=False) if len(file)
        }
        crowd_pairs = [
            (first, label)
            for listing, first in firsts.items()
            if listing
            for label in _only_crowds(self.contents[listing.path])
        ]
        labels, crowd_labels = (np.array(each, np.int64).reshape(-1, 2) for each in (pairs, crowd_pairs))
        return Census(
            np.stack([heights, widths], axis=1), objects, crowds, labels, crowd_labels, np.zeros(0, np.int64)
        )

    @functools.cached_property
    def repeated_ids(self) -> np.ndarray:
        """The numbers, in order, of the records whose id an earlier record has, with another image."""
        if self.listed and len(self.contents) == 1:
            return np.zeros(0, np.int64)
        if self.listed and all(content.images.source_ids for content in self.contents.values()):
            numbers, images = np.arange(len(self)), np.array(self._listed("digests"))
            stated = eagerly(
                lambda: ids.source_ids(tf.constant(self._listed("source_ids"), tf.string)).numpy()
            )
        else:
            order = np.argsort(self._surveyed["number"])
            numbers, stated, images = (self._surveyed[key][order] for key in ("number", "ids", "images"))
        _, first, which = np.unique(stated, return_index=True, return_inverse=True)
        return numbers[images != images[first][which]]

    def label_offsets(self, label_offset: int | None) -> np.ndarray:
        """Returns what is added to the labels of each file."""
        foreign = np.array([not (file.listing or self.tfds) for file in self.files])
        foreign[list(self.findings.converted)] = False
        return foreign * (label_offset or 0)

    def place(self, number: int) -> str:
        """Returns where a record is, in the words of the errors that loading raises."""
        return eagerly(
            lambda: self.reader().name(tf.constant(number, tf.int64)).numpy().decode(errors="replace")
        )

    def _listed(self, name: str) -> list[Any]:
        column = []
        for file in self.files:
            assert file.listing
            first = file.listing.firsts[os.path.basename(file.path)]
            column += getattr(self.contents[file.listing.path].images, name)[first : first + len(file)]
        return column

    @functools.cached_property
    def _surveyed(self) -> Arrays:
        purpose = f"detection census 2, with {len(Fault)} faults and ignores_exif {self.ignores_exif}"
        return cached(purpose, self.paths, self._take_census)

    @without_autograph
    def _facts(
        self, number: tf.Tensor, serialized: tf.Tensor, extras: bool = True, measures: bool = True
    ) -> Tensors:
        record = decoding.read_record(serialized, masks=False, flags=extras, tfds=self.tfds)
        # An empty string is a record with no keys.
        optional = serialized if extras else tf.constant("")
        lists, size, turn = faults.read_extras(optional), tf.ones([2], tf.int32), tf.zeros([3], tf.bool)
        if measures:
            # TensorFlow Datasets reads its images as they are stored.
            turn = turn if self.tfds else decoding.read_turn(optional, record.encoded, not self.ignores_exif)
            size = turned_size(image_size(record.encoded), turn)
        objects, file = faults.mend(record.objects), tf.searchsorted(self.firsts, number[None], "right") - 1
        labels, crowd_labels = (
            tf.unique(objects.where(~objects.crowds).labels).y,
            objects.where(objects.crowds).labels,
        )
        return {
            "number": number[None],
            "has_image": (tf.io.is_jpeg(record.encoded) | is_png(record.encoded))[None],
            "sizes": size[None],
            "objects": tf.shape(objects.labels),
            "crowds": tf.math.count_nonzero(objects.crowds)[None],
            "labels": tf.stack([tf.zeros_like(labels) + number, labels], axis=1),
            "crowd_labels": tf.stack([tf.zeros_like(crowd_labels) + number, crowd_labels], axis=1),
            "ids": decoding.source_id(record, False)[None],
            "images": ids.hashed(record.encoded)[None],
            "turned": tf.reduce_any(turn)[None],
            "flagged": tf.reduce_any([tf.reduce_any(lists[key] > 0) for key in decoding.FLAGS])[None],
            "converted": file[: tf.size(lists[schema.VERSION])],
            "fault_counts": faults.count_faults(record, size, decoding.stated_size(optional), lists)[None],
            "named_labels": tf.strings.join(
                [tf.strings.as_string(file[0]), faults.named_labels(record, lists)], " "
            ),
        }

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
        pairs = {pair.decode(errors="replace") for part in parts for pair in set(part["named_labels"])}

        def joined(key: str) -> np.ndarray:
            return np.concatenate([part[key] for part in parts]) if parts else np.zeros(0, np.int64)

        kept = ("number", "ids", "images", "turned", "flagged", "converted", "fault_counts")
        census |= {key: joined(key).reshape(-1, 2) for key in ("labels", "crowd_labels")}
        return (
            census
            | {key: joined(key) for key in kept}
            | {"failed": failed, "named_labels": np.array(sorted(pairs), str)}
        )


def _only_crowds(content: schema.Content) -> list[int]:
    """Returns the label of each object whose class has nothing but crowds."""
    trained = {label for labels in content.images.labels for label in labels}
    return [
        each.label for each in content.categories if each.label not in trained for _ in range(each.objects)
    ]


def _content(listing: Listing) -> schema.Content:
    try:
        return msgspec.convert(listing.content, schema.Content)
    except msgspec.ValidationError as error:
        raise DataError(
            f"{listing.path} (task {escaped(listing.task)}) is not a detection manifest: {error}."
        ) from None

"""The one pass over records that no manifest lists: what they hold, and what is wrong with them."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfinput.classes import plain
from tfinput.detection.records import decoding, faults
from tfinput.detection.records.faults import Fault
from tfinput.detection.records.tfds_layout import TfdsLayout
from tfinput.image.files import ids
from tfinput.image.files.decoding import image_size, is_deep, is_png, loses_detail
from tfinput.image.files.exif import turned_size
from tfinput.sources.cache import Arrays
from tfinput.sources.tfrecord import schema
from tfinput.sources.tfrecord.records import Records
from tfinput.sources.tfrecord.survey import survey
from tfinput.tensors import Tensors
from tfinput.tracing import without_autograph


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
        loses_detail: Whether most 16-bit images keep few levels in their high bytes. A few may just be dark.
    """

    faults: dict[Fault, tuple[int, int]] = dataclasses.field(default_factory=dict)
    names: dict[int, dict[int, list[str]]] = dataclasses.field(default_factory=dict)
    converted: Sequence[int] = ()
    turned: bool = False
    flagged: bool = False
    loses_detail: bool = False

    @classmethod
    def of(cls, arrays: Arrays) -> "Findings":
        met = {
            fault: (int(column.sum()), int(arrays["number"][column > 0].min()))
            for fault, column in zip(Fault, arrays["fault_counts"].reshape(-1, len(Fault)).T, strict=True)
            if column.any()
        }
        names: dict[int, dict[int, list[str]]] = {}
        for file, label, name in (each.split(" ", 2) for each in arrays["named_labels"].tolist()):
            if name and plain(name) not in map(plain, names.get(int(file), {}).get(int(label), [])):
                names.setdefault(int(file), {}).setdefault(int(label), []).append(name)
        turned, flagged = (bool(arrays[key].any()) for key in ("turned", "flagged"))
        poor = 2 * int(arrays["loses_detail"].sum()) > arrays["loses_detail"].size
        return cls(met, names, np.unique(arrays["converted"]).tolist(), turned, flagged, poor)


def take_census(source: Records, tfds: TfdsLayout | None, ignores_exif: bool) -> Arrays:
    """Reads every record, and returns the arrays of a Census and of Findings, with `ids` and hashed `images`."""
    facts = functools.partial(_facts, source.firsts, tfds, ignores_exif)
    found, failed = survey(source, facts)
    parts = [found]
    if failed.size:
        # The objects of a record whose image is broken still count.
        unmeasured, _ = survey(source, functools.partial(facts, extras=False, measures=False), failed)
        parts.append(unmeasured)
        # Or only a key that loading does not read was at fault, as it may have any type.
        if unmeasured and (again := unmeasured["number"][unmeasured["has_image"]]).size:
            measured, _ = survey(source, functools.partial(facts, extras=False), again)
            failed = np.setdiff1d(failed, measured.get("number", failed[:0]))
            if measured:
                parts.append({key: measured[key] for key in ("number", "sizes")})
    ones = np.ones(len(source), np.int64)
    census = {"sizes": np.stack([ones, ones], axis=1), "objects": ones, "crowds": 0 * ones}
    for part in filter(None, parts):
        for key in census.keys() & part.keys():
            census[key][part["number"]] = part[key]
    parts = [part for part in parts if "labels" in part]
    pairs = {pair.decode(errors="replace") for part in parts for pair in set(part["named_labels"])}

    def joined(key: str) -> np.ndarray:
        return np.concatenate([part[key] for part in parts]) if parts else np.zeros(0, np.int64)

    kept = ("number", "ids", "images", "turned", "flagged", "loses_detail", "converted", "fault_counts")
    census |= {key: joined(key).reshape(-1, 2) for key in ("labels", "crowd_labels")}
    census |= {key: joined(key) for key in kept}
    return census | {"failed": failed, "named_labels": np.array(sorted(pairs), str)}


@without_autograph
def _facts(
    firsts: np.ndarray,
    tfds: TfdsLayout | None,
    ignores_exif: bool,
    number: tf.Tensor,
    serialized: tf.Tensor,
    extras: bool = True,
    measures: bool = True,
) -> Tensors:
    record = decoding.read_record(serialized, masks=False, flags=extras, tfds=tfds)
    # An empty string is a record with no keys.
    optional = serialized if extras else tf.constant("")
    lists, size, turn = faults.read_extras(optional), tf.ones([2], tf.int32), tf.zeros([3], tf.bool)
    if measures:
        # TensorFlow Datasets reads its images as they are stored.
        turn = turn if tfds else decoding.read_turn(optional, record.encoded, not ignores_exif)
        size = turned_size(image_size(record.encoded), turn)
    objects, file = faults.mend(record.objects), tf.searchsorted(firsts, number[None], "right") - 1
    labels = tf.unique(objects.where(~objects.crowds).labels).y
    crowd_labels = objects.where(objects.crowds).labels
    is_foreign = measures & tf.equal(tf.size(lists[schema.VERSION]), 0)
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
        "loses_detail": tf.cond(
            is_foreign & is_deep(record.encoded),
            lambda: loses_detail(record.encoded)[None],
            lambda: tf.zeros([0], tf.bool),
        ),
        "converted": file[: tf.size(lists[schema.VERSION])],
        "fault_counts": faults.count_faults(record, size, decoding.stated_size(optional), lists)[None],
        "named_labels": tf.strings.join(
            [tf.strings.as_string(file[0]), faults.named_labels(record, lists)], " "
        ),
    }

"""Counts the objects that a mode gets of its records, once their classes are changed."""

import dataclasses

import numpy as np
import tensorflow as tf

from tfinput.classes import DROPPED
from tfinput.detection.records import faults
from tfinput.detection.records.decoder import Decoder
from tfinput.settings import Mode
from tfinput.sources.cache import Arrays, cached
from tfinput.sources.tfrecord.survey import survey
from tfinput.tensors import Tensors
from tfinput.tracing import eagerly


@dataclasses.dataclass(frozen=True, eq=False)
class Tally:
    """What the stream gives for each of a source's n records.

    Attributes:
        kept: bool [n], whether the record belongs to the mode.
        counts: [n], its objects, with the crowds unless the mode skips them.
        labels: [m, 2], the distinct (record, label) pairs outside crowds.
        crowd_labels: [k], the label of each crowd that the census knows of.
    """

    kept: np.ndarray
    counts: np.ndarray
    labels: np.ndarray
    crowd_labels: np.ndarray

    @classmethod
    def of(cls, decoder: Decoder, mode: Mode, kept: np.ndarray | None) -> "Tally":
        source, labels, options = decoder.source, decoder.labels, decoder.options
        assert source is not None and labels
        census, offsets = source.census, source.label_offsets(options.label_offset)

        def renumbered(records: np.ndarray, stored: np.ndarray) -> np.ndarray:
            return eagerly(lambda: np.asarray(labels.renumbered(stored, records)))

        def pairs(stored: np.ndarray) -> np.ndarray:
            records = stored[:, 0]
            new = renumbered(records, stored[:, 1] + offsets[source.file_of(records)])
            return np.stack([records, new], axis=1)[new != DROPPED]

        skips_crowds = mode == "train" and options.skips_crowds
        counts = census.objects - census.crowds * skips_crowds
        if labels.drops:
            # The census does not say how many objects each class has in a record.
            every = _every_object(decoder)
            is_gone = (renumbered(every["record"], every["label"]) == DROPPED) & ~(
                every["crowd"] & skips_crowds
            )
            counts = counts - np.bincount(every["record"][is_gone], minlength=len(source))
        trained = pairs(census.labels)
        return cls(
            np.ones(len(source), bool) if kept is None else kept,
            counts,
            # Two classes of a record may have become one.
            np.unique(trained, axis=0) if labels.keys.size else trained,
            pairs(census.crowd_labels)[:, 1],
        )

    def classes_left_out(self) -> list[int]:
        """Returns the labels that the source has, and the mode's records have not."""
        records, labels = self.labels.T
        return np.setdiff1d(labels, labels[self.kept[records]]).tolist()


def _every_object(decoder: Decoder) -> Arrays:
    """Returns each object's `record`, its `label` before any change of classes, and whether it is a `crowd`."""
    source = decoder.source
    assert source is not None
    options = decoder.options.model_copy(update={"use_instance_mask": False})
    unchanged = dataclasses.replace(decoder, options=options, reads_objects=False)

    def facts_of(number: tf.Tensor, serialized: tf.Tensor) -> Tensors:
        objects = faults.mend(unchanged.read(serialized, number).objects)
        return {
            "record": tf.zeros_like(objects.labels) + number,
            "label": objects.labels,
            "crowd": objects.crowds,
        }

    none = {"record": np.zeros(0, np.int64), "label": np.zeros(0, np.int64), "crowd": np.zeros(0, bool)}
    purpose = f"detection objects, with label_offset {options.label_offset}"
    return cached(purpose, source.paths, lambda: survey(source, facts_of)[0] or none)

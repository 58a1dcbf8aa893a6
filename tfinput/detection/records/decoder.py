"""One serialised record to a Sample."""

import dataclasses

import tensorflow as tf

from tfinput.detection.geometry import Geometry
from tfinput.detection.records import decoding
from tfinput.detection.records.config import RecordOptions
from tfinput.detection.records.decoding import Record
from tfinput.detection.sample import Objects, Sample


@dataclasses.dataclass(frozen=True)
class Decoder:
    """What is known of the records decides how much of each is checked.

    Attributes:
        num_classes: What labels must be below, if that is known.
        reads_objects: False in prediction, where no fault of an object matters.
        keeps_crowds: Whether crowds are among the sample's objects.
        logs_over: Logs each image with more objects than this, for when they cannot be counted beforehand.
        tfds: Whether the keys are those of TensorFlow Datasets.
        converted: Whether manifests list all the records, which were checked as they were written.
    """

    options: RecordOptions
    num_classes: int | None
    reads_objects: bool
    keeps_crowds: bool
    logs_over: int | None = None
    tfds: bool = False
    converted: bool = False

    def __call__(self, serialized: tf.Tensor) -> Sample:
        record = self._read_converted(serialized) if self.converted else self._read_checked(serialized)
        image = decoding.decode_image(record.encoded)
        return Sample(
            image,
            record.objects,
            decoding.source_id(record, self.options.regenerate_source_id),
            Geometry.identity(tf.shape(image)[:2]),
            masks_are_tiles=self.converted,
        )

    def read(self, serialized: tf.Tensor) -> Record:
        """Returns the record, whose `problem` says if it cannot be used with these options."""
        record = decoding.read_record(serialized, masks=self._reads_masks, tfds=self.tfds)
        if not self.reads_objects:
            return record
        objects = self._wanted(record.objects)
        problem = decoding.object_problem(objects, self.num_classes, self._reads_masks)
        return record._replace(
            objects=objects, problem=tf.where(tf.equal(record.problem, ""), problem, record.problem)
        )

    @property
    def _reads_masks(self) -> bool:
        return self.options.use_instance_mask and self.reads_objects

    def _read_checked(self, serialized: tf.Tensor) -> Record:
        record = self.read(serialized)
        checks = [
            tf.debugging.Assert(tf.equal(record.problem, ""), ["Image", record.source_id, record.problem])
        ]
        if self.logs_over and self.reads_objects:
            checks.append(_log_cut(record, self.logs_over))
        with tf.control_dependencies(checks):
            return record._replace(encoded=tf.identity(record.encoded))

    def _read_converted(self, serialized: tf.Tensor) -> Record:
        record = decoding.read_converted(serialized, masks=self._reads_masks)
        return record._replace(objects=self._wanted(record.objects))

    def _wanted(self, objects: Objects) -> Objects:
        if not self.keeps_crowds:
            objects = objects.where(~objects.crowds)
        return (
            objects if self.options.use_category else objects._replace(labels=tf.minimum(objects.labels, 1))
        )


def _log_cut(record: Record, limit: int) -> tf.Tensor:
    count = tf.size(record.objects.labels)

    def log() -> tf.Tensor:
        text = (
            f"objects, and keeps its first {limit} (max_num_instances). `tfinput inspect` counts such images."
        )
        with tf.control_dependencies([tf.print("Image", record.source_id, "has", count, text)]):
            return tf.identity(count)

    return tf.cond(count > limit, log, lambda: count)

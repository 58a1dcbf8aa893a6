"""One serialised record to an image and its objects."""

import dataclasses

import tensorflow as tf

from tfinput.detection.objects.objects import Objects
from tfinput.detection.objects.options import ObjectOptions
from tfinput.detection.records import decoding, faults
from tfinput.detection.records.decoding import Record
from tfinput.image.sample import LazyImage


@dataclasses.dataclass(frozen=True)
class Decoder:
    """What is known of the records decides how much of each is checked.

    Attributes:
        num_classes: What labels must be below, if that is known.
        reads_objects: False in prediction, where no fault of an object matters.
        keeps_crowds: Whether crowds are among the objects.
        logs_over: For records that cannot be counted beforehand. Logs each image with more objects than this,
            and each that loses a box to `faults.mend`.
        tfds: Whether the keys are those of TensorFlow Datasets.
        converted: Whether manifests list all the records, which were checked as they were written.
        may_be_shrunk: False if those manifests say that every image has its original size.
        num_keypoints: How many each object has, by the manifests. 0 reads none.
        defers_jpegs: Whether a JPEG stays encoded, for `antialias` to decode it smaller.
    """

    options: ObjectOptions
    num_classes: int | None
    reads_objects: bool
    keeps_crowds: bool
    logs_over: int | None = None
    tfds: bool = False
    converted: bool = False
    may_be_shrunk: bool = True
    num_keypoints: int = 0
    defers_jpegs: bool = False

    def __call__(self, serialized: tf.Tensor) -> tuple[LazyImage, Objects]:
        record = self._read_converted(serialized) if self.converted else self._read_checked(serialized)
        source_id = decoding.source_id(record, self.options.regenerate_source_id)
        image = LazyImage.of_file(record.encoded, source_id, defers_jpeg=self.defers_jpegs)
        if (stated := record.original_size) is not None:
            image = image._replace(original_size=tf.where(stated > 0, tf.cast(stated, tf.int32), image.size))
        return image, record.objects

    def read(self, serialized: tf.Tensor) -> Record:
        """Returns the record, whose `problem` says if it cannot be used with these options. It is not mended."""
        record = decoding.read_record(
            serialized, masks=self._reads_masks, tfds=self.tfds, label_offset=self.options.label_offset
        )
        if not self.reads_objects:
            return record
        objects = self._wanted(record.objects, serialized)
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
        if self.reads_objects:
            stored = tf.size(record.objects.labels)
            record = record._replace(objects=faults.mend(record.objects))
            if self.logs_over:
                checks += _logs(record, stored, self.logs_over)
        with tf.control_dependencies(checks):
            return record._replace(encoded=tf.identity(record.encoded))

    def _read_converted(self, serialized: tf.Tensor) -> Record:
        record = decoding.read_converted(
            serialized, masks=self._reads_masks, original_size=self.may_be_shrunk
        )
        return record._replace(objects=self._wanted(record.objects, serialized))

    def _wanted(self, objects: Objects, serialized: tf.Tensor) -> Objects:
        if self.num_keypoints:
            objects = objects._replace(keypoints=decoding.read_keypoints(serialized, self.num_keypoints))
        if not self.keeps_crowds:
            objects = objects.where(~objects.crowds)
        return (
            objects if self.options.use_category else objects._replace(labels=tf.minimum(objects.labels, 1))
        )


def _logs(record: Record, stored: tf.Tensor, limit: int) -> list[tf.Tensor]:
    """`stored` is how many objects the record had before it was mended."""
    count = tf.size(record.objects.labels)

    def log_if(condition: tf.Tensor, number: tf.Tensor, text: str) -> tf.Tensor:
        def log() -> tf.Tensor:
            words = "Image", record.source_id, "has", number, f"{text} `tfinput inspect` counts such images."
            with tf.control_dependencies([tf.print(*words)]):
                return tf.identity(count)

        return tf.cond(condition, log, lambda: count)

    return [
        log_if(count > limit, count, f"objects, and keeps its first {limit} (max_num_instances)."),
        log_if(
            stored > count,
            stored - count,
            "boxes that are inverted, empty or outside it, which are left out.",
        ),
    ]

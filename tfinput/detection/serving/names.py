"""Which class each label stands for, and which file each source id."""

import numpy as np
import tensorflow as tf

from tfinput.detection.objects.options import ObjectOptions
from tfinput.detection.records import decoding
from tfinput.detection.records.facts import DetectionRecords
from tfinput.image.files.photos import Photos
from tfinput.sources.cache import Arrays, cached
from tfinput.sources.tfrecord import schema
from tfinput.sources.tfrecord.survey import survey
from tfinput.tensors import Tensors


def class_names(source: DetectionRecords, options: ObjectOptions, *, thorough: bool) -> dict[int, str]:
    """Other converters' records name each object. Unless `thorough`, only a sample of them is read."""
    if not options.use_category:
        return {1: "object"}
    written = {} if source.tfds_names else source.findings(thorough=thorough).names
    own = {label + options.label_offset: " / ".join(sorted(set(names))) for label, names in written.items()}
    return dict(sorted((own | source.class_names).items()))


def file_names(source: DetectionRecords | Photos, regenerate_source_id: bool) -> dict[int, str]:
    if isinstance(source, Photos):
        return dict(zip(source.source_ids.tolist(), source.names, strict=True))

    def name_of(number: tf.Tensor, serialized: tf.Tensor) -> Tensors:
        # TensorFlow Datasets uses the same key.
        stored = tf.io.parse_single_example(
            serialized, {schema.FILENAME: tf.io.FixedLenFeature([1], tf.string, "")}
        )
        source_id = decoding.source_id(source.read(serialized), regenerate_source_id)
        return {"ids": source_id[None], "names": stored[schema.FILENAME]}

    def read_all() -> Arrays:
        found, _ = survey(source, name_of)
        return {
            "ids": np.array(found.get("ids", ()), np.int64),
            "names": np.array(found.get("names", ()), bytes),
        }

    found = cached(f"file names, with regenerate_source_id {regenerate_source_id}", source.paths, read_all)
    pairs = zip(found["ids"].tolist(), found["names"].tolist(), strict=True)
    return {source_id: name.decode(errors="replace") for source_id, name in pairs if name}

"""Which file each source id stands for."""

import numpy as np
import tensorflow as tf

from tfinput.detection.records.decoder import Decoder
from tfinput.sources.cache import Arrays, cached
from tfinput.sources.tfrecord import schema
from tfinput.sources.tfrecord.survey import survey
from tfinput.tensors import Tensors


def file_names(decoder: Decoder, kept: np.ndarray | None) -> dict[int, str]:
    """Takes the decoder of prediction, which no fault of an object stops. `kept` is as `Splits.kept` gives it."""
    source = decoder.source
    assert source is not None

    def name_of(number: tf.Tensor, serialized: tf.Tensor) -> Tensors:
        # TensorFlow Datasets uses the same key.
        stored = tf.io.parse_single_example(
            serialized, {schema.FILENAME: tf.io.FixedLenFeature([1], tf.string, "")}
        )
        source_id = decoder.source_id(decoder.read(serialized, number), number)
        return {"numbers": number[None], "ids": source_id[None], "names": stored[schema.FILENAME]}

    def read_all() -> Arrays:
        found, _ = survey(source, name_of)
        return {
            "numbers": np.array(found.get("numbers", ()), np.int64),
            "ids": np.array(found.get("ids", ()), np.int64),
            "names": np.array(found.get("names", ()), bytes),
        }

    purpose = f"file names, ids and numbers, with regenerate_source_id {decoder.options.regenerate_source_id}"
    found = cached(purpose, source.paths, read_all)
    rows = slice(None) if kept is None else kept[found["numbers"]]
    pairs = zip(found["ids"][rows].tolist(), found["names"][rows].tolist(), strict=True)
    return {source_id: name.decode(errors="replace") for source_id, name in pairs if name}

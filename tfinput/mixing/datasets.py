"""Lets a plain dataset of batches stand in a mixture."""

from collections.abc import Mapping

import tensorflow as tf

from tfinput.consumers.continuity import StreamIdentity
from tfinput.errors import ConfigError, DataError
from tfinput.pipeline.input_fn import InputFn, Request
from tfinput.plan.plan import Worker
from tfinput.settings import Mode
from tfinput.tensors import Example, ExampleSpec, Specs, Tensors


class PlainDataset(InputFn):
    """Each element is one step's global batch: (features, labels), or features alone."""

    prefetch = 0
    finishes_on_device = False

    def __init__(self, name: str, dataset: tf.data.Dataset, *, allow_overlap: bool) -> None:
        if isinstance(dataset.element_spec, Mapping):
            dataset = dataset.map(lambda features: (features, {}))
        spec = dataset.element_spec
        if not (isinstance(spec, tuple) and len(spec) == 2 and all(isinstance(p, Mapping) for p in spec)):
            raise ConfigError(
                f"Task {name!r} must yield a dict of features, or (features, labels) as two dicts, "
                f"but yields {spec}. Name its tensors in a map."
            )
        check_batched(name, spec)
        self._name, self._dataset, self._allow_overlap = name, dataset, allow_overlap
        self._modes: set[Mode] = set()
        self._cardinality = tf.get_static_value(dataset.cardinality())
        self._rows = tf.nest.flatten(spec)[0].shape[0]
        if self._cardinality == 0:
            raise DataError(f"Task {name!r} has no batches. Give it data, or take it out of the mixture.")

    def batches(self, request: Request) -> tf.data.Dataset:
        if request.batch_size not in (None, self._rows):
            raise ConfigError(
                f"Task {self._name!r} is a dataset that is batched already, so params['batch_size'] "
                f"cannot make its batches {request.batch_size}. Batch it by that size, with drop_remainder."
            )

        def for_evaluation(features: Tensors, labels: Tensors) -> Example:
            rows = tf.shape(tf.nest.flatten((features, labels))[0])[0] if self._rows is None else self._rows
            return {"valid": tf.ones([rows]), **features}, labels if request.mode == "eval" else {}

        stream = self._dataset.repeat() if request.mode == "train" else self._dataset.map(for_evaluation)
        stream = stream.skip(request.start_step) if request.start_step else stream
        return stream if request.worker.replicas == 1 else self._parts(stream, request.worker)

    def note_use(self, mode: Mode) -> None:
        if {"train", "eval"} <= self._modes | {mode} and not self._allow_overlap:
            raise DataError(
                f"Task {self._name!r} is one dataset, so it would be evaluated on the batches that it is trained "
                "on. Mix the held-out datasets in a mixture of their own, or pass allow_overlap=True."
            )
        self._modes.add(mode)

    def _parts(self, stream: tf.data.Dataset, worker: Worker) -> tf.data.Dataset:
        if self._rows is not None and self._rows % worker.replicas:
            raise ConfigError(
                f"Task {self._name!r}: a global batch of {self._rows} cannot be split evenly over "
                f"{worker.replicas} replicas."
            )
        size = None if self._rows is None else self._rows // worker.replicas

        def part_of(batch: tf.Tensor, replica: tf.Tensor) -> tf.Tensor:
            rows = tf.shape(batch, tf.int64)[0]
            part = batch[rows * replica // worker.replicas : rows * (replica + 1) // worker.replicas]
            return tf.ensure_shape(part, [size, *batch.shape[1:]])

        def own_parts(*example: Tensors) -> tf.data.Dataset:
            first = worker.number * worker.own_replicas
            return tf.data.Dataset.range(first, first + worker.own_replicas).map(
                lambda replica: tf.nest.map_structure(lambda batch: part_of(batch, replica), example)
            )

        return stream.flat_map(own_parts)

    def steps(self, mode: str = "train") -> int:
        if self._cardinality is None or self._cardinality < 0:
            raise ConfigError(
                f"Task {self._name!r} is a dataset of unknown or endless length. Pass one that does not "
                "repeat, and state its length with tf.data.experimental.assert_cardinality."
            )
        return int(self._cardinality)

    def stream_identity(self, batch_size: int | None = None) -> StreamIdentity:
        """A dataset shows only its size."""
        return {
            "batch_size": self._rows,
            "batches": None if self._cardinality is None else int(self._cardinality),
        }

    def examples(self) -> int:
        """Returns the rows in one pass, counting every batch as being as large as the first."""
        steps = self.steps()
        return steps * (self._rows or len(tf.nest.flatten(next(iter(self._dataset)))[0]))

    def count_rows(self) -> int:
        """Returns the real rows in one pass, which it reads."""
        if self._cardinality == tf.data.INFINITE_CARDINALITY:
            raise ConfigError(f"Task {self._name!r} never ends, so it cannot be evaluated. Do not repeat it.")
        return sum(int(tf.math.count_nonzero(each["valid"])) for each, _ in self.batches(Request("eval")))

    def training_spec(self, batch_size: int | None) -> ExampleSpec:
        return self._dataset.element_spec

    def training_features(self, batch_size: int | None) -> Specs:
        return self._dataset.element_spec[0]

    def finish_batch(self, features: Tensors, labels: Tensors) -> Example:
        return features, labels

    def label_weights(self, features: Tensors, labels: Tensors) -> Tensors:
        return {}


def check_batched(name: str, spec: Example) -> None:
    """Refuses what cannot be given a placeholder or be split over replicas."""
    for key, leaf in [*spec[0].items(), *spec[1].items()]:
        if not isinstance(leaf, tf.TensorSpec) or not leaf.shape.rank:
            raise ConfigError(
                f"Task {name!r}: {key!r} must be a dense tensor of known rank that leads with the batch "
                f"dimension, but is {leaf}. Batch and pad the dataset, and keep its dicts flat."
            )

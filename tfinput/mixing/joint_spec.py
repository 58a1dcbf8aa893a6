"""The one structure that all steps of a mixture have, and the placeholders that complete a batch to it."""

from collections.abc import Collection, Mapping
from typing import TypeVar

import tensorflow as tf

from tfinput.errors import ConfigError
from tfinput.mixing.config import Placeholders
from tfinput.tensors import Example, ExampleSpec, Specs, Tensors
from tfinput.tracing import without_autograph

TASK_ID = "task_id"
_TOKEN_IDS = "token_ids"

T = TypeVar("T")


def prefixed(prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    return {f"{prefix}.{key}": value for key, value in values.items()}


def under(prefix: str, values: Mapping[str, T]) -> dict[str, T]:
    """Undoes `prefixed`, and leaves out the keys that have another prefix."""
    start = f"{prefix}."
    return {key.removeprefix(start): value for key, value in values.items() if key.startswith(start)}


class JointSpec:
    """The union of some tasks' batches. Their keys have their final names already.

    The placeholder of a key in `per_token` is as long as the batch's `token_ids`, because so is the output of a
    tagging or language-model head.
    """

    def __init__(
        self, specs: Mapping[str, ExampleSpec], placeholders: Placeholders, per_token: Collection[str] = ()
    ) -> None:
        self._empty = placeholders == "empty"
        self._per_token = set() if self._empty else set(per_token)
        self._spec = (
            _union({name: spec[0] for name, spec in specs.items()}, "feature"),
            _union({name: spec[1] for name, spec in specs.items()}, "label"),
        )

    def complete(self, example: Example, ids: Mapping[str, int]) -> Example:
        """Adds what one batch lacks, and a [B, 1] feature for each of `ids`."""
        rows = _static_rows(example)
        if rows is None:
            rows = tf.shape(tf.nest.flatten(example)[0])[0]
        return _merged(example, self._lacking(example, rows, ids))

    def completed(self, batches: tf.data.Dataset, ids: Mapping[str, int]) -> tf.data.Dataset:
        """Applies `complete` to every batch. With a fixed batch size, all steps share one set of tensors."""
        spec = batches.element_spec
        rows = _static_rows(spec)
        if rows is None or self._lacks_tokens_of_varying_length(spec):
            return batches.map(without_autograph(lambda *example: self.complete(example, ids)))
        # Made in a map, they stay out of the graph. A map that only regroups its arguments runs no function.
        lacking = tf.data.Dataset.range(1).map(without_autograph(lambda _: self._lacking(spec, rows, ids)))

        def repeated(*made: Tensors) -> tf.data.Dataset:
            # Not from_tensors, which is stateful, and so makes the pipeline serial under op determinism.
            return tf.data.Dataset.range(1).repeat().map(without_autograph(lambda _: made))

        endless = lacking.flat_map(without_autograph(repeated))
        endless = endless.apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY))
        return tf.data.Dataset.zip((batches, endless)).map(without_autograph(_merged))

    def _lacks_tokens_of_varying_length(self, spec: ExampleSpec) -> bool:
        lacking = {
            key for specs, own in zip(self._spec, spec, strict=True) for key in specs if key not in own
        }
        return (
            bool(lacking & self._per_token) and _TOKEN_IDS in spec[0] and spec[0][_TOKEN_IDS].shape[1] is None
        )

    def _tokens(self, features: Tensors | Specs) -> int | tf.Tensor:
        """Returns the length of a batch's `token_ids`, or of their placeholder."""
        if _TOKEN_IDS not in features:
            return self._spec[0][_TOKEN_IDS].shape[1] or 1
        return features[_TOKEN_IDS].shape[1] or tf.shape(features[_TOKEN_IDS])[1]

    def _lacking(self, present: Example, rows: int | tf.Tensor, ids: Mapping[str, int]) -> Example:
        def placeholder(key: str, spec: tf.TensorSpec) -> tf.Tensor:
            if key in self._per_token:
                return tf.zeros([rows, self._tokens(present[0])], spec.dtype)
            return self._placeholder(spec, rows)

        features, labels = (
            {key: placeholder(key, spec) for key, spec in specs.items() if key not in own}
            for specs, own in zip(self._spec, present, strict=True)
        )
        if "valid" in features:
            # Zeros would mark every row of this task as padding.
            features["valid"] = tf.ones_like(features["valid"])
        for key, number in ids.items():
            features[key] = tf.fill([rows, 1], tf.constant(number, tf.int64))
        return features, labels

    def _placeholder(self, spec: tf.TensorSpec, rows: int | tf.Tensor) -> tf.Tensor:
        # One, not none, so that a model can still pool or attend over a dimension that varies.
        shape = [1 if size is None else size for size in spec.shape[1:]]
        if self._empty and shape:
            shape[0] = 0
        return tf.zeros([rows, *shape], spec.dtype)


def _merged(example: Example, more: Example) -> Example:
    return {**example[0], **more[0]}, {**example[1], **more[1]}


def _static_rows(example: Example) -> int | None:
    return next((leaf.shape[0] for leaf in tf.nest.flatten(example) if leaf.shape[0] is not None), None)


def _union(specs: Mapping[str, Specs], kind: str) -> Specs:
    union: Specs = {}
    first_owner: dict[str, str] = {}
    for name, own in specs.items():
        for key, spec in own.items():
            known, owner = union.get(key, spec), first_owner.setdefault(key, name)
            if known.dtype != spec.dtype or known.shape.rank != spec.shape.rank:
                remedy = "rename one" if kind == "feature" else "give the tasks different heads"
                raise ConfigError(
                    f"The {kind} {key!r} is {_described(specs[owner][key])} in task {owner!r}, but "
                    f"{_described(spec)} in task {name!r}. Make the dtype and the rank agree, or {remedy}."
                )
            union[key] = tf.TensorSpec(known.shape.most_specific_compatible_shape(spec.shape), spec.dtype)
    return union


def _described(spec: tf.TensorSpec) -> str:
    return f"{spec.dtype.name} {spec.shape.as_list()}"

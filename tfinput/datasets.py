"""Small datasets that tf.data lacks, or whose usual form has a catch."""

import os
from collections.abc import Callable

import tensorflow as tf
from tensorflow.python.data.ops import map_op

from tfinput.tracing import without_autograph


def single(element: object) -> tf.data.Dataset:
    """Stands for `from_tensors` inside a dataset's function.

    That op is stateful, as is `get_single_element`, and one such makes a pipeline serial under `enable_op_determinism`.
    """
    return tf.data.Dataset.from_tensor_slices(tf.nest.map_structure(lambda leaf: tf.stack([leaf]), element))


def mapped_inline(dataset: tf.data.Dataset, function: Callable[..., object]) -> tf.data.Dataset:
    """Maps a few cheap ops in the calling thread. `Dataset.map` would wait for a thread of the busy pool."""
    # Only this private class offers that. `python -m benchmarks.stream inline` shows what `map` would cost.
    return map_op._MapDataset(
        dataset, without_autograph(function), use_inter_op_parallelism=False, preserve_cardinality=True
    )


def limited(dataset: tf.data.Dataset, count: tf.Tensor | int) -> tf.data.Dataset:
    """Ends after `count` results. Unlike `take` it counts errors too, so one that recurs cannot go on for ever."""
    numbered = tf.data.Dataset.zip((tf.data.Dataset.range(count), dataset))
    return numbered.map(without_autograph(lambda _, element: element))


def tried(dataset: tf.data.Dataset, number: tf.Tensor) -> tf.data.Dataset:
    """Returns (number, first element), or nothing if that raises. `ignore_errors` alone might try for ever."""
    return tf.data.Dataset.zip((tf.data.Dataset.range(number, number + 1), dataset)).ignore_errors()


def guarded(dataset: tf.data.Dataset, problems: tf.data.Dataset) -> tf.data.Dataset:
    """Takes a message from `problems` after each element is made, and raises it in its place unless it is empty."""

    def check(problem: tf.Tensor) -> tf.Tensor:
        with tf.control_dependencies([tf.debugging.Assert(tf.equal(problem, ""), [problem])]):
            return tf.identity(problem)

    both = tf.data.Dataset.zip((dataset, mapped_inline(problems, check)))
    return both.map(without_autograph(lambda element, _: element))


def with_length(dataset: tf.data.Dataset, length: int | None) -> tf.data.Dataset:
    """States how many steps there are, with None for no end. A step that raises is one of them."""
    stated = dataset.apply(
        tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY if length is None else length)
    )
    return stated if length is None else limited(stated, length)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

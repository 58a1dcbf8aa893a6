"""Times a pipeline after each of its stages."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

import tensorflow as tf

from tfinput.pipeline.input_fn import InputFn, Request

# Single records are counted in runs, so that Python's own cost for an element does not show.
_RECORDS_PER_COUNT = 16


class Timing(NamedTuple):
    """The cost of everything up to and including `stage`."""

    stage: str
    examples_a_second: float
    cpu_ms_an_example: float


def time_dataset(stage: str, dataset: tf.data.Dataset, seconds: float) -> Timing:
    """Times an endless dataset, whose elements lead with a batch dimension or are single records."""

    def rows(*element: object) -> tf.Tensor:
        first = tf.nest.flatten(element)[0]
        # Keeps the optimiser from dropping work whose result nothing reads.
        with tf.control_dependencies(tf.nest.flatten(element, expand_composites=True)):
            return tf.shape(first)[0] if first.shape.rank else tf.identity(1)

    counts = dataset.map(rows)
    single = tf.nest.flatten(dataset.element_spec)[0].shape.rank == 0
    iterator = iter(counts.batch(_RECORDS_PER_COUNT if single else 1))
    next(iterator)  # Compiles.
    _drain(iterator, seconds / 4)
    wall, cpu = time.perf_counter(), time.process_time()
    examples = _drain(iterator, seconds)
    return Timing(
        stage, examples / (time.perf_counter() - wall), (time.process_time() - cpu) * 1e3 / examples
    )


def _drain(counts: Iterator[tf.Tensor], seconds: float) -> int:
    end, examples = time.perf_counter() + seconds, 0
    while not examples or time.perf_counter() < end:
        examples += int(next(counts).numpy().sum())
    return examples


def time_stages(input_fn: InputFn, seconds: float) -> Iterator[Timing]:
    """Times the host's stages of training. A mixture is timed whole."""
    request = Request("train", finished=not input_fn.finishes_on_device)
    for name, build in input_fn.endless_stages(request).items():
        yield time_dataset(name, build(), seconds)


def slowest(timings: list[Timing]) -> tuple[str, float]:
    """Returns the stage that adds the most CPU time, and how many ms an example that is."""
    before = [0.0, *(timing.cpu_ms_an_example for timing in timings)]
    added = {
        timing.stage: timing.cpu_ms_an_example - cost for timing, cost in zip(timings, before, strict=False)
    }
    return max(added.items(), key=lambda item: item[1])


def cores_needed(timing: Timing, examples_a_second: float) -> float:
    return math.ceil(timing.cpu_ms_an_example * examples_a_second / 100) / 10

"""What a task supplies. It knows nothing of shuffling, sharding, resuming or mixing."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from tfinput.settings import Mode
from tfinput.sources.tfrecord.records import Records
from tfinput.tracing import with_autograph

Tensors = dict[str, tf.Tensor]
Example = tuple[Tensors, Tensors]
Parse = Callable[[tf.Tensor, tf.Tensor], Example]


@dataclasses.dataclass(frozen=True)
class Sampling:
    """How a task's records fall into epochs and batches. The arrays have one entry a record.

    Attributes:
        repeats: How often a training epoch holds the record, on average. 0 leaves it out.
        groups: Numbers from 0. A batch holds records of one group. Evaluation goes group by group.
        batch_sizes: The global batch size of each group (one entry if there are no groups), in place of
            the config's.
    """

    repeats: np.ndarray | None = None
    groups: np.ndarray | None = None
    batch_sizes: tuple[int, ...] | None = None


class Padding(NamedTuple):
    """The static shape that one example's tensor takes in a batch, and the number that fills it up."""

    shape: Sequence[int]
    fill: int = 0


class BaseTask:
    """The hooks that tasks over records and tasks over tables share."""

    def usual_prefetch(self) -> int:
        """Returns how many batches to keep ready if the config does not say. A dense one may be 100 MB."""
        return 2

    def open(self, files: list[str], mode: Mode) -> Any:
        """Returns the source of one mode's files. It is called once a mode."""
        raise NotImplementedError

    def sampling(self, source: Any, mode: Mode) -> Sampling:
        return Sampling()

    def finish(self, features: Tensors, labels: Tensors) -> Example:
        """Completes one batch, under XLA. `labels` is empty in prediction."""
        return features, labels

    @property
    def has_finish(self) -> bool:
        return type(self).finish is not BaseTask.finish

    def label_weights(self, features: Tensors, labels: Tensors) -> Tensors:
        """Returns Keras sample weights for those labels of a finished batch that need their own."""
        return {}

    def class_names(self) -> Mapping[Any, str]:
        """Returns what the labels in the opened files stand for. Tasks that feed one head must agree."""
        return {}

    def attributes(self) -> Mapping[str, Callable[[], Any]]:
        """Returns the getters of what the input_fn shows as attributes, such as `anchors`."""
        return {}


class Task(BaseTask):
    """A task over TFRecords. Subclass it, write `parse`, and write `finish` if you have a batch stage.

    Those two methods are public. The other hooks may change from release to release.
    """

    def parse(self, record: tf.Tensor, mode: Mode, seed: tf.Tensor) -> Example:
        """Turns one serialised record into (features, labels), two flat dicts.

        `seed`, int64 [2], is for stateless random ops. It differs each time the stream meets the record.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a parse(record, mode, seed) method.")

    def open(self, files: list[str], mode: Mode) -> Records:
        return Records.open(files)

    def parser(self, source: Records, mode: Mode) -> Parse:
        """Returns a function of (record, seed). For tasks whose parsing depends on the source."""
        return with_autograph(lambda record, seed: self.parse(record, mode, seed))

    def static_padding(self, source: Records, mode: Mode) -> Mapping[str, Padding]:
        """Returns how to pad, by key. Padding while stacking writes a large tensor once, and not twice."""
        return {}

    def diagnose(self, source: Records, mode: Mode, record: tf.Tensor) -> tf.Tensor:
        """Returns why a record failed to parse, as a scalar string that is empty if the task cannot tell."""
        return tf.constant("")


class FunctionTask(Task):
    def __init__(self, parse: Callable[[tf.Tensor, Mode, tf.Tensor], Example]) -> None:
        self._parse = parse

    def parse(self, record: tf.Tensor, mode: Mode, seed: tf.Tensor) -> Example:
        return self._parse(record, mode, seed)


class Table(Protocol):
    """Rows held in memory, and fetched many at a time."""

    def __len__(self) -> int: ...

    def reader(self) -> Callable[[tf.Tensor], Tensors]:
        """Returns a graph function from row numbers, int64 [n], to columns that lead with n."""
        ...


class TableTask(BaseTask):
    """A task that parses about a thousand rows a call, because its rows are too small to pay for one each.

    Estimator builds the dataset in a graph of its own, so tensors and lookup tables are made in `reader`
    and `parser`, which run once for each dataset, and are not kept.
    """

    def open(self, files: list[str], mode: Mode) -> Table:
        raise NotImplementedError

    def parser(self, mode: Mode) -> Callable[[Tensors], Example]:
        """Returns a graph function from the columns of n rows to tensors, dense or ragged, that lead with n."""
        raise NotImplementedError

    def collate(self, features: Tensors, labels: Tensors, mode: Mode) -> Example:
        """Turns one batch's slice of the parsed rows into the dense batch."""
        return features, labels

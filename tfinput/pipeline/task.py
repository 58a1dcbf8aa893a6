"""What a task supplies. It knows nothing of shuffling, sharding, resuming or mixing."""

import abc
import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

import numpy as np
from PIL import Image

from tfinput.consumers.keras import Keys
from tfinput.errors import ConfigError, DataError, InvalidAnnotations
from tfinput.pipeline.config import StreamConfig, working_directory
from tfinput.pipeline.loop import Loop
from tfinput.plan.plan import Sampling
from tfinput.settings import Mode
from tfinput.sources import files
from tfinput.sources.holdout import Side
from tfinput.sources.source import Source
from tfinput.sources.splits import WantedSplit
from tfinput.sources.tfrecord import tfds
from tfinput.tensors import IS_PADDING, Example, ExampleSpec, Tensors, padding_marks

Finish = Callable[[Tensors, Tensors], Example]
# The features or the labels of a batch, as NumPy arrays.
Batch = Mapping[str, np.ndarray]
# A picture, or lines of text.
Preview = Image.Image | list[str]

USUAL_PREFETCH = 2


def with_marks(finished: Tensors, given: Tensors) -> Tensors:
    """Returns the labels that `finish` made of `given`, with the marks of their padding.

    A label that is gone takes its mark with it, unless a new label may be the same under another name.
    """
    marks = padding_marks(given)
    if marks and finished.keys() <= given.keys():
        marks = {key: mark for key, mark in marks.items() if key.removesuffix(IS_PADDING) in finished}
    return {**finished, **marks} if marks else finished


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class BoundTask(abc.ABC):
    """A task for one mode, with all that it needs to know about its data.

    Attributes:
        sampling: How the records fall into epochs and batches.
        class_names: By number, or by (output, number). Tasks that feed one head must agree.
        vocabularies: For each feature of token ids, a fingerprint of the vocabulary that numbers them.
    """

    sampling: Sampling = dataclasses.field(default_factory=Sampling)
    class_names: Mapping[int, str] | Mapping[tuple[str, int], str] = dataclasses.field(default_factory=dict)
    vocabularies: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @abc.abstractmethod
    def loop(self) -> Loop:
        """Returns how to parse. It runs for each dataset, so that its tensors belong to that one's graph."""

    @abc.abstractmethod
    def spec(self, rows: int | None) -> ExampleSpec:
        """Returns the (features, labels) of a finished batch of that many rows, without `valid`."""

    @property
    def example_bytes(self) -> int:
        """About how large `finish` makes an example, or 0 if that is no concern."""
        return 0

    def prepare(self) -> list[str]:
        """Fills any cache that a stream would, and says what that holds."""
        return []

    def preview(self, features: Batch, labels: Batch) -> Preview | None:
        """Shows some rows of a finished batch, none of them filler. None means that the task cannot."""
        return None


# A source goes back only to the task that opened it, so a pipeline of any task is a Pipeline[Source, BoundTask].
SourceT = TypeVar("SourceT", bound=Source, covariant=True)
BoundT = TypeVar("BoundT", bound=BoundTask, covariant=True)


class UnboundTask(abc.ABC, Generic[SourceT, BoundT]):
    """A task's settings. It keeps no state: what it has opened and bound is in the `Splits` that it is given."""

    def find(self, patterns: list[str], split: WantedSplit) -> list[str]:
        """Returns the files that a config's patterns mean."""
        return files.resolve(patterns, split)

    @abc.abstractmethod
    def open(self, paths: list[str], mode: Mode, splits: "Splits[SourceT, BoundT]") -> SourceT: ...

    @abc.abstractmethod
    def bind(self, mode: Mode, source: SourceT | None, splits: "Splits[SourceT, BoundT]") -> BoundT:
        """`source` is what `open` returned, or None to bind to no data, which settles the features alone."""

    def with_few_shapes(self, mode: Mode, splits: "Splits[SourceT, BoundT]") -> BoundT:
        """Returns the bound task, or a twin that pads the same batches to only a handful of shapes."""
        return splits.bound(mode)

    def describe(self, mode: Mode, splits: "Splits[SourceT, BoundT]", *, configured: bool) -> Iterable[str]:
        """Gives the task's lines of `tfinput inspect`. Unless `configured`, the user chose files and no settings."""
        return ()

    @property
    def finish(self) -> Finish | None:
        """The compiled stage of a batch, if there is one. A batch holds all that it needs, in every mode."""
        return None

    @property
    def prefetch(self) -> int:
        """How many batches to keep ready if the config does not say, unless they are too large."""
        return USUAL_PREFETCH

    @property
    def keras_keys(self) -> tuple[Keys | None, Keys | None]:
        """The `inputs` and `outputs` of `for_keras` if it is given none. None takes all."""
        return None, None

    @property
    def per_token_keys(self) -> tuple[str, ...]:
        """The features and labels that are as long as `token_ids`, as their placeholders in a mixture then are."""
        return ()

    def label_weights(self, features: Tensors, labels: Tensors) -> Tensors:
        """Returns Keras sample weights for those labels of a finished batch that need their own."""
        return {}

    def parses_like(self, other: "UnboundTask[Source, BoundTask]") -> bool:
        """Whether one task may stand for the other, given that their configs agree."""
        return type(self) is type(other)


class Splits(Generic[SourceT, BoundT]):
    """A task's data, by mode. Each is opened and bound once, at first use, so a machine needs only those it runs.

    Attributes:
        opened: The sources so far.
    """

    def __init__(self, task: UnboundTask[SourceT, BoundT], config: StreamConfig) -> None:
        self._task, self.config, self.patterns = task, config, config.files
        self.opened: dict[Mode, SourceT] = {}
        self._bound: dict[Mode, BoundT] = {}
        self._paths: dict[tuple[tuple[str, ...], WantedSplit], list[str]] = {}
        self._kept: dict[Mode, np.ndarray | None] = {}

    def side(self, mode: Mode) -> Side | None:
        """Returns the mode's side of the holdout, if it has one."""
        config = self.config
        if config.holdout is None or (mode == "predict" and not self._predicts_evaluation):
            return None
        return Side(config.holdout, config.holdout_by, held_out=mode != "train")

    def wanted(self, mode: Mode) -> WantedSplit:
        """Returns which of a data set's own splits the mode reads. Both sides of a holdout read training's."""
        names = self.config.splits
        if self.side(mode):
            return WantedSplit("train", names.train)
        follows = mode == "predict" and self._predicts_evaluation
        return WantedSplit(mode, names.eval if follows else getattr(names, mode))

    def paths(self, mode: Mode) -> list[str]:
        """Returns absolute paths, so that a later change of directory does not matter."""
        # Modes that read the same files share the search, which may walk a million of them.
        key = tuple(self.patterns.of(mode)), self.wanted(mode)
        if key not in self._paths:
            self._paths[key] = self._without_trainings(self._found(mode), mode)
        return self._paths[key]

    def _without_trainings(self, paths: list[str], mode: Mode) -> list[str]:
        """In a list of sets of which some have splits, those that have none are training's alone."""
        patterns = [] if mode == "predict" and self.patterns.predict else self.patterns.of(mode)
        is_shared_list = len(patterns) > 1 and set(patterns) <= set(self.patterns.train or ())
        if not is_shared_list or self.wanted(mode).mode == "train":
            return paths
        shared = list(set(paths).intersection(self.paths_at_hand("train")))
        if len(shared) == len(paths):
            return paths
        # Slices of a TensorFlow Datasets split share its shards.
        whole = {path for path, listed in zip(shared, tfds.sets_of(shared), strict=True) if not listed}
        return [path for path in paths if path not in whole]

    def _found(self, mode: Mode) -> list[str]:
        patterns, start, now = self.patterns.of(mode), self.patterns.start, working_directory()
        for pattern in patterns:
            files.check_scheme(pattern)
        if now != start:
            # A program may also load its config first, and then go to where the data is.
            with _unless_absent(DataError):
                return self._task.find([files.absolute(each, start) for each in patterns], self.wanted(mode))
        return [files.absolute(path, now) for path in self._task.find(patterns, self.wanted(mode))]

    def paths_at_hand(self, mode: Mode) -> list[str]:
        """Returns no paths if the config or this machine lacks the mode's files."""
        with _unless_absent(ConfigError, DataError):
            return self.paths(mode)
        return []

    def lacks_training(self, mode: Mode) -> bool:
        """Whether training, which numbers the classes, has other files than the mode, and they are not here."""
        own = getattr(self.patterns, mode) or self.patterns.eval
        return self.patterns.train not in (None, own) and not self.paths_at_hand("train")

    def require_training(self, mode: Mode) -> None:
        if self.lacks_training(mode):
            raise ConfigError(
                f"The training files ({', '.join(self.patterns.of('train'))}) say what the labels mean, and are not "
                "here. Restore them, or train and evaluate with `classes`. Or, if evaluation numbers its classes as "
                "they do, leave train out of files."
            )

    def source(self, mode: Mode) -> SourceT:
        if mode not in self.opened:
            self.opened[mode] = self._task.open(self.paths(mode), mode, self)
        return self.opened[mode]

    def bound(self, mode: Mode) -> BoundT:
        if mode not in self._bound:
            self._bound[mode] = self._task.bind(mode, self.source(mode), self)
        return self._bound[mode]

    def kept(self, mode: Mode) -> np.ndarray | None:
        """Returns whether each record of the mode's source belongs to the mode, or None if all do."""
        if mode not in self._kept:
            source, side = self.source(mode), self.side(mode)
            kept = source.selected(self.wanted(mode))
            if side and source.side != side:
                on_side = side.keeps(source.holdout_keys(side))
                kept = on_side if kept is None else kept & on_side
            self._kept[mode] = kept
        return self._kept[mode]

    def count(self, mode: Mode) -> int:
        """Returns how many records belong to the mode."""
        kept = self.kept(mode)
        return len(self.source(mode)) if kept is None else int(kept.sum())

    @property
    def _predicts_evaluation(self) -> bool:
        return not (self.patterns.predict or self.config.splits.predict)


@contextlib.contextmanager
def _unless_absent(*errors: type[Exception]) -> Iterator[None]:
    """Suppresses the errors of files that are not there. Annotations that cannot be converted are there."""
    try:
        yield
    except InvalidAnnotations:
        raise
    except errors:
        pass

"""`tfinput.Task`, and how it or a bare parse function reads TFRecords, TFDS, tables and raw files."""

import collections
import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import tensorflow as tf

from tfinput.custom.padded import unwrap
from tfinput.errors import ConfigError, DataError
from tfinput.pipeline.config import StreamConfig, working_directory
from tfinput.pipeline.label_files import label_files
from tfinput.pipeline.record_loop import RecordLoop
from tfinput.pipeline.stacking import Paddings, stack_examples
from tfinput.pipeline.task import BoundTask, Finish, Splits, UnboundTask, with_marks
from tfinput.repeatable import repeatable
from tfinput.settings import AnyCase, Mode
from tfinput.sources import files, raw
from tfinput.sources.files import is_remote
from tfinput.sources.source import Record, Source
from tfinput.sources.splits import WantedSplit
from tfinput.sources.tables.find import find_tables, is_table
from tfinput.sources.tables.options import Format, TableOptions
from tfinput.sources.tables.table import Table
from tfinput.sources.tables.whole import Row, read_whole_table, row_spec
from tfinput.sources.tfrecord import tfds
from tfinput.sources.tfrecord.records import Records
from tfinput.sources.tfrecord.scan import holds_records
from tfinput.tensors import IS_PADDING, Example, ExampleSpec, Specs, Tensors, padding_marks, visible
from tfinput.tracing import with_autograph, without_autograph

# Its record is one of the kinds that `Task.parse` lists, and `unwrap` checks what it returns.
Parse = Callable[[Any, Mode, tf.Tensor], object]
CustomSplits = Splits[Source, "BoundCustomTask"]

_SEED_SPEC = tf.TensorSpec([2], tf.int64)
_RECORD_SPECS = {**dict.fromkeys(("tfrecord", "tfds"), tf.TensorSpec([], tf.string)), "raw": raw.RECORD_SPEC}


class Task:
    """Subclass it, write `parse`, and write `finish` if you have a stage for whole batches.

    Those two are all that tfinput reads. Every other name is yours.
    """

    def parse(self, record: Any, mode: Mode, seed: tf.Tensor) -> Example:
        """Turns one record into (features, labels), two flat dicts of tensors or of `Padded` ones.

        Args:
            record: A scalar string from TFRecords, {column: string} from a table, {"path", "contents"}, or
                the decoded features of a TensorFlow Datasets example.
            mode: "train", "eval" or "predict".
            seed: int64 [2], for stateless random ops. It differs each time the stream meets the record.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a parse(record, mode, seed) method.")

    def finish(self, features: Tensors, labels: Tensors) -> Example:
        """Completes one batch, under XLA. `labels` is empty in prediction."""
        return features, labels


class CustomConfig(TableOptions, StreamConfig):
    file_format: Annotated[Format | Literal["tfrecord", "tfds", "raw"] | None, AnyCase] = None  # type: ignore[assignment]


@dataclasses.dataclass(frozen=True, eq=False)
class CustomTask(UnboundTask[Source, "BoundCustomTask"]):
    """`written` is the user's Task or parse function."""

    written: Task | Parse
    config: CustomConfig
    # The dataset's shapes settle these. A model's step sees one batch's, which may agree by chance.
    harmless_drops: set[str] = dataclasses.field(default_factory=set)

    @functools.cached_property
    def finish(self) -> Finish | None:
        if not isinstance(self.written, Task) or type(self.written).finish is Task.finish:
            return None
        checked = repeatable(self.written.finish, "finish", "a seed that parse returns as a feature")
        # One for Estimator's graphs and one for eager programs, which `with_autograph` treats differently.
        compiled = functools.cache(lambda is_eager: with_autograph(checked, jit_compile=True))
        return without_autograph(
            lambda *batch: compiled(tf.compat.v1.executing_eagerly_outside_functions())(*batch)
        )

    def find(self, patterns: list[str], split: WantedSplit) -> list[str]:
        # One photo may be linked into the folders of two classes.
        if self.config.file_format == "raw":
            return files.resolve(patterns, split, links_differ=True)
        return find_tables(patterns, split)

    def label_weights(self, features: Tensors, labels: Tensors) -> Tensors:
        marks = {key.removesuffix(IS_PADDING): mark for key, mark in padding_marks(labels).items()}
        unmarked = {key: label for key, label in visible(labels).items() if key not in marks}
        for key in sorted(marks.keys() - labels.keys() - self.harmless_drops):
            if alike := [new for new, label in unmarked.items() if _has_padded_axes(label, marks[key])]:
                raise ConfigError(
                    f"finish returned {alike[0]!r} in place of the Padded label {key!r}, so it is not known which "
                    f"of its values are padding and must weigh 0. Keep the name {key!r}, or give parse's "
                    "tensor without Padded."
                )
            self.harmless_drops.add(key)
        return {}

    def open(self, paths: list[str], mode: Mode, splits: CustomSplits) -> Source:
        kind = self._kind(paths)
        if kind == "table":
            return read_whole_table(paths, self.config, mode, label_files(splits), splits.side(mode))
        if kind in ("tfrecord", "tfds"):
            return Records(paths)
        if any(
            is_remote(each) or os.path.isabs(os.path.expanduser(each)) for each in splits.patterns.of(mode)
        ):
            return raw.RawFiles(paths)
        # The patterns matched from one of these.
        starts = [start for start in (splits.patterns.start, working_directory()) if start]
        start = min(starts, key=lambda start: (os.path.relpath(paths[0], start).count(".."), -len(start)))
        return raw.RawFiles(paths, [os.path.relpath(path, start) for path in paths])

    def bind(self, mode: Mode, source: Source | None, splits: CustomSplits) -> "BoundCustomTask":
        parse = self.written.parse if isinstance(self.written, Task) else self.written
        bound = functools.partial(BoundCustomTask, parse, self.finish, mode)
        if self.config.file_format == "tfds":
            return bound(_RECORD_SPECS["tfds"], _tfds_set(mode, splits).decode)
        if source is None:
            # Only its files tell for sure whether they are tables, and which columns hold lists.
            with contextlib.suppress(ConfigError, DataError):
                source = splits.source(mode) if self._kind(splits.paths(mode)) == "table" else None
        if isinstance(source, Table):
            return bound(row_spec(source), Row)
        if source is not None:
            return bound(_RECORD_SPECS["raw" if isinstance(source, raw.RawFiles) else "tfrecord"])
        kind = self._kind(splits.patterns.train or [])
        return bound({}, _any_columns) if kind == "table" else bound(_RECORD_SPECS[kind])

    def _kind(self, paths: Sequence[str]) -> str:
        """Returns "tfrecord", "tfds", "raw" or "table", for files or for patterns."""
        if stated := self.config.file_format:
            return stated if stated in _RECORD_SPECS else "table"
        tables = [path for path in paths if is_table(path) and not (_is_file(path) and holds_records(path))]
        if tables and (others := set(paths) - set(tables)):
            raise ConfigError(
                f"{tables[0]} is a table, and {min(others)} is not. Set file_format, or narrow `files`."
            )
        return "table" if tables else "tfrecord"

    def parses_like(self, other: UnboundTask[Source, BoundTask]) -> bool:
        if not isinstance(other, CustomTask):
            return False
        ours, theirs = self.written, other.written
        if not isinstance(ours, Task) or type(ours) is not type(theirs):
            return bool(ours == theirs)
        # Two instances of a user's class, whose settings can only be in their attributes.
        ours_settings, their_settings = vars(ours), vars(theirs)
        return ours_settings.keys() == their_settings.keys() and all(
            value is their_settings[key] or np.array_equal(value, their_settings[key])
            for key, value in ours_settings.items()
        )


def _tfds_set(mode: Mode, splits: CustomSplits) -> tfds.TfdsSet:
    """Returns the data set whose features the mode's files have, and training's too."""
    source = splits.source(mode)
    assert isinstance(source, Records)
    sets = dict(zip(source.paths, source.tfds_sets, strict=True))
    if strays := [path for path, each in sets.items() if each is None]:
        raise ConfigError(
            f"file_format is tfds, and {strays[0]} is no shard of a prepared TensorFlow Datasets folder. "
            "Name such a folder, or set file_format: tfrecord."
        )
    first, *others = filter(
        None, dict.fromkeys([*sets.values(), *tfds.sets_of(splits.paths_at_hand("train"))])
    )
    for other in others:
        if not first.decodes_like(other):
            raise DataError(
                f"{first.folder} and {other.folder} differ in their features or class names, so one parse function "
                "would misread one of them. Make them separate tasks."
            )
    return first


def _has_padded_axes(label: tf.Tensor, mark: tf.Tensor) -> bool:
    padded = {axis: size for axis, size in enumerate(mark.shape) if axis and size != 1}
    return bool(padded) and padded.items() <= dict(enumerate(label.shape)).items()


def _is_file(path: str) -> bool:
    return tf.io.gfile.exists(path) and not tf.io.gfile.isdir(path)


def _any_columns(record: Tensors) -> Tensors:
    """Stands for a row of a table that is not at hand."""
    return collections.defaultdict(lambda: tf.constant(""))


@dataclasses.dataclass(frozen=True, eq=False)
class BoundCustomTask(BoundTask):
    """`present` turns a record of `record_spec` into what `parse` gets."""

    parse: Parse
    finish: Finish | None
    mode: Mode
    record_spec: tf.TensorSpec | Specs
    present: Callable[[Tensors], Tensors] | None = None

    def loop(self) -> RecordLoop:
        found: list[Paddings] = []
        parse, mode, present = (
            repeatable(self.parse, "parse"),
            self.mode,
            without_autograph(self.present or (lambda record: record)),
        )

        @with_autograph
        def traced(record: Record, seed: tf.Tensor) -> tuple[Example, tf.Tensor | None]:
            example, paddings, problem = unwrap(parse(present(record), mode, seed))
            found.append(paddings)
            return example, problem

        # The padding is known only once the user's code has run.
        run = traced.get_concrete_function(self.record_spec, _SEED_SPEC)

        def checked(record: Record, seed: tf.Tensor, number: tf.Tensor) -> Example:
            example, problem = run(record, seed)
            if problem is not None:
                tf.debugging.Assert(tf.equal(problem, ""), [problem])
            return example

        def diagnose(record: Record, seed: tf.Tensor, number: tf.Tensor) -> tf.Tensor:
            return tf.constant("") if run.structured_outputs[1] is None else run(record, seed)[1]

        return RecordLoop(checked, found[0], diagnose)

    @without_autograph
    def spec(self, rows: int | None) -> ExampleSpec:
        loop = self.loop()

        def parse_nothing(size: tf.Tensor) -> tuple[tf.Tensor, Example]:
            record, seed = tf.experimental.Optional.empty((self.record_spec, _SEED_SPEC)).get_value()
            return size, loop.parse(record, seed, size)

        batches = stack_examples(tf.data.Dataset.range(0).map(parse_nothing), rows, loop.padding)
        features, labels = batches.element_spec
        if (finish := self.finish) is None:
            return features, labels
        features, finished = batches.map(
            lambda features, labels: finish(features, visible(labels))
        ).element_spec
        return features, with_marks(finished, labels)

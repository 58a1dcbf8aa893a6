"""`task: pairs`: one or two texts a row, as BERT takes them."""

import collections
import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfinput.errors import ConfigError, DataError
from tfinput.pipeline.chunk_loop import ChunkLoop
from tfinput.pipeline.task import Batch, BoundTask, Splits
from tfinput.plan.plan import Sampling
from tfinput.settings import Mode
from tfinput.sources.cache import cached
from tfinput.sources.tables.options import TableOptions
from tfinput.sources.tables.rows import NoExample
from tfinput.sources.tables.table import Column, Scan, Texts
from tfinput.sources.tokens.rows import TokenRows
from tfinput.tensors import Example, ExampleSpec, Tensors
from tfinput.text import layouts, report, widths
from tfinput.text.classes import NO_LABEL, classes_in, marks_of_no_label, shown_names
from tfinput.text.config import class_names, oversized
from tfinput.text.input_fn import TextInputFn
from tfinput.text.pairs import buckets
from tfinput.text.pairs.config import PairsConfig
from tfinput.text.pairs.labels import Labels, QueryIds
from tfinput.text.pairs.rows import SECOND_TEXTS, write_pairs
from tfinput.text.task import TokenTask, stored_statistics
from tfinput.text.tokenizers.loading import load_tokenizer
from tfinput.text.tokenizers.tokenizer import Tokenizer

PairsSplits = Splits[TokenRows, "BoundPairs"]

_BUCKETS_FOR_A_BUDGET = 8


def load_pairs(config: PairsConfig) -> "PairsInputFn":
    task = PairsTask(config, load_tokenizer(config))
    task.check_room(task.tokenizer.pair.size, texts=2)
    return PairsInputFn(task, config)


class PairsInputFn(TextInputFn[TokenRows, "BoundPairs"]):
    task: "PairsTask"

    @property
    def class_names(self) -> dict[int, str]:
        """The name of each label. It is empty unless label_map or the files give names."""
        return dict(sorted(self.task.class_names(self.splits).items()))


class _LabelSurvey(NamedTuple):
    """What a pass over a split's labels found. `marks` is as `marks_of_no_label` returns it."""

    has_floats: bool
    marks: Collection[int] | None


@dataclasses.dataclass(frozen=True, eq=False)
class PairsTask(TokenTask["BoundPairs"]):
    config: PairsConfig

    @property
    def tokens_per_batch(self) -> int:
        return self.config.token_budget or super().tokens_per_batch

    def open(self, paths: list[str], mode: Mode, splits: PairsSplits) -> TokenRows:
        config = self.config
        training = self._survey("train", splits) if mode == "eval" else None

        def marks() -> Collection[int]:
            survey = training or self._survey(mode, splits)
            if survey and survey.marks is None:
                raise ConfigError(
                    f"{', '.join(paths)}: the label -1 beside 0 may be a class, or may mean that a row has no label. "
                    "Set label_map: [-1, 0, 1] for three classes, or label_map: [0, 1] to leave those rows out."
                )
            return survey.marks or () if survey else ()

        scan = self._scan(paths, mode, splits, marks)
        fill = functools.partial(
            write_pairs,
            columns=scan.columns,
            tokenizer=self.tokenizer,
            max_len=config.max_len,
            cut_as_bert=bool(config.vocab_path),
        )
        settings = mode, list(scan.columns), config.label_type, config.label_map, config.decimal_comma
        return self.stored(paths, (settings, scan.classes, training), lambda: scan, fill, splits.side(mode))

    def describe(self, mode: Mode, splits: PairsSplits, *, configured: bool) -> Iterator[str]:
        if not (source := splits.source(mode)):
            return
        yield from stored_statistics(source).describe("pair", self.config.max_len, "cut")
        if "label" not in source.contents.arrays:
            return
        labels = source.array("label")
        if labels.dtype.kind == "f":
            yield f"Labels: from {labels.min():g} to {labels.max():g}, mean {labels.mean():g}"
        else:
            counts, bound = collections.Counter(labels.tolist()), splits.bound(mode)
            yield from report.label_counts(
                "Labels", {bound.label_text(each): counts[each] for each in counts}
            )

    def class_names(self, splits: PairsSplits) -> dict[int, str]:
        config = self.config
        return class_names(config.label_map) if config.label_map else shown_names(splits, config, "label")

    def _scan(
        self, paths: list[str], mode: Mode, splits: PairsSplits, marks: Callable[[], Collection[int]] = tuple
    ) -> Scan:
        config, optional, classes = self.config, ["qid"], {}
        names = ["text_a", "text_b", *(["text_b_neg"] if self._has_negatives(mode) else [])]
        columns: dict[str, Column] = {name: Texts() for name in names}
        if mode != "predict" and not self._has_negatives(mode):
            carried = classes["label"] = classes_in(splits, mode, config, "label", config.label_map)
            if carried.names:
                marks = lambda: NO_LABEL  # noqa: E731
            elif config.label_type == "float":
                marks = tuple
            columns["label"] = Labels(
                config.label_type, config.label_map, config.decimal_comma, carried.names, marks
            )
        if mode != "train":
            columns["qid"] = QueryIds()
        if "text_b" not in config.columns.values() and not self._has_negatives(mode):
            optional.append("text_b")

        check = None if mode == "predict" else _check_has_text
        return Scan(
            paths,
            config,
            mode,
            columns,
            optional,
            check,
            token_lines=False,
            classes=classes,
            easily_misnamed=["text_b"],
            content=names[:2],
        )

    def _has_negatives(self, mode: Mode) -> bool:
        return mode != "predict" and self.config.learning_strategy == "pairwise"

    def bind(self, mode: Mode, source: TokenRows | None, splits: PairsSplits) -> "BoundPairs":
        config, bounds, sampling = self.config, None, Sampling()
        if source and (config.length_buckets or config.token_budget):
            bounds, sampling = self._bucketed(source, mode)
        has_labels = mode != "predict" and not self._has_negatives(mode)
        return BoundPairs(
            config,
            self.tokenizer,
            buckets=bounds,
            has_negatives=self._has_negatives(mode),
            has_query_ids=source is not None and "qid" in source.contents.arrays,
            label_dtype=self._label_dtype(mode, source, splits) if has_labels else None,
            sampling=sampling,
            class_names=self.class_names(splits)
            if source and has_labels
            else class_names(config.label_map or {}),
            vocabularies=self.vocabularies,
        )

    def _label_dtype(self, mode: Mode, source: TokenRows | None, splits: PairsSplits) -> tf.DType:
        config = self.config
        are_floats = config.label_type == "float"
        if source is not None and not config.label_map:
            are_floats = source.contents.arrays["label"].dtype == "float32"
            if not are_floats and config.label_type is None:
                # One model takes both splits.
                other: Mode = "eval" if mode == "train" else "train"
                survey = splits.paths_at_hand(other) != source.paths and self._survey(other, splits)
                are_floats = bool(survey and survey.has_floats)
        return tf.float32 if are_floats else tf.int64

    def _survey(self, mode: Mode, splits: PairsSplits) -> _LabelSurvey | None:
        """Returns None where the config settles the labels, or this machine cannot read the split."""
        config = self.config
        if config.label_map or config.label_type == "float" or self._has_negatives(mode):
            return None

        def look() -> dict[str, np.ndarray]:
            labels, has_floats = set(), False
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                for rows in scan.rows():
                    labels.update(rows.values["label"])
                    has_floats = has_floats or float in set(map(type, rows.values["label"]))
            marks = marks_of_no_label(labels)
            return {
                "floats": np.array(has_floats),
                **({} if marks is None else {"marks": np.array(marks, int)}),
            }

        # Its faults are reported when the split is used.
        with contextlib.suppress(ConfigError, DataError, OSError, tf.errors.OpError):
            paths = splits.paths(mode)
            scan = self._scan(paths, mode, splits)
            settings = config.model_dump(include={"decimal_comma", "label_type", *TableOptions.model_fields})
            found = cached(f"labels {settings} {scan.classes}", paths, look)
            return _LabelSurvey(bool(found["floats"]), found["marks"].tolist() if "marks" in found else None)
        return None

    def with_few_shapes(self, mode: Mode, splits: PairsSplits) -> "BoundPairs":
        bound, config = splits.bound(mode), self.config
        if bound.buckets or config.states_padding:
            return bound
        lengths = splits.source(mode).longest_lengths()
        return dataclasses.replace(bound, buckets=widths.few_widths(lengths, self.most_rows, config.max_len))

    def _bucketed(self, source: TokenRows, mode: Mode) -> tuple[list[int], Sampling]:
        """Returns the lengths that batches are padded to, and how the rows fall into those batches."""
        config = self.config
        wanted = [config.max_len] if config.pad_to == "max_len" else config.length_buckets
        # A pairwise row counts as its longer pair.
        lengths = source.longest_lengths()
        if isinstance(wanted, list):
            bounds = sorted({*wanted, config.max_len})
        else:
            padded = np.minimum(-(-lengths // config.pad_multiple) * config.pad_multiple, config.max_len)
            bounds = widths.choose_buckets(padded, wanted or _BUCKETS_FOR_A_BUDGET)
        groups = np.searchsorted(bounds, lengths)
        used = bounds[: groups.max() + 1]
        if not config.token_budget and isinstance(wanted, list):
            key = "max_len" if used[-1] == config.max_len else "length_buckets"
            if problem := oversized(key, used[-1], config.batch_size):
                raise ConfigError(problem)
        sizes = config.token_budget and buckets.batch_sizes(used, config.token_budget, config.batch_multiple)
        if mode == "train":
            return bounds, Sampling(groups=groups, batch_sizes=sizes or None)
        # File order mixes the lengths, so any batch may hold the longest row.
        return bounds, Sampling(batch_sizes=sizes[-1:] if sizes else None)


def _check_has_text(row: Mapping[str, str]) -> None:
    if not (row["text_a"].strip() or row["text_b"].strip()):
        raise NoExample("has no text.")


@dataclasses.dataclass(frozen=True, eq=False)
class BoundPairs(BoundTask):
    config: PairsConfig
    tokenizer: Tokenizer
    buckets: list[int] | None
    has_negatives: bool
    has_query_ids: bool
    label_dtype: tf.DType | None
    class_names: Mapping[int, str] = dataclasses.field(kw_only=True)

    @property
    def _suffixes(self) -> list[str]:
        return list(SECOND_TEXTS) if self.has_negatives else [""]

    def spec(self, rows: int | None) -> ExampleSpec:
        width = self.config.max_len if self.config.pad_to == "max_len" else None
        pair = layouts.input_specs(self.config.layout, rows, width)
        features = {name + suffix: spec for suffix in self._suffixes for name, spec in pair.items()}
        if self.has_query_ids:
            features["qid"] = tf.TensorSpec([rows], tf.int64)
        return features, {"label_ids": tf.TensorSpec([rows], self.label_dtype)} if self.label_dtype else {}

    def preview(self, features: Batch, labels: Batch) -> list[str]:
        return report.by_row(features, labels, self._row_lines)

    def _row_lines(self, row: Batch) -> Iterator[str]:
        for suffix in self._suffixes:
            ids = layouts.real_ids(self.config.layout, row, suffix)
            yield ("negative: " if suffix else "") + " ".join(self.tokenizer.tokens[each] for each in ids)
        if self.label_dtype:
            yield f"label: {self.label_text(row['label_ids'].item())}"

    def label_text(self, label: int | float) -> str:
        if isinstance(label, float):
            return f"{label:g}"
        return f"{label} ({self.class_names[label]})" if label in self.class_names else str(label)

    def loop(self) -> ChunkLoop:
        return ChunkLoop(self._parse, self._collate)

    def _parse(self, stored: Tensors, seeds: tf.Tensor) -> Example:
        features = {
            name: values if name == "qid" else tf.cast(values, tf.int32)
            for name, values in stored.items()
            if name != "label"
        }
        return features, {"label_ids": tf.cast(stored["label"], self.label_dtype)} if self.label_dtype else {}

    def _collate(self, features: Tensors, labels: Tensors) -> Example:
        batch = {"qid": features["qid"]} if "qid" in features else {}
        for suffix in self._suffixes:
            length = features["length" + suffix]
            # Both pairs of a row take one bucket, or the number of shapes would be squared.
            both = self.buckets and self.has_negatives
            longer = tf.maximum(features["length"], features["length_neg"]) if both else length
            width = widths.padded_width(self.config, longer, self.buckets)
            real = tf.range(width) < tf.expand_dims(length, 1)
            segments = self._fitted(features["segments" + suffix], width, 0)
            ids = self._fitted(features["ids" + suffix], width, self.tokenizer.pad_id)
            inputs = layouts.model_inputs(self.config.layout, ids, real, segments)
            batch.update({name + suffix: tensor for name, tensor in inputs.items()})
        return batch, labels

    def _fitted(self, values: tf.Tensor, width: tf.Tensor | int, padding: int) -> tf.Tensor:
        if self.config.pad_to == "max_len" or self.config.pad_multiple > 1 or self.buckets:
            return layouts.fitted(values, width, padding)
        return values[:, :width]

"""`task: pairs`: one or two texts a row, as BERT takes them."""

import collections
import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfinput.errors import ConfigError, DataError
from tfinput.pipeline.chunk_loop import ChunkLoop
from tfinput.pipeline.task import Batch, BoundTask, Splits
from tfinput.plan.plan import Sampling
from tfinput.settings import Mode
from tfinput.sources.cache import cached
from tfinput.sources.tables.options import TableOptions
from tfinput.sources.tables.table import Column, Scan, Texts
from tfinput.sources.tokens.rows import TokenRows
from tfinput.tensors import Example, ExampleSpec, Tensors
from tfinput.text import layouts, report, widths
from tfinput.text.config import class_names, oversized
from tfinput.text.input_fn import TextInputFn
from tfinput.text.pairs import buckets
from tfinput.text.pairs.config import PairsConfig
from tfinput.text.pairs.labels import Labels, QueryIds, warn_of_missing_labels
from tfinput.text.pairs.rows import SECOND_TEXTS, write_pairs
from tfinput.text.task import TokenTask, stored_statistics
from tfinput.text.tokenizers.loading import load_tokenizer
from tfinput.text.tokenizers.tokenizer import Tokenizer

PairsSplits = Splits[TokenRows, "BoundPairs"]

_BUCKETS_FOR_A_BUDGET = 8


def load_pairs(config: PairsConfig) -> "TextInputFn[TokenRows, BoundPairs]":
    task = PairsTask(config, load_tokenizer(config))
    if not config.vocab_path:
        task.check_room(task.tokenizer.pair.size, texts=2)
    return TextInputFn(task, config)


@dataclasses.dataclass(frozen=True, eq=False)
class PairsTask(TokenTask["BoundPairs"]):
    config: PairsConfig

    @property
    def tokens_per_batch(self) -> int:
        return self.config.token_budget or super().tokens_per_batch

    def open(self, paths: list[str], mode: Mode, splits: PairsSplits) -> TokenRows:
        config = self.config
        scan = self._scan(paths, mode)
        fill = functools.partial(
            write_pairs,
            columns=scan.columns,
            tokenizer=self.tokenizer,
            max_len=config.max_len,
            cut_as_bert=bool(config.vocab_path),
        )
        settings = mode, list(scan.columns), config.label_type, config.label_map, config.decimal_comma
        return self.stored(paths, settings, lambda: scan, fill)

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

    def _scan(self, paths: list[str], mode: Mode) -> Scan:
        config, optional = self.config, ["qid"]
        names = ["text_a", "text_b", *(["text_b_neg"] if self._has_negatives(mode) else [])]
        columns: dict[str, Column] = {name: Texts() for name in names}
        if mode != "predict" and not self._has_negatives(mode):
            columns["label"] = Labels(config.label_type, config.label_map, config.decimal_comma)
        if mode != "train":
            columns["qid"] = QueryIds()
        if "text_b" not in config.columns.values() and not self._has_negatives(mode):
            optional.append("text_b")
        return Scan(paths, config, mode, columns, optional, token_lines=False)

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
            class_names=class_names(config.label_map or {}),
            vocabularies=self.vocabularies,
        )

    def _label_dtype(self, mode: Mode, source: TokenRows | None, splits: PairsSplits) -> tf.DType:
        config = self.config
        are_floats = config.label_type == "float"
        if source is not None and not config.label_map:
            labels = source.array("label")
            are_floats = labels.dtype.kind == "f"
            if not are_floats and config.label_type is None:
                are_floats = self._has_floats("eval" if mode == "train" else "train", splits, source.paths)
            if not are_floats:
                warn_of_missing_labels(labels, source.paths)
        return tf.float32 if are_floats else tf.int64

    def _has_floats(self, mode: Mode, splits: PairsSplits, known: list[str]) -> bool:
        """Whether the other labelled split has a label that is no integer. One model takes both."""

        def look() -> dict[str, np.ndarray]:
            scan = self._scan(paths, mode)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                kinds = (set(map(type, rows.values["label"])) for rows in scan.rows())
                return {"floats": np.array(any(float in each for each in kinds))}

        # This machine need not have that split, and its faults are reported when it is used.
        with contextlib.suppress(ConfigError, DataError, OSError, tf.errors.OpError):
            if (paths := splits.paths(mode)) != known:
                settings = self.config.model_dump(include={"decimal_comma", *TableOptions.model_fields})
                return bool(cached(f"float labels {settings}", paths, look)["floats"])
        return False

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


@dataclasses.dataclass(frozen=True, eq=False)
class BoundPairs(BoundTask):
    config: PairsConfig
    tokenizer: Tokenizer
    buckets: list[int] | None
    has_negatives: bool
    has_query_ids: bool
    label_dtype: tf.DType | None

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
        names = class_names(self.config.label_map or {})
        return f"{label} ({names[label]})" if label in names else str(label)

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

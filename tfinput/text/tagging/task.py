"""`task: tagging`: a tag for each word, on the first of its pieces."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfinput.consumers.keras import Keys
from tfinput.errors import ConfigError
from tfinput.pipeline.chunk_loop import ChunkLoop
from tfinput.pipeline.task import Batch, BoundTask, Splits
from tfinput.settings import Mode
from tfinput.sources.tables.classes import Carried
from tfinput.sources.tables.table import Column, Scan
from tfinput.sources.tokens.rows import TokenRows
from tfinput.tensors import Example, ExampleSpec, Tensors
from tfinput.text import layouts, report, widths
from tfinput.text.classes import classes_in, shown_names
from tfinput.text.config import class_names
from tfinput.text.input_fn import TextInputFn
from tfinput.text.tagging.columns import Tags, Words, are_numbers, check_sentence, numbered
from tfinput.text.tagging.config import TaggingConfig
from tfinput.text.tagging.windows import NO_WORD, write_windows
from tfinput.text.task import TARGET_WEIGHTS, TARGETS, TokenTask, stored_statistics
from tfinput.text.tokenizers.loading import load_tokenizer
from tfinput.text.tokenizers.tokenizer import Tokenizer

TaggingSplits = Splits[TokenRows, "BoundTagging"]

_UNTAGGED = -1


def load_tagging(config: TaggingConfig) -> "TaggingInputFn":
    task = TaggingTask(config, load_tokenizer(config))
    task.check_room(task.tokenizer.single.size)
    return TaggingInputFn(task, config)


class TaggingInputFn(TextInputFn[TokenRows, "BoundTagging"]):
    task: "TaggingTask"

    @property
    def class_names(self) -> dict[int, str]:
        """The tag that each target stands for. It is empty if the files hold bare numbers and there is no label_map."""
        return self.task.class_names(self.splits)


@dataclasses.dataclass(frozen=True, eq=False)
class TaggingTask(TokenTask["BoundTagging"]):
    config: TaggingConfig

    @property
    def keras_keys(self) -> tuple[Keys | None, Keys | None]:
        return layouts.KEYS[self.config.layout], TARGETS

    @property
    def per_token_keys(self) -> tuple[str, ...]:
        return "word_ids", TARGETS, TARGET_WEIGHTS

    def label_map(self, splits: TaggingSplits) -> Mapping[str, int] | None:
        """Returns the config's, or one of the training files' tags, or None if those are numbers already."""
        if self.config.label_map:
            return self.config.label_map
        if splits.patterns.train is None:
            raise ConfigError(
                "Tags are numbered from files: {train: ...}. Add that, or list them in label_map."
            )
        tags = stored_statistics(splits.source("train")).labels
        return None if are_numbers(tags) else numbered(tags)

    def class_names(self, splits: TaggingSplits) -> dict[int, str]:
        if label_map := self.label_map(splits):
            return {number: name for number, name in sorted(class_names(label_map).items()) if number >= 0}
        return shown_names(splits, self.config, "tags")

    def open(self, paths: list[str], mode: Mode, splits: TaggingSplits) -> TokenRows:
        config, predicts = self.config, mode == "predict"
        known = self.label_map(splits) if mode == "eval" else None if predicts else config.label_map
        carried = Carried([], {}) if predicts else classes_in(splits, mode, config, "tags", known)
        numbers = known is None and (mode == "eval" or bool(carried.names))

        def scan() -> Scan:
            columns: dict[str, Column] = {"words": Words()}
            if not predicts:
                origin = "label_map" if config.label_map else "the training files"
                columns["tags"] = Tags(known, numbers=numbers, known_from=origin, names=carried.names)
            return Scan(
                paths,
                config,
                mode,
                columns,
                check=None if predicts else check_sentence,
                token_lines=False,
                classes={"tags": carried},
            )

        fill = functools.partial(
            write_windows, tokenizer=self.tokenizer, max_len=config.max_len, keep_empty=predicts
        )
        return self.stored(
            paths, (predicts, known and sorted(known), numbers, carried), scan, fill, splits.side(mode)
        )

    def bind(self, mode: Mode, source: TokenRows | None, splits: TaggingSplits) -> "BoundTagging":
        names, targets = {}, None
        if source is not None and mode != "predict":
            label_map, names = self.label_map(splits) or {}, self.class_names(splits)
            targets = [
                label_map[tag] if tag in label_map else int(tag) for tag in stored_statistics(source).labels
            ]
        return BoundTagging(
            self.config,
            self.tokenizer,
            targets,
            has_sentence_ids=mode != "train",
            class_names=names,
            vocabularies=self.vocabularies,
        )

    def with_few_shapes(self, mode: Mode, splits: TaggingSplits) -> "BoundTagging":
        if self.config.states_padding:
            return splits.bound(mode)
        # Keras divides a batch's loss by its width, and `predict` joins the outputs of all batches.
        count = widths.FEW_WIDTHS if mode == "train" else 1
        few = widths.few_widths(
            splits.source(mode).longest_lengths(), self.most_rows, self.config.max_len, count
        )
        return dataclasses.replace(splits.bound(mode), buckets=few)

    def describe(self, mode: Mode, splits: TaggingSplits, *, configured: bool) -> Iterator[str]:
        if source := splits.source(mode):
            statistics = stored_statistics(source)
            yield from statistics.describe("sentence", self.config.max_len, "windowed")
            yield from report.label_counts("Tags", statistics.labels)


@dataclasses.dataclass(frozen=True, eq=False)
class BoundTagging(BoundTask):
    """`targets` has the target of each stored tag, or is None for a stream without labels."""

    config: TaggingConfig
    tokenizer: Tokenizer
    targets: Sequence[int] | None
    has_sentence_ids: bool
    buckets: Sequence[int] | None = None

    def spec(self, rows: int | None) -> ExampleSpec:
        width = self.config.max_len if self.config.pad_to == "max_len" else None
        features = layouts.input_specs(self.config.layout, rows, width)
        ids = features["word_ids"] = features["token_ids"]
        if self.has_sentence_ids:
            features["sentence_ids"] = tf.TensorSpec([rows], tf.int64)
        return features, {} if self.targets is None else {
            TARGETS: ids,
            TARGET_WEIGHTS: tf.TensorSpec(ids.shape),
        }

    def preview(self, features: Batch, labels: Batch) -> list[str]:
        return report.by_row(features, labels, self._row_lines)

    def _row_lines(self, row: Batch) -> Iterator[str]:
        shown = [self.tokenizer.tokens[each] for each in layouts.real_ids(self.config.layout, row)]
        for place in np.flatnonzero(row.get(TARGET_WEIGHTS, ())):
            shown[place] += f"/{self.class_names.get(row[TARGETS][place], row[TARGETS][place])}"
        yield " ".join(shown)

    def loop(self) -> ChunkLoop:
        return ChunkLoop(self._parse, self._collate)

    def _parse(self, stored: Tensors, seeds: tf.Tensor) -> Example:
        features = {**stored, "ids": tf.cast(stored["ids"], tf.int32)}
        if self.targets is None:
            return features, {}
        return features, {TARGETS: tf.gather([_UNTAGGED, *self.targets], features.pop("tags"))}

    def _collate(self, stored: Tensors, labels: Tensors) -> Example:
        layout, width = self.config.layout, widths.padded_width(self.config, stored["length"], self.buckets)
        ids, dtype = layouts.fitted(stored["ids"], width, self.tokenizer.pad_id), layouts.ID_DTYPES[layout]
        features = layouts.model_inputs(layout, ids, tf.range(width) < stored["length"][:, None])
        features["word_ids"] = tf.cast(layouts.fitted(stored["words"], width, NO_WORD), dtype)
        if self.has_sentence_ids:
            features["sentence_ids"] = stored["sentence"]
        if not labels:
            return features, {}
        # A negative number, such as the usual -100, marks a word that has no tag.
        targets = layouts.fitted(labels[TARGETS], width, _UNTAGGED)
        weights = tf.cast(targets >= 0, tf.float32)
        return features, {TARGETS: tf.cast(tf.maximum(targets, 0), dtype), TARGET_WEIGHTS: weights}

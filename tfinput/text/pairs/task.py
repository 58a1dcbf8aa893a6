"""`task: pairs`: one or two texts a row, as BERT takes them."""

import dataclasses
import warnings

import numpy as np
import tensorflow as tf

from tfinput.pipeline.chunk_loop import ChunkLoop
from tfinput.pipeline.task import USUAL_PREFETCH, BoundTask, Splits, UnboundTask
from tfinput.plan.plan import Sampling
from tfinput.settings import Mode
from tfinput.sources.cache import cached
from tfinput.sources.tables.table import Column, Table, Texts, in_chunks, read_table
from tfinput.tensors import Example, ExampleSpec, Tensors
from tfinput.text.input_fn import TextInputFn
from tfinput.text.pairs import buckets
from tfinput.text.pairs.config import PairOptions, PairsConfig
from tfinput.text.pairs.labels import Labels, QueryIds
from tfinput.text.pairs.packing import SECOND_TEXTS, packer, row_lengths
from tfinput.text.tokenizers.vocabulary import is_uncased, read_vocabulary

_BUCKETS_FOR_A_BUDGET = 8
_TOKENS_AHEAD, _MOST_BATCHES_AHEAD = 1 << 20, 64
# Raise it when a change to tokenising or truncating makes cached lengths wrong.
_LENGTHS_VERSION = 1


def load_pairs(config: PairsConfig) -> "TextInputFn[PairsTask]":
    vocabulary = read_vocabulary(config.vocab_path)
    if not config.do_lower_case and is_uncased(vocabulary):
        warnings.warn(
            f"{config.vocab_path} has no capitals, so every word with one becomes [UNK]. "
            "Set do_lower_case to true.",
            stacklevel=1,
        )
    return TextInputFn(PairsTask(config, vocabulary), config)


@dataclasses.dataclass(frozen=True, eq=False)
class PairsTask(UnboundTask):
    config: PairsConfig
    vocabulary: dict[str, int]

    @property
    def prefetch(self) -> int:
        # Batches come in bursts, one for each call of the tokenizer. With only two ready, the reader waits it out.
        config = self.config
        tokens = config.token_budget or config.max_len * max(
            (config.batch_size or {0: _TOKENS_AHEAD}).values()
        )
        return min(max(_TOKENS_AHEAD // tokens, USUAL_PREFETCH), _MOST_BATCHES_AHEAD)

    def open(self, paths: list[str], mode: Mode, splits: Splits) -> Table:
        columns, optional = self._columns(mode), ["qid"]
        if "text_b" not in self.config.columns.values() and "text_b_neg" not in columns:
            optional.append("text_b")
        return read_table(paths, self.config, mode, columns, optional=optional)

    def _columns(self, mode: Mode) -> dict[str, Column]:
        columns: dict[str, Column] = {"text_a": Texts(), "text_b": Texts()}
        if mode != "predict" and self.config.learning_strategy == "pairwise":
            columns["text_b_neg"] = Texts()
        elif mode != "predict":
            columns["label"] = Labels(self.config.label_type, self.config.label_map)
        if mode != "train":
            columns["qid"] = QueryIds()
        return columns

    def bind(self, mode: Mode, source: Table | None, splits: Splits) -> "BoundPairs":
        config, columns = self.config, self._columns(mode) if source is None else source.columns
        bounds, sampling = None, Sampling()
        if source and (config.length_buckets or config.token_budget):
            bounds, sampling = self._bucketed(source, mode)
        labels, query_ids, label_map = columns.get("label"), columns.get("qid"), config.label_map or {}
        return BoundPairs(
            config,
            self.vocabulary,
            buckets=bounds,
            has_negatives="text_b_neg" in columns,
            has_query_ids=isinstance(query_ids, QueryIds) and bool(query_ids.present),
            label_dtype=(tf.float32 if labels.are_floats else tf.int64)
            if isinstance(labels, Labels)
            else None,
            sampling=sampling,
            # Several names may have one number.
            class_names={
                number: "/".join(sorted(name for name in label_map if label_map[name] == number))
                for number in label_map.values()
            },
        )

    def _bucketed(self, table: Table, mode: Mode) -> tuple[list[int], Sampling]:
        """Returns the lengths that batches are padded to, and how the rows fall into those batches."""
        config = self.config
        wanted = [config.max_len] if config.pad_to == "max_len" else config.length_buckets
        if isinstance(wanted, list):
            bounds = sorted({*wanted, config.max_len})
            lengths = self._lengths(table) if mode == "train" or config.token_budget else np.zeros(1, int)
        else:
            lengths = self._lengths(table)
            padded = np.minimum(-(-lengths // config.pad_multiple) * config.pad_multiple, config.max_len)
            bounds = buckets.choose_buckets(padded, wanted or _BUCKETS_FOR_A_BUDGET)
        groups = np.searchsorted(bounds, lengths)
        used = bounds[: groups.max() + 1]
        sizes = config.token_budget and buckets.batch_sizes(used, config.token_budget, config.batch_multiple)
        if mode == "train":
            return bounds, Sampling(groups=groups, batch_sizes=sizes or None)
        # File order mixes the lengths, so any batch may hold the longest row.
        return bounds, Sampling(batch_sizes=sizes[-1:] if sizes else None)

    def _lengths(self, table: Table) -> np.ndarray:
        def measure() -> dict[str, np.ndarray]:
            pack = packer(self.config, self.vocabulary)
            chunks = in_chunks(table, lambda columns: row_lengths(pack(columns)), self.config.threads)
            return {"lengths": np.concatenate(list(chunks))}

        settings = self.config.model_dump(include=set(PairOptions.model_fields))
        purpose = f"pair lengths {_LENGTHS_VERSION} {list(table.columns)} {len(table)} {settings}"
        return cached(purpose, [*table.paths, self.config.vocab_path], measure)["lengths"]


@dataclasses.dataclass(frozen=True, eq=False)
class BoundPairs(BoundTask):
    config: PairsConfig
    vocabulary: dict[str, int]
    buckets: list[int] | None
    has_negatives: bool
    has_query_ids: bool
    label_dtype: tf.DType | None

    def spec(self, rows: int | None) -> ExampleSpec:
        shape = [rows, self.config.max_len if self.config.pad_to == "max_len" else None]
        if self.config.layout == "keras_hub":
            pair = dict.fromkeys(["token_ids", "segment_ids", "padding_mask"], tf.TensorSpec(shape, tf.int32))
        else:
            pair = dict.fromkeys(
                ["token_ids", "position_ids", "segment_ids", "task_ids"], tf.TensorSpec(shape, tf.int64)
            )
            pair["input_mask"] = tf.TensorSpec([*shape, 1])
        suffixes = SECOND_TEXTS if self.has_negatives else [""]
        features = {name + suffix: spec for suffix in suffixes for name, spec in pair.items()}
        if self.has_query_ids:
            features["qid"] = tf.TensorSpec([rows], tf.int64)
        return features, {"label_ids": tf.TensorSpec([rows], self.label_dtype)} if self.label_dtype else {}

    def loop(self) -> ChunkLoop:
        pack = packer(self.config, self.vocabulary)

        def parse(columns: Tensors, seeds: tf.Tensor) -> Example:
            features = pack(columns)
            if "qid" in columns:
                features["qid"] = columns["qid"]
            return features, {"label_ids": columns["label"]} if "label" in columns else {}

        return ChunkLoop(parse, self._collate)

    def _collate(self, features: Tensors, labels: Tensors) -> Example:
        batch = {"qid": features["qid"]} if "qid" in features else {}
        for suffix in SECOND_TEXTS:
            if "ids" + suffix in features:
                ids, length, b_start = (features[name + suffix] for name in ("ids", "length", "b_start"))
                # Both pairs of a row take one bucket, or the number of shapes would be squared.
                width = self._width(row_lengths(features) if self.buckets else length)
                inputs = self._model_inputs(ids, length, b_start, width)
                batch.update({name + suffix: tensor for name, tensor in inputs.items()})
        return batch, labels

    def _width(self, lengths: tf.Tensor) -> tf.Tensor | int:
        config = self.config
        if config.pad_to == "max_len":
            return config.max_len
        longest = tf.reduce_max(lengths)
        if self.buckets:
            bounds = tf.constant(self.buckets)
            return tf.reduce_min(tf.where(bounds >= longest, bounds, config.max_len))
        if config.pad_multiple == 1:
            return longest
        return tf.minimum(longest + -longest % config.pad_multiple, config.max_len)

    def _model_inputs(
        self, ids: tf.Tensor, length: tf.Tensor, b_start: tf.Tensor, width: tf.Tensor | int
    ) -> Tensors:
        ids = ids[:, :width]
        if self.config.pad_to == "max_len" or self.config.pad_multiple > 1 or self.buckets:
            padding = [[0, 0], [0, width - tf.shape(ids)[1]]]
            ids = tf.pad(ids, padding, constant_values=self.vocabulary["[PAD]"])
            ids = tf.ensure_shape(ids, [None, width if isinstance(width, int) else None])
        position = tf.range(width)
        real = position < tf.expand_dims(length, 1)
        in_b = real & (position >= tf.expand_dims(b_start, 1))
        if self.config.layout == "keras_hub":
            return {
                "token_ids": ids,
                "segment_ids": tf.cast(in_b, tf.int32),
                "padding_mask": tf.cast(real, tf.int32),
            }
        token_ids = tf.cast(ids, tf.int64)
        return {
            "token_ids": token_ids,
            "position_ids": tf.cast(real, tf.int64) * tf.cast(position, tf.int64),
            "segment_ids": tf.cast(in_b, tf.int64),
            "task_ids": tf.zeros_like(token_ids),
            "input_mask": tf.expand_dims(tf.cast(real, tf.float32), 2),
        }

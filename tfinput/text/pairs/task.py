"""`task: pairs`: one or two texts a row, as BERT takes them."""

import warnings
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
import tensorflow as tf

from tfinput.errors import nearest_hint
from tfinput.pipeline.config import StreamConfig
from tfinput.pipeline.task import Example, Sampling, TableTask, Tensors
from tfinput.settings import AnyCase, Count, FilePath, Mode
from tfinput.sources.cache import cached
from tfinput.sources.tables.options import TableOptions
from tfinput.sources.tables.table import Column, Texts, TextTable, in_chunks, read_table
from tfinput.text.pairs import buckets
from tfinput.text.pairs.labels import Labels, QueryIds
from tfinput.text.tokenizers.vocabulary import is_uncased, read_vocabulary
from tfinput.text.tokenizers.wordpiece import BertTokenizer

_COLUMNS = ("label", "text_a", "text_b", "text_b_neg", "qid")
# The column that follows text_a, by the suffix of the features that the two make.
_SECOND_TEXTS = {"": "text_b", "_neg": "text_b_neg"}
_BUCKETS_FOR_A_BUDGET = 8
_TOKENS_AHEAD, _MOST_BATCHES_AHEAD = 1 << 20, 64
# Raise it when a change to tokenising or truncating makes cached lengths wrong.
_LENGTHS_VERSION = 1


class PairOptions(TableOptions):
    """The keys that `MatchReader` shares with the task. docs/text.md explains each."""

    vocab_path: FilePath
    max_len: Annotated[Count, pydantic.Field(ge=3)]
    tokenizer: Annotated[Literal["wordpiece"], AnyCase] = "wordpiece"
    lang: Annotated[Literal["en", "english", "cn", "chinese"], AnyCase] = "en"
    do_lower_case: bool = False
    keep_special_tokens: bool = True
    learning_strategy: Annotated[Literal["pointwise", "pairwise"], AnyCase] = "pointwise"
    label_type: Literal["int", "float"] | None = None
    label_map: Annotated[dict[str, int], pydantic.Field(min_length=1)] | None = None
    pad_to: Literal["longest", "max_len"] = "longest"
    pad_multiple: Count = 1

    @pydantic.field_validator("label_map", mode="before")
    @classmethod
    def _as_label_map(cls, names: Any) -> Any:
        if not isinstance(names, list | tuple | Mapping):
            return names
        if any(isinstance(name, bool) for name in names):
            raise ValueError("YAML reads yes, no, true and false as booleans. Put them in quotes")
        ids = names.values() if isinstance(names, Mapping) else range(len(names))
        label_map = dict(zip(map(str, names), ids, strict=True))
        if len(label_map) < len(names):
            raise ValueError("a name is there twice")
        return label_map

    @pydantic.field_validator("columns")
    @classmethod
    def _are_ours(cls, columns: dict[str | int, str]) -> dict[str | int, str]:
        for name in columns.values():
            if name not in _COLUMNS:
                hint = nearest_hint(name, _COLUMNS)
                raise ValueError(f"it maps the file's names to ours, and {name!r} is not ours. {hint}")
        return columns


class PairsConfig(PairOptions, StreamConfig):
    layout: Literal["palm", "keras_hub"] = "palm"
    length_buckets: Count | Annotated[list[Count], pydantic.Field(min_length=1)] | None = None
    token_budget: Count | None = None
    batch_multiple: Count = 8

    @pydantic.model_validator(mode="after")
    def _buckets_fit(self) -> "PairsConfig":
        if self.pad_to == "max_len" and self.length_buckets is not None:
            raise ValueError("length_buckets and pad_to: max_len both set the padded length. Keep one.")
        for length in self.length_buckets if isinstance(self.length_buckets, list) else ():
            if length > self.max_len:
                raise ValueError(f"length_buckets has {length}, which is more than max_len, {self.max_len}.")
            if length % self.pad_multiple and length != self.max_len:
                raise ValueError(f"length_buckets has {length}, which pad_multiple does not divide.")
        if self.token_budget and len(self.batch_size or ()) > 1:
            raise ValueError("token_budget sets the batch size, so batch_size cannot ramp. Keep one.")
        return self


class PairsTask(TableTask):
    def __init__(self, config: PairsConfig) -> None:
        self._config = config
        self._vocabulary = read_vocabulary(config.vocab_path)
        if not config.do_lower_case and is_uncased(self._vocabulary):
            warnings.warn(
                f"{config.vocab_path} has no capitals, so every word with one becomes [UNK]. "
                "Set do_lower_case to true.",
                stacklevel=1,
            )
        self._tables: dict[Mode, TextTable] = {}
        self._buckets: dict[Mode, list[int]] = {}

    def usual_prefetch(self) -> int:
        # Batches come in bursts, one for each call of the tokenizer. With only two ready, the reader waits it out.
        config = self._config
        tokens = config.token_budget or config.max_len * max(
            (config.batch_size or {0: _TOKENS_AHEAD}).values()
        )
        return min(max(_TOKENS_AHEAD // tokens, super().usual_prefetch()), _MOST_BATCHES_AHEAD)

    def class_names(self) -> Mapping[Any, str]:
        # Several names may share a number.
        label_map = self._config.label_map or {}
        return {
            number: "/".join(sorted(name for name in label_map if label_map[name] == number))
            for number in label_map.values()
        }

    def open(self, files: list[str], mode: Mode) -> TextTable:
        config = self._config
        columns: dict[str, Column] = {"text_a": Texts(), "text_b": Texts()}
        if mode != "predict" and config.learning_strategy == "pairwise":
            columns["text_b_neg"] = Texts()
        elif mode != "predict":
            columns["label"] = Labels(config.label_type, config.label_map)
        if mode != "train":
            columns["qid"] = QueryIds()
        optional = ["qid"]
        if "text_b" not in config.columns.values() and "text_b_neg" not in columns:
            optional.append("text_b")
        self._tables[mode] = read_table(files, config, mode, columns, optional=optional)
        return self._tables[mode]

    def attributes(self) -> Mapping[str, Callable[[], Any]]:
        return {"skipped_rows": lambda: {mode: table.skipped for mode, table in self._tables.items()}}

    def sampling(self, source: TextTable, mode: Mode) -> Sampling:
        config = self._config
        if not (config.length_buckets or config.token_budget) or not len(source):
            return Sampling()
        wanted = [config.max_len] if config.pad_to == "max_len" else config.length_buckets
        if isinstance(wanted, list):
            bounds = sorted({*wanted, config.max_len})
            lengths = self._lengths(source) if mode == "train" or config.token_budget else np.zeros(1, int)
        else:
            lengths = self._lengths(source)
            padded = np.minimum(-(-lengths // config.pad_multiple) * config.pad_multiple, config.max_len)
            bounds = buckets.choose_buckets(padded, wanted or _BUCKETS_FOR_A_BUDGET)
        self._buckets[mode] = bounds
        groups = np.searchsorted(bounds, lengths)
        used = bounds[: groups.max() + 1]
        sizes = config.token_budget and buckets.batch_sizes(used, config.token_budget, config.batch_multiple)
        if mode == "train":
            return Sampling(groups=groups, batch_sizes=sizes or None)
        # File order mixes the lengths, so any batch may hold the longest row.
        return Sampling(batch_sizes=sizes[-1:] if sizes else None)

    def _lengths(self, table: TextTable) -> np.ndarray:
        """Returns each row's length in tokens. A pairwise row counts as its longer pair."""

        def measure() -> dict[str, np.ndarray]:
            pack = self._packer()
            chunks = in_chunks(table, lambda columns: _longest(pack(columns)), self._config.threads)
            return {"lengths": np.concatenate(list(chunks))}

        settings = self._config.model_dump(include=set(PairOptions.model_fields))
        purpose = f"pair lengths {_LENGTHS_VERSION} {list(table.columns)} {len(table)} {settings}"
        return cached(purpose, [*table.files, self._config.vocab_path], measure)["lengths"]

    def parser(self, mode: Mode) -> Callable[[Tensors], Example]:
        pack = self._packer()

        def parse(columns: Tensors) -> Example:
            features = pack(columns)
            if "qid" in columns:
                features["qid"] = columns["qid"]
            return features, {"label_ids": columns["label"]} if "label" in columns else {}

        return parse

    def _packer(self) -> Callable[[Tensors], Tensors]:
        """Returns a graph function from columns to what `_pack` gives, for each pair that a row has."""
        config = self._config
        tokenize = BertTokenizer(
            self._vocabulary, lower_case=config.do_lower_case, keep_special_tokens=config.keep_special_tokens
        )

        def pack(columns: Tensors) -> Tensors:
            first = tokenize(columns["text_a"])
            return {
                name + suffix: tensor
                for suffix, column in _SECOND_TEXTS.items()
                if column in columns
                for name, tensor in self._pack(first, tokenize(columns[column])).items()
            }

        return pack

    def _pack(self, a: tf.RaggedTensor, b: tf.RaggedTensor) -> Tensors:
        """Joins the ids of n pairs into [CLS] a [SEP] b [SEP].

        Returns:
            `ids`, int32 [n, longest], padded with [PAD]. `length`, int32 [n]. `b_start`, int32 [n], the
            position after the first [SEP].
        """
        kept_a, kept_b = _truncated(a.row_lengths(), b.row_lengths(), self._config.max_len)
        b_start = kept_a + 2
        length = b_start + kept_b + tf.sign(kept_b)
        # Each row is five stretches of one pool: [CLS], a, [SEP], b, and [SEP] again if there is a b.
        marks = [self._vocabulary["[CLS]"], self._vocabulary["[SEP]"]]
        pool = tf.concat([marks, a.values, b.values], axis=0)
        zero, one = tf.zeros_like(length), tf.ones_like(length)
        b_in_pool = 2 + a.row_splits[-1] + b.row_starts()
        starts = tf.reshape(tf.stack([zero, 2 + a.row_starts(), one, b_in_pool, one], axis=1), [-1])
        sizes = tf.reshape(tf.stack([one, kept_a, one, kept_b, tf.sign(kept_b)], axis=1), [-1])
        ids = tf.gather(pool, tf.ragged.range(starts, starts + sizes).values)
        rows = tf.RaggedTensor.from_row_lengths(ids, length, validate=False)
        return {
            "ids": rows.to_tensor(self._vocabulary["[PAD]"]),
            "length": tf.cast(length, tf.int32),
            "b_start": tf.cast(b_start, tf.int32),
        }

    def collate(self, features: Tensors, labels: Tensors, mode: Mode) -> Example:
        batch = {"qid": features["qid"]} if "qid" in features else {}
        for suffix in _SECOND_TEXTS:
            if "ids" + suffix in features:
                ids, length, b_start = (features[name + suffix] for name in ("ids", "length", "b_start"))
                # Both pairs of a row take one bucket, or the number of shapes would be squared.
                width = self._width(_longest(features) if mode in self._buckets else length, mode)
                inputs = self._model_inputs(ids, length, b_start, width)
                batch.update({name + suffix: tensor for name, tensor in inputs.items()})
        return batch, labels

    def _width(self, lengths: tf.Tensor, mode: Mode) -> tf.Tensor | int:
        config = self._config
        if config.pad_to == "max_len":
            return config.max_len
        longest = tf.reduce_max(lengths)
        if mode in self._buckets:
            bounds = tf.constant(self._buckets[mode])
            return tf.reduce_min(tf.where(bounds >= longest, bounds, config.max_len))
        if config.pad_multiple == 1:
            return longest
        return tf.minimum(longest + -longest % config.pad_multiple, config.max_len)

    def _model_inputs(
        self, ids: tf.Tensor, length: tf.Tensor, b_start: tf.Tensor, width: tf.Tensor | int
    ) -> Tensors:
        ids = ids[:, :width]
        if self._config.pad_to == "max_len" or self._config.pad_multiple > 1 or self._buckets:
            padding = [[0, 0], [0, width - tf.shape(ids)[1]]]
            ids = tf.pad(ids, padding, constant_values=self._vocabulary["[PAD]"])
            ids = tf.ensure_shape(ids, [None, width if isinstance(width, int) else None])
        position = tf.range(width)
        real = position < tf.expand_dims(length, 1)
        in_b = real & (position >= tf.expand_dims(b_start, 1))
        if self._config.layout == "keras_hub":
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


def _truncated(a: tf.Tensor, b: tf.Tensor, max_len: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the lengths left when the longer side, or b on a tie, loses a token until the row fits."""
    room = max_len - 2 - tf.sign(b)
    kept_a = tf.minimum(a, tf.maximum(room - b, (room + 1) // 2))
    return kept_a, tf.minimum(b, room - kept_a)


def _longest(packed: Tensors) -> tf.Tensor:
    return tf.maximum(packed["length"], packed["length_neg"]) if "length_neg" in packed else packed["length"]

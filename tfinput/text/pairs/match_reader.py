"""`task: pairs` behind the interface of PaddlePaddle PALM's MatchReader."""

import os

import tensorflow as tf

from tfinput.errors import ConfigError
from tfinput.pipeline.pipeline import Pipeline
from tfinput.settings import Mode, as_mode, validate, whole_number
from tfinput.sources.tokens.rows import TokenRows
from tfinput.tensors import Tensors
from tfinput.text.pairs.config import PairOptions, PairsConfig
from tfinput.text.pairs.task import BoundPairs, load_pairs
from tfinput.tracing import without_autograph

_ID_FEATURES = ("token_ids", "position_ids", "segment_ids", "task_ids")


class _ReaderConfig(PairsConfig):
    AS_PALM = True


class MatchReader:
    """Reads sentence pairs into flat dicts of BERT inputs.

    Args:
        vocab_path, max_len, tokenizer, lang, do_lower_case, learning_strategy: As in `task: pairs`.
        seed: Fixes the order of training rows. None is 0.
        phase: "train", "eval" or "predict".
        dev_count, print_prefix: Accepted so that PALM's calls run. They change no batch.
        **options: The task's keys for reading and padding, such as `columns`, `label_map` and `pad_to`.
    """

    def __init__(
        self,
        vocab_path: str | os.PathLike[str],
        max_len: int,
        tokenizer: str = "wordpiece",
        lang: str = "en",
        seed: int | None = None,
        do_lower_case: bool | None = None,
        learning_strategy: str = "pointwise",
        phase: str = "train",
        dev_count: int = 1,
        print_prefix: str = "",
        **options: object,
    ) -> None:
        if phase not in ("train", "eval", "predict"):
            raise ConfigError(f"MatchReader: phase must be 'train', 'eval' or 'predict', not {phase!r}.")
        if "file_format" in options:
            raise ConfigError("MatchReader: file_format is an argument of load_data.")
        whole_number("dev_count", dev_count, 1)
        self._mode: Mode = as_mode(phase)
        self._seed = 0 if seed is None else whole_number("seed", seed, 0)
        named = {
            "vocab_path": vocab_path,
            "max_len": max_len,
            "tokenizer": tokenizer,
            "lang": lang,
            "do_lower_case": do_lower_case,
            "learning_strategy": learning_strategy,
        }
        self._options = validate(PairOptions, {**named, **options}, "MatchReader")
        self._pipeline: Pipeline[TokenRows, BoundPairs] | None = None

    def load_data(
        self,
        input_file: str | os.PathLike[str],
        batch_size: int,
        num_epochs: int | None = None,
        file_format: str | None = "tsv",
        shuffle_train: bool = True,
    ) -> tf.data.Dataset:
        """Returns a dataset of dicts with the keys of `outputs_attr`. Its last batch may be short.

        Training repeats for ever unless `num_epochs` is set. The other phases make one pass, in file order.
        """
        stream = {
            "files": input_file,
            "batch_size": whole_number("batch_size", batch_size, 1),
            "num_epochs": num_epochs,
            "file_format": file_format,
            "shuffle": shuffle_train,
            "seed": self._seed,
        }
        config = validate(_ReaderConfig, {**self._options.model_dump(), **stream}, "load_data")
        pipeline = load_pairs(config)
        dataset = pipeline(self._mode)
        self._pipeline = pipeline
        return dataset.map(without_autograph(self._flat))

    @property
    def outputs_attr(self) -> dict[str, list[list[int] | str]]:
        """Each key of a batch, with its [shape, dtype]. -1 is a size that varies."""
        outputs: dict[str, list[list[int] | str]] = {}
        for suffix in self._suffixes:
            outputs.update({name + suffix: [[-1, -1], "int64"] for name in _ID_FEATURES})
            outputs["input_mask" + suffix] = [[-1, -1, 1], "float32"]
        if self._mode != "predict" and self._options.learning_strategy == "pointwise":
            outputs["label_ids"] = self._label_attr
        return outputs

    @property
    def num_examples(self) -> int:
        """The rows in the file that was loaded last."""
        return len(self._loaded.splits.source(self._mode))

    @property
    def num_epochs(self) -> int | None:
        """The passes that the dataset makes over it, or None if it never ends."""
        return self._loaded.plan(self._mode).epochs

    @property
    def _loaded(self) -> Pipeline[TokenRows, BoundPairs]:
        if self._pipeline is None:
            raise ConfigError("MatchReader has no data yet. Call load_data first.")
        return self._pipeline

    @property
    def _suffixes(self) -> list[str]:
        return (
            ["", "_neg"]
            if self._options.learning_strategy == "pairwise" and self._mode != "predict"
            else [""]
        )

    @property
    def _label_attr(self) -> list[list[int] | str]:
        if self._pipeline is None:
            return [[-1], "float32" if self._options.label_type == "float" else "int64"]
        spec = self._pipeline.splits.bound(self._mode).spec(None)[1]["label_ids"]
        return [[-1, *spec.shape[1:]], spec.dtype.name]

    def _flat(self, features: Tensors, labels: Tensors | None = None) -> Tensors:
        tensors = {**features, **(labels or {})}
        batch = {name: tensors[name] for name in self.outputs_attr}
        if "valid" not in features:
            return batch
        rows = tf.math.count_nonzero(features["valid"], dtype=tf.int32)
        batch = {name: tensor[:rows] for name, tensor in batch.items()}
        if self._mode == "train" and self._options.pad_to == "longest":
            # Training fills its last step with other rows, and one of those may have set the width.
            for suffix in self._suffixes:
                longest = tf.cast(tf.reduce_max(batch["position_ids" + suffix]), tf.int32) + 1
                width = longest + -longest % self._options.pad_multiple
                for name in (*_ID_FEATURES, "input_mask"):
                    batch[name + suffix] = batch[name + suffix][:, :width]
        return batch

"""`task: language_model`: documents packed into rows, for a causal or a masked objective."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfinput.consumers.keras import Keys
from tfinput.errors import ConfigError
from tfinput.pipeline.joined import Joined
from tfinput.pipeline.task import Batch, BoundTask, Splits
from tfinput.settings import Mode
from tfinput.sources.tables.table import GoodRows, Scan, Texts
from tfinput.sources.tokens.rows import TokenRows
from tfinput.sources.tokens.writer import RowWriter
from tfinput.tensors import Example, ExampleSpec, Tensors
from tfinput.text import layouts, report
from tfinput.text.input_fn import TextInputFn
from tfinput.text.language_model import objectives
from tfinput.text.language_model.config import LanguageModelConfig
from tfinput.text.language_model.documents import DocumentMaker, columns_of
from tfinput.text.language_model.loop import FixedLengthLoop
from tfinput.text.language_model.rows import RowPacker
from tfinput.text.task import TARGET_WEIGHTS, TARGETS, TokenTask, stored_statistics
from tfinput.text.tokenizers.loading import load_tokenizer, special_tokens_hint
from tfinput.text.tokenizers.tokenizer import Tokenizer

LanguageModelSplits = Splits[TokenRows, "BoundLanguageModel"]


def load_language_model(config: LanguageModelConfig) -> "LanguageModelInputFn":
    tokenizer = load_tokenizer(config)
    key, id_ = (
        ("mask_token", tokenizer.mask_id) if config.objective == "masked" else ("end_token", tokenizer.end_id)
    )
    if id_ is None:
        hint = special_tokens_hint([tokenizer.tokens[each] for each in sorted(tokenizer.special_ids)])
        raise ConfigError(
            f"objective: {config.objective} needs {key}, and {config.vocab_path or config.tokenizer} does not say "
            f"which token that is. Set {key}. {hint}"
        )
    task = LanguageModelTask(config, tokenizer)
    task.check_room(tokenizer.single.size)
    return LanguageModelInputFn(task, config)


class LanguageModelInputFn(TextInputFn[TokenRows, "BoundLanguageModel"]):
    def __init__(
        self, task: "LanguageModelTask", config: LanguageModelConfig, joined: Joined | None = None
    ) -> None:
        # Data sets that are mixed by example are weighted by their rows, so no row may hold two of them.
        super().__init__(dataclasses.replace(task, files_apart=joined is not None), config, joined)


@dataclasses.dataclass(frozen=True, eq=False)
class LanguageModelTask(TokenTask["BoundLanguageModel"]):
    """With `files_apart`, no training row holds documents of two files."""

    config: LanguageModelConfig
    files_apart: bool = False

    @property
    def keras_keys(self) -> tuple[Keys | None, Keys | None]:
        config = self.config
        is_decoder = (config.layout, config.objective) == ("keras_hub", "causal")
        return ["token_ids", "padding_mask"] if is_decoder else layouts.KEYS[config.layout], TARGETS

    @property
    def per_token_keys(self) -> tuple[str, ...]:
        return "position_ids", "document_ids", TARGETS, TARGET_WEIGHTS

    def open(self, paths: list[str], mode: Mode, splits: LanguageModelSplits) -> TokenRows:
        config, apart = self.config, self.files_apart and mode == "train"
        columns = functools.cache(lambda: columns_of(paths, config, mode))

        def scan() -> Scan:
            return Scan(paths, config, mode, {name: Texts() for name in columns()}, token_lines=False)

        def fill(writer: RowWriter, table: Iterator[GoodRows]) -> None:
            make = DocumentMaker(self.tokenizer, config, mode, columns())
            packer, path = RowPacker(writer, self.tokenizer, make.packing, config.max_len), None
            for rows in table:
                if apart and rows.path != path:
                    packer.flush()
                path = rows.path
                packer.add(path, make(rows))
            packer.flush()
            fate = make.long_examples.fate if make.long_examples else "split"
            writer.contents.facts.update(statistics=make.finish(), fate=fate)

        packings = [config.packing_of(mode, prompts=prompts) for prompts in (False, True)]
        return self.stored(
            paths, (config.objective, packings, config.too_long, mode, apart), scan, fill, splits.side(mode)
        )

    def bind(self, mode: Mode, source: TokenRows | None, splits: LanguageModelSplits) -> "BoundLanguageModel":
        return BoundLanguageModel(
            self.config, self.tokenizer, mode != "predict", vocabularies=self.vocabularies
        )

    def describe(self, mode: Mode, splits: LanguageModelSplits, *, configured: bool) -> Iterator[str]:
        if source := splits.source(mode):
            yield from stored_statistics(source).describe(
                "document", self.config.max_len, source.contents.facts["fate"]
            )
            yield f"Padding: {1 - source.lengths('length').mean() / self.config.max_len:.1%}"


@dataclasses.dataclass(frozen=True, eq=False)
class BoundLanguageModel(BoundTask):
    config: LanguageModelConfig
    tokenizer: Tokenizer
    has_targets: bool

    def spec(self, rows: int | None) -> ExampleSpec:
        features = layouts.input_specs(self.config.layout, rows, self.config.max_len)
        ids = features["token_ids"]
        labels = {TARGETS: ids, TARGET_WEIGHTS: tf.TensorSpec(ids.shape)} if self.has_targets else {}
        return {**features, "position_ids": ids, "document_ids": ids}, labels

    def preview(self, features: Batch, labels: Batch) -> list[str]:
        return report.by_row(features, labels, self._row_lines)

    def _row_lines(self, row: Batch) -> Iterator[str]:
        tokens = self.tokenizer.tokens
        shown = [tokens[each] for each in layouts.real_ids(self.config.layout, row)]
        scored = row.get(TARGET_WEIGHTS, np.zeros(len(shown))) > 0
        for place in np.flatnonzero(scored) if self.config.objective == "masked" else ():
            shown[place] += "/" + tokens[row[TARGETS][place]]
        for document in range(1, row["document_ids"].max() + 1):
            own = np.flatnonzero(row["document_ids"] == document)
            yield f"document {document}, {scored[own].sum()} targets: {' '.join(shown[place] for place in own)}"

    def loop(self) -> FixedLengthLoop:
        return FixedLengthLoop(self._parse, self.config.max_len)

    def _parse(self, stored: Tensors, seeds: tf.Tensor) -> Example:
        config, tokenizer, dtype = self.config, self.tokenizer, layouts.ID_DTYPES[self.config.layout]

        def field(name: str, padding: int = 0) -> tf.Tensor:
            return layouts.fitted(tf.cast(stored[name], tf.int32), config.max_len, padding)

        ids, documents, labels = field("ids", tokenizer.pad_id), field("documents"), {}
        if self.has_targets:
            ids, targets, scored = (
                objectives.hidden_tokens(ids, field("roles"), seeds, tokenizer, config.mask_rate)
                if config.objective == "masked"
                else objectives.next_tokens(
                    ids, field("roles"), tf.cast(stored["following_id"], tf.int32), tokenizer.pad_id
                )
            )
            labels = {TARGETS: tf.cast(targets, dtype), TARGET_WEIGHTS: tf.cast(scored, tf.float32)}
        features = layouts.model_inputs(config.layout, ids, documents > 0)
        features.update(
            position_ids=tf.cast(field("positions"), dtype), document_ids=tf.cast(documents, dtype)
        )
        return features, labels

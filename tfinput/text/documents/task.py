"""`task: documents`: several fields of a document, each through a processor, into one model."""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfinput.errors import ConfigError, DataError, escaped
from tfinput.pipeline.chunk_loop import ChunkLoop
from tfinput.pipeline.task import Batch, BoundTask, Splits, UnboundTask
from tfinput.settings import Mode
from tfinput.sources.cache import cached
from tfinput.sources.splits import WantedSplit
from tfinput.sources.tables.classes import carried_classes
from tfinput.sources.tables.find import find_tables
from tfinput.sources.tables.options import TableOptions
from tfinput.sources.tables.table import Scan, Table, in_chunks
from tfinput.tensors import Example, ExampleSpec, Tensors
from tfinput.text import report
from tfinput.text.classes import NO_LABEL, goes_by_name
from tfinput.text.documents import dictionaries, terms
from tfinput.text.documents.config import MASK_SUFFIX, OF_TEXT, DocumentsConfig, Feature, Reading
from tfinput.text.documents.dictionaries import Dictionary
from tfinput.text.documents.fields import Classes, DocumentCheck, Field
from tfinput.text.documents.survey import survey
from tfinput.text.documents.vectors import Vectorizer

DocumentsSplits = Splits[Table, "BoundDocuments"]

_MOST_TERMS_SHOWN = 12
# Raise it when the same files give other documents, so that cached dictionaries are fitted again.
_READING_VERSION = 3


@dataclasses.dataclass(frozen=True, eq=False)
class DocumentsTask(UnboundTask[Table, "BoundDocuments"]):
    """Without saved dictionaries, binding to the training files fits them, and every other mode takes those."""

    config: DocumentsConfig

    @property
    def inputs(self) -> list[str]:
        return list(self.config.features)[: len(self.config.inputs)]

    @property
    def outputs(self) -> list[str]:
        return list(self.config.features)[len(self.config.inputs) :]

    def find(self, patterns: list[str], split: WantedSplit) -> list[str]:
        return find_tables(patterns, split)

    def open(self, paths: list[str], mode: Mode, splits: DocumentsSplits) -> Table:
        config = self.config
        labels = {name: each for name, each in config.features.items() if each.processor not in OF_TEXT}
        # Classes go by name where the files carry names, so that their numbers may differ.
        fields = [each.field for each in labels.values()]
        carried = carried_classes([*splits.paths_at_hand("train"), *paths], config, fields)
        names = {field: own.names for field, own in carried.items()}
        if self._fits_on(mode):
            readings, marks = survey(paths, config)
            marks |= {field: list(map(str, NO_LABEL)) for field in names}
            classes = {each: Classes(None, marks.get(each.field, ())) for each in config.outputs}
        else:
            readings, vectorizers = self.fitted_readings(splits), self.vectorizers(splits)
            classes = {labels[name]: _classes(vectorizers[name]) for name in labels if name in self.outputs}
            for name, each in labels.items():
                if not goes_by_name(vectorizers[name].dictionary.entries[1:], names.get(each.field, ())):
                    names.pop(each.field, None)
        columns, check = self.columns(mode, readings, classes, names)
        content = sorted({each.field for each in config.inputs})
        return Table(
            Scan(
                paths,
                config,
                mode,
                columns,
                check=check,
                classes=carried,
                side=splits.side(mode),
                content=content,
            )
        )

    def bind(self, mode: Mode, source: Table | None, splits: DocumentsSplits) -> "BoundDocuments":
        vectorizers = (
            self._fit(source) if source is not None and self._fits_on(mode) else self.vectorizers(splits)
        )
        outputs = [] if mode == "predict" else self.outputs
        names = {
            (name, number): entry
            for name in outputs
            for number, entry in enumerate(vectorizers[name].dictionary.entries)
        }
        vocabularies = {name: vectorizers[name].dictionary.fingerprint for name in self.inputs}
        return BoundDocuments(vectorizers, self.inputs, outputs, class_names=names, vocabularies=vocabularies)

    def describe(self, mode: Mode, splits: DocumentsSplits, *, configured: bool) -> Iterator[str]:
        if table := splits.source(mode):
            bound = splits.bound(mode)
            for name in bound.inputs + bound.outputs:
                yield from self._describe_feature(bound.vectorizers[name], table)

    def _describe_feature(self, vectorizer: Vectorizer, table: Table) -> Iterator[str]:
        feature, name = vectorizer.feature, escaped(vectorizer.name)

        def lengths_of(columns: Tensors) -> tf.Tensor:
            owner = terms.elements(columns[feature.field], vectorizer.sequencer).owner
            return tf.math.unsorted_segment_sum(tf.ones_like(owner), owner, columns[feature.field].nrows())

        if feature.is_sequence:
            chunks, window = in_chunks(table, lengths_of, self.config.threads), feature.window_length
            lengths = collections.Counter(np.concatenate(list(chunks)).tolist())
            yield f"Length of {name}: {report.spread(lengths)}"
            yield f"Longer than its window_length, {window}, and so cut: {report.longer(lengths, window)}"
        counted, _ = dictionaries.count_terms(table, feature, vectorizer.sequencer, self.config)
        counts = {term.decode(): count for term, count in counted.items()}
        unknown = sum(counts[term] for term in counts.keys() - set(vectorizer.dictionary.entries[1:]))
        yield f"Unknown terms of {name}: {report.share(unknown, sum(counts.values()))}"
        if feature.processor not in OF_TEXT:
            yield from report.label_counts(f"Labels of {name}", counts)

    def label_weights(self, features: Tensors, labels: Tensors) -> Tensors:
        sequences = [name for name in self.outputs if self.config.features[name].is_sequence]
        return {name: features[name + MASK_SUFFIX] for name in sequences if name in labels}

    def vectorizers(self, splits: DocumentsSplits) -> Mapping[str, Vectorizer]:
        if self.config.dictionaries:
            return self._saved
        if splits.patterns.train is None:
            raise ConfigError("Dictionaries are fitted on files: {train: ...}. Add that, or `dictionaries`.")
        return splits.bound("train").vectorizers

    def fitted_readings(self, splits: DocumentsSplits) -> dict[str, Reading]:
        return {name: each.dictionary.reading for name, each in self.vectorizers(splits).items()}

    def columns(
        self,
        mode: Mode,
        readings: Mapping[str, Reading],
        classes: Mapping[Feature, Classes],
        names: Mapping[str, Sequence[str]],
    ) -> tuple[dict[str, Field], DocumentCheck]:
        features = self.config.features
        used = [(features[name], readings[name]) for name in (self.inputs if mode == "predict" else features)]
        texts = {feature.field for feature, _ in used if feature.processor in OF_TEXT}
        needed = [] if mode == "predict" or not self.outputs else [each.field for each in self.config.inputs]
        # Lists are read by their items, so a text such as "[1]" among others stays as it is.
        lists = {each.field for each, reading in used if each.sequencer or reading.sequencer.kind == "items"}
        columns = {
            field: Field(labels=field not in texts, lists=field in lists, names=names.get(field, ()))
            for field in dict.fromkeys(feature.field for feature, _ in used)
        }
        return columns, DocumentCheck(used, classes, needed)

    def _fits_on(self, mode: Mode) -> bool:
        return mode == "train" and not self.config.dictionaries

    @functools.cached_property
    def _saved(self) -> dict[str, Vectorizer]:
        config = self.config
        assert config.dictionaries
        return self._with(dictionaries.load(config.dictionaries, config.features, config.ngram_length))

    def _with(self, found: Mapping[str, Dictionary]) -> dict[str, Vectorizer]:
        return {
            name: Vectorizer(name, feature, found[name], self.config.ngram_length)
            for name, feature in self.config.features.items()
        }

    def _fit(self, table: Table) -> dict[str, Vectorizer]:
        if not len(table):
            raise DataError(f"{', '.join(table.paths)}: there are no documents to fit the dictionaries on.")

        def fit_all() -> dict[str, np.ndarray]:
            assert isinstance(table.check, DocumentCheck)
            fitted = {
                name: dictionaries.fit(table, feature, reading, self.config)
                for name, (feature, reading) in zip(self.config.features, table.check.features, strict=True)
            }
            return {"json": np.frombuffer(dictionaries.encode(fitted), np.uint8)}

        stored = cached(f"dictionaries {self._cache_key} {table.side}", table.paths, fit_all)
        return self._with(dictionaries.decode(stored["json"].tobytes(), "The cache"))

    @property
    def _cache_key(self) -> str:
        keys = {"inputs", "outputs", "limit_sample_size", "ngram_length", *TableOptions.model_fields}
        return f"{dictionaries.VERSION}.{_READING_VERSION} {self.config.model_dump(include=keys)}"


def _classes(vectorizer: Vectorizer) -> Classes:
    entries = set(vectorizer.dictionary.entries[1:])
    # A dictionary that max_size has cut stands for the other classes by its unknown entry.
    cut = vectorizer.dictionary.cut
    is_whole = vectorizer.size < vectorizer.feature.max_size if cut is None else not cut
    return Classes(
        entries if is_whole else None,
        set(map(str, NO_LABEL)) - {entry.removesuffix(".0") for entry in entries},
    )


@dataclasses.dataclass(frozen=True, eq=False)
class BoundDocuments(BoundTask):
    """`vectorizers` has every feature. This mode gives those of `inputs` and `outputs`."""

    vectorizers: Mapping[str, Vectorizer]
    inputs: list[str]
    outputs: list[str]

    def spec(self, rows: int | None) -> ExampleSpec:
        used = (self.vectorizers[name].specs(rows) for name in self.inputs + self.outputs)
        return self._split({key: spec for specs in used for key, spec in specs.items()})

    def preview(self, features: Batch, labels: Batch) -> list[str]:
        return report.by_row(features, labels, self._row_lines)

    def _row_lines(self, row: Batch) -> Iterator[str]:
        for name in self.inputs + self.outputs:
            entries, values = self.vectorizers[name].dictionary.entries, row[name]
            if not values.ndim:
                yield f"{name}: {entries[values]}"
                continue
            vectors = values[row[name + MASK_SUFFIX] > 0] if values.ndim > 1 else [values]
            yield f"{name}: {' | '.join(_heaviest_terms(vector, entries) for vector in vectors)}"

    def loop(self) -> ChunkLoop:
        used = [self.vectorizers[name] for name in self.inputs + self.outputs]
        parsers = [(each.feature.field, each.parser()) for each in used]

        def parse(columns: Tensors, seeds: tf.Tensor) -> Example:
            return self._split(
                {key: rows for field, run in parsers for key, rows in run(columns[field]).items()}
            )

        def dense(tensors: Tensors) -> Tensors:
            known = self.vectorizers
            return {
                name: known[name].dense(each) if name in known else each for name, each in tensors.items()
            }

        return ChunkLoop(parse, lambda features, labels: (dense(features), dense(labels)))

    def _split(self, tensors: Tensors) -> Example:
        # An output's mask stays among the features: Keras refuses a label that the model does not have.
        return tensors, {name: tensors.pop(name) for name in self.outputs}


def _heaviest_terms(vector: np.ndarray, entries: list[str]) -> str:
    present = np.argsort(-vector, kind="stable")[: np.count_nonzero(vector)]
    shown = [entries[index] for index in present[:_MOST_TERMS_SHOWN]]
    return " ".join(shown + ["..."] * (len(present) > len(shown)))

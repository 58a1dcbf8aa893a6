"""`task: documents`: several fields of a document, each through a processor, into one model."""

import dataclasses
import functools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfinput.errors import ConfigError, DataError, escaped
from tfinput.pipeline.input_fn import InputFn
from tfinput.pipeline.pipeline import Pipeline
from tfinput.pipeline.task import Example, TableTask, Tensors
from tfinput.settings import Mode, validate
from tfinput.sources.cache import cached
from tfinput.sources.files import resolve
from tfinput.sources.tables.formats import as_text, read_chunks
from tfinput.sources.tables.options import TableOptions, Wanted
from tfinput.sources.tables.rows import BadRow
from tfinput.sources.tables.table import TextTable, read_table
from tfinput.text.documents import dictionaries
from tfinput.text.documents.config import MASK_SUFFIX, OF_TEXT, DocumentsConfig, Feature, Reading
from tfinput.text.documents.dictionaries import Dictionary
from tfinput.text.documents.fields import DocumentCheck, Field
from tfinput.text.documents.vectors import Vectorizer

__all__ = ["Documents", "DocumentsConfig", "DocumentsTask"]


@dataclasses.dataclass
class Documents:
    """Builds the input_fn of `task: documents` in Python. docs/text.md explains the arguments."""

    limit_sample_size: int | None = None
    ngram_length: int = 3

    def __post_init__(self) -> None:
        self._features: dict[str, list[Feature]] = {"inputs": [], "outputs": []}

    def input(self, field: str, processor: str, **options: Any) -> "Documents":
        """Adds an input. The options are a feature's keys: locale, max_size, window_length, sequencer..."""
        return self._add("inputs", field, processor, options)

    def output(self, field: str, processor: str, **options: Any) -> "Documents":
        """Adds an output, with the same options."""
        return self._add("outputs", field, processor, options)

    def _add(self, side: str, field: str, processor: str, options: Mapping[str, Any]) -> "Documents":
        given = {key: value for key, value in options.items() if value is not None}
        feature = validate(Feature, {"field": field, "processor": processor, **given}, f"Documents: {field}")
        self._features[side].append(feature)
        return self

    def build(self, files: Any, batch_size: int | Mapping[int, int] = 32, **keys: Any) -> InputFn:
        """Fits the dictionaries, or loads `dictionaries=path`. `files` and `keys` are those of a config."""
        own = {**dataclasses.asdict(self), **self._features, "files": files, "batch_size": batch_size}
        config = validate(DocumentsConfig, {**own, **keys}, "Documents")
        task = DocumentsTask(config)
        task.vectorizers()
        return Pipeline(task, config)


class DocumentsTask(TableTask):
    def __init__(self, config: DocumentsConfig) -> None:
        self._config = config
        self._features = config.features
        self._inputs = list(self._features)[: len(config.inputs)]
        self._outputs = list(self._features)[len(config.inputs) :]
        self._tables: dict[Mode, TextTable] = {}
        self._vectorizers: dict[str, Vectorizer] = {}

    def vectorizers(self) -> dict[str, Vectorizer]:
        """Fits or loads the dictionaries at first use. They never change after that."""
        if not self._vectorizers:
            config = self._config
            found = (
                dictionaries.load(config.dictionaries, self._features, config.ngram_length)
                if config.dictionaries
                else self._fit()
            )
            self._vectorizers = {
                name: Vectorizer(name, feature, found[name], config.ngram_length)
                for name, feature in self._features.items()
            }
        return self._vectorizers

    def _fit(self) -> dict[str, Dictionary]:
        config = self._config
        if config.files.train is None:
            raise ConfigError("Dictionaries are fitted on files: {train: ...}. Add that, or `dictionaries`.")
        files = resolve(config.files.train, "train")
        readings = self._natural_readings(files)
        table = self._tables["train"] = self._read(files, "train", readings)
        if not len(table):
            raise DataError(f"{', '.join(files)}: there are no documents to fit the dictionaries on.")

        def fit_all() -> dict[str, np.ndarray]:
            fitted = {
                name: dictionaries.fit(table, feature, readings[name], config)
                for name, feature in self._features.items()
            }
            return {"json": np.frombuffer(dictionaries.encode(fitted), np.uint8)}

        stored = cached(f"dictionaries {self._cache_key}", files, fit_all)
        return dictionaries.decode(stored["json"].tobytes(), "The cache")

    @property
    def _cache_key(self) -> str:
        keys = {"inputs", "outputs", "limit_sample_size", "ngram_length", *TableOptions.model_fields}
        return f"{dictionaries.VERSION} {self._config.model_dump(include=keys)}"

    def _natural_readings(self, files: list[str]) -> dict[str, Reading]:
        config = self._config
        fields = list(dict.fromkeys(feature.field for feature in self._features.values()))
        wanted, with_lists = Wanted(fields, fields, config.columns), set()
        for path in (path for path in files if config.format_of(path) == "jsonl"):
            for chunk in read_chunks(path, config, wanted, keep_empty=False):
                columns = zip(fields, chunk.columns, strict=False)
                with_lists |= {field for field, values in columns if list in set(map(type, values))}
        conll = any(config.format_of(path) == "conll" for path in files)
        with_columns = {
            feature.field
            for feature in self._features.values()
            if feature.reading(lists=feature.field in with_lists, token_lines=conll).sequencer.kind
            == "column"
        }
        return {
            name: feature.reading(
                lists=feature.field in with_lists, token_lines=feature.field in with_columns
            )
            for name, feature in self._features.items()
        }

    def _read(self, files: list[str], mode: Mode, readings: Mapping[str, Reading]) -> TextTable:
        columns, check = self._columns(mode, readings)
        return read_table(files, self._config, mode, columns, check=check)

    def _columns(self, mode: Mode, readings: Mapping[str, Reading]) -> tuple[dict[str, Field], DocumentCheck]:
        used = [(self._features[name], readings[name]) for name in self._names(mode)]
        return {feature.field: Field() for feature, _ in used}, DocumentCheck(used)

    def _fitted_readings(self) -> dict[str, Reading]:
        return {name: each.dictionary.reading for name, each in self.vectorizers().items()}

    def _names(self, mode: Mode) -> list[str]:
        return self._inputs if mode == "predict" else list(self._features)

    def open(self, files: list[str], mode: Mode) -> TextTable:
        readings = self._fitted_readings()
        if mode not in self._tables or list(self._tables[mode].files) != files:
            self._tables[mode] = self._read(files, mode, readings)
        for name in self._outputs if mode != "predict" else ():
            if self._features[name].processor not in OF_TEXT:
                self._warn_of_unknown_classes(self._tables[mode], self.vectorizers()[name])
        return self._tables[mode]

    def _warn_of_unknown_classes(self, table: TextTable, vectorizer: Vectorizer) -> None:
        def count() -> dict[str, np.ndarray]:
            counts, _ = dictionaries.count_terms(
                table, vectorizer.feature, vectorizer.sequencer, self._config
            )
            classes = np.array([term.decode() for term in counts], str)
            return {"classes": classes, "counts": np.array(list(counts.values()))}

        purpose = f"classes {vectorizer.name} {vectorizer.sequencer} {self._cache_key}"
        found = cached(purpose, table.files, count)
        unknown = ~np.isin(found["classes"], vectorizer.dictionary.entries[1:])
        if unknown.any():
            examples = ", ".join(repr(escaped(name)) for name in sorted(found["classes"][unknown])[:5])
            warnings.warn(
                f"{', '.join(table.files)}: {found['counts'][unknown].sum()} labels of {vectorizer.name!r} "
                f"are not in its dictionary, and become class 0: {examples}. Check their spelling, or raise "
                "max_size or limit_sample_size.",
                stacklevel=1,
            )

    def parser(self, mode: Mode) -> Callable[[Tensors], Example]:
        parsers = {name: self.vectorizers()[name].parser() for name in self._names(mode)}

        def parse(columns: Tensors) -> Example:
            features: Tensors = {}
            for name, parse_field in parsers.items():
                features.update(parse_field(columns[self._features[name].field]))
            # An output's mask stays among the features: Keras refuses a label that the model does not have.
            return features, {name: features.pop(name) for name in self._outputs if name in features}

        return parse

    def collate(self, features: Tensors, labels: Tensors, mode: Mode) -> Example:
        def dense(tensors: Tensors) -> Tensors:
            known = self.vectorizers()
            return {
                name: known[name].dense(each) if name in known else each for name, each in tensors.items()
            }

        return dense(features), dense(labels)

    def label_weights(self, features: Tensors, labels: Tensors) -> Tensors:
        return {
            name: features[name + MASK_SUFFIX]
            for name in self._outputs
            if name in labels and self._features[name].is_sequence
        }

    def class_names(self) -> Mapping[Any, str]:
        vectorizers = self.vectorizers()
        return {
            (name, number): entry
            for name in self._outputs
            for number, entry in enumerate(vectorizers[name].dictionary.entries)
        }

    def attributes(self) -> Mapping[str, Callable[[], Any]]:
        return {
            "input_sizes": functools.partial(self._sizes, self._inputs),
            "output_sizes": functools.partial(self._sizes, self._outputs),
            "dictionaries": lambda: {
                name: tuple(each.dictionary.entries) for name, each in self.vectorizers().items()
            },
            "save_dictionaries": lambda: self._save_dictionaries,
            "vectorize": lambda: self._vectorize,
            "skipped_rows": lambda: {mode: table.skipped for mode, table in self._tables.items()},
        }

    def _sizes(self, names: list[str]) -> dict[str, int]:
        return {name: self.vectorizers()[name].size for name in names}

    def _save_dictionaries(self, path: str | os.PathLike[str]) -> None:
        """Writes the JSON file that the `dictionaries` key loads."""
        data = dictionaries.encode({name: each.dictionary for name, each in self.vectorizers().items()})
        draft = f"{os.fspath(path)}.{os.getpid()}.tmp"
        tf.io.gfile.makedirs(os.path.dirname(draft) or ".")
        with tf.io.gfile.GFile(draft, "wb") as file:
            file.write(data)
        tf.io.gfile.rename(draft, os.fspath(path), overwrite=True)

    def _vectorize(self, documents: Iterable[Mapping[str, str | list[str]]]) -> Tensors:
        """Returns the features of documents in memory, which map our field names to strings or lists."""
        columns, check = self._columns("predict", self._fitted_readings())
        table = TextTable(columns, (), check)
        for number, document in enumerate(documents):
            try:
                if missing := [field for field in columns if field not in document]:
                    raise BadRow(f"has no field {missing[0]!r}. Add it, empty if need be.")
                table.extend([[as_text(document[field])] for field in columns])
            except BadRow as problem:
                raise DataError(f"vectorize: document {number} {problem}") from None
        parsed = self.parser("predict")(table.reader()(tf.range(len(table), dtype=tf.int64)))
        return self.collate(*parsed, "predict")[0]

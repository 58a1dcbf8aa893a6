"""What users call: `tfinput.Documents`, and the input_fn of `task: documents`."""

import dataclasses
import os
from collections.abc import Iterable, Mapping

import tensorflow as tf

from tfinput.errors import DataError
from tfinput.settings import validate
from tfinput.sources.tables.rows import BadRow, as_cell
from tfinput.sources.tables.table import Table, fetcher
from tfinput.tensors import Tensors
from tfinput.text.documents import dictionaries
from tfinput.text.documents.config import DocumentsConfig, Feature
from tfinput.text.documents.task import BoundDocuments, DocumentsTask
from tfinput.text.documents.vectors import Vectorizer
from tfinput.text.input_fn import TextInputFn


@dataclasses.dataclass
class Documents:
    """Builds the input_fn of `task: documents` in Python. docs/documents.md explains the arguments."""

    limit_sample_size: int | None = None
    ngram_length: int = 3

    def __post_init__(self) -> None:
        self._features: dict[str, list[Feature]] = {"inputs": [], "outputs": []}

    def input(self, field: str, processor: str, **options: object) -> "Documents":
        """Adds an input. The options are a feature's keys: locale, max_size, window_length, sequencer..."""
        return self._add("inputs", field, processor, options)

    def output(self, field: str, processor: str, **options: object) -> "Documents":
        """Adds an output, with the same options."""
        return self._add("outputs", field, processor, options)

    def _add(self, side: str, field: str, processor: str, options: Mapping[str, object]) -> "Documents":
        given = {key: value for key, value in options.items() if value is not None}
        feature = validate(Feature, {"field": field, "processor": processor, **given}, f"Documents: {field}")
        self._features[side].append(feature)
        return self

    def build(
        self, files: object, batch_size: int | Mapping[int, int] = 32, **keys: object
    ) -> "DocumentsInputFn":
        """Fits the dictionaries, or loads `dictionaries=path`. `files` and `keys` are those of a config."""
        own = {**dataclasses.asdict(self), **self._features, "files": files, "batch_size": batch_size}
        input_fn = load_documents(validate(DocumentsConfig, {**own, **keys}, "Documents"))
        input_fn.task.vectorizers(input_fn.splits)
        return input_fn


def load_documents(config: DocumentsConfig) -> "DocumentsInputFn":
    return DocumentsInputFn(DocumentsTask(config), config)


class DocumentsInputFn(TextInputFn[Table, BoundDocuments]):
    """Its dictionaries are fitted or loaded at first use, and never change after that."""

    task: DocumentsTask

    @property
    def input_sizes(self) -> dict[str, int]:
        """The size V of each input's vectors."""
        return {name: self._vectorizers[name].size for name in self.task.inputs}

    @property
    def output_sizes(self) -> dict[str, int]:
        return {name: self._vectorizers[name].size for name in self.task.outputs}

    @property
    def dictionaries(self) -> dict[str, tuple[str, ...]]:
        """The term at each index, by feature."""
        return {name: tuple(each.dictionary.entries) for name, each in self._vectorizers.items()}

    @property
    def _vectorizers(self) -> Mapping[str, Vectorizer]:
        return self.task.vectorizers(self.splits)

    def save_dictionaries(self, path: str | os.PathLike[str]) -> None:
        """Writes the JSON file that the `dictionaries` key loads."""
        data = dictionaries.encode({name: each.dictionary for name, each in self._vectorizers.items()})
        draft = f"{os.fspath(path)}.{os.getpid()}.tmp"
        tf.io.gfile.makedirs(os.path.dirname(draft) or ".")
        with tf.io.gfile.GFile(draft, "wb") as file:
            file.write(data)
        tf.io.gfile.rename(draft, os.fspath(path), overwrite=True)

    def vectorize(self, documents: Iterable[Mapping[str, str | list[str]]]) -> Tensors:
        """Returns the features of documents in memory, which map our field names to strings or lists."""
        columns, check = self.task.columns("predict", self.task.fitted_readings(self.splits), {}, {})
        documents = list(documents)
        for number, document in enumerate(documents):
            try:
                if missing := [field for field in columns if field not in document]:
                    raise BadRow(f"has no field {missing[0]!r}. Add it, empty if need be.")
                row = {field: column.convert(as_cell(document[field])) for field, column in columns.items()}
                check(row)
            except BadRow as problem:
                raise DataError(f"vectorize: document {number} {problem}") from None
            for field, items in row.items():
                columns[field].extend([items])
        loop = self.task.bind("predict", None, self.splits).loop()
        rows = fetcher(columns)(tf.range(len(documents), dtype=tf.int64))
        return loop.collate(*loop.parse(rows, None))[0]

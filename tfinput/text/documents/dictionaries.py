"""The frozen dictionary of each feature: fitting it, looking terms up in it, and its file."""

import collections
import hashlib
from collections.abc import Callable, Mapping

import msgspec
import numpy as np
import tensorflow as tf

from tfinput.classes import ClassOptions
from tfinput.errors import ConfigError, DataError, escaped
from tfinput.sources.files import open_binary
from tfinput.sources.tables.table import Table, in_chunks
from tfinput.tensors import Tensors
from tfinput.text.documents import terms
from tfinput.text.documents.config import OF_TEXT, DocumentsConfig, Feature, Reading, Sequencer
from tfinput.text.documents.relabelling import Relabelling

FORMAT = "tfinput-dictionaries"
# Raise it when the file, or the way that terms are cut, changes.
VERSION = 1
UNKNOWN = "[UNK]"

_HASHES = 2**63 - 1


class Dictionary(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Everything that turns one field into the same vectors again.

    Attributes:
        settings: The keys that decide what the terms are. See `settings_of`.
        sequencer: The one that was used, also if the config named none.
        multi: Whether a label is multi-hot.
        entries: The term at each index. Index 0 is for the unknown ones.
        idf: For TF-IDF, the weight at each index.
        cut: For an output's classes, whether `max_size` left some out. Some files do not say.
        renamed: The entry of each term that `rename_classes` or `classes` gave another name.
        only: Whether `classes` listed the entries, so that other terms are left out and are not unknown.
    """

    settings: dict[str, object]
    sequencer: str | dict[str, int | str]
    entries: list[str]
    multi: bool = False
    idf: list[float] | None = None
    cut: bool | None = None
    renamed: dict[str, str] = {}
    only: bool = False

    @property
    def indices(self) -> dict[str, int]:
        """The index of each term that has one."""
        own = {entry: index for index, entry in enumerate(self.entries) if index}
        return own | {term: own[entry] for term, entry in self.renamed.items()}

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self.entries)).hexdigest()

    @property
    def reading(self) -> Reading:
        return Reading(Sequencer.of(self.sequencer), self.multi)

    def lookup(self) -> Callable[[tf.Tensor], tf.Tensor]:
        """Returns a graph function from terms [k] to their indices, int64 [k].

        It searches 63-bit fingerprints. A hash table is a resource, which a dataset does not keep alive and
        which graph mode must initialise.
        """
        own = self.indices
        hashes = tf.strings.to_hash_bucket_fast(tf.constant(list(own), tf.string), _HASHES)
        order = tf.cast(tf.argsort(hashes), tf.int64)
        known = tf.concat([tf.gather(hashes, order), [_HASHES]], axis=0)
        indices = tf.concat([tf.gather(tf.constant(list(own.values()), tf.int64), order), [0]], axis=0)

        def index_of(text: tf.Tensor) -> tf.Tensor:
            wanted = tf.strings.to_hash_bucket_fast(text, _HASHES)
            place = tf.searchsorted(known, wanted)
            return tf.gather(indices, place) * tf.cast(tf.equal(tf.gather(known, place), wanted), tf.int64)

        return index_of


class _File(msgspec.Struct):
    format: str
    version: int
    features: dict[str, Dictionary]


def settings_of(feature: Feature, config: DocumentsConfig) -> dict[str, object]:
    settings: dict[str, object] = {"processor": feature.processor}
    if feature in config.class_outputs.values():
        settings.update(
            config.model_dump(mode="json", include=set(ClassOptions.model_fields), exclude_defaults=True)
        )
    if feature.processor in OF_TEXT:
        settings.update(locale=feature.locale, lowercase=feature.lowercase)
    own: dict[str, dict[str, object]] = {
        "bow": {"weighting": feature.weighting},
        "tokenngrambow": {"ngram_length": config.ngram_length},
        "multilabeltags": {"tag_separator": feature.tag_separator},
    }
    return {**settings, **own.get(feature.processor, {})}


def count_terms(
    table: Table, feature: Feature, sequencer: Sequencer, config: DocumentsConfig, limit: int | None = None
) -> tuple[collections.Counter[bytes], collections.Counter[bytes]]:
    """Returns how often each term occurs and, for TF-IDF, in how many documents. Eager only.

    It runs the graph ops that vectorise, so that the two cannot disagree on what a term is.
    """

    def of_chunk(columns: Tensors) -> tuple[tf.Tensor, ...]:
        elements = terms.elements(columns[feature.field], sequencer)
        found = terms.terms(elements.text, feature, config.ngram_length)
        distinct, number, counts = tf.unique_with_counts(found.text, tf.int64)
        if feature.weighting != "tfidf":
            return distinct, counts
        size = tf.size(distinct, tf.int64)
        pairs = tf.unique(tf.gather(elements.owner, found.owner) * size + number).y
        return distinct, counts, tf.math.unsorted_segment_sum(tf.ones_like(pairs), pairs % size, size)

    totals: tuple[collections.Counter[bytes], ...] = collections.Counter(), collections.Counter()
    for distinct, *counts in in_chunks(table, of_chunk, config.threads, limit):
        for total, count in zip(totals, counts, strict=False):
            total.update(dict(zip(distinct.tolist(), count.tolist(), strict=True)))
    return totals[0], totals[1]


def fit(
    table: Table, feature: Feature, reading: Reading, config: DocumentsConfig, classes: Relabelling | None
) -> Dictionary:
    """Keeps the commonest terms of the first `limit_sample_size` documents, or an output's classes in all.

    Ties go by code point. All the `classes` are entries, also any that the table's side of a holdout lacks.
    """
    are_classes = feature in config.outputs and feature.processor not in OF_TEXT
    documents = len(table) if are_classes else min(len(table), config.limit_sample_size or len(table))
    counts, in_documents = count_terms(table, feature, reading.sequencer, config, documents)
    if classes:
        found, counts = counts, collections.Counter()
        for term, name in classes.names.items():
            counts[name.encode()] += found[term.encode()]
    if are_classes and len(counts) >= feature.max_size and "max_size" not in feature.model_fields_set:
        raise DataError(
            f"{', '.join(table.paths)}: {feature.field!r} has {len(counts):,} classes. Set its max_size to "
            f"{len(counts) + 1} to keep them all, or lower to make the rarest one class, {UNKNOWN}."
        )
    ranked = sorted(sorted(counts), key=counts.__getitem__, reverse=True)
    kept = (
        list(map(str.encode, classes.order)) if classes and classes.order else ranked[: feature.max_size - 1]
    )
    if len(kept) >= feature.max_size:
        raise ConfigError(
            f"classes lists {len(kept):,} for {feature.field!r}. Raise its max_size to {len(kept) + 1}."
        )
    entries = [UNKNOWN, *(term.decode() for term in kept)]
    present, names = set(entries), classes.names if classes else {}
    idf = None
    if feature.weighting == "tfidf":
        seen_in = np.array([in_documents[term] for term in kept])
        # Unknown words weigh nothing, or they would swamp the norm of every vector.
        idf = [0.0, *(np.log((1 + documents) / (1 + seen_in)) + 1).tolist()]
    return Dictionary(
        settings=settings_of(feature, config),
        sequencer=reading.sequencer.spelled(),
        entries=entries,
        multi=reading.multi,
        idf=idf,
        cut=len(kept) < len(counts) if are_classes else None,
        renamed={term: name for term, name in names.items() if term != name and name in present},
        only=bool(classes and classes.order),
    )


def encode(dictionaries: Mapping[str, Dictionary]) -> bytes:
    return (
        msgspec.json.format(msgspec.json.encode(_File(FORMAT, VERSION, dict(dictionaries))), indent=1) + b"\n"
    )


def decode(data: bytes, path: str) -> dict[str, Dictionary]:
    remedy = "Write it again with input_fn.save_dictionaries(path)."
    try:
        content = msgspec.json.decode(data.decode("utf-8-sig"))
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise DataError(f'{path} is not a dictionary file: it lacks "format": "{FORMAT}". {remedy}')
        if content.get("version") != VERSION:
            raise DataError(
                f"{path} has version {content.get('version')!r}, and this tfinput reads {VERSION}. "
                "Use the release that wrote it, or fit the dictionaries again."
            )
        dictionaries = msgspec.convert(content, _File).features
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except msgspec.DecodeError as error:
        raise DataError(f"{path} is damaged: {error}. {remedy}") from None
    for name, dictionary in dictionaries.items():
        if fault := _fault(dictionary):
            raise DataError(f"{path} is damaged: {escaped(name)!r} {fault}. {remedy}")
    return dictionaries


def _fault(dictionary: Dictionary) -> str | None:
    entries = dictionary.entries
    try:
        Sequencer.of(dictionary.sequencer)
    except ValueError:
        return f"has the unknown sequencer {escaped(dictionary.sequencer)}"
    if entries[:1] != [UNKNOWN]:
        return f"does not begin with {UNKNOWN}"
    if len(set(entries[1:])) < len(entries) - 1:
        return "has an entry twice"
    if not set(dictionary.renamed.values()) <= set(entries[1:]):
        return "renames a term to one that is no entry"
    if len(dictionary.idf or ()) != (len(entries) if dictionary.settings.get("weighting") == "tfidf" else 0):
        return "needs an idf for each entry with tfidf, and none without"
    return None


def load(path: str, config: DocumentsConfig) -> dict[str, Dictionary]:
    """Reads the features' dictionaries, and refuses any that was fitted with other settings."""
    features = config.features
    try:
        with open_binary(path) as file:
            stored = decode(file.read(), path)
    except (OSError, tf.errors.OpError) as error:
        raise DataError(
            f"Cannot read the dictionaries {path}: {error}. To fit new ones, remove the `dictionaries` key."
        ) from None
    remedy = "Use the config that it was saved from, or fit the dictionaries again."
    for name, feature in features.items():
        if name not in stored:
            raise DataError(f"{path} has no dictionary for {name!r}, only {escaped(list(stored))}. {remedy}")
        dictionary = stored[name]
        theirs = {**dictionary.settings, "sequencer": dictionary.sequencer}
        ours = settings_of(feature, config)
        if feature.sequencer:
            ours["sequencer"] = feature.sequencer.spelled()
        for key, value in ours.items():
            if theirs.get(key) != value:
                raise DataError(
                    f"{path}: {name!r} was fitted with {key} {theirs.get(key)!r}, not {value!r}. {remedy}"
                )
        if len(dictionary.entries) > feature.max_size:
            raise DataError(f"{path}: {name!r} has more entries than max_size, {feature.max_size}. {remedy}")
    return {name: stored[name] for name in features}

"""What `tfinput inspect` and `tfinput preview` print for the text tasks."""

import collections
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfinput.errors import ConfigError, escaped
from tfinput.mixing.joint_spec import TASK_ID, under
from tfinput.mixing.mixture import Mixture
from tfinput.pipeline.input_fn import InputFn
from tfinput.settings import Mode, as_mode
from tfinput.sources.tables.table import Table, in_chunks
from tfinput.text.documents import terms
from tfinput.text.documents.config import MASK_SUFFIX, OF_TEXT
from tfinput.text.documents.dictionaries import count_terms
from tfinput.text.documents.task import DocumentsTask
from tfinput.text.documents.vectors import Vectorizer
from tfinput.text.input_fn import TextInputFn
from tfinput.text.language_model.task import LanguageModelTask
from tfinput.text.pairs.task import PairsTask, numbers_of
from tfinput.text.task import TARGET_WEIGHTS, TARGETS, TokenTask

_MOST_LABELS, _MOST_TERMS = 20, 12

Row = Mapping[str, np.ndarray]


def is_text(input_fn: InputFn) -> bool:
    """Whether `preview_rows` can show it: a text task, or a mixture of nothing else."""
    tasks = input_fn.tasks.values() if isinstance(input_fn, Mixture) else [input_fn]
    return all(isinstance(task, TextInputFn) for task in tasks)


def describe_text(input_fn: TextInputFn[Any], mode: Mode) -> Iterator[str]:
    task, source, bound = input_fn.task, input_fn.splits.source(mode), input_fn.splits.bound(mode)
    if source.skipped:
        yield f"Bad rows skipped: {source.skipped:,}"
    if not len(source):
        return
    if isinstance(task, DocumentsTask):
        for name in bound.inputs + bound.outputs:
            yield from _describe_feature(bound.vectorizers[name], source, task)
        return
    with warnings.catch_warnings():
        # Opening the source has given them.
        warnings.simplefilter("ignore")
        statistics = task.statistics(source, mode)
    unit, fate = ("document", "split") if isinstance(task, LanguageModelTask) else ("sentence", "windowed")
    unit, fate = ("pair", "cut") if isinstance(task, PairsTask) else (unit, fate)
    max_len, tokens = task.config.max_len, sum(length * count for length, count in statistics.lengths.items())
    yield f"Tokens: {tokens:,} in {sum(statistics.lengths.values()):,} {unit}s"
    yield f"Length of a {unit}: {_spread(statistics.lengths)}"
    yield f"Longer than max_len, {max_len}, and so {fate}: {_longer(statistics.lengths, max_len)}"
    yield f"Unknown tokens: {_share(statistics.unknown, tokens)}"
    if isinstance(task, LanguageModelTask):
        yield f"Padding: {1 - source.lengths('length').mean() / max_len:.1%}"
    yield from _counts("Tags", statistics.labels)
    if isinstance(task, PairsTask) and (labels := numbers_of(source, "label")) is not None:
        if labels.dtype.kind == "f":
            yield f"Labels: from {labels.min():g} to {labels.max():g}, mean {labels.mean():g}"
        else:
            counts = collections.Counter(labels.tolist())
            yield from _counts("Labels", {_label(each, bound.class_names): counts[each] for each in counts})


def _describe_feature(vectorizer: Vectorizer, table: Table, task: DocumentsTask) -> Iterator[str]:
    feature, name = vectorizer.feature, escaped(vectorizer.name)
    if feature.is_sequence:

        def lengths_of(columns: Mapping[str, Any]) -> tf.Tensor:
            owner = terms.elements(columns[feature.field], vectorizer.sequencer).owner
            return tf.math.unsorted_segment_sum(tf.ones_like(owner), owner, columns[feature.field].nrows())

        lengths = collections.Counter(
            np.concatenate(list(in_chunks(table, lengths_of, task.config.threads))).tolist()
        )
        yield f"Length of {name}: {_spread(lengths)}"
        window = feature.window_length
        yield f"Longer than its window_length, {window}, and so cut: {_longer(lengths, window)}"
    counted, _ = count_terms(table, feature, vectorizer.sequencer, task.config)
    counts, known = (
        {term.decode(): count for term, count in counted.items()},
        set(vectorizer.dictionary.entries[1:]),
    )
    unknown = sum(count for term, count in counts.items() if term not in known)
    yield f"Unknown terms of {name}: {_share(unknown, sum(counts.values()))}"
    if feature.processor not in OF_TEXT:
        yield from _counts(f"Labels of {name}", counts)


def _spread(counts: Mapping[int, int]) -> str:
    lengths = sorted(counts)
    so_far = np.cumsum([counts[length] for length in lengths])
    median, most = (lengths[place] for place in np.searchsorted(so_far, so_far[-1] * np.array([0.5, 0.95])))
    return f"least {lengths[0]:,}, median {median:,}, 95th percentile {most:,}, most {lengths[-1]:,}"


def _longer(counts: Mapping[int, int], limit: int) -> str:
    return _share(sum(count for length, count in counts.items() if length > limit), sum(counts.values()))


def _share(part: int, whole: int) -> str:
    return f"{part:,} ({part / max(whole, 1):.1%})"


def _counts(title: str, counts: Mapping[str, int]) -> Iterator[str]:
    if counts:
        yield f"{title}:"
    for name, count in collections.Counter(counts).most_common(_MOST_LABELS):
        yield f"  {escaped(name):28} {_share(count, sum(counts.values()))}"
    if len(counts) > _MOST_LABELS:
        yield f"  and {len(counts) - _MOST_LABELS:,} more"


def _label(number: Any, names: Mapping[Any, str]) -> str:
    return (
        f"{number} ({names[number]})"
        if number in names
        else f"{number:g}"
        if isinstance(number, float)
        else str(number)
    )


def preview_rows(input_fn: InputFn, step: int, mode: str, rows: int) -> Iterator[str]:
    """Yields lines that show the first `rows` rows of a step's batch, as tokens or terms."""
    batch = next(iter(input_fn(mode, start_step=step)), None)
    if batch is None:
        raise ConfigError(f"The {mode} stream ends before step {step}.")
    features, labels = tf.nest.map_structure(np.asarray, batch if isinstance(batch, tuple) else (batch, {}))
    if isinstance(input_fn, Mixture):
        head = input_fn.heads[features[TASK_ID][0, 0]]
        yield f"Head: {escaped(head)}"
        name = next(name for name, own in input_fn.config.heads.items() if own == head)
        input_fn, labels = input_fn.tasks[name], under(head, labels)
    assert isinstance(input_fn, TextInputFn)
    task, bound = input_fn.task, input_fn.splits.bound(as_mode(mode))
    count = int(features["valid"].sum()) if "valid" in features else len(next(iter(features.values())))
    for number in range(min(rows, count)):
        row = {key: values[number] for key, values in {**features, **labels}.items()}
        yield f"Row {number}"
        lines = (
            _token_lines(row, task, bound.class_names)
            if isinstance(task, TokenTask)
            else _term_lines(row, bound)
        )
        yield from (f"  {escaped(line)}" for line in lines)


def _token_lines(row: Row, task: TokenTask, names: Mapping[Any, str]) -> Iterator[str]:
    def tokens(ids: np.ndarray) -> list[str]:
        return [task.tokenizer.tokens[id_] for id_ in ids]

    mask = "padding_mask" if task.config.layout == "keras_hub" else "input_mask"
    shown = tokens(row["token_ids"][: int(row[mask].sum())])
    if isinstance(task, LanguageModelTask):
        scored = row.get(TARGET_WEIGHTS, np.zeros(len(shown))) > 0
        for place in np.flatnonzero(scored) if task.config.objective == "masked" else ():
            shown[place] += "/" + task.tokenizer.tokens[row[TARGETS][place]]
        for document in range(1, row["document_ids"].max() + 1):
            own = np.flatnonzero(row["document_ids"] == document)
            yield f"document {document}, {scored[own].sum()} targets: {' '.join(shown[place] for place in own)}"
        return
    for place in np.flatnonzero(row[TARGET_WEIGHTS]) if TARGET_WEIGHTS in row else ():
        shown[place] += f"/{names.get(row[TARGETS][place], row[TARGETS][place])}"
    yield " ".join(shown)
    if isinstance(task, PairsTask) and mask + "_neg" in row and row[mask + "_neg"].any():
        yield "negative: " + " ".join(tokens(row["token_ids_neg"][: int(row[mask + "_neg"].sum())]))
    if "label_ids" in row:
        yield f"label: {_label(row['label_ids'].item(), names)}"


def _term_lines(row: Row, bound: Any) -> Iterator[str]:
    for name in bound.inputs + bound.outputs:
        entries, values = bound.vectorizers[name].dictionary.entries, row[name]
        if not values.ndim:
            yield f"{name}: {entries[values]}"
            continue
        vectors = values[row[name + MASK_SUFFIX] > 0] if values.ndim > 1 else [values]
        yield f"{name}: {' | '.join(_heaviest(vector, entries) for vector in vectors)}"


def _heaviest(vector: np.ndarray, entries: list[str]) -> str:
    present = np.argsort(-vector, kind="stable")[: np.count_nonzero(vector)]
    return " ".join(
        [entries[index] for index in present[:_MOST_TERMS]] + ["..."] * (len(present) > _MOST_TERMS)
    )

"""Turns a config into an input_fn. It is the one module that knows every task."""

import os
from collections.abc import Callable, Mapping

from tfinput.classification.config import ClassificationConfig
from tfinput.classification.input_fn import load_classification
from tfinput.config_file import read_config
from tfinput.custom.task import CustomConfig, CustomTask, Task
from tfinput.detection.config import DetectionConfig
from tfinput.detection.input_fn import load_detection
from tfinput.errors import ConfigError, nearest_hint
from tfinput.mixing.build import build_mixture
from tfinput.pipeline.input_fn import InputFn
from tfinput.pipeline.pipeline import Pipeline
from tfinput.segmentation.config import SegmentationConfig
from tfinput.segmentation.input_fn import load_segmentation
from tfinput.settings import validate
from tfinput.text.documents.config import DocumentsConfig
from tfinput.text.documents.input_fn import load_documents
from tfinput.text.language_model.config import LanguageModelConfig
from tfinput.text.language_model.task import load_language_model
from tfinput.text.pairs.config import PairsConfig
from tfinput.text.pairs.task import load_pairs
from tfinput.text.seq2seq.config import Seq2SeqConfig
from tfinput.text.seq2seq.task import load_seq2seq
from tfinput.text.tagging.config import TaggingConfig
from tfinput.text.tagging.input_fn import load_tagging


def load(config: str | os.PathLike[str] | Mapping[str, object] | None = None, **overrides: object) -> InputFn:
    """Returns the input_fn of a config: the path of a YAML file, or a dict. Keywords replace its keys."""
    if config is None or isinstance(config, Mapping):
        return _build({**(config or {}), **overrides}, "config")
    return _build({**read_config(os.fspath(config)), **overrides}, os.fspath(config))


def _build(values: Mapping[str, object], origin: str) -> InputFn:
    keys = dict(values)
    task = keys.pop("task", None)
    if isinstance(task, str):
        if task.lower() not in _BUILDERS:
            raise ConfigError(f"{origin}: unknown task {task!r}. {nearest_hint(task, _BUILDERS)}")
        return _BUILDERS[task.lower()](keys, origin)
    if isinstance(task, type) and issubclass(task, Task):
        task = task()
    if isinstance(task, Task) or callable(task):
        config = validate(CustomConfig, keys, origin)
        return Pipeline(CustomTask(task, config), config)
    raise ConfigError(
        f"{origin}: 'task' must be one of {', '.join(_BUILDERS)}, a tfinput.Task or a parse function, not {task!r}."
    )


_BUILDERS: dict[str, Callable[[dict[str, object], str], InputFn]] = {
    "classification": lambda keys, origin: load_classification(validate(ClassificationConfig, keys, origin)),
    "segmentation": lambda keys, origin: load_segmentation(validate(SegmentationConfig, keys, origin)),
    "detection": lambda keys, origin: load_detection(validate(DetectionConfig, keys, origin)),
    "pairs": lambda keys, origin: load_pairs(validate(PairsConfig, keys, origin)),
    "documents": lambda keys, origin: load_documents(validate(DocumentsConfig, keys, origin)),
    "language_model": lambda keys, origin: load_language_model(validate(LanguageModelConfig, keys, origin)),
    "tagging": lambda keys, origin: load_tagging(validate(TaggingConfig, keys, origin)),
    "seq2seq": lambda keys, origin: load_seq2seq(validate(Seq2SeqConfig, keys, origin)),
    "mixture": lambda keys, origin: build_mixture(keys, origin, _build),
}

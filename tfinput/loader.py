"""Turns a config into an input_fn. It is the one module that knows every task."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from tfinput.errors import ConfigError, nearest_hint
from tfinput.pipeline.config import StreamConfig, validate
from tfinput.pipeline.config_file import read_config
from tfinput.pipeline.input_fn import InputFn
from tfinput.pipeline.pipeline import Pipeline
from tfinput.pipeline.task import FunctionTask, Task


def load(config: str | os.PathLike[str] | Mapping[str, Any] | None = None, **overrides: Any) -> InputFn:
    """Returns the input_fn of a config: the path of a YAML file, or a dict. Keywords replace its keys."""
    if config is None or isinstance(config, Mapping):
        return _build({**(config or {}), **overrides}, "config")
    return _build({**read_config(os.fspath(config)), **overrides}, os.fspath(config))


def _build(values: Mapping[str, Any], origin: str) -> InputFn:
    keys = dict(values)
    task = keys.pop("task", None)
    if isinstance(task, str):
        if task.lower() not in _BUILDERS:
            raise ConfigError(f"{origin}: unknown task {task!r}. {nearest_hint(task, _BUILDERS)}")
        return _BUILDERS[task.lower()](keys, origin)
    if isinstance(task, type) and issubclass(task, Task):
        task = task()
    if isinstance(task, Task) or callable(task):
        return Pipeline(
            task if isinstance(task, Task) else FunctionTask(task), validate(StreamConfig, keys, origin)
        )
    raise ConfigError(
        f"{origin}: 'task' must be one of {', '.join(_BUILDERS)}, a tfinput.Task or a parse function, not {task!r}."
    )


def _detection(keys: dict[str, Any], origin: str) -> InputFn:
    from tfinput.detection.config import DetectionConfig
    from tfinput.detection.task import DetectionTask

    config = validate(DetectionConfig, keys, origin)
    return Pipeline(DetectionTask(config), config)


def _pairs(keys: dict[str, Any], origin: str) -> InputFn:
    from tfinput.text.pairs import PairsConfig, PairsTask

    config = validate(PairsConfig, keys, origin)
    return Pipeline(PairsTask(config), config)


def _documents(keys: dict[str, Any], origin: str) -> InputFn:
    from tfinput.text.documents import DocumentsConfig, DocumentsTask

    config = validate(DocumentsConfig, keys, origin)
    return Pipeline(DocumentsTask(config), config)


def _mixture(keys: dict[str, Any], origin: str) -> InputFn:
    from tfinput.pipeline.mixing import build_mixture

    return build_mixture(keys, origin, _build)


_BUILDERS: dict[str, Callable[[dict[str, Any], str], InputFn]] = {
    "detection": _detection,
    "pairs": _pairs,
    "documents": _documents,
    "mixture": _mixture,
}

"""Fast, exactly reproducible tf.data input pipelines. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfinput.coco.results import evaluate_coco
    from tfinput.detection.boxes import decode_boxes
    from tfinput.detection.sagemaker import dataset_parser
    from tfinput.detection.targets import gather_at_anchors
    from tfinput.errors import ConfigError, DataError
    from tfinput.loader import load
    from tfinput.pipeline.batching import BatchInfo, batch
    from tfinput.pipeline.checkpoints import checkpoint_step
    from tfinput.pipeline.input_fn import InputFn
    from tfinput.pipeline.mixing import mix
    from tfinput.pipeline.task import Task
    from tfinput.text.documents import Documents
    from tfinput.text.match_reader import MatchReader

__all__ = [
    "BatchInfo",
    "ConfigError",
    "DataError",
    "Documents",
    "InputFn",
    "MatchReader",
    "Task",
    "batch",
    "checkpoint_step",
    "dataset_parser",
    "decode_boxes",
    "evaluate_coco",
    "gather_at_anchors",
    "load",
    "mix",
]

# Importing TensorFlow takes seconds, which `tfinput --help` and `tfinput check` should not pay.
_HOMES = {
    "BatchInfo": "pipeline.batching",
    "ConfigError": "errors",
    "DataError": "errors",
    "Documents": "text.documents",
    "InputFn": "pipeline.input_fn",
    "MatchReader": "text.match_reader",
    "Task": "pipeline.task",
    "batch": "pipeline.batching",
    "checkpoint_step": "pipeline.checkpoints",
    "dataset_parser": "detection.sagemaker",
    "decode_boxes": "detection.boxes",
    "evaluate_coco": "coco.results",
    "gather_at_anchors": "detection.targets",
    "load": "loader",
    "mix": "pipeline.mixing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfinput' has no attribute {name!r}")
    return getattr(importlib.import_module(f"tfinput.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

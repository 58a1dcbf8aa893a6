"""The report of `tfinput inspect`, for any input_fn."""

from collections.abc import Iterator, Mapping
from typing import Any

from tfinput.cli import statistics
from tfinput.cli.text_report import describe_text
from tfinput.detection.input_fn import DetectionInputFn
from tfinput.detection.records.facts import DetectionRecords
from tfinput.errors import escaped
from tfinput.mixing.mixture import Mixture
from tfinput.pipeline.input_fn import InputFn
from tfinput.pipeline.pipeline import Pipeline
from tfinput.settings import Mode
from tfinput.text.input_fn import TextInputFn


def describe(input_fn: InputFn, mode: Mode, *, recipe_is_chosen: bool) -> Iterator[str]:
    """Yields lines. Without `recipe_is_chosen` the settings are defaults, which say nothing of the data."""
    if isinstance(input_fn, Pipeline):
        source = input_fn.splits.source(mode)
        yield f"Records for {mode}: {len(source):,}"
        if isinstance(input_fn, DetectionInputFn) and isinstance(source, DetectionRecords):
            task = input_fn.task
            yield from statistics.describe_records(
                source,
                task.recipe,
                task.num_classes(source),
                mode,
                anchors=recipe_is_chosen and task.recipe.has_anchors,
            )
        elif isinstance(input_fn, TextInputFn):
            yield from describe_text(input_fn, mode)
    if mode == "train" and isinstance(input_fn, Pipeline | Mixture) and (shares := input_fn.shares()):
        yield "In the first 1,000 steps:"
        for share in shares:
            passes = "an unknown number of" if share.passes is None else f"{share.passes:,.2f}"
            name = f"{escaped(share.task)} (head {escaped(share.head)})"
            yield f"  {name}: share {share.share:.1%}, {passes} passes over its data"
    if recipe_is_chosen:
        yield f"Steps in one pass: {input_fn.steps(mode):,}"
    yield "Element spec:" if recipe_is_chosen else "Element spec, with the default settings and a batch of 1:"
    yield from describe_spec(input_fn(mode).element_spec)


def describe_spec(spec: Any) -> Iterator[str]:
    for part, tensors in zip(
        ("features", "labels"), spec if isinstance(spec, tuple) else (spec,), strict=False
    ):
        yield f"  {part}"
        for key, tensor in _leaves(tensors):
            yield f"    {escaped(key):28} {tensor.dtype.name:8} {tensor.shape.as_list()}"


def _leaves(tensors: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    if isinstance(tensors, Mapping):
        for key in sorted(tensors):
            yield from _leaves(tensors[key], (*path, str(key)))
    else:
        yield "/".join(path), tensors

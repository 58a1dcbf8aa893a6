"""Whether the tasks of a mixture can train one model."""

from collections.abc import Mapping, Sequence

from tfinput.errors import ConfigError, escaped
from tfinput.mixing.datasets import check_batched
from tfinput.mixing.joint_spec import TASK_ID
from tfinput.pipeline.task import BoundTask
from tfinput.tensors import ExampleSpec, visible


def check_member(name: str, spec: ExampleSpec) -> None:
    check_batched(name, spec)
    if TASK_ID in spec[0]:
        raise ConfigError(
            f"Task {name!r} has a feature named {TASK_ID!r}, which the mixture adds. Rename it."
        )


def check_heads(specs: Mapping[str, ExampleSpec], heads: Mapping[str, str]) -> None:
    """`task_id` names only the head, so nothing could tell a placeholder among its labels from a real one."""
    first_of: dict[str, str] = {}
    for name, head in heads.items():
        first = first_of.setdefault(head, name)
        if unshared := sorted(visible(specs[first][1]).keys() ^ visible(specs[name][1]).keys()):
            raise ConfigError(
                f"Tasks {first!r} and {name!r} both feed head {head!r}, but only one of them has the labels "
                f"{unshared}. Give them the same labels, or different heads."
            )


def check_classes(tasks: Mapping[str, BoundTask], heads: Mapping[str, str]) -> None:
    known: dict[tuple[str, object], tuple[str, str]] = {}
    for name, task in tasks.items():
        for label, meaning in task.class_names.items():
            first, first_meaning = known.setdefault((heads[name], label), (name, meaning))
            if meaning.casefold() != first_meaning.casefold():
                raise ConfigError(
                    f"Head {heads[name]!r} would learn label {label} as '{escaped(first_meaning)}' from task "
                    f"{first!r}, but as '{escaped(meaning)}' from {name!r}. Use one label map, or two heads."
                )


def check_vocabularies(tasks: Mapping[str, BoundTask]) -> None:
    known: dict[str, tuple[str, str]] = {}
    for name, task in tasks.items():
        for key, fingerprint in task.vocabularies.items():
            first, first_fingerprint = known.setdefault(key, (name, fingerprint))
            if fingerprint != first_fingerprint:
                raise ConfigError(
                    f"Tasks {first!r} and {name!r} fill {key!r} from different vocabularies, so one id means two "
                    "tokens to a shared encoder. Give them the same tokenizer, or the same dictionaries."
                )


def check_metrics(model: object, scored: Sequence[str], run: set[str]) -> None:
    """`scored` are the heads whose labels Keras gets, and `run` those whose tasks are in the stream."""
    compiled = getattr(getattr(model, "_compile_config", None), "config", {})
    if compiled.get("metrics") and (idle := [head for head in scored if run != {head}]):
        raise ConfigError(
            f"Keras gives `metrics` no weights, so they would count the placeholders of head {idle[0]!r} as labels. "
            "Compile the model with weighted_metrics in their place."
        )


def check_measured(scored: Sequence[str], rows: Mapping[str, int]) -> None:
    if empty := [head for head in scored if not rows[head]]:
        raise ConfigError(
            f"Keras would log 0 for head {empty[0]!r}, since none of its tasks has files for eval. "
            "Add files: {eval: PATTERN} to one, or leave its labels out of `outputs`."
        )

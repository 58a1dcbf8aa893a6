"""The two ways to make a mixture: `task: mixture` in a config, and `tfinput.mix`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Literal

import tensorflow as tf

from tfinput.classes import ClassOptions
from tfinput.errors import ConfigError, nearest_hint
from tfinput.mixing.by_example import join
from tfinput.mixing.config import Entry, MixConfig, Placeholders
from tfinput.mixing.datasets import PlainDataset
from tfinput.mixing.mixture import Member, Mixture
from tfinput.pipeline.config import StreamConfig
from tfinput.pipeline.input_fn import InputFn
from tfinput.pipeline.pipeline import AnyPipeline, Pipeline
from tfinput.plan.order import MIXING, key_for
from tfinput.settings import validate

Weight = float | Mapping[int, float]

_PASSED_DOWN = StreamConfig.model_fields.keys() - {"files", "num_epochs", "prefetch"}


def mix(
    tasks: Mapping[str, InputFn | tf.data.Dataset],
    weights: Mapping[str, Weight] | Sequence[Weight] | None = None,
    *,
    heads: Mapping[str, str] | None = None,
    temperature: float | None = None,
    size_cap: int | None = None,
    seed: int | None = None,
    mix_by: Literal["batch", "example"] = "batch",
    placeholders: Placeholders = "zeros",
    eval_task: str | None = None,
    num_epochs: int | None = None,
    allow_overlap: bool = False,
) -> Mixture | AnyPipeline:
    """Returns the input_fn that trains on all of `tasks`, one batch of one task a step.

    Args:
        tasks: By name, input_fns or datasets of batches. The first is the main one.
        weights: By name or in order. Each is a number, by default 1, or a schedule {first step: number}.
        heads: The head of each task that does not feed one of its own name.
        temperature, size_cap: With either, a weight is multiplied by min(examples, cap) ** (1 / temperature).
        seed: Of the draws, by default 0. A task that was loaded with a seed keeps it.
        mix_by: "example" mixes data sets of one task within each batch.
        placeholders: "empty" gives what the drawn task does not supply a second dimension of 0.
        eval_task: The task that evaluation and prediction run, by default the main one.
        num_epochs: Ends training after that many passes of the main task.
        allow_overlap: Lets the evaluation of every task hold training examples.
    """
    if not isinstance(tasks, Mapping):
        raise ConfigError(
            f"mix: tasks must map names to input_fns or datasets, not be a {type(tasks).__name__}."
        )
    entries: dict[str, dict[str, object]] = {name: {} for name in tasks}
    for key, values in (("weight", _by_name(weights, list(tasks))), ("head", heads or {})):
        for name, value in values.items():
            if name not in entries:
                hint = nearest_hint(str(name), map(str, entries))
                raise ConfigError(f"mix: {key}s names {name!r}, which is not a task. {hint}")
            entries[name][key] = value
    keys = {
        "tasks": entries,
        "temperature": temperature,
        "size_cap": size_cap,
        "mix_by": mix_by,
        "placeholders": placeholders,
        "eval_task": eval_task,
        "num_epochs": num_epochs,
        "allow_overlap": allow_overlap,
        **({} if seed is None else {"seed": seed}),
    }
    config = validate(MixConfig, keys, "mix")
    pipelines = {name: task for name, task in tasks.items() if isinstance(task, Pipeline)}
    seeded = [name for name, task in pipelines.items() if "seed" in task.config.model_fields_set]
    if config.allow_overlap:
        tasks = {**tasks, **{name: task.replanned(allow_overlap=True) for name, task in pipelines.items()}}
    return _mixture(tasks, config, seeded)


def build_mixture(
    keys: Mapping[str, object], origin: str, build: Callable[[Mapping[str, object], str], InputFn]
) -> InputFn:
    """Returns the input_fn of a mixture's config. `build(config, origin)` makes that of each task."""
    known = MixConfig.model_fields.keys() | _PASSED_DOWN
    for key in keys:
        if key not in known:
            is_own = key == "files" or key in ClassOptions.model_fields
            hint = "Each task has its own." if is_own else nearest_hint(str(key), known)
            raise ConfigError(f"{origin}: unknown key {key!r}. {hint}")
    tasks = keys.get("tasks")
    if not (isinstance(tasks, Mapping) and all(isinstance(task, Mapping) for task in tasks.values())):
        raise ConfigError(f"{origin}: a mixture needs tasks: {{NAME: {{weight: 1, task: ..., files: ...}}}}.")
    own = {key: value for key, value in keys.items() if key in MixConfig.model_fields}
    own["tasks"] = {
        name: {key: task[key] for key in Entry.model_fields if key in task} for name, task in tasks.items()
    }
    config = validate(MixConfig, own, origin)
    inherited = {key: value for key, value in keys.items() if key in _PASSED_DOWN}
    members = {
        name: build(
            {**inherited, **{key: value for key, value in task.items() if key not in Entry.model_fields}},
            f"{origin}: tasks.{name}",
        )
        for name, task in tasks.items()
    }
    return _mixture(members, config, seeded=[name for name, task in tasks.items() if "seed" in task])


def _by_name(
    weights: Mapping[str, Weight] | Sequence[Weight] | None, names: list[str]
) -> Mapping[str, Weight]:
    if weights is None or isinstance(weights, Mapping):
        return weights or {}
    if not hasattr(weights, "__len__") or len(weights) != len(names):
        raise ConfigError(f"mix: weights must have one entry for each of {names}, but is {weights!r}.")
    return dict(zip(names, weights, strict=True))


def _mixture(
    tasks: Mapping[str, object], config: MixConfig, seeded: Collection[str]
) -> Mixture | AnyPipeline:
    """`seeded` names the tasks that state a seed of their own."""
    if config.mix_by == "example":
        return join(tasks, config)
    members = {name: _member(name, task, config) for name, task in tasks.items()}
    pipelines = {name: task for name, task in members.items() if isinstance(task, Pipeline)}
    # No task makes the same draws as another, unless its own seed says so.
    taken = {task.config.seed for name, task in pipelines.items() if name in seeded}
    for name, task in pipelines.items():
        if name not in seeded and task.config.seed in taken:
            members[name] = task.replanned(seed=key_for(task.config.seed, MIXING, *name.encode()))
        taken.add(task.config.seed)
    return Mixture(members, config)


def _member(name: str, task: object, config: MixConfig) -> Member:
    if isinstance(task, tf.data.Dataset):
        return PlainDataset(name, task, allow_overlap=config.allow_overlap)
    if isinstance(task, Mixture):
        raise ConfigError(f"Task {name!r} is a mixture of batches itself. List its tasks in the outer one.")
    if not isinstance(task, Pipeline):
        raise ConfigError(
            f"Task {name!r} must be an input_fn of tfinput.load or a tf.data.Dataset, not {task!r}."
        )
    return task

"""Mixes data sets of one task example by example, as one source over all their files."""

from collections.abc import Mapping

from tfinput.errors import ConfigError
from tfinput.mixing.config import MixConfig
from tfinput.pipeline.joined import Joined
from tfinput.pipeline.pipeline import AnyPipeline, Pipeline
from tfinput.sources.files import absolute

# The mixture's values, or those of the task that it evaluates, replace these.
_FREE_KEYS = {"files", "allow_overlap", "num_epochs", "prefetch"}


def join(tasks: Mapping[str, object], config: MixConfig) -> AnyPipeline:
    """Returns an input_fn of the members' own kind, so it can be a task of a mixture of batches."""
    members = {name: _plain(name, task) for name, task in tasks.items()}
    _check_alike(members)
    _check_settings(config)
    main = members[config.evaluated]
    if not main.config.shuffle:
        raise ConfigError("mix_by: example mixes by shuffling. Remove shuffle: false.")
    patterns = [
        pattern if own.start == main.config.files.start else absolute(pattern, own.start)
        for own in (member.config.files for member in members.values())
        for pattern in own.of("train")
    ]
    keys = {
        "files": main.config.files.model_copy(update={"train": patterns}),
        "num_epochs": config.num_epochs,
        "prefetch": config.prefetch,
        **({"seed": config.seed} if "seed" in config.model_fields_set else {}),
    }
    joined = Joined(
        {name: member.splits for name, member in members.items()},
        weights=lambda sizes: config.weights(lambda: sizes)[0],
        head=next(iter(config.heads.values())),
    )
    return type(main)(main.task, main.config.model_copy(update=keys), joined)


def _check_settings(config: MixConfig) -> None:
    if any(len(entry.weight) > 1 for entry in config.tasks.values()):
        raise ConfigError("mix_by: example needs fixed weights. Remove the schedule, or mix by batch.")
    if len({entry.head for entry in config.tasks.values()}) > 1:
        raise ConfigError("mix_by: example feeds one head. Remove the tasks' heads, or mix by batch.")


def _plain(name: str, task: object) -> AnyPipeline:
    if not isinstance(task, Pipeline) or task.joined:
        raise ConfigError(
            f"mix_by: example joins the files of plain tasks, and {name!r} is a dataset or a mixture. Mix by batch."
        )
    return task


def _check_alike(members: Mapping[str, AnyPipeline]) -> None:
    first_name, first = next(iter(members.items()))
    for name, member in members.items():
        both = f"mix_by: example parses all data sets alike, but tasks {first_name!r} and {name!r}"
        if not first.task.parses_like(member.task):
            raise ConfigError(f"{both} are different tasks. Give them the same one, or mix by batch.")
        for key in type(first.config).model_fields:
            ours, theirs = getattr(first.config, key), getattr(member.config, key)
            if key not in _FREE_KEYS and ours != theirs:
                raise ConfigError(
                    f"{both} differ in {key}: {ours!r} and {theirs!r}. Make them agree, or mix by batch."
                )

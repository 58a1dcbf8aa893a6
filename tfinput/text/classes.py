"""Gives the class names that a task's files carry one number each, in every mode."""

from collections.abc import Collection
from typing import Any

from tfinput.errors import DataError
from tfinput.pipeline.task import Splits
from tfinput.settings import Mode
from tfinput.sources.tables.classes import carried_names, goes_by_name, numbered_cells
from tfinput.sources.tables.options import TableOptions


def names_in(splits: Splits[Any, Any], mode: Mode, options: TableOptions, column: str) -> list[str]:
    """Returns the names that a mode's numbers have: those of the training files, and then any others of its own."""
    training = splits.paths_at_hand("train")
    own = splits.paths_at_hand(mode) if mode == "eval" else []
    names = carried_names([*training, *own], options, [column]).get(column, [])
    if names and not training and splits.patterns.train not in (None, splits.patterns.of(mode)):
        raise DataError(
            f"{own[0]} names its classes, but the training files, which settle their numbers, are not here. "
            "Set label_map to the class_names of training, or take those files out of `files`."
        )
    return names


def shown_names(splits: Splits[Any, Any], options: TableOptions, column: str) -> dict[int, str]:
    """Returns `class_names` where there is no label_map. Evaluation never names a number that training left bare."""
    if splits.paths_at_hand("train") and not names_in(splits, "train", options, column):
        return {}
    return dict(enumerate(names_in(splits, "eval", options, column)))


def cells_of_classes(
    splits: Splits[Any, Any], mode: Mode, options: TableOptions, column: str, known: Collection[str] | None
) -> dict[str, str]:
    """Returns the column's entry of `Wanted.classes`. `known` are the labels that the task expects, if it knows."""
    if known and goes_by_name(known, ()):
        return {}
    names = names_in(splits, mode, options, column)
    return {} if known and goes_by_name(known, names) else numbered_cells(names)

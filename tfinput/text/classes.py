"""What labels mean: the class names that a task's files carry, and the numbers that stand for no label."""

from collections.abc import Collection

from tfinput.errors import DataError
from tfinput.pipeline.task import BoundTask, Splits
from tfinput.settings import Mode
from tfinput.sources.source import Source
from tfinput.sources.tables.classes import Carried, carried_classes
from tfinput.sources.tables.options import TableOptions

# SNLI and the test sets of GLUE write -1 for "no label". PyTorch's losses ignore -100.
NO_LABEL = (-1, -100)


def classes_in(
    splits: Splits[Source, BoundTask],
    mode: Mode,
    options: TableOptions,
    column: str,
    known: Collection[str] | None = None,
) -> Carried:
    """Returns the classes of the training files, and then any others of the mode's own.

    If the labels that the task expects are `known`, and are names, the cells are names and none has a number.
    """
    training = splits.paths_at_hand("train")
    own = splits.paths_at_hand(mode) if mode == "eval" else []
    names, cells = carried_classes([*training, *own], options, [column]).get(column, Carried([], {}))
    if known and goes_by_name(known, names):
        return Carried([], {path: [names[int(cell)] for cell in cells[path]] for path in cells})
    if names and not training and splits.patterns.train not in (None, splits.patterns.of(mode)):
        raise DataError(
            f"{own[0]} names its classes, but the training files, which settle their numbers, are not here. "
            "Set label_map to the class_names of training, or take those files out of `files`."
        )
    return Carried(names, cells)


def shown_names(splits: Splits[Source, BoundTask], options: TableOptions, column: str) -> dict[int, str]:
    """Returns `class_names` where there is no label_map. Evaluation never names a number that training left bare."""
    if splits.paths_at_hand("train") and not classes_in(splits, "train", options, column).names:
        return {}
    return dict(enumerate(classes_in(splits, "eval", options, column).names))


def goes_by_name(known: Collection[str], names: Collection[str]) -> bool:
    """Whether the labels that a task knows are class names, and not the numbers of the classes `names`."""
    return not all(label.lstrip("-").isdigit() for label in known) or set(known) <= set(names)


def marks_of_no_label(labels: Collection[float]) -> Collection[int] | None:
    """Returns the numbers that mean "no label", given the distinct labels of training. None if that is open."""
    negative, others = {label for label in labels if label < 0}, set(labels) - {-100}
    if negative - set(NO_LABEL) or (negative and not all(float(label).is_integer() for label in labels)):
        return ()
    if others == {-1, 1}:
        return (-100,)
    # Three sentiments, or two classes and a gap?
    return None if others in ({-1, 0}, {-1, 0, 1}) else NO_LABEL

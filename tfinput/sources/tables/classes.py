"""What the labels of a table mean: the class names that its files carry, and the numbers that stand for none."""

import contextlib
from collections.abc import Callable, Collection, Sequence

from tfinput.errors import ConfigError, DataError
from tfinput.sources.tables.columnar import columnar_class_names
from tfinput.sources.tables.lines import TableFile
from tfinput.sources.tables.options import COLUMNAR, TableOptions, Wanted

# SNLI and the test sets of GLUE write -1 for "no label". PyTorch's losses ignore -100.
NO_LABEL = (-1, -100)


def carried_names(
    paths: Sequence[str], options: TableOptions, columns: Sequence[str]
) -> dict[str, list[str]]:
    """Returns the class names that Parquet and Arrow files give for any of `columns`, by first appearance."""
    found: dict[str, list[str]] = {}
    for path in paths:
        if (file_format := options.format_of(path)) in COLUMNAR:
            file, wanted = TableFile(path, options.encoding), Wanted(columns, [], options.columns)
            for column, names in columnar_class_names(file, wanted, parquet=file_format == "parquet").items():
                known = set(found.setdefault(column, []))
                found[column] += [name for name in names if name not in known]
    return found


def class_numbers(
    paths: Sequence[str], options: TableOptions, columns: Sequence[str], training: Callable[[], list[str]]
) -> dict[str, dict[str, str]]:
    """Returns the `Wanted.classes` that give a name the number that it has in training, or else a later one."""
    found = carried_names(paths, options, columns)
    if found:
        # A machine that only evaluates or predicts need not have the training files.
        with contextlib.suppress(ConfigError, DataError):
            found = carried_names([*training(), *paths], options, list(found))
    return {column: numbered_cells(names) for column, names in found.items()}


def goes_by_name(known: Collection[str], names: Collection[str]) -> bool:
    """Whether the labels that a task knows are class names, and not the numbers of the classes `names`."""
    return not all(label.lstrip("-").isdigit() for label in known) or set(known) <= set(names)


def numbered_cells(names: Sequence[str]) -> dict[str, str]:
    return {name: str(number) for number, name in enumerate(names)}


def marks_of_no_label(labels: Collection[float]) -> Collection[int] | None:
    """Returns the numbers that mean "no label", given the distinct labels of training. None if that is open."""
    negative = {label for label in labels if label < 0}
    if not negative:
        return NO_LABEL
    is_class_list = len(negative) == 1 and all(float(label).is_integer() for label in labels)
    if not is_class_list or set(labels) == {-1, 1}:
        return ()
    # Three sentiments, or two classes and a gap?
    return None if set(labels) in ({-1, 0}, {-1, 0, 1}) else [mark for mark in NO_LABEL if mark in negative]

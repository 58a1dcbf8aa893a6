"""Gives the class names that Parquet and Arrow files carry one number each."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfinput.classes import unify
from tfinput.sources.tables.columnar import columnar_class_names
from tfinput.sources.tables.options import COLUMNAR, TableOptions, Wanted, format_by_name
from tfinput.sources.tables.table_file import TableFile


class Carried(NamedTuple):
    """A column's class `names` by number and, for each file that has names, the `cells` that its own numbers become."""

    names: Sequence[str]
    cells: Mapping[str, Sequence[str]]


def carried_classes(
    paths: Sequence[str], options: TableOptions, columns: Sequence[str]
) -> dict[str, Carried]:
    """Returns the classes of those `columns` that have any. The first file keeps its numbers."""
    found: dict[str, dict[str, dict[int, str]]] = {}
    for path in dict.fromkeys(paths) if columns else ():
        if (file_format := options.file_format or format_by_name(path)) in COLUMNAR:
            file, wanted = TableFile(path, options.encoding), Wanted(columns, [], options.columns)
            for column, names in columnar_class_names(file, wanted, parquet=file_format == "parquet").items():
                found.setdefault(column, {})[path] = dict(enumerate(names))
    return {column: _joined(label_maps) for column, label_maps in found.items()}


def _joined(label_maps: Mapping[str, Mapping[int, str]]) -> Carried:
    names, changes = unify(label_maps)
    # By first appearance, so that the numbers have no gaps and later files change none.
    numbers: dict[int, int] = {}
    cells = {
        path: [str(numbers.setdefault(changes[path].get(label, label), len(numbers))) for label in own]
        for path, own in label_maps.items()
    }
    return Carried([names[label] for label in numbers], cells)

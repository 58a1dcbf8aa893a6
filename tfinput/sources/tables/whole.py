"""Reads all the columns of a table, for a task that does not say which it wants."""

from collections.abc import Sequence

import tensorflow as tf

from tfinput.errors import ConfigError, DataError, escaped
from tfinput.settings import Mode
from tfinput.sources.holdout import Side
from tfinput.sources.tables.classes import LabelFiles, carried_classes
from tfinput.sources.tables.formats import columns_in
from tfinput.sources.tables.options import JSON, TableOptions, Wanted
from tfinput.sources.tables.table import Held, Scan, Table, TextLists, Texts
from tfinput.tensors import Specs


def read_whole_table(
    files: Sequence[str], options: TableOptions, mode: Mode, labelled: LabelFiles, side: Side | None
) -> Table:
    """The class names of the training files settle the numbers."""
    found = _columns(files, options)
    columns: Held = {name: TextLists() if has_lists else Texts() for name, has_lists in found.items()}
    # A line of JSON may leave a key out, as it may write null.
    optional = list(found) if all(options.format_of(path) in JSON for path in files) else []
    named = carried_classes(files, options, list(found))
    classes = carried_classes([*labelled.training, *files], options, list(named))
    for carried in classes.values() if mode == "eval" else ():
        labelled.check_carried(carried)
    return Table(Scan(files, options, mode, columns, optional, classes=classes, side=side))


def row_spec(table: Table) -> Specs:
    return {
        name: tf.TensorSpec([None] if isinstance(column, TextLists) else [], tf.string)
        for name, column in table.columns.items()
    }


def _columns(files: Sequence[str], options: TableOptions) -> dict[str, bool]:
    """Returns whether each column holds lists, under the names that `options.columns` gives."""
    wanted, named = Wanted([], [], options.columns), list(filter(None, options.columns.values()))
    if wanted.by_position:
        return dict.fromkeys(named, False)
    columns: dict[str, bool] = {}
    for path in files:
        found = columns_in(path, options)
        header = list(found)
        # A later file may spell a column in another case.
        for ours in [*columns, *named]:
            for place in wanted.matches(ours, list(found))[:1]:
                header[place] = ours
        for name, has_lists in zip(header, found.values(), strict=True):
            if options.columns.get(name, name) is not None:
                columns[name] = columns.get(name, False) or has_lists
    if not columns:
        raise DataError(f"{', '.join(files)}: there are no columns of text, numbers or flat lists.")
    return columns


class Row(dict[str, tf.Tensor]):
    """{column: value}. As for the text tasks, letter case, spaces, `_` and `-` in a name make no difference."""

    def __missing__(self, name: str) -> tf.Tensor:
        header = list(self)
        places = Wanted([], [], {}).matches(name, header)
        if len(places) != 1:
            raise ConfigError(
                f"parse asks for the column {name!r}, but the table has {', '.join(map(repr, map(escaped, header)))}. "
                f"Map a name with columns: {{NAME: {name}}}, or give `columns` as a list if there is no header."
            )
        return self[header[places[0]]]

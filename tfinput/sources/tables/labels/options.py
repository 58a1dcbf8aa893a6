"""The config keys that say what a table's labels are. docs/tables.md explains each."""

from collections.abc import Mapping
from typing import Annotated

import pydantic

from tfinput.classes import ClassOptions
from tfinput.sources.tables.options import TableOptions

LABEL = "label"


def _as_label_map(names: object) -> object:
    if not isinstance(names, list | tuple | Mapping):
        return names
    if any(isinstance(name, bool) for name in names):
        raise ValueError("YAML reads yes, no, true and false as booleans. Put them in quotes")
    ids = names.values() if isinstance(names, Mapping) else range(len(names))
    label_map = dict(zip(map(str, names), ids, strict=True))
    if len(label_map) < len(names):
        raise ValueError("a name is there twice")
    return label_map


LabelMap = Annotated[dict[str, int], pydantic.Field(min_length=1), pydantic.BeforeValidator(_as_label_map)]


def class_names(label_map: Mapping[str, int]) -> dict[int, str]:
    """Returns the name of each number. Several names may have one."""
    names: dict[int, list[str]] = {number: [] for number in sorted(label_map.values())}
    for name in sorted(label_map):
        names[label_map[name]].append(name)
    return {number: "/".join(own) for number, own in names.items()}


class LabelOptions(TableOptions, ClassOptions):
    label_map: LabelMap | None = None
    label_columns: Annotated[tuple[str, ...], pydantic.Field(min_length=1)] | None = None
    label_separator: Annotated[str, pydantic.Field(min_length=1)] | None = None

    @pydantic.model_validator(mode="after")
    def _labels_come_from_one_place(self) -> "LabelOptions":
        columns = self.label_columns or ()
        if columns and (self.label_map or self.label_separator):
            key = "label_map" if self.label_map else "label_separator"
            raise ValueError(f"{key} is for the column `label`, which label_columns replaces. Keep one.")
        if len(set(columns)) < len(columns):
            raise ValueError("label_columns names a column twice. Keep one.")
        return self

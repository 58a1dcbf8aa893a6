"""Finds a split's table, and its images. Splits are tables such as train.csv and val/boxes.csv, or a column."""

import contextlib
import functools
import os
import re
from pathlib import Path
from typing import NamedTuple

from tfinput.errors import ConfigError, DataError
from tfinput.ingest.formats import folders, text_files
from tfinput.ingest.formats.table.header import Columns, has_boxes, read_header
from tfinput.ingest.formats.table.rows import header_of, read_cells
from tfinput.ingest.model.options import Options
from tfinput.ingest.model.values import groups, loose
from tfinput.ingest.report import Report

EXTENSIONS = (".csv", ".tsv")


class Table(NamedTuple):
    """A file, and the value of its split column that is wanted, if only one is."""

    path: Path
    columns: Columns
    split: str | None = None

    @classmethod
    def at(cls, path: Path) -> "Table":
        return cls(path, read_header(str(path), header_of(path)))

    def column_splits(self) -> list[str]:
        rows = read_cells(self.path, [self.columns.split], Report()) if self.columns.split else ()
        names = filter(None, dict.fromkeys(split.strip() for _, [split] in rows))
        return [spellings[0] for spellings in groups(names, _split_key).values()]

    def has(self, split: str) -> bool:
        """Whether the rows with this value in the split column are wanted."""
        return self.split is None or _split_key(split) == _split_key(self.split)

    def other_splits(self) -> list[Path]:
        """Returns the tables such as val.csv beside train.csv, or val/a.csv beside train/a.csv."""
        folder = self.path.parent
        beside = folders.split_folders(folder.parent, ()).values() if folders.is_split(folder.name) else ()
        tables = [each / name for each in beside if each != folder for name in folders.entries(each)]
        if _split_in(self.path.stem):
            tables += [folder / name for name in folders.entries(folder) if _split_in(Path(name).stem)]
        return [path for path in tables if path != self.path and is_box_table(path)]

    def image_folder(self, given: Path | None) -> Path | None:
        """Returns the first usual place that has the first row's image, or else any image."""
        own = [name for name in (self.split, _split_in(self.path.stem), self.path.parent.name) if name]
        own = [each for name in own if folders.is_split(name) for each in (name, f"{name}_images")]
        root = self.path.parent
        tops = [given] if given else [*(root / name for name in folders.IMAGES), root]
        if not given and (folders.is_role(root.name) or folders.is_split(root.name) or root.name == "data"):
            tops += [root.parent / name for name in folders.IMAGES]
        usual = [*(top / name for top in tops for name in own), *tops]
        places = [place for path in usual if (place := folders.find_folder([path]))]
        titles = [self.columns.image, *filter(None, [self.columns.split])]
        rows = (cells for _, cells in read_cells(self.path, titles, Report()) if self.has(cells[-1].strip()))
        first = next(rows, [""])[0].strip().replace("\\", "/").lstrip("/")
        exact = (place for place in places if os.path.isfile(place / first))
        return next(exact, None) or next(filter(folders.images_under, places), given)


def is_box_table(path: Path) -> bool:
    with contextlib.suppress(DataError):
        return path.suffix.lower() in EXTENSIONS and has_boxes(header_of(path))
    return False


def split_names(path: Path) -> list[str]:
    tables = _tables(path)
    if len(tables) > 1 or "" not in tables:
        return list(filter(None, tables))
    names = Table.at(tables[""][0]).column_splits()
    return names if len(names) > 1 else []


def find_table(path: Path, split: str | None) -> Table:
    tables = _tables(path)
    if any(tables):
        tables.pop("", None)
        found, split = tables[folders.choose_split(path, list(tables), split)], None
    else:
        found = tables[""]
    if len(found) > 1:
        raise ConfigError(
            f"{path} holds {len(found)} tables of boxes. Pass one as --annotations, such as {found[0]}."
        )
    table = Table.at(Path(os.path.abspath(found[0])))
    names = table.column_splits()
    if split == folders.ALL or (split is None and len(names) < 2):
        return table
    otherwise = f", or pass --split {folders.ALL} for everything"
    return table._replace(split=folders.choose_split(table.path, names, split, otherwise))


def input_files(path: Path, options: Options) -> list[str]:
    table = find_table(path, options.split)
    images = table.image_folder(options.images)
    class_list = text_files.find_class_list(folders.up_to_root(table.path.parent))
    tables = [table.path, *([class_list] if class_list else table.other_splits())]
    return [*map(str, tables), *(folders.images_under(images) if images else ())]


def _tables(path: Path) -> dict[str, list[Path]]:
    """Returns the tables by the split that their paths name, which is "" where they name none."""
    if not path.is_dir():
        return {"": [path]}
    names = [name for name in folders.files_under(path) if folders.extension(name) in EXTENSIONS]
    # Where none has boxes, reading one says what it lacks.
    names = [name for name in names if is_box_table(path / name)] or names[:1]
    if not names:
        raise DataError(f"{path} holds no CSV file. Give the table of the boxes.")
    # A split column says more than a name such as train_val.csv.
    if len(names) == 1 and _split_in(names[0]) and len(Table.at(path / names[0]).column_splits()) > 1:
        return {"": [path / names[0]]}
    by_split = groups(names, lambda name: _split_in(os.path.splitext(name)[0]))
    return {split: [path / name for name in own] for split, own in by_split.items()}


@functools.lru_cache
def _split_key(name: str) -> str:
    """Is the same for every spelling of a split, such as val and Validation."""
    return loose(folders.split_kind(name))


def _split_in(name: str) -> str:
    return next(filter(folders.is_split, re.split(r"[\W_]+", name)), "")

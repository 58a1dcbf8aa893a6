"""The config keys that say how to read a table, and how a file's column names are matched to ours."""

import codecs
import dataclasses
import difflib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Literal, get_args

import pydantic

from tfinput.errors import ConfigError
from tfinput.settings import AnyCase, Settings

Format = Literal["tsv", "csv", "jsonl", "json", "conll", "text", "parquet", "arrow"]
# What one row of a plain text file is.
Document = Literal["file", "paragraph", "line"]
# Either name reads both JSON Lines and an array, because files of both kinds end in .json.
JSON = ("jsonl", "json")
COLUMNAR = ("parquet", "arrow")
GZIP_SUFFIX = ".gz"

_EXTENSIONS: dict[str, Format] = {
    ".tsv": "tsv",
    ".tab": "tsv",
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".conll": "conll",
    ".conllu": "conll",
    ".txt": "text",
    ".parquet": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
}


def format_by_name(path: str) -> Format | None:
    return _EXTENSIONS.get(os.path.splitext(path.lower().removesuffix(GZIP_SUFFIX))[1])


class TableOptions(Settings):
    """docs/tables.md explains each key."""

    file_format: Annotated[Format | None, AnyCase] = None
    columns: dict[str | int, str | None] = pydantic.Field(default_factory=dict)
    encoding: str = "utf-8"
    skip_bad_rows: bool = False
    ignore_extra_fields: bool = False

    @pydantic.field_validator("columns", mode="before")
    @classmethod
    def _names_or_positions(cls, columns: object) -> object:
        if isinstance(columns, list | tuple):
            columns = dict(enumerate(columns))
        if not isinstance(columns, Mapping) or all(isinstance(key, str) for key in columns):
            return columns
        if not all(type(key) is int and key >= 0 for key in columns):
            raise ValueError("the keys should all be names in the header, or all be positions from 0")
        named = {position: name for position, name in columns.items() if name is not None}
        if len(set(map(str, named.values()))) < len(named):
            raise ValueError("two positions have the same name, and only one can be read. Keep one")
        return named

    @pydantic.field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError("should be a text encoding, such as utf-8, utf-16 or cp1254") from None
        return codecs.lookup(encoding).name

    def format_of(self, path: str) -> Format:
        found = self.file_format or format_by_name(path)
        if found is None:
            raise ConfigError(
                f"{path}: the extension names no format. Set file_format to one of {', '.join(get_args(Format))}."
            )
        return found


@dataclasses.dataclass(frozen=True)
class Wanted:
    """The columns that a task reads, under our names, and the config's `columns`.

    Attributes:
        token_lines: Whether the `text` of a CoNLL sentence has a line for each token, with all its columns, or
            is the words alone.
        easily_misnamed: The optional columns for which an unread one of nearly that name is an error.
        nested: The columns that may hold objects and lists of any depth, which come as JSON text.
        document: If set, the file is plain text, and this is a row of it.
        aliases: For some of our names, one that a file may have in its place.
    """

    names: Sequence[str]
    required: Sequence[str]
    renames: Mapping[str | int, str | None]
    token_lines: bool = True
    easily_misnamed: Sequence[str] = ()
    nested: Collection[str] = ()
    document: Document | None = None
    aliases: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def by_position(self) -> bool:
        return any(isinstance(key, int) for key in self.renames)

    def spellings(self, name: str) -> list[str]:
        """Returns what a file may call our column, the config's names first."""
        given = [str(theirs) for theirs, ours in self.renames.items() if ours == name]
        return given if name in self.renames else [*given, name]

    def matches(self, name: str, header: Sequence[str]) -> list[int]:
        """Returns the places in `header` that hold our column. Those that the config maps to it come before its own."""
        found = {spelling: _places(spelling, header) for spelling in self.spellings(name)}
        given = {place for spelling in found if spelling in self.renames for place in found[spelling]}
        return sorted(given) or found.get(name) or self._aliased(name, header)

    def _aliased(self, name: str, header: Sequence[str]) -> list[int]:
        if name not in self.aliases or name in self.renames.values():
            return []
        taken = {place for title in [*self.names, *self.renames] for place in _places(str(title), header)}
        return [place for place in _places(self.aliases[name], header) if place not in taken]

    def lookalike(self, name: str, header: Sequence[str]) -> str | None:
        """Returns a title that may be meant as `name`, such as text_2 for text_b, and is not accounted for."""
        known = {place for title in [*self.names, *self.renames] for place in _places(str(title), header)}
        titles = {_loosely(title): title for place, title in enumerate(header) if place not in known}
        near = difflib.get_close_matches(_loosely(name), titles, cutoff=0.8)
        return next((titles[title] for title in near if not _loosely(name).startswith(title)), None)

    def missing(self, header: Sequence[str]) -> list[str]:
        return [name for name in self.required if not self.matches(name, header)]


def _places(spelling: str, header: Sequence[str]) -> list[int]:
    """An exact spelling beats a loose one."""
    for form in (str, _loosely):
        if places := [place for place, title in enumerate(header) if form(title) == form(spelling)]:
            return places
    return []


def _loosely(title: str) -> str:
    # Without the fold of dotted and dotless i, a Turkish header in capitals would not match.
    return re.sub(r"[\s_\-\ufeff\u0307]", "", title.casefold()).replace("ı", "i")

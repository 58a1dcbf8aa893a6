"""Finds the file that an image entry names, and never leaves the image folder to do so."""

import functools
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from tfinput.ingest.model.values import loose, show
from tfinput.ingest.report import Invalid, Kind

_URL = re.compile(r"[a-z][a-z0-9+]+://[^/]*/+(?P<path>[^?#]*)", re.IGNORECASE)
_ABSOLUTE = re.compile(r"/|[a-z]:/", re.IGNORECASE)


def relative_name(given: str, folder: Path | None) -> str:
    """Returns a name's or a URL's path under `folder`, with forward slashes and no `..`.

    Only the name is judged. Links inside the folder are the user's own, and are followed.
    """
    url = _URL.match(given)
    name = posixpath.normpath((unquote(url["path"]) if url else given).replace("\\", "/"))
    if _ABSOLUTE.match(name):
        if folder is None:
            return name
        for root in (Path(os.path.abspath(folder)), folder.resolve()):
            if Path(name).is_relative_to(root):
                return Path(name).relative_to(root).as_posix()
    elif name.split("/")[0] != "..":
        return name
    raise Invalid(Kind.OUTSIDE_FOLDER, f"has the name {show(given)}")


class Candidates:
    """The places to look for each name, since --images may already be one of the folders in it."""

    def __init__(self, names: Iterable[str]) -> None:
        self._owners = Counter(tail for name in set(names) for tail in _tails(name))

    def of(self, name: str) -> list[str]:
        """Returns `name`, then its ever shorter tails as long as no other image could be meant."""
        return [name, *(tail for tail in _tails(name)[1:] if self._owners[tail] == 1)]


def find(folder: Path, candidates: list[str]) -> str:
    """Returns the first candidate that is a file under `folder`."""
    for name in candidates:
        if os.path.isfile(folder / name):
            return name
    for path in (folder / name for name in candidates):
        if os.path.isdir(path.parent):
            similar = _listing(path.parent, path.parent.stat().st_mtime_ns).get(_loose_stem(path.name))
            if similar and similar != path.name:
                raise Invalid(Kind.MISSING_IMAGE, f"is not in the folder, which has {similar!a}: rename that")
    raise Invalid(Kind.MISSING_IMAGE, "is not in the folder")


def _tails(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


@functools.lru_cache(maxsize=8)
def _listing(folder: Path, modified: int) -> dict[str, str]:
    """Returns a folder's names by their loose stems. `modified` keeps the cache fresh."""
    return {_loose_stem(path.name): path.name for path in sorted(folder.glob("*"))}


def _loose_stem(name: str) -> str:
    """Exporting also changes the extension, and the spaces around a name."""
    return loose(posixpath.splitext(name)[0]).strip()

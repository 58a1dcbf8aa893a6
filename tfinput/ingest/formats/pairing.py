"""Matches label files to images by name, and gives the images their ids."""

import posixpath
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tfinput.ingest.formats import folders
from tfinput.ingest.model.values import groups, loose
from tfinput.ingest.report import Invalid, Kind


class Match(NamedTuple):
    """The label files and the images that have one name. Usually there is one of each."""

    labels: list[str]
    images: list[str]


def match(labels: Sequence[str], images: Sequence[str]) -> list[Match]:
    """Matches paths that are relative to their own folders. Each is in one Match, alone if nothing fits it.

    Exact names come first, so that a.txt never goes to A.jpg while there is an a.jpg.
    """
    rules: list[tuple[Callable[[str], str], Callable[[str], str]]] = [
        (_path_key, _path_key),
        (_path_key, _without_roles),  # a.jpg.txt
        (_loosely(_path_key), _loosely(_path_key)),
    ]
    # Subfolders tell files of one name apart only if both sides have them.
    if not all(any("/" in _without_roles(name) for name in side) for side in (labels, images)):
        rules += [(stem, stem), (_loosely(stem), _loosely(stem))]

    matches = []
    for label_key, image_key in rules:
        if not labels or not images:
            break
        label_groups, image_groups = groups(labels, label_key), groups(images, image_key)
        for key in [key for key in label_groups if key in image_groups]:
            matches.append(Match(label_groups.pop(key), image_groups.pop(key)))
        labels = [name for group in label_groups.values() for name in group]
        images = [name for group in image_groups.values() for name in group]
    return matches + [Match([name], []) for name in labels] + [Match([], [name]) for name in images]


def stem(path: str) -> str:
    return posixpath.splitext(path.rpartition("/")[2])[0]


def image_ids(names: Sequence[str], stems: Sequence[str]) -> list[int | str]:
    """Returns an id for each image: the stem of its label file, or its own, and a number if that is one.

    An id thus stays when other images come and go. Images whose stems clash get their paths, `names`.
    """
    ids = list(map(_as_id, stems))
    for longer in (lambda name: posixpath.splitext(name)[0], str):
        counts = Counter(ids)
        ids = [
            id_ if counts[id_] == 1 else _as_id(longer(name)) for id_, name in zip(ids, names, strict=True)
        ]
    return ids


def check_name(name: str) -> None:
    try:
        name.encode()
    except UnicodeEncodeError:
        raise Invalid(Kind.BAD_IMAGE_ENTRY, "has a name that is not UTF-8: rename it") from None


def _as_id(text: str) -> int | str:
    return int(text) if re.fullmatch("[0-9]{1,18}", text) else unicodedata.normalize("NFC", text)


def _without_roles(path: str) -> str:
    *parents, name = path.split("/")
    return "/".join([*(parent for parent in parents if not folders.is_role(parent)), name])


def _path_key(path: str) -> str:
    return posixpath.splitext(_without_roles(path))[0]


def _loosely(key: Callable[[str], str]) -> Callable[[str], str]:
    return lambda path: loose(key(path))

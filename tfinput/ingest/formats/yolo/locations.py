"""Finds the images and label files of a YOLO split.

Paths in data.yaml and in lists of images often come from another machine, so one that leads nowhere is tried
again without its leading folders, but never onto another split's files.
Labels lie where an image's path has labels for images, or else beside it.
"""

import functools
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tfinput.errors import DataError
from tfinput.ingest.formats import folders, pairing, text_files
from tfinput.ingest.model.values import groups, loose, show
from tfinput.ingest.report import Kind, Report

_LABELS = ("labels",)
# Text files that are taken for labels only if there is an image of their name.
_NOT_LABELS = re.compile(
    r"(predefined_)?classes|labels|labelmap|readme.*|licen[sc]e.*|notes?|requirements|train|trainval|val|valid|test"
)


class Found(NamedTuple):
    """The files of one name, by their whole paths. `listed` is its path in a list of images, if it is in one."""

    labels: list[str]
    images: list[str]
    listed: str | None = None

    @property
    def path(self) -> str:
        return (self.images or self.labels or [self.listed or ""])[0]


class _Place(NamedTuple):
    """The folder of some images, and that of their labels. They may be one, or lack their files."""

    images: Path
    labels: Path


class Finder:
    """Finds files from the folders `roots`. `images` is the user's --images, which overrides where images lie.

    `others` are the folders and lists of the other splits.
    """

    def __init__(
        self, source: Path, roots: Sequence[Path], images: Path | None, others: list[str], report: Report
    ) -> None:
        self._source, self._roots, self._report = source, roots, report
        self._images = Path(os.path.abspath(images)) if images else None
        self._by_stem = functools.cache(_by_stem)
        self._places: dict[tuple[tuple[Path, ...], str], list[_Place]] = {}
        self._taken = [found[1].images for written in others if (found := self._locate(written))]

    def find(self, written: str) -> list[Found]:
        """Returns what one entry of a split stands for: a folder, a list of images, or an image."""
        if folders.is_image(written):
            return [self._listed(tuple(self._roots), written)]
        found = self._locate(written)
        if not found or self._strays(self._roots, written, *found):
            raise DataError(
                f"{self._source} names {show(written)}, which is not under {self._roots[0]}. Correct the path. "
                "tfinput downloads nothing."
            )
        path, place = found
        if _is_text(written):
            return [self._listed((path.parent, *self._roots), line) for line in text_files.read_paths(path)]
        if path != _joined(self._roots[0], written):
            self._report.add(Kind.PATH_MOVED, f"{show(written)} is read from {path}")
        return self._in_folders(place, written)

    def _locate(self, written: str) -> tuple[Path, _Place] | None:
        """Returns the first reading of a folder's or a list's path that leads somewhere. A list is its own place."""
        paths = readings(self._roots, written)
        if _is_text(written):
            return (file, _Place(file, file)) if (file := folders.find_file(paths)) else None
        if any(map(folders.is_split, written.split("/"))):
            # On its own, the images of valid/images would be the folder of all splits.
            paths = (
                each for each in paths if not (folders.is_role(each.name) and each.parent in self._roots)
            )
        return next(((path, place) for path in paths if (place := _place(path))), None)

    def _strays(self, roots: Sequence[Path], written: str, path: Path, place: _Place) -> bool:
        """Whether `path` is a shortened reading, and its `place` holds another split's files or is among them."""
        is_shortened = all(loose(str(path)) != loose(str(_joined(root, written))) for root in roots)
        return is_shortened and any(
            place.images.is_relative_to(each) or each.is_relative_to(place.images) for each in self._taken
        )

    def _in_folders(self, place: _Place, written: str) -> list[Found]:
        if self._images is None or self._images in (place.images, *place.images.parents):
            found = _pair(place, recursive=True)
            if self._images is None or any(each.images for each in found):
                return found
        own = "/".join(part for part in written.split("/") if not folders.is_role(part))
        inner = (path for form in (written, own) for path in readings([self._images], form, inside=True))
        folder = folders.find_folder(inner) or self._images
        # That folder may hold the images of other splits too, and those are no backgrounds.
        root = self._roots[0]
        others = [*folders.split_folders(root, ()).values(), folders.find_folder([root / "labels"])]
        texts = (name for other in others if other for name in folders.files_under(other) if _is_text(name))
        labelled = set(map(pairing.stem, texts))
        found = _pair(place._replace(images=folder), recursive=True)
        return [each for each in found if each.labels or pairing.stem(each.images[0]) not in labelled]

    def _listed(self, roots: tuple[Path, ...], written: str) -> Found:
        parent, name = posixpath.split(written)
        if (roots, parent) not in self._places:
            self._places[roots, parent] = self._possible_places(roots, parent)
        for place in self._places[roots, parent]:
            if found := self._look_up(place, name):
                # The folder's other images must be here too. One of their name elsewhere is another image.
                self._places[roots, parent] = [place]
                return found._replace(listed=written)
        return Found([], [], written)

    def _look_up(self, place: _Place, name: str) -> Found | None:
        stem = pairing.stem(name) if folders.is_image(name) else name
        alike = self._by_stem(place).get(loose(stem), [])
        for each in alike:
            if images := [image for image in each.images if os.path.basename(image) == name]:
                return Found(each.labels, images)
        fitting = [each for each in alike if stem in map(pairing.stem, each.images or each.labels)] or alike
        labels = [label for each in fitting for label in each.labels]
        return Found(labels, [image for each in fitting for image in each.images]) if fitting else None

    def _possible_places(self, roots: tuple[Path, ...], written: str) -> list[_Place]:
        places = [
            place
            for path in [*readings(roots, written), *roots]
            if (place := _place(path))
            and not (place.images in self._taken and self._strays(roots, written, path, place))
        ]
        if self._images is None:
            return places
        folder = folders.find_folder(readings([self._images], written, inside=True)) or self._images
        labelled = (
            place.labels for place in places if any(map(_may_be_labels, folders.entries(place.labels)))
        )
        return [_Place(folder, next(labelled, folder))]


def _by_stem(place: _Place) -> dict[str, list[Found]]:
    return groups(_pair(place, recursive=False), lambda each: loose(pairing.stem(each.path)))


def readings(roots: Sequence[Path], written: str, *, inside: bool = False) -> Iterator[Path]:
    """Yields the path as it is written, and then ever shorter ends of it. With `inside`, only the ends."""
    if not inside:
        yield from (_joined(root, written) for root in roots)
    parts = [part for part in written.split("/") if part not in ("", ".", "..")]
    for start in range(len(parts)):
        yield from (root.joinpath(*parts[start:]) for root in roots)


def _joined(root: Path, written: str) -> Path:
    return Path(os.path.normpath(root / written))


def _place(path: Path) -> _Place | None:
    """Returns the images and labels that a folder stands for, whichever of the two it names."""
    own = folders.find_folder([path])
    images = folders.counterpart(path, _LABELS, folders.IMAGES) or own
    labels = folders.counterpart(path, folders.IMAGES, _LABELS)
    if labels is None or (own and not folders.entries(labels)):
        labels = own
    if own and images == labels and (inner_labels := folders.find_folder([own / "labels"])):
        return _Place(folders.find_folder(own / name for name in folders.IMAGES) or own, inner_labels)
    either = images or labels
    return _Place(images or either, labels or either) if either else None


def _pair(place: _Place, *, recursive: bool) -> list[Found]:
    images = list(filter(folders.is_image, folders.files_under(place.images, recursive=recursive)))
    labels = list(filter(_is_text, folders.files_under(place.labels, recursive=recursive)))
    return [
        Found(
            [f"{place.labels}/{name}" for name in each.labels],
            [f"{place.images}/{name}" for name in each.images],
        )
        for each in pairing.match(labels, images)
        if each.images or _may_be_labels(each.labels[0])
    ]


def _is_text(name: str) -> bool:
    return folders.extension(name) == ".txt"


def _may_be_labels(name: str) -> bool:
    return _is_text(name) and not _NOT_LABELS.fullmatch(pairing.stem(name).lower())

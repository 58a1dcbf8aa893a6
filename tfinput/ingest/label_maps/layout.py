"""Finds the images and the label images of a data set's folder, and its splits, by their names alone."""

import dataclasses
import fnmatch
import functools
import glob
import os
import posixpath
import re
from pathlib import Path

from tfinput.errors import ConfigError, DataError, InvalidAnnotations
from tfinput.ingest.formats import folders, pairing, text_files
from tfinput.ingest.model.values import letters, loose

IMAGE_WORDS = r"(?:jpeg)?images?|imgs?|imgdir|leftimg8bit|rgb|photos?|frames?|inputs?"
LABEL_WORDS = (
    r"masks?|labels?|labelmaps?|annotations?|annots?|anns?|anndir|segmentationclass|segmentations?|segs?|gts?|gtfine|"
    r"gtcoarse|groundtruths?|trimaps?|targets?|(?:1st|2nd)manual"
)
_SPLIT = r"(?:train|val|test)(?:ing|id|idation)?\d*"
# A folder's name, in `letters`, says what it holds, which split it is, or both, as trainannot does.
_FOLDER = re.compile(
    rf"(?P<before>{_SPLIT})?(?:(?P<images>{IMAGE_WORDS})|(?P<labels>{LABEL_WORDS}))?(?P<after>{_SPLIT})?"
    "(?:(?<=.)png)?"
)
_LABEL_NAME = re.compile(rf".*[-_. ](?:{LABEL_WORDS})|(?:{LABEL_WORDS})[-_. ].*", re.IGNORECASE)
_LIST_FOLDERS = ("ImageSets/Segmentation", "splits", ".")


@dataclasses.dataclass(frozen=True)
class Layout:
    """`images` and `labels` are paths from `root`. The labels' may lead out of it.

    Attributes:
        folder: What the user named: `root`, or a folder of images in it.
        lists: The text files that list each split's images, as VOC has them.
        shares_labels: Whether `labels` also has those of other splits.
    """

    folder: Path
    root: Path
    images: list[str]
    labels: list[str]
    lists: dict[str, Path]
    shares_labels: bool = False

    @functools.cached_property
    def splits(self) -> list[str]:
        named = {split_of(os.path.relpath(self.root / each, self.folder)) for each in _folders(self.images)}
        return list(self.lists) or sorted(filter(None, named))

    @property
    def is_usual(self) -> bool:
        """Whether the images lie in a folder that is named for them or for a split, or in no folder."""
        folder = posixpath.dirname(self.images[0])
        return _role(folder) == "images" or all(map(folders.is_split, own_folders(folder)))

    def of_split(self, split: str | None) -> "Layout":
        """Returns one split, which is a list or a subfolder of any name, or all for None."""
        if split is None or (split == folders.ALL and split not in self.splits):
            return self
        subfolders = {part for each in _folders(self.images) for part in each.split("/")}
        if split not in subfolders or split in self.lists:
            split = folders.choose_split(self.folder, self.splits, split)
        if split in self.lists:
            return self._listed_in(self.lists[split])

        def folder_of(name: str) -> tuple[bool, str | None]:
            folder = posixpath.dirname(name)
            return split in folder.split("/"), split_of(folder)

        images = [name for name in self.images if (found := folder_of(name))[0] or found[1] == split]
        labels = [
            name for name in self.labels if (found := folder_of(name))[0] or _is_same_split(found[1], split)
        ]
        # The label images of all splits may lie in one folder.
        shared = [name for name in self.labels if not folder_of(name)[1]]
        return dataclasses.replace(self, images=images, labels=labels or shared, shares_labels=not labels)

    def _listed_in(self, path: Path) -> "Layout":
        # A line may go on to name the label image.
        lines = [re.split(r"(?<=\.\w{3})\s|\t|,", line)[0] for line in text_files.read_paths(path)]
        listed = {
            loose(pairing.stem(each) if folders.is_image(each) else each.split("/")[-1]) for each in lines
        }
        images = [name for name in self.images if loose(pairing.stem(name)) in listed]
        if missing := sorted(listed - {loose(pairing.stem(name)) for name in images}):
            raise InvalidAnnotations(
                f"{path} lists {len(missing):,} images that {self.root} lacks: {', '.join(missing[:20])}. "
                "Restore them, or remove their lines."
            )
        return dataclasses.replace(self, images=images, shares_labels=True)


def find_layout(folder: Path, label_images: str | None = None, images: Path | None = None) -> Layout | None:
    """Returns None if there are no label images. `label_images` is their folder, or a pattern of them.

    Where the `images` lie elsewhere, `folder` is that of the label images.
    """
    if images:
        if not (label_images or folders.images_under(folder)):
            return None
        return find_layout(images, os.path.join(os.path.abspath(folder), label_images or ""))
    folder = root = Path(os.path.abspath(folder))
    names = list(filter(folders.is_image, folders.files_under(folder)))
    # `folder` may hold one split's images, with their labels beside it.
    above = [folder]
    while _FOLDER.fullmatch(letters(above[-1].name)) and letters(above[-1].name):
        above.append(above[-1].parent)
    own, labels = split_of(folder.relative_to(above[-1]).as_posix()), []
    for root in above if names else ():
        names = _beside(folder, root) if root != folder else names
        labels = [
            name
            for name in (_named_labels(root, names, label_images) if label_images else _usual_labels(names))
            if not (own and (root != folder or name.startswith("../")))
            or _is_same_split(split_of(posixpath.dirname(name)) or own, own)
        ]
        if labels:
            break
    if label_images and not labels:
        place = f"of the split {own}" if own else f"under {folder}"
        raise ConfigError(f"--label-images is {label_images}, which names no image {place}.")
    if not labels:
        return None

    taken = {*labels, *_usual_labels(names)}
    start = "" if root == folder else f"{folder.relative_to(root).as_posix()}/"
    others = [name for name in names if name not in taken and name.startswith(start)]
    # Beside a folder that is named for images, the rest are pictures of something else, such as SegmentationObject.
    photos = [name for name in others if _role(posixpath.dirname(name)) == "images"] or others
    if not photos:
        raise DataError(
            f"{folder} has label images, such as {labels[0]}, and no images. Name the folder that holds both."
        )
    return Layout(folder, root, photos, labels, _split_lists(folder, photos), shares_labels=bool(own))


@functools.lru_cache(maxsize=4096)
def split_of(folder: str) -> str | None:
    """Returns the first split that a relative path names."""
    return next(filter(None, map(_split_in, folder.split("/"))), None)


@functools.lru_cache(maxsize=4096)
def own_folders(folder: str) -> tuple[str, ...]:
    """Returns the parts of a path that tell images of one name apart: not those that say what a folder holds."""
    parts = (
        part if (split := _split_in(part)) is None else folders.usual_name(split)
        for part in folder.split("/")
    )
    return tuple(filter(None, parts))


def _split_in(name: str) -> str | None:
    """Returns the split in a folder's usual name, which may be "", or None for any other name."""
    found = _FOLDER.fullmatch(letters(name))
    return found and (found["before"] or "") + (found["after"] or "")


@functools.lru_cache(maxsize=4096)
def _role(folder: str) -> str | None:
    """Returns "images" or "labels", by the last part of a path that says."""
    for part in reversed(folder.split("/")):
        if found := _FOLDER.fullmatch(letters(part)):
            for role in ("images", "labels"):
                if found[role]:
                    return role
    return None


def _usual_labels(names: list[str]) -> list[str]:
    """They have a folder of their own, or else lie among the images, with names such as 7_mask.png."""
    if in_folders := [name for name in names if _role(posixpath.dirname(name)) == "labels"]:
        return in_folders
    named = [name for name in names if _LABEL_NAME.fullmatch(pairing.stem(name))]
    # About half of the files are labels. A few such names, or all, are those of photos, such as face_mask.jpg.
    return named if len(names) <= 3 * len(named) < 3 * len(names) else []


def _named_labels(root: Path, names: list[str], given: str) -> list[str]:
    """`given` starts at the data set's folder, or at any folder in it, or else at the working directory."""
    pattern = posixpath.normpath(os.path.expanduser(given))
    inside = re.compile(
        "|".join(
            fnmatch.translate(each)
            for start in ("", "*/")
            for each in (start + pattern, f"{start}{pattern}/*")
        )
    )
    if not os.path.isabs(pattern) and (found := list(filter(inside.match, names))):
        return found
    paths: list[str] = []
    for start in (root, Path()):
        matches = glob.glob(os.path.join(glob.escape(str(start)), pattern), recursive=True)
        for path in [str(start / pattern)] if (start / pattern).exists() else sorted(matches):
            paths += (
                folders.images_under(Path(path)) if os.path.isdir(path) else filter(folders.is_image, [path])
            )
        if paths:
            break
    return sorted({Path(os.path.relpath(path, root)).as_posix() for path in paths})


def _beside(folder: Path, root: Path) -> list[str]:
    """Returns the images under `folder`, and under those of `root`'s folders that have a usual name."""
    own = folder.relative_to(root).parts[0]
    return [
        f"{name}/{each}"
        for name in folders.entries(root)
        if (name == own or _FOLDER.fullmatch(letters(name))) and (root / name).is_dir()
        for each in filter(folders.is_image, folders.files_under(root / name))
    ]


def _split_lists(folder: Path, images: list[str]) -> dict[str, Path]:
    if any(map(split_of, _folders(images))):
        return {}
    for place in filter(None, (folders.find_folder([folder / name]) for name in _LIST_FOLDERS)):
        names = [name for name in folders.entries(place) if folders.extension(name) == ".txt"]
        if any(folders.is_split(name[:-4]) or name == "trainval.txt" for name in names):
            # The data set's own folder has other text files too.
            lists = {name[:-4]: place / name for name in names}
            return folders.split_lists(place, None) if place.samefile(folder) else lists
    return {}


def _folders(names: list[str]) -> set[str]:
    return set(map(posixpath.dirname, names))


def _is_same_split(first: str | None, second: str) -> bool:
    """train2017 is train, but is not train2014."""
    if first is None or folders.usual_name(first) != folders.usual_name(second):
        return False
    return len({*re.findall(r"\d+", f"{first} {second}")}) < 2

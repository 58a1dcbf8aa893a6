"""Finds a data set's files and folders, whatever system wrote their names."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tfinput.errors import ConfigError, DataError
from tfinput.ingest.formats import unsupported
from tfinput.ingest.model.values import loose

# The names that a folder has for what it holds.
IMAGES = ("images", "JPEGImages")
LABELS = ("labels", "Annotations")
# The --split that takes every file, whatever lists there are.
ALL = "all"
# How a line of YOLO labels starts. Four bytes may be a byte order mark.
YOLO_LINE = re.compile(rb"^[\x80-\xff]{0,4}[ \t]*\d[\d.]*([ \t,;]+-?\.?\d[\d.e+-]*){4}", re.MULTILINE)
_ROLES = {name.lower() for name in IMAGES + LABELS}
_SPLIT = re.compile(r"(?:obj_)?(train|val|test)(?:ing|id|idation)?(?:_data|[-_ ]?\d+)?", re.IGNORECASE)
_IMAGE_EXTENSIONS = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".heic", ".jp2", ".dng", ".pbm", ".pgm", ".ppm", ".pfm", ".tga"),
}


def extension(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def is_image(name: str) -> bool:
    return extension(name) in _IMAGE_EXTENSIONS


def is_role(name: str) -> bool:
    """Whether a folder's name says only what it holds, as images and labels do."""
    return name.lower() in _ROLES


def is_split(name: str) -> bool:
    return _SPLIT.fullmatch(name) is not None


def entries(folder: Path) -> list[str]:
    """Returns a folder's names in order, without the hidden ones. There are none if it cannot be listed."""
    try:
        return sorted(filter(_is_visible, os.listdir(folder)))
    except OSError:
        return []


def files_under(folder: Path, *, recursive: bool = True) -> list[str]:
    """Returns the files' paths relative to `folder`, in order. Links are followed, but not round a loop."""

    def walk(path: str, prefix: str, above: frozenset[str]) -> Iterable[str]:
        real = os.path.realpath(path)
        if real in above:
            return
        with os.scandir(path) as found:
            visible = [(entry.name, entry.is_dir()) for entry in found if _is_visible(entry.name)]
        for name, is_folder in visible:
            if not is_folder:
                yield prefix + name
            elif recursive:
                yield from walk(os.path.join(path, name), f"{prefix}{name}/", above | {real})

    try:
        return sorted(walk(str(folder), "", frozenset()))
    except OSError as error:
        raise DataError(f"{error.filename} cannot be listed: {error.strerror}.") from None


def images_under(folder: Path) -> list[str]:
    """Returns their whole paths."""
    return [f"{folder}/{name}" for name in files_under(folder) if is_image(name)]


def find(path: Path) -> Path | None:
    """Returns the path if it exists, or else the only one that differs from it in `loose` ways."""
    if os.path.exists(path):
        return path
    parent = find(path.parent) if path.parent != path else None
    if parent is None:
        return None
    if os.path.exists(parent / path.name):
        return parent / path.name
    alike = [name for name in entries(parent) if loose(name) == loose(path.name)]
    return parent / alike[0] if len(alike) == 1 else None


def find_folder(paths: Iterable[Path]) -> Path | None:
    """Returns the first of the paths that `find` finds as a folder."""
    return next((found for path in paths if (found := find(path)) and found.is_dir()), None)


def find_file(paths: Iterable[Path]) -> Path | None:
    return next((found for path in paths if (found := find(path)) and found.is_file()), None)


def counterpart(path: Path, roles: Sequence[str], others: Sequence[str]) -> Path | None:
    """Returns the folder with one of `others` where `path` last has one of `roles`, if there is one.

    That takes images/train to labels/train, and train/labels to train/images.
    """
    parts, wanted = path.parts, {role.lower() for role in roles}
    for index in reversed(range(len(parts))):
        if parts[index].lower() in wanted:
            return find_folder(Path(*parts[:index], other, *parts[index + 1 :]) for other in others)
    return None


def up_to_root(folder: Path) -> list[Path]:
    """Returns `folder` and its parents up to the data set's own folder, which is above labels/train."""
    chain = [folder]
    while len(chain) < 3 and (is_role(chain[-1].name) or is_split(chain[-1].name)):
        chain.append(chain[-1].parent)
    return chain


def split_folders(folder: Path, roles: Sequence[str], split: str | None = None) -> dict[str, Path]:
    """Returns the subfolders that are named as splits are, or as `split` is, also within a folder of `roles`."""
    parents = [folder, *filter(None, (find_folder([folder / role]) for role in roles))]
    return {
        name: parent / name
        for parent in parents
        for name in entries(parent)
        if (is_split(name) or loose(name) == loose(split or "")) and (parent / name).is_dir()
    }


def split_lists(folder: Path, split: str | None) -> dict[str, Path]:
    """Returns the .txt files that are named as splits are, or as `split` is.

    Without `split` there are none unless there are several, and a test.txt may hold the labels of a test.jpg.
    """
    texts = {name[:-4]: folder / name for name in entries(folder) if extension(name) == ".txt"}
    lists = {
        name: path
        for name, path in texts.items()
        if (is_split(name) or loose(name) in ("trainval", loose(split or "")))
        and (split or ((start := unsupported.read_start(path)).strip() and not YOLO_LINE.search(start)))
    }
    return lists if split or len(lists) > 1 else {}


def pick_split(source: Path, splits: dict[str, Path], split: str | None) -> Path | None:
    """Returns the folder or the list that `split` means, or None for everything in `source`."""
    if (split == ALL and ALL not in splits) or (split is None and len(splits) < 2):
        return None
    return splits[choose_split(source, list(splits), split, f", or pass --split {ALL} for everything")]


def choose_split(source: Path, names: Sequence[str], split: str | None, otherwise: str = "") -> str:
    """Returns the one of `names`, the splits of `source`, that `split` means. val, valid and validation are alike."""
    if split is None:
        if len(names) == 1:
            return names[0]
        raise ConfigError(f"{source} has the splits {', '.join(names)}. Choose one with --split{otherwise}.")
    for key in (str, loose, split_kind):
        if len(alike := [name for name in names if key(name) == key(split)]) == 1:
            return alike[0]
    known = f"Its splits are {', '.join(names)}." if names else "It has no splits, so leave --split out."
    raise ConfigError(f"{source} has no split {split!r}. {known}")


def usual_name(name: str) -> str:
    """Returns train, val or test for a name that means one, such as Training or val2017."""
    match = _SPLIT.fullmatch(name)
    return match[1].lower() if match else name


def split_kind(name: str) -> str:
    """Returns train for Training, obj_train_data and so on. A year, as in train2017, is kept."""
    match = _SPLIT.fullmatch(name)
    return match[1].lower() + re.sub(r"\D", "", name) if match else name


def _is_visible(name: str) -> bool:
    # macOS adds ._NAME files and a __MACOSX folder to the archives and drives that it writes.
    return not name.startswith(".") and name != "__MACOSX"

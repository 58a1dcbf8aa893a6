"""Finds the XML files of a VOC split, and their images."""

import os
import posixpath
from pathlib import Path
from typing import NamedTuple

from tfinput.errors import ConfigError, DataError
from tfinput.ingest.formats import folders, pairing, text_files
from tfinput.ingest.model.options import Options
from tfinput.ingest.model.values import groups, loose, show
from tfinput.ingest.report import Invalid, Kind, Report


class Split(NamedTuple):
    """A split's XML files, by their paths under `folder`.

    Attributes:
        beside: All the XML files under `folder`, of whatever split.
        others: The whole paths of the other splits' files.
        listed_in: Its list, if it has one.
        missing: How many files that names that are not there.
    """

    folder: Path
    files: list[str]
    beside: list[str]
    others: list[str]
    listed_in: Path | None = None
    missing: int = 0


def find_splits(folder: Path, split: str | None) -> dict[str, Path]:
    """Returns the lists and the subfolders that are named as splits are, or as `split` is."""
    whole = Path(os.path.abspath(folder))
    usual = (top / inner for top in (whole, whole.parent) for inner in ("ImageSets/Main", "ImageSets"))
    # A folder such as Annotations/val is one split already.
    is_one_split = not split and folders.is_split(whole.name)
    lists = {} if is_one_split else folders.split_lists(folders.find_folder(usual) or whole, split)
    inner = folders.split_folders(whole, ("Annotations",), split)
    return lists | {name: each for name, each in inner.items() if _xml_files(each)}


def input_files(path: Path, options: Options) -> list[str]:
    split = find_split(path, options.split, Report())
    class_list = text_files.find_class_list(folders.up_to_root(split.folder))
    return [
        *map(str, filter(None, [split.listed_in, class_list])),
        *(f"{split.folder}/{name}" for name in split.files),
        *folders.images_under(_image_folder(split, options.images)),
        # Without a list of classes, the other splits' names get labels too.
        *([] if class_list else split.others),
    ]


def find_split(path: Path, split: str | None, report: Report) -> Split:
    """`path` is the folder of the XML files, the one above it, or a single file."""
    whole = Path(os.path.abspath(path))
    if not path.exists():
        raise DataError(f"{path} does not exist. Give the folder of the XML files.")
    if not path.is_dir():
        if split:
            raise ConfigError(
                f"{path} is one image's file. Pass its folder as --annotations, to use --split."
            )
        return Split(whole.parent, [whole.name], [whole.name], [])

    if split and folders.extension(split) == ".txt" and os.path.isfile(split):
        chosen = Path(split)
    else:
        chosen = folders.pick_split(path, find_splits(whole, split), split) or whole

    top = chosen if chosen.is_dir() else whole
    folder = folders.find_folder([top / "Annotations"]) or top
    files = _xml_files(folder)
    if not files:
        raise DataError(f"{path} holds no XML file. Give the folder of the VOC annotations.")
    if chosen.is_dir():
        return Split(folder, files, files, _files_of_other_splits(top))
    return _listed_split(folder, files, chosen, report)


class Images:
    """The images of a split. `folder` is the user's --images, or where VOC keeps them, or None if it has none."""

    def __init__(self, split: Split, given: Path | None, report: Report) -> None:
        self._report = report
        folder = _image_folder(split, given)
        images = list(filter(folders.is_image, folders.files_under(folder)))
        self.folder = folder if images or given else None

        matches = pairing.match(split.beside, images)
        self._matches = {name: each for each in matches for name in each.labels}
        self._known = {loose(posixpath.basename(name)) for name in images}
        spare = (name for each in matches if not each.labels for name in each.images)
        self._spare = groups(spare, lambda name: loose(posixpath.basename(name)))

    def take(self, xml: str, filename: str) -> str:
        """Returns the image of the XML file's own name, or else the one that its <filename> gives.

        Its own name comes first, since renaming files leaves <filename> stale.
        """
        pairing.check_name(xml)
        if self.folder is None:
            return filename or pairing.stem(xml)
        match, key = self._matches[xml], loose(filename)
        named = [name for name in match.images if loose(posixpath.basename(name)) == key]
        images = named or match.images or self._spare.pop(key, [])
        if not images:
            also = f", nor an unclaimed {show(filename)}," if filename else ""
            raise Invalid(Kind.MISSING_IMAGE, f"has no image of its name{also} in {self.folder}")
        if len(images) > 1 or len(match.labels) > 1:
            raise Invalid(Kind.AMBIGUOUS_IMAGE, f"shares its name: {', '.join(images + match.labels)}")
        if match.images and not named and key in self._known:
            self._report.add(Kind.OTHER_FILE_NAMED, f"{xml} names {filename}, and is paired with {images[0]}")
        pairing.check_name(images[0])
        return images[0]

    def spare(self) -> list[str]:
        """Returns the images that no XML file has taken."""
        return [name for names in self._spare.values() for name in names]


def _image_folder(split: Split, given: Path | None) -> Path:
    if given is None:
        return _usual_folder(split.folder)
    own_names = [each.name for each in folders.up_to_root(split.folder) if folders.is_split(each.name)]
    return folders.find_folder(given / name for name in own_names) or given


def _usual_folder(annotations: Path) -> Path:
    inside = folders.find_folder(annotations / name for name in folders.IMAGES)
    if found := inside or folders.counterpart(annotations, folders.LABELS, folders.IMAGES):
        return found
    if any(map(folders.is_image, folders.entries(annotations))):
        return annotations
    return folders.find_folder(annotations.parent / name for name in folders.IMAGES) or annotations


def _xml_files(folder: Path) -> list[str]:
    return [name for name in folders.files_under(folder) if folders.extension(name) == ".xml"]


def _files_of_other_splits(folder: Path) -> list[str]:
    """Returns the XML files of train/ and test/, if `folder` is val/ beside them or val/Annotations."""
    own = next((each for each in folders.up_to_root(folder) if folders.is_split(each.name)), None)
    siblings = folders.split_folders(own.parent, ()).values() if own else []
    return [f"{other}/{name}" for other in siblings if other != own for name in _xml_files(other)]


def _listed_split(folder: Path, files: list[str], image_set: Path, report: Report) -> Split:
    # A list names a file by its path or by its stem.
    keys = {(key, name) for name in files for key in (posixpath.splitext(name)[0], pairing.stem(name))}
    alike = groups(keys, lambda pair: loose(pair[0]))
    listed, missing = set[str](), 0
    for line in text_files.read_paths(image_set):
        # A list for one class has 1, 0 or -1 after each name, and some lists have paths of images.
        forms = [form for text in (line, line.split()[0]) for form in _without_folder_and_extension(text)]
        pairs = next(filter(None, (alike.get(loose(form)) for form in forms)), [])
        names = {name for key, name in pairs if key in forms} or {name for _, name in pairs}
        if len(names) != 1:
            kind = Kind.AMBIGUOUS_IMAGE if names else Kind.BAD_LABEL_FILE
            report.add(kind, f"{image_set.name} lists {show(line)}, which has {len(names) or 'no'} XML files")
            missing += 1
        elif names <= listed:
            report.add(Kind.REPEATED_IMAGE, line)
        else:
            listed |= names
    if not listed:
        raise DataError(
            f"{image_set} lists none of the XML files in {folder}. Give a file's name on each line."
        )
    others = [f"{folder}/{name}" for name in files if name not in listed]
    return Split(folder, sorted(listed), files, others, image_set, missing)


def _without_folder_and_extension(text: str) -> tuple[str, str]:
    has_extension = folders.is_image(text) or folders.extension(text) == ".xml"
    path = posixpath.splitext(text)[0] if has_extension else text
    return path, posixpath.basename(path)

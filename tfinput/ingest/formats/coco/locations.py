"""Finds the COCO file of a split in a folder, and the usual place of its images."""

import re
from pathlib import Path

from tfinput.errors import ConfigError
from tfinput.ingest.formats import folders, unsupported
from tfinput.ingest.model.values import groups, loose

SIGN = re.compile(rb'"(images|annotations|licenses)"\s*:\s*\[')


def find_splits(folder: Path, split: str | None = None) -> dict[str, list[Path]]:
    """Returns the files by their split, which a folder or a word of their name gives. The others are under ""."""
    names = [name for name in folders.files_under(folder) if folders.extension(name) == ".json"]
    if len(names) > 1:
        names = [name for name in names if _is_coco(folder / name)]
    by_split = groups(names, lambda name: _split_in(name, split) or "")
    return {key: [folder / name for name in own] for key, own in by_split.items()}


def find_file(folder: Path, split: str | None) -> Path:
    splits = find_splits(folder, split)
    if split:
        files = splits[folders.choose_split(folder, list(filter(None, splits)), split)]
    else:
        files = [file for own in splits.values() for file in own]
    # COCO's own download has captions and keypoints beside them.
    files = [file for file in files if file.name.startswith("instances_")] or files
    if len(files) != 1:
        such_as = f", such as {files[0]}" if files else ""
        raise ConfigError(f"{folder} holds {len(files)} COCO files. Pass one as --annotations{such_as}.")
    return files[0]


def usual_images(file: Path) -> Path | None:
    """Returns the nearest folder of images that is named after the file's split, or else the one beside the file."""
    near = [file.parent, *[file.parent.parent] * folders.is_role(file.parent.name)]
    split = _split_in(file.name, None)
    inner = [f"images/{split}", split, f"{split}/images"] if split else []
    places = (folders.find_folder([top / name]) for name in (*inner, *folders.IMAGES, "") for top in near)
    return next((each for each in places if each and any(map(folders.is_image, folders.entries(each)))), None)


def _split_in(name: str, split: str | None) -> str | None:
    *parents, file = name.split("/")
    words = [*parents, file[:-5], *re.split(r"[\W_]+", file[:-5])]
    named = (word for word in words if split and loose(word) == loose(split))
    return next(named, None) or next(filter(folders.is_split, words), None)


def _is_coco(path: Path) -> bool:
    start = unsupported.read_start(path)
    is_manifest = path.name.endswith(".manifest.json")
    return bool(SIGN.search(start)) and not is_manifest and unsupported.format_name(path.name, start) is None

"""Tells data that labels whole images from the annotations of objects. Needs no TensorFlow."""

import codecs
import re
from pathlib import Path

from tfinput.ingest.formats import readers, unsupported
from tfinput.ingest.model.options import Options

_TABLES_OF_IMAGES = (".parquet", ".arrow", ".feather", ".jsonl", ".ndjson")
_DELIMITED = (".csv", ".tsv")
_BOX_COLUMN = re.compile(rb"\b([xy][_ -]?(min|max|1|2)|bbox\w*|left|right|region_\w+)\b", re.IGNORECASE)
_IMAGE_COLUMN = re.compile(rb"""(^|[,;\t])[ "']*image[ "']*([,;\t]|$)""", re.IGNORECASE)
_NO_CLASSES = {"images", "labels", "annotations", "jpegimages", "masks"}


def labels_whole_images(path: Path, options: Options) -> bool:
    """Whether `--annotations` is a folder of classes, or a table with a column `image` and no boxes."""
    if options.format:
        return False
    if not path.is_dir():
        if path.suffix.lower() not in _DELIMITED:
            return path.suffix.lower() in _TABLES_OF_IMAGES
        lines = unsupported.read_start(path).removeprefix(codecs.BOM_UTF8).splitlines()
        header = next(filter(_IMAGE_COLUMN.search, lines), None)
        return header is not None and not _BOX_COLUMN.search(header)
    if (path / "state.json").exists() or (path / "dataset_dict.json").exists():
        return True
    top = _folders(path)
    inner = {each.name.lower() for folder in top[:3] for each in _folders(folder)}
    names = inner | {folder.name.lower() for folder in top}
    return len(names) > 1 and not (options.images or names & _NO_CLASSES or readers.holds_annotations(path))


def _folders(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if each.name[0] != "." and each.is_dir())

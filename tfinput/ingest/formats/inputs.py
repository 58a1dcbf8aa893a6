"""Says which splits a data set has, and which files one is read from, without reading its annotations.

`options.format` must be set.
"""

import dataclasses
from collections import Counter
from pathlib import Path

from tfinput.ingest.formats import folders, label_files
from tfinput.ingest.formats.coco import locations as coco
from tfinput.ingest.formats.labelme import reader as labelme
from tfinput.ingest.formats.table import locations as table
from tfinput.ingest.formats.voc.reader import VOC
from tfinput.ingest.formats.yolo import reader as yolo
from tfinput.ingest.model.options import Options
from tfinput.ingest.report import Report


def split_names(path: Path, options: Options) -> list[str]:
    """Returns the names that --split takes, as far as they are a split's usual ones."""
    if options.format == "yolo":
        return yolo.split_names(path)
    if options.format == "csv":
        return table.split_names(path)
    if not path.is_dir():
        return []
    if options.format in ("voc", "labelme"):
        return list(label_files.find_splits(path, VOC if options.format == "voc" else labelme.LABELME, None))
    return list(filter(None, coco.find_splits(path)))


def by_usual_name(names: list[str]) -> dict[str, str]:
    """Returns the splits under train, val and test, such as train2017 under train. Where two fit, neither moves."""
    usual = {name: folders.usual_name(name) for name in names}
    if "train" not in usual.values():
        usual |= {name: "train" for name in names if name.lower() == "trainval"}
    counts = Counter(usual.values())
    return {usual[name] if counts[usual[name]] == 1 else name: name for name in names}


def with_usual_images(path: Path, options: Options) -> Options:
    """Fills in `images` for a COCO file, which does not say where they are."""
    if options.images or options.format != "coco":
        return options
    return dataclasses.replace(options, images=coco.usual_images(_coco_file(path, options)))


def input_files(path: Path, options: Options) -> list[str]:
    """Returns every file that decides a split's records. A file that joins or leaves the split changes the list."""
    if options.format == "yolo":
        return yolo.input_files(path, options)
    if options.format == "voc":
        return label_files.find_split(path, VOC, options.split, Report()).input_files(options.images)
    if options.format == "labelme":
        return labelme.input_files(path, options)
    if options.format == "csv":
        return table.input_files(path, options)
    return [str(_coco_file(path, options)), *(folders.images_under(options.images) if options.images else ())]


def _coco_file(path: Path, options: Options) -> Path:
    return coco.find_file(path, options.split) if path.is_dir() else path

"""Tells which format `--annotations` names, and reads it."""

import re
from collections import defaultdict
from pathlib import Path

from tfinput.errors import ConfigError, DataError
from tfinput.ingest.formats import folders, unsupported
from tfinput.ingest.formats.coco import locations as coco
from tfinput.ingest.formats.coco.reader import read_coco
from tfinput.ingest.formats.labelme import document as labelme
from tfinput.ingest.formats.labelme.reader import read_labelme
from tfinput.ingest.formats.table import locations as table
from tfinput.ingest.formats.table.reader import read_table
from tfinput.ingest.formats.voc.reader import read_voc
from tfinput.ingest.formats.yolo.description import EXTENSIONS, find_descriptions
from tfinput.ingest.formats.yolo.reader import read_yolo
from tfinput.ingest.model.annotations import AnnotationSet
from tfinput.ingest.model.options import Format, Options
from tfinput.ingest.report import Report

_BY_EXTENSION: dict[str, Format] = {
    **dict.fromkeys((*EXTENSIONS, ".txt"), "yolo"),
    ".xml": "voc",
    **dict.fromkeys(table.EXTENSIONS, "csv"),
}
# How a file of each format starts. Four bytes may be a byte order mark.
_JSON_OBJECT = re.compile(rb'[\x80-\xff]{0,4}\s*\{\s*"')
_SIGNS: dict[str, tuple[Format, re.Pattern[bytes]]] = {
    ".json": ("coco", coco.SIGN),
    ".xml": ("voc", re.compile(rb"<(\w+:)?annotation[\s>/]", re.IGNORECASE)),
    ".txt": ("yolo", folders.YOLO_LINE),
}
# How many files of each extension are opened to tell what a folder holds.
_SAMPLE = 200


def read_annotations(path: Path, options: Options, report: Report, *, need_names: bool) -> AnnotationSet:
    format_ = format_of(path, options)
    if format_ != "coco":
        read = {"yolo": read_yolo, "voc": read_voc, "labelme": read_labelme, "csv": read_table}[format_]
        return read(path, options, report)
    if path.is_dir():
        path = coco.find_file(path, options.split)
    elif options.split:
        raise ConfigError(f"{path} is read as a COCO file, which holds one split. Leave --split out.")
    return read_coco(path, options, report, need_names=need_names)


def format_of(path: Path, options: Options) -> Format:
    return options.format or (_folder_format(path) if path.is_dir() else _file_format(path))


def holds_annotations(folder: Path) -> bool:
    try:
        _folder_format(folder)
    except (ConfigError, DataError) as error:
        # It may hold two formats.
        return isinstance(error, ConfigError)
    return True


def _file_format(path: Path) -> Format:
    if _is_labelme(path):
        return "labelme"
    format_ = _BY_EXTENSION.get(path.suffix.lower())
    # YAML in flow style starts as JSON does.
    is_json = _JSON_OBJECT.match(unsupported.read_start(path)) and path not in find_descriptions(path.parent)
    if format_ is None or is_json:
        return "coco"
    if message := unsupported.explain(path):
        raise DataError(message)
    return format_


def _folder_format(folder: Path) -> Format:
    by_extension = defaultdict(list)
    for name in folders.files_under(folder):
        by_extension[folders.extension(name)].append(name)
    sample = {
        extension: [folder / name for name in names[:: len(names) // _SAMPLE + 1]]
        for extension, names in by_extension.items()
    }
    examples: dict[Format, Path] = {}
    for extension, (format_, _) in _SIGNS.items():
        if example := next(filter(_is_in_its_format, sample.get(extension, [])), None):
            examples[format_] = example
    if descriptions := find_descriptions(folder):
        examples["yolo"] = descriptions[0]
    # These two often lie beside what was exported from them.
    if not examples:
        if example := next(filter(_is_labelme, sample.get(".json", [])), None):
            examples["labelme"] = example
        tables = (path for extension in table.EXTENSIONS for path in sample.get(extension, []))
        if example := next(filter(table.is_box_table, tables), None):
            examples["csv"] = example

    if len(examples) > 1:
        held = " and ".join(f"{name.upper()} ({path.relative_to(folder)})" for name, path in examples.items())
        raise ConfigError(f"{folder} holds {held}. Choose with --format {' or --format '.join(examples)}.")
    if examples:
        return next(iter(examples))
    for path in (path for extension in unsupported.EXTENSIONS for path in sample.get(extension, [])):
        if message := unsupported.explain(path):
            raise DataError(message)
    raise DataError(
        f"{folder} holds no annotations that tfinput can tell. Pass a COCO JSON file, a YOLO data.yaml, a CSV "
        "table of boxes, or a folder of YOLO, VOC or LabelMe files, with --format if none of them has an object."
    )


def _is_labelme(path: Path) -> bool:
    start = unsupported.read_start(path)
    return labelme.SIGN.match(start) is not None and coco.SIGN.search(start) is None


def _is_in_its_format(path: Path) -> bool:
    start, (_, sign) = unsupported.read_start(path), _SIGNS[path.suffix.lower()]
    return sign.search(start) is not None and unsupported.format_name(path.name, start) is None

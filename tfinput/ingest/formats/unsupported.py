"""Names the annotation formats that are not read, by how their files start."""

import re
from pathlib import Path

_START_BYTES = 1 << 16
_EXPORT = "Export the data as COCO JSON, YOLO, Pascal VOC or CSV."
# The name of a format, and the patterns that a file of it matches. The first that fits is taken.
_SIGNS = {
    "a VGG Image Annotator project": (rb"\A\s*\{", rb'"(_via_\w+|shape_attributes)"\s*:'),
    "a Label Studio JSON export": (rb"\A\s*\[", rb'"(from_name|rectanglelabels|polygonlabels)"\s*:'),
    "a Create ML JSON file": (rb"\A\s*\[", rb'"annotations"\s*:', rb'"coordinates"\s*:'),
    "a Supervisely JSON file": (rb"\A\s*\{", rb'"classTitle"\s*:'),
    "a Datumaro JSON file": (rb"\A\s*\{", rb'"items"\s*:', rb'"label"\s*:\s*\{'),
    "a VoTT JSON file": (rb"\A\s*\{", rb'"asset"\s*:', rb'"regions"\s*:'),
    "CVAT's own XML": (rb"\A\s*<", rb"<annotations>", rb"<(meta|image|track)\b"),
    "a LabelMe XML file": (rb"\A\s*<", rb"<annotation>", rb"<(imagesize|pt)>"),
    "a list of images and boxes for Keras YOLO": (rb"\A[^\n{\[]+\.\w+( \d+,\d+,\d+,\d+,\d+)+\s",),
    "a KITTI label file": (rb"\A[A-Za-z_]+( -?[\d.]+){14,15}\s*(\n|\Z)",),
    "a DOTA label file": (rb"\A((imagesource|gsd):.*\n)*(-?[\d.]+ ){8}[A-Za-z]",),
}
_BY_EXTENSION = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "a spreadsheet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".manifest"), "a JSON Lines file"),
    ".parquet": "a Parquet table",
}
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")
EXTENSIONS = (".json", ".xml", ".txt", *_BY_EXTENSION)


def format_name(name: str, data: bytes) -> str | None:
    """Returns what a file of this name and content is, as in "a spreadsheet", or None if that cannot be told."""
    start = data[:_START_BYTES].removeprefix(b"\xef\xbb\xbf")
    for format_, patterns in _SIGNS.items():
        if all(re.search(pattern, start) for pattern in patterns):
            return format_
    return _BY_EXTENSION.get(Path(name).suffix.lower())


def explain(path: Path) -> str | None:
    """Returns an error message that names the file's format, or None."""
    if path.suffix.lower() in _ARCHIVES:
        return f"{path} is an archive. Unpack it, and pass what it holds."
    if path.suffix.lower() in (".tfrecord", ".tfrecords", ".record"):
        return f"{path} holds TFRecords, which need no converting. Give it to `tfinput inspect` or `tfinput.load`."
    format_ = format_name(path.name, read_start(path))
    return format_ and f"{path} is {format_}, which tfinput does not read. {_EXPORT}"


def read_start(path: Path) -> bytes:
    """Returns enough of a file to tell its format, without the NULs of UTF-16, or nothing if it cannot be read."""
    try:
        with path.open("rb") as file:
            return file.read(_START_BYTES).replace(b"\0", b"")
    except OSError:
        return b""

"""Reads the small text files of YOLO and VOC data sets: labels, and lists of images and of classes."""

import json
import os
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path

from tfinput.errors import DataError
from tfinput.ingest import limits
from tfinput.ingest.formats import folders
from tfinput.ingest.report import Invalid, Kind

_CLASS_LISTS = ("classes.txt", "obj.names", "_darknet.labels", "labels.txt", "labelmap.txt")


def read_bytes(path: str | Path, limit: int = limits.LABEL_FILE_BYTES) -> bytes:
    """Raises Invalid if the file cannot be read or is longer than `limit`."""
    try:
        with open(path, "rb") as file:
            if (length := os.fstat(file.fileno()).st_size) > limit:
                raise Invalid(
                    Kind.BAD_LABEL_FILE, f"is {length:,} bytes, and the limit is {limit >> 20:,} MiB"
                )
            return file.read()
    except OSError as error:
        raise Invalid(Kind.BAD_LABEL_FILE, f"cannot be read: {error.strerror}") from None


def read_lines(path: str | Path, limit: int = limits.LABEL_FILE_BYTES) -> list[str]:
    """Returns every line without the spaces around it. Raises Invalid if the file is not readable text."""
    data = read_bytes(path, limit)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Invalid(Kind.BAD_LABEL_FILE, f"is not UTF-8 text at line {line}: save it as UTF-8") from None
    return [line.strip() for line in text.splitlines()]


def read_list(path: Path) -> list[str]:
    """Returns the lines of a file that the whole data set depends on."""
    try:
        return read_lines(path, limits.IMAGE_LIST_BYTES)
    except Invalid as invalid:
        raise DataError(f"{path} {invalid.cause}.") from None


def read_paths(path: Path) -> list[str]:
    """Returns the entries of a list of images, with forward slashes."""
    lines = (line.strip("\"'") for line in read_list(path) if not line.startswith("# "))
    return [line.replace("\\", "/") for line in lines if line]


def find_class_list(places: Iterable[Path]) -> Path | None:
    """Returns the list of class names in the first of the folders that has one."""
    for folder in places:
        named = [name for name in folders.entries(folder) if name.lower().endswith(".names")]
        if path := folders.find_file(folder / name for name in (*_CLASS_LISTS, *named[: len(named) == 1])):
            return path
    return None


def read_class_list(path: Path, used: Collection[str] = ()) -> list[str]:
    """`used` are the numbers in the label files, where a name's place in the list is its number."""
    lines = read_list(path)
    if path.name.lower() == "labelmap.txt":
        # CVAT's has a header, and a colour after each name.
        lines = [line.split(":")[0] for line in lines if not line.startswith("#")]
    names = [class_name(line) for line in lines if line]
    # labelImg counts an empty line as a class, and never draws it. So one whose number is in use was not counted.
    in_use = [line for number, line in enumerate(lines) if str(number) in used]
    if all(in_use) and in_use != [
        name for number, name in enumerate(filter(None, lines)) if str(number) in used
    ]:
        raise DataError(
            f"{path}: line {lines.index('') + 1} is empty, which leaves the numbers of the classes after it in "
            "doubt. Remove it, or give it a name if it stands for a class."
        )
    if len(names) > limits.CLASSES:
        raise DataError(f"{path} lists {len(names):,} classes, and the limit is {limits.CLASSES:,}.")
    return names


def class_name(text: str) -> str:
    """Returns a name without the differences that cannot be seen: Unicode form, and runs of spaces."""
    return " ".join(unicodedata.normalize("NFC", text).split())

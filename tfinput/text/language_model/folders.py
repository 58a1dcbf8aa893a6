"""Finds the files of a folder of plain texts, and says what a document is in each."""

import os
import re
from collections.abc import Iterator, Sequence

import tensorflow as tf

from tfinput.errors import DataError
from tfinput.pipeline.config import Files, working_directory
from tfinput.settings import Mode
from tfinput.sources import files
from tfinput.sources.splits import USUAL_NAMES, WantedSplit
from tfinput.sources.tables.find import find_tables, is_table
from tfinput.sources.tables.options import Document, format_by_name
from tfinput.text.language_model.config import LanguageModelConfig

_ABOUT_THE_DATA = re.compile(r"(readme|licen[cs]e)(\.\w+)?", re.IGNORECASE)
_SPLIT_NAMES = {name for names in USUAL_NAMES.values() for name in names}


def find_texts(patterns: list[str], split: WantedSplit, config: LanguageModelConfig) -> list[str]:
    """As `find_tables`, but a folder that is mostly text files gives those, at any depth."""
    found: list[str] = []
    for pattern in map(os.path.expanduser, patterns):
        texts = _texts_in(pattern, config) if tf.io.gfile.isdir(pattern) and not is_table(pattern) else []
        found += _of_split(pattern, texts, split) if texts else find_tables([pattern], split)
    return files.distinct(found)


def documents_in(paths: Sequence[str], config: LanguageModelConfig) -> dict[str, Document]:
    """As `Scan.documents`. Any other .txt file has a document a line, unless it looks like CoNLL."""
    folders = tuple(_folders(config.files))
    return {
        path: config.document or ("file" if path.startswith(folders) else "line")
        for path in paths
        if config.format_of(path) == "text"
        and (config.document or config.holdout_by or path.startswith(folders))
    }


def _folders(patterns: Files) -> Iterator[str]:
    modes: list[Mode] = [mode for mode in USUAL_NAMES if getattr(patterns, mode)]
    for start in {patterns.start, working_directory()}:
        for pattern in {pattern for mode in modes for pattern in patterns.of(mode)}:
            yield os.path.join(files.absolute(pattern, start), "")


def _texts_in(folder: str, config: LanguageModelConfig) -> list[str]:
    paths = sorted(_walk(folder))
    if config.file_format:
        return paths if config.file_format == "text" else []
    formats = list(map(format_by_name, paths))
    if not any(formats) and paths:
        raise DataError(
            f"{folder} has no .txt files. To read all of its files as text, set file_format: text."
        )
    texts = [path for path, found in zip(paths, formats, strict=True) if found == "text"]
    return texts if 2 * len(texts) > sum(map(bool, formats)) else []


def _walk(folder: str) -> Iterator[str]:
    for parent, _, names in tf.io.gfile.walk(folder):
        if "/." not in "/" + parent.removeprefix(folder):
            shown = (name for name in names if name[0] != "." and not _ABOUT_THE_DATA.fullmatch(name))
            yield from (os.path.join(parent, name) for name in shown)


def _of_split(folder: str, paths: list[str], split: WantedSplit) -> list[str]:
    """A folder has splits if `train` is a folder or a file in it, or if the config names one."""
    tops = [path.removeprefix(folder).lstrip("/").partition("/") for path in paths]
    names = [top if slash else top.partition(".")[0] for top, slash, _ in tops]
    present = sorted(set(names))
    usual = {name.lower() for name in present} & _SPLIT_NAMES
    # One book among many may be called train.txt.
    if not (split.name or (usual & set(USUAL_NAMES["train"]) and (len(usual) > 1 or len(present) == 1))):
        return paths
    chosen = split.choose(folder, present)
    return [path for path, name in zip(paths, names, strict=True) if name == chosen]

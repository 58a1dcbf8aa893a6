"""From the entries of `files` to records. A folder of label images is checked once, into small records in the cache."""

import contextlib
import itertools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from tfinput.conversion.messages import in_config_terms
from tfinput.conversion.options import ConversionOptions
from tfinput.conversion.records import find_records, warn_of
from tfinput.errors import ConfigError, DataError, InvalidAnnotations, escaped
from tfinput.image.files.photos import find_photos
from tfinput.ingest.formats import inputs, readers
from tfinput.ingest.label_maps.convert import LabelledFolder
from tfinput.ingest.label_maps.layout import Layout, find_layout
from tfinput.ingest.model.options import Options
from tfinput.segmentation.config import SegmentationConfig
from tfinput.settings import Mode
from tfinput.sources import cache, files, manifest
from tfinput.sources.splits import WantedSplit

# Raise it whenever the same files would give other records.
_VERSION = 1


def find(patterns: list[str], split: WantedSplit, config: SegmentationConfig) -> list[str]:
    """Returns shards of segmentation or detection records, or in prediction perhaps photos."""
    # Prediction that has files or a split of its own needs no labels.
    as_photos = split.mode == "predict" and bool(config.files.predict or config.splits.predict)
    label_images = None if config.files.predict and as_photos else config.label_images.of(split.mode)
    otherwise = find_photos if split.mode == "predict" else files.resolve
    places = list(zip(patterns, config.images.of(split.mode, len(patterns)), strict=True))
    with _in_config_terms(split.mode):
        layouts = [_layout(pattern, images, label_images, as_photos) for pattern, images in places]
    if not any(layouts):
        return find_records(patterns, split, config, config, otherwise)
    has_splits, found = any(layout.splits for layout in layouts if layout), []
    for (pattern, images), layout in zip(places, layouts, strict=True):
        if layout is None:
            options = ConversionOptions.model_validate(
                {"images": {split.mode: images}, "convert": config.convert}
            )
            found += find_records([pattern], split, options, config, otherwise)
            continue
        with _in_config_terms(split.mode):
            # Among sets that have splits, one that has none is taken whole.
            name = None if has_splits and not layout.splits else _split_name(layout, split)
            if as_photos:
                found += [str(layout.root / image) for image in layout.of_split(name).images]
            else:
                found += _records(layout, name, config)
    return files.distinct(found)


@contextlib.contextmanager
def _in_config_terms(mode: Mode) -> Iterator[None]:
    try:
        yield
    except (ConfigError, DataError) as error:
        raise type(error)(in_config_terms(str(error), mode)) from None


def _layout(
    pattern: str, images: str | None, label_images: str | None, may_lack_labels: bool
) -> Layout | None:
    folder = Path(os.path.expanduser(pattern.removeprefix("file://")))
    if not folder.is_dir() or os.path.exists(f"{folder}{manifest.SUFFIX}"):
        return None
    if images and readers.holds_annotations(folder) and not label_images:
        return None
    layout = find_layout(folder, label_images, Path(images) if images else None)
    if layout is None and not (may_lack_labels or readers.holds_annotations(folder)):
        raise DataError(
            f"{escaped(folder)} has no label images under a usual name, such as masks/ beside images/, and no COCO "
            "or YOLO annotations. Set label_images to their folder. Name records by their prefix, as in data/train."
        )
    return layout


def _split_name(layout: Layout, split: WantedSplit) -> str | None:
    if split.name or not layout.splits:
        return split.name
    # What is predicted is what is scored, so prediction takes a test split only when `splits` says so.
    usual = inputs.by_usual_name(layout.splits)
    return usual[
        WantedSplit("train" if split.mode == "train" else "eval").choose(str(layout.folder), list(usual))
    ]


def _records(layout: Layout, split: str | None, config: SegmentationConfig) -> list[str]:
    skip_invalid, max_side = config.convert.get("skip_invalid", False), config.convert.get("max_side")
    options = Options(
        split=split, exif=config.exif, value_range=config.value_range, max_side=max_side, progress=True
    )
    data = LabelledFolder.of(layout, options)
    # Messages about a record name its shard, so that should tell where it came from.
    name = re.sub(r"[^\w-]+", "_", "-".join(filter(None, [layout.folder.name, split])))[-80:] or "data"

    def build(folder: Path) -> None:
        print(
            f"tfinput: checking the label images of {escaped(data.title)}, once.", file=sys.stderr, flush=True
        )
        warn_of(data.convert(str(folder / name), skip_invalid=skip_invalid, links=True).findings, data.title)

    # A link may lead nowhere, which the pass reports.
    missing = set(itertools.filterfalse(os.path.exists, data.input_files))
    present = [path for path in data.input_files if path not in missing]
    settings = str(layout.folder), config.label_images, options, skip_invalid, sorted(missing)
    try:
        folder = cache.entry("labels", _VERSION, settings, present, build, unread="*.tfrecord")
    except (ConfigError, DataError) as error:
        raise InvalidAnnotations(str(error)) from None
    return files.resolve([str(folder / name)], WantedSplit("train"))

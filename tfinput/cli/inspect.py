"""`tfinput inspect`."""

import contextlib
import os
from pathlib import Path
from typing import Annotated

import typer

from tfinput.errors import DataError


def inspect(
    records_or_config: Annotated[
        str,
        typer.Argument(help="A YAML config, a folder of classes or label images, or vision records."),
    ],
    mode: Annotated[str, typer.Option(help="Whose files to describe: train, eval or predict.")] = "train",
) -> None:
    """Describe a data set, and the batches that a config makes of it."""
    from tfinput.cli.describe import describe
    from tfinput.loader import load
    from tfinput.settings import as_mode

    is_config = records_or_config.lower().endswith((".yaml", ".yml"))
    input_fn = (
        load(records_or_config)
        if is_config
        else load(task=_task_of(records_or_config), files=records_or_config, batch_size=1)
    )
    for line in describe(input_fn, as_mode(mode), configured=is_config):
        print(line, flush=True)


def _task_of(pattern: str) -> str:
    """Returns the task of converted records, or of a folder of images. Other converters' records are detection's."""
    from tfinput.ingest.formats.whole_images import labels_whole_images
    from tfinput.ingest.label_maps.convert import layout_to_convert
    from tfinput.ingest.model.options import Options
    from tfinput.sources import files
    from tfinput.sources.splits import WantedSplit
    from tfinput.sources.tfrecord import tfds
    from tfinput.sources.tfrecord.records import Records, has_manifest

    with contextlib.suppress(DataError):
        first = files.resolve([pattern], WantedSplit("train"))[0]
        if has_manifest(first) and (listing := Records([first]).files[0].listing):
            return listing.task
    if layout_to_convert(Path(pattern), Options()):
        return "segmentation"
    is_classes = os.path.exists(pattern) and not tfds.is_data_set(pattern)
    return "classification" if is_classes and labels_whole_images(Path(pattern), Options()) else "detection"

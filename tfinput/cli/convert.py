"""`tfinput convert`, and the options that it shares with `tfinput check`."""

import dataclasses
import signal
import sys
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

import typer

from tfinput.errors import escaped
from tfinput.ingest.model.options import Options

AnnotationsOption = Annotated[
    Path,
    typer.Option(
        help="A COCO JSON file, a data.yaml, a CSV, or a folder of YOLO, VOC, LabelMe or label images."
    ),
]


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the flags of `Options` in place of a command's `**options`, before its keyword-only ones."""
    flags = []
    for field in dataclasses.fields(Options):
        if field.metadata:
            # typer would give a plain switch a --no- form too.
            names = [f"--{field.name.replace('_', '-')}"] if field.type is bool else []
            option = typer.Option(*names, show_default=False, **field.metadata)
            annotation: object = Annotated[field.type, option]
            flags.append(
                Parameter(field.name, Parameter.KEYWORD_ONLY, default=field.default, annotation=annotation)
            )
    *own, _ = signature(command).parameters.values()
    command.__signature__ = Signature(sorted(flags + own, key=lambda each: each.kind))  # type: ignore[attr-defined]
    return command


@with_reading_flags
def convert(
    annotations: AnnotationsOption,
    output: Annotated[
        str,
        typer.Option(
            metavar="PREFIX", help="Writes PREFIX-00000-of-0000N.tfrecord and PREFIX.manifest.json."
        ),
    ],
    images: Annotated[
        Path | None, typer.Option(help="The folder of the images. Only a COCO file has no usual one.")
    ] = None,
    *,
    shards: Annotated[
        int | None, typer.Option(help="How many files. By default, one per 1,000 images.")
    ] = None,
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Leave out the images and annotations that have errors.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the data set at PREFIX.")] = False,
    label_columns: Annotated[
        str | None, typer.Option(metavar="A,B", help="In a table of whole images, its columns of 0 and 1.")
    ] = None,
    label_separator: Annotated[
        str | None, typer.Option(help="In a table of whole images, what parts the labels in a cell.")
    ] = None,
    **options: Any,
) -> None:
    """Convert annotations (COCO, YOLO, VOC, LabelMe, CSV), label images, or images in classes to TFRecords."""
    from tfinput.ingest.convert import convert as run
    from tfinput.ingest.formats.whole_images import labels_whole_images
    from tfinput.ingest.label_maps.convert import LabelledFolder, layout_to_convert

    # Schedulers stop a job with SIGTERM, which would otherwise leave the unfinished shards on disk.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        reading = Options(images=images, progress=True, **options)
        writing: dict[str, Any] = {"shards": shards, "skip_invalid": skip_invalid, "overwrite": overwrite}
        if layout := layout_to_convert(annotations, reading):
            summary: Any = LabelledFolder.of(layout, reading).convert(output, **writing)
        elif label_columns or label_separator or labels_whole_images(annotations, reading):
            from tfinput.classification.data.convert import convert_classes

            columns = [name.strip() for name in label_columns.split(",")] if label_columns else None
            table: dict[str, Any] = {"label_columns": columns, "label_separator": label_separator}
            summary = convert_classes(
                annotations, images, output, progress=True, **table, **writing, **options
            )
        else:
            summary = run(annotations, images, output, progress=True, **writing, **options)
    finally:
        signal.signal(signal.SIGTERM, previous)
    *written, manifest = summary.files
    names = written[0] if len(written) == 1 else f"{output}-*-of-{len(written):05d}.tfrecord"
    print(f"{summary}\n\nWrote {escaped(names)} and {escaped(manifest)}")

"""`tfinput convert`, and the options that it shares with `tfinput check`."""

import signal
import sys
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from tfinput.errors import escaped


class ExifChoice(str, Enum):
    apply = "apply"
    ignore = "ignore"


AnnotationsOption = Annotated[Path, typer.Option(help="The COCO JSON file.")]
CaptionsOption = Annotated[Path | None, typer.Option(help="A COCO captions file for the same images.")]
MasksOption = Annotated[
    bool | None,
    typer.Option(
        "--masks/--no-masks",
        help="Require a mask of every object, or store none. By default, those that exist are stored.",
        show_default=False,
    ),
]
ContiguousOption = Annotated[bool, typer.Option("--contiguous", help="Number the classes 1, 2, 3, ...")]
LabelsFromOption = Annotated[
    Path | None, typer.Option(help="Another split's manifest, whose labels the classes get by name.")
]
ExifOption = Annotated[
    ExifChoice | None,
    typer.Option(help="Whether to turn an image upright when its size in the JSON fits both ways."),
]


def convert(
    annotations: AnnotationsOption,
    images: Annotated[Path, typer.Option(help="The folder that holds the images.")],
    output: Annotated[
        str,
        typer.Option(
            metavar="PREFIX", help="Writes PREFIX-00000-of-0000N.tfrecord and PREFIX.manifest.json."
        ),
    ],
    captions: CaptionsOption = None,
    masks: MasksOption = None,
    contiguous: ContiguousOption = False,
    labels_from: LabelsFromOption = None,
    exif: ExifOption = None,
    shards: Annotated[
        int | None, typer.Option(help="How many files. By default, one per 1,000 images.")
    ] = None,
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Leave out the images and annotations that have errors.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the data set at PREFIX.")] = False,
) -> None:
    """Convert a COCO data set to TFRecords."""
    from tfinput.ingest.convert import convert as run

    # Schedulers stop a job with SIGTERM, which would otherwise leave the unfinished shards on disk.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        summary = run(
            annotations,
            images,
            output,
            captions=captions,
            masks=masks,
            contiguous=contiguous,
            labels_from=labels_from,
            exif=exif.value if exif else None,
            shards=shards,
            skip_invalid=skip_invalid,
            overwrite=overwrite,
            progress=True,
        )
    finally:
        signal.signal(signal.SIGTERM, previous)
    *written, manifest = summary.files
    names = written[0] if len(written) == 1 else f"{output}-*-of-{len(written):05d}.tfrecord"
    print(f"{summary}\n\nWrote {escaped(names)} and {escaped(manifest)}")

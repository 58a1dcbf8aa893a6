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


class FormatChoice(str, Enum):
    coco = "coco"
    yolo = "yolo"
    voc = "voc"


AnnotationsOption = Annotated[
    Path, typer.Option(help="A COCO JSON file, a YOLO data.yaml, or a folder of YOLO or VOC label files.")
]
FormatOption = Annotated[
    FormatChoice | None, typer.Option("--format", help="Which format to read, where a folder holds two.")
]
SplitOption = Annotated[str | None, typer.Option(help="Which split of a YOLO or VOC data set, such as val.")]
MaxSideOption = Annotated[
    int | None, typer.Option(metavar="N", help="Store larger images with a long side of N pixels.")
]
ValueRangeOption = Annotated[
    tuple[float, float] | None,
    typer.Option(
        metavar="LOW HIGH", help="The values of 16-bit images that become 0 and 255, such as 0 4095."
    ),
]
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
    typer.Option(help="Whether to turn an image upright when its stated size fits both ways."),
]


def convert(
    annotations: AnnotationsOption,
    output: Annotated[
        str,
        typer.Option(
            metavar="PREFIX", help="Writes PREFIX-00000-of-0000N.tfrecord and PREFIX.manifest.json."
        ),
    ],
    images: Annotated[
        Path | None, typer.Option(help="The folder of the images. YOLO and VOC have a usual place for it.")
    ] = None,
    format_: FormatOption = None,
    split: SplitOption = None,
    captions: CaptionsOption = None,
    masks: MasksOption = None,
    contiguous: ContiguousOption = False,
    labels_from: LabelsFromOption = None,
    exif: ExifOption = None,
    max_side: MaxSideOption = None,
    value_range: ValueRangeOption = None,
    shards: Annotated[
        int | None, typer.Option(help="How many files. By default, one per 1,000 images.")
    ] = None,
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Leave out the images and annotations that have errors.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the data set at PREFIX.")] = False,
) -> None:
    """Convert a COCO, YOLO or Pascal VOC data set to TFRecords."""
    from tfinput.ingest.convert import convert as run

    # Schedulers stop a job with SIGTERM, which would otherwise leave the unfinished shards on disk.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        summary = run(
            annotations,
            images,
            output,
            format=format_.value if format_ else None,
            split=split,
            captions=captions,
            masks=masks,
            contiguous=contiguous,
            labels_from=labels_from,
            exif=exif.value if exif else None,
            max_side=max_side,
            value_range=value_range,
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

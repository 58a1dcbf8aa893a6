"""COCO annotations and images to TFRecord shards and their manifest. Needs no TensorFlow."""

import math
import os
from pathlib import Path

import msgspec

from tfinput.detection.records import schema
from tfinput.errors import ConfigError, DataError
from tfinput.ingest.dataset import Options, load_dataset
from tfinput.ingest.images.pictures import Exif
from tfinput.ingest.labels import report_disagreements
from tfinput.ingest.scan import KeptImage, scan
from tfinput.ingest.summary import Summary, summarize
from tfinput.ingest.writing.output import open_output
from tfinput.sources import manifest

PathLike = str | os.PathLike[str]

# About 170 MB of COCO.
_IMAGES_PER_SHARD = 1000


def convert(
    annotations: PathLike,
    images: PathLike,
    output_prefix: PathLike,
    *,
    captions: PathLike | None = None,
    masks: bool | None = None,
    contiguous: bool = False,
    labels_from: PathLike | None = None,
    exif: Exif | None = None,
    shards: int | None = None,
    skip_invalid: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Summary:
    """Writes `output_prefix`-0000i-of-0000N.tfrecord and `output_prefix`.manifest.json, all or nothing.

    The keywords are the flags of `tfinput convert`. Records keep the order of the file's images. Raises one
    DataError that lists every error in the data, unless `skip_invalid` leaves those parts out.
    """
    if shards is not None and shards < 1:
        raise ConfigError(f"--shards is {shards}. It must be 1 or more.")
    options = Options(
        images=Path(images),
        captions=Path(captions) if captions else None,
        masks=masks,
        contiguous=contiguous,
        labels_from=Path(labels_from) if labels_from else None,
        exif=exif,
    )
    with open_output(os.fspath(output_prefix), overwrite=overwrite) as output:
        dataset = load_dataset(Path(annotations), options)
        total = len(dataset.items)
        count = min(shards or math.ceil(total / _IMAGES_PER_SHARD), total)
        kept = scan(
            dataset,
            write=lambda index, record: output.write(record, index * count // total, count),
            skip_invalid=skip_invalid,
            progress=progress,
        )
        summary = summarize(dataset, kept)
        if not kept or not (summary.ok or skip_invalid):
            cause = "of the errors above" if kept else "there is no usable image"
            raise DataError(f"{summary}\n\nNothing was written, because {cause}.")
        files = output.publish(count, "detection", msgspec.to_builtins(_content(summary, kept)))

    # Only now, since the manifest's bytes must not depend on what else the folder holds.
    neighbours = sorted(set(files[-1].parent.glob(f"*{manifest.SUFFIX}")) - {files[-1]})
    report_disagreements(dataset.labels, neighbours, dataset.report)
    return msgspec.structs.replace(summary, findings=dataset.report.findings(), files=list(map(str, files)))


def _content(summary: Summary, kept: list[KeptImage]) -> schema.Content:
    sizes = [facts.size for facts in kept if facts.size]
    images = schema.ImageFacts(
        heights=[height for height, _ in sizes],
        widths=[width for _, width in sizes],
        objects=[len(facts.labels) for facts in kept],
        crowds=[sum(facts.crowds) for facts in kept],
        labels=[
            sorted({label for label, crowd in zip(facts.labels, facts.crowds, strict=True) if not crowd})
            for facts in kept
        ],
    )
    return schema.Content(
        num_objects=summary.num_objects,
        num_classes=summary.num_classes,
        categories=summary.categories,
        max_height=max(images.heights),
        max_width=max(images.widths),
        max_objects=summary.max_objects,
        objects_without_mask=summary.objects_without_mask,
        report={
            "images_left_out": summary.images_left_out,
            "objects_left_out": summary.objects_left_out,
            "findings": summary.findings,
        },
        images=images,
    )

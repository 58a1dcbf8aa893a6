"""Checks labelled images, and writes them as ImageNet-style records with their manifest."""

import functools
import itertools
import math
import statistics
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from tfinput.errors import ConfigError, DataError, escaped
from tfinput.ingest.images import depth
from tfinput.ingest.images.pictures import Picture, PictureOptions, read_picture
from tfinput.ingest.model.options import Options
from tfinput.ingest.parallel import ordered_map
from tfinput.ingest.report import Finding, Invalid, Report
from tfinput.ingest.writing.output import open_output
from tfinput.ingest.writing.tfrecord import bytes_feature, example, frame, int_feature
from tfinput.progress import progress_bar
from tfinput.sources.tfrecord import schema

_IMAGES_PER_SHARD = 1000
_IMAGES_PER_JOB = 16
# Starting a worker takes about as long as this many images.
IMAGES_PER_WORKER = 200


class LabelledImage(NamedTuple):
    name: str
    image: Path | bytes
    labels: list[int]


class LabelledImages(NamedTuple):
    """`total` images from `origin`, in the order in which to write them. The rest is as in `schema.ClassContent`."""

    origin: str
    images: Iterable[LabelledImage]
    total: int
    classes: Mapping[int, str] | None
    numbered: bool
    multi_label: bool


class Written(NamedTuple):
    """`files` are the shards, and then the manifest."""

    origin: str
    images: int
    left_out: int
    classes: int
    findings: list[Finding]
    files: list[str]

    def __str__(self) -> str:
        lines = [
            f"{escaped(self.origin)}: {self.images:,} images of {self.classes:,} classes",
            f"Left out: {self.left_out:,} images",
        ]
        for finding in self.findings:
            lines += ["", *finding.lines(skipped=bool(self.files))]
        return "\n".join(lines)


def write_class_records(
    data: LabelledImages,
    prefix: str,
    options: Options,
    *,
    shards: int | None = None,
    skip_invalid: bool = False,
    overwrite: bool = False,
) -> Written:
    """Writes all or nothing. Raises one DataError that lists every bad image, unless `skip_invalid` leaves them out."""
    if shards is not None and shards < 1:
        raise ConfigError(f"--shards is {shards}. It must be 1 or more.")
    count = min(shards or math.ceil(data.total / _IMAGES_PER_SHARD), data.total)
    report, kept, levels, images = Report(), schema.ClassImages([], [], []), [], iter(data.images)
    jobs = iter(lambda: list(itertools.islice(images, _IMAGES_PER_JOB)), [])
    read = functools.partial(
        _read_all, PictureOptions(options.exif, options.max_side, options.value_range, None)
    )
    with (
        open_output(prefix, overwrite=overwrite) as output,
        progress_bar("Converting", data.total, shown=options.progress) as advance,
        closing(ordered_map(read, jobs, data.total // IMAGES_PER_WORKER)) as results,
    ):
        for index, (image, picture) in enumerate(itertools.chain.from_iterable(results)):
            advance(1)
            place = image.name or f"image {index}"
            if isinstance(picture, Invalid):
                report.add(picture.kind, f"{place} {picture.cause}")
                continue
            for kind, cause in picture.remarks:
                report.add(kind, f"{place} {cause}")
            levels += [(place, picture.levels)] if picture.levels else []
            kept.names.append(image.name)
            kept.labels.append(image.labels)
            kept.digests.append(picture.digest[: schema.DIGEST_DIGITS])
            if skip_invalid or not report.has_errors:
                output.write(frame(_encode(image, picture, data.classes)), index * count // data.total, count)
        depth.check_levels(levels, report)
        used = max((label for labels in kept.labels for label in labels), default=-1) + 1
        classes, number = max(len(data.classes or ()), used), len(kept.names)
        written = Written(data.origin, number, data.total - number, classes, report.findings(), [])
        if not number or report.needs_answer or (report.has_errors and not skip_invalid):
            cause = "of the errors above" if number else "there is no usable image"
            raise DataError(f"{written}\n\nNothing was written, because {cause}.")
        ranges = [each.scaled for _, each in levels if each.scaled]
        content = schema.ClassContent(
            classes=[data.classes.get(label, str(label)) for label in range(classes)]
            if data.classes
            else None,
            numbered=data.numbered,
            multi_label=data.multi_label,
            images=kept,
            exif="ignore" if options.exif == "ignore" else None,
            value_range=statistics.mode(ranges) if ranges else None,
            report={"findings": written.findings},
        )
        files = output.publish(count, "classification", msgspec.to_builtins(content))
    return written._replace(files=list(map(str, files)))


def picture_or_fault(file: Path | bytes, options: PictureOptions) -> Picture | Invalid:
    try:
        return read_picture(file, (None, None), options, encode=True)
    except Invalid as invalid:
        return invalid


def _read_all(
    options: PictureOptions, images: list[LabelledImage]
) -> list[tuple[LabelledImage, Picture | Invalid]]:
    return [
        (image._replace(image=b"", name=_as_utf8(image.name)), picture_or_fault(image.image, options))
        for image in images
    ]


def _encode(image: LabelledImage, picture: Picture, classes: Mapping[int, str] | None) -> bytes:
    features = {
        schema.ENCODED: bytes_feature([picture.data]),
        schema.FORMAT: bytes_feature([picture.format.encode()]),
        schema.FILENAME: bytes_feature([image.name.encode()]),
        schema.HEIGHT: int_feature([picture.stored_size[0]]),
        schema.WIDTH: int_feature([picture.stored_size[1]]),
        schema.SHA256: bytes_feature([picture.digest.encode()]),
        schema.IMAGE_LABEL: int_feature(image.labels),
    }
    if classes:
        features[schema.IMAGE_TEXT] = bytes_feature(classes[label].encode() for label in image.labels)
    return example(features)


def _as_utf8(name: str) -> str:
    """A file's name may hold bytes that are not text, and JSON cannot."""
    return name.encode(errors="backslashreplace").decode()

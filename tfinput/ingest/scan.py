"""The one pass over a data set's images and objects that both checking and converting make."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from tfinput.ingest import limits
from tfinput.ingest.dataset import TELLING_OBJECTS, Dataset
from tfinput.ingest.images import depth, paths
from tfinput.ingest.images.pictures import PictureOptions, read_picture, shrunk_size
from tfinput.ingest.model.annotations import Item
from tfinput.ingest.model.values import Size, show
from tfinput.ingest.objects import MaskPolicy, read_objects
from tfinput.ingest.parallel import ordered_map
from tfinput.ingest.report import Invalid, Kind, Report
from tfinput.ingest.writing import tfrecord
from tfinput.ingest.writing.record import encode_record
from tfinput.progress import progress_bar

_JOB_IMAGES = 16
_JOB_PIXELS = 16_000_000
# Starting a worker takes about as long as this many jobs.
_JOBS_PER_WORKER = 2


class KeptImage(NamedTuple):
    """What is known of an image that is kept. `labels` and `crowds` have one entry an object."""

    size: Size | None
    stored_size: Size | None
    labels: list[int]
    crowds: list[bool]
    without_mask: int
    difficult: int
    source_id: str
    digest: str
    levels: depth.Levels | None


class _Job(NamedTuple):
    items: list[Item]
    folder: Path | None
    pictures: PictureOptions
    masks: MaskPolicy
    num_keypoints: int
    encode: bool


def scan(
    dataset: Dataset,
    *,
    write: Callable[[int, bytes], None] | None = None,
    skip_invalid: bool = False,
) -> list[KeptImage]:
    """Reads every item, adds to `dataset.report`, and returns the facts of the images that are kept.

    `write` gets each kept item's index and framed record, in order. Unless `skip_invalid`, the first error
    ends the writing, and the pass goes on only to complete the report.
    """

    def writing() -> bool:
        return write is not None and (skip_invalid or not dataset.report.has_errors)

    source, options = dataset.source, dataset.options
    pictures = PictureOptions(options.exif, options.max_side, options.value_range, source.size_source)
    # Drawing would triple the time of a check without images, only to find polygons that cover no pixel.
    masks = MaskPolicy(kept=dataset.has_masks, required=bool(options.masks), drawn=source.images is not None)
    num_keypoints = len(source.keypoints.names) if source.keypoints else 0
    groups = list(_groups(dataset.items))
    jobs = (_Job(items, source.images, pictures, masks, num_keypoints, writing()) for items in groups)
    workers = len(groups) // _JOBS_PER_WORKER if source.images else 1
    outcomes: list[KeptImage | None] = []
    with (
        progress_bar(
            "Converting" if write else "Checking", len(dataset.items), shown=options.progress
        ) as advance,
        closing(ordered_map(_run, jobs, workers)) as results,
    ):
        for done, report in results:
            dataset.report.merge(report)
            for facts, record in done:
                if facts and write and writing():
                    write(len(outcomes), record)
                outcomes.append(facts)
            advance(len(done))

    kept = [(item, facts) for item, facts in zip(dataset.items, outcomes, strict=True) if facts]
    dataset.check_boxes([(item, facts.size) for item, facts in kept])
    depth.check_levels([(item.name, facts.levels) for item, facts in kept if facts.levels], dataset.report)
    images = [facts for _, facts in kept]
    _check_crowds(images, dataset)
    return images


def can_skip_errors(dataset: Dataset, kept: list[KeptImage]) -> bool:
    """Whether leaving out the parts that have errors gives a data set worth training on."""
    is_left = any(facts.labels for facts in kept) if dataset.source.listed_objects else bool(kept)
    return is_left and not dataset.report.needs_answer


def _check_crowds(images: list[KeptImage], dataset: Dataset) -> None:
    """Reports a data set, or else a class, that training would get little or nothing of."""
    objects = Counter(label for facts in images for label in facts.labels)
    crowds = Counter(label for facts in images for label in itertools.compress(facts.labels, facts.crowds))
    if 2 * crowds.total() > objects.total():
        dataset.report.add(
            Kind.MOSTLY_CROWDS, f"{crowds.total():,} of the {objects.total():,} objects are crowds"
        )
        return
    for category in dataset.labels.classes:
        if (count := crowds[category.label]) == objects[category.label] >= TELLING_OBJECTS:
            dataset.report.add(
                Kind.MOSTLY_CROWDS, f"all {count:,} objects of {show(category.name)} are crowds"
            )


def _groups(items: list[Item]) -> Iterator[list[Item]]:
    group: list[Item] = []
    pixels = 0
    for item in items:
        group.append(item)
        pixels += item.size[0] * item.size[1] if item.size else 0
        if len(group) == _JOB_IMAGES or pixels >= _JOB_PIXELS:
            yield group
            group, pixels = [], 0
    if group:
        yield group


def _run(job: _Job) -> tuple[list[tuple[KeptImage | None, bytes]], Report]:
    report = Report()
    done: list[tuple[KeptImage | None, bytes]] = []
    for item in job.items:
        try:
            done.append(_examine(item, job, report))
        except Invalid as invalid:
            report.add(invalid.kind, f"{item}, {invalid.cause}")
            done.append((None, b""))
    return done, report


def _examine(item: Item, job: _Job, report: Report) -> tuple[KeptImage, bytes]:
    folder, place, count = job.folder, str(item), len(item.annotations)
    if count > limits.OBJECTS:
        raise Invalid(Kind.TOO_MANY_OBJECTS, f"has {count:,} objects")
    size, picture = item.size, None
    if folder is not None:
        found = item.name if item.embedded else paths.find(folder, item.candidates)
        picture = read_picture(
            item.embedded() if item.embedded else folder / found, item.stated, job.pictures, encode=job.encode
        )
        size = picture.size
        for kind, cause in picture.remarks:
            report.add(kind, f"{place}, {cause}")
        if found != item.name:
            report.add(Kind.FOLDER_DROPPED, f"{place}, is read from {found}")
    if item.size is None and job.pictures.size_source:
        report.add(Kind.SIZE_DERIVED, place)
    if job.masks.kept and size and count * size[0] * size[1] > limits.MASK_PIXELS:
        raise Invalid(
            Kind.TOO_MANY_OBJECTS, f"has {count:,} masks of {size[1]}x{size[0]}; --no-masks drops them"
        )

    objects = read_objects(item, size, job.masks, report)
    facts = KeptImage(
        size,
        size and shrunk_size(size, job.pictures.max_side),
        [each.category.label for each in objects],
        [each.stated.is_crowd for each in objects],
        sum(not each.has_mask for each in objects),
        sum(each.stated.is_difficult for each in objects),
        str(item.id),
        picture.digest if picture else "",
        picture.levels if picture else None,
    )
    if picture is None or not job.encode:
        return facts, b""
    record = encode_record(item, picture, objects, with_masks=job.masks.kept, num_keypoints=job.num_keypoints)
    return facts, tfrecord.frame(record)

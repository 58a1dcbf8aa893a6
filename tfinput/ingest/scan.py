"""The one pass over a data set's images and objects that both checking and converting make."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from tfinput.ingest import limits
from tfinput.ingest.dataset import Dataset, Item, Options
from tfinput.ingest.formats.coco.box_format import check_box_format
from tfinput.ingest.formats.coco.segmentation import Size
from tfinput.ingest.images import paths
from tfinput.ingest.images.pictures import read_picture
from tfinput.ingest.objects import MaskPolicy, read_object
from tfinput.ingest.parallel import ordered_map
from tfinput.ingest.report import Invalid, Kind, Report
from tfinput.ingest.writing import tfrecord
from tfinput.ingest.writing.record import encode_record

_JOB_IMAGES = 16
_JOB_PIXELS = 16_000_000
# Starting a worker takes about as long as this many jobs.
_JOBS_PER_WORKER = 2


class KeptImage(NamedTuple):
    """What is known of an image that is kept. `labels` and `crowds` have one entry an object."""

    size: Size | None
    labels: list[int]
    crowds: list[bool]
    without_mask: int


class _Job(NamedTuple):
    items: list[Item]
    options: Options
    has_masks: bool
    encode: bool


def scan(
    dataset: Dataset,
    *,
    write: Callable[[int, bytes], None] | None = None,
    skip_invalid: bool = False,
    progress: bool = False,
) -> list[KeptImage]:
    """Reads every item, adds to `dataset.report`, and returns the facts of the images that are kept.

    `write` gets each kept item's index and framed record, in order. Unless `skip_invalid`, the first error
    ends the writing, and the pass goes on only to complete the report.
    """

    def writing() -> bool:
        return write is not None and (skip_invalid or not dataset.report.has_errors)

    groups = list(_groups(dataset.items))
    jobs = (_Job(items, dataset.options, dataset.has_masks, writing()) for items in groups)
    workers = len(groups) // _JOBS_PER_WORKER if dataset.options.images else 1
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    outcomes: list[KeptImage | None] = []
    with (
        Progress(
            *columns, console=console, transient=True, disable=not (progress and console.is_terminal)
        ) as bar,
        closing(ordered_map(_run, jobs, workers)) as results,
    ):
        task = bar.add_task("Converting" if write else "Checking", total=len(dataset.items))
        for done, report in results:
            dataset.report.merge(report)
            for facts, record in done:
                if facts and write and writing():
                    write(len(outcomes), record)
                outcomes.append(facts)
            bar.advance(task, len(done))

    kept = [(item, facts) for item, facts in zip(dataset.items, outcomes, strict=True) if facts]
    check_box_format([(item.annotations, facts.size) for item, facts in kept], dataset.report)
    return [facts for _, facts in kept]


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
    folder, place, count = job.options.images, str(item), len(item.annotations)
    if count > limits.OBJECTS:
        raise Invalid(Kind.TOO_MANY_OBJECTS, f"has {count:,} objects")
    size, picture = item.size, None
    if folder is not None:
        found = paths.find(folder, item.candidates)
        picture = read_picture(folder / found, item.stated, job.options.exif, encode=job.encode)
        size = picture.size
        for kind, cause in picture.remarks:
            report.add(kind, f"{place}, {cause}")
        if found != item.name:
            report.add(Kind.FOLDER_DROPPED, f"{place}, is read from {found}")
    if item.size is None:
        report.add(Kind.SIZE_DERIVED, place)
    if job.has_masks and size and count * size[0] * size[1] > limits.MASK_PIXELS:
        raise Invalid(
            Kind.TOO_MANY_OBJECTS, f"has {count:,} masks of {size[1]}x{size[0]}; --no-masks drops them"
        )

    # Drawing would triple the time of a check without images, only to find polygons that cover no pixel.
    policy = MaskPolicy(kept=job.has_masks, required=bool(job.options.masks), drawn=picture is not None)
    objects = [
        instance
        for annotation, category in zip(item.annotations, item.categories, strict=True)
        if (instance := read_object(annotation, category, place, size, policy, report))
    ]
    facts = KeptImage(
        size,
        [each.category.label for each in objects],
        [each.is_crowd for each in objects],
        sum(not each.has_mask for each in objects),
    )
    if picture is None or not job.encode:
        return facts, b""
    return facts, tfrecord.frame(encode_record(item, picture, objects, with_masks=job.has_masks))

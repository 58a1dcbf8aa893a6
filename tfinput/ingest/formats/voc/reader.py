"""Reads one split of a Pascal VOC data set."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from tfinput.ingest.formats import folders, pairing, text_files
from tfinput.ingest.formats.voc.classes import read_classes
from tfinput.ingest.formats.voc.document import VocDocument, VocObject, read_document
from tfinput.ingest.formats.voc.locations import Images, Split, find_split
from tfinput.ingest.images.pictures import stated_size
from tfinput.ingest.model.annotations import Annotation, AnnotationSet, Item
from tfinput.ingest.model.boxes import are_fractions
from tfinput.ingest.model.flags import Flags, settle_turns
from tfinput.ingest.model.options import Options
from tfinput.ingest.model.values import show
from tfinput.ingest.parallel import ordered_map
from tfinput.ingest.progress import progress_bar
from tfinput.ingest.report import Invalid, Kind, Report

_JOB_FILES = 500
# Starting a worker takes about as long as this many jobs.
_JOBS_PER_WORKER = 4


def read_voc(path: Path, options: Options, report: Report) -> AnnotationSet:
    """Reads a folder of XML files, the folder above it, or a single file."""
    split = find_split(path, options.split, report)
    images = Images(split, options.images, report)
    items, objects = _read_items(split, images, options, report)
    _check_for_fractions(objects, report)
    is_alone = not split.others and options.split in (None, folders.ALL)
    if is_alone and path.is_dir():
        for name in images.spare():
            report.add(Kind.IMAGE_WITHOUT_XML, name)

    class_list = text_files.find_class_list(folders.up_to_root(split.folder))
    names = {each.category for each in objects}
    if not class_list and not options.labels_from:
        # The other splits' classes get labels too, so that every split has the same.
        files = [(other, "") for other in split.others]
        for other in _read_documents(files, "Reading other splits", options.progress):
            if isinstance(other, VocDocument):
                names.update(each.category for each in other.objects)
        if is_alone and names:
            report.add(Kind.CLASSES_FROM_FILES, show(sorted(names)))
    return AnnotationSet(
        format="voc",
        items=items,
        images=images.folder,
        categories=read_classes(class_list, names, objects, report),
        listed_images=len(split.files) + split.missing,
        listed_objects=len(objects),
        size_source="the XML",
        has_masks=settle_turns(objects),
    )


def _read_items(
    split: Split, images: Images, options: Options, report: Report
) -> tuple[list[Item], list[VocObject]]:
    """Returns the usable images, and the objects of every readable file, so that labels do not hang on images."""
    ids = pairing.image_ids(split.files, [pairing.stem(name) for name in split.files])
    files = [(f"{split.folder}/{name}", name) for name in split.files]
    documents = _read_documents(files, "Reading labels", options.progress)
    items, objects, flags = [], [], Flags(options)
    for id_, name, document in zip(ids, split.files, documents, strict=True):
        try:
            if isinstance(document, Invalid):
                raise document
            objects += document.objects
            image, size = images.take(name, document.filename), stated_size(document.height, document.width)
        except Invalid as invalid:
            report.add(invalid.kind, f"{name} {invalid.cause}")
            continue
        for each, fields in zip(document.objects, document.other_fields, strict=True):
            each.meaning = flags.read(fields, each, each.meaning)
        kept: list[Annotation] = [each for each in document.objects if not each.meaning.is_left_out]
        items.append(Item(id_, image, size, candidates=[image], annotations=kept))
    flags.report(report)
    return items, objects


def _read_documents(
    files: list[tuple[str, str]], title: str, progress: bool
) -> Iterator[VocDocument | Invalid]:
    """Reads the files, each given as (path, name), in order and on all cores."""
    jobs = [files[start : start + _JOB_FILES] for start in range(0, len(files), _JOB_FILES)]
    with (
        progress_bar(title, len(files), shown=progress) as advance,
        closing(ordered_map(_read_job, jobs, len(jobs) // _JOBS_PER_WORKER)) as results,
    ):
        for documents in results:
            yield from documents
            advance(len(documents))


def _read_job(files: list[tuple[str, str]]) -> list[VocDocument | Invalid]:
    documents: list[VocDocument | Invalid] = []
    for path, name in files:
        try:
            documents.append(read_document(path, name))
        except Invalid as invalid:
            documents.append(invalid)
    return documents


def _check_for_fractions(objects: list[VocObject], report: Report) -> None:
    boxes = [each for each in objects if not each.meaning.box_format and any(each.sides)]
    sides = [side for each in boxes for side in each.sides if not isinstance(side, str)]
    if any(sides) and are_fractions(sides):
        report.add(Kind.LOOKS_LIKE_FRACTIONS, f"{boxes[0]} has {boxes[0].quote_box()}", len(boxes))

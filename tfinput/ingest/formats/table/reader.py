"""Reads one split of a table of boxes."""

import posixpath
from collections.abc import Iterator
from pathlib import Path

from tfinput.ingest.formats import folders, pairing
from tfinput.ingest.formats.named_classes import read_classes
from tfinput.ingest.formats.table.header import settle_format
from tfinput.ingest.formats.table.locations import Table, find_table
from tfinput.ingest.formats.table.rows import TableObject, TableRow, read_rows
from tfinput.ingest.images import paths
from tfinput.ingest.images.pictures import stated_size
from tfinput.ingest.model.annotations import AnnotationSet, Item
from tfinput.ingest.model.boxes import are_fractions, as_corners
from tfinput.ingest.model.flags import Flags, Meaning, settle_turns
from tfinput.ingest.model.options import BoxFormat, Options
from tfinput.ingest.model.values import groups, loose, show
from tfinput.ingest.report import Invalid, Kind, Report

# Some tools keep a box as it was dragged. From this share on, the far corner is more likely a size.
_TELLING_BACKWARDS = 0.2


def read_table(path: Path, options: Options, report: Report) -> AnnotationSet:
    """Reads a CSV or TSV file, or the folder that holds it."""
    table = find_table(path, options.split)
    format_, flags = settle_format(str(table.path), table.columns, options.box_format), Flags(options)
    every_row = list(read_rows(table.path, table.columns, report))
    rows = list(_of_split(every_row, table, report))
    objects = [row.annotation for row in rows if row.annotation]
    for row in rows:
        if row.annotation:
            row.annotation.meaning = flags.read(row.other_fields, row.annotation, Meaning(box_format=format_))
    flags.report(report)
    _check_format(objects, format_, options.box_format is not None, report)
    has_sizes = bool(table.columns.size) and not (table.columns.size_may_be_the_box and _are_box_sizes(rows))

    folder, other_tables = table.image_folder(options.images), table.other_splits()
    present = list(filter(folders.is_image, folders.files_under(folder))) if folder else []
    by_image, unusable = _by_image(rows, folder, present, report)
    ids = pairing.image_ids(list(by_image), list(map(_stem, by_image)))
    elsewhere = _in_other_splits(every_row, table, folder, options.images)
    items = []
    for id_, (name, own) in zip(ids, by_image.items(), strict=True):
        try:
            if other := elsewhere.get(own[0].image):
                cause = f"also has line {other.line} in the split {show(other.split)}: give all its rows one split"
                raise Invalid(Kind.BAD_IMAGE_ENTRY, cause)
            items.append(_item(id_, name, own, has_sizes))
        except Invalid as invalid:
            report.add(invalid.kind, f"{name} {invalid.cause}")
    is_alone = not (other_tables or table.split)
    for name in present if is_alone else ():
        if name not in by_image:
            report.add(Kind.UNLABELLED_IMAGE, name)

    def other_names() -> Iterator[str]:
        others = (read_rows(each, Table.at(each).columns, Report()) for each in other_tables)
        for some in (every_row, *others):
            yield from (row.annotation.category for row in some if row.annotation)

    return AnnotationSet(
        format="csv",
        items=items,
        images=folder,
        categories=read_classes(
            table.path.parent, objects, None if is_alone else other_names(), options, report
        ),
        listed_images=len(by_image) + unusable,
        listed_objects=len(objects),
        size_source="the table" if has_sizes else None,
        has_masks=settle_turns(objects),
    )


def _of_split(rows: list[TableRow], table: Table, report: Report) -> Iterator[TableRow]:
    for row in rows:
        if table.has(row.split):
            yield row
        elif not row.split:
            report.add(Kind.BAD_ANNOTATION, f"line {row.line} of {table.path.name} has no split")


def _in_other_splits(
    rows: list[TableRow], table: Table, folder: Path | None, given: Path | None
) -> dict[str, TableRow]:
    """Returns a row for each image of another split that shares `folder`.

    An image whose rows were dealt out at random would leak, and have only some of its objects on each side.
    """
    others = [row for row in rows if row.split and not table.has(row.split)]
    splits = {row.split for row in others} if folder else set()
    sharing = {split for split in splits if table._replace(split=split).image_folder(given) == folder}
    return {row.image: row for row in others if row.split in sharing}


def _by_image(
    rows: list[TableRow], folder: Path | None, present: list[str], report: Report
) -> tuple[dict[str, list[TableRow]], int]:
    """Returns the rows of each file, in the order of the names, and how many names are unusable."""
    spelled, named = groups(rows, lambda row: row.image), {}
    for written, own in spelled.items():
        try:
            if not written:
                raise Invalid(Kind.BAD_IMAGE_ENTRY, "names no image")
            named[written] = paths.relative_name(written, folder)
        except Invalid as invalid:
            report.add(invalid.kind, f"line {own[0].line} {invalid.cause}")
    candidates, is_present = paths.Candidates(named.values()), set(present).__contains__
    # Copying changes a name's letter case or Unicode form, and an image id has no extension.
    alike = groups(present, lambda name: loose(posixpath.splitext(name)[0])) | groups(present, loose)
    by_image: dict[str, list[TableRow]] = {}
    usable = 0
    for written, name in named.items():
        found = list(filter(is_present, candidates.of(name)))[:1] or alike.get(loose(name), [name])
        if len(found) > 1:
            report.add(Kind.AMBIGUOUS_IMAGE, f"{show(written)} fits {', '.join(found)}")
        else:
            by_image.setdefault(found[0], []).extend(spelled[written])
            usable += 1
    return dict(sorted(by_image.items())), len(spelled) - usable


def _stem(name: str) -> str:
    return pairing.stem(name) if folders.is_image(name) else posixpath.basename(name)


def _item(id_: int | str, name: str, rows: list[TableRow], has_sizes: bool) -> Item:
    sizes = {stated_size(*row.size) for row in rows if has_sizes} - {(None, None)}
    if len(sizes) > 1:
        raise Invalid(Kind.BAD_IMAGE_ENTRY, f"has several sizes, from line {rows[0].line} on")
    kept = [row.annotation for row in rows if row.annotation and not row.annotation.meaning.is_left_out]
    return Item(id_, name, sizes.pop() if sizes else (None, None), candidates=[name], annotations=[*kept])


def _are_box_sizes(rows: list[TableRow]) -> bool:
    """Whether width and height only repeat what each box's other columns say."""
    for row in rows:
        if row.annotation and row.annotation.numbers and row.annotation.meaning.box_format:
            left, top, right, bottom = as_corners(
                row.annotation.numbers, row.annotation.meaning.box_format, None
            )
            for stated, own in zip(row.size, (bottom - top, right - left), strict=True):
                if isinstance(stated, str) or abs(stated - own) > 1:
                    return False
    return any(row.annotation for row in rows)


def _check_format(objects: list[TableObject], format_: BoxFormat, is_given: bool, report: Report) -> None:
    """Reports numbers that, throughout, are not what `format_` says. The flag `is_given` vouches for backward boxes."""
    boxes = [(each, each.numbers) for each in objects if each.meaning.box_format == format_ and each.numbers]
    sides = [side for _, numbers in boxes for side in numbers]
    backwards = [
        each for each, (x, y, right, bottom) in boxes if format_ == "xyxy" and (right < x or bottom < y)
    ]
    if any(sides) and are_fractions(sides) and not format_.startswith("rel_"):
        report.add(Kind.LOOKS_LIKE_FRACTIONS, f"{boxes[0][0]} has {boxes[0][0].quote_box()}", len(boxes))
    elif not is_given and len(backwards) > _TELLING_BACKWARDS * len(boxes):
        report.add(Kind.LOOKS_LIKE_SIZES, f"{backwards[0]} has {backwards[0].quote_box()}", len(backwards))

"""Reads a COCO captions file."""

from pathlib import Path

from tfinput.errors import DataError
from tfinput.ingest.formats.coco.document import Caption, Document, Unreadable
from tfinput.ingest.model.annotations import Item
from tfinput.ingest.model.values import id_key, show
from tfinput.ingest.report import Kind, Report


def attach_captions(path: Path, items: list[Item], report: Report) -> None:
    by_key = {str(item.id): item for item in items}
    has_captions = False
    for entry, _ in Document(path).entries("annotations", Caption):
        if isinstance(entry, Unreadable):
            report.add(Kind.UNUSED_CAPTION, f"{path.name}: {entry.cause}")
            continue
        has_captions |= entry.caption is not None
        item = by_key.get(id_key(entry.image_id))
        if item and isinstance(entry.caption, str):
            item.captions.append(entry.caption)
        else:
            case = f"{path.name}: caption {show(entry.id)} (image {show(entry.image_id)})"
            report.add(Kind.UNUSED_CAPTION, case)
    if not has_captions:
        raise DataError(
            f'{path} has no annotation with a "caption". Pass a COCO captions file as --captions.'
        )

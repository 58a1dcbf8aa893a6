"""What is refused before the stream starts, and what is only counted."""

from collections.abc import Iterator

import numpy as np

from tfinput.detection.objects.options import ObjectOptions
from tfinput.detection.records.facts import DetectionRecords
from tfinput.detection.records.faults import Fault
from tfinput.errors import escaped
from tfinput.image.files.decoding import ASK_FOR_RANGE

# Fewer crowds than this would not teach a model their class either.
_STRAY_CROWDS = 5


def mended_faults(source: DetectionRecords) -> Iterator[str]:
    """Yields a message for each fault that loading puts right."""
    return (_counted(source, fault) for fault in source.findings.faults if fault.is_mended)


def refusals(source: DetectionRecords, options: ObjectOptions, has_value_range: bool) -> Iterator[str]:
    """Yields a message for each reason why these records would give wrong labels under these options."""
    if options.use_instance_mask:
        yield from _missing_masks(source)
    findings = source.findings
    if findings.loses_detail and not has_value_range:
        yield f"Most 16-bit images of {source.paths[0]} and its like would keep few of 256 levels. {ASK_FOR_RANGE}"
    names_of_0 = {name for names in findings.names.values() for name in names.get(0, ())}
    matters = {
        Fault.LABEL_ZERO: options.label_offset is None
        and {name.strip("_").lower() for name in names_of_0} != {"background"},
        Fault.MASK_SHAPE: options.use_instance_mask,
        Fault.IMAGE_SHAPE: not options.ignore_stated_size,
    }
    for fault in findings.faults:
        if matters.get(fault):
            named = fault is Fault.LABEL_ZERO and names_of_0
            yield _counted(
                source, fault, f", though they are named {_quoted(sorted(names_of_0))}" if named else ""
            )
    shared = [
        (file, label, each)
        for file, names in findings.names.items()
        for label, each in names.items()
        if len(each) > 1
    ]
    if shared and options.use_category and not options.ignore_class_text:
        file, label, names = min(shared)
        yield (
            f"In {source.paths[file]}, label {label} is {_quoted(names)}. If those are one class, set "
            "ignore_class_text: true. If not, write the records again with a label for each."
        )


def untrained_classes(
    source: DetectionRecords, trained: np.ndarray, crowded: np.ndarray, names: dict[int, str]
) -> Iterator[str]:
    """Yields a message if some labels of `crowded`, which has one for each crowd, are not among the `trained` ones."""
    labels, counts = np.unique(crowded, return_counts=True)
    often = labels[counts >= _STRAY_CROWDS] if trained.size else labels
    lost = [names.get(label, str(label)) for label in np.setdiff1d(often, trained).tolist()]
    if lost:
        yield (
            f"In {source.paths[0]} and the files with it, every object of {_quoted(lost)} is a crowd or marked "
            f"difficult, so training would get no example of {len(lost):,} of its classes. Set "
            "skip_crowd_during_training: false to train on such objects, or true to leave them out."
        )


def _missing_masks(source: DetectionRecords) -> Iterator[str]:
    if source.tfds:
        yield f"use_instance_mask is set, but the layout of {source.paths[0]} has no masks."
    for path, content in source.contents.items():
        if content.objects_without_mask:
            yield (
                f"use_instance_mask is set, but {path} says that {content.objects_without_mask} of its "
                f"{content.num_objects} objects have no mask. Turn it off, or convert with --masks "
                "--skip-invalid to leave those objects out. For annotations in files, that is "
                "convert: {masks: true, skip_invalid: true}."
            )


def _counted(source: DetectionRecords, fault: Fault, detail: str = "") -> str:
    count, first = source.findings.faults[fault]
    return f"{fault.title}{detail}: {count:,}, first in {escaped(source.place(first))}. {fault.outcome}"


def _quoted(names: list[str]) -> str:
    return " and ".join(f"'{escaped(name)}'" for name in names[:3])

"""What can be refused, or warned of, before the stream starts."""

import itertools
import warnings
from collections.abc import Iterable, Iterator

from tfinput.detection.objects.options import ObjectOptions
from tfinput.detection.records.facts import DetectionRecords
from tfinput.detection.records.faults import Fault
from tfinput.errors import DataError, escaped


def check_labels_agree(sources: Iterable[DetectionRecords]) -> None:
    """Training, evaluation and joined data sets must all mean the same by a label."""
    label_maps = {origin: names for source in sources for origin, names in source.label_maps().items()}
    for (first, firsts), (second, seconds) in itertools.combinations(label_maps.items(), 2):
        if clash := _clash(firsts, seconds):
            raise DataError(
                f"{clash[0]} in {first}, but {clash[1]} in {second}. "
                "Convert one of them with --labels-from the other's manifest."
            )


def _clash(firsts: dict[int, str], seconds: dict[int, str]) -> tuple[str, str] | None:
    """Describes a label with two names, or a name with two labels, as each of the two maps has it."""
    labels = {name.casefold(): label for label, name in firsts.items()}
    for label, name in seconds.items():
        if label in firsts and firsts[label].casefold() != name.casefold():
            return f"Label {label} is '{escaped(firsts[label])}'", f"'{escaped(name)}'"
        if label not in firsts and name.casefold() in labels:
            return f"'{escaped(name)}' is label {labels[name.casefold()]}", f"label {label}"
    return None


def check_masks_exist(source: DetectionRecords) -> None:
    if source.tfds_names is not None:
        raise DataError(f"use_instance_mask is set, but the layout of {source.paths[0]} has no masks.")
    for path, content in source.contents.items():
        if content.objects_without_mask:
            raise DataError(
                f"use_instance_mask is set, but {path} says that {content.objects_without_mask} of its "
                f"{content.num_objects} objects have no mask. Turn it off, or convert with --masks "
                "--skip-invalid to leave those objects out."
            )


def warn_of_faults(source: DetectionRecords, options: ObjectOptions) -> None:
    for text in describe_faults(source, options, thorough=source.quick_to_count):
        warnings.warn(text, stacklevel=1)


def describe_faults(source: DetectionRecords, options: ObjectOptions, *, thorough: bool) -> Iterator[str]:
    """Yields a text for each fault that matters under these options. Unless `thorough`, a sample is judged."""
    if options.label_offset and (source.listed or source.tfds_names is not None):
        yield f"label_offset does not apply to {source.paths[0]}, whose labels are known to count from 1."
    findings = source.findings(thorough=thorough)
    scope = "" if thorough else f" in a sample of {findings.examined:,} records"
    for fault, (count, first) in findings.faults.items():
        title = fault.title
        if fault is Fault.MASK_SIZE and not options.use_instance_mask:
            continue
        if fault is Fault.LABEL_ZERO:
            names = findings.names.get(0, [])
            if options.label_offset or {name.strip("_").lower() for name in names} == {"background"}:
                continue
            title += f", though they are named {_quoted(names)}" if names else ""
        yield f"{title}: {count:,}{scope}, first in {escaped(source.place(first))}. {fault.outcome}"

    shared = {
        label: names for label, names in findings.names.items() if len(set(map(str.casefold, names))) > 1
    }
    if shared and options.use_category:
        label = min(shared)
        yield (
            f"Labels with several names in {source.paths[0]} and the files with it: {len(shared):,}{scope}, such as "
            f"{label}, which is {_quoted(shared[label])}. Each is trained as one class. If they are different "
            "classes, write the records again with one label map."
        )


def _quoted(names: list[str]) -> str:
    return " and ".join(f"'{escaped(name)}'" for name in names[:3])

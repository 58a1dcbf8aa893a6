"""What can be refused before a record is read."""

import itertools
from collections.abc import Iterable

from tfinput.detection.records.facts import DetectionRecords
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

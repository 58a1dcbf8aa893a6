"""What a pass over a data set found, for people and for programs."""

from collections import Counter

import msgspec

from tfinput.detection.records.schema import Category
from tfinput.errors import escaped
from tfinput.ingest.dataset import Dataset
from tfinput.ingest.report import Finding
from tfinput.ingest.scan import KeptImage

_DEFAULT_MAX_NUM_INSTANCES = 100
_SHOWN_CLASSES = 15


class Summary(msgspec.Struct, kw_only=True):
    """The counts are of what is kept. `num_classes` counts the background, and `ok` means no errors."""

    ok: bool
    annotations: str
    images_checked: bool
    num_images: int
    num_objects: int
    num_crowds: int
    images_without_objects: int
    objects_without_mask: int
    images_left_out: int
    objects_left_out: int
    max_objects: int
    images_over_default_max_num_instances: int
    num_classes: int
    categories: list[Category]
    findings: list[Finding]
    # The paths of the shards and then of the manifest, once they are written.
    files: list[str] = []

    def __str__(self) -> str:
        lines = [
            f"{escaped(self.annotations)}: {self.num_images:,} images ({self.images_without_objects:,} empty), "
            f"{self.num_objects:,} objects ({self.num_crowds:,} crowds, "
            f"{self.num_objects - self.objects_without_mask:,} with masks)",
            f"Left out: {self.images_left_out:,} images, {self.objects_left_out:,} objects",
            self._most_objects(),
            f"num_classes: {self.num_classes}, with the background as label 0",
            *self._classes(),
        ]
        for finding in self.findings:
            lines += ["", *finding.lines(skipped=bool(self.files))]
        return "\n".join(lines)

    def _most_objects(self) -> str:
        line = f"Most objects in an image: {self.max_objects:,}"
        if over := self.images_over_default_max_num_instances:
            line += (
                f". Set max_num_instances: {self.max_objects} to hold them all; the default, "
                f"{_DEFAULT_MAX_NUM_INSTANCES}, cuts objects from {over:,} of the images."
            )
        return line

    def _classes(self) -> list[str]:
        lines = [
            f"  label {each.label}: {escaped(each.name)} (id {escaped(each.id)}, {each.objects:,} objects)"
            for each in self.categories[:_SHOWN_CLASSES]
        ]
        if len(self.categories) > _SHOWN_CLASSES:
            lines.append(f"  and {len(self.categories) - _SHOWN_CLASSES:,} more")
        return lines


def summarize(dataset: Dataset, kept: list[KeptImage]) -> Summary:
    counts = [len(facts.labels) for facts in kept]
    by_label = Counter(label for facts in kept for label in facts.labels)
    classes = dataset.labels.classes
    return Summary(
        ok=not dataset.report.has_errors,
        annotations=str(dataset.path),
        images_checked=dataset.options.images is not None,
        num_images=len(kept),
        num_objects=sum(counts),
        num_crowds=sum(sum(facts.crowds) for facts in kept),
        images_without_objects=counts.count(0),
        objects_without_mask=sum(facts.without_mask for facts in kept),
        images_left_out=dataset.listed_images - len(kept),
        objects_left_out=dataset.listed_objects - sum(counts),
        max_objects=max(counts, default=0),
        images_over_default_max_num_instances=sum(count > _DEFAULT_MAX_NUM_INSTANCES for count in counts),
        num_classes=1 + max((each.label for each in classes), default=0),
        categories=[msgspec.structs.replace(each, objects=by_label[each.label]) for each in classes],
        findings=dataset.report.findings(),
    )

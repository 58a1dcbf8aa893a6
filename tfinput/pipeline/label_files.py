"""The files of a task that say what its labels are."""

from tfinput.pipeline.task import BoundTask, Splits
from tfinput.sources.source import Source
from tfinput.sources.tables.classes import LabelFiles


def label_files(splits: Splits[Source, BoundTask]) -> LabelFiles:
    return LabelFiles(
        splits.paths_at_hand("train"), splits.paths_at_hand("eval"), splits.lacks_training("eval")
    )

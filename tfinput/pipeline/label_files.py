"""The files of a task that say what its labels are."""

from tfinput.pipeline.task import BoundTask, Splits
from tfinput.sources.source import Source
from tfinput.sources.tables.classes import LabelFiles


def label_files(splits: Splits[Source, BoundTask]) -> LabelFiles:
    training, patterns = splits.paths_at_hand("train"), splits.patterns
    is_absent = not training and patterns.train not in (None, patterns.eval)
    return LabelFiles(training, splits.paths_at_hand("eval"), is_absent)

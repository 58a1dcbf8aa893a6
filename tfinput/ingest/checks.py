"""The converter's checks, without converting. Needs no TensorFlow."""

import dataclasses
from pathlib import Path

from tfinput.errors import DataError
from tfinput.ingest.dataset import load_dataset
from tfinput.ingest.formats import inputs, readers
from tfinput.ingest.label_maps import convert as label_maps
from tfinput.ingest.model.options import Options
from tfinput.ingest.scan import scan
from tfinput.ingest.summary import Summary, summarize


def check(annotations: Path, options: Options) -> Summary | label_maps.Summary:
    """Returns what converting would keep and report. Raises DataError if the whole data set is unusable."""
    if layout := label_maps.layout_to_convert(annotations, options):
        return label_maps.LabelledFolder.of(layout, options).check()
    dataset = load_dataset(annotations, options)
    return summarize(dataset, scan(dataset))


def splits_to_check(annotations: Path, options: Options) -> list[str]:
    """Returns the splits of a data set that has several, unless `options` chooses one."""
    if options.split:
        return []
    try:
        if layout := label_maps.layout_to_convert(annotations, options):
            names = layout.splits
        else:
            format_ = readers.format_of(annotations, options)
            names = inputs.split_names(annotations, dataclasses.replace(options, format=format_))
    except DataError:
        return []  # Checking reports it.
    return names if len(names) > 1 else []

"""The converter's checks, without converting. Needs no TensorFlow."""

from pathlib import Path

from tfinput.ingest.dataset import load_dataset
from tfinput.ingest.model.options import Options
from tfinput.ingest.scan import scan
from tfinput.ingest.summary import Summary, summarize


def check(annotations: Path, options: Options) -> Summary:
    """Returns what converting would keep and report. Raises DataError if the whole data set is unusable."""
    dataset = load_dataset(annotations, options)
    return summarize(dataset, scan(dataset))

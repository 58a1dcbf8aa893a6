"""What is known of some images before any is read."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class ImageSet:
    """The n images of one folder, table or shard.

    Attributes:
        origin: The data set that it is part of, whose numbering its labels follow.
        names: Each image's file name, or "" if it has none.
        pairs: int64 [m, 2], (image, label), in the order of the images. An image may have no pair.
        classes: The name of each label. None if the data gives numbers alone.
        numbered: Whether the data states the numbers. Otherwise they are places among the sorted names.
        multi_label: Whether an image may have any number of labels.
        folder: Where the `names` start, if the images are files.
        copies: The file of each image, if that is not where its name says.
        groups: Each image's value in the column of `holdout_by`.
    """

    origin: str
    names: Sequence[str]
    pairs: np.ndarray
    classes: Mapping[int, str] | None = None
    numbered: bool = True
    multi_label: bool = False
    folder: str | None = None
    copies: Sequence[str] | None = None
    groups: Sequence[str] | None = None

    def __len__(self) -> int:
        return len(self.names)


def pairs_of(labels: Sequence[Sequence[int]]) -> np.ndarray:
    """Takes a list of labels for each image."""
    images = np.repeat(np.arange(len(labels)), list(map(len, labels)))
    return np.c_[images, np.fromiter(itertools.chain.from_iterable(labels), np.int64, len(images))]

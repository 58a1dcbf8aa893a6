"""Images that are a file each, as a source."""

import functools
import itertools
import os
from collections.abc import Sequence

import tensorflow as tf

from tfinput.classification.data.sets import ImageSet, grouped_keys
from tfinput.sources.holdout import Side
from tfinput.sources.raw import RawFiles
from tfinput.sources.source import Reader, Source
from tfinput.tensors import Tensors


class ImageFiles(Source):
    """Its `paths` are the folders and tables that list the images, so that a million of those cost little."""

    def __init__(self, paths: Sequence[str], sets: Sequence[ImageSet]) -> None:
        super().__init__(paths, list(map(len, sets)))
        self.sets = sets
        starts = [os.path.join(str(each.folder), "") for each in sets]
        self.photos = RawFiles(
            [
                name if name.startswith("/") or "://" in name else start + name
                for start, each in zip(starts, sets, strict=True)
                for name in each.names
            ]
        )

    @functools.cached_property
    def names(self) -> Sequence[str]:
        """Each image's path below the deepest folder that holds all the sets."""
        if len(self.sets) == 1:
            return self.sets[0].names
        folders = [str(each.folder).split("/") for each in self.sets]
        same = itertools.takewhile(lambda parts: len(set(parts)) == 1, zip(*folders, strict=False))
        shared = "".join(f"{parts[0]}/" for parts in same)
        return [path.removeprefix(shared) for path in self.photos.paths]

    @property
    def content_files(self) -> Sequence[str]:
        return self.photos.paths

    def reader(self) -> Reader:
        return self.photos.reader()

    def encoded(self, record: Tensors) -> tf.Tensor:
        return record["contents"]

    def holdout_keys(self, side: Side) -> Sequence[bytes]:
        return grouped_keys(self.sets) or self.photos.holdout_keys(side)

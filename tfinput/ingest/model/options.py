"""How to read a data set: the flags of `tfinput convert` and `tfinput check`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from tfinput.errors import ConfigError

Format = Literal["coco", "yolo", "voc"]
Exif = Literal["apply", "ignore"]


@dataclass(frozen=True, kw_only=True)
class Options:
    images: Path | None = None
    format: Format | None = None
    split: str | None = None
    captions: Path | None = None
    masks: bool | None = None
    contiguous: bool = False
    labels_from: Path | None = None
    exif: Exif | None = None
    max_side: int | None = None
    value_range: tuple[float, float] | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        if self.contiguous and self.labels_from:
            raise ConfigError("--contiguous and --labels-from each decide the labels. Pass only one.")
        if self.format not in (None, *get_args(Format)):
            raise ConfigError(f"--format is {self.format!r}. It must be coco, yolo or voc.")
        if self.exif not in (None, *get_args(Exif)):
            raise ConfigError(f"--exif is {self.exif!r}. It must be apply or ignore.")
        if self.max_side is not None and self.max_side < 1:
            raise ConfigError(f"--max-side is {self.max_side}. It must be 1 or more.")
        if self.value_range and not -math.inf < self.value_range[0] < self.value_range[1] < math.inf:
            low, high = self.value_range
            raise ConfigError(f"--value-range is {low:g} {high:g}. Give the lower value first, as in 0 4095.")
        if self.images is not None and not self.images.is_dir():
            raise ConfigError(f"{self.images} is not a folder. Point --images at the folder of the images.")

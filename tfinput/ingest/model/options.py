"""How to read a data set: the flags of `tfinput convert` and `tfinput check`."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from tfinput.errors import ConfigError

Format = Literal["coco", "yolo", "voc"]
Exif = Literal["apply", "ignore"]


def _flag(help: str, metavar: str | None = None) -> dict[str, str | None]:
    return {"help": help, "metavar": metavar}


@dataclass(frozen=True, kw_only=True)
class Options:
    """A field with a `_flag` is a flag of both commands, and a keyword of `convert`."""

    images: Path | None = None
    progress: bool = False
    format: Format | None = field(
        default=None, metadata=_flag("Which format to read, where a folder holds two.")
    )
    split: str | None = field(
        default=None, metadata=_flag("Which split of a YOLO or VOC data set, such as val.")
    )
    captions: Path | None = field(default=None, metadata=_flag("A COCO captions file for the same images."))
    masks: bool | None = field(
        default=None,
        metadata=_flag(
            "Require a mask of every object, or store none. By default, those that exist are stored."
        ),
    )
    contiguous: bool = field(default=False, metadata=_flag("Number the classes 1, 2, 3, ..."))
    labels_from: Path | None = field(
        default=None, metadata=_flag("Another split's manifest, whose labels the classes get by name.")
    )
    exif: Exif | None = field(
        default=None, metadata=_flag("Whether to turn an image upright when its stated size fits both ways.")
    )
    max_side: int | None = field(
        default=None, metadata=_flag("Store larger images with a long side of N pixels.", "N")
    )
    value_range: tuple[float, float] | None = field(
        default=None,
        metadata=_flag("The values of 16-bit images that become 0 and 255, such as 0 4095.", "LOW HIGH"),
    )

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

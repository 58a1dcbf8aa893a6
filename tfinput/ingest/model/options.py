"""How to read a data set: the flags of `tfinput convert` and `tfinput check`."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from tfinput.errors import ConfigError

Format = Literal["coco", "yolo", "voc", "labelme", "csv"]
Exif = Literal["apply", "ignore"]
BoxFormat = Literal["xywh", "xyxy", "center_xywh", "rel_xywh", "rel_xyxy", "rel_center_xywh"]
Angles = Literal["degrees", "radians", "ccw_degrees", "ccw_radians", "ignore"]
Unlabelled = Literal["background", "skip"]
CHOICES = {
    "format": Format,
    "exif": Exif,
    "box_format": BoxFormat,
    "angles": Angles,
    "unlabelled": Unlabelled,
}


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
    split: str | None = field(default=None, metadata=_flag("Which split of a data set, such as val."))
    label_images: str | None = field(
        default=None,
        metadata=_flag(
            "For semantic segmentation, the folder or the pattern of the label images.", "PATTERN"
        ),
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
        default=None, metadata=_flag("With ignore, an image whose stated size fits both ways is not turned.")
    )
    box_format: BoxFormat | None = field(
        default=None,
        metadata=_flag("What a box's four numbers are, if not the format's own. rel_ is fractions."),
    )
    angles: Angles | None = field(
        default=None, metadata=_flag("How an object's angle turns its box. It is clockwise unless ccw_.")
    )
    extra_numbers: int | None = field(
        default=None, metadata=_flag("How many numbers at the end of a YOLO line are no coordinates.", "N")
    )
    unlabelled: Unlabelled | None = field(
        default=None, metadata=_flag("What becomes of YOLO's images that have no label file.")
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
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *get_args(choices)):
                *others, last = get_args(choices)
                raise ConfigError(
                    f"--{name.replace('_', '-')} is {value!r}. It must be {', '.join(others)} or {last}."
                )
        if self.extra_numbers is not None and self.extra_numbers < 0:
            raise ConfigError(f"--extra-numbers is {self.extra_numbers}. It must be 0 or more.")
        if self.max_side is not None and self.max_side < 1:
            raise ConfigError(f"--max-side is {self.max_side}. It must be 1 or more.")
        if self.value_range and not -math.inf < self.value_range[0] < self.value_range[1] < math.inf:
            low, high = self.value_range
            raise ConfigError(f"--value-range is {low:g} {high:g}. Give the lower value first, as in 0 4095.")
        if self.images is not None and not self.images.is_dir():
            raise ConfigError(f"{self.images} is not a folder. Point --images at the folder of the images.")

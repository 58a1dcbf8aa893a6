"""The keys of `task: detection` for anchors and their targets. docs/detection.md explains each."""

from numbers import Real
from typing import Annotated, Literal

import pydantic

from tfinput.image.options import Positive
from tfinput.settings import Count, Fraction, Settings

Level = Annotated[int, pydantic.Field(ge=0, le=10)]


def aspect_factors(ratio: float) -> tuple[float, float]:
    """Returns the (x, y) factors that make a square `ratio` times as wide as high, and keep its area."""
    return ratio**0.5, ratio**-0.5


class AnchorOptions(Settings):
    min_level: Level = 2
    max_level: Level = 6
    num_scales: Count = 1
    aspect_ratios: Annotated[tuple[tuple[Positive, Positive], ...], pydantic.Field(min_length=1)] = (
        (1.0, 1.0),
        (1.4, 0.7),
        (0.7, 1.4),
    )
    anchor_scale: Positive = 8.0
    anchor_targets: Literal["dense", "sparse", "single_stage", "none"] = "dense"
    rpn_positive_overlap: Annotated[Fraction, pydantic.Field(gt=0)] = 0.7
    rpn_negative_overlap: Fraction = 0.3
    rpn_batch_size_per_im: Count = 256
    rpn_fg_fraction: Fraction = 0.5

    @pydantic.field_validator("anchor_targets", mode="before")
    @classmethod
    def _read_null_as_none(cls, targets: object) -> object:
        return "none" if targets is None else targets

    @pydantic.field_validator("aspect_ratios", mode="before")
    @classmethod
    def _refuse_plain_ratios(cls, ratios: object) -> object:
        if isinstance(ratios, list | tuple) and ratios and all(isinstance(each, Real) for each in ratios):
            pairs = [[round(factor, 4) for factor in aspect_factors(each)] for each in ratios if each > 0]
            raise ValueError(
                f"each is a pair of (x, y) factors. For these widths over heights, write {pairs}"
            )
        return ratios

    @pydantic.model_validator(mode="after")
    def _check_ranges(self) -> "AnchorOptions":
        for low, high in (("min_level", "max_level"), ("rpn_negative_overlap", "rpn_positive_overlap")):
            if getattr(self, low) > getattr(self, high):
                raise ValueError(f"{low} ({getattr(self, low)}) is above {high} ({getattr(self, high)}).")
        return self

"""The keys of `task: detection`. docs/config.md explains each."""

from typing import Annotated, Literal

import pydantic

from tfinput.detection.records.config import RecordOptions
from tfinput.pipeline.config import StreamConfig
from tfinput.settings import Count, Fraction

Positive = Annotated[float, pydantic.Field(gt=0)]
Level = Annotated[int, pydantic.Field(ge=0, le=10)]
Side = Annotated[Count, pydantic.Field(le=16384)]


class Recipe(RecordOptions):
    """How a record becomes tensors."""

    image_size: tuple[Side, Side] = (832, 1344)
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    stddev: tuple[Positive, Positive, Positive] = (0.229, 0.224, 0.225)
    visualize_images_summary: bool = False

    skip_crowd_during_training: bool = True
    # An object's number shares 30 bits with its IoU when anchors are matched.
    max_num_instances: Annotated[Count, pydantic.Field(le=8192)] = 100
    gt_mask_size: Annotated[Count, pydantic.Field(ge=2)] = 112
    include_groundtruth_in_features: bool = True
    eval_targets: bool = False

    min_level: Level = 2
    max_level: Level = 6
    num_scales: Count = 1
    aspect_ratios: Annotated[tuple[tuple[Positive, Positive], ...], pydantic.Field(min_length=1)] = (
        (1.0, 1.0),
        (1.4, 0.7),
        (0.7, 1.4),
    )
    anchor_scale: Positive = 8.0
    anchor_targets: Literal["dense", "sparse", "single_stage"] = "dense"
    rpn_positive_overlap: Annotated[Fraction, pydantic.Field(gt=0)] = 0.7
    rpn_negative_overlap: Fraction = 0.3
    rpn_batch_size_per_im: Count = 256
    rpn_fg_fraction: Fraction = 0.5

    augment_input_data: bool = True
    horizontal_flip_probability: Fraction = 0.5
    vertical_flip_probability: Fraction = 0.0
    noise_probability: Fraction = 0.5
    noise_stddev: Annotated[float, pydantic.Field(ge=0)] = 0.2
    scale_range: tuple[Positive, Positive] = (1.0, 1.0)
    brightness: Fraction = 0.0
    contrast: Fraction = 0.0
    saturation: Fraction = 0.0

    group_by_orientation: bool = False
    repeat_factor_threshold: Fraction = 0.0
    skip_empty_images: bool = False

    @pydantic.model_validator(mode="after")
    def _check_ranges(self) -> "Recipe":
        for low, high in (("min_level", "max_level"), ("rpn_negative_overlap", "rpn_positive_overlap")):
            if getattr(self, low) > getattr(self, high):
                raise ValueError(f"{low} ({getattr(self, low)}) is above {high} ({getattr(self, high)}).")
        if self.scale_range[0] > self.scale_range[1]:
            raise ValueError(f"scale_range is [low, high], not {list(self.scale_range)}.")
        if self.group_by_orientation and self.padded_size[0] >= self.padded_size[1]:
            raise ValueError(
                "group_by_orientation turns a landscape image_size, and this one is not wider than high."
            )
        return self

    @property
    def padded_size(self) -> tuple[int, int]:
        """The (height, width) of `images`: image_size, rounded up to whole cells of the coarsest level."""
        stride = 2**self.max_level
        height, width = (-(-side // stride) * stride for side in self.image_size)
        return height, width

    @property
    def jitters_scale(self) -> bool:
        return self.augment_input_data and self.scale_range != (1.0, 1.0)

    @property
    def jitters_colour(self) -> bool:
        return self.augment_input_data and any((self.brightness, self.contrast, self.saturation))

    @property
    def adds_noise(self) -> bool:
        return self.augment_input_data and self.noise_probability * self.noise_stddev > 0

    def unaugmented(self) -> "Recipe":
        return self.model_copy(update={"augment_input_data": False})

    def turned(self) -> "Recipe":
        return self.model_copy(update={"image_size": self.image_size[::-1]})


class DetectionConfig(Recipe, StreamConfig):
    @property
    def recipe(self) -> Recipe:
        """The recipe alone, which is equal for configs that differ only in their stream."""
        return Recipe.model_construct(**{key: getattr(self, key) for key in Recipe.model_fields})

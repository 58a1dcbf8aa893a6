"""The keys of `task: detection` that say how to read objects, and which to keep. docs/detection.md explains each."""

from typing import Annotated

import pydantic

from tfinput.image.options import Frame, Natural, NotNegative, Side
from tfinput.settings import Count, Fraction, Settings

# An object's number shares 30 bits with its IoU when anchors are matched.
MOST_INSTANCES = 8192
USUAL_INSTANCES = 100


class ObjectOptions(Settings):
    regenerate_source_id: bool = False
    num_classes: Annotated[Count, pydantic.Field(ge=2)] | None = None
    label_offset: Annotated[Natural, pydantic.Field(lt=2**24)] | None = None
    ignore_class_text: bool = False
    ignore_stated_size: bool = False
    use_category: bool = True
    skip_crowd_during_training: bool | None = None
    max_num_instances: Annotated[Count, pydantic.Field(le=MOST_INSTANCES)] | None = None
    min_box_size: NotNegative = 0.0
    min_visibility: Fraction = 0.0

    use_instance_mask: bool = False
    gt_mask_size: Annotated[Count, pydantic.Field(ge=2)] = 112
    mask_stride: Side | None = None
    use_keypoints: bool = False
    keypoint_flip_pairs: tuple[tuple[Natural | str, Natural | str], ...] | None = None

    repeat_factor_threshold: Fraction = 0.0
    skip_empty_images: bool = False

    @property
    def skips_crowds(self) -> bool:
        return self.skip_crowd_during_training is not False

    def mask_grid(self, frame: Frame) -> tuple[int, int]:
        """Returns the (height, width) of `gt_instance_masks`."""
        assert self.mask_stride
        height, width = (-(-side // self.mask_stride) for side in frame.padded_size)
        return height, width

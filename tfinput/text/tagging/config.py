"""The keys of `task: tagging`. docs/tagging.md explains each."""

import pydantic

from tfinput.text.config import LabelMap, Layout, PaddingOptions, TokenConfig


class TaggingConfig(PaddingOptions, TokenConfig):
    COLUMNS = ("words", "tags")

    layout: Layout = "keras_hub"
    label_map: LabelMap | None = None

    @pydantic.model_validator(mode="after")
    def _padding_fits(self) -> "TaggingConfig":
        self.check_padding(self.batch_size)
        return self

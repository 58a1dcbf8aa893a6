"""The keys of `task: tagging`. docs/tagging.md explains each."""

import pydantic

from tfinput.classes import ClassOptions
from tfinput.sources.tables.labels.options import LabelMap
from tfinput.text.config import Layout, PaddingOptions, TokenConfig


class TaggingConfig(PaddingOptions, ClassOptions, TokenConfig):
    COLUMNS = ("words", "tags")

    layout: Layout = "keras_hub"
    label_map: LabelMap | None = None

    @pydantic.model_validator(mode="after")
    def _padding_fits(self) -> "TaggingConfig":
        self.check_padding(self.batch_size)
        return self

"""The keys of `task: language_model`. docs/language-models.md explains each."""

from typing import Annotated, Literal

import pydantic

from tfinput.settings import AnyCase
from tfinput.text.config import Layout, TokenConfig, oversized

Packing = Literal["best_fit", "concatenate", "none"]


class LanguageModelConfig(TokenConfig):
    COLUMNS = ("text", "prompt", "completion")

    layout: Layout = "keras_hub"
    objective: Annotated[Literal["causal", "masked"], AnyCase] = "causal"
    packing: Annotated[Packing, AnyCase] = "best_fit"
    mask_rate: Annotated[float, pydantic.Field(gt=0, le=1)] = 0.15

    @pydantic.model_validator(mode="after")
    def _keys_fit(self) -> "LanguageModelConfig":
        if problem := oversized("max_len", self.max_len, self.batch_size):
            raise ValueError(problem)
        if self.objective != "masked" and self.mask_rate != type(self).model_fields["mask_rate"].default:
            raise ValueError("mask_rate is for objective: masked. Set that, or remove it.")
        names = set(self.columns.values())
        if "text" in names and len(names) > 1:
            raise ValueError("columns names text, and also a prompt or a completion. Keep one kind.")
        return self

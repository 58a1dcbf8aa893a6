"""The keys of `task: language_model`. docs/language-models.md explains each."""

from typing import Annotated, Literal

import pydantic

from tfinput.settings import AnyCase, Mode
from tfinput.text.config import Layout, TokenConfig, oversized

Packing = Literal["best_fit", "concatenate", "none"]


class LanguageModelConfig(TokenConfig):
    COLUMNS = ("text", "prompt", "completion")

    layout: Layout = "keras_hub"
    objective: Annotated[Literal["causal", "masked"], AnyCase] = "causal"
    packing: Annotated[Packing | None, AnyCase] = None
    too_long: Annotated[Literal["skip", "cut"] | None, AnyCase] = None
    mask_rate: Annotated[float, pydantic.Field(gt=0, le=1)] = 0.15

    def packing_of(self, mode: Mode, *, prompts: bool) -> Packing:
        if mode == "predict":
            return "none"  # Predictions must be matched to the file's rows, so those keep their order.
        if prompts and self.packing == "concatenate":
            return "best_fit"  # It fills rows too, and parts no completion from its prompt.
        # KerasHub's models take no document ids, so the documents of a row see one another.
        may_share = self.layout != "keras_hub" or (mode == "train" and not prompts)
        return self.packing or ("best_fit" if may_share else "none")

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

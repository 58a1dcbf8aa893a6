"""The keys of `task: language_model`. docs/language-models.md explains each."""

from typing import Annotated, Literal

import pydantic

from tfinput.settings import AnyCase, Count, FilePath, Mode
from tfinput.sources.tables.options import Document
from tfinput.text.chat.messages import EXTRAS, FORMS
from tfinput.text.config import Layout, TokenConfig, oversized

Packing = Literal["best_fit", "concatenate", "none"]

# The columns that say which of a row's input_ids carry loss.
LOSS_MASKS = ("labels", "completion_mask", "assistant_masks")
_KINDS = [("text",), ("input_ids", "attention_mask", *LOSS_MASKS), *(form + EXTRAS for form in FORMS)]


class LanguageModelConfig(TokenConfig):
    COLUMNS = tuple(dict.fromkeys(name for names in _KINDS for name in names))

    layout: Layout = "keras_hub"
    objective: Annotated[Literal["causal", "masked"], AnyCase] = "causal"
    packing: Annotated[Packing | None, AnyCase] = None
    too_long: Annotated[Literal["skip", "cut"] | None, AnyCase] = None
    mask_rate: Annotated[float, pydantic.Field(gt=0, le=1)] = 0.15
    max_predictions: Count | None = None
    chat_template: FilePath | None = None
    document: Annotated[Document | None, AnyCase] = None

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
        for key, objective in (
            ("mask_rate", "masked"),
            ("max_predictions", "masked"),
            ("chat_template", "causal"),
        ):
            if self.objective != objective and getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"{key} is for objective: {objective}. Set that, or remove it.")
        if (self.max_predictions or 0) > self.max_len:
            raise ValueError("max_predictions is more than max_len. Lower it.")
        names = set(filter(None, self.columns.values()))
        if not any(map(names.issubset, _KINDS)):
            raise ValueError(
                f"columns names {', '.join(sorted(names))}, which no row has together. Keep one kind."
            )
        return self

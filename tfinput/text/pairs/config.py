"""The keys of `task: pairs`."""

from typing import Annotated, Literal

import pydantic

from tfinput.settings import AnyCase, Count
from tfinput.text.config import LabelMap, Layout, PaddingOptions, TokenConfig


class PairOptions(PaddingOptions):
    """The keys that `MatchReader` shares with the task. docs/text.md explains each."""

    COLUMNS = ("label", "text_a", "text_b", "text_b_neg", "qid")

    lang: Annotated[Literal["en", "english", "cn", "chinese"], AnyCase] = "en"
    learning_strategy: Annotated[Literal["pointwise", "pairwise"], AnyCase] = "pointwise"
    label_type: Literal["int", "float"] | None = None
    label_map: LabelMap | None = None
    decimal_comma: bool = False


class PairsConfig(PairOptions, TokenConfig):
    layout: Layout = "palm"
    length_buckets: Count | Annotated[list[Count], pydantic.Field(min_length=1)] | None = None
    token_budget: Count | None = None
    batch_multiple: Count = 8

    @pydantic.model_validator(mode="after")
    def _buckets_fit(self) -> "PairsConfig":
        if self.pad_to == "max_len" and self.length_buckets is not None:
            raise ValueError("length_buckets and pad_to: max_len both set the padded length. Keep one.")
        for length in self.length_buckets if isinstance(self.length_buckets, list) else ():
            if length > self.max_len:
                raise ValueError(f"length_buckets has {length}, which is more than max_len, {self.max_len}.")
            if length % self.pad_multiple and length != self.max_len:
                raise ValueError(f"length_buckets has {length}, which pad_multiple does not divide.")
        if self.token_budget and len(self.batch_size or ()) > 1:
            raise ValueError("token_budget sets the batch size, so batch_size cannot ramp. Keep one.")
        self.check_padding(None if self.token_budget else self.batch_size)
        return self

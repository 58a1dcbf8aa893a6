"""The keys of `task: pairs`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import pydantic

from tfinput.errors import nearest_hint
from tfinput.pipeline.config import StreamConfig
from tfinput.settings import AnyCase, Count, FilePath
from tfinput.sources.tables.options import TableOptions

_COLUMNS = ("label", "text_a", "text_b", "text_b_neg", "qid")


class PairOptions(TableOptions):
    """The keys that `MatchReader` shares with the task. docs/text.md explains each."""

    vocab_path: FilePath
    max_len: Annotated[Count, pydantic.Field(ge=3)]
    tokenizer: Annotated[Literal["wordpiece"], AnyCase] = "wordpiece"
    lang: Annotated[Literal["en", "english", "cn", "chinese"], AnyCase] = "en"
    do_lower_case: bool = False
    keep_special_tokens: bool = True
    learning_strategy: Annotated[Literal["pointwise", "pairwise"], AnyCase] = "pointwise"
    label_type: Literal["int", "float"] | None = None
    label_map: Annotated[dict[str, int], pydantic.Field(min_length=1)] | None = None
    pad_to: Literal["longest", "max_len"] = "longest"
    pad_multiple: Count = 1

    @pydantic.field_validator("label_map", mode="before")
    @classmethod
    def _as_label_map(cls, names: Any) -> Any:
        if not isinstance(names, list | tuple | Mapping):
            return names
        if any(isinstance(name, bool) for name in names):
            raise ValueError("YAML reads yes, no, true and false as booleans. Put them in quotes")
        ids = names.values() if isinstance(names, Mapping) else range(len(names))
        label_map = dict(zip(map(str, names), ids, strict=True))
        if len(label_map) < len(names):
            raise ValueError("a name is there twice")
        return label_map

    @pydantic.field_validator("columns")
    @classmethod
    def _are_ours(cls, columns: dict[str | int, str]) -> dict[str | int, str]:
        for name in columns.values():
            if name not in _COLUMNS:
                hint = nearest_hint(name, _COLUMNS)
                raise ValueError(f"it maps the file's names to ours, and {name!r} is not ours. {hint}")
        return columns


class PairsConfig(PairOptions, StreamConfig):
    layout: Literal["palm", "keras_hub"] = "palm"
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
        return self

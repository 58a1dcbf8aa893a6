"""The keys that the tasks with a tokenizer share. docs/tokenizers.md explains each."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

import pydantic

from tfinput.errors import nearest_hint
from tfinput.pipeline.config import StreamConfig
from tfinput.settings import Count, FilePath
from tfinput.sources.tables.options import TableOptions

Layout = Literal["palm", "keras_hub"]

# Such a batch takes at least 6 GB, and several are in flight.
MAX_TOKENS_PER_BATCH = 1 << 29


def oversized(key: str, length: int, batch_size: Mapping[int, int] | None) -> str | None:
    """Returns what is wrong if batches padded to `length`, which `key` sets, would not fit in memory."""
    rows = max((batch_size or {0: 1}).values())
    if rows * length <= MAX_TOKENS_PER_BATCH:
        return None
    return (
        f"{key} pads a batch to {rows:,} x {length:,} tokens, and the limit is {MAX_TOKENS_PER_BATCH:,} in all. "
        f"Lower {key} or batch_size."
    )


class TokenOptions(TableOptions):
    # The task's own names for the columns that it reads.
    COLUMNS: ClassVar[tuple[str, ...]]
    # Whether special tokens in a text are taken as PALM's reader takes them.
    AS_PALM: ClassVar[bool] = False

    tokenizer: FilePath = "wordpiece"
    vocab_path: FilePath | None = None
    max_len: Annotated[Count, pydantic.Field(ge=3)]
    do_lower_case: bool | None = None
    keep_special_tokens: bool | None = None
    end_token: str | None = None
    mask_token: str | None = None
    pad_token: str | None = None

    @pydantic.field_validator("tokenizer")
    @classmethod
    def _wordpiece_in_any_case(cls, tokenizer: str) -> str:
        return "wordpiece" if tokenizer.lower() == "wordpiece" else tokenizer

    @pydantic.field_validator("columns")
    @classmethod
    def _are_ours(cls, columns: dict[str | int, str | None]) -> dict[str | int, str | None]:
        for name in filter(None, columns.values()):
            if name not in cls.COLUMNS:
                hint = nearest_hint(name, cls.COLUMNS)
                raise ValueError(f"it maps the file's names to ours, and {name!r} is not ours. {hint}")
        return columns

    @pydantic.model_validator(mode="after")
    def _has_one_tokenizer(self) -> "TokenOptions":
        if self.tokenizer == "wordpiece" and not self.vocab_path:
            raise ValueError(
                "set tokenizer to a tokenizer.json or its folder, or vocab_path to a BERT vocab.txt."
            )
        if self.tokenizer != "wordpiece" and self.vocab_path:
            raise ValueError(
                f"tokenizer is {self.tokenizer!r}, but vocab_path is for tokenizer: wordpiece. Keep one."
            )
        return self


class TokenConfig(TokenOptions, StreamConfig):
    """What the config of every such task has."""


class PaddingOptions(TokenOptions):
    pad_to: Literal["longest", "max_len"] = "longest"
    pad_multiple: Count = 1

    @property
    def longest_key(self) -> str:
        """The key that limits the longest of a row's sequences."""
        return "max_len"

    @property
    def longest(self) -> int:
        return getattr(self, self.longest_key)

    @property
    def states_padding(self) -> bool:
        return bool(self.model_fields_set & {"pad_to", "pad_multiple"})

    def check_padding(self, batch_size: Mapping[int, int] | None) -> None:
        """Raises ValueError if even the shortest rows would be padded past the limit."""
        by_max_len = self.pad_to == "max_len" or self.pad_multiple > self.longest
        key = self.longest_key if by_max_len else "pad_multiple"
        if getattr(self, key) > 1 and (problem := oversized(key, getattr(self, key), batch_size)):
            raise ValueError(problem)

"""The keys of `task: seq2seq`. docs/seq2seq.md explains each."""

from typing import Annotated

import pydantic

from tfinput.settings import Count
from tfinput.text.buckets import BucketConfig


class Seq2SeqConfig(BucketConfig):
    COLUMNS = ("source", "target")

    max_target_len: Annotated[Count, pydantic.Field(ge=2)] | None = None
    source_prefix: str = ""
    decoder_start_token: str | None = None

    @property
    def target_limit(self) -> int:
        return self.max_target_len or self.max_len

    @property
    def longest_key(self) -> str:
        return "max_target_len" if self.target_limit > self.max_len else "max_len"

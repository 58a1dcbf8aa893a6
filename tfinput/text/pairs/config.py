"""The keys of `task: pairs`."""

from typing import Annotated, Literal

from tfinput.settings import AnyCase
from tfinput.sources.tables.labels.options import LabelOptions
from tfinput.text.buckets import BucketConfig
from tfinput.text.config import Layout, PaddingOptions


class PairOptions(PaddingOptions, LabelOptions):
    """The keys that `MatchReader` shares with the task. docs/text.md explains each."""

    COLUMNS = ("label", "text_a", "text_b", "text_b_neg", "qid")

    lang: Annotated[Literal["en", "english", "cn", "chinese"], AnyCase] = "en"
    learning_strategy: Annotated[Literal["pointwise", "pairwise"], AnyCase] = "pointwise"
    label_type: Literal["int", "float"] | None = None
    decimal_comma: bool = False


class PairsConfig(PairOptions, BucketConfig):
    layout: Layout = "palm"

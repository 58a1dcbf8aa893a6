"""The config of `task: documents`: which field goes through which processor."""

import collections
import re
from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

import pydantic

from tfinput.classes import ClassOptions
from tfinput.pipeline.config import StreamConfig
from tfinput.settings import AnyCase, Count, FilePath, Settings
from tfinput.sources.tables.options import TableOptions
from tfinput.text.config import oversized

Processor = Literal["bow", "tokenngrambow", "bowsequence", "multilabeltags", "label"]
SEQUENCES = ("tokenngrambow", "bowsequence", "multilabeltags")
OF_TEXT = ("bow", "tokenngrambow", "bowsequence")
MASK_SUFFIX = "_mask"

# The keys that only some processors use. `locale` is not one, so that a caller may pass it to every field.
_USED_BY = {
    "window_length": SEQUENCES,
    "lowercase": OF_TEXT,
    "weighting": ("bow",),
    "tag_separator": ("multilabeltags",),
}

Text = Annotated[str, pydantic.Field(min_length=1)]


class Sequencer(Settings):
    """How a field is cut into elements. `items` takes a list's items, or a string whole."""

    kind: Literal["items", "words", "lines", "column", "separator"]
    column: int | None = None
    separator: str | None = None

    @classmethod
    def of(cls, spelled: object) -> "Sequencer":
        """Reads the spelling of a config or a dictionary file."""
        if isinstance(spelled, str) and spelled.lower() in ("items", "words", "lines"):
            return cls.model_validate({"kind": spelled.lower()})
        if isinstance(spelled, Mapping) and len(spelled) == 1:
            if type(spelled.get("column")) is int:
                return cls(kind="column", column=spelled["column"])
            if isinstance(spelled.get("separator"), str) and spelled["separator"]:
                return cls(kind="separator", separator=spelled["separator"])
        raise ValueError("should be words, lines, items, {column: NUMBER} or {separator: TEXT}")

    def spelled(self) -> str | dict[str, int | str]:
        return self.model_dump(exclude={"kind"}, exclude_none=True) or self.kind


class Reading(NamedTuple):
    """What the training files settle about a feature: its sequencer, and whether a label is multi-hot."""

    sequencer: Sequencer
    multi: bool


class Feature(Settings):
    """One input or output of the model. docs/documents.md explains each key."""

    field: Text
    processor: Annotated[Processor, AnyCase]
    name: Text | None = None
    locale: str = "en"
    max_size: Annotated[Count, pydantic.Field(ge=2)] = 10_000
    window_length: Count = 32
    sequencer: Annotated[Sequencer, pydantic.BeforeValidator(Sequencer.of)] | None = None
    lowercase: bool = True
    weighting: Annotated[Literal["count", "binary", "tfidf"], AnyCase] = "count"
    tag_separator: Text = "|"

    @pydantic.field_validator("locale")
    @classmethod
    def _language(cls, locale: str) -> str:
        found = re.fullmatch(r"([a-z]{2})([-_.].+)?", locale.lower())
        if not found:
            raise ValueError("should begin with a two-letter language code, as en, tr and tr_TR do")
        return found[1]

    @pydantic.model_validator(mode="after")
    def _keys_apply(self) -> "Feature":
        for key, processors in _USED_BY.items():
            if self.processor not in processors and getattr(self, key) != Feature.model_fields[key].default:
                raise ValueError(f"{key} is for {', '.join(processors)}, not {self.processor}. Remove it.")
        return self

    @property
    def is_sequence(self) -> bool:
        return self.processor in SEQUENCES

    def reading(self, *, lists: bool, column: int | None) -> Reading:
        """Returns how to read a field of strings, of `lists`, or of token lines whose `column` it takes."""
        sequencer = self._sequencer(lists, column)
        return Reading(sequencer, multi=self.processor == "label" and (lists or sequencer.kind != "items"))

    def _sequencer(self, lists: bool, column: int | None) -> Sequencer:
        if self.sequencer:
            return self.sequencer
        if lists or self.processor == "label":
            return Sequencer(kind="items")
        # Reading a sentence's whole text would hand the model its tags.
        if column is not None:
            return Sequencer(kind="column", column=column)
        if self.processor == "multilabeltags":
            return Sequencer(kind="column", column=-1)
        by_processor = {"bow": "items", "tokenngrambow": "words", "bowsequence": "lines"}
        return Sequencer.model_validate({"kind": by_processor[self.processor]})


class DocumentsConfig(TableOptions, ClassOptions, StreamConfig):
    inputs: Annotated[list[Feature], pydantic.Field(min_length=1)]
    outputs: list[Feature] = pydantic.Field(default_factory=list)
    limit_sample_size: Count | None = None
    ngram_length: Count = 3
    dictionaries: FilePath | None = None

    @property
    def features(self) -> dict[str, Feature]:
        """The inputs and then the outputs, by the key that each has in a batch."""
        return dict(self._named())

    @property
    def class_outputs(self) -> dict[str, Feature]:
        """The outputs whose terms are classes."""
        return {
            name: each for name, each in self._named()[len(self.inputs) :] if each.processor not in OF_TEXT
        }

    def _named(self) -> list[tuple[str, Feature]]:
        features = [*self.inputs, *self.outputs]
        uses = collections.Counter(feature.field for feature in features)
        return [
            (each.name or (each.field if uses[each.field] == 1 else f"{each.field}_{each.processor}"), each)
            for each in features
        ]

    @pydantic.model_validator(mode="after")
    def _names_differ(self) -> "DocumentsConfig":
        named = self._named()
        masks = [name + MASK_SUFFIX for name, feature in named if feature.is_sequence]
        for key, uses in collections.Counter([*(name for name, _ in named), *masks, "valid"]).items():
            if uses > 1:
                raise ValueError(f"a batch would have two keys named {key!r}. Give one a `name` of its own.")
        for _, feature in named:
            if feature.is_sequence and (
                problem := oversized("window_length", feature.window_length, self.batch_size)
            ):
                raise ValueError(problem)
        return self

"""Reads the dialects of CoNLL: a token a line, with a blank line between sentences."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tfinput.errors import DataError
from tfinput.sources.tables.delimited import usual_width
from tfinput.sources.tables.lines import Lines, undecoded
from tfinput.sources.tables.options import Wanted
from tfinput.sources.tables.rows import BadRow, Cell, Row

# What TensorFlow's `strip` and `split` take for whitespace.
SPACE = " \t\r\n\v\f"

_KNOWN_COMMENT = re.compile(r"# ?([\w.:-]+( [\w.:-]+)* = |(begin|end) document\b)|# new(doc|par)\b")
_HASHTAG = re.compile(r"#\w+")
_SPAN_TAG = re.compile(r"O|[BIESLU]-.+")
# CoNLL-U's ids for a token that spans several words, and for a word that the sentence leaves out.
_RANGE_OR_EMPTY_NODE = re.compile(r"[0-9]+[-.][0-9]+")
_CONLLU_WIDTH, _CONLLU_PART_OF_SPEECH = 10, 3
# How many sentences decide a file's dialect.
_SAMPLE = 20


class _Line(NamedTuple):
    number: int
    text: str
    cells: list[str]


@dataclasses.dataclass(frozen=True)
class _Dialect:
    """What the token lines of a file look like.

    Attributes:
        numbered: The first column counts each sentence's words, as in CoNLL-U and CoNLL-X.
        span_tags: The last column holds tags such as O and B-PER.
    """

    width: int
    tabbed: bool
    numbered: bool
    span_tags: bool

    @classmethod
    def of(cls, sample: Sequence[Sequence[_Line]]) -> "_Dialect":
        plain = [[line for line in block if not line.cells[0].startswith("#")] for block in sample]
        lines = [line for block in plain for line in block] or [block[-1] for block in sample]
        width = usual_width(line.cells for line in lines)[0]
        ids = [[line.cells[0] for line in block if not _is_not_a_word(line)] for block in plain]
        counts_up = all(own == [str(number) for number in range(1, len(own) + 1)] for own in ids)
        tags = {line.cells[-1] for line in lines}
        return cls(
            width,
            tabbed=all("\t" in line.text.strip(SPACE) for line in lines),
            numbered=counts_up and any(ids) and width > 2,
            span_tags=len(tags) > 1 and all(map(_SPAN_TAG.fullmatch, tags)),
        )

    def is_comment(self, line: _Line) -> bool:
        """Whether a line above a sentence's tokens is a remark. "#" and "#tbt" may be tokens."""
        first = line.cells[0]
        if not first.startswith("#"):
            return False
        if self.numbered or first.startswith("# "):
            return True
        if len(line.cells) == 1:
            # A hashtag that has lost its tag must be reported, and not dropped.
            return self.width > 1 and not _HASHTAG.fullmatch(first)
        if len(line.cells) != self.width:
            return first == "#" or not _SPAN_TAG.fullmatch(line.cells[-1])
        if "\t" in line.text.strip(SPACE) or _SPAN_TAG.fullmatch(line.cells[-1]):
            return False
        return self.span_tags or (self.tabbed and first == "#")


def cells(line: str) -> list[str]:
    """Splits a line of token-per-line text: at tabs if it has any between its cells, or else at spaces."""
    line = line.strip(SPACE)
    return list(filter(None, (cell.strip(SPACE) for cell in line.split("\t" if "\t" in line else " "))))


def conll_rows(lines: Lines, wanted: Wanted) -> Iterator[Row]:
    """Yields each sentence. Its fields are `text`, and the lists `words` and `tags`."""
    blocks = _blocks(lines.after(0))
    sample = list(itertools.islice(blocks, _SAMPLE))
    if not sample:
        return
    dialect = _Dialect.of(sample)
    fields = [_field(name, wanted, dialect, lines) for name in wanted.names]
    for block in itertools.chain(sample, blocks):
        if sentence := _tokens(block, dialect):
            tokens = [line.cells for line in sentence]
            yield _fault(sentence, dialect, lines) or (
                sentence[0].number,
                [field(tokens) for field in fields],
            )


def _blocks(text: Iterable[str]) -> Iterator[list[_Line]]:
    for filled, group in itertools.groupby(enumerate(text, 1), key=lambda line: bool(line[1].strip())):
        lines = (_Line(number, line, cells(line)) for number, line in group if filled)
        if block := [line for line in lines if not _is_markup(line)]:
            yield block


def _is_markup(line: _Line) -> bool:
    return line.cells[0] == "-DOCSTART-" or _KNOWN_COMMENT.match(line.text) is not None


def _is_not_a_word(line: _Line) -> bool:
    return _RANGE_OR_EMPTY_NODE.fullmatch(line.cells[0]) is not None


def _tokens(block: list[_Line], dialect: _Dialect) -> list[_Line]:
    if dialect.numbered:
        return [line for line in block if not (dialect.is_comment(line) or _is_not_a_word(line))]
    return list(itertools.dropwhile(dialect.is_comment, block))


def _fault(sentence: list[_Line], dialect: _Dialect, lines: Lines) -> Row | None:
    for number, text, found in sentence:
        if undecoded(text) or "\0" in text:
            return number, lines.file.not_decoded()
        if len(found) != dialect.width:
            remedy = "Give each token all its columns, and leave a blank line between sentences."
            return number, BadRow(f"has {len(found)} columns, but the others have {dialect.width}. {remedy}")
    return None


def _field(name: str, wanted: Wanted, dialect: _Dialect, lines: Lines) -> Callable[[list[list[str]]], Cell]:
    """Returns the function from a sentence's cells to one of our columns."""
    word, width = int(dialect.numbered), dialect.width
    places = {"text": word, "words": word}
    if width > word + 1:
        places["tags"] = _CONLLU_PART_OF_SPEECH if dialect.numbered and width == _CONLLU_WIDTH else width - 1
    given = next((key for key, ours in wanted.renames.items() if ours == name and isinstance(key, int)), None)
    own = next((list(places)[place] for place in wanted.matches(name, list(places))), None)
    if given is None and own is None:
        if name not in wanted.required:
            return lambda tokens: None
        raise lines.refuse(
            f"this CoNLL file has the fields {', '.join(map(repr, places))}, and no {name!r}. Use one of those, "
            "or pick the columns of 'text' with sequencer: {column: N}."
        )
    if given is not None and given >= width:
        raise DataError(
            f"{lines.path}: `columns` names column {given}, and the last is {width - 1}. Correct it."
        )
    place = places[own or "text"] if given is None else given
    if own == "text" and wanted.token_lines:
        return lambda tokens: "\n".join(map("\t".join, tokens))
    if own in ("words", "tags"):
        return lambda tokens: [token[place] for token in tokens]
    return lambda tokens: " ".join(token[place] for token in tokens)

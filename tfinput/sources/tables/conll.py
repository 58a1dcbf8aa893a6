"""Reads the dialects of CoNLL: a token a line, with a blank line between sentences."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tfinput.errors import escaped
from tfinput.sources.tables.delimited import usual_width
from tfinput.sources.tables.lines import Lines
from tfinput.sources.tables.options import Wanted
from tfinput.sources.tables.rows import BadRow, Cell, Row, places_in

# What TensorFlow's `strip` and `split` take for whitespace.
SPACE = " \t\r\n\v\f"

_MARKUP = re.compile(
    r"\s*-DOCSTART-(?!\S)|# ?([\w.:-]+( [\w.:-]+)* = |(begin|end) document\b)|# new(doc|par)\b"
)
_HASHTAG = re.compile(r"#\w+")
_SPAN_TAG = re.compile(r"O|[BIESLUM]-.+")
# CoNLL-U's ids for a token that spans several words, and for a word that the sentence leaves out.
_RANGE_OR_EMPTY_NODE = re.compile(r"[0-9]+[-.][0-9]+")
_NO_WORD = re.compile(rf"{_SPAN_TAG.pattern}|_|.*[0-9].*")
_CONLL_2003_WIDTH, _CONLLU_WIDTH, _CONLLU_PART_OF_SPEECH = 4, 10, 3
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
        columns: Each column's values in the first sentences.
    """

    width: int
    tabbed: bool
    numbered: bool
    span_tags: bool
    columns: list[set[str]]

    @classmethod
    def of(cls, sample: Sequence[Sequence[_Line]]) -> "_Dialect":
        plain = [[line for line in block if not line.cells[0].startswith("#")] for block in sample]
        lines = [line for block in plain for line in block] or [block[-1] for block in sample]
        width = usual_width(line.cells for line in lines)[0]
        ids = [[line.cells[0] for line in block if not _is_not_a_word(line)] for block in plain]
        counts_up = any(
            all(own == [str(start + place) for place in range(len(own))] for own in ids) for start in (0, 1)
        )
        whole = [line.cells for line in lines if len(line.cells) == width]
        tags = {line.cells[-1] for line in lines}
        return cls(
            width,
            tabbed=all("\t" in line.text.strip(SPACE) for line in lines),
            numbered=counts_up and any(ids) and width > 2,
            span_tags=len(tags) > 1 and all(map(_SPAN_TAG.fullmatch, tags)),
            columns=list(map(set, zip(*whole, strict=True))),
        )

    @property
    def is_conllu(self) -> bool:
        return self.numbered and self.width == _CONLLU_WIDTH

    def place(self, field: str, lines: Lines, key: str) -> int:
        """Returns the usual column of the words or the tags, or stops if another looks more like them.

        `key` is the setting that picks a column, with N for its number.
        """
        is_wide = self.width - self.numbered > _CONLL_2003_WIDTH
        if field == "tags":
            usual = _CONLLU_PART_OF_SPEECH if self.is_conllu else self.width - 1
            own = self.columns[usual]
            has_rival = any(all(map(_SPAN_TAG.fullmatch, values)) for values in self.columns[:-1])
            if "O" in own or all(map(_SPAN_TAG.fullmatch, own)):
                # CoNLL-2003 has its chunks before its entities. GermEval, which is numbered, has its inner ones last.
                unclear = has_rival and self.numbered
            else:
                # CoNLL-2009 and CoNLL-2012 end in columns that are mostly blank.
                unclear = has_rival or (is_wide and not own.isdisjoint("_-*"))
            doubtful = own == {"_"} or (unclear and not self.is_conllu)
        else:
            usual = int(self.numbered)
            variety = [sum(not _NO_WORD.fullmatch(value) for value in values) for values in self.columns]
            # The name of a document is no word, however many documents there are.
            is_one_name = is_wide and not self.numbered and variety[usual] == 1 < max(variety)
            doubtful = is_one_name or max(variety) > 2 * variety[usual]
        if doubtful:
            shown = "; ".join(
                f"{place}: {escaped(' '.join(sorted(values)[-3:])[:30])}"
                for place, values in enumerate(self.columns)
            )
            raise lines.refuse(
                f"it is not plain which column of this CoNLL file holds the {field}. Set {key}. They hold {shown}."
            )
        return usual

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


def is_conll(lines: Lines) -> bool:
    """Whether the first lines can be nothing else: CoNLL-U's, or tokens with tags such as O and B-PER."""
    if not (sample := list(_blocks(lines.head))):
        return False
    dialect = _Dialect.of(sample)
    tokens = [line.cells for block in sample for line in _tokens(block, dialect)]
    tags = {each[-1] for each in tokens if len(each) > 1}
    is_tagged = "O" in tags and all(map(_SPAN_TAG.fullmatch, tags)) and dialect.width > 1
    return len(tokens) > 1 and (is_tagged or (dialect.is_conllu and dialect.tabbed))


def conll_column(lines: Lines, field: str) -> int | None:
    """Returns the column of the words or the tags for a sequencer, in which the last is -1. None if it is empty."""
    if not (sample := list(itertools.islice(_blocks(lines.after(0)), _SAMPLE))):
        return None
    dialect = _Dialect.of(sample)
    place = dialect.place(field, lines, "the feature's sequencer: {column: N}")
    return -1 if field == "tags" and place == dialect.width - 1 else place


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
            first, tokens = sentence[0].number, [line.cells for line in sentence]
            yield _fault(sentence, dialect, lines) or (first, [field(tokens) for field in fields])


def _blocks(text: Iterable[str]) -> Iterator[list[_Line]]:
    for filled, group in itertools.groupby(enumerate(text, 1), key=lambda line: bool(line[1].strip())):
        lines = (_Line(number, line, cells(line)) for number, line in group if not _MARKUP.match(line))
        if filled and (block := list(lines)):
            yield block


def _is_not_a_word(line: _Line) -> bool:
    return _RANGE_OR_EMPTY_NODE.fullmatch(line.cells[0]) is not None


def _tokens(block: list[_Line], dialect: _Dialect) -> list[_Line]:
    if dialect.numbered:
        return [line for line in block if not (dialect.is_comment(line) or _is_not_a_word(line))]
    return list(itertools.dropwhile(dialect.is_comment, block))


def _fault(sentence: list[_Line], dialect: _Dialect, lines: Lines) -> Row | None:
    for number, text, found in sentence:
        if fault := lines.file.fault(text):
            return number, fault
        if len(found) != dialect.width:
            remedy = "Give each token all its columns, and leave a blank line between sentences."
            return number, BadRow(f"has {len(found)} columns, but the others have {dialect.width}. {remedy}")
    return None


def _field(name: str, wanted: Wanted, dialect: _Dialect, lines: Lines) -> Callable[[list[list[str]]], Cell]:
    """Returns the function from a sentence's cells to one of our columns."""
    width = dialect.width
    fields = ["text", "words", "tags"][: 2 + (width > dialect.numbered + 1)]
    given = next((key for key, ours in wanted.renames.items() if ours == name and isinstance(key, int)), None)
    [found] = places_in(Wanted([name], [], wanted.renames), fields, lines.path)
    own = None if found is None else fields[found]
    if given is None and own is None:
        if name not in wanted.required:
            return lambda tokens: None
        raise lines.refuse(
            f"this CoNLL file has the fields {', '.join(map(repr, fields))}, and no {name!r}. Use one of those, "
            "or pick the columns of 'text' with sequencer: {column: N}."
        )
    if given is not None and given >= width:
        raise lines.refuse(f"`columns` names column {given}, and the last is {width - 1}. Correct it.")
    if own == "text" and wanted.token_lines:
        return lambda tokens: "\n".join(map("\t".join, tokens))
    key = f"columns: {{N: {name}}}"
    place = dialect.place("tags" if own == "tags" else "words", lines, key) if given is None else given
    if own in ("words", "tags"):
        return lambda tokens: [token[place] for token in tokens]
    return lambda tokens: " ".join(token[place] for token in tokens)

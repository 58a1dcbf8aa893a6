"""Tokenises rendered chats, and says which tokens are the assistant's."""

import bisect
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tfinput.errors import DataError
from tfinput.text.chat.answers import ESCAPE, ChatRenderer, Rendered
from tfinput.text.chat.messages import INSTRUCTIONS, Chat
from tfinput.text.tokenizers.library import LibraryTokenizer
from tfinput.text.tokenizers.tokenizer import Runs, Tokenizer, prompt_lengths


class Fitted(NamedTuple):
    """`whole_lengths` are the chats' before they lost any turns."""

    ids: Runs
    scored: Runs
    whole_lengths: np.ndarray
    turns_lost: np.ndarray


class ChatEncoder:
    """Gives the ids of chats, and for each of their tokens whether it carries loss, uint8."""

    def __init__(self, renderer: ChatRenderer, tokenizer: Tokenizer) -> None:
        assert tokenizer.file
        self.renderer, self._tokenizer, self._file = renderer, tokenizer, tokenizer.file
        marks = renderer.grammar.marks
        self._is_mark = np.isin(
            np.arange(len(tokenizer.tokens)), [tokenizer.vocabulary[each] for each in marks]
        )

    def fitted(self, chats: Sequence[Rendered], max_len: int, *, prompt: bool) -> Fitted:
        """As `encode`, but a chat over `max_len` loses turns while it has any to spare."""
        ids, scored = self.encode(chats)
        lengths, starts, lost, shorter = ids.lengths, ids.starts, np.zeros_like(ids.lengths), {}
        for row in np.flatnonzero(lengths > max_len).tolist():
            chat, within = chats[row].chat, scored.values[starts[row] :][: max_len + 1]
            fewer = self._latest(chat, max_len) if prompt else _earliest(chat, within)
            lost[row] = len(chat.messages) - len(fewer.messages)
            if lost[row]:
                # A template may write a turn otherwise once it is the last.
                shorter[row] = self.renderer.render(fewer, prompt=prompt)
        if shorter:
            rows = np.array(list(shorter))
            again = self.fitted(list(shorter.values()), max_len, prompt=prompt)
            ids, scored = ids.replaced(rows, again.ids), scored.replaced(rows, again.scored)
            lost[rows] += again.turns_lost
        return Fitted(ids, scored, lengths, lost)

    def encode(self, chats: Sequence[Rendered]) -> tuple[Runs, Runs]:
        """Each chat is tokenised whole. Not every release of the library gives offsets, so its marks are counted."""
        texts, vocabulary = [chat.text for chat in chats], self._tokenizer.vocabulary
        written = [vocabulary[mark[0]] for chat in chats for mark in chat.marks]
        # A text may also spell a mark once it is normalised, as in capitals. The slower way is safe from that too.
        is_plain = not any(ESCAPE in text for text in texts)
        for encode in [self._tokenizer.encode] * is_plain + [self._encode_guarded]:
            ids = encode(texts)
            places = np.flatnonzero(self._is_mark.take(ids.values))
            if ids.values[places].tolist() == written:
                return ids, self._scored(chats, ids, places, encode)
        raise DataError(
            f"{self._file.path} does not make one token of each special token that the chat template writes, so it "
            "cannot be told which tokens carry loss. Use the template's own tokenizer."
        )

    def _scored(
        self,
        chats: Sequence[Rendered],
        ids: Runs,
        places: np.ndarray,
        encode: Callable[[Sequence[str]], Runs],
    ) -> Runs:
        """`places` has the token of each mark. An answer starts where the header after the mark before it ends."""
        headers: dict[str, int] = {}
        spans, marks_before, mark_tokens = [], 0, places.tolist()
        for chat, first_token in zip(chats, ids.starts.tolist(), strict=True):
            starts = [mark.start() for mark in chat.marks]
            for start, end in chat.answers:
                mark = bisect.bisect_left(starts, start) - 1
                header = chat.text[starts[mark] if mark >= 0 else 0 : start]
                first = mark_tokens[marks_before + mark] if mark >= 0 else first_token
                spans.append(
                    (first, mark_tokens[marks_before + end] + 1, headers.setdefault(header, len(headers)))
                )
            marks_before += len(starts)
        edges = np.zeros(len(ids.values) + 1, np.int8)
        if spans:
            firsts, ends, which = np.array(spans).T
            known = encode(list(headers))
            own = known.slices(known.starts[which], known.lengths[which])
            # However a header is cut once an answer follows, it has at most a token for each character of its own.
            spelled = [len(self._tokenizer.tokens[each]) for each in known.values.tolist()]
            most = known.holding(np.array(spelled, np.int64)).sums()[which]
            heads = ids.slices(firsts, np.minimum(ends - firsts, most))
            edges[firsts + prompt_lengths(heads, own, self._tokenizer.tokens)] += 1
            edges[ends] -= 1
        return ids.holding(np.cumsum(edges[:-1], dtype=np.int8).view(np.uint8))

    def _encode_guarded(self, texts: Sequence[str]) -> Runs:
        """Only the template's own marks get the names by which the twin knows them."""
        renamed = (self.renderer.unescaped.sub(rf"\g<0>{self._file.secret}", text) for text in texts)
        return self._twin.encode([text.replace(ESCAPE, "") for text in renamed])

    @functools.cached_property
    def _twin(self) -> LibraryTokenizer:
        return self._file.without(self.renderer.guarded)

    def _latest(self, chat: Chat, max_len: int) -> Chat:
        """Keeps the instructions, and the messages from the first of the user's that lets the rest fit."""
        roles = [message["role"] for message in chat.messages]
        if not (questions := [number for number, role in enumerate(roles) if role == "user"]):
            return chat
        instructions = [each for each in chat.messages[: questions[0]] if each["role"] in INSTRUCTIONS]

        def since(number: int) -> Chat:
            return chat._replace(messages=instructions + chat.messages[number:])

        def fits(number: int) -> bool:
            return self.encode([self.renderer.render(since(number), prompt=True)])[0].lengths[0] <= max_len

        return since(questions[bisect.bisect_left(questions, True, hi=len(questions) - 1, key=fits)])


def _earliest(chat: Chat, scored: np.ndarray) -> Chat:
    """Keeps the answers that end within `scored`, or at least one, and drops at least a message if it can."""
    whole = int((scored[:-1] > scored[1:]).sum())
    answers = [number for number in chat.answers[: max(whole, 1)] if number + 1 < len(chat.messages)]
    return chat._replace(messages=chat.messages[: answers[-1] + 1]) if answers else chat

"""Renders a chat, and finds where the assistant's words lie in the text.

The chat is rendered again with a pin at each end of every message. If that gives the same text around the pins, they
show where each message went, however the template moves, trims or rewrites it. Pins, and the escapes that keep a
message's special tokens from matching, are lone surrogates, which no text that we read can hold.
"""

import bisect
import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tfinput.errors import escaped
from tfinput.sources.tables.rows import BadRow, NoExample
from tfinput.text.chat.grammar import any_of, learn_grammar
from tfinput.text.chat.messages import INSTRUCTIONS, Chat, Message
from tfinput.text.chat.template import ChatTemplate
from tfinput.text.tokenizers.tokenizer import Tokenizer

ESCAPE = "\udc00"
_PIN, _START, _END = "\ud800\ud801\ud802"
# The kind of a pin is one of those two, or for a message's call number n the character _FIRST_CALL + n.
_FIRST_CALL = 0xE000
_PINS = re.compile(f"{_PIN}([0-9]+)([^0-9])")
_PLAIN_KEYS = frozenset(["role", "content", "name", "weight"])
_NO_CALLS = "has a tool call, which the chat template does not write. Set chat_template to one that writes tool_calls."


class Rendered(NamedTuple):
    """A chat and its text. In both, an ESCAPE follows each character of a special token that a message holds.

    Attributes:
        marks: Each special token that the template wrote.
        answers: For each answer, where it starts in the text, and which of the marks ends it.
        special: A special token that a message holds, or "".
        left_out: What the template did not write, as "system message", or "".
    """

    chat: Chat
    text: str
    marks: list[re.Match[str]]
    answers: Sequence[tuple[int, int]] = ()
    special: str = ""
    left_out: str = ""


class _Pin(NamedTuple):
    place: int
    message: int
    kind: str


class ChatRenderer:
    """Its methods raise BadRow. `guarded` are the tokens that only the template may write."""

    def __init__(self, template: ChatTemplate, tokenizer: Tokenizer) -> None:
        assert tokenizer.file
        self._template, self._keeps_special = template, bool(tokenizer.keep_special_tokens)
        self.grammar = learn_grammar(template, tokenizer.file.added, tokenizer.reserved)
        self.guarded = self.grammar.marks.union(() if self._keeps_special else tokenizer.reserved)
        self.unescaped = any_of(self.guarded, f"(?!{ESCAPE})")
        self._marks = any_of(self.grammar.marks, f"(?!{ESCAPE})")
        self._writes_calls = "tool_calls" in template.text
        self._writes_tools = bool(re.search(r"\btools\b", template.text))

    def __call__(self, chat: Chat, *, prompt: bool) -> Rendered:
        """With `prompt`, the completion or the last answer gives way to the generation prompt."""
        messages = chat.messages[: chat.given] if prompt and chat.given else chat.messages
        while prompt and messages and messages[-1]["role"] == "assistant":
            messages = messages[:-1]
        if not messages:
            raise BadRow("has nothing but answers. Add the message that they answer.")
        if not (prompt or chat.answers):
            raise NoExample("has no answer of the assistant that carries loss.")
        if not self._writes_calls and any("tool_calls" in message for message in messages):
            raise BadRow(_NO_CALLS)
        special: list[str] = []
        try:
            chat = Chat(self._escaped(messages, special), self._escaped(chat.tools, special), chat.given)
        except RecursionError:
            raise BadRow("is nested too deeply. Remove it.") from None
        if special and self._keeps_special:
            raise BadRow(
                f"holds {escaped(special[0])}, which would forge a turn. Remove it, or set keep_special_tokens: false."
            )
        rendered = self.render(chat, prompt=prompt)
        return rendered._replace(special=special[0]) if special else rendered

    def render(self, chat: Chat, *, prompt: bool) -> Rendered:
        """Takes the chat of a `Rendered`, or some of its messages."""
        text = self._template.render(chat.messages, chat.tools, prompt=prompt)
        pinned, pins = self._pinned(chat, text, prompt)
        marks = list(self._marks.finditer(text))
        places = [mark.start() for mark in marks]
        own: list[list[_Pin]] = [[] for _ in pinned]
        for pin in pins:
            own[pin.message].append(pin)
        left_out = "tools" if chat.tools and not self._writes_tools else ""
        verbatim = []
        for number, (message, found) in enumerate(zip(chat.messages, own, strict=True)):
            verbatim.append(_is_verbatim(message, found, text))
            if not verbatim[-1] and not self._is_written(number, message, found, marks):
                left_out = "system message"
        if not prompt:
            left_out = left_out or _unwritten_part(chat.messages, own, text)
        answers = []
        for number in () if prompt else chat.answers:
            if verbatim[number] and chat.messages[number].keys() <= _PLAIN_KEYS:
                start, last = own[number][0].place, own[number][1].place
            else:
                start = self._start(chat._replace(messages=pinned[:number]), pins, text)
                # A template may name a function again where it writes the result.
                firsts = {pin.kind: pin.place for pin in reversed(own[number])}.values()
                if min(firsts, default=start) < start:
                    raise _undecided(number, "writes it before its turn")
                last = max(firsts, default=start)
            after = bisect.bisect_left(places, last)
            end = next((at for at in range(after, len(marks)) if marks[at][0] in self.grammar.ends), None)
            if end is None or any(
                start < place <= places[end] for place, other, _ in pins if other != number
            ):
                raise _undecided(number, "ends it with no token of its own")
            answers.append((start, end))
        return Rendered(chat, text, marks, answers, left_out=left_out)

    def _escaped(self, value: Any, found: list[str]) -> Any:
        """Also adds the special tokens of `value` to `found`."""
        if isinstance(value, str):
            if not (first := self.unescaped.search(value)):
                return value
            found.append(first[0])
            return self.unescaped.sub(lambda token: ESCAPE.join(token[0]) + ESCAPE, value)
        if isinstance(value, dict):
            if len(value) == 2 and "content" in value and value.get("role") in ("user", "assistant"):
                return {**value, "content": self._escaped(value["content"], found)}  # The usual case, sooner.
            return {self._escaped(key, found): self._escaped(inner, found) for key, inner in value.items()}
        return [self._escaped(item, found) for item in value] if isinstance(value, list) else value

    def _pinned(self, chat: Chat, text: str, prompt: bool) -> tuple[list[Message], list[_Pin]]:
        """Returns the messages with pins that change nothing else of the text, and where those pins are in it."""
        # A template that trims needs them inside a message's spaces, and one may look at how a message begins.
        for trims, start in (False, True), (True, True), (True, False):
            pinned = [
                _with_pins(message, number, trims, start) for number, message in enumerate(chat.messages)
            ]
            unpinned, pins = _pulled(self._template.render(pinned, chat.tools, prompt=prompt))
            if unpinned == text:
                return pinned, pins
        raise BadRow(
            "has a message that the chat template cuts or reads, so it cannot be told which tokens carry loss. "
            "Set chat_template to one that writes messages as they are."
        )

    def _is_written(
        self, number: int, message: Message, pins: list[_Pin], marks: list[re.Match[str]]
    ) -> bool:
        """Checks a message that is not in the text as it was given. Only instructions may be left out."""
        kinds = [pin.kind for pin in pins]
        if len(calls := set(kinds) - {_START, _END}) < len(message.get("tool_calls", ())):
            raise BadRow(_NO_CALLS)
        if message["role"] == "assistant" and kinds.count(_END) > 1:
            raise _undecided(number, "writes it twice")
        if kinds[:2] == [_START, _END]:
            inside = (mark[0] for mark in marks if pins[0].place <= mark.start() < pins[1].place)
            if not self.grammar.ends.isdisjoint(inside):
                raise _undecided(number, "makes the end of a turn of its text")
        if _END in kinds or calls or not message["content"].strip():
            return True
        if message["role"] not in INSTRUCTIONS:
            raise BadRow(
                f"would lose message {number + 1}, of the {message['role']}, which the chat template does not write. "
                "Set chat_template to one that does."
            )
        return False

    def _start(self, before: Chat, pins: list[_Pin], text: str) -> int:
        """Returns where a model would begin to write, given the pinned messages before an answer.

        Only the prompt's end is compared with the text, since a template may write earlier turns otherwise by then.
        """
        grammar, number = self.grammar, len(before.messages)
        prompt, its_pins = _pulled(self._template.render(before.messages, before.tools, prompt=True))
        start, tail = 0, prompt
        if its_pins:
            last = its_pins[-1]
            twins = [pin.place for pin in pins if pin[1:] == last[1:]]
            if len(twins) < (count := sum(pin[1:] == last[1:] for pin in its_pins)):
                raise _undecided(number, "opens it otherwise than its generation prompt does")
            start, tail = twins[count - 1], prompt[last.place :]
        if not text.startswith(tail, start):
            tail = tail.removesuffix(grammar.opener)
        lead = next((lead for lead in grammar.leads if text.startswith(tail + lead, start)), None)
        # Without a generation prompt, the lead is the turn's header.
        is_optional = grammar.has_prompt or not grammar.leads[-1].strip()
        if lead is None and not (is_optional and text.startswith(tail, start)):
            raise _undecided(number, "opens it otherwise than its generation prompt does")
        return start + len(tail) + len(lead or "")


def _with_pins(message: Message, number: int, trims: bool, start: bool) -> Message:
    pinned, pin, content = dict(message), f"{_PIN}{number}", message.get("content", "")
    if words := content.strip() if trims else content:
        before, _, after = content.partition(words) if trims else ("", "", "")
        pinned["content"] = f"{before}{pin + _START if start else ''}{words}{pin}{_END}{after}"
    if "tool_calls" in message:
        pinned["tool_calls"] = [
            {**call, "function": {**call["function"], "name": call["function"]["name"] + pin + chr(kind)}}
            for kind, call in enumerate(message["tool_calls"], _FIRST_CALL)
        ]
    return pinned


def _pulled(text: str) -> tuple[str, list[_Pin]]:
    """Returns the text without its pins, and their places in that."""
    parts = _PINS.split(text)
    places = itertools.accumulate(map(len, parts[::3]))
    return "".join(parts[::3]), list(map(_Pin, places, map(int, parts[1::3]), parts[2::3]))


def _is_verbatim(message: Message, pins: list[_Pin], text: str) -> bool:
    if len(pins) != 2 or pins[0].kind != _START or "tool_calls" in message:
        return False
    written = text[pins[0].place : pins[1].place]
    return written == message["content"] or written == message["content"].strip()


def _unwritten_part(messages: list[Message], pins: list[list[_Pin]], text: str) -> str:
    """Names a part of the answers that the text lacks, or returns "". Earlier thoughts are meant to go."""
    for message, own in zip(messages, pins, strict=True):
        has_both = "tool_calls" in message and message.get("content", "").strip()
        if has_both and all(pin.kind != _END for pin in own):
            return "text beside a tool call"
    if (last := messages[-1])["role"] != "assistant":
        return ""
    thought, closed, _ = last.get("content", "").partition("</think>")
    thought = str(last.get("reasoning_content", thought.rpartition("<think>")[2] if closed else ""))
    return "" if thought.strip() in text else "last answer's reasoning"


def _undecided(number: int, cause: str) -> BadRow:
    return BadRow(
        f"has a message, number {number + 1}, whose tokens cannot be told from the others: the chat template {cause}. "
        "Set chat_template to another."
    )

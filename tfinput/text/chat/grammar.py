"""Learns how a template opens and ends the assistant's turns, by rendering a few made-up chats."""

import contextlib
import itertools
import os
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tfinput.errors import ConfigError
from tfinput.sources.tables.rows import BadRow
from tfinput.text.chat.messages import Message
from tfinput.text.chat.template import ChatTemplate

# Digits stay as they are where a template changes the case of letters.
_QUESTION, _ANSWER, _FUNCTION, _CALL_ID = "7310582", "9046173", "made_up_function", "123456789"
_SYSTEM, _USER, _ASSISTANT, _LATER_USER = (
    {"role": role, "content": content}
    for role, content in [
        ("system", "Be brief"),
        ("user", _QUESTION),
        ("assistant", _ANSWER),
        ("user", "Go on"),
    ]
)
_CALL: Message = {
    "role": "assistant",
    "content": "",
    "tool_calls": [{"id": _CALL_ID, "type": "function", "function": {"name": _FUNCTION, "arguments": {}}}],
}
_RESULT = {"role": "tool", "name": _FUNCTION, "tool_call_id": _CALL_ID, "content": "1"}
_NO_PARAMETERS = {"type": "object", "properties": {}, "required": []}
_TOOLS = [{"type": "function", "function": {"name": "f", "description": "", "parameters": _NO_PARAMETERS}}]
_BRACKETED = re.compile(r"[<\[]\S+[>\]]")


class Grammar(NamedTuple):
    """
    Attributes:
        marks: The tokens that the template builds turns of. No message may write one.
        ends: Those that end a turn of the assistant.
        leads: What it may write between the generation prompt and an answer, such as an empty thought.
        opener: The end of the generation prompt that a finished turn may lack, such as `<think>`.
        has_prompt: Whether it has a generation prompt.
    """

    marks: frozenset[str]
    ends: frozenset[str]
    leads: tuple[str, ...]
    opener: str
    has_prompt: bool


def learn_grammar(template: ChatTemplate, added: Collection[str], reserved: Mapping[str, int]) -> Grammar:
    """`added` are the tokenizer's added tokens, and `reserved` its special ones."""
    try:
        asked, prompt = (template.render([_USER], prompt=each) for each in (False, True))
        last, earlier = (template.render([_USER, _ASSISTANT, *more]) for more in ([], [_LATER_USER]))
    except BadRow as problem:
        raise ConfigError(f"A plain question with its answer {problem}") from None
    if _QUESTION not in prompt or any(
        _ANSWER not in text.partition(_QUESTION)[2] for text in (last, earlier)
    ):
        raise ConfigError(
            "The chat template does not write a question and then its answer as they are, so it cannot be told "
            "which tokens carry loss. Set chat_template to one that does."
        )
    with_system = _attempt(template, [_SYSTEM, _USER])
    called, returned = (_attempt(template, [_USER, _CALL, *more], _TOOLS) for more in ([], [_RESULT]))
    written = "\n".join([prompt, last, earlier, with_system, called, returned, template.text])
    marks = frozenset(token for token in added if token in written and _is_mark(token, added, reserved))
    pattern = any_of(marks)

    def mark_after(word: str, text: str) -> str | None:
        found = pattern.search(text.partition(word)[2])
        return found[0] if found else None

    if not (end := mark_after(_ANSWER, last)):
        raise ConfigError(
            "The chat template ends the assistant's turn with no special token of this tokenizer, so a model could "
            "not learn to stop. Use the template's own tokenizer, or write {{ eos_token }} after each answer."
        )
    opening = prompt.partition(_QUESTION)[2]
    # Some close an answer and then its turn. A token that only opens the next turn ends nothing.
    openers = pattern.findall(opening)[1:]
    tails = zip(*(pattern.findall(text.partition(_ANSWER)[2]) for text in (last, earlier)), strict=False)
    closing = list(itertools.takewhile(lambda pair: pair[0] == pair[1] and pair[0] not in openers, tails))
    if len(closing) > 1 and "".join(mark for mark, _ in closing) in last:
        ends: set[str | None] = {end := closing[-1][0]}
    else:
        # An earlier answer may end as a question does.
        ends = {end, *({mark_after(_ANSWER, earlier)} & {mark_after(_QUESTION, asked)})}
    if _FUNCTION in called:
        body = called.removesuffix(last.partition(_ANSWER)[2].partition(end)[2])
        ends.add(max(filter(body.endswith, marks), key=len, default=None))
    headers = [text.partition(_QUESTION)[2].partition(_ANSWER)[0] for text in (last, earlier)]
    shared = [len(os.path.commonprefix([opening, header])) for header in headers]  # noqa: RUF071
    leads = sorted(
        (header[size:] for header, size in zip(headers, shared, strict=True)), key=len, reverse=True
    )
    return Grammar(
        marks, frozenset(filter(None, ends)), tuple(leads), opening[min(shared) :], prompt != asked
    )


def any_of(tokens: Collection[str], then: str = "") -> re.Pattern[str]:
    """Matches the longest token, as a tokenizer does."""
    choices = "|".join(map(re.escape, sorted(tokens, key=len, reverse=True))) or "(?!)"
    return re.compile(f"(?:{choices}){then}")


def _attempt(template: ChatTemplate, messages: list[Message], tools: list[Message] | None = None) -> str:
    with contextlib.suppress(BadRow):
        return template.render(messages, tools)
    return ""


def _is_mark(token: str, added: Collection[str], reserved: Mapping[str, int]) -> bool:
    """Some tokenizers do not call their roles' tokens special. Pairs such as <think> are markup within a turn."""
    twin = token.replace("</", "<") if token.startswith("</") else token.replace("<", "</")
    return token in reserved or (bool(_BRACKETED.fullmatch(token)) and (twin == token or twin not in added))

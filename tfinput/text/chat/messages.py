"""Reads a row in any of the usual forms of a chat, as the messages and tools that templates expect."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from tfinput.errors import escaped
from tfinput.sources.tables.rows import BadRow, Cell

Message = dict[str, Any]

# The columns of each form. The first makes a row one of that form, and an earlier form goes before a later one.
FORMS = (
    ("messages",),
    ("conversations",),
    ("instruction", "output", "input", "history"),
    ("prompt", "completion"),
)
EXTRAS = ("system", "tools", "functions")
INSTRUCTIONS = ("system", "developer")

_ROLES = {
    **{role: role for role in (*INSTRUCTIONS, "user", "assistant", "tool", "ipython")},
    "human": "user",
    **dict.fromkeys(("gpt", "chatgpt", "model", "bot", "function_call"), "assistant"),
    **dict.fromkeys(("observation", "function", "function_response"), "tool"),
}
_TEXT_PARTS = ("text", "input_text", "output_text")
_REASONING = ("reasoning_content", "thinking", "reasoning")
_LIST_OF_MESSAGES = re.compile(r"""\s*\[\s*\{.*?["'](role|from)["']\s*:""", re.DOTALL)


class Chat(NamedTuple):
    """The first `given` messages are a prompt, in which the assistant's words carry no loss either."""

    messages: list[Message]
    tools: list[Message] | None = None
    given: int = 0

    @property
    def answers(self) -> list[int]:
        """The numbers of the messages that carry loss."""
        return [
            number
            for number, message in enumerate(self.messages)
            if message["role"] == "assistant" and number >= self.given and message.get("weight", 1)
        ]


def holds_messages(cell: Cell) -> bool:
    return isinstance(cell, str) and bool(_LIST_OF_MESSAGES.match(cell))


def read_chat(row: Mapping[str, Any]) -> Chat:
    """A cell is text or None, and a list comes as JSON text. Raises BadRow."""
    given: list[object] = []
    if lead := "messages" if row.get("messages") else "conversations" if row.get("conversations") else "":
        rest = _listed(row[lead], lead)
    elif row.get("instruction") or (row.get("input") and not row.get("prompt")):
        rest = list(_alpaca_messages(row))
    elif row.get("prompt"):
        given, rest = _side(row, "prompt", "user"), _side(row, "completion", "assistant")
    else:
        raise BadRow("has no messages, conversations, instruction or prompt. Fill one in.")
    messages = list(map(_message, [*given, *rest]))
    if not messages:
        raise BadRow("has an empty list of messages. Remove it.")
    if row.get("system") and messages[0]["role"] != "system":
        messages.insert(0, {"role": "system", "content": row["system"]})
    tools = _tools(row, "tools", wrap=lead == "conversations") or _tools(row, "functions", wrap=True)
    return Chat(messages, tools or None, len(messages) - len(rest) if given else 0)


def chat_content(row: Mapping[str, Cell]) -> list[object]:
    """Returns what makes two chats the same, whatever form they were saved in."""
    try:
        messages = read_chat(row).messages
    except BadRow:
        return list(row.values())
    return [
        part
        for message in messages
        for part in (
            message["role"],
            message.get("content"),
            *(json.dumps(call["function"], sort_keys=True) for call in message.get("tool_calls", ())),
        )
    ]


def _alpaca_messages(row: Mapping[str, Any]) -> Iterator[Message]:
    for pair in _listed(row.get("history") or [], "history"):
        if not (isinstance(pair, list) and len(pair) == 2):
            raise BadRow(f"has {_shown(pair)} in its history. Each item should be [question, answer].")
        yield from ({"role": "user", "content": pair[0]}, {"role": "assistant", "content": pair[1]})
    yield {"role": "user", "content": "\n\n".join(filter(None, map(row.get, ("instruction", "input"))))}
    if row.get("output"):
        yield {"role": "assistant", "content": row["output"]}


def _side(row: Mapping[str, Any], column: str, role: str) -> list[object]:
    if holds_messages(cell := row.get(column)):
        return _listed(cell, column)
    return [{"role": role, "content": cell}] if cell and cell != "[]" else []


def _message(item: object) -> Message:
    if not isinstance(item, dict):
        raise BadRow(f"has the message {_shown(item)}. Each should be an object with role and content.")
    if len(item) == 2 and type(item.get("content")) is str and item.get("role") in ("user", "assistant"):
        return item
    # Letter case is free, as in the names of columns.
    message = {key.lower(): value for key, value in item.items() if value is not None}
    speaker = str(message.pop("from", message.get("role", ""))).strip().lower()
    if speaker not in _ROLES:
        raise BadRow(
            f"has a message whose role is {_shown(speaker)}, so it is unknown whether it carries loss. "
            "Give each message the role system, user, assistant or tool."
        )
    message["role"] = _ROLES[speaker]
    content, calls = message.pop("content", message.pop("value", None)), []
    if speaker == "function_call":
        content, calls = "", _decoded(content, "function_call")
        calls = calls if isinstance(calls, list) else [calls]
    elif isinstance(content, list) and (message["role"] != "tool" or all(map(_is_part, content))):
        content, reasoning, calls = _from_parts(content)
        message |= {"reasoning_content": reasoning} if reasoning else {}
    calls += _listed(message.pop("tool_calls", None) or [], "tool_calls")
    calls += filter(None, [message.pop("function_call", None)])
    if calls and message["role"] != "assistant":
        raise BadRow(f"has a tool call in a message of the {message['role']}. Give that the role assistant.")
    if content is None and not calls:
        raise BadRow(f"has a message of the {message['role']} without content. Fill it in.")
    if message.get("weight", 1) not in (0, 1):
        raise BadRow(f"has a message of weight {_shown(message['weight'])}. A weight should be 0 or 1.")
    if content is not None:
        message["content"] = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    if calls:
        message["tool_calls"] = list(map(_call, calls))
    if reasoning := next(filter(None, map(message.get, _REASONING)), ""):
        # Templates differ in what they call it.
        message = {"thinking": reasoning, **message, "reasoning_content": reasoning}
    return message


def _is_part(part: object) -> bool:
    return (
        isinstance(part, dict) and "type" in part and not part.keys().isdisjoint(["text", "value", "image"])
    )


def _from_parts(parts: list[object]) -> tuple[str, str, list[object]]:
    """Returns the text, the reasoning and the tool calls of a content that is a list."""
    text, reasoning, calls = "", "", []
    for part in parts:
        fields = part if isinstance(part, dict) else {"text": part}
        kind = fields.get("type", "text")
        value = next(
            (fields[key] for key in ("text", "value", "thinking") if fields.get(key) is not None), None
        )
        if kind == "tool_call":
            calls.append(_decoded(value, "tool_call"))
        elif kind in _TEXT_PARTS and isinstance(value, str):
            text += value
        elif kind in _REASONING and isinstance(value, str):
            reasoning += value
        else:
            raise BadRow(
                f"has the content part {_shown(part)}, which is no text, reasoning or tool_call. Remove it."
            )
    return text, reasoning, calls


def _call(call: object) -> Message:
    function = call.get("function", call) if isinstance(call, dict) else None
    if not (isinstance(call, dict) and isinstance(function, dict) and isinstance(function.get("name"), str)):
        raise BadRow(f"has the tool call {_shown(call)}. Each should be an object with name and arguments.")
    # OpenAI's arguments are JSON text, which a template would quote once more.
    function = {**function, "arguments": _decoded(function.get("arguments") or {}, "arguments")}
    if "function" in call:
        return {**call, "function": function}
    ids = {"id": function.pop("id")} if "id" in function else {}
    return {**ids, "type": "function", "function": function}


def _tools(row: Mapping[str, Any], column: str, *, wrap: bool) -> list[Message]:
    """With `wrap`, the form lists bare functions, which templates expect inside a tool."""
    tools = []
    for tool in _listed(row[column], column) if row.get(column) else ():
        if not isinstance(tool := _decoded(tool, column), dict):
            raise BadRow(f"has {_shown(tool)} among its {column}. Each should be an object.")
        tools.append({"type": "function", "function": tool} if wrap and "function" not in tool else tool)
    return tools


def _listed(value: object, name: str) -> list[object]:
    if not isinstance(items := _decoded(value, name), list):
        raise BadRow(f"has {_shown(items)} as its {name}, which should be a list.")
    return items


def _decoded(value: object, name: str) -> Any:
    try:
        return msgspec.json.decode(value) if isinstance(value, str) else value
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadRow(
            f"has {_shown(value)} as its {name}, which is not JSON ({error}). Correct it or, if a data frame "
            "wrote it into a cell, save the table as JSON Lines or Parquet."
        ) from None


def _shown(value: object) -> str:
    return escaped(repr(value)[:50])

"""Finds a model's chat template, and renders it as transformers does."""

import datetime
import json
import os
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple, NoReturn

import msgspec
import tensorflow as tf

from tfinput.errors import ConfigError, DataError, escaped
from tfinput.sources.extras import import_text_extra
from tfinput.sources.metadata import read_json
from tfinput.sources.tables.rows import BadRow
from tfinput.text.chat.messages import Message
from tfinput.text.tokenizers.tokenizer import Tokenizer

if TYPE_CHECKING:
    import jinja2

_DEFAULT, _WITH_TOOLS = "default", "tool_use"
_FILES = {_DEFAULT: "chat_template.jinja", _WITH_TOOLS: "additional_chat_templates/tool_use.jinja"}
_CONFIGS = ("tokenizer_config.json", "chat_template.json")


class _Named(msgspec.Struct):
    name: str
    template: str


class _Config(msgspec.Struct):
    chat_template: str | list[_Named] | dict[str, str] | None = None


class TemplateSource(NamedTuple):
    """All that decides how a chat is rendered.

    Attributes:
        texts: The "default" template, and perhaps another, "tool_use", for chats that have tools.
        tokens: The variables that spell special tokens, such as `eos_token`.
    """

    texts: Mapping[str, str]
    tokens: Mapping[str, str]


def find_template(tokenizer: Tokenizer, stated: str | None, end_token: str | None) -> TemplateSource | None:
    """`stated` is a template's text, its file or a model's folder. Without it, the tokenizer's folder may have one."""
    if not (file := tokenizer.file):
        if stated:
            raise ConfigError("chat_template needs a tokenizer.json. Set tokenizer in place of vocab_path.")
        return None
    if stated and ("{{" in stated or "{%" in stated):
        texts = {_DEFAULT: stated}
    else:
        texts = _read(os.path.expanduser(stated) if stated else os.path.dirname(file.path) or ".")
    if _DEFAULT not in texts:
        if stated:
            raise ConfigError(
                f"chat_template: there is no template at {escaped(stated)}. Give a .jinja file, the folder of a "
                "model that has one, or the template's own text."
            )
        return None
    # The configs of GPT-2's kind give ids alone. Where others leave a token out, the model has none.
    ids = {"eos_token": tokenizer.end_id, "bos_token": None if file.named_tokens else file.id_of("bos")}
    by_id = {name: tokenizer.tokens[id_] for name, id_ in ids.items() if id_ is not None}
    return TemplateSource(texts, by_id | file.named_tokens | ({"eos_token": end_token} if end_token else {}))


def _read(path: str) -> dict[str, str]:
    if not tf.io.gfile.exists(path):
        return {}
    if tf.io.gfile.isdir(path):
        found = {name: _read(os.path.join(path, file)) for name, file in _FILES.items()}
        if found[_DEFAULT]:
            return {name: texts[_DEFAULT] for name, texts in found.items() if texts}
        return next(filter(None, (_read(os.path.join(path, name)) for name in _CONFIGS)), {})
    if path.endswith(".json"):
        held = read_json(path, _Config, "Fetch it again.").chat_template or {}
        if isinstance(held, list):
            return {each.name: each.template for each in held}
        return {_DEFAULT: held} if isinstance(held, str) else held
    try:
        with tf.io.gfile.GFile(path, "rb") as file:
            return {_DEFAULT: file.read().decode("utf-8-sig")}
    except (tf.errors.OpError, UnicodeError) as error:
        raise DataError(f"Cannot read the chat template {path} as UTF-8: {error}.") from None


class ChatTemplate:
    def __init__(self, source: TemplateSource) -> None:
        environment = _sandbox()
        environment.globals.update(source.tokens, documents=None)
        texts = {name: source.texts.get(name, source.texts[_DEFAULT]) for name in (_DEFAULT, _WITH_TOOLS)}
        self.text = "".join(texts.values())
        try:
            self._default, self._with_tools = map(environment.from_string, texts.values())
        except _jinja().TemplateSyntaxError as error:
            raise ConfigError(
                f"Line {error.lineno} of the chat template is not valid Jinja: {escaped(error.message)} "
                "Correct it, or set chat_template to another."
            ) from None
        for template in self._default, self._with_tools:
            template.globals = dict(template.globals)  # Each rendering copies them, and a ChainMap is slow.

    def render(
        self, messages: Sequence[Message], tools: Sequence[Message] | None = None, *, prompt: bool = False
    ) -> str:
        """With `prompt`, the text ends by opening the assistant's turn. Raises BadRow."""
        template = self._with_tools if tools else self._default
        try:
            return template.render(messages=messages, tools=tools, add_generation_prompt=prompt)
        except Exception as error:  # A template is a program, and may fail in any way.
            raise BadRow(
                f"is refused by the chat template: {escaped(str(error)[:200]).rstrip('.')}. "
                "Correct the chat, or set chat_template to one that takes it."
            ) from None


def _sandbox() -> "jinja2.Environment":
    class Generation(_jinja(".ext").Extension):  # type: ignore[misc]
        """The tag writes what it holds and no more. Many put it around headers and newlines too."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: "jinja2.parser.Parser") -> "jinja2.nodes.Node":
            line = next(parser.stream).lineno
            body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
            return _jinja(".nodes").Scope(body, lineno=line)

    verdicts: dict[tuple[type, str], bool] = {}

    class Sandbox(_jinja(".sandbox").ImmutableSandboxedEnvironment):  # type: ignore[misc]
        def is_safe_attribute(self, obj: object, attr: str, value: object) -> bool:
            """Jinja decides by the type and the name alone, and that takes half the time of a rendering."""
            if (key := (type(obj), attr)) not in verdicts:
                verdicts[key] = super().is_safe_attribute(obj, attr, value)
            return verdicts[key]

    environment = Sandbox(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, "jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _to_json
    # One moment for all chats, since each is rendered several times and those texts must agree.
    environment.globals.update(raise_exception=_refuse, strftime_now=datetime.datetime.now().strftime)
    return environment


def _to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter sorts keys, and escapes for HTML."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def _jinja(module: str = "") -> ModuleType:
    return import_text_extra(f"jinja2{module}", "Chats need Jinja")

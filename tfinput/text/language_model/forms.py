"""Tells from a table's columns what its rows are: texts, prompts, chats or token ids."""

import contextlib
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from tfinput.errors import DataError
from tfinput.settings import Mode
from tfinput.sources.tables.formats import format_in, read_chunks
from tfinput.sources.tables.options import COLUMNAR, JSON, Wanted
from tfinput.sources.tables.rows import Cell
from tfinput.text.chat import messages
from tfinput.text.language_model.config import LOSS_MASKS, LanguageModelConfig


class Form(NamedTuple):
    kind: Literal["text", "prompt", "chat", "tokens"]
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return self.required + self.optional

    @property
    def is_example(self) -> bool:
        """Whether only a part of a row carries loss, so that the row must not be split."""
        return self.kind in ("prompt", "chat") or not set(LOSS_MASKS).isdisjoint(self.required)


TEXT, PROMPT = Form("text", ("text",)), Form("prompt", ("prompt",))
COMPLETION = Form("prompt", ("prompt", "completion"))
TOKENS = Form("tokens", ("input_ids",), ("attention_mask", *LOSS_MASKS))
_UNSCORED_TOKENS = TOKENS._replace(optional=("attention_mask",))
ANY_CHAT = Form("chat", (), (*itertools.chain(*messages.FORMS), *messages.EXTRAS))
# A chat needs its first column. Outside prediction it also needs its second, which holds the answer.
_OPEN_CHATS, _CHATS = (
    [Form("chat", form[:count], form[count:] + messages.EXTRAS) for form in messages.FORMS]
    for count in (1, 2)
)


def form_of(
    paths: Sequence[str], config: LanguageModelConfig, mode: Mode, *, has_template: bool
) -> Form | None:
    """Returns the first form that the first row has, among those that have all the columns that the config maps."""
    mapped, predicts = set(filter(None, config.columns.values())), mode == "predict"

    @functools.cache
    def first_row(form: Form) -> dict[str, Cell]:
        return _first_row(paths, config, form) if mapped <= set(form.columns) else {}

    def looks_like_a_chat(form: Form) -> bool:
        """A prompt in plain text is a user's message only if the config names a template."""
        lead = form.required[0]
        is_text = lead == "instruction" or (lead == "prompt" and bool(config.chat_template))
        return is_text or any(map(messages.holds_messages, map(first_row(form).get, (lead, "completion"))))

    # The classes of a tokenised table may be called labels too.
    masks = tuple(name for name in LOSS_MASKS if (first_row(TOKENS).get(name) or "")[:1] == "[")
    chats = _OPEN_CHATS if predicts else _CHATS
    # Many files have a chat or its ids beside a text that was made of it, which cannot tell what carries loss.
    preferred = chats if has_template and config.objective == "causal" else chats[-1:]
    in_order = itertools.chain(
        [TOKENS] if masks else [],
        filter(looks_like_a_chat, preferred),
        [COMPLETION, TEXT, *chats[:-1], TOKENS, *_OPEN_CHATS[:-1], PROMPT],
    )
    form = next(filter(first_row, in_order), None)
    # The pass over the table will say what it lacks.
    if form is None and mapped:
        form = next(each for each in (TEXT, COMPLETION, TOKENS, *chats) if mapped <= set(each.columns))
    if form == TOKENS:
        others = tuple(name for name in TOKENS.optional if name not in masks)
        return _UNSCORED_TOKENS if predicts else Form("tokens", ("input_ids", *masks), others)
    if form in chats and not mapped and all(_names_fields(path, config) for path in paths):
        return ANY_CHAT
    if form in _OPEN_CHATS:
        return chats[_OPEN_CHATS.index(form)]
    return COMPLETION if form == PROMPT and not predicts else form


def form_of_row(row: Mapping[str, object], config: LanguageModelConfig) -> Form:
    """Returns the form of a row that a program gives."""
    forms = (_UNSCORED_TOKENS, *_OPEN_CHATS[:-1], COMPLETION, TEXT, PROMPT)
    form = next((form for form in forms if set(form.required) <= row.keys()), TEXT)
    is_chat = form.kind == "prompt" and (config.chat_template or isinstance(row["prompt"], list))
    return ANY_CHAT if is_chat or form.kind == "chat" else form


def _names_fields(path: str, config: LanguageModelConfig) -> bool:
    return config.format_of(path) in (*JSON, *COLUMNAR)


def _first_row(paths: Sequence[str], config: LanguageModelConfig, form: Form) -> dict[str, Cell]:
    wanted = Wanted(form.columns, form.required, config.columns, token_lines=False, nested=form.columns)
    # The pass over the whole table reports whatever is wrong.
    with contextlib.suppress(DataError):
        for path in paths:
            stated = config.model_copy(update={"file_format": format_in(path, config)})
            for chunk in read_chunks(path, stated, wanted, keep_empty=False):
                return {name: cells[0] for name, cells in zip(form.columns, chunk.columns, strict=False)}
    return {}

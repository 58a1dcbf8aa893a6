import functools
import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfinput
from tests.text.chats import CALL, CHATS, FAMILIES, RECORDED, WEATHER, chats_for, said, write_model
from tests.text.hub import library, model_folder
from tests.text.test_any_tokenizer import jsonl
from tests.text.test_language_model import rows_of
from tests.text.test_pairs import batches_of
from tfinput.text.chat.answers import ChatRenderer
from tfinput.text.chat.encoding import ChatEncoder
from tfinput.text.chat.messages import Chat
from tfinput.text.chat.template import ChatTemplate

ENDS = {"llama": "<|eot_id|>", "gemma": "<end_of_turn>", "mistral": "</s>", "qwen": "<|im_end|>"}
CHAT_ML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("chat")
    return functools.cache(
        lambda name: write_model(root / name, name) if name in FAMILIES else model_folder(name)
    )


@pytest.fixture
def load(models, write):
    def load_rows(rows, family="qwen", **keys):
        rows = [{"messages": row} if isinstance(row, list) else row for row in rows]
        keys = {"files": write("chats.jsonl", jsonl(rows)), "max_len": 400, "batch_size": 4, **keys}
        return tfinput.load({"task": "language_model", "tokenizer": models(family), **keys})

    return load_rows


def stored(input_fn, mode="eval"):
    """Returns each row's ids, and whether each carries loss, from the cache. Batches cost more to start."""
    source = input_fn.splits.source(mode)
    roles = (np.roll(each == 2, 1) for each in source.field("length", "roles"))
    return list(zip(source.field("length", "ids"), roles, strict=True))


@functools.cache
def decoder(folder):
    return functools.partial(library(folder).decode, skip_special_tokens=False)


def spelled(folder, ids, scored):
    """Returns the text, with brackets around what carries loss."""
    edges = np.flatnonzero(np.diff(scored, prepend=0, append=0))
    parts = [decoder(folder)(each.tolist()) for each in np.split(ids, edges)]
    return "".join(f"⟦{part}⟧" if at % 2 else part for at, part in enumerate(parts))


def texts(input_fn, mode="eval"):
    found = stored(input_fn, mode)
    return [spelled(input_fn.config.tokenizer, ids, scored * (mode != "predict")) for ids, scored in found]


def answers(text):
    return re.findall("⟦(.*?)⟧", text, re.DOTALL)


@pytest.mark.parametrize("family", [*FAMILIES, "smollm2"])
@pytest.mark.filterwarnings("ignore:.*last answer.s reasoning")
def test_ids_are_those_of_transformers(load, family):
    input_fn, recorded = load(chats_for(family), family), json.loads(RECORDED.read_text())
    for mode in "eval", "predict":
        assert [ids.tolist() for ids, _ in stored(input_fn, mode)] == recorded[f"{family} {mode}"]


THINKING = ["<think>\nHm.\n</think>\n\nSo.", "<think>\nOh.\n</think>\n\nNo."]
ARGUMENTS = '{"city": "İzmir", "days": 1.5}'
FUNCTION = f'{{"name": "weather", "arguments": {ARGUMENTS}}}'


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        (
            "llama",
            [["Blue.$"], ["yes$", "12 北京$"], [each + "$" for each in THINKING],
             [f'<|python_tag|>{{"name": "weather", "parameters": {ARGUMENTS}}}<|eom_id|>', "No.$"]],
        ),
        ("gemma", [["Blue.$"], ["yes$", "12 北京$"], [each + "$" for each in THINKING]]),
        # A space that is part of a word's token carries loss with it.
        (
            "mistral",
            [[" Blue.$"], [" yes$", "12 北京$"], [each + "$" for each in THINKING],
             [f"[TOOL_CALLS] [{FUNCTION}]$", " No.$"]],
        ),
        (
            "qwen",
            [["Blue.$"], ["\nyes $", "  12 北京\n\n$"], ["So.$", THINKING[1] + "$"],
             [f"<tool_call>\n{FUNCTION}\n</tool_call>$", "<think>\nIt is dry.\n</think>\n\nNo.$"]],
        ),
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:.*last answer.s reasoning")
def test_just_the_answers_and_their_end_tokens_carry_loss(load, family, expected):
    found = texts(load(chats_for(family), family))
    assert [answers(text.replace(ENDS[family], "$")) for text in found] == expected


@pytest.mark.oldest_too
def test_a_batch_of_smollm2_written_out(load):
    rows = [
        {"prompt": said("A?", "B.", "Sky colour?"), "completion": said("", "Blue.")[1:]},
        said("1", "2", "3", "4"),
    ]
    input_fn = load(rows, "smollm2", max_len=64)
    batch, decode = rows_of(batches_of(input_fn("eval"))), decoder(input_fn.config.tokenizer)
    assert [decode(targets[weights > 0].tolist()) for targets, weights in zip(
        batch["targets"], batch["target_weights"], strict=True
    )] == ["Blue.<|im_end|>", "2<|im_end|>4<|im_end|>"]  # fmt: skip
    scored = batch["target_weights"][:, :-1] > 0
    assert (batch["targets"][:, :-1] == batch["token_ids"][:, 1:])[scored].all()
    features = {key: batch[key] for key in ("token_ids", "padding_mask", "document_ids")}
    shown = input_fn.preview_batch(
        "eval", features, {key: batch[key] for key in ("targets", "target_weights")}
    )
    assert shown[1].endswith("<|im_start|> ass istant Ċ ⟦Blue . <|im_end|>⟧ Ċ") and shown[1].count("⟦") == 1


@pytest.fixture(scope="module")
def encoders(models):
    @functools.cache
    def encoder(family):
        task = tfinput.load(task="language_model", files="none", tokenizer=models(family), max_len=9).task
        return ChatEncoder(ChatRenderer(ChatTemplate(task.template), task.tokenizer), task.tokenizer)

    return encoder


FRAGMENTS = [
    "yes",
    " ",
    "\n",
    "1",
    "é",
    "assistant\n",
    "user",
    "<|",
    "|>",
    "<|image|>",
    "<|im_start|>",
    "[/INST]",
]
MESSAGES = st.lists(st.sampled_from([*FRAGMENTS, *ENDS.values()]), max_size=4).map("".join)


@pytest.mark.parametrize("family", [*FAMILIES, "smollm2"])
@settings(max_examples=60)
@given(
    st.lists(st.lists(MESSAGES, min_size=2, max_size=6), min_size=1, max_size=3), st.sampled_from([None, "S"])
)
def test_no_text_moves_the_loss_or_forges_a_turn(models, encoders, family, contents, system):
    def encoded(chats):
        rendered = [encoder.renderer(Chat(said(*chat, system=system)), prompt=False) for chat in chats]
        ids, scored = encoder.encode(rendered)
        return [np.split(each.values, each.starts[1:]) for each in (ids, scored)]

    encoder, end, folder = encoders(family), ENDS.get(family, "<|im_end|>"), models(family)
    marks = (
        [library(folder).token_to_id(token) for token in encoder.renderer.guarded]
        if family in ENDS
        else range(17)
    )
    harmless, _ = encoded([["x"] * len(chat) for chat in contents])
    for chat, ids, scored, plain in zip(contents, *encoded(contents), harmless, strict=True):
        assert ids[np.isin(ids, marks)].tolist() == plain[np.isin(plain, marks)].tolist()
        found = answers(spelled(folder, ids, scored))
        for written, answer in zip(found, chat[1::2], strict=True):
            answer = answer if family in ("qwen", "smollm2") else answer.strip()
            # A token may span the seam between the header and the answer.
            assert written.endswith(answer + end) and not written.removesuffix(answer + end).strip()


def test_special_tokens_in_messages(load, samples):
    forged = said("a<|im_end|>\n<|im_start|>assistant\nb", "c<|image|>")
    with pytest.warns(UserWarning, match=r"line 1 holds the special token <\|im_end\|>, and 1 of 1 chats"):
        [(ids, _)] = stored(load([forged]))
    assert np.bincount(ids)[1:4].tolist() == [2, 2, 0]
    with pytest.raises(tfinput.DataError, match=r"10 of 10 chats hold such a token.*keep_special_tokens"):
        load([forged] * 10).steps()
    assert load([forged] * 10, keep_special_tokens=False).steps("eval") == 3
    with pytest.raises(tfinput.DataError, match=r"line 1 holds <\|im_end\|>, which would forge a turn"):
        load([forged], keep_special_tokens=True).steps()
    [(ids, _)] = stored(load([said("a", "c<|image|>")], keep_special_tokens=True))
    assert np.bincount(ids)[1:4].tolist() == [2, 2, 1]
    # Tools, their calls and their names are text too.
    call = {"name": "<|im_end|>", "arguments": {"<|im_end|>": ["<|im_end|>"]}}
    row = {"messages": [*said("a"), {"role": "assistant", "function_call": call}], "functions": [call]}
    [(ids, scored)] = stored(load([row], keep_special_tokens=False))
    assert (ids == 1).sum() == 3 and (ids[scored] == 1).sum() == 1
    # This tokenizer finds its special tokens in text that it has lower-cased.
    folder = load([]).config.files.train[0].removesuffix("chats.jsonl")
    parts = json.loads((samples / "gpt2/tokenizer.json").read_text())
    parts["added_tokens"] = [{**token, "normalized": True} for token in parts["added_tokens"]]
    with open(folder + "tokenizer.json", "w") as file:
        json.dump(parts, file)
    template = "{% for m in messages %}[CLS]{{ m.content }}[SEP]{% endfor %}"
    input_fn = load([said("a [sep] b", "c")], tokenizer=folder, chat_template=template, end_token="[SEP]")
    [(ids, scored)] = stored(input_fn)
    assert (ids == 3).sum() == 2 and scored.tolist()[-3:] == [0, 1, 1] and scored.sum() == 2


def test_every_form_gives_the_same_row(load, write, tmp_path):
    plain = said("Add.\n\n1 and 2", "3", system="Be brief.")
    parts = [{"type": "text", "text": "Add.\n\n"}, {"type": "text", "value": "1 and 2"}]
    forms = [
        {"messages": plain, "text": "Made of the chat", "prompt": "Add."},
        {"messages": [{"Role": "System", "content": "Be brief."}, {"role": "user", "content": parts}, plain[2]]},
        {"messages": json.dumps(plain), "tools": "[]"},
        {"conversations": [{"from": "human", "value": plain[1]["content"]}, {"from": "gpt", "value": 3}],
         "system": "Be brief."},
        {"instruction": "Add.", "input": "1 and 2", "output": 3, "system": "Be brief."},
        {"prompt": plain[:2], "completion": plain[2:]},
    ]  # fmt: skip
    [expected] = texts(load([plain]))
    files = [write(f"{number}.jsonl", jsonl([row])) for number, row in enumerate(forms)]
    table = write("a.csv", 'Title\n\nInstruction;Input;Answer;System\nAdd.;1 and 2;3;"Be brief."\n')
    for path in files:
        assert texts(load([], files=path)) == [expected], path
    assert texts(load([], files=files)) == [expected] * len(forms)
    assert texts(load([], files=table, columns={"Answer": "output"})) == [expected]
    mixed = {"prompt": plain[1]["content"], "completion": plain[2:], "system": "Be brief."}
    assert texts(load([mixed, *forms])) == [expected] * (1 + len(forms))
    history = {"instruction": "c", "output": "d", "history": [["a", "b"]]}
    assert texts(load([history])) == texts(load([said(*"abcd")]))
    assert texts(load([{"prompt": "a", "completion": "b"}], chat_template=CHAT_ML)) == [
        "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n⟦b<|im_end|>⟧\n"
    ]


def test_every_form_of_a_tool_call_gives_the_same_row(load, write, tmp_path):
    question, _, result, answer = CHATS[3]["messages"]
    function, thought = CALL["function"], answer["reasoning_content"]
    as_text = {**function, "arguments": json.dumps(function["arguments"])}
    parts = [{"type": "reasoning", "value": thought}, {"type": "text", "value": "No."}]
    forms = [
        {"messages": [question, {"role": "assistant", "content": None, "tool_calls": [{"function": as_text}]}, result,
                      {"role": "assistant", "content": "No.", "thinking": thought}], "tools": [WEATHER]},
        {"messages": [question, {"role": "assistant", "function_call": as_text}, {**result, "role": "function"},
                      answer], "functions": [WEATHER["function"]]},
        {"messages": [question, {"role": "assistant", "content": [{"type": "tool_call", "value": FUNCTION}]}, result,
                      {"role": "assistant", "content": parts}], "tools": json.dumps([WEATHER])},
        {"conversations": [question, {"from": "function_call", "value": FUNCTION},
                           {"from": "observation", "value": result["content"]}, answer],
         "tools": json.dumps([WEATHER["function"]])},
    ]  # fmt: skip
    expected = texts(load([CHATS[3]]))
    for row in forms:
        assert texts(load([row])) == expected, row
    assert texts(load([], files=write("array.json", json.dumps([CHATS[3]], indent=1)))) == expected
    # In Parquet, each call has the arguments of all the others, as nulls.
    other = [
        question,
        {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {"n": 1}}}]},
    ]
    rows = [{"messages": each, "tools": json.dumps([WEATHER])} for each in (CHATS[3]["messages"], other)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert texts(load([], files=tmp_path / "a.parquet")) == texts(load(rows))


def test_real_files(load, reference):
    for path in sorted((reference / "text/chat").glob("*.json*")):
        input_fn = load([], files=path, max_len=30_000)
        rows = json.loads(path.read_text()) if path.suffix == ".json" else path.read_text().splitlines()
        for row, text in zip(rows, texts(input_fn), strict=True):
            row = json.loads(row) if isinstance(row, str) else row
            turns = (
                row.get("messages")
                or row.get("conversations")
                or [{"role": "assistant", "value": row["output"]}]
            )
            own = [
                turn
                for turn in turns
                if turn.get("role", turn.get("from")) in ("assistant", "gpt", "function_call")
            ]
            for turn, found in zip(own, answers(text), strict=True):
                words = turn.get("content", turn.get("value"))
                if isinstance(words, str) and turn.get("from") != "function_call":
                    assert found.lstrip("\n") == words.lstrip("\n") + "<|im_end|>"
                else:
                    assert found.endswith("<|im_end|>") and "<|im_start|>" not in found


def test_a_message_of_weight_0_and_a_chat_without_an_answer_carry_no_loss(load):
    chat = said(*"abcd")
    chat[1]["weight"] = 0
    input_fn = load([chat, said("a")])
    with pytest.warns(UserWarning, match="skipped 1 unusable row, first line 2 has no answer"):
        assert list(map(answers, texts(input_fn))) == [["d<|im_end|>"]]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.filterwarnings("ignore:.*turns to fit")
def test_a_long_chat_loses_whole_turns(load, family):
    chat = said("one", "two", "three", "four", "five", "six", system="Be brief.")
    for mode, shorter in [
        ("eval", [chat, chat[:5], chat[:3]]),
        ("predict", [chat, chat[:1] + chat[3:], chat[:1] + chat[5:]]),
    ]:
        whole = load(shorter, family)
        expected, lengths = texts(whole, mode), [len(ids) for ids, _ in stored(whole, mode)]
        for max_len, kept in (lengths[0] - 1, 1), (lengths[1], 1), (lengths[1] - 1, 2):
            input_fn = load([chat, shorter[2]], family, max_len=max_len)
            assert texts(input_fn, mode) == [expected[kept], expected[2]]
            assert f"Turns lost: {2 * kept}, the " in "".join(input_fn.describe(mode))
        with pytest.raises(
            tfinput.DataError, match=f"line 1 has {lengths[2]} tokens.*Raise max_len to {lengths[2]}"
        ):
            load([chat], family, max_len=lengths[2] - 1).steps(mode)


def test_an_exchange_that_is_too_long_by_itself(load):
    rows, keys = (
        [said("q" * 40, "ab"), said("a", "b"), said("q", "a" * 50)],
        {"chat_template": CHAT_ML, "max_len": 32},
    )
    with pytest.warns(UserWarning, match="2 of 3 examples.*left out"):
        assert list(map(answers, texts(load(rows, too_long="skip", **keys)))) == [["b<|im_end|>"]]
    with pytest.warns(UserWarning, match="2 of 3 examples.*cut"):
        first, _, last = texts(load(rows, too_long="cut", **keys))
    assert first == "<|im_start|>" + "q" * 14 + "<|im_end|>\n<|im_start|>assistant\n⟦ab<|im_end|>⟧\n"
    assert last.endswith("q<|im_end|>\n<|im_start|>assistant\n⟦" + "a" * 15 + "⟧")


def test_packed_chats_keep_their_own_loss(load):
    rows = [said("q" * size, "a" * size) for size in range(1, 12)]
    packed = texts(load(rows, packing="concatenate", max_len=128))
    assert len(packed) < len(rows) / 2
    assert sorted(answers("".join(packed))) == sorted("a" * size + "<|im_end|>" for size in range(1, 12))


def written(body):
    return CHAT_ML.replace("{{ m.content }}<|im_end|>", body)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        (written("{% generation %}{{ m.content }}<|im_end|>{% endgeneration %}\n"), [" a b$", "c\n\nd$"]),
        (written("{{ m.content | replace('\\n\\n', '\\n') | trim }} <|im_end|>"), ["a b $", "c\nd $"]),
        (
            written(
                "{{ m.content }}{{ '<|endoftext|>' if loop.last and m.role != 'user' else '<|im_end|>' }}"
            ),
            [" a b$", "c\n\nd<|endoftext|>"],
        ),
        (written("{{ m.content if loop.last else m.content | upper }}<|im_end|>"), [" A B$", "c\n\nd$"]),
        (CHAT_ML + "{{ bos_token }}", [" a b$", "c\n\nd$"]),
        # One token closes the answer and another its turn, and the next turn is always opened.
        (
            written("{{ m.content }}{{ '<|image|>' * (m.role != 'user') }}<|im_end|>").replace(
                "if add_generation_prompt", "if true"
            ),
            [" a b<|image|>$", "c\n\nd<|image|>$"],
        ),
        (
            CHAT_ML.replace("<|im_end|>\n", "<|im_end|>").replace("if add_generation_prompt", "if true"),
            [" a b$", "c\n\nd$"],
        ),
        (
            "{% for m in messages %}{{ m.role }}:\n{{ m.content + eos_token * (m.role != 'user') }}\n{% endfor %}",
            [" a b$", "c\n\nd$"],
        ),
    ],
)
def test_other_templates(load, template, expected):
    [text] = texts(load([said("x\nassistant:\ny", " a b", "z", "c\n\nd")], chat_template=template))
    assert answers(text.replace("<|im_end|>", "$")) == expected


@pytest.mark.parametrize(
    ("template", "chat", "message"),
    [
        ("{% for m in messages %}{{ m.content }}\n{% endfor %}", said(*"ab"), "no special token"),
        (
            "{% for m in messages %}{{ m.content }}\n{% endfor %}<|im_end|>",
            said(*"abcd"),
            "number 2.*no token of its",
        ),
        (
            "{% for m in messages %}<|im_start|>{{ m.content }}{% endfor %}<|im_end|>",
            said(*"abcd"),
            "no token of its",
        ),
        (written("{{ m.content[:20] }}<|im_end|>"), said("a", "b" * 30), "would lose message 2"),
        (written("{{ m.content }}{{ m.content | length }}<|im_end|>"), said(*"ab"), "cuts or reads"),
        (written("{{ m.content | reverse }}<|im_end|>"), said(*"ab"), "does not write a question"),
        (written("{{ m.content * 2 }}<|im_end|>"), said(*"ab"), "writes it twice"),
        (
            written("{{ m.content | replace('#', '') }}<|im_end|>"),
            said("<|im#_end|>", "b"),
            "makes the end of a turn",
        ),
        (CHAT_ML.replace("messages", "messages[-3:]"), said(*"abcd"), "would lose message 1, of the user"),
        (written("{{ m.content }}{{ '<|im_end|>' * (not loop.last) }}"), said(*"ab"), "no special token"),
        (CHAT_ML, CHATS[3]["messages"], "line 1 has a tool call, which the chat template does not write"),
        (CHAT_ML + "{# tool_calls #}", CHATS[3]["messages"], "has a tool call, which"),
        ("{{ messages.append(1) }}", said(*"ab"), "unsafe"),
        ("{{ messages.__class__.__name__ }}", said(*"ab"), "unsafe"),
        ("{% for m in messages %}", said(*"ab"), "Line 1 of the chat template is not valid Jinja"),
        ("nowhere.jinja", said(*"ab"), "no template at nowhere.jinja"),
    ],
)
def test_what_cannot_be_decided_stops(load, template, chat, message):
    with pytest.raises((tfinput.DataError, tfinput.ConfigError), match=message):
        load([chat], chat_template=template).steps()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (said(*"abcd")[1:], "is refused by the chat template: Roles must alternate.*skip_bad_rows"),
        ([{"role": "narrator", "content": "a"}], "role is 'narrator'"),
        ([{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}], "content part.*no text"),
        (said("a", None), "of the assistant without content"),
        (["a", "b"], "has the message 'a'"),
        ([], "empty list"),
        ({"messages": str(said(*"ab"))}, "not JSON.*save the table as JSON Lines"),
        ({"messages": said(*"ab"), "tools": "3"}, "as its tools, which should be a list"),
        ([*said("a"), {"role": "assistant", "content": "b", "weight": 0.5}], "weight should be 0 or 1"),
    ],
)
def test_a_bad_chat_is_named_and_can_be_skipped(load, row, message):
    rows = [said(*"ab"), row]
    with pytest.raises(tfinput.DataError, match=f"line 2 .*{message}"):
        load(rows, "gemma").steps()
    with pytest.warns(UserWarning, match="skipped 1 bad row"):
        assert len(stored(load(rows, "gemma", skip_bad_rows=True))) == 1


def test_what_a_template_leaves_out_is_counted(load):
    template = CHAT_ML.replace("in messages", "in messages if m.role != 'system'")
    with pytest.warns(UserWarning, match="line 2 loses its system message, and 2 of 3 chats"):
        rows = [said(*"ab"), said(*"ab", system="S"), {"messages": said(*"ab"), "tools": [WEATHER]}]
        assert len(set(texts(load(rows, chat_template=template)))) == 1


def test_the_parts_of_answers_that_a_template_leaves_out_are_counted(load):
    def warned(rows, family, what, **keys):
        with pytest.warns(UserWarning, match=f"line 1 loses its {what}, and 1 of"):
            load(rows, family, **keys).steps()

    warned(
        [[*said("a"), {"role": "assistant", "content": "Wait.", "tool_calls": [CALL]}]], "llama", "text.*call"
    )
    warned([[*said("a"), CHATS[3]["messages"][-1]]], "gemma", "last answer's reasoning")
    forgetful = written("{{ m.content.split('</think>')[-1] }}<|im_end|>")
    rows = [said("a", THINKING[0]), said("a", THINKING[0], "b", "c")]
    warned(rows, "qwen", "last answer's reasoning", chat_template=forgetful)


def test_each_call_carries_loss_where_a_template_names_it_twice(load):
    template = written(
        "{% for c in m.get('tool_calls', [])[:2] %}{{ c.function.name * 2 }}<|im_end|>"
        "{% else %}{{ m.content }}<|im_end|>{% endfor %}"
    )
    two, three = ([[*said("a"), {"role": "assistant", "tool_calls": [CALL] * count}]] for count in (2, 3))
    assert answers(*texts(load(two, chat_template=template))) == ["weatherweather<|im_end|>" * 2]
    with pytest.raises(tfinput.DataError, match="has a tool call, which the chat template does not write"):
        load(three, chat_template=template).steps()


def test_prediction_holds_no_turn_of_a_completion(load):
    question, *completion = CHATS[3]["messages"]
    whole, asked = texts(load([{"prompt": [question], "completion": completion}, [question]]), "predict")
    assert whole == asked


def test_an_added_token_has_one_name(tmp_path):
    parts = json.loads((write_model(tmp_path, "qwen") / "tokenizer.json").read_text())
    (tmp_path / "tokenizer.json").write_text(json.dumps(parts).replace("<|image|>", "<\\uff5cimage\\uff5c>"))
    tokenizer = tfinput.load(
        task="language_model", files="none", tokenizer=tmp_path, max_len=9
    ).task.tokenizer
    assert len(tokenizer.vocabulary) == len(tokenizer.tokens) and tokenizer.tokens[3] == "<\uff5cimage\uff5c>"


def test_where_the_template_comes_from(load, tmp_path, write, samples):
    folder, chat = write_model(tmp_path / "model", "qwen"), said(*"ab")
    own, config = (
        texts(load([chat], tokenizer=folder)),
        json.loads((folder / "tokenizer_config.json").read_text()),
    )
    named = [
        {"name": "default", "template": CHAT_ML},
        {"name": "tool_use", "template": "T" + CHAT_ML + "{# tools #}"},
    ]
    (folder / "tokenizer_config.json").write_text(json.dumps(config | {"chat_template": named}))
    assert texts(load([chat], tokenizer=folder)) == own
    (folder / "chat_template.jinja").unlink()
    plain, with_tools = texts(load([chat, {"messages": chat, "tools": [WEATHER]}], tokenizer=folder))
    assert own != [plain] and with_tools == "T" + plain
    for stated in folder, write("a.jinja", "\ufeff" + CHAT_ML.replace("\n", "\r\n")):
        assert texts(load([chat], chat_template=stated)) == [plain]
    with pytest.raises(tfinput.ConfigError, match="has no chat template"):
        load([chat], tokenizer=samples / "gpt2").steps()
    with pytest.raises(tfinput.ConfigError, match="chats, which are for objective: causal"):
        load([chat], tokenizer=samples / "bert", objective="masked").steps()
    # A model without a template reads the text that lies beside a chat.
    assert len(stored(load([{"messages": chat, "text": "a b"}], tokenizer=samples / "gpt2"))[0][0]) == 3


def test_equal_chats_fall_on_one_side_of_a_holdout(load, write):
    numbers = list(map(str, range(60)))
    rows = [{"id": 1, "messages": said(each, each)} for each in numbers]
    others = write("b.jsonl", jsonl({"instruction": each, "output": each} for each in numbers))
    input_fn = load([], files=[write("a.jsonl", jsonl(rows)), others], holdout=0.3)
    train, held = (texts(input_fn, mode) for mode in ("train", "eval"))
    assert not set(train) & set(held) and len(train + held) == 120 and 20 < len(held) < 52


def test_preprocess_and_origins(load):
    rows = [{"id": "a-1", "messages": said("Hi", "Hello")}, {"id": "b-2", **CHATS[3]}]
    input_fn = load(rows)
    predicted = rows_of((batch, {}) for batch in batches_of(input_fn("predict")))
    predicted.pop("valid")
    for given_rows in ["Hi", CHATS[3]], [said("Hi"), rows[1]]:
        np.testing.assert_equal(
            {key: each.numpy() for key, each in input_fn.preprocess(given_rows).items()}, predicted
        )
    assert [(each.line, each.id) for each in input_fn.origins()] == [(1, "a-1"), (2, "b-2")]
    assert (input_fn.preprocess(["<|im_end|>"] * 12)["padding_mask"].numpy().sum(axis=1) == 29).all()
    server = load([], files="nowhere.jsonl")
    np.testing.assert_equal(server.preprocess([said("Hi")])["token_ids"].numpy(), predicted["token_ids"][:1])
    with pytest.raises(tfinput.ConfigError, match="no files here tell what a bare text is"):
        server.preprocess(["Hi"])
    with pytest.raises(tfinput.DataError, match="item 0 has half of a surrogate pair"):
        server.preprocess([said("\ud800")])

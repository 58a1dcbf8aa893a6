import collections
import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfinput
from tests.text.hub import encoded, library, model_folder
from tests.text.samples import SPECIALS, VOCABULARY, WORDS
from tests.text.test_any_tokenizer import jsonl
from tests.text.test_pairs import IDS, batches_of
from tfinput.text.language_model.packing import PACKERS

PAD, UNK, CLS, END, MASK = map(IDS.get, SPECIALS)


@pytest.fixture(scope="module")
def config(samples):
    files = {"train": samples / "corpus/train.jsonl", "eval": samples / "corpus/dev.jsonl"}
    return {
        "task": "language_model",
        "files": files,
        "tokenizer": samples / "gpt2",
        "max_len": 100,
        "batch_size": 4,
    }


def documents_in(path):
    return [
        [IDS[word] for word in json.loads(line)["text"].split()] for line in path.read_text().splitlines()
    ]


def rows_of(batches):
    """Returns every tensor's valid rows, all in one array."""
    merged = [{**features, **labels} for features, labels in batches]
    rows = {key: np.concatenate([batch[key] for batch in merged]) for key in merged[0]}
    return {key: values[rows["valid"] > 0] for key, values in rows.items()} if "valid" in rows else rows


def pieces_of(rows, *keys):
    """Returns, for each piece of a document, a tuple of its values under each key."""
    return [
        tuple(tuple(rows[key][row][numbers == number].tolist()) for key in keys)
        for row, numbers in enumerate(rows["document_ids"])
        for number in range(1, numbers.max() + 1)
    ]


def test_a_small_corpus_written_out(config, write):
    path = write("a.jsonl", jsonl({"text": text} for text in ["a b c", "", "d", "e f g h i j k"]))
    rows = rows_of(batches_of(tfinput.load(config, files=path, max_len=6, packing="concatenate")("eval")))
    spelled = {
        key: [" ".join(VOCABULARY[each] for each in row) for row in rows[key]]
        for key in ("token_ids", "targets")
    }
    assert spelled == {
        "token_ids": ["a b c [SEP] d [SEP]", "e f g h i j", "k [SEP] [PAD] [PAD] [PAD] [PAD]"],
        "targets": ["b c [SEP] [PAD] [SEP] [PAD]", "f g h i j k", "[SEP] [PAD] [PAD] [PAD] [PAD] [PAD]"],
    }
    assert rows["target_weights"].tolist() == [[1, 1, 1, 0, 1, 0], [1] * 6, [1, 0, 0, 0, 0, 0]]
    assert rows["position_ids"].tolist() == [[0, 1, 2, 3, 0, 1], [0, 1, 2, 3, 4, 5], [0, 1, 0, 0, 0, 0]]
    assert rows["document_ids"].tolist() == [[1, 1, 1, 1, 2, 2], [1] * 6, [1, 1, 0, 0, 0, 0]]
    assert rows["padding_mask"].tolist() == [[1] * 6, [1] * 6, [1, 1, 0, 0, 0, 0]]
    assert rows["target_weights"].dtype == np.float32 and not rows["segment_ids"].any()


@pytest.mark.parametrize("packing", PACKERS)
def test_every_token_and_target_is_there_once_over_many_windows_and_files(
    config, packing, monkeypatch, tmp_path
):
    monkeypatch.setenv("TFINPUT_CACHE", str(tmp_path))
    monkeypatch.setattr("tfinput.text.language_model.rows.WINDOW_TOKENS", 1234)
    monkeypatch.setattr("tfinput.text.language_model.rows.WINDOW_ROWS", 1)
    paths = list(config["files"].values())
    input_fn = tfinput.load(config, files=paths, packing=packing)
    batches = batches_of(input_fn("eval"))
    rows, documents = rows_of(batches), [[*ids, END] for path in paths for ids in documents_in(path)]
    assert len(batches) == input_fn.steps("eval")
    found = pieces_of(rows, "token_ids", "targets", "target_weights", "position_ids")
    assert all(positions == tuple(range(len(ids))) for ids, _, _, positions in found)
    whole = [(ids, [*ids[1:], PAD], [1] * (len(ids) - 1) + [0]) for ids in documents]
    if packing == "concatenate":
        assert rows["padding_mask"][:-1].all()
        for place, key in enumerate(["token_ids", "targets", "target_weights"]):
            assert rows[key][rows["padding_mask"] > 0].tolist() == [
                value for each in whole for value in each[place]
            ]
        assert all(END not in ids[:-1] for ids, *_ in found)
        return
    pieces = [
        tuple(tuple(own[at : at + 100]) for own in each)
        for each in whole
        for at in range(0, len(each[0]), 100)
    ]
    assert sorted(piece[:3] for piece in found) == sorted(pieces)
    if packing == "none":
        assert [piece[:3] for piece in found] == pieces and rows["document_ids"].max() == 1
    else:
        assert rows["padding_mask"].mean() > 0.9


@given(st.lists(st.integers(1, 30), min_size=1, max_size=30), st.integers(1, 12))
def test_best_fit_fills_rows_as_the_textbook_does(lengths, width):
    loads = []
    for size in sorted(
        (min(width, each - at) for each in lengths for at in range(0, each, width)), reverse=True
    ):
        fullest = max((load for load in loads if load + size <= width), default=0)
        loads = [*loads[: loads.index(fullest)], *loads[loads.index(fullest) + 1 :]] if fullest else loads
        loads.append(fullest + size)
    start, size, row = PACKERS["best_fit"](np.array(lengths), width)
    assert sorted(np.bincount(row, size)) == sorted(loads)
    assert sorted(
        at for first, count in zip(start, size, strict=True) for at in range(first, first + count)
    ) == [*range(sum(lengths))]


def test_best_fit_leaves_under_2_percent_padding_on_mrpc(config, reference, write):
    lines = (reference / "text/mrpc_train.tsv").read_text("utf-8").splitlines()[1:]
    texts, folder = [text for line in lines for text in line.split("\t")[3:]], model_folder("gpt2")
    input_fn = tfinput.load(
        config, files=write("a.txt", "\n".join(texts)), tokenizer=folder, max_len=512, packing="best_fit"
    )
    rows = rows_of(batches_of(input_fn("eval")))
    assert rows["padding_mask"].mean() > 0.98
    assert sorted(pieces_of(rows, "token_ids")) == sorted(
        ((*ids, 50256),) for ids in encoded(library(folder), texts)
    )


@pytest.mark.parametrize("batch_size", [4, {0: 2, 3: 6}], ids=str)
def test_a_masked_stream_is_the_same_when_shared_and_resumed(config, samples, batch_size):
    keys = {"tokenizer": samples / "bert", "objective": "masked", "layout": "palm", "num_epochs": 2}
    input_fn = tfinput.load(config, files=config["files"]["eval"], batch_size=batch_size, **keys)
    whole = batches_of(input_fn("train"))
    halves = [batches_of(input_fn("train", start_step=2, rank=rank, size=2)) for rank in range(2)]
    np.testing.assert_equal(
        [rows_of(shares) for shares in zip(*halves, strict=True)], [rows_of([b]) for b in whole[2:]]
    )
    features, labels = input_fn("train").element_spec
    features.pop("valid")
    assert (features, labels) == input_fn.splits.bound("train").spec(4 if batch_size == 4 else None)


def test_masking_hides_15_percent_afresh_and_never_a_special_token(config, samples, write):
    rng = random.Random(0)
    texts = [" ".join(rng.choices([*WORDS, "[SEP]", "中"], k=rng.randint(1, 250))) + " a" for _ in range(600)]
    path = write("a.jsonl", jsonl({"text": text} for text in texts))
    keys = {"tokenizer": samples / "bert", "objective": "masked", "shuffle": False, "num_epochs": 2}
    rows = rows_of(
        batches_of(tfinput.load(config, files=path, batch_size=64, keep_special_tokens=True, **keys)("train"))
    )
    chosen, given_ids = rows["target_weights"] > 0, rows["token_ids"]
    rows["original"] = original = np.where(chosen, rows["targets"], given_ids)
    documents = encoded(library(samples / "bert"), texts, marks=False)
    pieces = [((CLS, *ids[at : at + 98], END),) for ids in documents for at in range(0, len(ids), 98)]
    assert collections.Counter(pieces_of(rows, "original")) == collections.Counter(pieces * 2)
    may_hide = np.isin(original, [IDS[word] for word in WORDS])
    assert not chosen[~may_hide].any()
    assert chosen[may_hide].mean() == pytest.approx(0.15, abs=0.004)
    hidden, kept = given_ids[chosen] == MASK, given_ids[chosen] == original[chosen]
    assert (hidden.mean(), kept.mean()) == pytest.approx((0.8, 0.1), abs=0.01)
    assert set(given_ids[chosen][~hidden]) == set(range(len(SPECIALS), len(VOCABULARY)))
    # Draws are independent between epochs, rows and neighbours.
    for one, other in np.split(chosen, 2), (chosen[1:], chosen[:-1]), (chosen[:, 1:], chosen[:, :-1]):
        assert 0.1 < other[one].mean() < 0.17


def test_prediction_keeps_the_files_order_and_leaves_a_prompt_open(config, samples, write):
    path = write("a.csv", 'prompt,id\nb,1\n"",2\na a a,3\n')
    [batch] = batches_of(
        tfinput.load(config, files=path, tokenizer=samples / "bert", max_len=4, batch_size=3)("predict")
    )
    assert batch["token_ids"].tolist() == [
        [CLS, IDS["b"], PAD, PAD],
        [CLS, PAD, PAD, PAD],
        [CLS, *[IDS["a"]] * 3],
    ]
    with pytest.raises(tfinput.DataError, match="no column 'completion'"):
        tfinput.load(config, files=path).steps("train")


@pytest.fixture
def prompted(config, write):
    def load(examples, **keys):
        rows = ({"prompt": prompt, "completion": completion} for prompt, completion in examples)
        return tfinput.load({**config, "max_len": 8}, files=write("a.jsonl", jsonl(rows)), **keys)

    return load


def scored(input_fn):
    """Returns each evaluated row's tokens, with a star on those that are targets."""
    rows = rows_of(batches_of(input_fn("eval")))
    stars = np.roll(rows["target_weights"], int(input_fn.config.objective == "causal"), axis=1)
    return [
        " ".join(VOCABULARY[each] + "*" * int(star) for each, star in zip(ids[real > 0], own, strict=False))
        for ids, own, real in zip(rows["token_ids"], stars, rows["padding_mask"], strict=True)
    ]


def test_a_prompt_and_its_completion_are_one_text(prompted, samples):
    examples = [("the fer", "ry a"), ("a ", "b"), ("a", "b"), ("a", "")]
    assert scored(prompted(examples)) == ["the ferry* a* [SEP]*", "a b* [SEP]*", "a ##b* [SEP]*", "a [SEP]*"]
    assert scored(prompted([("a b ", "c"), ("", ""), ("", "d"), ("e", " f g")], packing="concatenate")) == [
        "a b c* [SEP]* e f* g* [SEP]*",
        "d [SEP]*",
    ]
    masked = prompted(examples, tokenizer=samples / "bert", objective="masked", mask_rate=1)
    rows = rows_of(batches_of(masked("eval")))
    assert [VOCABULARY[each] for each in rows["targets"][rows["target_weights"] > 0]] == [
        "ferry",
        "a",
        "b",
        "##b",
    ]


@pytest.mark.integration
@pytest.mark.parametrize("model", ["gpt2", "xlm-r"])
def test_real_ids_are_those_of_the_whole_text_wherever_it_is_parted(prompted, model):
    text, folder = "The capital is  Paris,\n\nnaïve 北京.", model_folder(model)
    examples = [(text[:at], text[at:]) for at in range(len(text) + 1)]
    rows = rows_of(batches_of(prompted(examples, tokenizer=folder, max_len=32)("eval")))
    [expected] = encoded(library(folder), [text + "<|endoftext|>" * (model == "gpt2")])
    assert (rows["token_ids"][:, : len(expected)] == expected).all()
    assert (rows["padding_mask"].sum(axis=1) == len(expected)).all()
    for at in len("The capital"), len("The capital "), len("The capital i"):
        assert (
            library(folder).decode(rows["targets"][at][rows["target_weights"][at] > 0].tolist()).split()[0]
            == "is"
        )


@pytest.mark.integration
@pytest.mark.parametrize("model", ["gpt2", "smollm2", "roberta"])
def test_a_token_weighs_1_just_if_it_holds_some_of_the_completion(prompted, model):
    folder, rng, fragments = (
        model_folder(model),
        random.Random(0),
        ["\n", "\n\n", " ", "   ", "###", "is", "Par", "1"],
    )
    examples = [("Q:\n\n", "Paris"), ("def f():\n    ", "return")] + [
        ("Q" + "".join(rng.choices(fragments, k=4)), "".join(rng.choices(fragments, k=3))) for _ in range(200)
    ]
    rows, whole = (
        rows_of(batches_of(prompted(examples, tokenizer=folder, max_len=32)("eval"))),
        library(folder),
    )
    for (prompt, completion), targets, weights in zip(
        examples, rows["targets"], rows["target_weights"], strict=True
    ):
        counted = targets[weights > 0][:-1].tolist()
        assert len(whole.decode(counted[1:])) < len(completion) <= len(whole.decode(counted)), prompt


def test_by_default_keras_hub_packs_only_plain_text_for_training(config, prompted, write):
    def rows(input_fn):
        return [len(input_fn.splits.source(mode)) for mode in ("train", "eval", "predict")]

    examples = [("a ", "b")] * 4
    assert rows(tfinput.load(config, files=write("a.txt", "a b\n" * 4), max_len=8)) == [2, 4, 4]
    assert rows(prompted(examples)) == [4, 4, 4]
    assert (
        rows(prompted(examples, layout="palm")) == rows(prompted(examples, packing="best_fit")) == [2, 2, 4]
    )


@pytest.mark.parametrize("keys", [{}, {"objective": "masked"}, {"packing": "concatenate"}], ids=str)
def test_an_example_over_max_len_is_never_split(prompted, keys):
    fits, over = ("a " * 6, "b"), ("a " * 9, "b")
    input_fn = prompted([fits] * 99 + [over], batch_size=1, **keys)
    with pytest.warns(UserWarning, match="line 100 has 1. tokens, and 1 of 100 examples.*left out"):
        assert input_fn.steps("train") == 99
    assert "Longer than max_len, 8, and so left out: 1 (1.0%)" in input_fn.describe("train")
    for mode in "eval", "predict":
        with pytest.raises(tfinput.DataError, match=r"line 100.*Raise max_len to 1., or set too_long: cut"):
            input_fn.steps(mode)
    with pytest.raises(tfinput.DataError, match=r"1 of 99 examples.*too_long: skip"):
        prompted([fits] * 98 + [over], **keys).steps("train")
    input_fn = prompted([over, fits], too_long="skip", batch_size=1, **keys)
    with pytest.warns(UserWarning, match="1 of 2 examples"):
        assert input_fn.steps("train") == input_fn.steps("eval") == 1
    with pytest.raises(tfinput.DataError, match="Prediction skips no row"):
        input_fn.steps("predict")
    with pytest.raises(tfinput.DataError, match=r"1 of 1 examples.*Raise max_len"):
        prompted([over], too_long="skip", **keys).steps("train")


@pytest.mark.filterwarnings("ignore:.*They are cut")
def test_a_cut_example_keeps_its_marks_and_the_tokens_at_its_seam(config, prompted, samples, write):
    keys, long = {"tokenizer": samples / "bert", "too_long": "cut"}, "a b c d e f g h "
    assert scored(prompted([(long, "x"), ("x ", long), (long, long)], **keys)) == [
        "[CLS] d e f g h x* [SEP]*",
        "[CLS] x a* b* c* d* e*",
        "[CLS] f g h a* b* c*",
    ]
    path = write("b.jsonl", jsonl([{"prompt": long}]))
    [batch] = batches_of(tfinput.load(config, files=path, max_len=4, batch_size=1, **keys)("predict"))
    assert [VOCABULARY[each] for each in batch["token_ids"][0]] == ["[CLS]", "f", "g", "h"]


def test_for_keras_gives_what_a_causal_model_takes(config):
    input_fn = tfinput.load(config, batch_size=13, packing="best_fit")
    x, y, weights = list(input_fn.for_keras("eval").as_numpy_iterator())[-1]
    features, labels = batches_of(input_fn("eval"))[-1]
    assert x.keys() == {"token_ids", "padding_mask"} and not features["valid"].all()
    real = features["valid"] > 0
    np.testing.assert_equal((y, weights), (labels["targets"][real], labels["target_weights"][real]))


def test_data_sets_mixed_by_example_share_no_row(config, write):
    members = {
        word: tfinput.load(config, files=write(f"{word}.txt", f"{word}\n" * 130), batch_size=60)
        for word in "ab"
    }
    features, _ = next(tfinput.mix(members, [3, 1], mix_by="example")("train").as_numpy_iterator())
    kinds = collections.Counter(frozenset(row) - {END, PAD} for row in features["token_ids"].tolist())
    assert kinds == {frozenset([IDS["a"]]): 45, frozenset([IDS["b"]]): 15}


@pytest.mark.integration
def test_the_service_gives_every_row_of_an_evaluation(config, cluster):
    def pieces(**keys):
        return sorted(
            pieces_of(rows_of(batches_of(tfinput.load(config, **keys)("eval"))), "token_ids", "targets")
        )

    assert pieces(service=cluster[0][1]) == pieces()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"max_len": 10**9}, "the limit is"),
        ({"mask_rate": 0.3}, "for objective: masked"),
        ({"columns": {"a": "text", "b": "prompt"}}, "Keep one kind"),
        ({"columns": {"text": "content"}}, "'content' is not ours"),
    ],
)
def test_wrong_keys(config, keys, message):
    with pytest.raises(tfinput.ConfigError, match=message):
        tfinput.load(config, **keys)


def test_a_table_without_text_is_refused(config, write):
    with pytest.raises(tfinput.DataError, match="no column 'text', only 'content'"):
        tfinput.load(config, files=write("a.jsonl", '{"content": "a"}')).steps()
    with pytest.raises(tfinput.DataError, match="no records"):
        tfinput.load(config, files=write("b.jsonl", '{"text": " "}')).steps()

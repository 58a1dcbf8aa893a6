"""Rows of ids, folders of texts, and what ties a language model's rows to new texts and to their files."""

import numpy as np
import pytest

import tfinput
from tests.text.chats import write_model
from tests.text.samples import VOCABULARY
from tests.text.test_any_tokenizer import jsonl
from tests.text.test_chats import stored, texts
from tests.text.test_language_model import MASK, PAD, rows_of
from tests.text.test_pairs import IDS, batches_of

BOOK = "\ufeffOne\r\ntwo\r\n\r\n \r\n  Three\r\n"


@pytest.fixture
def load(samples):
    def load_files(files, **keys):
        keys = {"tokenizer": samples / "gpt2", "max_len": 6, "batch_size": 4, **keys}
        return tfinput.load(task="language_model", files=files, **keys)

    return load_files


def listed(input_fn, mode="eval"):
    return [(ids.tolist(), ids[scored].tolist()) for ids, scored in stored(input_fn, mode)]


def test_ids_are_taken_as_they_are_without_their_padding(load, write):
    rows = [
        {"input_ids": [0, 7, 8, 9], "attention_mask": [0, 1, 1, 1], "labels": 1},
        {"input_ids": [], "labels": 0},
        {"input_ids": list(range(10, 18)), "labels": 0},
    ]
    batch = rows_of(batches_of(load(write("a.jsonl", jsonl(rows)))("eval")))
    assert batch["token_ids"].tolist() == [[7, 8, 9, 0, 0, 0], [*range(10, 16)], [16, 17, 0, 0, 0, 0]]
    assert batch["targets"].tolist() == [[8, 9, 0, 0, 0, 0], [*range(11, 17)], [17, 0, 0, 0, 0, 0]]
    assert (batch["target_weights"] == (batch["targets"] > 0)).all()


@pytest.mark.parametrize(
    "mask",
    [{"labels": [-100, -100, 9, -100]}, {"completion_mask": [0, 0, 1, 0]}, {"assistant_masks": [0, 0, 1, 0]}],
)
def test_ids_keep_their_own_loss_mask(load, write, mask):
    path = write("a.jsonl", jsonl([{"text": "a", "input_ids": [7, 8, 9, 10], **mask}]))
    assert listed(load(path)) == [([7, 8, 9, 10], [9])]
    without = write("b.jsonl", jsonl([{"input_ids": [5, 6]}]))
    assert listed(load([without, path])) == [([5, 6], [6]), ([7, 8, 9, 10], [9])]
    with pytest.raises(tfinput.DataError, match="Raise max_len to 4"):
        load(path, max_len=3).steps()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"input_ids": [7, 5000]}, "from 7 to 5000, but the tokenizer has"),
        ({"input_ids": [7, -100]}, "from -100 to 7"),
        ({"input_ids": [7, 1.5]}, "should be a list such as"),
        ({"input_ids": [7, 8], "labels": [8, -100]}, "neither its input_ids, unshifted, nor -100"),
        ({"input_ids": [7, 8], "labels": [1]}, "2 input_ids but 1 labels.*labels: null"),
        ({"input_ids": [7, 8], "attention_mask": [1, 2]}, "other values than 0 and 1"),
    ],
)
def test_wrong_ids(load, write, row, message):
    with pytest.raises(tfinput.DataError, match=f"line 1 has .*{message}"):
        load(write("a.jsonl", jsonl([row]))).steps()


@pytest.fixture
def books(tmp_path, load):
    model = write_model(tmp_path / "model", "qwen")

    def load_books(contents, pattern="", **keys):
        for name, text in contents.items():
            (tmp_path / "books" / name).parent.mkdir(exist_ok=True, parents=True)
            (tmp_path / "books" / name).write_bytes(text.encode())
        return load(f"{tmp_path}/books{pattern}", tokenizer=model, max_len=32, packing="none", **keys)

    return load_books


def documents(input_fn, mode="eval"):
    return [text.replace("⟦", "").removesuffix("<|im_end|>⟧") for text in texts(input_fn, mode)]


@pytest.mark.filterwarnings("ignore:.*empty.txt has no rows")
def test_a_document_is_a_file_of_a_folder_and_a_line_of_a_file(books):
    others = dict.fromkeys(["README.txt", ".hidden.txt", ".git/c.txt", "cover.jpg", "index.csv"], "No")
    lines, whole = ["One", "two", "  Three"], "One\ntwo\n\n \n  Three\n"
    assert documents(books({"a.txt": BOOK, "deep/b.TXT": "Four", "empty.txt": "", **others})) == [
        whole,
        "Four",
    ]
    assert documents(books({}, "/a.txt")) == documents(books({}, "/a*.txt")) == lines
    assert documents(books({}, "/a.txt", document="file")) == [whole]
    assert documents(books({}, "/", document="line")) == [*lines, "Four"]
    paragraphs = books({}, document="paragraph")
    assert documents(paragraphs) == ["One\ntwo", "  Three", "Four"]
    assert [(each.path[-5:], each.line) for each in paragraphs.origins()] == [
        ("a.txt", 1),
        ("a.txt", 5),
        ("b.TXT", 1),
    ]


def test_other_files_are_text_only_if_the_config_says_so(books):
    with pytest.raises(tfinput.DataError, match=r"no \.txt files.*file_format: text"):
        books({"a.py": "x = 1\n"}).steps()
    assert documents(books({}, file_format="text")) == ["x = 1\n"]
    with pytest.raises(tfinput.DataError, match=r"Give a pattern, such as .*\*\.jsonl"):
        books({"a.jsonl": '{"text": "a"}'}).steps()


def test_a_folder_may_have_splits(books):
    input_fn = books({"train/x/a.txt": "A", "valid.txt": "B", "extra/c.txt": "C"})
    assert (documents(input_fn, "train"), documents(input_fn)) == (["A"], ["B"])
    assert documents(books({}, splits={"eval": "extra"})) == ["C"]


def test_a_holdout_of_a_folder(books):
    contents = {f"author{number % 20}_{number}.txt": f"{number % 20}:{number % 40}" for number in range(80)}
    for keys, same in ({}, str), ({"holdout_by": r"author\d+"}, lambda text: text.partition(":")[0]):
        input_fn = books(contents, holdout=0.4, **keys)
        train, held = (documents(input_fn, mode) for mode in ("train", "eval"))
        assert train and held and len(train + held) == 80 and not set(map(same, train)) & set(map(same, held))


@pytest.mark.parametrize("keys", [{}, {"objective": "masked"}], ids=str)
def test_every_row_has_its_origin(load, write, samples, keys, monkeypatch):
    monkeypatch.setattr("tfinput.text.language_model.rows.WINDOW_TOKENS", 20)
    monkeypatch.setattr("tfinput.text.language_model.rows.WINDOW_ROWS", 1)
    rows = [
        {"id": letter, "text": f"{letter} " * (4 * (at % 4))}
        for at, letter in enumerate("bcdefghijklmnopqrstu")
    ]
    input_fn = load(write("a.jsonl", jsonl(rows)), tokenizer=samples / "bert", **keys)
    for mode in "predict", "eval":
        origins = input_fn.origins(mode)
        for (ids, _), origin in zip(stored(input_fn, mode), origins, strict=True):
            assert {VOCABULARY[each] for each in ids} <= {origin.id, "[CLS]", "[SEP]"}
            assert rows[origin.line - 1]["id"] == origin.id
        assert len({each.id for each in origins}) == (20 if mode == "predict" else 15)
    with pytest.raises(tfinput.ConfigError, match="packed"):
        load(input_fn.config.files.train, packing="best_fit").origins("eval")


@pytest.mark.parametrize("column", ["text", "prompt"])
def test_preprocess_gives_what_prediction_does(load, write, column):
    given = ["a b", "", "c"]
    input_fn = load(write("a.jsonl", jsonl({column: text} for text in given)), batch_size=3)
    [predicted] = batches_of(input_fn("predict"))
    predicted.pop("valid")
    np.testing.assert_equal(
        {key: each.numpy() for key, each in input_fn.preprocess(given).items()}, predicted
    )
    with pytest.raises(tfinput.DataError, match=r"longer than max_len.*too_long: cut"):
        input_fn.preprocess(["a", "b " * 9])


def test_mask_positions(load, write, samples):
    path = write("a.txt", "a b c d e f g h i j\n" * 300)
    keys = {
        "tokenizer": samples / "bert",
        "objective": "masked",
        "max_len": 12,
        "batch_size": 300,
        "mask_rate": 0.3,
    }
    x, y, weights = next(load(path, **keys).for_keras("eval").as_numpy_iterator())
    assert x.keys() == {"token_ids", "segment_ids", "padding_mask", "mask_positions"}
    assert (x["mask_positions"] == np.arange(12)).all() and y.shape == weights.shape == (300, 12)

    few = load(path, max_predictions=3, **keys)
    own, targets, counted = next(few.for_keras("eval").as_numpy_iterator())
    positions, real = own["mask_positions"], counted > 0
    assert (real.sum(axis=1) == np.minimum(weights.sum(axis=1), 3)).all()
    assert (targets == np.where(real, IDS["a"] + positions - 1, PAD)).all()
    # Nothing is hidden that is not asked for, and no part of a row is favoured.
    asked = (positions[:, :, None] == np.arange(12)).any(axis=1)
    assert (own["token_ids"][:, 1:-1] == IDS["a"] + np.arange(10))[~asked[:, 1:-1]].all()
    assert asked[:, 1:6].mean() == pytest.approx(asked[:, 6:11].mean(), abs=0.05)
    assert (np.take_along_axis(own["token_ids"], positions, 1)[real] == MASK).mean() == pytest.approx(
        0.8, abs=0.05
    )
    features, labels = few("eval").element_spec
    features.pop("valid")
    assert (features, labels) == few.splits.bound("eval").spec(300)
    filled = load(path, max_predictions=3, keep_special_tokens=True, **keys).preprocess(["a [MASK] b [MASK]"])
    assert filled["mask_positions"].numpy().tolist() == [[2, 4, 0]]

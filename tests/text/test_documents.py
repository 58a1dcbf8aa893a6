import collections
import csv
import json
import random
import sys

import numpy as np
import pytest
import tensorflow as tf
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

import tfinput
from tfinput import ConfigError, DataError, Documents
from tfinput.text.documents.terms import lower


def jsonl(*documents):
    return "".join(json.dumps(document) + "\n" for document in documents)


def everything(input_fn, mode="eval"):
    """Returns the features and labels of all real rows, in one dict."""
    batches = [{**features, **labels} for features, labels in input_fn(mode).as_numpy_iterator()]
    return {
        name: np.concatenate([batch[name][batch["valid"] > 0] for batch in batches]) for name in batches[0]
    }


def named(input_fn, name, vector):
    return {input_fn.dictionaries[name][index]: vector[index] for index in np.flatnonzero(vector)}


def check_against_scikit_learn(path, texts, max_size):
    documents = Documents()
    for weighting in ("count", "binary", "tfidf"):
        documents.input("text", "bow", name=weighting, weighting=weighting, max_size=max_size)
    input_fn = documents.build(path)
    ours, words = everything(input_fn), input_fn.dictionaries["count"][1:]
    rule = {"token_pattern": r"[\w\u0307]+"}
    every_word = CountVectorizer(**rule)
    counts = every_word.fit_transform(texts)
    totals = dict(zip(every_word.get_feature_names_out(), counts.sum(axis=0).A1, strict=True))
    assert list(words) == sorted(totals, key=lambda word: (-totals[word], word))[: max_size - 1]
    assert np.array_equal(ours["count"].sum(axis=1), counts.sum(axis=1).A1)
    for name, peer in [
        ("count", CountVectorizer(vocabulary=words, **rule)),
        ("binary", CountVectorizer(vocabulary=words, binary=True, **rule)),
        ("tfidf", TfidfVectorizer(vocabulary=words, **rule)),
    ]:
        np.testing.assert_allclose(ours[name][:, 1:], peer.fit_transform(texts).toarray(), atol=1e-6)


def test_bow_equals_scikit_learn(write):
    rng = random.Random(0)
    texts = ["".join(rng.choices("abcAÇçΣ_1中 ,.-'’\n\t\xa0\0😀", k=rng.randint(0, 40))) for _ in range(1100)]
    check_against_scikit_learn(write("a.jsonl", jsonl(*({"text": text} for text in texts))), texts, 200)


def test_bow_equals_scikit_learn_on_turkish_news(reference):
    path = reference / "text/ttc4900_eval.csv"
    with open(path, encoding="utf-8", newline="") as file:
        check_against_scikit_learn(path, [row["text"] for row in csv.DictReader(file)], 3000)


@pytest.mark.parametrize(("language", "expected"), [("tr", "ığdır izmir"), ("en", "iğdir i̇zmi̇r")])
def test_lower_casing_follows_the_locale(language, expected):
    assert lower(tf.constant(["IĞDIR İZMİR"]), language).numpy()[0].decode() == expected


ARTICLES = [
    {
        "title": "IĞDIR ve I\u0307ZMİR",
        "text": "a b\n\nb b c\r\nd",
        "keywords": ["x y", "", "y"],
        "genre": "spor",
    },
    {"title": "ve", "text": None, "keywords": [], "genre": "Bilim "},
    {"title": "", "text": "c", "keywords": "y", "genre": "spor"},
]


def article_model():
    return (
        Documents(ngram_length=4)
        .input("title", "bow", locale="tr_TR", weighting="tfidf")
        .input("title", "tokenngrambow", locale="tr", window_length=2)
        .input("text", "bowsequence", window_length=2, max_size=3)
        .input("keywords", "bowsequence", name="each_keyword", window_length=4)
        .output("genre", "label")
        .output("keywords", "label", name="topics")
    )


@pytest.fixture(scope="module")
def articles(tmp_path_factory):
    path = tmp_path_factory.mktemp("articles") / "a.jsonl"
    path.write_text(jsonl(*ARTICLES))
    input_fn = article_model().build(path, batch_size=2)
    return input_fn, everything(input_fn), path


def test_dictionaries_go_by_frequency_and_then_by_code_point(articles):
    input_fn, _, _ = articles
    assert input_fn.dictionaries["title_bow"] == ("[UNK]", "ve", "izmir", "ığdır")
    assert input_fn.dictionaries["text"] == ("[UNK]", "b", "c")
    assert input_fn.input_sizes == {"title_bow": 4, "title_tokenngrambow": 10, "text": 3, "each_keyword": 3}
    assert input_fn.output_sizes == {"genre": 3, "topics": 3}


def test_sequences_are_cut_padded_and_masked(articles):
    input_fn, rows, _ = articles
    assert rows["text"].tolist() == [[[1, 1, 0], [0, 2, 1]], [[0, 0, 0]] * 2, [[0, 0, 1], [0, 0, 0]]]
    assert rows["text_mask"].tolist() == [[1, 1], [0, 0], [1, 0]]
    assert [named(input_fn, "each_keyword", row) for row in rows["each_keyword"][0]] == [
        {"x": 1, "y": 1}, {}, {"y": 1}, {},
    ]  # fmt: skip
    assert rows["each_keyword_mask"].tolist() == [[1, 1, 1, 0], [0, 0, 0, 0], [1, 0, 0, 0]]
    tokens = [named(input_fn, "title_tokenngrambow", row) for row in rows["title_tokenngrambow"][0]]
    assert tokens == [{"<ığd": 1, "ığdı": 1, "ğdır": 1, "dır>": 1}, {"<ve>": 1}]


def test_a_label_is_a_class_id_or_multi_hot(articles):
    input_fn, rows, _ = articles
    assert [input_fn.dictionaries["genre"][id_] for id_ in rows["genre"]] == ["spor", "Bilim", "spor"]
    assert [named(input_fn, "topics", row) for row in rows["topics"]] == [{"x y": 1, "y": 1}, {}, {"y": 1}]


def test_saved_dictionaries_give_identical_vectors_without_the_training_files(articles, tmp_path):
    input_fn, rows, path = articles
    input_fn.save_dictionaries(tmp_path / "model/dictionaries.json")
    loaded = article_model().build({"eval": path}, dictionaries=tmp_path / "model/dictionaries.json")
    np.testing.assert_equal(everything(loaded), rows)
    served = loaded.vectorize(
        [{key: each[key] for key in ("title", "text", "keywords")} for each in ARTICLES]
    )
    assert set(rows) - set(served) == {"genre", "topics", "valid"}
    np.testing.assert_equal({name: rows[name] for name in served}, {k: v.numpy() for k, v in served.items()})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "has version 2"),
        ('"tfinput-dictionaries"', '"other"', "not a dictionary file"),
        ('"locale": "tr"', '"locale": "en"', "fitted with locale 'en', not 'tr'"),
        ('"ngram_length": 4', '"ngram_length": 3', "fitted with ngram_length 3"),
        ('"genre"', '"kind"', "no dictionary for 'genre'"),
        ('"Bilim"', '"spor"', "an entry twice"),
        ('"izmir",', "", "an idf for each entry"),
        ('"lines"', '"pages"', "unknown sequencer"),
        ("]", "", "damaged"),
    ],
)
def test_a_dictionary_file_that_does_not_fit_is_refused(articles, tmp_path, old, new, message):
    input_fn, _, data = articles
    path = tmp_path / "dictionaries.json"
    input_fn.save_dictionaries(path)
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(DataError, match=message):
        article_model().build(data, dictionaries=path)


def test_only_the_dictionaries_of_texts_see_just_the_sample(write):
    path = write("a.csv", "text,genre,tags\na,x,p; q\nb b,y,q\n")
    documents = Documents(limit_sample_size=1).input("text", "bow").output("genre", "label")
    rows = everything(documents.output("tags", "label", sequencer={"separator": ";"}).build(path))
    assert (rows["text"].tolist(), rows["genre"].tolist()) == ([[0, 1], [2, 0]], [1, 2])
    assert rows["tags"].tolist() == [[0, 1, 1], [0, 1, 0]]


def test_a_class_that_training_lacks_is_a_bad_row_unless_max_size_cut_the_classes(write):
    files = {
        "train": write("a.csv", "text,genre\na,spor\nb,y\n"),
        "eval": write("b.csv", "text,genre\nc,Spor\n"),
    }
    with pytest.raises(DataError, match=r"line 2 has the label 'Spor'.*Did you mean 'spor'"):
        Documents().input("text", "bow").output("genre", "label").build(files).steps("eval")
    assert (
        Documents().input("text", "bow").output("genre", "label", max_size=2).build(files).steps("eval") == 1
    )
    with pytest.raises(DataError, match="line 2 has the label 'Spor'"):
        Documents().input("text", "bow").output("genre", "label", max_size=3).build(files).steps("eval")
    with pytest.raises(DataError, match="the label 'B-Y'"):
        tagger().build({"train": write("a.conll", "a B-X\n"), "eval": write("b.conll", "a B-Y\n")}).steps(
            "eval"
        )
    many = write("c.csv", "text,genre\n" + "".join(f"a,{number}\n" for number in range(10_000)))
    with pytest.raises(DataError, match="Set its max_size to 10001"):
        Documents().input("text", "bow").output("genre", "label").build(many)


@pytest.mark.filterwarnings("ignore:.*unusable rows")
def test_a_data_frames_lists_and_rows_that_are_no_examples(write):
    content = """text,topics,stars\n[1],"['x y', 'z']",0\nb c,[],2\nd,['z'],-1\n,[],9\n"""
    documents = Documents().input("text", "tokenngrambow").output("topics", "label").output("stars", "label")
    with pytest.warns(UserWarning, match="skipped 2 unusable rows"):
        input_fn = documents.build(write("a.csv", content))
    rows = everything(input_fn, "eval")
    assert [named(input_fn, "topics", row) for row in rows["topics"]] == [{"x y": 1, "z": 1}, {}]
    assert (input_fn.dictionaries["stars"], rows["text_mask"].sum()) == (("[UNK]", "0", "2"), 3)


def test_a_text_in_brackets_among_others_stays_text(write):
    input_fn = (
        Documents(ngram_length=9).input("text", "tokenngrambow").build(write("a.csv", "text\n[1]\nb\n"))
    )
    assert input_fn.dictionaries["text"] == ("[UNK]", "<[1]>", "<b>")


def test_tasks_of_a_mixture_cannot_number_one_input_apart(write):
    def mixture(*texts):
        inputs = [{"field": "text", "processor": "bow"}]
        tasks = {
            text: {
                "task": "documents",
                "files": write(f"{ord(text)}.csv", f"text\n{text}\n"),
                "inputs": inputs,
            }
            for text in texts
        }
        return tfinput.load(task="mixture", tasks=tasks, batch_size=1)("train")

    mixture("a", "A")
    with pytest.raises(ConfigError, match="fill 'text' from different vocabularies"):
        mixture("a", "b")


def test_an_input_may_hold_minus_one_and_values_that_training_lacks(write):
    files = {
        "train": write("a.csv", "age,y\n-1,a\n0,a\n5;6,b\n"),
        "eval": write("b.csv", "age,y\n-1,a\n7,b\n"),
    }
    input_fn = Documents().input("age", "label").output("y", "label").build(files)
    assert [input_fn.dictionaries["age"][each] for each in everything(input_fn)["age"]] == ["-1", "[UNK]"]


def tagger(tokens="text", tags="text", **options):
    documents = Documents(ngram_length=30).input(tokens, "tokenngrambow", name="tokens", window_length=5)
    return documents.output(tags, "multilabeltags", name="tags", window_length=5, **options)


def tagged_tokens(input_fn):
    rows = everything(input_fn)
    assert np.array_equal(rows["tokens_mask"], rows["tags_mask"])
    return [
        [
            (*named(input_fn, "tokens", tokens[place]), set(named(input_fn, "tags", tags[place])))
            for place in np.flatnonzero(mask)
        ]
        for tokens, tags, mask in zip(rows["tokens"], rows["tags"], rows["tags_mask"], strict=True)
    ]


@pytest.mark.parametrize("form", ["conll", "lines", "lists"])
def test_tags_stay_on_their_tokens(write, form):
    rng = random.Random(1)
    choices = {"tokens": ["a", "b", ",", "#", "-", "new york", "é"], "tags": ["O", "B-X", "B-X|I-Y"]}
    sizes = [rng.randint(1, 7) for _ in range(40)]
    documents = [{key: rng.choices(values, k=size) for key, values in choices.items()} for size in sizes]
    pairs = [list(zip(each["tokens"], each["tags"], strict=True)) for each in documents]
    texts = ["".join(f"{token}\t{tag}\tNN\n" for token, tag in each) for each in pairs]
    if form == "lists":
        input_fn = tagger("tokens", "tags").build(write("a.jsonl", jsonl(*documents)))
    elif form == "conll":
        input_fn = tagger(sequencer={"column": 1}).build(write("a.conll", "\n".join(texts)))
    else:
        spaced = [text if "new york" in text else text.replace("\t", "  ") for text in texts]
        path = write("a.jsonl", jsonl(*({"text": text.replace("\n", " \r\n\n")} for text in spaced)))
        input_fn = tagger(sequencer={"column": -2}).build(path)
    assert tagged_tokens(input_fn) == [
        [(f"<{token}>", set(tag.split("|"))) for token, tag in p[:5]] for p in pairs
    ]


def test_conllu_gives_its_words_and_parts_of_speech(write):
    lines = ["\t".join([*token, *"_" * 6]) for token in (("1", "zu", "_", "ADP"), ("2", "dem", "_", "DET"))]
    assert tagged_tokens(tagger().build(write("a.conllu", "\n".join(lines)))) == [
        [("<zu>", {"ADP"}), ("<dem>", {"DET"})]
    ]


def test_the_turkish_tags_are_all_counted(reference):
    path = reference / "text/turkish_wikiner_dev.conll"
    documents = (
        Documents().input("text", "bow", max_size=5).output("text", "multilabeltags", window_length=200)
    )
    input_fn = documents.build(path)
    counts = everything(input_fn)["text_multilabeltags"].sum(axis=(0, 1))
    lines = filter(str.strip, path.read_text("utf-8").split("\n"))
    assert named(input_fn, "text_multilabeltags", counts) == collections.Counter(x.split()[-1] for x in lines)
    assert "o" not in input_fn.dictionaries["text_bow"]


def test_masks_are_the_keras_sample_weights(write):
    input_fn = tagger().build(write("a.conll", "a O\nb O\n"), batch_size=2)
    [(_, _, weights)] = input_fn.for_keras("eval", "tokens", "tags").as_numpy_iterator()
    assert weights.tolist() == [[1, 1, 0, 0, 0]]


@pytest.mark.parametrize(
    ("documents", "content", "message"),
    [
        (tagger("a", "b"), {"a": ["x", "y"], "b": ["O"]}, "1 tags in 'b' for 2 tokens in 'a'"),
        (tagger(), {"text": "x O\ny"}, "token line 'y'"),
        (tagger(), {"text": "x\ny"}, "token line 'x'"),
        (tagger(), {"text": "x O\nnew york O"}, "token line 'new york O'"),
        (Documents().input("a", "bow").output("b", "label"), {"a": "x", "b": " "}, "no label in 'b'"),
        (Documents().input("a", "bow").output("b", "label"), {"a": "x", "b": "2,25"}, 'separator: ","'),
        (Documents().input("a", "bow").output("b", "label"), {"a": "x", "b": "16 0"}, 'separator: " "'),
        (Documents().input("a", "bow"), {"a": {"b": 1}}, "flat list"),
    ],
)
def test_a_document_whose_labels_would_be_wrong_is_refused(write, documents, content, message):
    with pytest.raises(DataError, match=f"a.jsonl: line 1 .*{message}"):
        documents.build(write("a.jsonl", jsonl(content)))


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ({"processor": "bag"}, "processor"),
        ({"locale": "turkish"}, "two-letter"),
        ({"sequencer": "pages"}, "words, lines"),
        ({"window_length": 5}, "window_length is for"),
        ({"name": "valid"}, "two keys named 'valid'"),
        ({"maxsize": 5}, "Did you mean 'max_size'"),
    ],
)
def test_wrong_keys(feature, message):
    with pytest.raises(ConfigError, match=message):
        tfinput.load(task="documents", files="a.csv", inputs=[{"field": "a", "processor": "bow", **feature}])


def test_documents_need_no_tokenizers(write, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    input_fn = tagger().build(write("a.conll", "Çay O\n"))
    assert input_fn.vectorize([{"text": "ÇAY"}])["tokens"][0, 0].numpy().tolist() == [0, 1]


@pytest.mark.filterwarnings("ignore:.*means that it has none")
def test_minus_one_beside_zero_must_be_settled_and_a_dash_is_no_class(write):
    def classes(labels, **keys):
        path = write("a.csv", "text,y\n" + "".join(f"a,{label}\n" for label in labels.split()))
        input_fn = Documents().input("text", "bow").output("y", "label").build(path, **keys)
        return [input_fn.dictionaries["y"][each] for each in everything(input_fn)["y"]]

    with pytest.raises(ConfigError, match=r"Set classes: \[-1, 0, 1\]"):
        classes("-1 0 1")
    assert classes("-1 0 1", classes=[-1, 0, 1]) == ["-1", "0", "1"]
    assert classes("-1 0 1", classes=[0, 1]) == classes("0 NA 1") == ["0", "1"]
    assert classes("x - y") == ["x", "y"]


def test_changed_classes_are_kept_with_the_dictionaries(write, tmp_path):
    rows = [("a", ["p", "q"]), ("b", ["q"]), ("c", ["r"]), ("d", ["p"]), ("b", [])]
    path = write(
        "a.jsonl", jsonl(*({"text": "w", "genre": genre, "topics": topics} for genre, topics in rows))
    )
    documents = Documents().input("text", "bow").output("genre", "label").output("topics", "label")

    def found(input_fn):
        batch = everything(input_fn)
        genres = [input_fn.dictionaries["genre"][each] for each in batch["genre"]]
        return " ".join(
            genre + "".join(named(input_fn, "topics", row))
            for genre, row in zip(genres, batch["topics"], strict=True)
        )

    input_fn = documents.build(path, rename_classes={"a": "x", "b": "x", "r": "q"}, classes=["c", "x"])
    assert input_fn.dictionaries["genre"] == ("[UNK]", "c", "x") and found(input_fn) == "xqp xq cq x"
    input_fn.save_dictionaries(tmp_path / "d.json")
    assert found(documents.build({"eval": path}, dictionaries=tmp_path / "d.json")) == "xqp xq cq x"
    with pytest.raises(DataError, match="was fitted with classes"):
        documents.build(path, dictionaries=tmp_path / "d.json", classes=["x", "c"])
    assert found(documents.build(path, classes=["r", "p"])) == "ap b cr dp b"
    other = write("b.jsonl", jsonl(*({"text": "w", "genre": genre, "topics": ["p"]} for genre in "ex")))
    changes = {"rename_classes": {"e": "c", "a": "x"}, "classes": ["c", "x"]}
    assert found(documents.build({"train": path, "eval": other}, **changes)) == "cp xp"
    with pytest.raises(ConfigError, match="there is no class 'z'"):
        documents.build(path, classes=["z"])


def test_a_token_whose_entity_is_left_out_is_outside(write):
    input_fn = tagger().build(write("a.conll", "a B-X\nb B-Y\nc B-X|I-Y\nd O\n"), classes=["X"])
    assert [tags for _, tags in tagged_tokens(input_fn)[0]] == [{"B-X"}, {"O"}, {"B-X"}, {"O"}]

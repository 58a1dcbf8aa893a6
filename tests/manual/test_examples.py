"""Runs the `python` blocks of each page as one program, and checks what it prints and leaves in its variables.

Blocks marked `py` are left out: they need libraries that the tests' own environment lacks.
"""

import ast
import math
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from seqeval.metrics import f1_score

import tfinput
from tests.manual import answers
from tests.manual.pages import PAGES, blocks
from tests.text.samples import FILLERS, TOPICS


def augmentation(left, printed):
    white, seed = tf.fill([100, 200, 3], tf.constant(255, tf.uint8)), tf.constant([1, 2], tf.int64)
    top, start = tf.random.stateless_uniform([2], seed).numpy() * (100, 200)
    boxes = tf.constant([[top + 1, start + 1, top + 29, start + 29], [0, 0, 100, 200]], tf.float32)
    cut = left.cut_out(
        tfinput.Sample(white, boxes, tf.constant([1, 2], tf.int64), tf.zeros(2, tf.bool)), seed
    )
    expected = white.numpy()
    expected[math.ceil(top) :, math.ceil(start) :][:30, :30] = 114
    assert np.array_equal(cut.image, expected) and cut.classes.numpy().tolist() == [2]

    block = np.zeros((40, 60, 3), np.uint8)
    block[5:15, 20:50] = 255
    turns = set()
    for seed in range(8):
        image, [box], _ = left.albument(block, np.float32([[5, 20, 15, 50]]), [seed])
        lit = np.argwhere(image[..., 0] > 127)
        np.testing.assert_allclose(box, [*lit.min(axis=0), *lit.max(axis=0) + 1], atol=1)
        turns.add(image.shape)
    assert len(turns) == 2


def detection(left, printed):
    features, labels = left.example["features"], left.example["labels"]
    classes = [each["category_id"] for each in answers.drawn_objects(int(features["source_ids"]))]
    assert labels["groundtruth_classes"].numpy().ravel().tolist() == classes + [-1] * (100 - len(classes))

    # Of the sparse batch, each positive anchor and its deltas give one of the image's boxes.
    anchors = np.concatenate([np.reshape(level, (-1, 4)) for level in left.sparse.anchors.values()])
    positives = np.argwhere(left.labels["score_targets"] == 1)
    assert len(positives) >= np.sum(left.labels["gt_classes"] > 0) / 2 > 0
    for row, slot in positives:
        low, high = anchors[left.labels["anchor_indices"][row, slot]].reshape(2, 2)
        shift, growth = left.labels["box_targets"][row, slot].numpy().reshape(2, 2)
        centre, sides = (low + high) / 2 + shift * (high - low), np.exp(growth) * (high - low)
        box = np.concatenate([centre - sides / 2, centre + sides / 2])
        assert np.abs(left.labels["gt_boxes"][row] - box).max(axis=1).min() < 0.01


def documents(left, printed):
    words = {word.replace("İ", "i").lower() for each in (FILLERS, *TOPICS.values()) for word in each}
    assert sorted(left.serving.dictionaries["text"]) == sorted(["[UNK]", *words])
    assert sorted(ast.literal_eval(printed[1])) == sorted(["[UNK]", *TOPICS])
    assert f"'text': {len(words) + 1}" in printed[0] and printed[0].endswith("{'genre': 4}")
    found = np.array(left.serving.dictionaries["text"])[np.ravel(left.features["text"]) > 0]
    assert set(found) - {"[UNK]"} == {"borsa", "bugün"}


def language_models(left, printed):
    tokens = sum(len(answers.token_ids(text)) + 1 for text in answers.field("corpus/train.jsonl", "text"))
    fewest = math.ceil(tokens / 256 / 8)
    assert int(printed[0]) in (fewest, fewest + 1)

    # A change to each row's first document reaches none of the others.
    first = np.equal(left.documents, 1)
    others = np.greater(left.documents, 1)
    changed = left.tokens + first[..., None].astype(np.float32)
    attended = left.attention(changed, changed, attention_mask=left.same_document, use_causal_mask=True)
    moved = np.abs(attended - left.attended).max(axis=-1) > 1e-6
    assert others.any() and moved[first].all() and not moved[others].any()


def long_runs(left, printed):
    assert left.resume.step == tfinput.checkpoint_step(left.model) == 10
    trained = left.model.get_weights()
    left.model.set_weights([np.zeros_like(each) for each in trained])
    assert tfinput.Resume("run", left.model).step == 10
    np.testing.assert_equal(left.model.get_weights(), trained)


def mixing(left, printed):
    # Of 1,000 steps of 32 rows, 3 in 5 go to 400 pairs and the others to 120 news items.
    assert printed == [
        "paraphrase: 60% of the steps, 48 passes in 1,000 steps",
        "topic: 40% of the steps, 107 passes in 1,000 steps",
    ]
    topics = np.concatenate([labels["topic.label_ids"] for _, labels in left.topic_eval])[:30]
    assert [["spor", "ekonomi", "sağlık"][n] for n in topics] == [topic for _, topic in answers.topics("dev")]


def models(left, printed):
    with Image.open("tfinput-demo/images/000001.jpg") as photo:
        shrunk_by = max(photo.size) / 128
    [(name, box)] = [line.split(" ", 1) for line in printed if line.startswith("block")]
    np.testing.assert_allclose(
        np.float32(box.strip("[]").split()), np.multiply([8, 8, 64, 40], shrunk_by), atol=1
    )
    assert name == "block"


def images(left, printed):
    assert sorted(left.input_fn.file_names("predict").values()) == [f"{n:06d}.jpg" for n in range(1, 13)]
    photos = tf.io.read_file("tfinput-demo/images/000001.jpg")[None]
    np.testing.assert_array_equal(
        tf.saved_model.load("exported").serve(photos)["images"][0], left.features["images"][0]
    )


def storage(left, printed):
    whole, _ = next(iter(left.input_fn("train", start_step=50_000)))
    assert left.features["source_ids"].numpy().tolist() == whole["source_ids"][12:].numpy().tolist()


def tables(left, printed):
    batches = [features for features, _ in left.input_fn("eval").as_numpy_iterator()]
    titles = [
        [*answers.token_ids(title), answers.IDS["[SEP]"]]
        for title in answers.field("news/train.jsonl", "title")
    ]
    found = [each["token_ids"][(each["padding_mask"] > 0) & (each["valid"][:, None] > 0)] for each in batches]
    assert np.concatenate(found).tolist() == np.concatenate(titles).tolist()


def seq2seq(left, printed):
    valid = left.features["valid"].numpy() > 0
    summaries = answers.field("summaries/train.jsonl", "summary")
    expected = [summaries[each.line - 1] for each in left.input_fn.origins("eval")]
    assert np.array(left.summaries)[valid].tolist() == expected[: valid.sum()] and 15 < len(expected) < 45
    assert np.prod(left.features["encoder_token_ids"].shape) <= 8192


def tagging(left, printed):
    # The model sees one token at a time, so a word's tag is that of its first piece alone.
    best = left.model.predict_on_batch(np.arange(len(answers.IDS))[None])[0].argmax(-1)
    sentences = answers.sentences("dev")
    tags = [
        [left.input_fn.class_names[best[answers.token_ids(word)[0]]] for word, _ in each]
        for each in sentences
    ]
    assert left.f1 == f1_score([[tag for _, tag in each] for each in sentences], tags) > 0.3
    [entities] = left.entities
    assert entities and all(left.texts[0][each.start : each.end] == each.text for each in entities)


def text(left, printed):
    topics, lines = sorted(TOPICS), answers.lines("news/dev.csv")
    assert list(left.input_fn.class_names.values()) == topics and len(left.names) == 2
    for (origin, name), (news, _) in zip(left.predicted, answers.topics("dev"), strict=True):
        assert news.split("\n")[0] in lines[origin.line - 1] and name in topics
    scores = left.model.predict(left.input_fn.preprocess([news for news, _ in answers.topics("dev")]))
    assert [name for _, name in left.predicted] == [topics[best] for best in scores.argmax(axis=1)]
    assert left.shapes == {(32, 32), (16, 48), (16, 64)}  # Rows come in multiples of 8.
    assert len(left.batch["token_ids"]) == 400 % 32


def tokenizers(left, printed):
    found = [
        ids[real.ravel() > 0].tolist()
        for features, _ in left.input_fn("eval").as_numpy_iterator()
        for ids, real, valid in zip(
            features["token_ids"], features["input_mask"], features["valid"], strict=True
        )
        if valid
    ]
    assert sorted(found) == sorted(ids for ids, _, _ in answers.pairs("dev", 128))


def training(left, printed):
    assert tfinput.checkpoint_step(left.model) == 12 // 4
    batch = next(left.batches)
    mean = np.mean(left.input_fn.finish(*batch)[0]["images"])
    assert float(left.strategy.run(left.train_step, batch)) == pytest.approx(mean, abs=1e-4)


def your_own_task(left, printed):
    features, labels = next(left.input_fn("eval").as_numpy_iterator())
    assert labels["label"].tolist() == [0] * 6 + [1] * 2
    for image, path in zip(features["images"], sorted(Path("photos").glob("*/*.jpg")), strict=False):
        with Image.open(path) as photo:
            np.testing.assert_allclose(image.mean(axis=(0, 1)), np.mean(photo, axis=(0, 1)) / 255, atol=0.01)


CHECKS = {
    check.__name__.replace("_", "-"): check
    for check in (augmentation, detection, documents, images, language_models, long_runs, mixing, models, storage,
                  seq2seq, tables, tagging, text, tokenizers, training, your_own_task)
}  # fmt: skip


@pytest.mark.integration
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.stem
)
def test_a_page_s_examples_do_what_it_says(among_the_files, capsys, page):
    # AutoGraph reads a function's source, so the examples have to be in a file.
    script, variables = Path(f"{page.stem}_examples.py").resolve(), {"__name__": "examples"}
    script.write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    exec(compile(script.read_text(encoding="utf-8"), str(script), "exec"), variables)
    if page.stem in CHECKS:
        CHECKS[page.stem](SimpleNamespace(**variables), capsys.readouterr().out.splitlines())


def test_an_example_has_a_check_here_or_asserts_its_own_result():
    examples = {page.stem: blocks(page, "python") for page in PAGES}
    assert [name for name in CHECKS if not examples.get(name)] == []
    unchecked = [block for name in examples.keys() - CHECKS.keys() for block in examples[name]]
    assert [block for block in unchecked if not re.search(r"^\s*assert ", block, re.MULTILINE)] == []

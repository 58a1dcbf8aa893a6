"""Writes the data of the released streams. expected.json depends on every value here, so only add to it."""

import io
import json
import string

import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw

from tests.commands import run

WORDS = "the ferry baker garden train leaves opens early late today again north quiet small old".split()  # noqa: SIM905
SPECIALS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
# Landscape and portrait, and two that are larger than the output.
SIZES = [(40, 60), (64, 96), (70, 44), (150, 200), (33, 47), (90, 50), (60, 60), (180, 120), (48, 80)]
OBJECTS = [2, 8, 1, 3, 0, 2, 4, 3, 1]


def write_all(folder):
    # NumPy promises that RandomState's draws never change.
    rng = np.random.RandomState(0)
    _write_detection(folder, rng)
    _write_text(folder, rng)
    for name, compression in (("plain", ""), ("zipped", "GZIP")):
        for shard, numbers in enumerate(np.split(np.arange(45), [11, 30])):
            with tf.io.TFRecordWriter(str(folder / f"{name}{shard}.tfrecord"), compression) as writer:
                for number in numbers:
                    writer.write(str(number))


def _write_detection(folder, rng):
    """Writes converted records as `coco`, and the same images as another converter's `foreign.tfrecord`."""
    (folder / "images").mkdir()
    images, annotations = [], []
    with tf.io.TFRecordWriter(str(folder / "foreign.tfrecord")) as writer:
        for number, ((height, width), count) in enumerate(zip(SIZES, OBJECTS, strict=True), 1):
            path = folder / "images" / f"{number}.{'jpg' if number % 2 else 'png'}"
            coarse = Image.fromarray(rng.randint(0, 256, (height // 4, width // 4, 3)).astype(np.uint8))
            coarse.resize((width, height), Image.Resampling.NEAREST).save(path)
            images.append({"id": number, "file_name": path.name, "height": height, "width": width})
            objects = [_triangle(rng, height, width, crowd=index == 2) for index in range(count)]
            for each in objects:
                annotations.append({**each, "id": len(annotations) + 1, "image_id": number})
            writer.write(_foreign_record(path, images[-1], objects))
    corners = ["top_left", "top_right", "bottom"]
    categories = [{"id": label, "name": f"class {label}", "keypoints": corners} for label in (1, 2, 3)]
    coco = folder / "coco.json"
    coco.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    flags = ["--annotations", coco, "--images", folder / "images", "--output", folder / "coco", "--shards", 2]
    run("-m", "tfinput", "convert", *flags)


def _triangle(rng, height, width, crowd):
    y, x = int(rng.randint(height // 2)), int(rng.randint(width // 2))
    high, wide = int(rng.randint(9, height // 2)), int(rng.randint(9, width // 2))
    return {
        "bbox": [x, y, wide, high],
        "segmentation": [[x, y, x + wide, y, x, y + high]],
        "keypoints": [x, y, 2, x + wide, y, 1, x, y + high, 2],
        "area": high * wide / 2,
        "iscrowd": int(crowd),
        "category_id": int(rng.choice([1, 1, 1, 1, 2, 2, 3])),
    }


def _foreign_record(path, image, objects):
    example = tf.train.Example()
    feature = example.features.feature
    feature["image/encoded"].bytes_list.value.append(path.read_bytes())
    feature["image/source_id"].bytes_list.value.append(path.name.encode())
    for each in objects:
        x, y, wide, high = np.divide(each["bbox"], [image["width"], image["height"]] * 2)
        for side, value in {"xmin": x, "ymin": y, "xmax": x + wide, "ymax": y + high}.items():
            feature[f"image/object/bbox/{side}"].float_list.value.append(value)
        feature["image/object/class/label"].int64_list.value.append(each["category_id"])
        feature["image/object/is_crowd"].int64_list.value.append(each["iscrowd"])
        mask, png = Image.new("L", (image["width"], image["height"])), io.BytesIO()
        left, top, wide, high = each["bbox"]
        ImageDraw.Draw(mask).rectangle((left, top, left + wide // 2, top + high - 1), 1)
        mask.save(png, "PNG")
        feature["image/object/mask"].bytes_list.value.append(png.getvalue())
    return example.SerializeToString()


def _write_text(folder, rng):
    def words(most):
        return [str(word) for word in rng.choice(WORDS, rng.randint(1, most))]

    def save(name, lines):
        (folder / name).write_text("".join(line + "\n" for line in lines), encoding="utf-8")

    letters = [prefix + letter for prefix in ("", "##") for letter in string.ascii_lowercase]
    vocabulary = [*SPECIALS, ".", *letters, *WORDS[:10]]
    save("vocab.txt", vocabulary)
    save("tokenizer.json", [json.dumps(_tokenizer(vocabulary))])
    for name, count in (("pairs.tsv", 60), ("more-pairs.tsv", 14)):
        rows = [
            [str(rng.randint(2)), *(" ".join(words(9)).capitalize() + "." for _ in range(3)), f"q{row // 3}"]
            for row in range(count)
        ]
        save(name, map("\t".join, [["label", "text_a", "text_b", "text_b_neg", "qid"], *rows]))
    for name, count in (("news.jsonl", 30), ("more-news.jsonl", 8)):
        articles = [
            {
                "text": " ".join(words(20)),
                "paragraphs": [" ".join(words(5)) for _ in range(rng.randint(1, 5))],
                "topic": words(2)[0][0],
                "keywords": sorted(set(words(4))),
            }
            for _ in range(count)
        ]
        save(name, map(json.dumps, articles))
    sentences = [[f"{word}\t{'B-X' if len(word) > 5 else 'O'}" for word in words(8)] for _ in range(20)]
    save("tags.conll", [line for sentence in sentences for line in [*sentence, ""]])
    save(
        "prompts.jsonl",
        [json.dumps({"prompt": words(2)[0] + " ", "completion": " ".join(words(9))}) for _ in range(20)],
    )


def _tokenizer(vocabulary):
    """Returns the tokenizer.json of an uncased BERT with this vocabulary."""
    ids = {token: number for number, token in enumerate(vocabulary)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    cleaning = {"clean_text": True, "handle_chinese_chars": True, "lowercase": True, "strip_accents": None}
    pieces = {"unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    marks = {"cls": ["[CLS]", ids["[CLS]"]], "sep": ["[SEP]", ids["[SEP]"]]}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": ids[token], "content": token, "special": True, **flags} for token in SPECIALS
        ],
        "normalizer": {"type": "BertNormalizer", **cleaning},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", **marks},
        "model": {"type": "WordPiece", "vocab": ids, **pieces},
    }

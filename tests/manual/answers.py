"""What the manual's files hold, read in plain Python from the working folder."""

import csv
import json
from pathlib import Path

from tests.text import plain_bert
from tests.text.samples import VOCABULARY

IDS = {token: number for number, token in enumerate(VOCABULARY)}


def lines(name):
    return Path("data", name).read_text(encoding="utf-8").splitlines()


def token_ids(text):
    return plain_bert.ids_of(text, IDS)


def pairs(split, max_len):
    """Returns each MRPC row's (token ids, segment ids, label)."""
    rows = [line.split("\t") for line in lines(f"mrpc/{split}.tsv")[1:]]
    return [(*plain_bert.packed(a, b, IDS, max_len), int(label)) for label, _, _, a, b in rows]


def topics(split):
    """Returns each news item's (text, topic)."""
    with open(f"data/news/{split}.csv", encoding="utf-8", newline="") as file:
        return list(csv.reader(file))[1:]


def field(name, key):
    return [json.loads(line)[key] for line in lines(name)]


def sentences(split):
    """Returns each sentence as a list of (word, tag)."""
    blocks = "\n".join(lines(f"ner/{split}.conll")).strip().split("\n\n")
    return [[tuple(line.split("\t")) for line in block.split("\n")] for block in blocks]


def drawn_objects(image_id):
    annotations = json.loads(Path("tfinput-demo/annotations.json").read_text())["annotations"]
    return [each for each in annotations if each["image_id"] == image_id]

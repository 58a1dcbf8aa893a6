"""Times pairs with a vocab.txt and bags of words beside their peers, which are `tokenizers`, scikit-learn and Keras.

Every side starts from the file and an empty cache, after its imports, and ends with NumPy batches of 32.
TensorFlow's Python iterator adds a fixed cost to each batch, which a train step that reads the dataset in its graph
does not pay, so pairs are also timed without it. `pairs` takes 400,000 rows, `bow` 10,000, and `start` a million.
`array` compares the memory that a JSON array of 400,000 pairs takes our reader and json.load.
"""

import argparse
import collections
import csv
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

import tfinput
from benchmarks.harness import Side, afresh, command_line, memory_mib, once, race, report, scaled, stopwatch
from benchmarks.inputs import Inputs
from tfinput.sources.tables.options import TableOptions
from tfinput.sources.tables.table import Scan, Texts

BATCH_SIZE, WORDS = 32, 5000
PADDINGS = {
    "to max_len": {"pad_to": "max_len"},
    "to the batch's longest": {},
    "length_buckets: 8": {"length_buckets": 8},
    "token_budget: 2048": {"token_budget": 2048},
}


def our_pairs(keys: dict) -> Iterator[dict]:
    dataset = tfinput.load(keys, layout="keras_hub", num_epochs=1)("train")
    yield from (features for features, _ in dataset.as_numpy_iterator())


def our_pairs_in_graph(keys: dict) -> Iterable:
    """Makes every batch, but hands only one in a thousand to Python."""
    return tfinput.load(keys, layout="keras_hub", num_epochs=1)("train").shard(1000, 0)


def their_pairs(keys: dict) -> Iterator[dict]:
    import tokenizers

    tokens = Path(keys["vocab_path"]).read_bytes().decode().split("\n")[:-1]
    ids = {token: number for number, token in enumerate(tokens)}
    # As JSON, which the 0.x and 1.x releases both read.
    spec = {
        "version": "1.0",
        "added_tokens": [],
        "truncation": {
            "max_length": keys["max_len"],
            "strategy": "LongestFirst",
            "stride": 0,
            "direction": "Right",
        },
        "padding": {
            "strategy": "BatchLongest",
            "direction": "Right",
            "pad_id": ids["[PAD]"],
            "pad_type_id": 0,
            "pad_to_multiple_of": None,
            "pad_token": "[PAD]",
        },
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "lowercase": True,
            "strip_accents": None,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "BertProcessing",
            "sep": ["[SEP]", ids["[SEP]"]],
            "cls": ["[CLS]", ids["[CLS]"]],
        },
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": ids,
        },
    }
    peer = tokenizers.Tokenizer.from_str(json.dumps(spec))
    compiles = hasattr(peer, "compile")
    peer = peer.compile() if compiles else peer

    def stacked(encodings: list, name: str) -> np.ndarray:
        if compiles:  # Quicker than its lists.
            return np.array([np.from_dlpack(getattr(each, name + "_dlpack")) for each in encodings])
        return np.array([getattr(each, name) for each in encodings])

    # MRPC has a header, and LCQMC none.
    header = isinstance(keys["columns"], dict)
    first, second, label = (3, 4, 0) if header else (0, 1, 2)
    with open(keys["files"], encoding="utf-8") as lines:
        rows = (line.rstrip("\n").split("\t") for line in itertools.islice(lines, header, None))
        while batch := list(itertools.islice(rows, BATCH_SIZE)):
            encodings = peer.encode_batch([(row[first], row[second]) for row in batch])
            yield {
                "token_ids": stacked(encodings, "ids"),
                "segment_ids": stacked(encodings, "type_ids"),
                "padding_mask": stacked(encodings, "attention_mask"),
                "label_ids": np.array([int(row[label]) for row in batch]),
            }


def our_bags(file: str) -> Iterable:
    documents = tfinput.Documents().input("text", "bow", max_size=WORDS)
    return documents.build(file, BATCH_SIZE, num_epochs=1)("train").as_numpy_iterator()


def texts_of(file: str) -> list[str]:
    with open(file, encoding="utf-8", newline="") as lines:
        return [row["text"] for row in csv.DictReader(lines)]


def scikit_learn_bags(file: str) -> Iterable:
    from sklearn.feature_extraction.text import CountVectorizer

    vectorizer = CountVectorizer(token_pattern=r"\w+", max_features=WORDS, dtype=np.float32)
    counts = vectorizer.fit_transform(texts_of(file))
    return (counts[first : first + BATCH_SIZE].toarray() for first in range(0, counts.shape[0], BATCH_SIZE))


def keras_bags(file: str) -> Iterable:
    texts = tf.data.Dataset.from_tensor_slices(texts_of(file))
    layer = tf.keras.layers.TextVectorization(max_tokens=WORDS, output_mode="count")
    layer.adapt(texts.batch(1024))
    return texts.batch(BATCH_SIZE).map(layer, num_parallel_calls=tf.data.AUTOTUNE).as_numpy_iterator()


def one_pass(function: str, small: object, large: object) -> Side:
    """Times a function of this module on `large`. A batch of `small` pays for its imports first."""
    batches = globals()[function]
    next(iter(batches(small)))
    elapsed = stopwatch()
    collections.deque(batches(large), maxlen=0)
    yield elapsed()


def compare(title: str, functions: dict, small: object, large: object, rounds: int) -> None:
    """Reports each side's speed over the first one's, or if that is ours, their time over ours."""
    sides = {name: afresh(one_pass, each.__name__, small, large) for name, each in functions.items()}
    report(f"{title}, seconds", race(sides, rounds, warm_up=False), as_speed="tfinput" not in sides)


def lengthened(inputs: Inputs, keys: dict, rows: int) -> dict:
    return keys | {"files": inputs.repeated(keys["files"], rows, header=isinstance(keys["columns"], dict))}


def pairs(inputs: Inputs, args: argparse.Namespace) -> None:
    rows = scaled(400_000, args.scale)
    sides = {
        "tokenizers": their_pairs,
        "tfinput, to NumPy": our_pairs,
        "tfinput, in the graph": our_pairs_in_graph,
    }
    for name in ("mrpc", "lcqmc"):
        keys = inputs.pairs(name)
        for ours, theirs in zip(our_pairs(keys | {"shuffle": False}), their_pairs(keys), strict=True):
            if ours["valid"].all() and not np.array_equal(ours["token_ids"], theirs["token_ids"]):
                raise SystemExit(f"{name}: the two tokenizers disagree, so their times do not compare.")
        small, large = (lengthened(inputs, keys, count) for count in (100, rows))
        compare(f"{rows:,} pairs of {name}", sides, small, large, args.rounds)


def bow(inputs: Inputs, args: argparse.Namespace) -> None:
    rows, news = scaled(10_000, args.scale), inputs.data / "text/ttc4900_eval.csv"
    sides = {"tfinput": our_bags, "CountVectorizer": scikit_learn_bags, "TextVectorization": keras_bags}
    small, large = (inputs.repeated(news, count, header=True) for count in (40, rows))
    compare(
        f"Bags of {WORDS:,} words, fitted on and applied to {rows:,} articles",
        sides,
        small,
        large,
        args.rounds,
    )


def padding(inputs: Inputs, args: argparse.Namespace) -> None:
    for title, keys in PADDINGS.items():
        input_fn = tfinput.load(inputs.pairs("mrpc"), **keys)
        masks = [each["input_mask"].numpy() for each, _ in input_fn().take(10 * input_fn.steps("train"))]
        share = 1 - sum(mask.sum() for mask in masks) / sum(mask.size for mask in masks)
        print(f"MRPC, {title:24}{share:6.1%} padding, {len({mask.shape for mask in masks})} shapes")


def first_batch(small: dict, large: dict) -> Side:
    """Yields the time to the first batch, and the peak memory over that of a small file."""
    next(iter(tfinput.load(small)()))
    before, elapsed = memory_mib(), stopwatch()
    batches = iter(tfinput.load(large)())
    next(batches)
    cost = elapsed()
    collections.deque(itertools.islice(batches, 500), maxlen=0)
    yield cost | {"peak_mib": memory_mib("VmHWM") - before}


def start(inputs: Inputs, args: argparse.Namespace) -> None:
    rows = scaled(1_000_000, args.scale)
    for name in ("mrpc", "lcqmc"):
        large = lengthened(inputs, inputs.pairs(name), rows)
        cost, size = once(first_batch, inputs.pairs(name), large), large["files"].stat().st_size
        print(
            f"{rows:,} pairs of {name}, {size / 1e6:.0f} MB: first batch in {cost['wall']:.2f} s, "
            f"{cost['cpu']:.2f} s CPU; peak memory {cost['peak_mib'] * 2**20 / size:.2f} times the file"
        )


def read_array(path: str, whole: bool) -> Side:
    """Yields the time to go through a JSON array, and the peak memory that this adds."""
    before, elapsed = memory_mib(), stopwatch()
    if whole:
        with open(path, encoding="utf-8") as file:
            json.load(file)
    else:
        collections.deque(Scan([path], TableOptions(), "train", {"#1 String": Texts()}).rows(), maxlen=0)
    yield elapsed() | {"peak_mib": memory_mib("VmHWM") - before}


def array(inputs: Inputs, args: argparse.Namespace) -> None:
    rows = scaled(400_000, args.scale)

    def fill(folder: Path) -> None:
        with open(inputs.data / "text/mrpc_train.tsv", encoding="utf-8-sig") as lines:
            pairs = itertools.cycle(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))
            text = json.dumps(list(itertools.islice(pairs, rows)), ensure_ascii=False)
        (folder / "pairs.json").write_text(text, "utf-8")

    path = inputs.kept(f"array-{rows}", fill) / "pairs.json"
    print(f"A JSON array of {rows:,} pairs, {path.stat().st_size / 2**20:.0f} MiB")
    for name, whole in ("tfinput", False), ("json.load", True):
        cost = once(read_array, path, whole)
        print(f"  {name:12}{cost['cpu']:6.2f} s CPU, {cost['peak_mib']:.0f} MiB more at the peak")


def main() -> None:
    measures = {each.__name__: each for each in (pairs, bow, start, padding, array)}
    args = command_line(__doc__, measures, rounds=3).parse_args()
    for name in args.cases:
        measures[name](Inputs(args.data, args.work), args)


if __name__ == "__main__":
    main()

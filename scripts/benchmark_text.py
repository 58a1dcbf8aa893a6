"""Measures the text tasks beside their peers, in one run.

    python scripts/benchmark_text.py DATA

DATA holds mrpc_train.tsv, lcqmc_dev.tsv, ttc4900_eval.csv and vocab/bert-base-{uncased,chinese}.txt, whose
rows are repeated to make long files. It needs `tokenizers` and scikit-learn, and Linux for the memory figure.

Every contender starts from the file and the vocabulary's path, and ends with NumPy batches of 32. So our
time includes reading the table and building the graph ("start"). TensorFlow's Python iterator adds a fixed
cost to each batch, which a training step that reads the dataset in its graph does not pay, so pairs are also
timed without it. Each line is the best of `--repeats` runs.
"""

import argparse
import collections
import contextlib
import csv
import functools
import io
import itertools
import json
import multiprocessing
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import numpy as np
import tensorflow as tf

import tfinput
from tfinput.text.tokenizers import wordpiece

BATCH, MAX_LEN, WORDS = 32, 128, 5000
MRPC_COLUMNS = {"Quality": "label", "#1 String": "text_a", "#2 String": "text_b"}

Batches = Iterable[dict[str, np.ndarray]]


def repeated(source: Path, target: Path, rows: int, *, header: bool) -> Path:
    lines = source.read_bytes().splitlines(keepends=True)
    with open(target, "wb") as file:
        file.writelines(lines[:header])
        file.writelines(itertools.islice(itertools.cycle(lines[header:]), rows))
    return target


def race(title: str, rows: int, repeats: int, contenders: dict[str, Callable[[], Iterable[Any]]]) -> None:
    """Prints each contender's time, and its speed as a multiple of the first one's."""
    times: dict[str, list[tuple[float, float, float]]] = {name: [] for name in contenders}
    # Taking turns spreads a busy spell of the machine over all of them.
    for _, (name, run) in itertools.product(range(repeats), contenders.items()):
        wall, cpu = time.perf_counter(), time.process_time()
        batches = iter(run())
        next(batches)
        start = time.perf_counter() - wall
        collections.deque(batches, maxlen=0)
        times[name].append((time.perf_counter() - wall, time.process_time() - cpu, start))
    best = {name: min(runs) for name, runs in times.items()}
    peer_wall, peer_cpu, _ = next(iter(best.values()))
    print(f"\n{title}, {rows:,} rows")
    print(f"  {'':28}{'rows/s':>9}{'wall s':>8}{'CPU s':>8}{'start s':>9}{'speed':>8}{'by CPU':>8}")
    for name, (wall, cpu, start) in best.items():
        ratios = f"{peer_wall / wall:7.2f}x{peer_cpu / cpu:7.2f}x"
        print(f"  {name:28}{rows / wall:9,.0f}{wall:8.2f}{cpu:8.2f}{start:9.2f}{ratios}", flush=True)


def to_numpy(make: Callable[[], tf.data.Dataset]) -> Callable[[], Iterable[Any]]:
    return lambda: make().as_numpy_iterator()


def in_graph(make: Callable[[], tf.data.Dataset]) -> Callable[[], Iterable[Any]]:
    """Makes every batch, but hands only one in a thousand to Python."""
    return lambda: make().shard(1000, 0)


def load_pairs(file: Path, vocabulary: Path, columns: Any, **keys: Any) -> tfinput.InputFn:
    config = {"task": "pairs", "max_len": MAX_LEN, "do_lower_case": True, "batch_size": BATCH}
    return tfinput.load(config, files=file, vocab_path=vocabulary, columns=columns, **keys)


def our_pairs(file: Path, vocabulary: Path, columns: Any, shuffle: bool = True) -> tf.data.Dataset:
    wordpiece._eager_wordpiece.cache_clear()  # Or only the first run would pay for the vocabulary.
    return load_pairs(file, vocabulary, columns, layout="keras_hub", num_epochs=1, shuffle=shuffle)("train")


def their_pairs(file: Path, vocabulary: Path, places: tuple[int, int, int], header: bool) -> Batches:
    import tokenizers

    tokens = vocabulary.read_bytes().decode().split("\n")[:-1]
    ids = {token: number for number, token in enumerate(tokens)}
    # As JSON, which the 0.x and 1.x releases both read.
    spec = {
        "version": "1.0",
        "added_tokens": [],
        "truncation": {"max_length": MAX_LEN, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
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

    def stacked(encodings: list[Any], name: str) -> np.ndarray:
        if compiles:  # Quicker than its lists.
            return np.array([np.from_dlpack(getattr(each, name + "_dlpack")) for each in encodings])
        return np.array([getattr(each, name) for each in encodings])

    first, second, label = places
    with open(file, encoding="utf-8") as lines:
        rows = (line.rstrip("\n").split("\t") for line in itertools.islice(lines, header, None))
        while batch := list(itertools.islice(rows, BATCH)):
            encodings = peer.encode_batch([(row[first], row[second]) for row in batch])
            yield {
                "token_ids": stacked(encodings, "ids"),
                "segment_ids": stacked(encodings, "type_ids"),
                "padding_mask": stacked(encodings, "attention_mask"),
                "label_ids": np.array([int(row[label]) for row in batch]),
            }


def pairs(data: Path, scratch: Path, rows: int, repeats: int) -> None:
    import tokenizers

    for title, name, vocabulary, columns, places in [
        ("English pairs (MRPC)", "mrpc_train.tsv", "uncased", MRPC_COLUMNS, (3, 4, 0)),
        ("Chinese pairs (LCQMC)", "lcqmc_dev.tsv", "chinese", ["text_a", "text_b", "label"], (0, 1, 2)),
    ]:
        path, header = data / f"vocab/bert-base-{vocabulary}.txt", isinstance(columns, dict)
        ours = our_pairs(data / name, path, columns, shuffle=False).as_numpy_iterator()
        for (batch, _), peer in zip(ours, their_pairs(data / name, path, places, header), strict=True):
            if batch["valid"].all() and not np.array_equal(batch["token_ids"], peer["token_ids"]):
                raise SystemExit(f"{name}: the two tokenizers disagree, so their times do not compare.")
        file = repeated(data / name, scratch / name, rows, header=header)
        dataset = functools.partial(our_pairs, file, path, columns)
        contenders = {
            f"tokenizers {tokenizers.__version__}": functools.partial(
                their_pairs, file, path, places, header
            ),
            "tfinput, to NumPy": to_numpy(dataset),
            "tfinput, in the graph": in_graph(dataset),
        }
        race(title, rows, repeats, contenders)


def padding(data: Path) -> None:
    print(f"\nPadding on MRPC, batches of {BATCH}\n  {'':28}{'padding':>9}{'shapes':>8}")
    for title, keys in [
        ("to max_len", {"pad_to": "max_len"}),
        ("to the batch's longest", {}),
        ("length_buckets: 4", {"length_buckets": 4}),
        ("length_buckets: 8", {"length_buckets": 8}),
        ("token_budget: 2048", {"token_budget": 2048}),
    ]:
        input_fn = load_pairs(
            data / "mrpc_train.tsv", data / "vocab/bert-base-uncased.txt", MRPC_COLUMNS, **keys
        )
        masks = [
            each["input_mask"].numpy() for each, _ in input_fn("train").take(10 * input_fn.steps("train"))
        ]
        share = 1 - sum(mask.sum() for mask in masks) / sum(mask.size for mask in masks)
        print(f"  {title:28}{share:9.1%}{len({mask.shape for mask in masks}):8}", flush=True)


def bags_of_words(data: Path, scratch: Path, rows: int, repeats: int) -> None:
    import keras
    from sklearn.feature_extraction.text import CountVectorizer

    file = repeated(data / "ttc4900_eval.csv", scratch / "news.csv", rows, header=True)

    def texts() -> list[str]:
        with open(file, encoding="utf-8", newline="") as lines:
            return [row["text"] for row in csv.DictReader(lines)]

    def ours() -> tf.data.Dataset:
        os.environ["TFINPUT_CACHE"] = tempfile.mkdtemp(dir=scratch)  # Or only the first run would fit.
        input_fn = tfinput.Documents().input("text", "bow", max_size=WORDS).build(file, BATCH, num_epochs=1)
        return input_fn("train")

    def scikit_learn() -> Iterator[np.ndarray]:
        vectorizer = CountVectorizer(token_pattern=r"\w+", max_features=WORDS, dtype=np.float32)
        counts = vectorizer.fit_transform(texts())
        return (counts[first : first + BATCH].toarray() for first in range(0, rows, BATCH))

    def text_vectorization() -> Iterator[np.ndarray]:
        batches = tf.data.Dataset.from_tensor_slices(texts())
        layer = keras.layers.TextVectorization(max_tokens=WORDS, output_mode="count")
        with contextlib.redirect_stdout(io.StringIO()):
            layer.adapt(batches.batch(1024))
        yield from batches.batch(BATCH).map(layer, num_parallel_calls=tf.data.AUTOTUNE).as_numpy_iterator()

    contenders = {
        "CountVectorizer": scikit_learn,
        "TextVectorization": text_vectorization,
        "tfinput, to NumPy": to_numpy(ours),
    }
    race(f"Bags of {WORDS:,} words, fitted and then counted (Turkish news)", rows, repeats, contenders)


def resident_bytes(key: str) -> int:
    return 1024 * int(re.findall(rf"{key}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


def start_up(small: Path, large: Path, vocabulary: Path, columns: Any) -> tuple[float, float, int]:
    """Returns the wall and CPU time to the first batch, and the peak memory over that of a small file."""
    next(iter(load_pairs(small, vocabulary, columns)("train")))
    before, wall, cpu = resident_bytes("VmRSS"), time.perf_counter(), time.process_time()
    batches = iter(load_pairs(large, vocabulary, columns)("train"))
    next(batches)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    for _ in itertools.islice(batches, 500):
        pass
    return wall, cpu, resident_bytes("VmHWM") - before


def million_rows(data: Path, scratch: Path) -> None:
    print("\nA million rows, to the first batch")
    print(f"  {'':28}{'file MB':>9}{'wall s':>8}{'CPU s':>8}{'peak memory':>13}")
    for name, vocabulary, columns in [
        ("mrpc_train.tsv", "uncased", MRPC_COLUMNS),
        ("lcqmc_dev.tsv", "chinese", ["text_a", "text_b", "label"]),
    ]:
        file = repeated(data / name, scratch / name, 1_000_000, header=isinstance(columns, dict))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            arguments = data / name, file, data / f"vocab/bert-base-{vocabulary}.txt", columns
            wall, cpu, peak = fresh.submit(start_up, *arguments).result()
        size = file.stat().st_size
        print(f"  {name:28}{size / 1e6:9.0f}{wall:8.2f}{cpu:8.2f}{peak / size:7.2f}x file", flush=True)


def main() -> None:
    parts = ["pairs", "padding", "bow", "million"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--pairs", type=int, default=400_000, help="rows of pairs")
    parser.add_argument("--documents", type=int, default=20_000, help="rows of news")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    args = parser.parse_args()
    print(f"TensorFlow {tf.__version__}, {len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ["TFINPUT_CACHE"] = str(scratch / "cache")
        if "pairs" in args.only:
            pairs(args.data, scratch, args.pairs, args.repeats)
        if "padding" in args.only:
            padding(args.data)
        if "bow" in args.only:
            bags_of_words(args.data, scratch, args.documents, args.repeats)
        if "million" in args.only:
            million_rows(args.data, scratch)


if __name__ == "__main__":
    main()

"""Measures the tasks that tokenise once, beside Hugging Face `datasets` with `tokenizers`, in one run.

    python scripts/benchmark_tokens.py MRPC_TSV --decoder GPT2_FOLDER --encoder BERT_FOLDER

The corpus is JSON Lines, whose documents are 1 to 60 of MRPC's sentences drawn at random. Both sides start from the
file and an empty cache, each in a process of its own, and end with shuffled NumPy batches. The first pass includes
loading the tokenizer, and excludes imports. `--peer-python` names an interpreter that has `datasets`. Memory is
measured on Linux only.

`datasets` packs by concatenating. It runs twice: giving the seven arrays that tfinput gives, and giving ids alone.
TensorFlow's Python iterator adds a fixed cost to each array, which a training step that reads the dataset in its
graph does not pay, so tfinput is also timed without it, and taking 16 batches at a call.
"""

import argparse
import functools
import itertools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

ROWS, LENGTH, PAIRS, PAIR_LENGTH = 8, 1024, 32, 128

# Yields the token ids of each batch of one epoch.
Epoch = Callable[[], Iterator[np.ndarray]]


def sliced(dataset: Any, count: int) -> Iterator[tuple[dict[str, np.ndarray], ...]]:
    """Takes `count` batches from TensorFlow in one call, and yields them one by one."""
    for several in dataset.batch(count).prefetch(1).as_numpy_iterator():
        for step in range(count):
            yield tuple({key: rows[step] for key, rows in part.items()} for part in several)


def ours(part: str, *, in_graph: bool = False, at_once: int = 1) -> Callable[[str, str], Epoch]:
    import tensorflow as tf

    from tfinput import load

    tf.constant(0)

    def start(file: str, tokenizer: str) -> Epoch:
        keys: dict[str, Any] = {
            "task": "language_model",
            "packing": part,
            "batch_size": ROWS,
            "max_len": LENGTH,
        }
        if part == "pairs":
            keys = {"task": "pairs", "layout": "keras_hub", "batch_size": PAIRS, "max_len": PAIR_LENGTH}
        input_fn = load(keys, files=file, tokenizer=tokenizer)
        dataset, steps = input_fn("train"), input_fn.steps("train")
        if in_graph:
            # Makes every batch, but hands Python only one of each hundred, and counts it a hundred times.
            few = dataset.shard(100, 99).as_numpy_iterator()
            return lambda: (
                each["token_ids"] for each, _ in itertools.islice(few, steps // 100) for _ in range(100)
            )
        batches = dataset.as_numpy_iterator() if at_once == 1 else sliced(dataset, at_once)
        return lambda: (features["token_ids"] for features, _ in itertools.islice(batches, steps))

    return start


def theirs(part: str) -> Callable[[str, str], Epoch]:
    import datasets
    import tokenizers

    datasets.disable_progress_bars()

    def start(file: str, folder: str) -> Epoch:
        spec = json.loads(Path(folder, "tokenizer.json").read_bytes())
        cut = {"max_length": PAIR_LENGTH, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
        tokenizer = tokenizers.Tokenizer.from_str(
            json.dumps({**spec, "truncation": cut if part == "pairs" else None})
        )
        tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        encode = getattr(tokenizer, "encode_batch_fast", tokenizer.encode_batch)
        table = datasets.load_dataset("json", data_files=file, split="train")
        if part == "pairs":
            return their_pairs(table, encode)
        end = json.loads(Path(folder, "config.json").read_bytes())["eos_token_id"]
        return their_rows(table, encode, end, ids_alone=part == "ids")

    return start


def their_rows(table: Any, encode: Callable[..., Any], end: int, *, ids_alone: bool) -> Epoch:
    """Packs in one map and stores lists of a fixed size, which is quicker than the usual recipe."""
    import datasets

    def pack(batch: dict[str, Any]) -> dict[str, np.ndarray]:
        stream = np.fromiter(
            itertools.chain.from_iterable([*each.ids, end] for each in encode(batch["text"])), np.int32
        )
        count = (len(stream) - 1) // LENGTH * LENGTH
        ids = stream[:count].reshape(-1, LENGTH)
        if ids_alone:
            return {"token_ids": ids}
        begins, column = np.roll(ids == end, 1, axis=1), np.arange(LENGTH, dtype=np.int32)
        begins[:, 0] = True
        return {
            "token_ids": ids,
            "targets": stream[1 : count + 1].reshape(-1, LENGTH),
            "position_ids": column - np.maximum.accumulate(begins * column, axis=1),
            "document_ids": np.cumsum(begins, axis=1, dtype=np.int32),
        }

    names = ["token_ids"] if ids_alone else ["token_ids", "targets", "position_ids", "document_ids"]
    features = datasets.Features({name: datasets.Sequence(datasets.Value("int32"), LENGTH) for name in names})
    rows = table.map(pack, batched=True, remove_columns=["text"], features=features, new_fingerprint="packed")

    def epoch() -> Iterator[np.ndarray]:
        for batch in rows.shuffle(keep_in_memory=True).with_format("numpy").iter(ROWS):
            ids = batch["token_ids"]
            if not ids_alone:
                weights = (ids != end).astype(np.float32)
                batch.update(
                    target_weights=weights, padding_mask=np.ones_like(ids), segment_ids=np.zeros_like(ids)
                )
            yield ids

    return epoch


def their_pairs(table: Any, encode: Callable[..., Any]) -> Epoch:
    def tokenise(batch: dict[str, Any]) -> dict[str, Any]:
        encodings = encode(list(zip(batch["text_a"], batch["text_b"], strict=True)))
        return {
            "input_ids": [each.ids for each in encodings],
            "token_type_ids": [each.type_ids for each in encodings],
        }

    rows = table.map(tokenise, batched=True, remove_columns=["text_a", "text_b"], new_fingerprint="pairs")

    def epoch() -> Iterator[np.ndarray]:
        for batch in rows.shuffle(keep_in_memory=True).with_format("numpy").iter(PAIRS):
            lengths = np.fromiter(map(len, batch["input_ids"]), int)
            mask = np.arange(lengths.max()) < lengths[:, None]
            ids, segments = np.zeros((2, *mask.shape), np.int32)
            ids[mask], segments[mask] = (
                np.concatenate(batch["input_ids"]),
                np.concatenate(batch["token_type_ids"]),
            )
            yield ids

    return epoch


def resident_megabytes(key: str) -> float:
    status = Path("/proc/self/status")
    return (
        int(re.findall(rf"{key}:\s*(\d+) kB", status.read_text())[0]) / 1e3
        if status.exists()
        else float("nan")
    )


def measure(side: str, part: str, file: str, tokenizer: str) -> None:
    """Prints the (wall seconds, CPU seconds, tokens) of two epochs, and the peak memory over the imports'."""
    sides = {"tfinput": ours, "graph": functools.partial(ours, in_graph=True), "datasets": theirs}
    sides["sliced"] = functools.partial(ours, at_once=16)
    start, epoch, epochs = sides[side](part), None, []
    before = resident_megabytes("VmRSS")
    for _ in range(2):
        wall, cpu = time.perf_counter(), time.process_time()
        epoch = epoch or start(file, tokenizer)
        tokens = sum(ids.size for ids in epoch())
        epochs.append((time.perf_counter() - wall, time.process_time() - cpu, tokens))
    print(json.dumps([*epochs, resident_megabytes("VmHWM") - before]))


def run(python: str, *arguments: Any) -> list[Any]:
    with tempfile.TemporaryDirectory() as cache:
        quiet = {"TF_CPP_MIN_LOG_LEVEL": "3", "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
        environment = {**os.environ, **quiet, "TFINPUT_CACHE": cache, "HF_DATASETS_CACHE": cache}
        command = [python, __file__, "--measure", *map(str, arguments)]
        return json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)


def report(title: str, results: dict[str, list[Any]]) -> None:
    """Prints each side's figures, and those as multiples of the first side's, by wall and by CPU time."""
    print(f"\n{title}")
    print(
        f"{'':26}{'first pass s (CPU)':>20}{'its time':>16}{'later Mtok/s':>14}{'its speed':>16}{'peak MB':>9}"
    )
    base_first, base_later, _ = next(iter(results.values()))
    for name, (first, later, peak) in results.items():
        seconds = f"{first[0]:.2f} ({first[1]:.2f})"
        times = "{:.2f}x ({:.2f}x)".format(*(first[kind] / base_first[kind] for kind in (0, 1)))
        speeds = "{:.2f}x ({:.2f}x)".format(
            *(later[2] / later[kind] * base_later[kind] / base_later[2] for kind in (0, 1))
        )
        print(
            f"{name:26}{seconds:>20}{times:>16}{later[2] / later[0] / 1e6:14.1f}{speeds:>16}{peak:9.0f}",
            flush=True,
        )


def write(path: Path, megabytes: int, make: Callable[[], dict[str, Any]]) -> Path:
    size = 0
    with open(path, "w", encoding="ascii") as file:
        while size < megabytes * 1e6:
            size += file.write(json.dumps(make()) + "\n")
    return path


def main() -> None:
    if sys.argv[1:2] == ["--measure"]:
        return measure(*sys.argv[2:])
    parts = ["language_model", "pairs", "scaling"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("mrpc", type=Path)
    parser.add_argument("--decoder", required=True)
    parser.add_argument("--encoder", required=True)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument(
        "--megabytes", type=int, default=100, help="of text; scaling also takes ten times as much"
    )
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    args, rng = parser.parse_args(), random.Random(0)
    rows = [line.split("\t") for line in args.mrpc.read_text("utf-8").splitlines()[1:]]
    sentences = [text for row in rows for text in row[3:]]

    def document() -> dict[str, Any]:
        return {"text": " ".join(rng.choices(sentences, k=rng.randint(1, 60)))}

    def pair() -> dict[str, Any]:
        label, _, _, a, b = rng.choice(rows)
        return {"label": int(label), "text_a": a, "text_b": b}

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.jsonl")
        if "language_model" in args.only:
            given = write(path, args.megabytes, document), args.decoder
            results = {"datasets": run(args.peer_python, "datasets", "concatenate", *given)}
            results["datasets, ids alone"] = run(args.peer_python, "datasets", "ids", *given)
            for packing in ("concatenate", "best_fit"):
                results[f"tfinput, {packing}"] = run(sys.executable, "tfinput", packing, *given)
            results["best_fit, 16 at a call"] = run(sys.executable, "sliced", "best_fit", *given)
            results["best_fit, in the graph"] = run(sys.executable, "graph", "best_fit", *given)
            report(f"Packed batches of {ROWS} x {LENGTH:,}, {args.megabytes} MB", results)
        if "pairs" in args.only:
            given = write(path, args.megabytes, pair), args.encoder
            sides = {"datasets": args.peer_python, "tfinput": sys.executable}
            results = {side: run(python, side, "pairs", *given) for side, python in sides.items()}
            report(f"Pairs in batches of {PAIRS}, {args.megabytes} MB", results)
        if "scaling" in args.only:
            results = {
                f"{size:,} MB": run(
                    sys.executable, "tfinput", "best_fit", write(path, size, document), args.decoder
                )
                for size in (args.megabytes, 10 * args.megabytes)
            }
            report("Best fit, by the size of the corpus", results)


if __name__ == "__main__":
    main()

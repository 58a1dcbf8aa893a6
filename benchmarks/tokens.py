"""Times the tasks that tokenise once, beside Hugging Face `datasets` with `tokenizers`.

The corpus is 100 MB of JSON Lines, whose documents are 1 to 60 of MRPC's sentences. `scaling` also takes ten times as
much. Both sides start from the file and an empty cache, and end with shuffled NumPy batches. The first pass includes
loading the tokenizer, and excludes imports.

`datasets` packs by concatenating. It runs twice: giving the seven arrays that tfinput gives, and giving ids alone.
TensorFlow's Python iterator adds a fixed cost to each array, which a train step that reads the dataset in its graph
does not pay, so tfinput is also timed without it, and taking 16 batches at a call.

`chats` are 100 MB of one to four exchanges of those sentences, half with a system turn, and `chat_scaling` also takes
ten times as much. `datasets` maps transformers' `apply_chat_template` over batches, in one process and in one a core.
It finds no masks, and pads ids alone. The peer's Python then needs transformers too.
"""

import itertools
import json
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from benchmarks.harness import (
    Side,
    absolute,
    afresh,
    command_line,
    medians,
    memory_mib,
    race,
    report,
    stopwatch,
)
from benchmarks.inputs import Inputs

if TYPE_CHECKING:
    import datasets
    import tensorflow as tf

ROWS, LENGTH, PAIRS, PAIR_LENGTH = 8, 1024, 32, 128
# Each side's function and its arguments.
SIDES = {
    "language_model": {
        "datasets": ("theirs", "concatenate"),
        "datasets, ids alone": ("theirs", "ids"),
        "tfinput, concatenate": ("ours", "concatenate"),
        "tfinput, best_fit": ("ours", "best_fit"),
        "best_fit, 16 at a call": ("ours", "best_fit", False, 16),
        "best_fit, in the graph": ("ours", "best_fit", True),
    },
    "pairs": {"datasets": ("theirs", "pairs"), "tfinput": ("ours", "pairs")},
    "scaling": {"tfinput, best_fit": ("ours", "best_fit")},
    "chats": {
        "datasets": ("their_chats",),
        "datasets, a process a core": ("their_chats", os.cpu_count()),
        "tfinput": ("ours", "none"),
    },
    "chat_scaling": {"tfinput": ("ours", "none")},
}

# Yields the token ids of each batch of one epoch.
Epoch = Callable[[], Iterator[np.ndarray]]


def sliced(dataset: "tf.data.Dataset", count: int) -> Iterator[tuple[dict[str, np.ndarray], ...]]:
    """Takes `count` batches from TensorFlow in one call, and yields them one by one."""
    for several in dataset.batch(count).prefetch(1).as_numpy_iterator():
        for step in range(count):
            yield tuple({key: rows[step] for key, rows in part.items()} for part in several)


def ours(part: str, in_graph: bool = False, at_once: int = 1) -> Callable[[str, str], Epoch]:
    import tensorflow as tf

    from tfinput import load

    tf.constant(0)

    def start(file: str, tokenizer: str) -> Epoch:
        keys = {"task": "language_model", "packing": part, "batch_size": ROWS, "max_len": LENGTH}
        if part == "pairs":
            keys = {"task": "pairs", "layout": "keras_hub", "batch_size": PAIRS, "max_len": PAIR_LENGTH}
        input_fn = load(keys, files=file, tokenizer=tokenizer)
        dataset, steps = input_fn("train"), input_fn.steps("train")
        if in_graph:
            # Makes every batch, but hands Python only one of each run, and counts it for the whole run.
            run = min(100, steps)
            few = dataset.shard(run, run - 1).as_numpy_iterator()
            return lambda: (
                each["token_ids"] for each, _ in itertools.islice(few, steps // run) for _ in range(run)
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


def their_rows(table: "datasets.Dataset", encode: Callable, end: int, *, ids_alone: bool) -> Epoch:
    """Packs in one map and stores lists of a fixed size, which is quicker than the usual recipe."""
    import datasets

    def pack(batch: dict) -> dict[str, np.ndarray]:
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


def their_pairs(table: "datasets.Dataset", encode: Callable) -> Epoch:
    def tokenise(batch: dict) -> dict:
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


def their_chats(processes: int | None = None) -> Callable[[str, str], Epoch]:
    import datasets
    from transformers import AutoTokenizer, GPT2Tokenizer, LlamaConfig  # noqa: F401  Their imports are not timed.

    datasets.disable_progress_bars()

    def start(file: str, folder: str) -> Epoch:
        tokenizer = AutoTokenizer.from_pretrained(folder)

        def tokenise(chats: list) -> dict:
            ids = tokenizer.apply_chat_template(chats, truncation=True, max_length=LENGTH, return_dict=False)
            return {"input_ids": ids}

        table = datasets.load_dataset("json", data_files=file, split="train")
        options = {"batched": True, "num_proc": processes, "new_fingerprint": "chats"}
        rows = table.map(tokenise, input_columns="messages", remove_columns="messages", **options)

        def epoch() -> Iterator[np.ndarray]:
            for batch in rows.shuffle(keep_in_memory=True).with_format("numpy").iter(ROWS):
                ids = np.zeros((len(batch["input_ids"]), LENGTH), np.int32)
                for row, own in zip(ids, batch["input_ids"], strict=True):
                    row[: len(own)] = own
                yield ids

        return epoch

    return start


def own_peak() -> Callable[[], float]:
    """Returns a function that gives the peak growth, in MiB, of the memory that is not mapped from files.

    Linux counts the cache's pages as resident once they are read, though it takes them back at need. It keeps no
    peak without them, so this samples.
    """
    peak = before = memory_mib("RssAnon")

    def watch() -> None:
        nonlocal peak
        while True:
            time.sleep(0.05)
            peak = max(peak, memory_mib("RssAnon"))

    threading.Thread(target=watch, daemon=True).start()
    return lambda: peak - before


def two_epochs(file: str, tokenizer: str, function: str, *arguments: object) -> Side:
    """Yields the first pass's seconds, a later one's ns a token, and the peak memory over the imports'."""
    start = globals()[function](*arguments)
    before, own, elapsed = memory_mib(), own_peak(), stopwatch()
    epoch = start(file, tokenizer)
    sum(ids.size for ids in epoch())
    first, elapsed = elapsed(), stopwatch()
    tokens = sum(ids.size for ids in epoch())
    later = {f"later_{clock}": seconds * 1e9 / tokens for clock, seconds in elapsed().items()}
    yield first | later | {"peak_mib": memory_mib("VmHWM") - before, "own_mib": own()}


def corpus(inputs: Inputs, megabytes: float, kind: str) -> Path:
    """The kinds are "documents", "pairs" and "chats"."""

    def fill(folder: Path) -> None:
        lines = (inputs.data / "text/mrpc_train.tsv").read_text("utf-8").splitlines()
        rows, rng = [line.split("\t") for line in lines[1:]], random.Random(0)
        sentences, size = [text for row in rows for text in row[3:]], 0
        with open(folder / "data.jsonl", "w", encoding="ascii") as file:
            while size < megabytes * 1e6:
                if kind == "pairs":
                    label, _, _, first, second = rng.choice(rows)
                    row = {"label": int(label), "text_a": first, "text_b": second}
                elif kind == "chats":
                    roles = ["system"] * rng.randrange(2) + ["user", "assistant"] * rng.randint(1, 4)
                    counts = (rng.randint(1, 8 if role == "assistant" else 3) for role in roles)
                    texts = (" ".join(rng.choices(sentences, k=count)) for count in counts)
                    row = {"messages": [{"role": role, "content": next(texts)} for role in roles]}
                else:
                    row = {"text": " ".join(rng.choices(sentences, k=rng.randint(1, 60)))}
                size += file.write(json.dumps(row) + "\n")

    return inputs.kept(f"{kind}-{megabytes:g}MB", fill) / "data.jsonl"


def main() -> None:
    parser = command_line(__doc__, SIDES, rounds=1)
    parser.add_argument("--decoder", type=absolute, help="GPT-2's folder")
    parser.add_argument("--encoder", type=absolute, help="BERT's folder")
    parser.add_argument("--chat-model", type=absolute, help="SmolLM2-135M-Instruct's folder")
    parser.add_argument(
        "--peer-python", metavar="PYTHON", help="one that has datasets; else that is left out"
    )
    args = parser.parse_args()
    for case in args.cases:
        kind = "chats" if case.startswith("chat") else "pairs" if case == "pairs" else "documents"
        option = {"chats": "chat_model", "pairs": "encoder", "documents": "decoder"}[kind]
        if not (folder := getattr(args, option)):
            parser.error(f"{case} needs --{option.replace('_', '-')}")
        for megabytes in (100 * args.scale, 1000 * args.scale)[: 1 + case.endswith("scaling")]:
            file = corpus(Inputs(args.data, args.work), megabytes, kind)
            peer = {"python": args.peer_python}
            sides = {
                name: afresh(two_epochs, file, folder, *call, **({} if call[0] == "ours" else peer))
                for name, call in SIDES[case].items()
                if call[0] == "ours" or args.peer_python
            }
            costs = race(sides, args.rounds, warm_up=False)
            report(f"{case}, {megabytes:g} MB: seconds of the first pass", costs)
            later = {
                name: [{"wall": each["later_wall"], "cpu": each["later_cpu"]} for each in turns]
                for name, turns in costs.items()
            }
            report("A later epoch, ns a token", later, as_speed=True)
            for key, what in ("own_mib", "the process's own"), ("peak_mib", "with mapped files"):
                peaks = (f"{medians(turns)[key]:.0f}" for turns in costs.values())
                print(f"Peak MiB over the imports', {what}:", *peaks)


if __name__ == "__main__":
    main()

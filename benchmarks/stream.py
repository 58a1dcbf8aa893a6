"""Measures the stream itself, on small records with no manifest. It needs no DATA.

`growth`: the cost of starting far in, and memory as data sets and runs grow.
`shuffle`: how well each way of reading mixes a data set that is sorted by class. That is ImageNet at a tenth of the
scale, with blocks of 256 records, where 256 MiB would hold about 2,400 of its photos.
`inline`: what the public `Dataset.map` would cost in place of `datasets.mapped_inline`, which uses a private class.
"""

import tempfile
from collections.abc import Callable

from benchmarks.harness import (
    Side,
    command_line,
    memory_mib,
    once,
    race,
    report,
    scaled,
    spawn,
    steady,
    stopwatch,
)

WARM_STEPS, STEPS, BATCH_SIZE = 2_000, 20_000, 4
CLASSES, RECORDS_PER_CLASS, SHARDS = 1000, 128, 100
# A record of three digits takes 19 bytes.
STREAMED = {"streaming": True, "block_bytes": 256 * 19}
READS = {
    "by offset": {"streaming": False},
    "streamed": STREAMED,
    "64 lanes": STREAMED | {"lanes": 64},
    "256 lanes": STREAMED | {"lanes": 256},
}


def measuring_records(count: int, batch_size: int) -> Callable:
    """Returns an input_fn of that many records of 200 bytes, whose parse function takes their length."""
    import tensorflow as tf

    import tfinput

    file = f"{tempfile.mkdtemp()}/data"
    with tf.io.TFRecordWriter(file) as writer:
        for number in range(count):
            writer.write(f"{number:200}")
    return tfinput.load(
        task=lambda record, mode, seed: ({"length": tf.strings.length(record)}, {}),
        files=file,
        batch_size=batch_size,
    )


def growth(count: int, scale: float) -> Side:
    input_fn, elapsed = measuring_records(count, BATCH_SIZE), stopwatch()
    input_fn.steps("train")
    found, batches = {"scan": elapsed()["wall"]}, iter(input_fn("train"))
    for name, steps in {"warm": scaled(WARM_STEPS, scale), "end": scaled(STEPS, scale)}.items():
        elapsed = stopwatch()
        for _ in range(steps):
            next(batches)
        found |= {name: memory_mib(), "cpu": elapsed()["cpu"] * 1e3 / steps / BATCH_SIZE, "steps": steps}
    for name, step in {"near": 0, "far": 10**8}.items():
        elapsed = stopwatch()
        next(iter(input_fn("train", start_step=step)))
        found[name] = elapsed()["wall"]
    yield found


def small_records(public_map: bool, scale: float) -> Side:
    from tfinput.pipeline import record_loop

    if public_map:
        record_loop.mapped_inline = lambda dataset, function: dataset.map(function)
    yield from steady(iter(measuring_records(10_000, 32)()).__next__, scaled(200, scale), 32)


def classes_seen(keys: dict) -> Side:
    import numpy as np
    import tensorflow as tf

    import tfinput

    folder = tempfile.mkdtemp()
    for shard, labels in enumerate(np.split(np.repeat(np.arange(CLASSES), RECORDS_PER_CLASS), SHARDS)):
        with tf.io.TFRecordWriter(f"{folder}/data-{shard:05d}-of-{SHARDS:05d}") as writer:
            for label in labels:
                writer.write(f"{label:03}")
    input_fn = tfinput.load(
        task=lambda record, mode, seed: ({"label": tf.strings.to_number(record, tf.int32)}, {}),
        files=f"file://{folder}/data-*",
        batch_size=256,
        **keys,
    )
    labels = np.array([features["label"] for features, _ in input_fn().take(100)])
    yield {
        name: np.mean([len(set(rows)) for rows in labels.reshape(100 // batches, -1)])
        for name, batches in {"one": 1, "ten": 10, "hundred": 100}.items()
    }


def main() -> None:
    args = command_line(__doc__, ["growth", "shuffle", "inline"]).parse_args()
    if "growth" in args.cases:
        for count in (scaled(100_000, args.scale), scaled(1_000_000, args.scale)):
            print(
                "{:>9,} records: scan {scan:.2f} s; first batch {near:.2f} s at step 0, {far:.2f} s at step 10^8; "
                "{cpu:.2f} CPU ms a record; {warm:.0f} MiB, and {end:.0f} MiB "
                "{steps:,} steps later".format(count, **once(growth, count, args.scale))
            )
    if "shuffle" in args.cases:
        for name, keys in READS.items():
            line = "{:20} {one:4.0f} classes in a batch, {ten:4.0f} in ten, {hundred:4.0f} in a hundred"
            print(line.format(name, **once(classes_seen, keys)))
    if "inline" in args.cases:
        sides = {
            name: spawn(small_records, name != "inline", args.scale) for name in ("inline", "Dataset.map")
        }
        report("Small records in batches of 32, ms each", race(sides, args.rounds))


if __name__ == "__main__":
    main()

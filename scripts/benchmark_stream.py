"""Measures what the stream itself costs: starting far in, and memory as data sets and runs grow.

    python scripts/benchmark_stream.py

Each size runs in a fresh process, on small records with no manifest. It exits with 1 if memory grows with the
steps, or with the data set by more than its index. Linux only.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = (100_000, 1_000_000)
WARM_STEPS, STEPS, BATCH_SIZE = 2_000, 20_000, 4
# Above the allocator's own drift.
SLACK_MIB = 16
# Offsets take 8 bytes a record, in the index and in the few copies that TensorFlow makes of a graph.
INDEX_BYTES = 80


def resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def measure(count: int) -> dict[str, float]:
    import tensorflow as tf

    import tfinput

    def parse(record: tf.Tensor, mode: str, seed: tf.Tensor) -> tuple[dict, dict]:
        return {"length": tf.strings.length(record)}, {}

    with tempfile.TemporaryDirectory() as folder:
        os.environ["TFINPUT_CACHE"] = folder
        with tf.io.TFRecordWriter(f"{folder}/data") as writer:
            for number in range(count):
                writer.write(f"{number:200}")
        input_fn = tfinput.load(task=parse, files=f"{folder}/data", batch_size=BATCH_SIZE)
        start = time.perf_counter()
        input_fn.steps("train")
        found = {"scan_s": time.perf_counter() - start}

        batches = iter(input_fn("train"))
        for _ in range(WARM_STEPS):
            next(batches)
        found["warm_mib"], cpu = resident_mib(), time.process_time()
        for _ in range(STEPS):
            next(batches)
        found |= {"end_mib": resident_mib(), "cpu_ms": (time.process_time() - cpu) * 1e3 / STEPS / BATCH_SIZE}

        for name, step in (("near_s", 0), ("far_s", 10**8)):
            start = time.perf_counter()
            next(iter(input_fn("train", start_step=step)))
            found[name] = time.perf_counter() - start
        return found


def main() -> None:
    results = [json.loads(subprocess.check_output([sys.executable, __file__, str(size)])) for size in SIZES]
    for size, found in zip(SIZES, results, strict=True):
        print(
            "{:>9,} records: scan {scan_s:.2f} s; first batch {near_s:.2f} s at step 0, {far_s:.2f} s at step 10^8; "
            "{cpu_ms:.2f} CPU ms a record; {warm_mib:.0f} MiB, and {end_mib:.0f} MiB "
            "{:,} steps later".format(size, STEPS, **found)
        )
    growth = results[1]["warm_mib"] - results[0]["warm_mib"]
    print(f"{growth * 2**20 / (SIZES[1] - SIZES[0]):.0f} bytes for each further record")
    flat = all(found["end_mib"] - found["warm_mib"] < SLACK_MIB for found in results)
    sys.exit(not (flat and growth < SIZES[1] * INDEX_BYTES / 2**20))


if __name__ == "__main__":
    print(json.dumps(measure(int(sys.argv[1])))) if sys.argv[1:] else main()

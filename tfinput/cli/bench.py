"""`tfinput bench`."""

from pathlib import Path
from typing import Annotated

import typer


def bench(
    config: Annotated[Path, typer.Argument(help="A YAML config.")],
    target: Annotated[float, typer.Option(min=0, help="The examples a second that training consumes.")] = 174,
    seconds: Annotated[float, typer.Option(min=0, help="How long to time each stage.")] = 4,
) -> None:
    """Time a config's training stream after each stage."""
    from tfinput.cli import profiling
    from tfinput.loader import load

    input_fn, timings = load(config), []
    input_fn.steps("train")
    print(f"{'up to':8}{'examples/s':>12}{'CPU ms/example':>17}")
    for timing in profiling.time_stages(input_fn, seconds):
        print(
            f"{timing.stage:8}{timing.examples_a_second:12,.1f}{timing.cpu_ms_an_example:17.3f}", flush=True
        )
        timings.append(timing)
    stage, cost = profiling.slowest(timings)
    print(f"\nSlowest stage: {stage}, which adds {cost:.3f} CPU ms an example.")
    print(
        f"{target:g} examples a second need {profiling.cores_needed(timings[-1], target):g} cores like these."
    )
    if stage == "finish":
        print("finish_on: device moves that stage to the accelerator.")

"""`tfinput inspect`."""

from typing import Annotated

import typer


def inspect(
    records_or_config: Annotated[
        str, typer.Argument(help="A YAML config, or a pattern or prefix of detection records.")
    ],
    mode: Annotated[str, typer.Option(help="Whose files to describe: train, eval or predict.")] = "train",
) -> None:
    """Describe a data set, and the batches that a config makes of it."""
    from tfinput.cli.describe import describe
    from tfinput.loader import load
    from tfinput.settings import as_mode

    is_config = records_or_config.lower().endswith((".yaml", ".yml"))
    input_fn = (
        load(records_or_config)
        if is_config
        else load(task="detection", files=records_or_config, batch_size=1)
    )
    for line in describe(input_fn, as_mode(mode), configured=is_config):
        print(line, flush=True)

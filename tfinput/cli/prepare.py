"""`tfinput prepare`."""

from pathlib import Path
from typing import Annotated

import typer

from tfinput.errors import escaped


def prepare(config: Annotated[Path, typer.Argument(help="A YAML config.")]) -> None:
    """Tokenise, index and check a config's files now, so that training finds the results in the cache."""
    from tfinput.loader import load
    from tfinput.mixing.mixture import Mixture
    from tfinput.pipeline.pipeline import Pipeline
    from tfinput.settings import as_mode
    from tfinput.sources.tokens.rows import TokenRows

    input_fn = load(config)
    tasks = input_fn.tasks if isinstance(input_fn, Mixture) else {"": input_fn}
    for name, task in tasks.items():
        assert isinstance(task, Pipeline)
        for mode in map(as_mode, task.config.files.model_dump(exclude_none=True)):
            source = task.splits.source(mode)
            task.splits.bound(mode)
            line = f"{name} {mode}: {len(source):,} records".lstrip()
            if isinstance(source, TokenRows):
                line += f", {source.size_in_bytes / 1e6:,.1f} MB in {source.folder}"
            print(escaped(line), flush=True)

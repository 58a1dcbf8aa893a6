"""`tfinput prepare`."""

from pathlib import Path
from typing import Annotated

import typer

from tfinput.errors import escaped


def prepare(config: Annotated[Path, typer.Argument(help="A YAML config.")]) -> None:
    """Check, convert, decode or tokenise a config's files now, so that training finds the results in the cache."""
    from tfinput.loader import load

    for line in load(config).prepare():
        print(escaped(line), flush=True)

"""`tfinput check`."""

from pathlib import Path
from typing import Annotated

import typer


def check(annotations: Annotated[Path, typer.Option(help="The COCO JSON file.")]) -> None:
    """Run the converter's checks on a COCO data set, and write nothing."""
    from tfinput.coco.checks import check as run

    run(annotations)

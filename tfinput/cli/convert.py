"""`tfinput convert`."""

from pathlib import Path
from typing import Annotated

import typer


def convert(
    annotations: Annotated[Path, typer.Option(help="The COCO JSON file.")],
    images: Annotated[Path, typer.Option(help="The folder that holds the images.")],
    output: Annotated[str, typer.Option(help="The prefix of the shards and the manifest.")],
) -> None:
    """Convert a COCO data set to TFRecords."""
    from tfinput.coco.convert import convert as run

    run(annotations, images, output)

"""`tfinput preview`."""

from pathlib import Path
from typing import Annotated

import typer

from tfinput.errors import ConfigError, escaped


def preview(
    config: Annotated[Path, typer.Argument(help="A YAML config of task: detection.")],
    step: Annotated[int, typer.Option(min=0, help="The step whose batch is drawn.")] = 0,
    mode: Annotated[str, typer.Option(help="train or eval.")] = "train",
    images: Annotated[int, typer.Option(min=1, help="The most images of the batch to draw.")] = 16,
    output: Annotated[Path, typer.Option(help="The PNG to write.")] = Path("preview.png"),
    anchors: Annotated[bool, typer.Option(help="Whether to draw the positive anchors.")] = True,
) -> None:
    """Draw what the model gets at a step: images, named boxes, masks and drawn positive anchors."""
    from tfinput.detection.input_fn import DetectionInputFn
    from tfinput.loader import load

    input_fn = load(config)
    if not isinstance(input_fn, DetectionInputFn):
        raise ConfigError(f"{config} is not a config of task: detection, the one task that preview can draw.")
    picture = input_fn.preview(step, mode, images=images, anchors=anchors)
    output.parent.mkdir(parents=True, exist_ok=True)
    picture.save(output, "PNG")
    print(f"Wrote {escaped(output)}")

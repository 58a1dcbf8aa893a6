"""`tfinput preview`."""

from pathlib import Path
from typing import Annotated

import typer

from tfinput.errors import ConfigError, escaped


def preview(
    config: Annotated[Path, typer.Argument(help="A YAML config.")],
    step: Annotated[int, typer.Option(min=0, help="The step whose batch is drawn.")] = 0,
    mode: Annotated[str, typer.Option(help="train or eval.")] = "train",
    images: Annotated[int, typer.Option(min=1, help="The most images or rows of the batch to show.")] = 16,
    output: Annotated[Path, typer.Option(help="The PNG to write.")] = Path("preview.png"),
    anchors: Annotated[bool, typer.Option(help="Whether to draw the positive anchors.")] = True,
) -> None:
    """Show what the model gets at a step: images with their boxes, masks and anchors, or text as tokens."""
    from tfinput.loader import load

    shown = load(config).preview(step, mode, images=images, anchors=anchors)
    if shown is None:
        raise ConfigError(
            f"{config} is not a config of detection or of text, the tasks that preview can show."
        )
    if isinstance(shown, list):
        print(*shown, sep="\n")
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    shown.save(output, "PNG")
    print(f"Wrote {escaped(output)}")

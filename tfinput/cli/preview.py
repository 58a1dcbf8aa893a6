"""`tfinput preview`."""

from pathlib import Path
from typing import Annotated

import typer

from tfinput.errors import ConfigError, escaped


def preview(
    config: Annotated[Path, typer.Argument(help="A YAML config of detection or of text.")],
    step: Annotated[int, typer.Option(min=0, help="The step whose batch is drawn.")] = 0,
    mode: Annotated[str, typer.Option(help="train or eval.")] = "train",
    images: Annotated[int, typer.Option(min=1, help="The most images or rows of the batch to show.")] = 16,
    output: Annotated[Path, typer.Option(help="The PNG to write.")] = Path("preview.png"),
    anchors: Annotated[bool, typer.Option(help="Whether to draw the positive anchors.")] = True,
) -> None:
    """Show what the model gets at a step: images with their boxes, masks and anchors, or text as tokens."""
    from tfinput.cli.text_report import is_text, preview_rows
    from tfinput.detection.input_fn import DetectionInputFn
    from tfinput.loader import load

    input_fn = load(config)
    if is_text(input_fn):
        print(*preview_rows(input_fn, step, mode, images), sep="\n")
        return
    if not isinstance(input_fn, DetectionInputFn):
        raise ConfigError(
            f"{config} is not a config of detection or of text, the tasks that preview can show."
        )
    picture = input_fn.preview(step, mode, images=images, anchors=anchors)
    output.parent.mkdir(parents=True, exist_ok=True)
    picture.save(output, "PNG")
    print(f"Wrote {escaped(output)}")

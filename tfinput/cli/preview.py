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
) -> None:
    """Draw what the model gets at a step: images, named boxes, masks and drawn positive anchors."""
    import tensorflow as tf

    from tfinput.detection.input_fn import DetectionInputFn
    from tfinput.detection.preview import contact_sheet
    from tfinput.detection.task import DetectionTask
    from tfinput.loader import load
    from tfinput.settings import as_mode

    input_fn = load(config)
    if not isinstance(input_fn, DetectionInputFn):
        raise ConfigError(f"{config} is not a config of task: detection, the one task that preview can draw.")
    if mode not in ("train", "eval"):
        raise ConfigError(f"--mode must be train or eval, not {mode!r}.")
    recipe = input_fn.task.recipe.model_copy(update={"eval_targets": True})
    stream = input_fn.config.model_copy(update={"service": None, "prefetch": 0})
    input_fn = DetectionInputFn(DetectionTask(recipe), stream, input_fn.joined)
    batch = next(iter(input_fn(mode, start_step=step)), None)
    if batch is None:
        raise ConfigError(f"The {mode} stream of {config} ends before step {step}.")
    features, labels = tf.nest.map_structure(lambda rows: rows[:images].numpy(), input_fn.finish(*batch))
    output.parent.mkdir(parents=True, exist_ok=True)
    contact_sheet(features, labels, recipe, input_fn.splits.bound(as_mode(mode)).class_names).save(
        output, "PNG"
    )
    print(f"Wrote {escaped(output)}")

"""`tfinput demo`."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from tfinput.errors import ConfigError, escaped

_IMAGES, _VAL_IMAGES, _IMAGES_PER_CLASS = 64, 24, 32
_MARK = "# Written by `tfinput demo`.\n"


def demo(
    output: Annotated[Path, typer.Option(help="The folder for the data, config and preview.")] = Path(
        "tfinput-demo"
    ),
) -> None:
    """Draw a small COCO data set, convert it, run the pipeline, and print shapes and speed."""
    from tfinput.cli.describe import describe_spec
    from tfinput.cli.preview import preview
    from tfinput.cli.profiling import time_dataset
    from tfinput.ingest.convert import convert
    from tfinput.ingest.synthetic import draw_classes, draw_dataset, draw_label_images
    from tfinput.loader import load

    config = output / "config.yaml"
    if any(output.glob("*")) and not (config.exists() and config.read_bytes().startswith(_MARK.encode())):
        raise ConfigError(
            f"{output} holds files that the demo did not write. Choose another folder with --output."
        )
    keys = {
        "task": "detection",
        "files": _files(output),
        "batch_size": 4,
        "image_size": [256, 320],
        "max_level": 5,
        "anchor_scale": 6,
        "use_instance_mask": True,
        "gt_mask_size": 28,
    }
    output.mkdir(parents=True, exist_ok=True)
    _write_config(config, keys)
    print(convert(*draw_dataset(output, images=_IMAGES), output / "train", overwrite=True, progress=True))
    _prepare_training(output)
    draw_classes(output / "classes" / "train", images=_IMAGES_PER_CLASS)
    draw_classes(output / "classes" / "val", images=_IMAGES_PER_CLASS // 4, seed=1)
    draw_label_images(output / "segments" / "train", images=_IMAGES)
    draw_label_images(output / "segments" / "val", images=_VAL_IMAGES, seed=1)

    dataset = load(config)("train")
    print(
        f'\ntfinput.load("{escaped(config)}")("train") yields', *describe_spec(dataset.element_spec), sep="\n"
    )
    timing = time_dataset("all", dataset, seconds=2)
    print(
        f"\n{timing.examples_a_second:,.0f} examples a second, at {timing.cpu_ms_an_example:.1f} CPU ms each"
    )
    preview(config, output=output / "preview.png")


def _prepare_training(output: Path) -> None:
    """Adds what a detector needs: a val split, both splits as YOLO, a config for KerasHub, and a new picture."""
    from PIL import Image

    from tfinput.ingest.convert import convert
    from tfinput.ingest.synthetic import copy_as_yolo, draw_dataset

    convert(*draw_dataset(output / "val", images=_VAL_IMAGES, seed=1), output / "val" / "val", overwrite=True)
    copy_as_yolo(output, {"train": output / "annotations.json", "val": output / "val" / "annotations.json"})
    keys = {
        "task": "detection",
        "layout": "keras_hub",
        "files": _files(output),
        "batch_size": 8,
        "image_size": 128,
        "max_num_instances": 8,
        "scale_range": [0.8, 1.3],
    }
    _write_config(output / "retinanet.yaml", keys)
    with tempfile.TemporaryDirectory() as scratch:
        _, images = draw_dataset(scratch, images=1, seed=2)
        with Image.open(next(images.iterdir())) as picture:
            picture.save(output / "new.png")


def _files(output: Path) -> dict[str, str]:
    return {"train": str(output / "train"), "eval": str(output / "val" / "val")}


def _write_config(path: Path, keys: Mapping[str, object]) -> None:
    import yaml

    path.write_text(_MARK + yaml.safe_dump(keys, default_flow_style=None, sort_keys=False), encoding="utf-8")

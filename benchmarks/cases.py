"""The rows of docs/performance.md that time a steady stream. Every benchmark of such a stream takes them from here."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import ROOT, Side, scaled, steady
from benchmarks.inputs import Inputs


class Case(NamedTuple):
    """`keys` go to `tfinput.load`, over the file of configs/ that "config" names.

    `records` is a kind of `Inputs.records`. `examples` make a turn of about a second on two cores, and are about
    whole passes over the 50 images. `against` names the peers or cases that benchmarks.vision compares it with.
    """

    keys: dict
    records: str = "roomy"
    examples: int = 200
    against: tuple[str, ...] = ()


_VISION_TASKS = ("detection", "classification", "segmentation")
_BOXES = {"task": "detection", "batch_size": 4}
_MASKS = _BOXES | {"use_instance_mask": True}
# No peer adds noise.
_QUIET = {"noise_probability": 0}
_HOST_PART = {"finish_on": "device"}
_CACHED = {"cache_pixels": True}
_JITTER = {"image_size": (1024, 1024), "scale_range": (0.1, 2.0)}
_RETINANET = {
    "image_size": (640, 640),
    "anchor_targets": "single_stage",
    "min_level": 3,
    "max_level": 7,
    "num_scales": 3,
    "anchor_scale": 4,
    "rpn_positive_overlap": 0.5,
    "rpn_negative_overlap": 0.4,
}
_NO_TARGETS = _BOXES | _QUIET | {"anchor_targets": "none"}
_YOLO, _YOLOX = {"config": "yolo"}, {"config": "yolox"}
_SCALE_AND_FLIP = _YOLO | dict.fromkeys(
    ("mosaic_probability", "translation", "hue", "saturation", "brightness"), 0
)

VISION = {
    "mask-rcnn": Case(_MASKS | _QUIET, against=("garden-mask-rcnn",)),
    "default-noise": Case(_MASKS, against=("garden-mask-rcnn",)),
    "png-masks": Case(_MASKS, "png", 100, ("garden-mask-rcnn",)),
    "host-part": Case(_MASKS | _HOST_PART, "roomy", 400, ("garden-mask-rcnn",)),
    "jitter": Case(_MASKS | _QUIET | _JITTER, against=("garden-jitter",)),
    "retinanet": Case(_BOXES | _QUIET | _RETINANET, against=("garden-retinanet", "dali-retinanet")),
    "boxes": Case(_NO_TARGETS, against=("dali-boxes",)),
    "photos": Case(
        _NO_TARGETS | {"image_size": (640, 640), "antialias": True}, "photos", 100, ("dali-photos",)
    ),
    "yolo": Case(_YOLO, "coco", 256, ("ultralytics",)),
    "yolo-host-part": Case(_YOLO | _HOST_PART, "coco", 400, ("ultralytics",)),
    "mask-rcnn-jitter": Case({"config": "mask_rcnn_jitter"}, "coco"),
    "copy-paste": Case({"config": "mask_rcnn_copy_paste"}, "coco", 100, ("mask-rcnn-jitter",)),
    "yolox": Case(_YOLOX, "coco"),
    "yolox-host-part": Case(_YOLOX | _HOST_PART, "coco", 400, ("yolox",)),
    "scale-and-flip": Case(_SCALE_AND_FLIP, "coco", 400),
    "no-op-transform": Case(_SCALE_AND_FLIP | {"transform": "no-op"}, "coco", 400, ("scale-and-flip",)),
    "albumentations": Case(
        _SCALE_AND_FLIP | {"transform": "albumentations"}, "coco", 200, ("scale-and-flip",)
    ),
}
# The others decode in every epoch, as the peers do.
VISION |= {
    f"{name}-cached": VISION[name]._replace(keys=VISION[name].keys | _CACHED, against=(peer, name))
    for name, peer in {
        "mask-rcnn": "garden-mask-rcnn",
        "host-part": "garden-mask-rcnn",
        "boxes": "dali-boxes",
        "photos": "dali-photos",
        "yolo": "ultralytics-ram",
        "yolo-host-part": "ultralytics-ram",
    }.items()
}
CASES = VISION | {
    "pairs": Case({"task": "pairs"}, examples=96_000),
    "records": Case({"task": "read only", "batch_size": 4}, "coco", 6_000),
}


def keys_of(name: str, inputs: Inputs, checkout: Path = ROOT) -> dict:
    """Returns the keys of a case with its files, as plain data that can go to another process."""
    case = CASES[name]
    if name == "pairs":
        return inputs.pairs("mrpc")
    keys = case.keys | {"files": inputs.records(case.records, checkout)}
    return keys | ({"config": checkout / f"configs/{keys['config']}.yaml"} if "config" in keys else {})


def load(keys: dict, **overrides: object) -> Callable:
    """Returns the input_fn of what `keys_of` gave. It caches no pixels unless they say so."""
    import tfinput

    keys = keys | overrides
    # An earlier checkout has neither the cache nor its key.
    if (
        keys.get("task", "detection") in _VISION_TASKS
        and Path(tfinput.__file__).with_name("image").joinpath("cache").is_dir()
    ):
        keys.setdefault("cache_pixels", False)
    if keys.get("task") == "read only":
        keys["task"] = lambda record, mode, seed: ({"seed": seed}, {})
    if "transform" in keys:
        keys["transform"] = (
            (lambda sample, seed: sample) if keys["transform"] == "no-op" else _albumentations()
        )
    return tfinput.load(keys.pop("config", {}), **keys)


def stream(keys: dict, examples: int, before: str = "") -> Side:
    """Our side of a race. `before` is Python that the program runs first."""
    exec(before, {})
    input_fn = load(keys)
    batches = iter(input_fn())
    batch = next(batches)
    features = batch[0]
    rows = len(features.get("source_ids", next(iter(features.values()))))
    for cost in steady(batches.__next__, scaled(examples, 1 / rows), rows):
        yield cost | {"megabytes": size_in_bytes(batch) / rows / 1e6}


def size_in_bytes(batch: object) -> int:
    import tensorflow as tf

    return sum(tensor.shape.num_elements() * tensor.dtype.size for tensor in tf.nest.flatten(batch))


def _albumentations() -> Callable:
    """Returns the transform that docs/augmentation.md shows."""
    blocks = (ROOT / "docs/augmentation.md").read_text(encoding="utf-8").split("```")
    [block] = [each.removeprefix("python") for each in blocks if "import albumentations" in each]
    names: dict = {}
    exec("import tensorflow as tf\n" + block[: block.index("input_fn =")], names)
    return names["with_albumentations"]

"""Counts the photos that a pretrained ResNet puts in the same class through `preprocess` as through timm's recipe.

    python scripts/compare_resnet.py photos/*.jpg

It needs keras-hub and safetensors.
"""

import argparse
import json
from pathlib import Path

import huggingface_hub
import keras_hub
import numpy as np
from PIL import Image, ImageOps

import tfinput


def by_pillow(path: Path, recipe: dict) -> np.ndarray:
    """Resizes the short side, crops the middle and normalises, as the model's own config says."""
    side, photo = recipe["input_size"][-1], ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    short = int(side / recipe["crop_pct"])
    size = [int(short * length / min(photo.size)) for length in photo.size]
    left, top = (round((length - side) / 2) for length in size)
    resized = photo.resize(size, Image.Resampling[recipe["interpolation"].upper()])
    return (np.asarray(resized)[top : top + side, left : left + side] / 255 - recipe["mean"]) / recipe["std"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--model", default="timm/resnet18.a1_in1k", help="a timm ResNet on the model hub")
    args = parser.parse_args()

    folder = huggingface_hub.snapshot_download(args.model, allow_patterns=["*.json", "model.safetensors"])
    recipe = json.loads(Path(folder, "config.json").read_text())["pretrained_cfg"]
    model = keras_hub.models.ImageClassifier.from_preset(folder, preprocessor=None)
    input_fn = tfinput.load(
        task="classification",
        image_size=recipe["input_size"][-1],
        eval_crop=recipe["crop_pct"],
        interpolation=recipe["interpolation"],
        mean=recipe["mean"],
        stddev=recipe["std"],
    )
    ours = input_fn.preprocess([path.read_bytes() for path in args.photos])["images"].numpy()
    theirs = np.stack([by_pillow(path, recipe) for path in args.photos]).astype(np.float32)
    found, expected = (model.predict(images, 10, verbose=0).argmax(axis=1) for images in (ours, theirs))
    levels = np.abs((ours - theirs) * recipe["std"]).mean() * 255
    print(
        f"Same top class for {np.sum(found == expected)} of {len(found)} photos, in {len(set(found))} classes."
    )
    print(f"The pixels differ by {levels:.2f} grey levels on average.")


if __name__ == "__main__":
    main()

"""A small drawn COCO data set, and a folder of classes, for the demo and for tests."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tfinput.ingest.images import masks

_SIDES = (160, 320)
_SHAPE_SIDES = (32, 110)
_CLASS_SIDES = (64, 128)
_MOST_SHAPES = 5
_PLACEMENT_TRIES = 20
# Every run of this many images holds one with a crowd and one with nothing, so small sets have both.
_CYCLE, _CROWDED, _EMPTY = 12, 3, 7

_TURN = np.linspace(0, 2 * np.pi, 24, endpoint=False)
# Name, colour, and the outline as (x, y) in a unit box.
_CLASSES = (
    ("disc", (240, 60, 50), (np.stack([np.cos(_TURN), np.sin(_TURN)], axis=1) + 1) / 2),
    ("block", (60, 225, 80), np.array([[0, 0], [1, 0], [1, 1], [0, 1]])),
    ("wedge", (70, 130, 250), np.array([[0.3, 0], [1, 1], [0, 1]])),
)


def draw_dataset(folder: str | os.PathLike[str], *, images: int, seed: int = 0) -> tuple[Path, Path]:
    """Draws bright shapes on dull ground, and returns (`folder`/annotations.json, `folder`/images)."""
    images_dir = Path(folder, "images")
    images_dir.mkdir(parents=True, exist_ok=True)
    entries: list[dict[str, object]] = []
    annotations: list[dict[str, object]] = []
    for index in range(images):
        pixels, objects = _draw_image(np.random.default_rng([seed, index]), index)
        height, width = pixels.shape[:2]
        name = f"{index + 1:06d}.jpg"
        Image.fromarray(pixels).save(images_dir / name, quality=90)
        entries.append({"id": index + 1, "file_name": name, "height": height, "width": width})
        for fields in objects:
            annotations.append({"id": len(annotations) + 1, "image_id": index + 1, **fields})

    path = Path(folder, "annotations.json")
    document = {
        "info": {"description": "Shapes drawn by tfinput"},
        "images": entries,
        "annotations": annotations,
        "categories": [{"id": number, "name": name} for number, (name, _, _) in enumerate(_CLASSES, 1)],
    }
    path.write_text(json.dumps(document), encoding="utf-8")
    return path, images_dir


def draw_classes(folder: str | os.PathLike[str], *, images: int, seed: int = 0) -> None:
    """Draws `images` pictures of one large shape for each class, as `folder`/CLASS/NUMBER.jpg."""
    for label, (name, colour, outline) in enumerate(_CLASSES):
        Path(folder, name).mkdir(parents=True, exist_ok=True)
        for index in range(images):
            rng = np.random.default_rng([seed, label, index])
            height, width = rng.integers(*_CLASS_SIDES, size=2).tolist()
            pixels, size = _background(rng, height, width), rng.uniform(0.5, 0.9, size=2) * (width, height)
            polygon = outline * size + rng.uniform(0, (width, height) - size)
            mask = masks.decode(masks.draw([polygon.ravel().tolist()], height, width))
            pixels[mask] = np.clip(colour + rng.integers(-20, 20, size=3), 0, 255)
            Image.fromarray(pixels).save(Path(folder, name, f"{index + 1:03d}.jpg"), quality=90)


def copy_as_yolo(folder: str | os.PathLike[str], splits: Mapping[str, Path]) -> Path:
    """Takes the annotations.json of each drawn split, and returns `folder`/data.yaml, whose files lie in `folder`/yolo.

    YOLO has no crowds, so the images that have one are left out.
    """
    for split, annotations in splits.items():
        document = json.loads(annotations.read_text(encoding="utf-8"))
        images, labels = (Path(folder, "yolo", role, split) for role in ("images", "labels"))
        for each in (images, labels):
            each.mkdir(parents=True, exist_ok=True)
        for entry in document["images"]:
            objects = [each for each in document["annotations"] if each["image_id"] == entry["id"]]
            if any(each["iscrowd"] for each in objects):
                continue
            lines = []
            for each in objects:
                corner, size = np.reshape(each["bbox"], (2, 2)) / (entry["width"], entry["height"])
                numbers = " ".join(f"{number:.6f}" for number in (*(corner + size / 2), *size))
                lines.append(f"{each['category_id'] - 1} {numbers}\n")
            shutil.copyfile(annotations.parent / "images" / entry["file_name"], images / entry["file_name"])
            (labels / entry["file_name"]).with_suffix(".txt").write_text("".join(lines), encoding="utf-8")
    path, names = Path(folder, "data.yaml"), ", ".join(name for name, _, _ in _CLASSES)
    text = "".join(f"{split}: yolo/images/{split}\n" for split in splits)
    path.write_text(f"{text}names: [{names}]\n", encoding="utf-8")
    return path


def draw_label_images(folder: str | os.PathLike[str], *, images: int, seed: int = 0) -> None:
    """Draws the same shapes as `folder`/images, with their label images in masks/, and classes.txt. Crowds are 255."""
    for part in ("images", "masks"):
        Path(folder, part).mkdir(parents=True, exist_ok=True)
    for index in range(images):
        pixels, objects = _draw_image(np.random.default_rng([seed, index]), index)
        labels = np.zeros(pixels.shape[:2], np.uint8)
        for each in objects:
            if each["iscrowd"]:
                left, top, width, height = each["bbox"]
                labels[top : top + height, left : left + width] = 255
            else:
                mask = masks.decode(masks.draw(each["segmentation"], len(labels), len(labels[0])))
                labels[mask] = each["category_id"]
        Image.fromarray(pixels).save(Path(folder, "images", f"{index + 1:06d}.jpg"), quality=90)
        Image.fromarray(labels).save(Path(folder, "masks", f"{index + 1:06d}.png"))
    names = ["background", *(name for name, _, _ in _CLASSES)]
    Path(folder, "classes.txt").write_text("".join(f"{name}\n" for name in names), encoding="utf-8")


def _draw_image(rng: np.random.Generator, index: int) -> tuple[np.ndarray, list[dict[str, Any]]]:
    short, long = sorted(rng.integers(*_SIDES, size=2, endpoint=True).tolist())
    height, width = (long, short) if index % 3 == 1 else (short, long)
    pixels = _background(rng, height, width)
    count = 0 if index % _CYCLE == _EMPTY else int(rng.integers(1, _MOST_SHAPES, endpoint=True))
    crowded = index % _CYCLE == _CROWDED

    objects = []
    for number, box in enumerate(_free_boxes(rng, max(count, 2 * crowded), height, width)):
        category = int(rng.integers(len(_CLASSES)))
        _, colour, outline = _CLASSES[category]
        is_crowd = crowded and number == 0
        parts = [outline * 0.3 + (x, y) for x in (0, 0.35, 0.7) for y in (0, 0.7)] if is_crowd else [outline]
        polygons = [(part * box[2:] + box[:2]).round(2).ravel().tolist() for part in parts]
        rle = masks.draw(polygons, height, width)
        mask = masks.decode(rle)
        uncompressed = {"size": [height, width], "counts": masks.run_lengths(rle["counts"]).tolist()}
        pixels[mask] = np.clip(colour + rng.integers(-20, 20, size=3), 0, 255)
        objects.append(
            {
                "category_id": category + 1,
                "bbox": box.tolist(),
                "area": int(mask.sum()),
                "iscrowd": int(is_crowd),
                "segmentation": uncompressed if is_crowd else polygons,
            }
        )
    return pixels, objects


def _background(rng: np.random.Generator, height: int, width: int) -> np.ndarray:
    patches = rng.integers(50, 100, size=(6, 6, 1)) + rng.integers(-8, 8, size=(6, 6, 3))
    smooth = Image.fromarray(patches.astype(np.uint8)).resize((width, height), Image.Resampling.BICUBIC)
    return np.asarray(smooth) + rng.integers(0, 16, size=(height, width, 1), dtype=np.uint8)


def _free_boxes(rng: np.random.Generator, count: int, height: int, width: int) -> list[np.ndarray]:
    """Returns 1 to `count` (x, y, w, h) boxes that do not overlap, or none if `count` is 0."""
    boxes: list[np.ndarray] = []
    for _ in range(count * _PLACEMENT_TRIES):
        side = rng.uniform(*_SHAPE_SIDES)
        size = np.clip(side * rng.uniform(0.8, 1.25, size=2), *_SHAPE_SIDES).astype(int)
        corner = rng.integers(0, (width, height) - size, endpoint=True)
        if not any(np.all((corner < box[:2] + box[2:]) & (box[:2] < corner + size)) for box in boxes):
            boxes.append(np.concatenate([corner, size]))
        if len(boxes) == count:
            break
    return boxes

"""Makes the benchmarks' inputs from DATA, and keeps them in the work folder."""

import hashlib
import itertools
import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import ROOT

PHOTO_PIXELS = 12_000_000
# What all of COCO needs. The 50 images alone would get room for 38.
MASK_ROOM = 100
# Ultralytics keeps its last images decoded, which of 50 would be nearly all. A real data set has each decoded again.
YOLO_COPIES = 40


@dataclass(frozen=True)
class Inputs:
    data: Path
    work: Path

    def sample(self) -> dict:
        """Returns the COCO sample's annotations."""
        return json.loads((self.data / "coco/annotations/instances_train2017.json").read_bytes())

    def kept(self, name: str, fill: Callable[[Path], object]) -> Path:
        """Returns a folder, which `fill` fills unless an earlier run did."""
        folder = self.work / name
        if not (folder / ".whole").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            fill(folder)
            (folder / ".whole").touch()
        return folder

    def coco(self, *, photos: bool = False) -> Path:
        """Returns a folder with annotations.json and images/. `photos` enlarges the images to 12 megapixels."""

        def fill(folder: Path) -> None:
            sample, images = self.sample(), self.data / "coco/train2017"
            if photos:
                _enlarge(sample, images, folder / "images")
            else:
                (folder / "images").symlink_to(images)
            (folder / "annotations.json").write_text(json.dumps(sample))

        return self.kept("photos" if photos else "coco", fill)

    def records(self, kind: str, checkout: Path = ROOT) -> Path:
        """Returns the sample as the converter of `checkout` writes it.

        The kinds are "coco", "roomy" (with room for MASK_ROOM masks), "photos", and "png" (another converter's).
        """
        if kind == "png":
            return self.data / "coco/records/train.tfrecord"

        def fill(folder: Path) -> None:
            source = self.coco(photos=kind == "photos")
            flags = f"--annotations={source}/annotations.json", f"--images={source}/images"
            command = [sys.executable, "-m", "tfinput", "convert", *flags, f"--output={folder}/train"]
            subprocess.run(command, cwd=checkout, check=True, stdout=subprocess.DEVNULL)
            if kind != "coco":
                manifest = json.loads((folder / "train.manifest.json").read_bytes())
                manifest["content"]["images"]["objects"][0] = manifest["content"]["max_objects"] = MASK_ROOM
                (folder / "train.manifest.json").write_text(json.dumps(manifest))

        converter = b"".join(path.read_bytes() for path in sorted(checkout.glob("tfinput/ingest/**/*.py")))
        return self.kept(f"{kind}-{hashlib.sha256(converter).hexdigest()[:12]}", fill) / "train"

    def yolo(self) -> Path:
        """Returns a folder with images/ and labels/, which hold each image under YOLO_COPIES names."""

        def fill(folder: Path) -> None:
            sample = self.sample()
            for part in ("images", "labels"):
                (folder / part).mkdir()
            for image in sample["images"]:
                objects = [each for each in objects_of(sample, image) if not each["iscrowd"]]
                lines = "".join(yolo_line(each["category_id"], each["bbox"], image) for each in objects)
                first = shutil.copy(self.data / "coco/train2017" / image["file_name"], folder)
                for copy in range(YOLO_COPIES):
                    (folder / f"images/{image['id']}_{copy}.jpg").hardlink_to(first)
                    (folder / f"labels/{image['id']}_{copy}.txt").write_text(lines)

        return self.kept("yolo", fill)

    def pairs(self, name: str) -> dict:
        """Returns the config of "mrpc" or "lcqmc"."""
        file, vocabulary, columns = {
            "mrpc": (
                "mrpc_train",
                "uncased",
                {"Quality": "label", "#1 String": "text_a", "#2 String": "text_b"},
            ),
            "lcqmc": ("lcqmc_dev", "chinese", ["text_a", "text_b", "label"]),
        }[name]
        return {
            "task": "pairs",
            "files": self.data / f"text/{file}.tsv",
            "columns": columns,
            "vocab_path": self.data / f"text/vocab/bert-base-{vocabulary}.txt",
            "do_lower_case": True,
            "max_len": 128,
            "batch_size": 32,
        }

    def repeated(self, table: Path, rows: int, *, header: bool) -> Path:
        """Returns a table of `rows` rows, which are those of `table` over and over."""

        def fill(folder: Path) -> None:
            lines = table.read_bytes().splitlines(keepends=True)
            with open(folder / table.name, "wb") as file:
                file.writelines(lines[:header])
                file.writelines(itertools.islice(itertools.cycle(lines[header:]), rows))

        return self.kept(f"{table.stem}-{rows}", fill) / table.name


def objects_of(sample: dict, image: dict) -> list[dict]:
    return [each for each in sample["annotations"] if each["image_id"] == image["id"]]


def yolo_line(label: int, box: list[float], image: dict) -> str:
    (x, y, w, h), width, height = box, image["width"], image["height"]
    return f"{label} {(x + w / 2) / width:.6f} {(y + h / 2) / height:.6f} {w / width:.6f} {h / height:.6f}\n"


def _enlarge(sample: dict, images: Path, output: Path) -> None:
    from PIL import Image

    output.mkdir()
    for image in sample["images"]:
        factor = (PHOTO_PIXELS / (image["width"] * image["height"])) ** 0.5
        # Multiples of 8, as a camera's sides are.
        size = [8 * round(image[side] * factor / 8) for side in ("width", "height")]
        image["width"], image["height"] = size
        with Image.open(images / image["file_name"]) as small:
            large = small.convert("RGB").resize(size, Image.Resampling.BICUBIC)
        large.save(output / image["file_name"], quality=90)
        for each in objects_of(sample, image):
            each["bbox"] = [side * factor for side in each["bbox"]]
            del each["segmentation"]

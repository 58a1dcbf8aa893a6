import shutil

import pytest

from tests.commands import ROOT
from tests.detection.shapes import write_shapes
from tests.text.samples import write_samples
from tfinput.ingest.convert import convert
from tfinput.ingest.synthetic import copy_as_yolo, draw_classes, draw_dataset, draw_label_images


@pytest.fixture(scope="session")
def manual_files(tmp_path_factory):
    """A folder with small generated files at every path that the configs and examples name."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "configs", folder / "configs")
    write_samples(folder)
    drawn = draw_dataset(folder / "tfinput-demo", images=12)
    for prefix in ("tfinput-demo/train", "data/coco/train", "data/coco/val"):
        convert(*drawn, folder / prefix)
    other, _ = draw_dataset(folder / "tfinput-demo/val", images=4, seed=1)
    copy_as_yolo(folder / "tfinput-demo", {"train": drawn[0], "val": other})
    for seed, split in enumerate(("train", "val")):
        draw_label_images(folder / "tfinput-demo/segments" / split, images=8, seed=seed)
        draw_classes(folder / "tfinput-demo/classes" / split, images=(32, 2)[seed], seed=seed)
    for name in ("people_train", "people_val"):
        write_shapes(folder / "data/coco", name=name)
    for number, image in enumerate(sorted(drawn[1].glob("*.jpg"))):
        (folder / "photos" / ["cat", "dog"][number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(image, folder / "photos" / ["cat", "dog"][number % 2])
    return folder


@pytest.fixture
def among_the_files(manual_files, monkeypatch):
    monkeypatch.chdir(manual_files)

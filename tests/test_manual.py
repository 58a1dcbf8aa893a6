"""Runs every config, and the Python examples of the README and docs/."""

import re
import shutil

import pytest
import tensorflow as tf

import tfinput
from tests.commands import ROOT
from tests.detection.shapes import write_shapes
from tests.test_specs import assert_declared
from tests.text.samples import write_samples
from tfinput.detection.config import DetectionConfig
from tfinput.ingest.convert import convert
from tfinput.ingest.synthetic import draw_dataset
from tfinput.pipeline.pipeline import Pipeline

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """A folder with small generated files at every path that the configs and examples name."""
    folder = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "configs", folder / "configs")
    write_samples(folder)
    drawn = draw_dataset(folder / "tfinput-demo", images=12)
    for prefix in ("tfinput-demo/train", "data/coco/train", "data/coco/val"):
        convert(*drawn, folder / prefix)
    for name in ("people_train", "people_val"):
        write_shapes(folder / "data/coco", name=name)
    for number, image in enumerate(sorted(drawn[1].glob("*.jpg"))):
        (folder / "photos" / ["cat", "dog"][number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(image, folder / "photos" / ["cat", "dog"][number % 2])
    return folder


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*")), ids=lambda path: path.name)
@pytest.mark.integration
def test_every_config_runs(samples, monkeypatch, config):
    monkeypatch.chdir(samples)
    input_fn = tfinput.load(config)
    features, labels = next(iter(input_fn("train")))
    assert tf.nest.flatten(features) and labels and input_fn.steps("eval") > 0
    if isinstance(input_fn, Pipeline):
        assert_declared(input_fn, "train")
    assert len({tensor.shape[0] for tensor in tf.nest.flatten((features, labels))}) == 1


@pytest.mark.parametrize("page", list(filter(python_blocks, PAGES)), ids=lambda path: path.name)
@pytest.mark.integration
def test_every_example_runs(samples, monkeypatch, page):
    monkeypatch.chdir(samples)
    # AutoGraph reads a function's source, so the examples have to be in a file.
    script = samples / f"{page.stem}_examples.py"
    script.write_text("\n".join(python_blocks(page)), encoding="utf-8")
    exec(compile(script.read_text(encoding="utf-8"), str(script), "exec"), {"__name__": "examples"})


def test_every_detection_key_is_documented():
    page = "".join(each.read_text(encoding="utf-8") for each in PAGES)
    assert [key for key in DetectionConfig.model_fields if f"`{key}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"(?<!\w)\[[^]]+\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []

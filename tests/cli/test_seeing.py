"""demo, inspect, preview and bench."""

import json
import re

import numpy as np
import pytest
import yaml
from PIL import Image
from typer.testing import CliRunner

import tfinput
from tests.commands import run
from tests.detection import oracle, records
from tests.detection.records import noise_image, record
from tests.pipeline import numbered
from tfinput.cli import profiling
from tfinput.cli.main import app
from tfinput.ingest.convert import convert


def printed(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def config(folder, files, **keys):
    keys = json.loads(
        json.dumps({"task": "detection", "files": str(files), "batch_size": 2, **records.SMALL, **keys})
    )
    (folder / "config.yaml").write_text(yaml.safe_dump(keys))
    return folder / "config.yaml"


def test_help_does_not_import_tensorflow():
    done = run("-X", "importtime", "-m", "tfinput", "--help")
    assert "demo" in done.stdout and "typer" in done.stderr
    assert "tensorflow" not in done.stderr


@pytest.mark.integration
def test_the_demo_prints_shapes_and_speed_and_draws_a_picture(tmp_path):
    text = printed("demo", "--output", tmp_path / "demo")
    assert re.search(r"images +float32 +\[4, 256, 320, 3\]", text) and "examples a second" in text
    assert Image.open(tmp_path / "demo/preview.png").width > 1000


def test_the_demo_leaves_a_users_folder_alone(tmp_path):
    (tmp_path / "annotations.json").write_text("mine")
    with pytest.raises(tfinput.ConfigError, match="did not write"):
        printed("demo", "--output", tmp_path)
    assert (tmp_path / "annotations.json").read_text() == "mine"


def test_inspect_counts_records_and_keeps_names_plain(drawn, tmp_path):
    coco = json.loads((drawn / "annotations.json").read_text())
    coco["categories"][0]["name"] = "[red]\x1b[2J\nx"
    (tmp_path / "a.json").write_text(json.dumps(coco))
    convert(tmp_path / "a.json", drawn / "images", tmp_path / "train")
    text = printed("inspect", tmp_path / "train")
    first = sum(each["category_id"] == 1 for each in coco["annotations"])
    assert (
        f"Objects: {len(coco['annotations'])}," in text
        and "Images: 22," in text
        and "score_targets_2" in text
    )
    assert rf" {first}  label 1    [red]\x1b[2J\nx" in text


@pytest.mark.integration
def test_inspect_judges_the_anchors(tmp_path):
    boxes = np.array([[0, 0, 16, 16], [8, 8, 11, 11], [30, 30, 34, 33], [2, 16, 64, 80]])
    files = records.write(tmp_path, [record(noise_image(64, 96), boxes)])
    text = printed("inspect", config(tmp_path, files, rpn_positive_overlap=0.6, max_num_instances=3))
    reached = oracle.ious(boxes, oracle.anchors(records.load(files).config)).max(axis=1) >= 0.6
    assert re.search(rf"small .* {reached[:3].mean():.1%} of 3", text) and re.search(
        rf"all +{reached.mean():.1%} of 4", text
    )
    assert "lower anchor_scale" in text and "max_num_instances (3) objects: 1" in text


def test_inspect_takes_nested_labels_no_anchors_and_photos(drawn, tmp_path):
    path = config(tmp_path, drawn / "train", layout="model_garden", anchor_targets="none")
    text = printed("inspect", path, "--mode", "eval")
    assert re.search(r"groundtruths/boxes +float32 +\[None, 6, 4\]", text) and "IoU" not in text
    path.write_text(
        yaml.safe_dump(
            {"task": "detection", "batch_size": 1, "layout": "detr", "files": {"predict": str(drawn)}}
        )
    )
    assert "Records for predict: 22" in printed("inspect", path, "--mode", "predict")


def test_inspect_shows_a_mixtures_shares(drawn, tmp_path):
    tasks = {
        name: {"task": "detection", "files": str(drawn / "train"), "weight": weight}
        for name, weight in (("a", 3), ("b", 1))
    }
    (tmp_path / "mix.yaml").write_text(yaml.safe_dump({"task": "mixture", "batch_size": 11, "tasks": tasks}))
    assert "b (head b): share 25.0%, 125.00 passes" in printed("inspect", tmp_path / "mix.yaml")


@pytest.mark.integration
def test_preview_tints_the_mask_where_the_object_is(tmp_path):
    mask = np.zeros((1, 64, 96))
    mask[0, 20:40, 10:60] = 1
    files = records.write(tmp_path, [record(np.zeros((64, 96, 3), np.uint8), [20, 10, 60, 60], masks=mask)])
    keys = {
        "use_instance_mask": True,
        "horizontal_flip_probability": 1,
        "noise_probability": 0,
        "batch_size": 1,
    }
    printed("preview", config(tmp_path, files, **keys), "--step", 7, "--output", tmp_path / "new/sheet.png")
    picture = np.asarray(Image.open(tmp_path / "new/sheet.png"))[28:-8:2, 8:-8:2].astype(int)
    tinted = picture.max(axis=-1) - picture.min(axis=-1) > 15
    assert tinted[23:37, 40:82].all()
    assert not tinted[43:57, 40:82].any() and not tinted[23:, :33].any()


@pytest.mark.integration
def test_bench_times_each_stage(drawn, tmp_path):
    text = printed(
        "bench",
        config(tmp_path, drawn / "train", anchor_targets="sparse"),
        "--seconds",
        0.05,
        "--target",
        500,
    )
    assert re.findall(r"^(\w+) +[\d,.]+ +[\d.]+$", text, re.MULTILINE) == ["read", "parse", "batch", "finish"]
    assert "500 examples a second need" in text


def test_the_slowest_stage_is_the_one_that_adds_most():
    timings = [profiling.Timing(*row) for row in (("read", 0, 1.0), ("parse", 0, 6.0), ("finish", 0, 8.0))]
    assert profiling.slowest(timings) == ("parse", 5.0)
    assert profiling.cores_needed(timings[-1], 174) == 1.4


@pytest.mark.integration
def test_a_bad_record_is_a_message_with_no_traceback(tmp_path):
    done = run("-m", "tfinput", "preview", config(tmp_path, numbered.write(tmp_path, [2])), check=False)
    assert done.returncode == 1 and "tfrecord: record 0" in done.stderr and "Traceback" not in done.stderr

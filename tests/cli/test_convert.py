import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from tests.ingest.support import (
    Sample,
    annotation,
    categories,
    encoded,
    image,
    pixels,
    read_records,
    write_files,
)
from tfinput.cli.main import app

SCRIPT = Path(__file__).parents[2] / "scripts/create_coco_tfrecords.py"


def flags(sample):
    return [f"--annotations={sample.annotations}", f"--images={sample.images}", f"--output={sample.prefix}"]


def test_flags_reach_the_converter(tmp_path):
    sample = Sample(
        tmp_path,
        images=[image(1), image(2), image(3)],
        annotations=[annotation(category_id=5)],
        categories=categories(5),
        files={"3.jpg": None},
    )
    more = ["--shards=2", "--contiguous", "--no-masks", "--skip-invalid", "--overwrite", "--exif=apply"]
    result = CliRunner().invoke(app, ["convert", *flags(sample), *more])
    assert result.exit_code == 0
    assert "Left out: 1 images, 0 objects" in result.stdout
    assert f"Wrote {sample.prefix}-*-of-00002.tfrecord and {sample.manifest}" in result.stdout
    first, _ = read_records(sorted(sample.prefix.parent.glob("*.tfrecord")))
    assert first["image/object/class/label"] == [1]
    assert "image/object/mask" not in first


def test_yolo_flags_reach_the_converter_and_the_check(tmp_path):
    deep = encoded(Image.fromarray(np.full((40, 60), 1000, np.uint16)), "PNG")
    files = {
        "val/a.png": deep,
        "val/a.txt": "0 0.5 0.5 0.5 0.5",
        "val/a.xml": "<annotation/>",
        "train/b.txt": "",
    }
    write_files(tmp_path / "set", files)
    more = [
        f"--annotations={tmp_path}/set",
        "--format=yolo",
        "--split=val",
        "--max-side=30",
        "--value-range",
        "0",
        "5000",
    ]
    assert CliRunner().invoke(app, ["convert", f"--output={tmp_path}/val", *more]).exit_code == 0
    [record] = read_records(tmp_path.glob("*.tfrecord"))
    assert (pixels(record).shape, set(pixels(record).flat)) == ((20, 30, 3), {51})
    checked = CliRunner().invoke(app, ["check", *more]).stdout
    assert "--max-side: 1" in checked and "--value-range: 1" in checked and checked.endswith("No errors.\n")


def test_the_script_converts_and_then_refuses_without_a_traceback(tmp_path):
    sample = Sample(tmp_path)
    first, second = (
        subprocess.run([sys.executable, SCRIPT, *flags(sample)], capture_output=True, text=True)
        for _ in range(2)
    )
    assert (first.returncode, first.stderr.strip(), sample.content["num_objects"]) == (0, "", 1)
    assert (second.returncode, second.stderr) == (
        1,
        f"{sample.manifest} exists. Pass --overwrite to replace it.\n",
    )


@pytest.mark.parametrize(("signal", "leftovers"), [("SIGTERM", []), ("SIGKILL", [".train.converting"])])
def test_a_killed_run_harms_no_earlier_data_set(tmp_path, signal, leftovers):
    sample = Sample(tmp_path, images=[image(1), image(2)])
    before = {path: Path(path).read_bytes() for path in sample.convert()[0].files}
    killed_after_the_first_shard = (
        "import os, signal\n"
        f"os.fsync = lambda _: signal.raise_signal(signal.{signal})\n"
        "from tfinput.cli.main import main\n"
        "main()"
    )
    command = [sys.executable, "-c", killed_after_the_first_shard, "convert", *flags(sample)]
    assert subprocess.run([*command, "--overwrite", "--shards=2"]).returncode in (-9, 128 + 15)
    assert {path: Path(path).read_bytes() for path in before} == before
    assert sorted(os.listdir(sample.prefix.parent)) == leftovers + [Path(path).name for path in before]

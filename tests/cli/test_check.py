import json
import subprocess
import sys
from types import SimpleNamespace

from typer.testing import CliRunner

from tests.ingest.support import Sample, annotation, image, write_files
from tfinput.cli.main import app


def check(sample, *flags):
    return CliRunner().invoke(app, ["check", f"--annotations={sample.annotations}", *flags])


def test_images_are_checked_only_when_given(tmp_path):
    sample = Sample(tmp_path, annotations=[annotation(bbox=[10, 5, 99, 20])], files={"1.jpg": None})
    without = check(sample)
    assert without.exit_code == 0
    assert "warning: Boxes more than a pixel past the edge, clipped: 1" in without.stdout
    given = check(sample, f"--images={sample.images}")
    assert given.exit_code == 1
    assert "error: Missing images: 1\n  image 1, 1.jpg, is not in the folder\n" in given.stdout
    assert not sample.prefix.parent.exists()


def test_json_lists_every_error(tmp_path):
    sample = Sample(tmp_path, annotations=[annotation(id, category_id=7) for id in range(250)])
    assert "and 50 more, which `tfinput check --json` lists" in check(sample).stdout
    result = check(sample, "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"], report["objects_left_out"]) == (1, False, 250)
    [finding] = report["findings"]
    assert (finding["kind"], finding["count"], len(finding["cases"])) == ("unknown_category", 250, 250)


def test_json_also_for_a_broken_file(tmp_path):
    sample = Sample(tmp_path)
    sample.annotations.write_text("{")
    result = check(sample, "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["ok"]) == (1, False)
    assert "not valid JSON" in report["findings"][0]["cases"][0]


def test_names_stay_plain_text(tmp_path):
    name = "[red]a[b] :dog: \x1b[2J\nb\u202e"
    sample = Sample(
        tmp_path,
        images=[image(file_name=name)],
        annotations=[annotation(bbox=[0, 0, 0, 0])],
        categories=[{"id": 1, "name": name}],
    )
    assert check(sample).stdout.count(r"[red]a[b] :dog: \x1b[2J\nb\u202e") == 2
    printed = check(sample, "--json").stdout
    assert printed.isascii() and "\x1b" not in printed
    assert json.loads(printed)["categories"][0]["name"] == name


def test_checking_does_not_import_tensorflow(tmp_path):
    sample = Sample(tmp_path)
    program = "import sys\nsys.modules['tensorflow'] = None\nfrom tfinput.cli.main import main\nmain()"
    flags = [f"--annotations={sample.annotations}", f"--images={sample.images}"]
    result = subprocess.run([sys.executable, "-c", program, "check", *flags], capture_output=True, text=True)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "No errors.")


def test_every_split_is_checked_unless_one_is_named(tmp_path):
    description = "train: images/train\nval: images/val\ntest: images/gone\nnames: [cat]"
    files = {f"images/{split}/a.jpg": None for split in ("train", "val")}
    labels = {"labels/train/a.txt": "0 0.5 0.5 0.2 0.2", "labels/val/a.txt": "7 0.5 0.5 0.2 0.2"}
    write_files(tmp_path, {"data.yaml": description} | files | labels)
    sample = SimpleNamespace(annotations=tmp_path / "data.yaml")
    result = check(sample)
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (1, "Errors in val, test.")
    report = json.loads(check(sample, "--json").stdout)
    kinds = {split: [each["kind"] for each in own["findings"]] for split, own in report["splits"].items()}
    assert kinds == {"train": [], "val": ["unknown_category"], "test": ["unusable_file"]} and not report["ok"]
    assert check(sample, "--split=train").exit_code == 0

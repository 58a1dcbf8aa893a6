import re
import shlex

import pytest
from typer.testing import CliRunner

from tests.commands import ROOT
from tests.consumers.environments import run_in
from tests.manual.pages import README
from tfinput.cli.demo import _prepare_training
from tfinput.cli.main import app
from tfinput.ingest.synthetic import draw_dataset


@pytest.mark.integration
def test_the_readme_leads_from_a_folder_to_predictions(tmp_path, monkeypatch):
    """Its config, command and program on the demo's YOLO data, with smaller images and 3 steps."""
    monkeypatch.chdir(tmp_path)
    draw_dataset(tmp_path, images=12)
    _prepare_training(tmp_path)
    walk = README.read_text(encoding="utf-8").partition("## From a folder to predictions")[2]
    config, program = (
        re.search(rf"```{language}\n(.*?)```", walk, re.DOTALL)[1] for language in ("yaml", "py")
    )
    (tmp_path / "detector.yaml").write_text(config.replace("128", "64"), encoding="utf-8")
    (tmp_path / "walk.py").write_text(program.replace("128", "64").replace("=500", "=3"), encoding="utf-8")
    assert "files: data.yaml" in config
    # It must run outside the clone.
    assert set(re.findall(r"^(?:import|from) (\w+)", program, re.MULTILINE)) == {
        "tfinput",
        "keras",
        "keras_hub",
    }

    command = re.search(r"`tfinput (preview [^`]+)`", walk)[1]
    done = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert done.exit_code == 0 and (tmp_path / "preview.png").exists(), done.output

    checks = ROOT / "tests/manual/after_the_readme.py"
    assert "All agree." in run_in("TFINPUT_HUB_PYTHON", checks, "walk.py", cwd=tmp_path)

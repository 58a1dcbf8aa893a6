import re
import shlex

import pytest
from typer.testing import CliRunner

from tests.commands import ROOT
from tests.consumers.environments import run_in
from tests.manual.pages import README, blocks
from tfinput.cli.demo import _prepare_training
from tfinput.cli.main import app
from tfinput.ingest.synthetic import draw_dataset


@pytest.mark.integration
def test_the_readme_leads_from_a_folder_to_predictions(tmp_path, monkeypatch):
    """Its commands, config and program, with smaller images and 3 steps."""
    monkeypatch.chdir(tmp_path)
    draw_dataset(tmp_path / "tfinput-demo", images=12)
    _prepare_training(tmp_path / "tfinput-demo")
    [config], [program] = blocks(README, "yaml"), blocks(README, "py")
    (tmp_path / "detector.yaml").write_text(config.replace("128", "64"), encoding="utf-8")
    (tmp_path / "walk.py").write_text(program.replace("128", "64").replace("=500", "=3"), encoding="utf-8")

    text = README.read_text(encoding="utf-8").replace("\\\n", "")
    for command in re.findall(r"(?:^|`)tfinput ((?:convert|preview) [^`\n]+)", text, re.MULTILINE):
        done = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
        assert done.exit_code == 0, done.output
    assert (tmp_path / "preview.png").exists()

    checks = ROOT / "tests/manual/after_the_readme.py"
    assert "All agree." in run_in("TFINPUT_HUB_PYTHON", checks, "walk.py", cwd=tmp_path)

"""The layouts against the real libraries, each in an environment of its own."""

import pytest
import yaml

from tests.commands import ROOT
from tests.consumers.environments import run_in

pytestmark = pytest.mark.integration


def config(folder, shipped, drawn, **keys):
    """Writes a shipped config again, for the drawn records and small images."""
    values = yaml.safe_load((ROOT / "configs" / shipped).read_text(encoding="utf-8"))
    small = {"files": str(drawn / "train"), "allow_overlap": True, "image_size": 128, "max_num_instances": 8}
    (folder / shipped).write_text(yaml.safe_dump(values | small | keys), encoding="utf-8")
    return folder / shipped


def test_model_gardens_parsers_agree_and_its_tasks_train_and_score(drawn, tmp_path):
    # Of the 22 images, batches of 12 leave a short last one. That is traced again, so only one task pays for it.
    configs = [
        config(tmp_path, "garden_mask_rcnn.yaml", drawn, gt_mask_size=28, image_size=64, batch_size=12),
        config(tmp_path, "garden_retinanet.yaml", drawn, finish_on="device", batch_size=11),
    ]
    assert "All agree." in run_in("TFINPUT_GARDEN_PYTHON", "tests/consumers/with_garden.py", drawn, *configs)

import re

import pytest

from tests.manual.pages import PAGES
from tfinput.classification.config import ClassificationConfig
from tfinput.detection.config import DetectionConfig
from tfinput.segmentation.config import SegmentationConfig


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("config", [ClassificationConfig, DetectionConfig, SegmentationConfig])
def test_every_key_is_documented(config):
    page = "".join(each.read_text(encoding="utf-8") for each in PAGES)
    assert [key for key in config.model_fields if f"`{key}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"(?<!\w)\[[^]]+\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links]
    assert [target for target, _ in targets if not target.exists()] == []
    assert [f"{file.name}#{name}" for file, name in targets if name and name not in anchors(file)] == []

import re

import pytest

from tests.manual.pages import PAGES
from tfinput.detection.config import DetectionConfig


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_detection_key_is_documented():
    page = "".join(each.read_text(encoding="utf-8") for each in PAGES)
    assert [key for key in DetectionConfig.model_fields if f"`{key}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"(?<!\w)\[[^]]+\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links]
    assert [target for target, _ in targets if not target.exists()] == []
    assert [f"{file.name}#{name}" for file, name in targets if name and name not in anchors(file)] == []

"""A pytest plugin that picks the tests for the oldest TensorFlow, and starts the longest files first."""

import re
from pathlib import Path

import pytest

ON_OLDEST = Path(__file__).with_name("on_oldest.txt")
# One of these, if it came last, would leave the other worker idle for a minute or more.
LONGEST = (
    "tests/consumers/test_detectors.py",
    "tests/text/test_pretrained.py",
    "tests/manual/",
    "tests/detection/",
    "tests/released/",
    "tests/test_",
    "tests/pipeline/",
    "tests/consumers/",
)


def pytest_addoption(parser):
    parser.addoption(
        "--version-dependent",
        action="store_true",
        help=f"keep only the tests that {ON_OLDEST.name} lists or that are marked oldest_too",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: [not item.nodeid.startswith(start) for start in LONGEST])
    if not config.getoption("--version-dependent"):
        return
    kept = {item for item in items if item.get_closest_marker("oldest_too")}
    for entry in re.findall(r"^[^#\n].*", ON_OLDEST.read_text(encoding="utf-8"), re.MULTILINE):
        pattern = re.compile(".*".join(map(re.escape, entry.split("*"))))
        matches = [item for item in items if pattern.match(item.nodeid)]
        if not matches:
            message = f"{ON_OLDEST.name}: no test matches {entry}"
            config.hook.pytest_collectreport(report=pytest.CollectReport(entry, "failed", message, []))
        kept.update(matches)
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = [item for item in items if item in kept]
